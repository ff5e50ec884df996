"""Generated tables, and a short way to query a workspace."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import skerry

TARGETS = ["sales", "returns"]


def shop(start, n, shift=0.0):
    """Orders `start` to `start + n`. Sales have two modes and move by `shift`; returns are counts."""
    rng = np.random.default_rng(start)
    price, region = rng.uniform(1, 5, n).round(3), rng.choice(["North", "South", "East"], n)
    sales = 3 * price + rng.choice([0, 12], n) + rng.normal(size=n) * np.where(region == "East", 1.0, 0.5) + shift
    features = {"order": [f"{i:06d}" for i in range(start, start + n)], "price": price, "region": region}
    return pd.DataFrame(features | {"sales": sales.round(3), "returns": rng.poisson(4 * price)})


def two_modes(n, seed=0):
    """Modes 6 apart with noise of 0.2."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 2))
    return X, 2 * X[:, 0] + rng.choice([-3, 3], n) + 0.2 * rng.normal(size=n)


def query(workspace, text):
    return skerry.Workspace(workspace).sql(text)


def published(workspace):
    """Every row of every published file, by table."""
    folders = (folder for folder in (Path(workspace) / "tables").iterdir())
    return {
        folder.name: query(workspace, f"FROM files_of('{folder.name}') ORDER BY ALL").to_csv() for folder in folders
    }


def assert_readable(tables):
    """By other engines than the one that wrote them."""
    import fastparquet
    import polars

    for folder in tables.iterdir():
        for file in folder.iterdir():
            wanted = pq.read_table(file).to_pandas()
            for found in (fastparquet.ParquetFile(file).to_pandas(), polars.read_parquet(file).to_pandas()):
                assert found.shape == wanted.shape
                numbers = wanted.select_dtypes("float").columns
                np.testing.assert_array_equal(found[numbers].astype(float), wanted[numbers])


def shops(count=60, days=300, seed=0):
    """Daily sales with a weekly shape, a level that wanders, and offers that are known ahead. Sizes differ widely."""
    rng, size = np.random.default_rng(seed), np.geomspace(10, 10_000, count)[:, None]
    offer = rng.random((count, days)) < 0.15
    level = np.cumsum(0.01 * rng.normal(size=(count, days)), axis=1)
    noise = 0.05 * rng.normal(size=(count, days))
    sales = size * np.exp(level + 0.3 * (np.arange(days) % 7 > 4) + 0.5 * offer + noise)
    names = [f"shop {number:02d}" for number in range(count)]
    index = pd.MultiIndex.from_product([names, pd.date_range("2024-01-01", periods=days)], names=["shop", "day"])
    return pd.DataFrame({"offer": offer.ravel(), "sales": sales.ravel()}, index).reset_index()


def files_holding(folder, text):
    """The files in which the text stands: in their bytes or, for Parquet, in any cell."""
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return [
        str(path.relative_to(folder))
        for path in files
        if text.encode() in path.read_bytes()
        or (path.suffix == ".parquet" and text in str(pq.read_table(path).to_pydict()))
    ]
