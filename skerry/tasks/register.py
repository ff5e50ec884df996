"""Stores a model as the next version."""

from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from skerry.storage.registry import Version
from skerry.storage.store import Store
from skerry.tasks.evaluate import Evaluation
from skerry.tasks.gate import Ruling
from skerry.tasks.tidy import discard_models


@dataclass(frozen=True)
class Registered:
    version: Version
    evaluation: Evaluation
    copies: int  # labelled records that took no role
    left_out: dict[str, str]  # columns that the model does not use, each with the reason


def register(
    store: Store,
    evaluation: Evaluation,
    ruling: Ruling,
    now: datetime,
    trained_at: datetime | None = None,
) -> Registered:
    """It takes over if it won, unless the champion is pinned. `trained_at` is for networks that are not new."""
    model, level = ruling.model, store.settings.level[0]
    found = evaluation.coverage.get(level, ())
    joint = next((row for row in found if row.scope == "joint"), None)
    widths = [row.mpiw for row in found if row.scope == "target" and row.mpiw is not None]
    with store.step("register", now) as step:
        version = Version(
            model_version=len(store.models.versions()) + 1,
            status=_status(ruling, store.models.find_champion()),
            pinned=False,
            reason=ruling.reason,
            created_at=now,
            trained_at=trained_at or now,
            seq=step.seq,
            preset=model.params.preset,
            n_train=model.origin.rows,
            n_calibration=len(model.calibration.depths),
            n_test=evaluation.n_test,
            level=level,
            picp=joint.picp if joint else None,
            picp_low=joint.picp_low if joint else None,
            picp_high=joint.picp_high if joint else None,
            mpiw=fmean(widths) if widths else None,
            pieces=evaluation.pieces,
        )
        if trained_at and store.models.champion().model_version in step.state.taught:  # these are its networks
            step.state.taught += (version.model_version,)
        folder = store.models.add(step, version, model)
        if evaluation.evidence:
            evaluation.evidence.save(folder)
        store.outcomes.publish_coverage(step, version.model_version, "test", evaluation.coverage)
        store.outcomes.publish_frequencies(step, version.model_version, "test", evaluation.frequencies)
    if version.status != "candidate":  # which may be about to be promoted
        discard_models(store)
    return Registered(version, evaluation, store.labelled.copies(), dict(model.density.encoder.left_out))


def _status(ruling: Ruling, champion: Version | None) -> str:
    if not ruling.wins:
        return "rejected"
    return "candidate" if champion and champion.pinned else "champion"
