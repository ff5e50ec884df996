"""Trains one group of members. Running it again does no harm."""

from skerry.density import planning
from skerry.density.planning import Trained
from skerry.tasks.plan import Planned
from skerry.tasks.progress import advance
from skerry.tasks.resources import compute_for


def train(planned: Planned, group: int) -> Trained:
    """Groups are numbered from 1."""
    compute = compute_for(planned.settings, mapped=True)
    return planning.train_group(planned.plan, planned.lessons(), planned.groups[group - 1], compute, advance)
