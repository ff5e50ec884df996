"""Turns a table of numbers, text, dates, booleans and gaps into the networks' inputs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skerry.arrays import Floats, Ints
from skerry.density.columns import Kind, as_numbers, is_zoned, kind_of
from skerry.density.mixture import take
from skerry.frames import factorize

MAX_CATEGORIES = 4096
MAX_WHITENED = 32
MAX_REPEATING = 8


@dataclass(frozen=True)
class Inputs:
    """Encoded rows."""

    numbers: Tensor  # (F, n), standardised and softly clipped
    whitened: Tensor  # (F', n), the numbers' principal components at unit variance
    plain: Tensor  # (F'', n), flags and calendar terms, which get no learned embedding
    codes: Tensor  # (F''', n), positions in the table of categories
    repeats: Tensor  # the same for numbers whose values recur
    novelty: Tensor  # (n,)

    def __len__(self) -> int:
        return len(self.novelty)

    def __getitem__(self, rows: slice | Tensor) -> "Inputs":
        return Inputs(*(take(part, rows) for part in vars(self).values()))

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(part.to(device) for part in vars(self).values()))


@dataclass(frozen=True)
class Feature:
    """What the training rows showed of one column."""

    name: str
    kind: Kind
    centre: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 0.0
    gaps: bool = False
    cycles: tuple[float, ...] = ()  # in days: those of day, week and year that the training times go round
    categories: tuple[str, ...] = ()
    repeats: tuple[float, ...] = ()  # a number's recurring values, each of which may mean something of its own
    closed: bool = False  # every training value is among the categories, so another one is news
    zoned: bool | None = None  # whether its times had a zone; None where that was not recorded

    @classmethod
    def fit(cls, name: str, column: pd.Series, may_repeat: bool) -> Self | None:
        """None for a column that cannot tell rows apart."""
        kind = kind_of(column, name)
        if kind == "text":
            codes, names = factorize(column)
            counts = pd.Series(np.bincount(codes, minlength=len(names))).groupby(names).sum()
            common = counts[counts >= 3].nlargest(MAX_CATEGORIES)
            if len(common) == 0 or common.iloc[0] == len(column):
                return None
            closed = bool(common.sum() >= 0.99 * len(column))
            return cls(name=name, kind=kind, categories=tuple(common.index), closed=closed)
        zoned = is_zoned(column) if kind == "time" else None
        values = as_numbers(column, name, kind, zoned)
        seen = values[np.isfinite(values)]
        gaps = len(seen) < len(values)
        if len(seen) == 0 or (np.ptp(seen) == 0 and not gaps):
            return None
        low, inner_low, centre, inner_high, high = np.quantile(seen, [0, 0.05, 0.5, 0.95, 1])
        scale = (inner_high - inner_low) / 3.3 or (high - low) / 2 or 1.0
        spans = {1.0: 2 if np.ptp(seen % 1) > 1e-6 else np.inf, 7.0: 14, 365.25: 347} if kind == "time" else {}
        cycles = tuple(period for period, span in spans.items() if high - low >= span)
        return cls(
            name=name,
            kind=kind,
            centre=centre,
            scale=scale,
            low=low,
            high=high,
            gaps=gaps,
            cycles=cycles,
            zoned=zoned,
            repeats=_repeats(seen) if may_repeat and kind == "number" else (),
        )

    def codes(self, column: pd.Series) -> Ints:
        """Each cell's position among the categories, from 1; 0 for a rare or unseen value."""
        codes, names = factorize(column)
        return np.asarray(pd.Index(self.categories).get_indexer(names) + 1)[codes]


@dataclass(frozen=True)
class Encoder:
    """The fitted encoding of all columns."""

    features: tuple[Feature, ...]
    whitening: Tensor  # (F', F + 1); the last column is the intercept

    @classmethod
    def fit(cls, table: pd.DataFrame) -> Self:
        features: list[Feature] = []
        for name, column in table.items():
            if feature := Feature.fit(name, column, sum(bool(f.repeats) for f in features) < MAX_REPEATING):
                features.append(feature)
        numbers = [feature for feature in features if feature.kind == "number"]
        sample = table.iloc[:: max(1, len(table) // 50_000)]
        standard = np.zeros((len(numbers), len(sample)))
        for row, feature in zip(standard, numbers, strict=True):
            values = as_numbers(sample[feature.name], feature.name, "number")
            row[:] = np.nan_to_num((values - feature.centre) / feature.scale).clip(-6, 6)
        return cls(features=tuple(features), whitening=torch.tensor(_whitening(standard), dtype=torch.float32))

    @property
    def vocabulary(self) -> int:
        return sum(len(known) + 1 for feature in self.features if (known := feature.categories or feature.repeats))

    def __call__(self, table: pd.DataFrame) -> Inputs:
        n = len(table)
        numbers, clocks, plain, codes, repeats, offset = [], [], [], [], [], 0
        novelty = np.zeros(n, np.float32)
        for feature in self.features:
            column = table[feature.name]
            if feature.kind == "text":
                found = feature.codes(column)
                codes.append(found + offset)
                offset += len(feature.categories) + 1
                if feature.closed:
                    np.maximum(novelty, 0.25 * (found == 0), out=novelty)
                continue
            values = as_numbers(column, feature.name, feature.kind, feature.zoned)
            if feature.repeats:
                repeats.append(pd.Index(feature.repeats, np.float32).get_indexer(_single(values)) + 1 + offset)
                offset += len(feature.repeats) + 1
            gap = ~np.isfinite(values)
            if gap.any():
                values = np.where(gap, feature.centre, values)
                if not feature.gaps:
                    np.maximum(novelty, 0.25 * gap, out=novelty)
            if feature.gaps:
                plain.append(gap)
            if feature.kind == "time":
                plain += _calendar(values, feature)
                clocks += [
                    (values / period % 1 * 3.4 - 1.7).astype(np.float32) for period in feature.cycles if period < 365
                ]
                continue
            numbers.append(((values - feature.centre) / feature.scale).clip(-1e6, 1e6).astype(np.float32))
            if n and (values.min() < feature.low or values.max() > feature.high):
                beyond = np.maximum(feature.low - values, values - feature.high)
                np.maximum(novelty, (beyond / (feature.high - feature.low or 1)).clip(0, 1e6), out=novelty)
        standard = _stacked(numbers + clocks, n, np.float32)
        whitened = torch.addmm(self.whitening[:, -1:], self.whitening[:, :-1], standard[: len(numbers)].clamp(-6, 6))
        return Inputs(
            numbers=_soft_clip(standard),
            whitened=_soft_clip(whitened),
            plain=_stacked(plain, n, np.float32),
            codes=_stacked(codes, n, np.int32),
            repeats=_stacked(repeats, n, np.int32),
            novelty=torch.from_numpy(novelty),
        )


def _stacked(rows: list[Any], n: int, dtype: type) -> Tensor:
    return torch.from_numpy(np.array(rows, dtype).reshape(len(rows), n))


def _single(values: Floats) -> Any:
    """Values are matched in single precision, so that a table saved in either gives the same answer."""
    return values.clip(-1e38, 1e38).astype(np.float32)


def _repeats(seen: Floats) -> tuple[float, ...]:
    """A reading that many rows share often marks a site, a batch or a day. Sines alone tell a few values apart."""
    values, counts = np.unique(_single(seen), return_counts=True)
    common = counts >= 3
    worthwhile = 64 < common.sum() <= MAX_CATEGORIES and 6 * len(values) < len(seen)
    return tuple(values[common].tolist()) if worthwhile else ()


def _soft_clip(x: Tensor) -> Tensor:
    return x * (x / 3).square_().add_(1).rsqrt_()


def _whitening(standard: Floats) -> Floats:
    """Where features are nearly collinear, the signal can lie in directions too faint for gradient descent."""
    count, n = standard.shape
    if not 2 <= count <= MAX_WHITENED:
        return np.zeros((0, count + 1))
    mean = standard.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh((standard - mean) @ (standard - mean).T / n)
    matrix = axes.T[variances > 1e-9] / np.sqrt(variances[variances > 1e-9])[:, None]
    return np.hstack([matrix, -matrix @ mean])


def _calendar(days: Floats, feature: Feature) -> list[Floats]:
    """A trend that stops at the last training day, and two harmonics of each cycle."""
    trend = (days.clip(feature.low, feature.high) - feature.centre) / feature.scale
    angles = [2 * np.pi * k * (days / period % 1) for period in feature.cycles for k in (1, 2)]
    return [trend, *(wave(angle) for angle in angles for wave in (np.sin, np.cos))]
