"""The store's model versions, and which one is the champion."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from skerry import sql
from skerry.errors import Refusal
from skerry.storage.ledger import Ledger, Step

if TYPE_CHECKING:
    from skerry.estimator.model import Model


@dataclass(frozen=True)
class Version:
    """A row of `models`. The figures are from the test rows, at the monitored level."""

    model_version: int
    status: str  # champion, retired, rejected, or candidate while another version is pinned
    pinned: bool
    reason: str
    created_at: datetime
    trained_at: datetime
    seq: int
    preset: str
    n_train: int | None
    n_calibration: int
    n_test: int
    level: float
    picp: float | None
    picp_low: float | None
    picp_high: float | None
    mpiw: float | None
    pieces: float | None


@dataclass(frozen=True)
class Registry:
    """The model's code is imported only to load or save one, as it takes seconds."""

    ledger: Ledger
    forecasts: bool

    def versions(self) -> list[Version]:
        with self.ledger.database.connection() as db:
            return [Version(**row) for row in sql.select(db, "store.models").to_arrow_table().to_pylist()]

    def find_champion(self) -> Version | None:
        return next((version for version in self.versions() if version.status == "champion"), None)

    def champion(self) -> Version:
        if found := self.find_champion():
            return found
        raise Refusal(f"The workspace at {self.ledger.layout.root} has no model yet. Run `skerry train` first.")

    def last_trained(self) -> Version:
        """The latest version with networks of its own, whatever became of it."""
        return [version for version in self.versions() if version.trained_at == version.created_at][-1]

    def load(self, number: int) -> "Model":
        from skerry.estimator.saving import load_forecaster, load_model

        return (load_forecaster if self.forecasts else load_model)(self.ledger.layout.model_folder(number))

    def add(self, step: Step, version: Version, model: "Model") -> Path:
        """Store a version. What else is written to the folder that this returns is published with it."""
        from skerry.estimator.saving import save_model

        folder = step.staging(self.ledger.layout.model_folder(version.model_version))
        save_model(folder, model)
        step.db.from_arrow(pa.Table.from_pylist([vars(version)])).insert_into("models")
        if version.status == "champion":
            _crown(step, version.model_version, pinned=version.pinned)
        step.state.retrain_due = None
        step.republish("models")
        return folder

    def is_kept(self, number: int) -> bool:
        return (self.ledger.layout.model_folder(number) / "model.json").exists()

    def discard(self, versions: Iterable[Version]) -> None:
        """Delete their folders. They stay in the list."""
        for version in versions:
            if (folder := self.ledger.layout.model_folder(version.model_version)).exists():
                (folder / "model.json").unlink(missing_ok=True)  # first, so that half a folder is no model
                shutil.rmtree(folder)

    def promote(self, number: int | None, now: datetime, *, pinned: bool) -> int:
        """Make a version the champion, or with None just pin or unpin the present one."""
        present = self.champion().model_version
        number = present if number is None else number
        last = len(self.versions())
        if not 1 <= number <= last:
            raise Refusal(f"There is no model version {number}. `skerry models` lists 1 to {last}.")
        if not self.is_kept(number):
            raise Refusal(
                f"Version {number} is no longer kept: it was rejected long ago, or had learned from forgotten records. "
                "Promote another, or run `skerry train`."
            )
        with self.ledger.step("promote", now) as step:
            if number == present:
                sql.run(step.db, "store.crown", version=present, pinned=pinned)
            else:
                _crown(step, number, pinned=pinned)
            step.republish("models")
        return number


def _crown(step: Step, number: int, *, pinned: bool) -> None:
    sql.run(step.db, "store.crown", version=number, pinned=pinned)
    step.state.crowned = step.seq
    step.state.retrain_due = None
