"""Trains one group of members. Running it again does no harm."""

from skerry.density import ensemble
from skerry.density.network import Members
from skerry.tasks.plan import Planned
from skerry.tasks.progress import advance
from skerry.tasks.resources import compute_for


def train(planned: Planned, group: int) -> Members:
    """Groups are numbered from 1."""
    compute = compute_for(planned.settings, mapped=True)
    return ensemble.train_group(planned.plan, planned.examples(), planned.groups[group - 1], compute, advance)
