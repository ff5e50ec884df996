"""The questions that a workspace's settings put to a model, and the answers as tables."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry.arrays import Floats
from skerry.density.compute import Compute
from skerry.estimator.model import Answers, Model
from skerry.monitoring.tracking import Tracking
from skerry.storage.schema import declared_above
from skerry.storage.store import Store


def asked_model(store: Store, version: int) -> Model:
    """A version, in the shape that the settings ask for. It is refused at once if it cannot answer them."""
    model = store.models.load(version).shaped(store.settings.shape)
    if store.settings.quantile or store.settings.above:
        model.asked_further()
    return model


@dataclass(frozen=True)
class Questions:
    levels: tuple[float, ...]
    shares: Floats  # (Q,)
    above: Floats  # (T, A), filled with NaN

    @classmethod
    def of(cls, store: Store, model: Model) -> Self:
        settings, names = store.settings, model.targets.names
        wanted = {name: own for name, own in declared_above(store.table, settings).items() if name in names}
        above = np.full((len(names), max(map(len, wanted.values()), default=0)), np.nan)
        for name, values in wanted.items():
            above[names.index(name), : len(values)] = values
        return cls(settings.level, np.array(settings.quantile), above)

    def put(
        self, model: Model, table: pd.DataFrame, segments: Any, compute: Compute, tracking: Tracking | None
    ) -> Answers:
        return model.answers(table, self.levels, self.shares, self.above, compute, segments=segments, tracking=tracking)

    def quantiles(self, answers: Answers) -> pa.Table:
        asked = np.tile(self.shares, (len(self.above), 1))
        return _long(answers, asked, answers.quantiles).rename_columns(["row", "target", "quantile", "value"])

    def chances(self, answers: Answers) -> pa.Table:
        return _long(answers, self.above, 1 - answers.below).rename_columns(["row", "target", "above", "probability"])


def _long(answers: Answers, asked: Floats, found: Floats) -> pa.Table:
    """From (T, k) questions and (n, T, k) answers: a row for each answer to a question that is not NaN."""
    (target, place), n = np.nonzero(~np.isnan(asked)), len(found)
    names = pa.DictionaryArray.from_arrays(np.tile(target.astype(np.int32), n), answers.sets[0].targets)
    columns = np.arange(n).repeat(len(target)), names, np.tile(asked[target, place], n), found[:, target, place].ravel()
    return pa.table(list(columns), names=["row", "target", "asked", "answer"])
