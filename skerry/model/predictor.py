"""A trained model: the predictor, which scores labels and draws sets at given thresholds, and its calibration."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skerry.model import Floats
from skerry.model.calibration import Calibration, Tails
from skerry.model.cells import Cells, Units
from skerry.model.compute import Compute
from skerry.model.features import Encoder, Inputs
from skerry.model.head import Head
from skerry.model.network import Members
from skerry.model.sets import PredictionSets
from skerry.model.targets import Targets
from skerry.model.tracking import Tracker


@dataclass(frozen=True)
class Predictor:
    encoder: Encoder
    targets: Targets
    members: Members
    head: Head
    tails: Tails

    def depths(self, table: pd.DataFrame, y: Floats, compute: Compute) -> Floats:
        """(n, T): the least threshold at which each label is in its set. NaN for none, inf if no set can hold it."""
        # A fraction is in a set of whole numbers when both its neighbours are.
        whole = self.targets.array("whole") > 0
        sides = [torch.tensor(np.where(whole, side(y), y).T, device=compute.device) for side in (np.floor, np.ceil)]
        (scores,) = self.map(
            table, compute, lambda cells, rows, _: [torch.maximum(*(cells.scores(side[:, rows]) for side in sides))]
        )
        depths = np.where(self.targets.possible(y), self.tails.depth(scores), np.inf)
        return np.where(np.isnan(y), np.nan, depths)

    def medians(self, table: pd.DataFrame, compute: Compute) -> Floats:
        return self.map(table, compute, lambda cells, *_: [cells.medians()])[0]

    def density(self, table: pd.DataFrame, target: int, grid: Floats) -> Floats:
        """(n, points): one target's density for a few rows, at (points,) values in its own units."""
        units = self.targets.each[target]
        mixture = self.members.averaged(self.encoder(table))[target * len(table) : (target + 1) * len(table)]
        points = torch.tensor((grid - units.centre) / units.scale, dtype=torch.float32)
        return np.asarray(mixture.density(points[:, None]).T.double().numpy() / units.scale)

    def map(
        self, table: pd.DataFrame, compute: Compute, work: Callable[[Cells, slice, Inputs], Sequence[Tensor]]
    ) -> list[Floats]:
        """Apply `work` to each chunk of rows, and join its results along their first axis."""
        device, n = compute.device, len(table)
        members, head, units = self.members.to(device), self.head.to(device), Units.of(self.targets, device)
        # Encoding pays per call and the head per byte out of cache, so blocks are cut again into chunks.
        chunk = max(16, compute.cells // len(self.targets))
        block = chunk * max(1, min(math.ceil(n / compute.threads / chunk), 16_384 // chunk))

        @torch.inference_mode()
        def run(start: int) -> list[Tensor]:
            inputs, results = self.encoder(table.iloc[start : start + block]).to(device), []
            for at in range(0, max(len(inputs), 1), chunk):
                x = inputs[at : at + chunk]
                cells = Cells(members.averaged(x), head, units)
                results.append(work(cells, slice(start + at, start + at + len(x)), x))
            return [torch.cat(parts).cpu() for parts in zip(*results, strict=True)]

        blocks = compute.map(run, range(0, max(n, 1), block))
        joined = (np.concatenate([part.numpy() for part in parts]) for parts in zip(*blocks, strict=True))
        return [a.astype(np.float64, copy=False) if a.dtype.kind == "f" else a for a in joined]


@dataclass(frozen=True)
class Forecast:
    sets: list[PredictionSets]  # one for each level asked for
    medians: Floats  # (n, T), or empty where they were not asked for


@dataclass(frozen=True)
class Model:
    predictor: Predictor
    calibration: Calibration

    def thresholds(self, levels: Sequence[float], tracker: Tracker | None = None) -> Floats:
        """(levels, S + 1, T) depths, moved by the tracker and kept nested."""
        depths = np.array([self.calibration.thresholds(level)[0] for level in levels])
        if tracker:
            depths = tracker.moved(depths, levels, self.calibration.segment_names)
        order = np.argsort(levels)
        depths[order] = np.maximum.accumulate(depths[order])
        return depths

    def forecast(
        self,
        table: pd.DataFrame,
        levels: Sequence[float],
        compute: Compute,
        *,
        segments: Any = None,
        tracker: Tracker | None = None,
        medians: bool = False,
    ) -> Forecast:
        """Sets at several levels from one pass through the networks."""
        targets, line = self.predictor.targets, self.calibration.lines(segments, len(table))
        scores = self.predictor.tails.score(self.thresholds(levels, tracker))
        q = torch.tensor(scores, device=compute.device).transpose(1, 2)
        lines = torch.tensor(line, device=compute.device)

        def work(cells: Cells, rows: slice, x: Inputs) -> list[Tensor]:
            pieces = [part for at in q for part in cells.pieces(at.index_select(1, lines[rows]))]
            return [x.novelty, *pieces, *([cells.medians()] if medians else [])]

        novelty, *parts = self.predictor.map(table, compute, work)
        whole, sets = targets.array("whole") > 0, []
        for i, level in enumerate(levels):
            counts, lower, upper, mass = parts[4 * i : 4 * i + 4]
            pooled = self.calibration.thresholds(level)[1][line]
            sets.append(
                PredictionSets(
                    level, targets.names, whole, counts.astype(np.int64), lower, upper, mass, novelty, pooled
                )
            )
        return Forecast(sets, parts[-1] if medians else np.empty(0))
