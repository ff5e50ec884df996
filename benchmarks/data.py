"""The benchmark tables and their splits."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from skerry.arrays import Floats


@dataclass(frozen=True)
class Part:
    X: pd.DataFrame
    y: Floats  # (n, T)


@dataclass(frozen=True)
class Split:
    train: Part
    cal: Part
    test: Part
    std: Floats  # (T,) over the whole table: the unit of width, as in the paper
    seed: int


def load(data: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Features and targets of a table such as 'uci/protein', as the folder's datasets.json describes it."""
    entry = json.loads((data / "datasets.json").read_text())[name]
    table = pd.read_parquet(data / entry["file"])
    return table.drop(columns=entry["targets"]), table[entry["targets"]]


def split(data: Path, name: str, seed: int) -> Split:
    """The paper's 81/9/10 for its own tables, and the slides' 70/20/10 for the others."""
    X, labels = load(data, name)
    y = labels.to_numpy(float)
    order = np.random.default_rng(seed).permutation(len(y))
    cuts = [round(share * len(y)) for share in (0.81 if name.startswith("uci/") else 0.7, 0.9)]
    train, cal, test = (Part(X.iloc[rows], y[rows]) for rows in np.split(order, cuts))
    return Split(train, cal, test, y.std(0), seed)


def numeric(X: pd.DataFrame, like: pd.DataFrame) -> Floats:
    """For tools that take numbers only: one-hot text, and gaps filled with the training median and flagged."""
    columns = pd.get_dummies(like).columns
    wide, known = (pd.get_dummies(t).reindex(columns=columns, fill_value=0).astype(float) for t in (X, like))
    gaps = wide.loc[:, known.isna().any()].isna()
    return np.hstack([wide.fillna(known.median()).fillna(0).to_numpy(), gaps.to_numpy(float)])


def generated(features: int) -> Split:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(5000, features))).add_prefix("x")
    y = (np.sin(2 * X["x0"]) + X["x1"] * X["x2"] + X.mean(axis=1) + 0.3 * rng.normal(size=len(X))).to_numpy()[:, None]
    return Split(*(Part(X[rows], y[rows]) for rows in (slice(3500), slice(3500, 4500), slice(4500, None))), y.std(0), 0)
