"""The command line's time and peak memory: large batches, a large training, start-up, and SQL over a long history."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import skerry.flows  # noqa: F401 (switches Prefect's telemetry off for the processes started here)
from benchmarks.timing import timed
from skerry import DisjointRegressor, settings
from skerry.storage import tables

MILLION = 1_000_000
SKERRY = [str(Path(sys.executable).with_name("skerry"))]


def measure(*command: object, repeats: int = 1, **environment: str) -> tuple[float, float]:
    """The least seconds, and the peak GiB of the largest process."""
    # A small process starts the command, as a child's peak memory begins at its parent's.
    starter = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)"
    )
    arguments = [sys.executable, "-c", starter, *map(str, command)]
    runs = [subprocess.check_output(arguments, env=os.environ | environment).split() for _ in range(repeats)]
    return min((float(seconds), float(memory)) for seconds, memory in runs)


def rows(start: int, count: int, *, labelled: bool) -> pa.Table:
    """An id, nine numbers and a target with two modes."""
    rng = np.random.default_rng(start)
    x = rng.normal(size=(9, count)).round(4)
    y = np.sin(x[0]) + x[1] * x[2] + 3 * (rng.normal(size=count) < x[3]) + 0.3 * rng.normal(size=count)
    ids = pa.array(np.arange(start, start + count)).cast(pa.string())
    return pa.table({"id": ids} | {f"x{j}": column for j, column in enumerate(x)} | ({"y": y} if labelled else {}))


def write(path: Path, start: int, count: int, *, labelled: bool = False) -> Path:
    schema = rows(0, 1, labelled=labelled).schema
    with (pq.ParquetWriter if path.suffix == ".parquet" else pyarrow.csv.CSVWriter)(path, schema) as out:
        for at in range(0, count, 250_000):
            out.write(rows(start + at, min(250_000, count - at), labelled=labelled))
    return path


def trained(folder: Path) -> Path:
    if not (folder / "trained").exists():
        file = write(folder / "train.parquet", 0, 5000, labelled=True)
        measure(*SKERRY, "run", file, "--target", "y", "--id", "id", "--workspace", folder / "trained")
    return folder / "trained"


def score(folder: Path) -> None:
    model, X = DisjointRegressor.load(trained(folder) / "models/v0001"), rows(1, MILLION, labelled=False)
    library = MILLION / timed(lambda: model.predict_sets(X).to_arrow(), 2)[0]
    print(f"The library scores {library:,.0f} rows a second.\n")
    print("| `skerry score` | 1M | 10M | Time ratio | Memory ratio | Marginal rate | Of the library's |")
    print("|---|---|---|---|---|---|---|")
    for suffix in ("csv", "parquet"):
        found = []
        for count in (MILLION, 10 * MILLION):
            workspace = shutil.copytree(trained(folder), folder / "copy")
            found.append(
                measure(*SKERRY, "score", write(folder / f"new.{suffix}", MILLION, count), "--workspace", workspace)
            )
            shutil.rmtree(workspace)
        (small, little), (large, much) = found
        rate, both = 9 * MILLION / (large - small), " | ".join(f"{s:.0f} s, {g:.2f} GiB" for s, g in found)
        print(f"| {suffix} | {both} | {large / small:.1f} | {much / little:.2f} | {rate:,.0f} | {rate / library:.2f} |")


def train(folder: Path) -> None:
    """Enough rows that the training share alone is five million."""
    file = write(folder / "large.parquet", 0, 7_200_000, labelled=True)
    seconds, memory = measure(*SKERRY, "run", file, "--target", "y", "--id", "id", "--workspace", folder / "large")
    (count,) = pd.read_parquet(folder / "large/tables/models")["n_train"]
    print(f"`skerry run` with {count:,} training rows: {seconds:.0f} s, {memory:.2f} GiB.")


def compare(name: str, ours: float, other: str, theirs: float) -> None:
    print(f"| {name} | {ours:.2f} s | {other} | {theirs:.2f} s | {ours / theirs:.1f} |", flush=True)


def questions(folder: Path) -> None:
    """What quantiles and a chance add to `skerry score`, and `explain` beside plain scoring."""
    seconds = {}
    for count, asked in product((MILLION, 5 * MILLION), ({}, {"quantile": [0.1, 0.5, 0.9], "above": {"y": 1}})):
        workspace = shutil.copytree(trained(folder), folder / "copy")
        (workspace / "skerry.toml").write_text(settings.edited((workspace / "skerry.toml").read_text(), asked))
        file = write(folder / "new.parquet", MILLION, count)
        seconds[bool(asked)] = measure(*SKERRY, "score", file, "--workspace", workspace)[0]
        shutil.rmtree(workspace)
        if asked:
            compare(f"Three quantiles and a chance, {count:,} rows", seconds[True], "sets alone", seconds[False])
    X = np.random.default_rng(0).normal(size=(200_000, 80))
    model = DisjointRegressor().fit(X[:2000], X[:2000, :5].sum(1) + X[-2000:, 0])
    explained, scored = timed(lambda: model.explain(X[:1000]), 3)[0], timed(lambda: model.predict_sets(X), 3)[0]
    compare("`explain`, 1,000 rows of 80 columns", explained, "scoring 200,000", scored)


def start(folder: Path) -> None:
    bare = measure(sys.executable, "-c", "import typer", repeats=10)[0]
    compare("`skerry --help`", measure(*SKERRY, "--help", repeats=10)[0], "importing typer", bare)
    secret = dict.fromkeys(("PREFECT_API_AUTH_STRING", "PREFECT_SERVER_API_AUTH_STRING"), f"x:{os.urandom(9).hex()}")
    own = {"PREFECT_HOME": str(folder / "prefect"), "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180"}
    for when in ("first", "second"):
        empty = measure(sys.executable, "-c", "import prefect; prefect.flow(lambda: 0, name='x')()", **own, **secret)
        demo = measure(*SKERRY, "demo", "--workspace", folder / "demo")
        compare(f"`skerry demo`, {when} time", demo[0], f"an empty flow, {when} time", empty[0])


def lookup(folder: Path) -> None:
    """A year of nightly batches with 100 million interval rows in all, written as the pipeline writes them."""
    workspace, records = shutil.copytree(trained(folder), folder / "year"), 137_000
    now, rng = pd.Timestamp.now("UTC"), np.random.default_rng(0)
    lower = rng.normal(size=2 * records)
    for batch in range(1, 366):
        ids = pa.array(np.repeat(rng.integers(10**12, size=records), 2)).cast(pa.string())
        part = pa.table({"record_id": ids, "piece": np.tile([1, 2], records), "lower": lower, "upper": lower + 1})
        part = tables.stamped(
            part, target="y", level=0.9, probability=0.45, model_version=1, batch_id=batch, scored_at=now
        )
        tables.write(workspace / "tables/intervals" / tables.file_name(batch), tables.SCHEMAS["intervals"], [part])
    duckdb.sql("SELECT range::INTEGER + 1 AS batch_id FROM range(365)").write_parquet(
        str(workspace / "tables/batches/batches.parquet")
    )
    where, files = f"WHERE record_id = '{ids[7]}'", workspace / "tables/intervals/*.parquet"
    plain = measure(
        sys.executable, "-c", f"import duckdb; print(duckdb.sql(\"FROM '{files}' {where}\").fetchall())", repeats=3
    )
    ours = measure(*SKERRY, "sql", f"FROM intervals {where}", "--workspace", workspace, repeats=3)
    compare("One record of 100M interval rows", ours[0], "plain DuckDB", plain[0])


PARTS = {"score": score, "questions": questions, "train": train, "start": start, "lookup": lookup}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    with tempfile.TemporaryDirectory() as folder:
        for part in parser.parse_args().parts:
            PARTS[part](Path(folder))


if __name__ == "__main__":
    main()
