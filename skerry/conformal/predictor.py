"""A density with its DDD head, and the answers that they give for a table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skerry.arrays import Floats
from skerry.choices import Objective
from skerry.conformal.answer import Cut
from skerry.conformal.pieces import Pieces
from skerry.conformal.probabilities import totals
from skerry.conformal.sets import Sets
from skerry.conformal.shaping import tilted
from skerry.conformal.tails import Tails
from skerry.density.compute import CPU, Compute
from skerry.density.head import Head, fit_head
from skerry.density.interface import Density, Prediction
from skerry.density.reading import Reading
from skerry.density.targets import Targets

ADAPTIVITY: dict[Objective, float] = {"adaptive": 1.0, "narrowest": 0.0}
SAMPLE_SLOTS = 2000  # the head has about a hundred parameters, and more slots teach it nothing new
SAMPLE_ROWS = 250  # with many targets, each still needs draws for its own tail
DRAWS = 16  # from each sampled row, so 4,000 or more a target: enough for the last of the tails' knots
BLOCK_ROWS = 16_384  # encoding costs time for each call, and memory for each row
FEWEST_CHUNK_ROWS = 16  # with many targets, shorter chunks would spend their time in Python


@dataclass(frozen=True)
class Sample:
    """Training rows to fit a head on, and the state of the generator that drew them."""

    table: pd.DataFrame
    random_state: Tensor

    @classmethod
    def draw(cls, table: pd.DataFrame, targets: int, seed: int) -> Self:
        generator = torch.Generator().manual_seed(seed)
        count = max(SAMPLE_ROWS, SAMPLE_SLOTS // targets)
        rows = torch.randint(len(table), (count,), generator=generator)
        return cls(table.iloc[rows.numpy()], generator.get_state())


@dataclass(frozen=True)
class Predictor:
    density: Density
    head: Head
    tails: Tails

    @classmethod
    def fit(cls, density: Density, sample: Sample, objective: Objective) -> "Predictor":
        """Fit the DDD head, and fix the targets' tails from the density's own draws."""

        def work(reading: Reading) -> "Predictor":
            generator = torch.Generator().set_state(sample.random_state)
            with torch.no_grad():
                (prediction,) = density.predict(reading, len(reading), CPU)
            head = fit_head(tilted(prediction)[0], ADAPTIVITY[objective], generator)
            pieces = Pieces(prediction, head)
            scores = []
            for _ in range(DRAWS):
                u = pieces.draw(generator)
                draws = torch.rand(u.shape, generator=generator, dtype=u.dtype)
                scores.append(_with_ties(pieces, pieces.scores(u), u, draws, head))
            return cls(density, head, Tails.fit(torch.cat(scores).numpy()))

        return Compute.choose("cpu", 1).map(work, [density.read(sample.table)])[0]

    def density_at(self, row: pd.DataFrame, target: int, grid: Floats) -> Floats:
        """One row's density for one target, at values in its own units. It leaves out the piles."""
        (prediction,) = self.density.predict(self.density.read(row), 1, CPU)
        units = prediction.units.at(torch.tensor([target]), torch.tensor([0]))
        z = units.standard(torch.tensor(self.density.targets.each[target].count(grid)))
        density = prediction.mixture[target : target + 1].density(z.float()[:, None])[:, 0]
        return (density / units.slope(z)).numpy()


@dataclass(frozen=True)
class Disjoint:
    """The answer that Skerry is for: a union of disjoint intervals for each row and target."""

    predictor: Predictor
    reading: Reading
    compute: Compute
    with_medians: bool = False  # which then come from the same pass through the density as the sets
    shift: Floats | None = None  # (n, T), by which each row's density is moved, in standardised units
    hull: ClassVar[bool] = False

    def scores(self, y: Floats) -> Floats:
        return self._scores(y, spread_ties=False)

    def calibration_scores(self, y: Floats) -> Floats:
        return self._scores(y, spread_ties=True)

    def sets(self, cuts: Sequence[Cut]) -> list[Sets]:
        thresholds = [(self._tensor(cut.scores.T), self._tensor(cut.segment)) for cut in cuts]

        def work(pieces: Pieces, rows: slice) -> list[Tensor]:
            prediction = pieces.prediction
            results = [prediction.novelty, prediction.cause, pieces.medians() if self.with_medians else torch.empty(0)]
            for scores, segment in thresholds:
                results += pieces.at(scores.index_select(1, segment[rows]))
            return results

        novelty, cause, medians, *parts = self._map(work)
        density, targets = self.predictor.density, self.predictor.density.targets
        found = []
        for number, cut in enumerate(cuts):
            counts, lower, upper, probability = parts[4 * number : 4 * number + 4]
            sets = Sets(
                level=cut.level,
                targets=targets.names,
                spacing=targets.array("spacing"),
                pieces=counts.astype(np.int64),
                lower=lower,
                upper=upper,
                probability=probability,
                novelty=novelty,
                pooled=cut.pooled,
                medians=targets.value(medians, np.arange(len(targets))) if self.with_medians else None,
                cause=cause.astype(np.int32),
                columns=density.columns,
                lost={density.columns[j]: rows for j, rows in self.reading.lost.items()},
            )
            found.append(in_values(sets, targets))
        return found

    def medians(self) -> Floats:
        targets = self.predictor.density.targets
        return targets.value(self._map(lambda pieces, _: [pieces.medians()])[0], np.arange(len(targets)))

    def errors(self, y: Floats) -> tuple[Floats, Floats]:
        """(n, T) each, standardised: a label less its mixture's mean, or NaN at a pile; and that mixture's σ."""
        u = self._tensor(self.predictor.density.targets.count(y).T)

        def work(pieces: Pieces, rows: slice) -> list[Tensor]:
            mean, sigma = (part.view(pieces.grid) for part in pieces.prediction.mixture.moments())
            errors = pieces.units.standard(u[:, rows]) - mean
            return [errors.masked_fill((u[:, rows] == pieces.units.piles).any(0), math.nan).T, sigma.T]

        errors, spreads = self._map(work)
        return errors, spreads

    def _scores(self, y: Floats, *, spread_ties: bool) -> Floats:
        targets = self.predictor.density.targets
        u = targets.count(y)
        # A fraction is in a set of whole numbers when both its neighbours are.
        whole = targets.array("whole") > 0
        below, above = (self._tensor(np.where(whole, side(u), u).T) for side in (np.floor, np.ceil))
        draws = self._tensor(np.random.default_rng(0).random(u.shape).T)

        def work(pieces: Pieces, rows: slice) -> list[Tensor]:
            scores = pieces.scores(below[:, rows], hull=self.hull)
            if whole.any():
                scores = scores.maximum(pieces.scores(above[:, rows], hull=self.hull))
            if spread_ties:
                scores = _with_ties(pieces, scores, below[:, rows], draws[:, rows], self.predictor.head)
            return [scores]

        (scores,) = self._map(work)
        scores = np.where(targets.possible(u), scores, np.inf)
        return np.where(np.isnan(y), np.nan, scores)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.compute.device)

    def _map(self, work: Callable[[Pieces, slice], Sequence[Tensor]]) -> list[Floats]:
        """Apply `work` to each chunk of rows, and join its results along their first axis.

        Each thread takes a block of rows, which it encodes at once and then cuts into chunks that fit its cache.
        """
        density, device, n = self.predictor.density, self.compute.device, len(self.reading)
        head = self.predictor.head.to(device)
        chunk = max(FEWEST_CHUNK_ROWS, self.compute.slots // len(density.targets))
        chunks_a_thread = math.ceil(n / self.compute.threads / chunk)
        block = chunk * max(1, min(chunks_a_thread, BLOCK_ROWS // chunk))
        shift = None if self.shift is None or not self.shift.any() else self._tensor(self.shift.T).float()

        @torch.inference_mode()
        def run(start: int) -> list[Tensor]:
            results = []
            predictions = density.predict(self.reading[start : start + block], chunk, device)
            for number, prediction in enumerate(predictions):
                rows = _rows(start + number * chunk, prediction)
                if shift is not None:
                    prediction = replace(prediction, mixture=prediction.mixture.moved(shift[:, rows].flatten()))
                results.append(work(Pieces(prediction, head), rows))
            return [torch.cat(parts).cpu() for parts in zip(*results, strict=True)]

        blocks = self.compute.map(run, range(0, max(n, 1), block))
        joined = (np.concatenate([part.numpy() for part in parts]) for parts in zip(*blocks, strict=True))
        return [a.astype(np.float64, copy=False) if a.dtype.kind == "f" else a for a in joined]


class Interval(Disjoint):
    """The answer with no gaps: each set's hull, which keeps the level when it is calibrated for itself."""

    hull = True

    def sets(self, cuts: Sequence[Cut]) -> list[Sets]:
        """A hull's probability is that of its pieces, and leaves out the mass in the gaps."""
        return [_filled(sets) for sets in super().sets(cuts)]


def in_values(sets: Sets, targets: Targets) -> Sets:
    """Sets whose bounds are counts, in the targets' own values."""
    if not any(target.lattice for target in targets.each):
        return sets
    target = np.repeat(np.tile(np.arange(len(targets)), len(sets)), sets.pieces.ravel())
    return replace(sets, lower=targets.value(sets.lower, target, -1), upper=targets.value(sets.upper, target, 1))


def _with_ties(pieces: Pieces, scores: Tensor, u: Tensor, draws: Tensor, head: Head) -> Tensor:
    """The objective `narrowest` wants the rows that are sure of a pile to pay for the others."""
    return scores.maximum(pieces.tie_scores(u, draws)) if head.adaptivity else scores


def _filled(sets: Sets) -> Sets:
    lower, upper = sets.hull()
    probability = totals(sets).ravel()
    one_each = np.ones_like(sets.pieces)
    return replace(sets, pieces=one_each, lower=lower.ravel(), upper=upper.ravel(), probability=probability)


def _rows(start: int, prediction: Prediction) -> slice:
    return slice(start, start + len(prediction))
