"""Plans a training, trains groups of members, and fits the head. Results pass as scratch folders."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from skerry.model import fitting
from skerry.model.alarms import Profile
from skerry.model.compute import Compute
from skerry.model.training import Member
from skerry.saving import load_folder, save_folder
from skerry.settings import Settings
from skerry.storage.schema import declared_bounds
from skerry.storage.workspace import Workspace
from skerry.tasks.calibrate import local_compute
from skerry.tasks.progress import bar
from skerry.tasks.split import fix_split, rows_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Planned:
    folder: Path
    members: tuple[Member, ...]


def compute_for(settings: Settings) -> Compute:
    return Compute.choose(settings.device, settings.threads or (1 if settings.cluster else None))


def split(workspace: Workspace, now: datetime) -> None:
    with workspace.step("split", now) as step:
        fix_split(workspace, step)


def plan(workspace: Workspace) -> Planned:
    settings, folder = workspace.settings, workspace.new_scratch()
    (rows,) = rows_of(workspace, "train")
    log.info("Training on %s rows", f"{len(rows):,}")
    names, bounds = workspace.schema.target_names, declared_bounds(workspace.schema, settings)
    made = fitting.prepare(
        rows.table, rows.y, names, groups=rows.units, bounds=bounds, preset=settings.preset, seed=settings.seed
    )
    sample = rows.table.iloc[:: max(1, len(rows) // 100_000)]
    profiles = [Profile.fit(f, sample[f.name]) for f in made.encoder.features if f.kind != "time"]
    chosen = settings.model_dump(include={"preset", "objective", "bounds"})
    save_folder(folder / "plan", made)
    save_folder(folder / "notes", {"profiles": profiles, "n_train": len(rows), **chosen})
    with bar("Trying settings"):
        return Planned(folder, tuple(fitting.choose_members(made, local_compute(workspace))))


def train_group(folder: Path, members: Sequence[Member], settings: Settings) -> Path:
    """Needs neither the store nor the lock, so it can run on another machine, and again if that one dies."""
    made, out = load_folder(folder / "plan"), folder / f"members-{members[0].number}"
    with bar(f"Training {len(members)} networks", len(members) * made.schedule.steps) as advance:
        save_folder(out, fitting.train_group(made, members, compute_for(settings), advance))
    return out


def fit_head(workspace: Workspace, planned: Planned, groups: Sequence[Path]) -> Path:
    members = [load_folder(group) for group in groups]
    predictor = fitting.assemble(load_folder(planned.folder / "plan"), members, workspace.settings.objective)
    save_folder(planned.folder / "predictor", load_folder(planned.folder / "notes") | {"predictor": predictor})
    return planned.folder / "predictor"
