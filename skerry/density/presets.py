"""How large a model to train, and for how long. Everything follows from the table's size."""

import math
from dataclasses import dataclass

from skerry.choices import Preset
from skerry.density.encoding import Encoder, Inputs
from skerry.density.network import Architecture, Style
from skerry.density.targets import Targets
from skerry.density.training import Schedule

MIN_UPDATES = 100

# From nearly noise-free tables to small noisy ones. A short trial on the training folds chooses.
SHARP = Style(frequency=4, whitening=1)
ROUGH = Style(frequency=8, whitening=1, repeats=1, decay=0.06)
SMOOTH = Style(frequency=0.3, decay=0.15)
NOISY = Style(frequency=0.7, decay=0.1, dropout=0.15, noise=0.08)


@dataclass(frozen=True)
class Recipe:
    members: int
    together: int  # how many share one batched model on a CPU
    hidden: tuple[int, ...]
    updates: int  # at 10,000 rows
    rate: float
    styles: tuple[Style, ...]

    def architecture(self, x: Inputs, encoder: Encoder, targets: Targets) -> Architecture:
        numbers = len(x.numbers)
        return Architecture(
            numbers=numbers,
            whitened=len(x.whitened),
            plain=len(x.plain),
            texts=len(x.codes),
            repeats=len(x.repeats),
            vocabulary=encoder.vocabulary,
            targets=len(targets),
            hidden=self.hidden,
            # Wide tables get leaner embeddings, which would otherwise take most of the time and overfit.
            waves=min(16, max(2, 192 // max(numbers, 1))),
            embedding=min(6, max(1, 96 // max(numbers, 1))),
            gaussians=5,
            losable=len(encoder.features),
            piles=tuple(len(target.piles) for target in targets.each),
        )

    def schedule(self, rows: int, targets: int, seed: int) -> Schedule:
        """Updates grow with the root of the rows. Many targets teach the shared layers more at each update."""
        updates = self.updates * min(math.sqrt(rows / 10_000), 2) / max(1, targets / 3) ** 0.4
        batch = 128 if rows < 3000 else 256 if rows < 25_000 else 512
        return Schedule(updates=max(MIN_UPDATES, round(updates)), batch=batch, rate=self.rate, seed=seed)


RECIPES: dict[Preset, Recipe] = {
    "fast": Recipe(2, 1, (64, 64, 64), 1200, 0.02, (SHARP,)),
    "default": Recipe(4, 2, (64, 64, 64), 5000, 0.02, (SHARP, ROUGH, SMOOTH, NOISY)),
    "best": Recipe(8, 2, (96, 96, 96), 10_000, 0.015, (SHARP, ROUGH, SMOOTH, NOISY)),
}
