"""A density with its DDD head, and the answers that they give for a table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skerry.arrays import Floats
from skerry.choices import Objective
from skerry.conformal.answer import Cut
from skerry.conformal.pieces import Pieces
from skerry.conformal.sets import Sets
from skerry.conformal.tails import Tails
from skerry.density.compute import Compute
from skerry.density.head import Head, fit_head
from skerry.density.interface import Density, Prediction

CPU = torch.device("cpu")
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

        def work(table: pd.DataFrame) -> "Predictor":
            generator = torch.Generator().set_state(sample.random_state)
            with torch.no_grad():
                (prediction,) = density.predict(table, len(table), CPU)
            head = fit_head(prediction.mixture, ADAPTIVITY[objective], generator)
            pieces = Pieces(prediction, head)
            scores = [pieces.scores(pieces.draw(generator)) for _ in range(DRAWS)]
            return cls(density, head, Tails.fit(torch.cat(scores).numpy()))

        return Compute(CPU, 1).map(work, [sample.table])[0]

    def density_at(self, table: pd.DataFrame, target: int, grid: Floats) -> Floats:
        """(n, points): one target's density for a few rows, at (points,) values in its own units."""
        (prediction,) = self.density.predict(table, len(table), CPU)
        mixture = prediction.mixture[target * len(table) : (target + 1) * len(table)]
        own = self.density.targets.each[target]
        points = torch.tensor((grid - own.centre) / own.scale, dtype=torch.float32)
        return np.asarray(mixture.density(points[:, None]).T.double().numpy() / own.scale)


@dataclass(frozen=True)
class Disjoint:
    """The answer that Skerry is for: a union of disjoint intervals for each row and target."""

    predictor: Predictor
    table: pd.DataFrame
    compute: Compute
    with_medians: bool = False  # which then come from the same pass through the density as the sets

    def scores(self, y: Floats) -> Floats:
        targets = self.predictor.density.targets
        # A fraction is in a set of whole numbers when both its neighbours are.
        whole = targets.array("whole") > 0
        below, above = (self._tensor(np.where(whole, side(y), y).T) for side in (np.floor, np.ceil))

        def work(pieces: Pieces, rows: slice) -> list[Tensor]:
            return [torch.maximum(self._score(pieces, below[:, rows]), self._score(pieces, above[:, rows]))]

        (scores,) = self._map(work)
        scores = np.where(targets.possible(y), scores, np.inf)
        return np.where(np.isnan(y), np.nan, scores)

    def sets(self, cuts: Sequence[Cut]) -> list[Sets]:
        thresholds = [(self._tensor(cut.scores.T), self._tensor(cut.segment)) for cut in cuts]

        def work(pieces: Pieces, rows: slice) -> list[Tensor]:
            results = [pieces.novelty, pieces.medians() if self.with_medians else torch.empty(0)]
            for scores, segment in thresholds:
                results += pieces.at(scores.index_select(1, segment[rows]))
            return results

        novelty, medians, *parts = self._map(work)
        targets = self.predictor.density.targets
        shared = {"targets": targets.names, "whole": targets.array("whole") > 0}
        each_cut = zip(cuts, parts[0::4], parts[1::4], parts[2::4], parts[3::4], strict=True)
        return [
            Sets(
                level=cut.level,
                pieces=counts.astype(np.int64),
                lower=lower,
                upper=upper,
                probability=probability,
                novelty=novelty,
                pooled=cut.pooled,
                medians=medians if self.with_medians else None,
                **shared,  # type: ignore[arg-type]
            )
            for cut, counts, lower, upper, probability in each_cut
        ]

    def medians(self) -> Floats:
        return self._map(lambda pieces, _: [pieces.medians()])[0]

    def _score(self, pieces: Pieces, y: Tensor) -> Tensor:
        return pieces.scores(y)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.compute.device)

    def _map(self, work: Callable[[Pieces, slice], Sequence[Tensor]]) -> list[Floats]:
        """Apply `work` to each chunk of rows, and join its results along their first axis.

        Each thread takes a block of rows, which it encodes at once and then cuts into chunks that fit its cache.
        """
        density, device, n = self.predictor.density, self.compute.device, len(self.table)
        head = self.predictor.head.to(device)
        chunk = max(FEWEST_CHUNK_ROWS, self.compute.slots // len(density.targets))
        chunks_a_thread = math.ceil(n / self.compute.threads / chunk)
        block = chunk * max(1, min(chunks_a_thread, BLOCK_ROWS // chunk))

        @torch.inference_mode()
        def run(start: int) -> list[Tensor]:
            results = []
            predictions = density.predict(self.table.iloc[start : start + block], chunk, device)
            for number, prediction in enumerate(predictions):
                results.append(work(Pieces(prediction, head), _rows(start + number * chunk, prediction)))
            return [torch.cat(parts).cpu() for parts in zip(*results, strict=True)]

        blocks = self.compute.map(run, range(0, max(n, 1), block))
        joined = (np.concatenate([part.numpy() for part in parts]) for parts in zip(*blocks, strict=True))
        return [a.astype(np.float64, copy=False) if a.dtype.kind == "f" else a for a in joined]


class Interval(Disjoint):
    """The answer with no gaps: each set's hull, which keeps the level when it is calibrated for itself."""

    def _score(self, pieces: Pieces, y: Tensor) -> Tensor:
        return pieces.hull_scores(y)

    def sets(self, cuts: Sequence[Cut]) -> list[Sets]:
        """A hull's probability is that of its pieces, and leaves out the mass in the gaps."""
        return [_filled(sets) for sets in super().sets(cuts)]


def _filled(sets: Sets) -> Sets:
    lower, upper = sets.hull()
    probability = np.add.reduceat(sets.probability, sets.starts)
    one_each = np.ones_like(sets.pieces)
    return replace(sets, pieces=one_each, lower=lower.ravel(), upper=upper.ravel(), probability=probability)


def _rows(start: int, prediction: Prediction) -> slice:
    return slice(start, start + len(prediction))
