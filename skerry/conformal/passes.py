"""A pass of some rows through a density, a chunk at a time and on all threads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from skerry.arrays import Floats
from skerry.density.compute import Compute
from skerry.density.interface import Density
from skerry.density.law import Law
from skerry.density.reading import Reading

BLOCK_ROWS = 16_384  # encoding costs time for each call, and memory for each row
LONG = 131_072  # rows from which even NumPy's quick work on them repays the start of threads

Work = Callable[[Law, slice], Sequence[Tensor]]
"""What to find for one chunk, given its rows' positions."""


@dataclass(frozen=True)
class Pass:
    density: Density
    reading: Reading
    compute: Compute
    shift: Floats | None = None  # (n, T), by which each row's density is moved, in standardised units

    def medians(self) -> Floats:
        targets = self.density.targets
        return targets.value(self.map(lambda law, _: [law.medians()])[0], np.arange(len(targets)))

    def errors(self, y: Floats) -> tuple[Floats, Floats]:
        """(n, T) each, standardised: a label less its mixture's mean, or NaN at a pile; and that mixture's σ."""
        u = self.tensor(self.density.targets.count(y).T)

        def work(law: Law, rows: slice) -> list[Tensor]:
            mean, sigma = (part.view(law.grid) for part in law.prediction.mixture.moments())
            errors = law.units.standard(u[:, rows]) - mean
            return [errors.masked_fill(law.is_at_pile(u[:, rows]), math.nan).T, sigma.T]

        errors, spreads = self.map(work)
        return errors, spreads

    def ranks(self, y: Floats) -> Floats:
        """(n, T): each label's normal score in its density, or NaN. A tie takes a random place in its probability."""
        targets, draws = self.density.targets, self.draws(y)
        # The mass beyond a bound lies at it, and so does a label beyond it.
        u = self.tensor(targets.count(y).clip(targets.array("lower"), targets.array("upper")).T)
        (scores,) = self.map(lambda law, rows: [law.normal_scores(u[:, rows], draws[:, rows]).T])
        return np.where(np.isnan(y), np.nan, scores)

    def draws(self, y: Floats) -> Tensor:
        """(T, n): a uniform number for each label, the same at every call."""
        return self.tensor(np.random.default_rng(0).random(y.shape).T)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.compute.device)

    def map(self, work: Work) -> list[Floats]:
        """Apply `work` to each chunk of rows, and join its results along their first axis.

        Each thread takes a block of rows, which it encodes at once and then cuts into chunks that fit its cache.
        """
        density, device, n = self.density, self.compute.device, len(self.reading)
        chunk = self.compute.chunk(n, len(density.targets), len(self.reading.values))
        chunks_a_thread = math.ceil(n / self.compute.threads / chunk)
        block = chunk * max(1, min(chunks_a_thread, BLOCK_ROWS // chunk))
        shift = None if self.shift is None or not self.shift.any() else self.tensor(self.shift.T).float()

        @torch.inference_mode()
        def run(start: int) -> list[Tensor]:
            results = []
            predictions = density.predict(self.reading[start : start + block], chunk, device)
            for number, prediction in enumerate(predictions):
                rows = slice(start + number * chunk, start + number * chunk + len(prediction))
                if shift is not None:
                    prediction = replace(prediction, mixture=prediction.mixture.moved(shift[:, rows].flatten()))
                results.append(work(Law(prediction), rows))
            return [torch.cat(parts).cpu() for parts in zip(*results, strict=True)]

        blocks = self.compute.map(run, range(0, max(n, 1), block))
        results = list(zip(*blocks, strict=True))
        return self.compute.map(_joined, results) if n > LONG else [_joined(parts) for parts in results]


def _joined(parts: Sequence[Tensor]) -> Floats:
    return np.concatenate([part.numpy() for part in parts], dtype=np.float64 if parts[0].is_floating_point() else None)
