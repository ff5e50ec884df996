"""A density with its DDD head, and the answers that they give for a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skerry.arrays import Floats
from skerry.choices import SIDES, Objective, SetShape
from skerry.conformal.answer import Cut
from skerry.conformal.bounds import Bounds
from skerry.conformal.passes import Pass, Work
from skerry.conformal.pieces import Hulls, Pieces
from skerry.conformal.sets import Sets
from skerry.conformal.shaping import tilted
from skerry.conformal.tails import Tails
from skerry.density.compute import CPU, Compute
from skerry.density.head import Head, fit_head
from skerry.density.interface import Density
from skerry.density.law import Law
from skerry.density.reading import Reading
from skerry.density.targets import Targets

ADAPTIVITY: dict[Objective, float] = {"adaptive": 1.0, "narrowest": 0.0}
SAMPLE_SLOTS = 2000  # the head has about a hundred parameters, and more slots teach it nothing new
SAMPLE_ROWS = 250  # with many targets, each still needs draws for its own tail
DRAWS = 16  # from each sampled row, so 4,000 or more a target: enough for the last of the tails' knots

Nested = Pieces | Bounds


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
    tails: Tails  # of the head's scores
    shape: SetShape = "pieces"

    @classmethod
    def fit(cls, density: Density, sample: Sample, objective: Objective) -> "Predictor":
        """Fit the DDD head, and fix the targets' tails from the density's own draws."""

        def work(reading: Reading) -> "Predictor":
            generator = torch.Generator().set_state(sample.random_state)
            with torch.no_grad():
                (prediction,) = density.predict(reading, len(reading), CPU)
            head = fit_head(tilted(prediction)[0], ADAPTIVITY[objective], generator)
            pieces = Pieces(Law(prediction), head)
            scores = []
            for _ in range(DRAWS):
                u = pieces.law.draw(generator)
                draws = torch.rand(u.shape, generator=generator, dtype=u.dtype)
                scores.append(_with_ties(pieces, pieces.scores(u), u, draws, head))
            return cls(density, head, Tails.fit(torch.cat(scores).numpy()))

        return Compute.choose("cpu", 1).map(work, [density.read(sample.table)])[0]

    @property
    def own_tails(self) -> Tails:
        """Of its shape's scores."""
        return Tails.none(len(self.density.targets)) if self.shape in SIDES else self.tails

    def to(self, device: torch.device) -> "Predictor":
        return replace(self, head=self.head.to(device))

    def nested(self, law: Law) -> Nested:
        """A chunk's sets at every threshold."""
        if self.shape in SIDES:
            return Bounds(law, SIDES[self.shape])
        return (Hulls if self.shape == "interval" else Pieces)(law, self.head)

    def density_at(self, row: pd.DataFrame, target: int, grid: Floats) -> Floats:
        """One row's density for one target, at values in its own units. It leaves out the piles."""
        (prediction,) = self.density.predict(self.density.read(row), 1, CPU)
        units = prediction.units.at(torch.tensor([target]), torch.tensor([0]))
        z = units.standard(torch.tensor(self.density.targets.each[target].count(grid)))
        density = prediction.mixture[target : target + 1].density(z.float()[:, None])[:, 0]
        return (density / units.slope(z)).numpy()


@dataclass(frozen=True)
class Disjoint:
    """The answer that Skerry is for: disjoint intervals for each row and target, in the predictor's shape."""

    predictor: Predictor
    reading: Reading
    compute: Compute
    with_medians: bool = False  # which then come from the same pass through the density as the sets
    shift: Floats | None = None  # as for a `Pass`

    def scores(self, y: Floats) -> Floats:
        return self._scores(y, spread_ties=False)

    def calibration_scores(self, y: Floats) -> Floats:
        return self._scores(y, spread_ties=True)

    def sets(self, cuts: Sequence[Cut]) -> list[Sets]:
        return self.sets_and(cuts, lambda *_: [])[0]

    def sets_and(self, cuts: Sequence[Cut], more: Work) -> tuple[list[Sets], list[Floats]]:
        """The sets, and what `more` work finds in the same pass."""
        run, predictor = self.rows, self.predictor.to(self.compute.device)
        thresholds = [(run.tensor(cut.scores.T), run.tensor(cut.segment)) for cut in cuts]
        with_medians = self.with_medians or predictor.shape in SIDES  # a bound's width is measured from its median

        def work(law: Law, rows: slice) -> list[Tensor]:
            nested = predictor.nested(law)
            results = [law.prediction.novelty, law.prediction.cause, law.medians() if with_medians else torch.empty(0)]
            for scores, segment in thresholds:
                results += nested.at(scores.index_select(1, segment[rows]))
            return [*results, *more(law, rows)]

        novelty, cause, medians, *parts = run.map(work)
        density, targets = predictor.density, predictor.density.targets
        found = []
        for number, cut in enumerate(cuts):
            counts, lower, upper, probability = parts[4 * number : 4 * number + 4]
            sets = Sets(
                level=cut.level,
                targets=targets.names,
                spacing=targets.array("spacing"),
                pieces=counts.astype(np.int64, copy=False),
                lower=lower,
                upper=upper,
                probability=probability,
                novelty=novelty,
                pooled=cut.pooled,
                medians=targets.value(medians, np.arange(len(targets))) if with_medians else None,
                cause=cause.astype(np.int32, copy=False),
                columns=density.columns,
                lost={density.columns[j]: rows for j, rows in self.reading.lost.items()},
                shape=predictor.shape,
            )
            found.append(in_values(sets, targets))
        return found, parts[4 * len(cuts) :]

    def _scores(self, y: Floats, *, spread_ties: bool) -> Floats:
        run, predictor = self.rows, self.predictor.to(self.compute.device)
        targets = predictor.density.targets
        u = targets.count(y)
        # A fraction is in a set of whole numbers when both its neighbours are.
        whole = targets.array("whole") > 0
        below, above = (run.tensor(np.where(whole, side(u), u).T) for side in (np.floor, np.ceil))
        draws = run.draws(y)

        def work(law: Law, rows: slice) -> list[Tensor]:
            nested = predictor.nested(law)
            scores = nested.scores(below[:, rows])
            if whole.any():
                scores = scores.maximum(nested.scores(above[:, rows]))
            if spread_ties:
                scores = _with_ties(nested, scores, below[:, rows], draws[:, rows], predictor.head)
            return [scores]

        (scores,) = run.map(work)
        scores = np.where(targets.possible(u), scores, np.inf)
        return np.where(np.isnan(y), np.nan, scores)

    @property
    def rows(self) -> Pass:
        return Pass(self.predictor.density, self.reading, self.compute, self.shift)


def in_values(sets: Sets, targets: Targets) -> Sets:
    """Sets whose bounds are counts, in the targets' own values."""
    if not any(target.lattice for target in targets.each):
        return sets
    target = np.repeat(np.tile(np.arange(len(targets)), len(sets)), sets.pieces.ravel())
    return replace(sets, lower=targets.value(sets.lower, target, -1), upper=targets.value(sets.upper, target, 1))


def _with_ties(nested: Nested, scores: Tensor, u: Tensor, draws: Tensor, head: Head) -> Tensor:
    """The objective `narrowest` wants the rows that are sure of a pile to pay for the others."""
    return scores.maximum(nested.tie_scores(u, draws)) if head.adaptivity else scores
