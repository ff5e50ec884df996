"""The tables of series, their test origins, and how a band is measured. It does not need Skerry."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

TABLES = ["pjm", "victoria", "m4_hourly", "madrid", "tourism", "m5"]
LEVEL = 0.9
RESULTS = Path("benchmarks/results/forecasts")


@dataclass(frozen=True)
class Series:
    """A long table with the columns series, time and y. Any others are known ahead."""

    name: str
    table: pd.DataFrame
    step: str
    horizon: int
    season: int
    tests: int

    @classmethod
    def load(cls, data: Path, name: str) -> "Series":
        about = json.loads((data / "series.json").read_text())[name]
        names = {about["series"]: "series", about["time"]: "time", about["target"]: "y"}
        table = pd.read_parquet(data / about["file"]).rename(columns=names)
        return cls(name, table, about["step"], about["horizon"], about["season"], about["test_origins"])

    @property
    def known(self) -> list[str]:
        return list(self.table.columns.drop(["series", "time", "y"]))

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        return pd.date_range(self.table["time"].min(), self.table["time"].max(), freq=self.step)

    @cached_property
    def wide(self) -> dict[str, np.ndarray]:
        """Each column as (series, times), with the series in the order of their names."""
        indexed = self.table.set_index(["series", "time"]).astype(float)
        return {name: indexed[name].unstack().reindex(columns=self.times).to_numpy() for name in indexed}

    @property
    def origins(self) -> np.ndarray:
        """Positions in `times`, one horizon apart."""
        return len(self.times) - self.horizon * np.arange(self.tests, 0, -1)

    @property
    def history(self) -> pd.DataFrame:
        return self.table[self.table["time"] < self.times[self.origins[0]]]

    @cached_property
    def truth(self) -> np.ndarray:
        """(origins, series, steps), as every forecast here is."""
        return np.stack([self.wide["y"][:, origin : origin + self.horizon] for origin in self.origins])

    def in_units(self, widths: np.ndarray) -> float:
        """The mean, in units of each series' seasonal-naive error before the first origin."""
        before = self.wide["y"][:, : self.origins[0]]
        unit = np.nanmean(np.abs(before[:, self.season :] - before[:, : -self.season]), axis=1)
        return float((widths / unit[:, None]).mean())

    def coverage(self, lower: np.ndarray, upper: np.ndarray) -> float:
        return float(((lower <= self.truth) & (self.truth <= upper)).all(2).mean())

    def matched_width(self, centre: np.ndarray, below: np.ndarray, above: np.ndarray) -> float:
        """Of the band of this shape that just holds the level's share of the test curves whole."""
        error = self.truth - centre
        needed = np.where(error < 0, -error / below.clip(1e-9), error / above.clip(1e-9)).max(2)
        factor = np.quantile(needed, LEVEL, method="inverted_cdf")
        lower, upper = (centre - factor * below).clip(0), (centre + factor * above).clip(0)
        if (self.table["y"] % 1 == 0).all():
            return self.in_units(np.floor(upper) - np.ceil(lower) + 1)
        return self.in_units(upper - lower)


def multiplied(data: Series, copies: int) -> Series:
    """With each series several times, under other names."""
    parts = (data.table.assign(series=data.table["series"] + f" {number}") for number in range(copies))
    return replace(data, table=pd.concat(parts, ignore_index=True))
