"""Where a task computes."""

from skerry.density.compute import Compute
from skerry.settings import Settings


def compute_for(settings: Settings, *, mapped: bool = False) -> Compute:
    """A `mapped` task runs on the cluster if there is one, whose workers each count as one core."""
    default_threads = 1 if mapped and settings.cluster else None
    return Compute.choose(settings.device, settings.threads or default_threads)
