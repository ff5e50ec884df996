"""How good sets are: coverage with error bars, width, and the score that weighs one against the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from skerry.arrays import Bools, Floats, Ints
from skerry.conformal.ranks import typical
from skerry.conformal.rows import Rows, row_weights
from skerry.conformal.sets import Sets
from skerry.frames import as_codes

Share = tuple[float, float, float]
"""A share, and the two ends of its 95% interval."""

FIFTHS = {"XS": "lowest", "S": "low", "M": "middle", "L": "high", "XL": "highest"}
"""The fifths by predicted magnitude: their names in tables, and in words."""


@dataclass(frozen=True)
class Coverage:
    """PICP with its 95% interval, and MPIW, over one stratum."""

    scope: str
    target: str | None
    stratum: str | None
    n: int
    picp: float
    picp_low: float
    picp_high: float
    mpiw: float | None


@dataclass(frozen=True)
class Outcomes:
    """How some records' sets fared. Test rows, live nights and backtests are all measured in this shape."""

    targets: Sequence[str]
    missed_by: Floats  # (n, T): the distance from the label to its set, and NaN for no label
    width: Floats  # (n, T)
    medians: Floats | None  # (n, T)
    segments: pd.Series | None = None
    clusters: Ints | None = None
    equally: bool = False  # whether clusters are entities, which each weigh the same
    turns: Floats | None = None  # (n, T), for live labels: the step at which each was first judged
    correlation: float = 0.0  # between the misses of one such step
    weight: Floats | None = None  # (n,), as in `Rows`
    overlap: int = 1  # how many such steps' records have labels in common, as forecasts do
    short_by: Floats | None = None  # (n, T), for one-sided sets: how far the label lies from the median, inwards

    @classmethod
    def of_sets(cls, sets: Sets, rows: Rows) -> Self:
        figures = distance(sets, rows.y), sets.width(), sets.medians
        outcomes = cls(sets.targets, *figures, rows.segments, rows.clusters, rows.entities is not None)
        return replace(outcomes, weight=rows.weight).one_sided(sets.side, rows.y)

    @classmethod
    def of_table(cls, table: pd.DataFrame, targets: Sequence[str], *, segmented: bool, equally: bool) -> Self:
        """From a row for each label. Records are numbered from 0 in `record`, and `cluster` may be empty."""
        records = table.drop_duplicates("record").sort_values("record")
        target = pd.Index(targets).get_indexer(table["target"])

        def spread(name: str) -> Floats:
            figures = np.full((len(records), len(targets)), np.nan)
            figures[table["record"], target] = table[name]
            return figures

        segments = records["segment"] if segmented else None
        clusters = pd.factorize(records["cluster"])[0] if records["cluster"].notna().any() else None
        turns = spread("turn") if "turn" in table else None
        weight = records["weight"].fillna(1).to_numpy() if "weight" in table and table["weight"].notna().any() else None
        figures = spread("missed_by"), spread("width"), spread("median")
        return cls(targets, *figures, segments, clusters, equally, turns, weight=weight)

    def one_sided(self, side: int, y: Floats) -> Self:
        """As outcomes of upper (1) or lower (−1) bounds, which are scored in their own way."""
        return replace(self, short_by=side * (self.medians - y)) if side and self.medians is not None else self

    @property
    def missed(self) -> Floats:
        """(n, T): 1 or 0, and NaN for no label."""
        return np.sign(self.missed_by)

    @cached_property
    def weights(self) -> Floats:
        return row_weights(len(self.missed_by), self.clusters if self.equally else None, self.weight)

    def set_score(self, level: float) -> Floats:
        """The interval score, for unions: width, plus 2/α times the distance by which the label is missed.

        For one bound it is the pinball loss over α: the room beyond the label, plus 1/α times that distance.
        """
        if self.short_by is not None:
            return self.width + self.short_by + self.missed_by / (1 - level)
        return self.width + 2 / (1 - level) * self.missed_by

    def coverage(self, *, marginal: bool = False) -> list[Coverage]:
        """Jointly, by target, by magnitude and by segment. With `marginal`, a segment's is each target's own."""
        strata = self._strata(marginal or len(self.targets) == 1)
        return [self._over(rows, *stratum) for rows, *stratum in strata if rows.any()]  # type: ignore[arg-type]

    def each_target(self, scope: str) -> list[Coverage]:
        """Only those rows, under another scope."""
        return [replace(row, scope=scope) for row in self.coverage() if row.scope == "target"]

    def _strata(self, by_target: bool) -> Iterator[tuple[Bools, str, int | None, str | None]]:
        """Each stratum's rows, scope, target and name."""
        known = ~np.isnan(self.missed_by)
        complete = np.asarray(known.all(1))
        yield complete, "joint", None, None
        for j in np.flatnonzero(known.any(0)).tolist():
            yield known[:, j], "target", j, None
            if self.medians is not None:
                fifth = np.full(len(known), -1)
                fifth[known[:, j]] = fifths(self.medians[known[:, j], j])
                yield from ((fifth == k, "magnitude", j, name) for k, name in enumerate(FIFTHS))
        if self.segments is not None:
            codes = as_codes(self.segments, len(known), "segments")[0]
            first_spellings = self.segments.fillna("").groupby(codes).first()
            labelled: dict[int | None, Bools] = dict(enumerate(known.T)) if by_target else {None: complete}
            for code, name in first_spellings.items():
                yield from ((rows & (codes == code), "segment", target, name) for target, rows in labelled.items())

    def _over(self, rows: Bools, scope: str, j: int | None, stratum: str | None) -> Coverage:
        targets = slice(None) if j is None else slice(j, j + 1)
        covered = np.asarray((self.missed_by[:, targets][rows] == 0).all(1))
        weight = None if self.weight is None else self.weight[rows]
        if self.turns is None:
            share = picp(covered, None if self.clusters is None else self.clusters[rows], self.equally, weight)
        else:
            share = _live_picp(covered, self.weights[rows], self.turns[:, targets][rows].max(1), self)
        if j is None:
            return Coverage(scope, None, stratum, len(covered), *share, None)
        width = np.average(self.width[rows, j], weights=weight)
        return Coverage(scope, self.targets[j], stratum, len(covered), *share, float(width))


def picp(covered: Bools, clusters: Ints | None = None, equally: bool = False, weight: Floats | None = None) -> Share:
    """The share covered, and its 95% interval.

    Rows of one cluster miss together, so the interval counts the effective rows that the spread between
    clusters implies. With `equally`, as for entities, each cluster weighs the same and counts once.
    """
    cluster = None if clusters is None else np.unique(clusters, return_inverse=True)[1]
    weights = row_weights(len(covered), cluster if equally else None, weight)
    share, n = float(np.average(covered, weights=weights)), float(weights.sum() / typical(weights))
    if cluster is not None:
        hits, sizes = np.bincount(cluster, weights * covered), np.bincount(cluster, weights)
        count = len(sizes)
        if equally:
            n = sizes.sum() / typical(sizes)
        else:
            variance = ((hits - share * sizes) ** 2).sum() / sizes.sum() ** 2 * count / max(count - 1, 1)
            n = float(np.clip(share * (1 - share) / variance if variance else 0, count, n))
    return share, *interval(share, n)


def _live_picp(covered: Bools, weights: Floats, turns: Floats, of: Outcomes) -> Share:
    """The spread between nights is no guide here: a few bad nights would make any shortfall look like chance."""
    night = np.unique(turns, return_inverse=True)[1]
    n = effective_rows(np.bincount(night, weights), np.bincount(night, weights**2), of.correlation, of.overlap)[-1]
    share = float(np.average(covered, weights=weights))
    return share, *interval(share, n)


def interval(share: float, n: float) -> tuple[float, float]:
    """Clopper and Pearson's, at 95%, for a number of rows that need not be whole."""
    low = betaincinv(share * n, (1 - share) * n + 1, 0.025) if share > 0 else 0
    high = betaincinv(share * n + 1, (1 - share) * n, 0.975) if share < 1 else 1
    return float(low), float(high)


def effective_rows(totals: Floats | Ints, squares: Floats | Ints, correlation: float, overlap: int = 1) -> Floats:
    """How many independent rows the first night is worth, the first two, and so on.

    Each night has the total of its rows' weights, and of their squares. Nights that `overlap` count as one.
    """
    rows = totals.cumsum() ** 2 / ((1 - correlation) * squares + correlation * totals**2).cumsum()
    return np.asarray(rows / np.arange(1, len(rows) + 1).clip(max=overlap))


def spreads(y: Floats) -> Floats:
    """(T,): what to divide widths by, so that targets in unlike units can be averaged. It is 1 for a constant."""
    return np.asarray(pd.DataFrame(y).std(ddof=0).replace(0, np.nan).fillna(1))


def fifths(magnitude: Floats) -> Ints:
    """Which fifth each row is in. Equal predictions share one, so a fifth may be empty."""
    return np.searchsorted(np.quantile(magnitude, [0.2, 0.4, 0.6, 0.8]), magnitude)


def worst_fifth(covered: Bools, medians: Floats) -> float:
    """The slides' stratified coverage: the least over targets and fifths by predicted magnitude."""
    each_target = zip(covered.T, medians.reshape(covered.shape).T, strict=True)
    return min(float(pd.Series(hit).groupby(fifths(median)).mean().min()) for hit, median in each_target)


def distance(sets: Sets, y: Floats) -> Floats:
    """(n, T): from each label to the nearest point of its set."""
    actual = np.repeat(y.ravel(), sets.pieces.ravel())
    outside = np.maximum(sets.lower - actual, actual - sets.upper).clip(0)
    return np.minimum.reduceat(outside, sets.starts).reshape(y.shape)
