"""What a model's test rows showed. It is kept in the model's folder, so that a report needs no rows and no torch."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from skerry.choices import SetShape
from skerry.plots.sets import Drawn

FILE = "evidence.json"
Point = tuple[float, float, float, float]
"""A position, and the share covered there with its 95% interval."""


class Comparison(BaseModel, frozen=True):
    """Mean widths by target, and coverage, of the sets and of one plain interval on the same rows."""

    widths: dict[str, tuple[float, float]]
    coverage: tuple[float, float] | None

    @property
    def saved(self) -> float:
        """The mean over targets, whose units differ, of the share of the plain interval's width that is saved."""
        return sum(1 - own / plain for own, plain in self.widths.values() if plain) / len(self.widths)


class Influence(BaseModel, frozen=True):
    """What becomes of the test records' answers when one column is blank."""

    column: str
    widening: float  # the sets' mean width, over their usual one
    move: float  # of the median, on average, in the target's standard deviations
    gives_away: str | None  # a target that it explains nearly all of

    @property
    def warning(self) -> str:
        return (
            f"{self.column} explains nearly all of {self.gives_away}. Unless it is known before that is, "
            "it is a leak: leave it out with --ignore."
        )


class Evidence(BaseModel, frozen=True):
    level: float
    rows: int
    examples: list[list[Drawn]]  # for each record, one set or a whole curve
    comparison: Comparison | None
    by_level: list[Point]
    by_beta: list[Point]  # empty with one target, or under marginal calibration
    beta: float  # the share of each target's calibration labels that the chosen thresholds miss, on average
    by_probability: list[Point]
    shape: SetShape = "pieces"
    influences: list[Influence] = []  # the greatest first
    beside_baseline: dict[str, dict[str, float | None]] = {}  # as `skerry.compare` gives them

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(self.model_dump_json(), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None where the model had no test rows, or the file is damaged: the rest of a report is still of use."""
        try:
            return cls.model_validate_json((folder / FILE).read_bytes())
        except (OSError, ValueError):
            return None
