"""Turns a table of numbers, text, dates, booleans and gaps into the networks' inputs."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skerry.arrays import Bools, Floats
from skerry.density.features import YEAR, Feature
from skerry.density.mixture import take
from skerry.density.reading import Reading

MAX_WHITENED = 32  # with more numbers than this, faint directions are mostly noise
MAX_REPEATING = 8  # each such number costs as much as a text column
WHITENING_ROWS = 50_000  # ample for the covariance of 32 numbers
WHITENING_CLIP = 6  # σ: an outlier would otherwise set a direction by itself
LOST_NOVELTY = 0.25  # well over the limit for unusual
TIME_NOVELTY = 0.2  # so that a time is unusual once it is further ahead than half the history's length
FURTHEST = 1e6  # keeps a wild number's square within single precision


@dataclass(frozen=True)
class Inputs:
    """Encoded rows."""

    numbers: Tensor  # (F, n), standardised and softly clipped
    whitened: Tensor  # (F', n), the numbers' principal components at unit variance
    plain: Tensor  # (F'', n), flags and calendar terms, which get no learned embedding
    codes: Tensor  # (F''', n), positions in the table of categories
    repeats: Tensor  # the same for numbers whose values recur
    lost: Tensor  # (features, n) booleans, or (0, n) if no cell is lost
    lean: Tensor  # (T, n): how far a baseline moves the row, standardised, or NaN if it is blank; (0, n) with none

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def __getitem__(self, rows: slice | Tensor) -> "Inputs":
        return Inputs(*(take(part, rows) for part in vars(self).values()))

    def unmarked(self) -> "Inputs":
        """Without the marks of lost cells, for networks that do not read them."""
        return replace(self, lost=self.lost[:0])

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(part.to(device) for part in vars(self).values()))


@dataclass(frozen=True)
class Novelty:
    """(n,) each: how far rows lie outside the training rows, in units of a column's training range."""

    overall: Floats
    cause: Any  # the feature that a row is furthest out in
    in_numbers: Floats  # leaving out times, forecasts and lost cells, which widen sets in ways of their own

    def mark(self, rows: Bools, feature: int) -> None:
        """Make these rows unusual on a feature's account, if they are not already."""
        rows = rows & (self.overall < LOST_NOVELTY)
        self.overall[rows] = LOST_NOVELTY
        self.cause[rows] = feature


@dataclass(frozen=True)
class Encoder:
    """The fitted encoding of all columns."""

    features: tuple[Feature, ...]
    whitening: Tensor  # (F', F + 1); the last column is the intercept
    left_out: dict[str, str] = field(default_factory=dict)  # the other columns, each with the reason

    @classmethod
    def fit(cls, table: pd.DataFrame, forecasts: Container[str | None] = ()) -> Self:
        """The `forecasts` reach the networks as plain numbers only, so that a member can do without them."""
        features: list[Feature] = []
        left_out = {}
        for name, column in table.items():
            may_repeat = sum(bool(feature.repeats) for feature in features) < MAX_REPEATING and name not in forecasts
            found = Feature.fit(name, column, may_repeat)
            if isinstance(found, str):
                left_out[name] = found
            else:
                features.append(found)
        sample = table.iloc[:: max(1, len(table) // WHITENING_ROWS)]
        numbers = [feature for feature in features if feature.kind == "number"]
        standard = [(one.read(sample[one.name])[0] - one.centre) / one.scale for one in numbers]
        filled = np.nan_to_num(np.reshape(standard, (len(numbers), len(sample))), posinf=0, neginf=0)
        filled[[one.name in forecasts for one in numbers]] = 0
        whitening = _whitening(filled.clip(-WHITENING_CLIP, WHITENING_CLIP))
        return cls(tuple(features), torch.tensor(whitening, dtype=torch.float32), left_out)

    @property
    def vocabulary(self) -> int:
        return sum(len(known) + 1 for feature in self.features if (known := feature.categories or feature.repeats))

    def read(self, table: pd.DataFrame) -> Reading:
        values, lost, unseen = [], {}, {}
        for j, feature in enumerate(self.features):
            column, blank, new = feature.read(table[feature.name])
            values.append(column)
            if new is not None:
                lost[j] = unseen[j] = new
            if blank is not None:
                lost[j] = blank | lost.get(j, False)
        return Reading(len(table), tuple(values), lost, unseen)

    def __call__(self, reading: Reading) -> Inputs:
        n, lost = len(reading), reading.lost
        numbers, clocks, plain, codes, repeats = [], [], [], [], []
        offset = 0  # in the table of categories
        for j, (feature, values) in enumerate(zip(self.features, reading.values, strict=True)):
            if j in lost:
                values = np.where(lost[j], 0 if feature.kind == "text" else np.nan, values)
            if feature.kind == "text":
                codes.append(values + offset)
                offset += len(feature.categories) + 1
                continue
            if feature.repeats:
                repeats.append(feature.repeat_codes(values) + offset)
                offset += len(feature.repeats) + 1
            gap = ~np.isfinite(values)
            if gap.any():
                values = np.where(gap, feature.centre, values)
            if feature.gaps:
                plain.append(gap & ~lost[j] if j in lost else gap)
            if feature.kind == "time":
                plain += calendar(values, feature)
                clocks += _clocks(values, feature)
            else:
                numbers.append(((values - feature.centre) / feature.scale).clip(-FURTHEST, FURTHEST).astype(np.float32))

        standard = _stacked(numbers + clocks, n, np.float32)
        clipped = standard[: len(numbers)].clamp(-WHITENING_CLIP, WHITENING_CLIP)
        whitened = torch.addmm(self.whitening[:, -1:], self.whitening[:, :-1], clipped)
        marks = np.zeros((len(self.features) if lost else 0, n), bool)
        for j, cells in lost.items():
            marks[j] = cells
        return Inputs(
            numbers=_soft_clip(standard),
            whitened=_soft_clip(whitened),
            plain=_stacked(plain, n, np.float32),
            codes=_stacked(codes, n, np.int32),
            repeats=_stacked(repeats, n, np.int32),
            lost=torch.from_numpy(marks),
            lean=standard[:0],
        )

    def novelty(self, reading: Reading, forecasts: Container[int | None] = ()) -> Novelty:
        overall, in_numbers = np.zeros((2, len(reading)))
        cause = np.zeros(len(reading), np.int32)
        for j, (feature, values) in enumerate(zip(self.features, reading.values, strict=True)):
            own = _beyond(values, feature)
            if own is not None and j in reading.lost:
                own = np.where(reading.lost[j], 0, own)
            if own is not None and feature.kind == "number" and j not in forecasts:
                np.maximum(in_numbers, own, out=in_numbers)
            if j in reading.lost:
                own = np.maximum(LOST_NOVELTY * reading.lost[j], 0 if own is None else own)
            if own is not None:
                cause[own > overall] = j
                np.maximum(overall, own, out=overall)
        return Novelty(overall, cause, in_numbers)


def calendar(days: Floats, feature: Feature) -> list[Floats]:
    """The time itself, which stops at the last training day, and two harmonics of each cycle."""
    stopped = (days.clip(feature.low, feature.high) - feature.centre) / feature.scale
    angles = [2 * np.pi * k * (days / period % 1) for period in feature.cycles for k in (1, 2)]
    return [stopped, *(wave(angle) for angle in angles for wave in (np.sin, np.cos))]


def _clocks(days: Floats, feature: Feature) -> list[Any]:
    """The time of day and of the week as numbers of unit variance, so that they get learned sines too."""
    return [(days / period % 1 * 3.4 - 1.7).astype(np.float32) for period in feature.cycles if period < YEAR]


def _beyond(values: Any, feature: Feature) -> Floats | None:
    """None if no value is outside the training range."""
    if feature.kind == "text" or not ((values < feature.low).any() or (values > feature.high).any()):
        return None
    outside = np.nan_to_num(np.maximum(feature.low - values, values - feature.high), posinf=0, neginf=0)
    share = (outside / (feature.high - feature.low or 1)).clip(0, FURTHEST)
    return np.asarray(TIME_NOVELTY * share if feature.kind == "time" else share)


def _stacked(rows: list[Any], n: int, dtype: type) -> Tensor:
    return torch.from_numpy(np.array(rows, dtype).reshape(len(rows), n))


def _soft_clip(x: Tensor) -> Tensor:
    """Nearly the same within ±1, and never beyond ±3."""
    return x * (x / 3).square_().add_(1).rsqrt_()


def _whitening(standard: Floats) -> Floats:
    """Where features are nearly collinear, the signal can lie in directions too faint for gradient descent."""
    count, n = standard.shape
    if not 2 <= count <= MAX_WHITENED:
        return np.zeros((0, count + 1))
    mean = standard.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh((standard - mean) @ (standard - mean).T / n)
    real = variances > 1e-9  # the rest is the rounding of single precision
    matrix = axes.T[real] / np.sqrt(variances[real])[:, None]
    return np.hstack([matrix, -matrix @ mean])
