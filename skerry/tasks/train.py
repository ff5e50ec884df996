"""Trains one group of members. Running it again does no harm."""

from copy import copy

from skerry.density import ensemble
from skerry.density.network import Members
from skerry.tasks.plan import Planned
from skerry.tasks.progress import advance
from skerry.tasks.resources import compute_for


class _Unshared(Members):
    """Members that give out a new copy of their architecture each time.

    Prefect draws an edge to each task whose arguments hold, at any depth, the very object that is a field of a result.
    The plan's architecture would join a group to the other groups. One copy would still end up in the model, and
    join the first group to every later task.
    """

    def __getattribute__(self, name: str) -> object:
        value = super().__getattribute__(name)
        return copy(value) if name == "architecture" else value


def train(planned: Planned, group: int) -> Members:
    """Groups are numbered from 1."""
    compute = compute_for(planned.settings, mapped=True)
    members = ensemble.train_group(planned.plan, planned.examples(), planned.groups[group - 1], compute, advance)
    return _Unshared(members.architecture, **members.tensors())
