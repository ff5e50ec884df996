"""The store's labelled records, by their role in the split."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from skerry import sql
from skerry.arrays import Floats
from skerry.conformal.rows import Rows
from skerry.monitoring.ripeness import Ripeness, ripeness
from skerry.storage.copies import Search
from skerry.storage.ledger import LATEST, Ledger, Step
from skerry.storage.schema import Schema
from skerry.storage.state import Role, Split

MOST_CELLS: dict[Role, int] = {"train": 100_000_000, "calibration": 5_000_000, "test": 5_000_000}
"""Past this many cells a role is sampled, which bounds memory. More rows would change next to nothing."""
ENOUGH_ROWS = 20_000  # measure coverage to within half a point; no table is sampled below this
RECENT_ROWS = 10_000  # for tracking: they expect a hundred misses at level 0.99
RECENT_LABELS = 100_000  # with many targets, which take about a second
FEWEST_RECENT = 1000  # rows all the same, and for each of many segments
RIPENING_NIGHTS = 200  # after which a night's labels are taken as they are
PERIODS = (86_400, 3600, 60, 1e-3)  # seconds in a day, an hour, a minute and an instant


@dataclass(frozen=True)
class Labelled:
    ledger: Ledger
    schema: Schema

    @property
    def most_recent(self) -> int:
        """How many rows tracking looks at."""
        return int(np.clip(RECENT_LABELS // len(self.schema.targets), FEWEST_RECENT, RECENT_ROWS))

    def rows(self, role: Role, as_of: int = LATEST, since: float = 0.0) -> Rows:
        """One role's rows from a turn on, with the features and labels that were known after step `as_of`."""
        columns = len(self.schema.features) + len(self.schema.targets)
        most = max(ENOUGH_ROWS, MOST_CELLS[role] // columns)
        return self._load("labelled.choose_role", role, as_of, most=most, since=since, unripe=self._unripe())[0]

    def unseen(self, made: int, since: float) -> tuple[Rows, Floats]:
        """From a turn on, the newest rows that a model made at a step has not trained on, and their turns."""
        is_spoiled = made < self.ledger.state().dealt_afresh
        rows, turns = self._newest(made=made, since=since, high=0.0 if is_spoiled else 2.0, unripe=[])
        for target, found in self.ripeness().items():
            rows.y[np.isin(turns, found.unripe), target] = np.nan
        labelled = np.asarray(~np.isnan(rows.y).all(1))
        return rows[labelled], turns[labelled]

    def newest_calibration(self, since: float = 0.0) -> tuple[Rows, Floats]:
        """The same among the rows that no model trains on, nor is tested on."""
        return self._newest(made=LATEST, since=since, unripe=self._unripe())

    def count(self, role: Role, split: Split | None = None, since: float = 0.0) -> int:
        places = placing(split or self.split(), role, LATEST)
        return int(self.ledger.database.one("labelled.count", since=since, unripe=self._unripe(), **places))

    def ripeness(self) -> dict[int, Ripeness]:
        """By target's position, which nights' labels are still coming. Those are left out of all rows given here."""
        with self.ledger.database.connection() as db:
            arrivals = sql.select(db, "labelled.arrivals", nights=RIPENING_NIGHTS).df()
        return {int(target): ripeness(own) for target, own in arrivals.groupby("target")}

    def time_of(self, turn: float) -> datetime:
        """When the first label of the records from a turn on was stored."""
        places = placing(self.split(), "test", LATEST)
        return datetime.fromtimestamp(self.ledger.database.one("labelled.time_of_turn", turn=turn, **places), UTC)

    def far_corrections(self, since: int, made: int) -> tuple[int, int]:
        """How many labels have been corrected by far after step `since`, and how many that stood at step `made`."""
        with self.ledger.database.connection() as db:
            new, known = sql.one(
                db, "labelled.far_corrections", since=since, made=made, targets=self.schema.target_names
            )
        return new, known

    def clusters(self, split: Split) -> pd.DataFrame:
        """From the top down: each `place`, its `records`, and the `complete` ones, or 1 for an entity with any."""
        with self.ledger.database.connection() as db:
            return sql.select(db, "labelled.clusters", **placing(split, "test", LATEST), **self._counted()).df()

    def mark_copies(self, step: Step, split: Split) -> None:
        """From now on, one record stands for all its copies."""
        Search(step, self.schema, split).run()

    def copies(self) -> int:
        """How many records the last search left out."""
        return int(self.ledger.database.one("copies.count"))

    def keep_sides(self, old: Split, new: Split) -> None:
        """Before a change of period, see to it that no record that a model trained on will be held out."""
        with self.ledger.database.connection() as db:
            sql.run(db, "labelled.keep_sides", **placing(old, "calibration", LATEST), shorter=new.period)

    def any(self) -> bool:
        """Whether any stored record has a label."""
        return bool(self.ledger.database.one("labelled.any"))

    def any_since(self, step: int) -> bool:
        """Whether a label has come or changed after a step."""
        return bool(self.ledger.database.one("labelled.any_since", since=step))

    def beyond(self, limits: Floats, since: int) -> dict[str, int]:
        """By target, how many labels since a step are outside these (2, T) limits. Targets with none are left out."""
        lower, upper = limits.tolist()
        with self.ledger.database.connection() as db:
            counts = sql.select(db, "labelled.beyond", since=since, lower=lower, upper=upper).fetchall()
        return {self.schema.target_names[target]: count for target, count in counts}

    def periods(self) -> dict[float, int]:
        """For each length of period in seconds, longest first, how many have a labelled record."""
        with self.ledger.database.connection() as db:
            return dict(zip(PERIODS, sql.one(db, "labelled.periods"), strict=True))

    def place_of_nth(self, split: Split, nth: int) -> float | None:
        """Where calibration must start to hold `nth` complete records or entities; None if there are too few."""
        values = placing(split, "calibration", LATEST) | {"nth": nth}
        place: float | None = self.ledger.database.one("labelled.place_of_nth", **values, **self._counted())
        return place

    def _unripe(self) -> list[float]:
        return sorted({turn for found in self.ripeness().values() for turn in found.unripe})

    def _counted(self) -> dict[str, object]:
        return {"targets": len(self.schema.targets), "entities": bool(self.schema.entity)}

    def split(self) -> Split:
        split = self.ledger.state().split
        assert split, "the first training makes the split"
        return split

    def _newest(self, **values: object) -> tuple[Rows, Floats]:
        sizes = {"most": self.most_recent, "fewest": FEWEST_RECENT}
        return self._load("labelled.choose_unseen", "calibration", LATEST, **sizes, **values)

    def _load(self, choice: str, role: Role, as_of: int, **values: object) -> tuple[Rows, Floats]:
        """The rows, and their turns."""
        schema = self.schema
        with self.ledger.database.connection() as db:
            split = self.split()
            with sql.kept_as(db, "chosen", choice, **placing(split, role, as_of) | values):
                stored = sql.select(db, "labelled.features_of_chosen").to_arrow_table().sort_by("n")
                labels = sql.select(db, "labelled.labels_of_chosen", step=as_of).fetchnumpy()
        y = np.full((len(stored), len(schema.targets)), np.nan)
        y[labels["n"], labels["target"]] = labels["value"]
        clusters = pd.factorize(stored["cluster"].to_pandas())[0] if schema.entity or split.period else None
        entities = clusters if schema.entity else None
        rows = Rows(
            y, schema.feature_frame(stored), schema.segments(stored), clusters, entities, schema.weights(stored)
        )
        return rows, stored["turn"].to_numpy()


def placing(split: Split, role: Role, as_of: int) -> dict[str, object]:
    low, high = split.places(role)
    return {"step": as_of, "salt": split.salt, "period": split.period, "low": low, "high": high}
