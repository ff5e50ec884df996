"""The pipeline from Python. Methods import what they need, so that those that only read stay quick."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from skerry.arguments import days_of, listed, mode_of, plain, time_of
from skerry.errors import Refusal
from skerry.report.status import Status, read_status
from skerry.storage import published
from skerry.storage.layout import Layout

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from skerry.flows.done import Done
    from skerry.remote.fetching import Given
    from skerry.storage.schema import Schema
    from skerry.storage.store import Store
    from skerry.tasks.forget import Forgotten

Table = Any
"""A file's path, a postgresql:// or s3:// address, or a pandas, Polars or Arrow data frame."""


class Workspace:
    """A workspace's folder, with each command as a method. Options are the settings of `skerry.toml`, as keywords.

    Args:
        folder: it need not exist until `run`, `ingest` or `backtest` makes it.
        on_columns: is told what each column was taken to be, before the first table is stored.
    """

    def __init__(
        self, folder: str | PathLike[str] = "skerry-workspace", *, on_columns: Callable[["Schema"], None] | None = None
    ) -> None:
        self.layout = Layout(Path(folder))
        self._on_columns = on_columns

    def __repr__(self) -> str:
        return f"Workspace({str(self.layout.root)!r})"

    def run(
        self,
        table: Table,
        /,
        *,
        score: Table | Sequence[Table] = (),
        append: bool = False,
        replace: bool = False,
        **options: object,
    ) -> "Done":
        """From a table to published sets: ingest, train, calibrate, score and report."""
        mode = mode_of(append, replace)
        with self._given([table, *listed(score)], options) as given, self._prepared(given) as store:
            return _call("run", store, file=given.tables[0], score=given.tables[1:], mode=mode)

    def ingest(self, *tables: Table, append: bool = False, replace: bool = False, **options: object) -> "Done":
        """Validate and store records or labels. With `target`, it can start a workspace."""
        if not tables:
            raise Refusal("There is nothing to ingest. Give a file or a data frame.")
        mode = mode_of(append, replace)
        with self._given(tables, options) as given, self._prepared(given) as store:
            return _call("ingest", store, files=given.tables, mode=mode)

    def train(self) -> "Done":
        """Train, calibrate and test a new champion on the stored rows."""
        with self._opened(needs_model=False) as store:
            return _call("train", store)

    def calibrate(self) -> "Done":
        """Calibrate the champion again on the stored rows, without retraining."""
        with self._opened() as store:
            return _call("calibrate", store)

    def score(
        self, *tables: Table, table: str | None = None, query: str | None = None, changed: str | None = None
    ) -> "Done":
        """Publish sets for these tables' records, and for stored ones that wait. The keywords are for a database."""
        with self._given(tables, {"table": table, "query": query, "changed": changed}) as given:
            if given.options:
                raise Refusal("Here --table is for a postgresql:// address. For a sheet, set `table` in skerry.toml.")
            with self._opened() as store:
                return _call("score", store, files=given.tables)

    def nightly(self, as_of: "datetime | date | np.datetime64 | str | None" = None) -> "Done":
        """Ingest the inbox, judge labels, track, check drift, score and report. `as_of` is for a backfill."""
        when = None if as_of is None else time_of("--as-of", as_of)
        with self._opened() as store:
            return _call("nightly", store, as_of=when)

    def backtest(
        self,
        table: Table,
        /,
        *,
        warmup: str | timedelta = "90d",
        label_delay: str | timedelta | None = None,
        **options: object,
    ) -> "Done":
        """Replay a table's history through the nightly code, in a new workspace."""
        options = plain(options)
        least = 0 if options.get("horizon") else 1  # a series' values need not be late
        delay = days_of("--label-delay", ("2d" if least else "0d") if label_delay is None else label_delay, least)
        spans = {"warmup": days_of("--warmup", warmup), "label_delay": delay}
        if not options.get("time"):
            raise Refusal("A backtest needs each record's time. Name its column with --time.")
        with self._given([table], options) as given:
            if not isinstance(given.tables[0], Path) and len(given.tables[0].files) > 1:
                raise Refusal("A backtest replays one table, and that prefix holds several files. Name one of them.")
            with self._prepared(given, must_be_new=True) as store:
                return _call("backtest", store, file=given.first, **spans)

    def promote(self, version: int | str | None = None, *, unpin: bool = False) -> int:
        """Make a version the champion, and pin it until `unpin`. Gives the champion's version."""
        if not (unpin if version is None else re.fullmatch(r"v?\d{1,9}", str(version))):
            raise Refusal("Name a version by its number, as `skerry models` lists it, or pass --unpin.")
        number = None if version is None else int(str(version).lstrip("v"))
        with self._opened() as store:
            return store.models.promote(number, datetime.now(UTC), pinned=not unpin)

    def forget(
        self,
        *,
        id: object = None,
        entity: object = None,
        before: "datetime | date | np.datetime64 | str | None" = None,
        yes: bool | Callable[[str], bool] = False,
    ) -> "Forgotten":
        """Remove records, with their labels, answers and outcomes, from the workspace and its destinations.

        `id` and `entity` take one or several. `before` needs `yes`: True, or a function that is told how much would go.
        """
        from skerry.flows.erasing import erase_runs
        from skerry.sources.readers.cells import spell
        from skerry.storage.forgetting import Request
        from skerry.storage.store import opened
        from skerry.tasks import forget

        ids, entities = ([spell(one).strip() for one in listed(plain(given))] for given in (id, entity))
        request = Request(ids, entities, None if before is None else time_of("--before", before))
        # This is no flow, and notifies nobody, as either would keep the ids.
        with opened(self.layout.root) as store:
            forget.check(store, request, datetime.now(UTC))
            extent = request.before and forget.extent(store, request.before)
        if extent and not (yes(extent) if callable(yes) else yes):  # asked with no lock, which would stop the night
            raise Refusal(f"{extent} Nothing was forgotten: pass --yes to go on.")
        with opened(self.layout.root) as store:
            found = forget.forget(store, request, datetime.now(UTC))
            erase_runs(self.layout)
        found.check_complete()
        return found

    def sql(self, query: str, parameters: Sequence[object] | Mapping[str, object] | None = None) -> "pd.DataFrame":
        """DuckDB SQL over the published tables, with `parameters` for its ? or $name."""
        with self.relation(query, parameters) as result:
            frame: pd.DataFrame = import_module("pandas").DataFrame() if result is None else result.df()
        return frame

    @contextmanager
    def relation(self, query: str, parameters: object = None) -> Iterator[duckdb.DuckDBPyRelation | None]:
        """The same as a DuckDB relation, for rows too many to hold at once. None for a statement with no result."""
        with published.views(self.layout, query) as db:
            try:
                yield db.sql(query, params=plain(parameters))
            except duckdb.Error as error:
                raise Refusal(f'{error}\n`skerry sql "SHOW TABLES"` lists the views.') from None

    def status(self) -> Status:
        """The verdict with its reasons and advice, the champion, its test and live coverage, alarms, and the inbox."""
        return read_status(self.layout)

    def models(self) -> "pd.DataFrame":
        """Every version, with its status and the reason for it."""
        return self.sql("FROM models ORDER BY model_version")

    def report(self, *, rebuild: bool = False) -> Path:
        """The latest report's path. It is built if there is none, or on request."""
        self.layout.description()
        latest = max(self.layout.reports.glob("[0-9]*.html"), default=None)
        if latest and not rebuild:
            return latest
        from skerry.report.page import build

        return build(self.layout).path

    @contextmanager
    def _given(self, tables: Sequence[Table], options: Mapping[str, object]) -> Iterator["Given"]:
        from skerry.remote.fetching import given

        typed = {name: plain(value) for name, value in options.items() if value is not None}
        with given(self.layout, tables, typed) as found:
            yield found

    @contextmanager
    def _prepared(self, given: "Given", *, must_be_new: bool = False) -> Iterator["Store"]:
        from skerry.flows.notify import failure_told
        from skerry.sources.describing import describe
        from skerry.storage.creation import prepared
        from skerry.storage.schema import check_names
        from skerry.tasks.deliver import check_destinations

        describing = partial(describe, given.first)
        opening = prepared(self.layout, given.options, describing, must_be_new=must_be_new)
        with failure_told(self.layout), opening as store:
            check_names(store.table, store.settings)
            if "publish_to" in given.options:
                check_destinations(store)
            if self._on_columns and not self.layout.expectations.exists():
                self._on_columns(store.table)
            yield store

    @contextmanager
    def _opened(self, *, needs_model: bool = True) -> Iterator["Store"]:
        from skerry.flows.notify import failure_told
        from skerry.storage.store import opened

        with failure_told(self.layout), opened(self.layout.root) as store:
            if needs_model:
                store.models.champion()
            yield store


def _call(flow: str, store: "Store", **parameters: object) -> "Done":
    from skerry.flows.connection import connected

    store.settings  # noqa: B018 (refuses a broken skerry.toml before a server is started)
    with connected(store.layout, meanwhile=_import_flows):
        from skerry.flows import pipeline

        done: Done = getattr(pipeline, flow)(store.layout.root, **parameters)
    return done


def _import_flows() -> None:
    """These take seconds, as does a server's start."""
    from skerry.flows.logs import warnings_kept

    with warnings_kept():
        import_module("skerry.flows.pipeline")
        import_module("great_expectations")
