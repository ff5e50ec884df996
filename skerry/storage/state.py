"""What a workspace remembers from one command to the next. The field names are part of its format."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from skerry.monitoring.findings import Silence, Standing, Widening
from skerry.monitoring.retraining import Signal
from skerry.monitoring.slow import Slow

Role = Literal["train", "calibration", "test"]
CALIBRATION_FROM = 0.7  # the slides' 70/20/10
TEST_FROM = 0.9


class Split(BaseModel, frozen=True):
    """Clusters (entities, periods or single records) have places in [0, 1): training, calibration, then test."""

    salt: str
    period: float | None  # seconds
    calibration_from: float = CALIBRATION_FROM
    test_from: float = TEST_FROM

    def between(self, calibration_from: float, test_from: float) -> "Split":
        """The same places, with calibration between these two."""
        return Split(salt=self.salt, period=self.period, calibration_from=calibration_from, test_from=test_from)

    def places(self, role: Role) -> tuple[float, float]:
        """From the first, and below the second. A hash can round up to 1, so the last role goes beyond it."""
        return {
            "train": (0.0, self.calibration_from),
            "calibration": (self.calibration_from, self.test_from),
            "test": (self.test_from, 2.0),
        }[role]


class State(BaseModel, extra="forbid", validate_assignment=True):
    """A step may change it, and the change is saved if the step commits."""

    split: Split | None = None  # made at the first training
    searched: int = 0  # the step of the last search for copies
    dealt_afresh: int = 0  # versions from before this step trained on copies of rows that are now held out

    stretches: tuple[int, int, int] | None = None  # of series: where calibration starts, and where test starts and ends
    origin: int | None = None  # of the newest forecasts,
    framed: int = 0  # the step that last looked for new ones,
    advances: tuple[datetime, ...] = ()  # and the latest times at which that origin moved
    totals: dict[str, Standing] = {}  # as `standing`, by statistic

    partly_read: tuple[str, ...] = ()  # the signatures of the latest stored files that had unknown columns
    no_targets: tuple[str, ...] = ()  # such columns that are named like a target, and have come with new records

    scored: int = 0  # the step of the last batch
    levels: tuple[float, ...] = ()  # of that batch
    asked: str = ""  # and what else the settings asked of it
    levels_from: int = 0  # the step of the first batch that answered all that
    crowned: int = 0  # the step at which the champion took over

    monitored: int = 0  # the step up to which labels have been judged
    lost_answers: tuple[str, ...] = ()  # published files that the last night could not judge labels against,
    whole_until: int = 0  # and the last step that was monitored with none
    earliest_night: datetime | None = None
    last_break: float = 0.0  # the first turn after the newest break that a night has found
    settled: int = (
        0  # the step of that night, or of one with many corrected labels: earlier sets say nothing of today's
    )
    slow: dict[float, Slow] = {}  # by level
    labelled_at: datetime | None = None  # the last night that judged a new label
    standing: Standing | None = None  # of the window that ends there
    untrue: str = ""  # the quantile or chance that is furthest off there, in words, if any is clearly so
    silence: Silence | None = None
    alarms: tuple[Signal, ...] = ()  # those of the last night
    learn_since: float = 0.0  # the first turn after the break that it found in all rows, if any
    break_is_new: bool = False  # whether its labels began within the window of live coverage
    widths: tuple[tuple[tuple[float, ...], ...], ...] = ()  # the sums of `Widths`, for each of the latest batches
    widening: Widening | None = None  # of the last
    concluded: str = ""  # the last row of `verdicts`, so that a repeated run adds none
    answered_features: tuple[str, ...] = ()  # each has caused a retraining, and still differs
    retrain_due: str | None = None  # why, until it has been done

    forgotten_before: datetime | None = None  # records with earlier times are kept out
    taught: tuple[int, ...] = ()  # the versions that may have learned from forgotten records,
    holding: tuple[int, ...] = ()  # and those of them that may have some among their calibration rows
