"""Delivers the published tables to a prefix, laid out as in a workspace.

An object appears whole or not at all. A delivery adds one to each table that has grown, named for the steps that it
holds, so the names say what is there whenever a run was killed. `batches` comes last.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa

from skerry import sql
from skerry.errors import Refusal
from skerry.remote.s3 import MARK, Prefix, prefix
from skerry.storage import tables
from skerry.storage.ledger import WHOLE_TABLES
from skerry.storage.outgoing import GROWING, NOTHING, Mark, Outgoing

REMEDY = "Name another prefix, or empty that one to have all delivered anew."
OBJECT = re.compile(r"tables/(\w+)/(\d+)-(\d+)\.parquet")


def check(url: str, outgoing: Outgoing) -> None:
    with prefix(url) as bucket:
        _looked_at(bucket, url, outgoing)


def deliver(url: str, outgoing: Outgoing) -> None:
    now, local = outgoing.mark(), outgoing.ledger.layout.scratch / "delivery"
    with prefix(url) as bucket:

        def put_text(name: str, text: str) -> None:
            local.write_text(text, "utf-8")
            bucket.upload(local, name)

        delivered = _looked_at(bucket, url, outgoing)
        put_text(MARK, json.dumps({"begun": asdict(now), "delivered": delivered}))
        held = [found.groups() for name in bucket.listed("tables") if (found := OBJECT.fullmatch(name))]
        manifest = []
        for name in GROWING:
            spans = [(int(first), int(last)) for table, first, last in held if table == name]
            again = outgoing.rewritten(name, delivered)
            due = [(first, last) for first, last in spans if any(first <= step <= last for step in again)]
            after = max((last for _, last in spans), default=NOTHING)
            new = [(after + 1, now.step)] if not spans or outgoing.has_rows(name, after) else []
            for first, last in (*due, *new):
                rows = outgoing.rows(name, first - 1, last)
                _put(bucket, local, _path(name, first, last), outgoing.columns(name), rows)
            manifest += [(name, _path(name, first, last), first, last) for first, last in (*spans, *new)]
        put_text("views.sql", sql.text("views"))
        for name in WHOLE_TABLES:
            whole = outgoing.whole(name)
            if name == "manifest":  # of the files that are here
                whole = pa.table(list(zip(*manifest, strict=True)), whole.schema)
            _put(bucket, local, f"{name}/{name}.parquet", whole.schema, [whole])
        put_text(MARK, json.dumps({"begun": asdict(now), "delivered": now.step}))


def _looked_at(bucket: Prefix, url: str, outgoing: Outgoing) -> int:
    """The step of the last delivery that ended. The prefix must be this workspace's to write to."""
    if bucket.info(MARK).is_file:
        try:
            saved = json.loads(bucket.read(MARK))
            mark, delivered = Mark(**saved["begun"]), int(saved["delivered"])
        except (ValueError, KeyError, TypeError):
            raise Refusal(f"{url}/{MARK} is damaged. {REMEDY}") from None
        outgoing.check(mark, url, REMEDY)
        return delivered
    if bucket.info().is_file or bucket.info("views.sql").is_file or bucket.listed("tables"):
        raise Refusal(f"{url} holds files that this workspace did not put there. {REMEDY}")
    return NOTHING


def _path(name: str, first: int, last: int) -> str:
    return f"{name}/{first:07d}-{last:07d}.parquet"


def _put(bucket: Prefix, local: Path, path: str, columns: pa.Schema, parts: Iterable[pa.RecordBatch]) -> None:
    tables.write(local, columns, parts)
    bucket.upload(local, f"tables/{path}")
