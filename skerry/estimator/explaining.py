"""What knowing each cell does to a record's answer."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skerry.arrays import Floats, Ints
from skerry.conformal.answer import Cut
from skerry.conformal.predictor import Disjoint
from skerry.density.compute import Compute
from skerry.errors import Refusal
from skerry.estimator.model import Model

BLOCK_CELLS = 4_000_000  # of the rows' copies, at once: 32 MB
MOST_EFFECTS = 50_000_000  # make a table of about 2 GB


@dataclass(frozen=True)
class Effects:
    """Each row's answer with all its cells, (n, T), and without each column's, (n, T, columns)."""

    targets: tuple[str, ...]
    columns: tuple[str, ...]
    median: Floats
    width: Floats
    median_without: Floats
    width_without: Floats

    def to_pandas(self, index: pd.Index | None) -> pd.DataFrame:
        row, target, column = np.indices(self.width_without.shape).reshape(3, -1)
        return pd.DataFrame(
            {
                "row": row,
                "target": pd.Categorical.from_codes(target, self.targets),
                "column": pd.Categorical.from_codes(column, self.columns),
                "median": (self.median[..., None] - self.median_without).ravel(),
                "width": (self.width[..., None] - self.width_without).ravel(),
                "index": row if index is None else index.to_flat_index()[row],
            }
        )


def explain(model: Model, table: pd.DataFrame, level: float, compute: Compute) -> Effects:
    """The twins have learned to answer with a cell lost. They give both answers, so that only that cell differs."""
    ensemble, calibration = model.ensemble, model.calibration
    if ensemble.twins is None:
        raise Refusal("This model was trained by an earlier Skerry, and cannot leave a column out. Train it again.")
    predictor = replace(model.predictor, density=replace(ensemble, members=ensemble.twins))
    reading, scores = ensemble.read(table), calibration.tails.score(calibration.thresholds(level)[-1:])
    n, count, targets = len(reading), len(ensemble.columns), len(model.targets)
    if n * count * targets > MOST_EFFECTS:
        raise Refusal(
            f"That is {n * count * targets:,} effects, and the limit is {MOST_EFFECTS:,}. Explain fewer rows."
        )

    def answered(copies: Ints) -> Floats:
        """(2, copies, T) medians and widths. Each row has a copy without each column, and then a whole one."""
        row, column = np.divmod(copies, count + 1)
        rows = reading[row].without({j: column == j for j in range(count)})
        cut = Cut(level, scores, np.zeros(len(row), np.int64), np.zeros(len(row), bool))
        (sets,) = Disjoint(predictor, rows, compute, with_medians=True).sets([cut])
        return np.array([sets.medians, sets.width()])

    copies = np.arange(n * (count + 1))
    blocks = np.array_split(copies, 1 + len(copies) * count // BLOCK_CELLS)
    found = np.concatenate(list(map(answered, blocks)), axis=1).reshape(2, n, count + 1, targets).swapaxes(2, 3)
    return Effects(model.targets.names, ensemble.columns, *found[..., -1], *found[..., :-1])
