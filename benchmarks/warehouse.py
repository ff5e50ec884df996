"""Reading records from PostgreSQL and delivering their answers there, beside `psql`'s COPY of the same rows.

It starts a server of its own, and needs PostgreSQL's programs.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path

import psutil

from benchmarks.scale import MILLION, SKERRY, measure, rows, trained, write
from benchmarks.timing import timed
from skerry.remote import fetching, to_database
from skerry.settings import Source
from skerry.storage.store import opened
from tests import servers

GROWN = ("all_records", "all_intervals", "all_predictions")


def work(what: str, workspace: str, url: str) -> None:
    """In a process of its own. Prints the seconds, and by how many MiB the process grew."""
    process, over = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not over.wait(0.02):
            sizes.append(process.memory_info().rss)

    with opened(workspace) as store:
        source = Source(url=url, table="records")
        threading.Thread(target=watch, daemon=True).start()
        if what == "read":
            seconds = timed(lambda: fetching.fetch(source, store.settings, store.new_scratch()), 3)[0]
        else:
            seconds = timed(lambda: to_database.deliver(url, store.outgoing), 1)[0]
    print(json.dumps([seconds, (max(sizes) - sizes[0]) / 2**20]))


def ours(what: str, workspace: Path, url: str) -> list[float]:
    call = f"from benchmarks.warehouse import work; work({what!r}, {str(workspace)!r}, {url!r})"
    return json.loads(subprocess.check_output([sys.executable, "-c", call]))


def psql(url: str, *commands: str, repeats: int = 1) -> float:
    command = [servers.program("psql", "PostgreSQL"), "-q1", url, *(f"--command={one}" for one in commands)]
    return timed(partial(subprocess.run, command, check=True), repeats)[0]


def show(name: str, count: int, seconds: float, grown: float, theirs: float) -> None:
    print(
        f"| {name} | {count:,} | {seconds:.1f} s | {theirs:.1f} s | {theirs / seconds:.2f} | {grown:,.0f} MiB |",
        flush=True,
    )


def compare(folder: Path, database: servers.Database, count: int) -> None:
    url, workspace = database.url, shutil.copytree(trained(folder), folder / str(count))
    for start in range(0, count, 250_000):
        database.add("records", rows(MILLION + start, 250_000, labelled=True).to_pandas())
    database.run("VACUUM records")
    show("Read", count, *ours("read", workspace, url), psql(url, f"\\copy records TO '{folder}/out' CSV", repeats=3))

    measure(*SKERRY, "score", write(folder / "new.parquet", MILLION, count), "--workspace", workspace)
    first = ours("deliver", workspace, url)
    psql(url, *(f"\\copy skerry.{name} TO '{folder}/{name}'" for name in GROWN))
    psql(url, *(f"CREATE TABLE {name} (LIKE skerry.{name})" for name in GROWN), "CHECKPOINT")
    copies = [f"\\copy {name} FROM '{folder}/{name}'" for name in GROWN]
    show("Deliver, building the indexes", count, *first, psql(url, *copies))
    psql(url, *(f"CREATE INDEX ON {name} USING hash (record_id)" for name in GROWN))

    measure(*SKERRY, "score", write(folder / "new.parquet", 100 * MILLION, count), "--workspace", workspace)
    psql(url, "CHECKPOINT")
    later = ours("deliver", workspace, url)
    steps = {name: "seq" if name == "all_records" else "batch_id" for name in GROWN}
    newest = {
        name: f"SELECT * FROM skerry.{name} WHERE {step} = (SELECT max({step}) FROM skerry.{name})"
        for name, step in steps.items()
    }
    psql(url, *(f"\\copy ({query}) TO '{folder}/{name}'" for name, query in newest.items()), "CHECKPOINT")
    show("Deliver as many again, both with indexes", count, *later, psql(url, *copies))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 3])
    counts = [millions * MILLION for millions in parser.parse_args().millions]
    print("| | Records | Skerry | `psql` | Of its speed | Memory taken |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, servers.postgres() as server:
        for count in counts:
            compare(Path(folder), server.new_database(), count)


if __name__ == "__main__":
    main()
