"""The tables that a command is given, as local files."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skerry import settings
from skerry.addresses import POSTGRES, address, is_url, secrets_of
from skerry.errors import Refusal
from skerry.remote import from_bucket, from_database
from skerry.settings import Settings, Source
from skerry.sources.confined import size_of
from skerry.sources.frames import as_files
from skerry.storage.description import settings_text
from skerry.storage.fetched import Fetched, Memory
from skerry.storage.layout import Layout
from skerry.storage.schema import fold

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Given:
    tables: list[Path | Fetched]
    options: dict[str, object]  # those that are settings

    @property
    def first(self) -> Path:
        """The file that says what the columns are. In a bucket, a small one may have only labels."""
        table = self.tables[0]
        return table if isinstance(table, Path) else max(table.files, key=size_of)


def fetch(source: Source, chosen: Settings, folder: Path, memory: Memory | None = None) -> Fetched:
    log.info("Fetching %s", source)
    fetched = Fetched(source, folder)
    (from_database if source.is_database else from_bucket).fetch(fetched, chosen, memory)
    return fetched


@contextmanager
def given(layout: Layout, tables: Sequence[Any], options: Mapping[str, object]) -> Iterator[Given]:
    """A source is read whole. With a database among them, `table`, `query` and `changed` are about that."""
    urls = {j: address(table) for j, table in enumerate(tables) if is_url(table)}
    rest = dict(options)
    asked: dict[str, object] = {name: rest.pop(name) for name in ("query", "changed") if name in rest}
    if any(url.startswith(POSTGRES) for url in urls.values()):
        asked |= {"table": rest.pop("table", None)}
    elif asked:
        raise Refusal(f"--{next(iter(asked))} is for a postgresql:// address, and none is given. Leave it out.")
    local = [table for j, table in enumerate(tables) if j not in urls]
    with as_files(local) as files, tempfile.TemporaryDirectory(prefix="skerry-") as folder:
        text = settings_text(layout) if urls and layout.settings_file.exists() else ""
        saved = settings.parse(text, str(layout.settings_file)).model_dump(exclude_unset=True)
        chosen = settings.check(saved | rest, "The options")
        fetched = {j: fetch(_source(url, asked), chosen, Path(folder) / str(j)) for j, url in urls.items()}
        for url in {*urls.values(), *chosen.publish_to}:
            if secrets_of(url):
                log.warning("The password for %s is not saved. Later runs need PGPASSWORD or ~/.pgpass.", url)
        if 0 in fetched and not layout.expectations.exists():
            rest |= _keyed(fetched[0], chosen)
        paths = iter(files)
        try:
            yield Given([fetched.get(j) or next(paths) for j in range(len(tables))], rest)
        except Refusal as refusal:
            for one in fetched.values():
                refusal.args = (one.plain(str(refusal)),)
            raise


def _source(url: str, asked: Mapping[str, object]) -> Source:
    source = {"url": url, **asked} if url.startswith(POSTGRES) else {"url": url}
    return settings.check({"sources": [source]}, "The options").sources[0]


def _keyed(fetched: Fetched, chosen: Settings) -> dict[str, object]:
    """A table's primary key is its id, unless the options say how its rows are known."""
    key = fetched.notes.get("primary_key", [])
    named = set(map(fold, filter(None, (*chosen.time, chosen.entity, chosen.segment))))
    is_time = chosen.time and named.issuperset(map(fold, key))
    return {"id": key} if key and not (chosen.id or chosen.horizon or is_time) else {}
