"""The files under a prefix, as local ones. Nothing in the bucket is moved or changed."""

import time
from pathlib import Path, PurePosixPath

from pyarrow import fs

from skerry.errors import Refusal
from skerry.remote.s3 import MARK, Prefix, prefix
from skerry.settings import Settings
from skerry.sources.names import usable_name
from skerry.sources.readers import format_of
from skerry.sources.readers.parquet import LOGS, logged_table
from skerry.storage.fetched import Fetched, Memory
from skerry.storage.layout import UNFINISHED

SETTLED_SECONDS = 2  # S3 gives times to the second, so a younger file could change again and keep its time


def fetch(fetched: Fetched, _: Settings, memory: Memory | None) -> None:
    """With a memory, only those that are new or have changed."""
    url, earlier = fetched.source.url, memory.notes.get("files", {}) if memory else {}
    with prefix(url) as bucket:
        found = _files(bucket, url)
        if not found and (
            not memory or bucket.files.get_file_info(bucket.path.split("/")[0]).type == fs.FileType.NotFound
        ):
            raise Refusal(f"There is no file at or under {url}. Check the bucket and the prefix.")
        stamps = {name: [info.size, info.mtime_ns] for name, info in found.items()}
        new = [name for name in found if stamps[name] != earlier.get(name)]
        newest = max((found[name].mtime.timestamp() for name in new), default=0)
        time.sleep(min(max(newest + SETTLED_SECONDS - time.time(), 0), SETTLED_SECONDS))
        for number, name in enumerate(new):
            place = fetched.place(number, usable_name(Path(name.replace("/", "_"))))
            bucket.download(found[name], place)
            _with_partitions(place, name)
    fetched.note(files=stamps)


def _files(bucket: Prefix, url: str) -> dict[str, fs.FileInfo]:
    if (itself := bucket.info()).is_file:
        return {itself.base_name: itself}
    found = bucket.listed()
    paths = [PurePosixPath(name) for name in found]
    for pattern, kind in LOGS.items():
        if any(part.match(pattern) for path in paths for part in (path, *path.parents)):
            raise Refusal(f"Cannot read {url}: {logged_table(kind)}")
    # A destination holds answers, and a folder with Spark's _temporary is still being written.
    closed = {part.parent for path in paths for part in (path, *path.parents) if part.name in (MARK, "_temporary")}
    wanted = (path for path in paths if closed.isdisjoint(path.parents) and _is_data(path))
    return {name: found[name] for name in map(str, wanted) if found[name].size}


def _is_data(path: PurePosixPath) -> bool:
    return path.suffix not in UNFINISHED and not any(
        part.startswith((".", "_", "~$")) and "=" not in part for part in path.parts
    )


def _with_partitions(place: Path, name: str) -> None:
    """A Parquet file under `key=value` folders becomes a folder with those, which gives it their columns."""
    partitions = [part for part in name.split("/")[:-1] if "=" in part]
    if partitions and format_of(place) == "parquet":
        file = place.rename(place.parent.with_suffix(".part"))
        place.joinpath(*partitions).mkdir(parents=True)
        file.rename(place.joinpath(*partitions, "part.parquet"))
