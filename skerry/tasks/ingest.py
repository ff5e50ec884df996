"""Stores a validated file's records and labels."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from skerry import sql
from skerry.errors import Refusal
from skerry.storage import tables
from skerry.storage.workspace import Step, Workspace
from skerry.tasks.expectations import Check
from skerry.tasks.validate import Validated

Mode = Literal["append", "replace"] | None


@dataclass(frozen=True)
class Ingested:
    """rows_read = stored + quarantined + repeats."""

    file: str
    seq: int
    rows_read: int
    stored: int
    quarantined: int
    repeats: int
    labels: int = 0
    unmatched: int = 0  # labelled rows whose records have not come yet
    same_as: str | None = None  # the earlier file with this content, in which case nothing changed
    hints: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()


def ingest(
    workspace: Workspace,
    validated: Validated,
    now: datetime,
    mode: Mode = None,
    *,
    to_score: bool = False,
    provided: Callable[[Workspace, Step], object] | None = None,
) -> Ingested:
    """`provided` sees the store with the file in it, and may refuse, which stores nothing.

    A file `to_score` that repeats labelled rows with no ids is scored, and its labels are left out.
    """
    staged, schema = validated.staged, workspace.schema
    with workspace.store() as db:
        for seq, name in sql.select(db, "ingest.same_file", digest=staged.digest).fetchall():
            return Ingested(staged.name, seq, staged.rows_read, 0, 0, staged.rows_read, same_as=name)
    with workspace.step("ingest", now) as step:
        db, anonymous = step.db, schema.keyed_by == "row" and not staged.keeps_ids
        staged.attach(db)
        sql.run(db, "ingest.incoming", prefix=f"{staged.digest[:10]}-")
        with_labels = not anonymous or mode == "append" or _settle_repeats(step, staged.name, mode, to_score)
        if staged.has_records:
            if not anonymous:
                sql.run(db, "ingest.retire_records", seq=step.seq)
            sql.run(db, "ingest.add_records", seq=step.seq, anonymous=anonymous and with_labels)
            names = schema.published_id_names()
            rows = sql.select(db, "ingest.published_records", seq=step.seq, file=staged.name).to_arrow_reader(250_000)
            renamed = (part.rename_columns([names.get(name, name) for name in part.schema.names]) for part in rows)
            step.append("records", renamed, workspace.records_schema)
        labels = sql.one(db, "ingest.add_labels", seq=step.seq)[0] if with_labels else 0
        unmatched = 0 if staged.has_records else sql.one(db, "ingest.unmatched_labels")[0]
        counts = {
            "rows_read": staged.rows_read,
            "stored": sql.one(db, "ingest.count")[0],
            "quarantined": validated.quarantined,
            "repeats": validated.repeats,
            "labels": labels,
        }
        sql.run(db, "ingest.add_file", seq=step.seq, file=staged.name, digest=staged.digest, now=now, **counts)
        step.republish("files")
        _publish_validation(step, validated)
        if provided:
            provided(workspace, step)
    return Ingested(staged.name, step.seq, **counts, unmatched=unmatched, hints=staged.hints, checks=validated.checks)


def _settle_repeats(step: Step, name: str, mode: Mode, to_score: bool) -> bool:
    """Whether to store the labels. Rows stored twice would sit on both sides of the split, and flatter coverage."""
    repeated, earlier = sql.one(step.db, "ingest.repeated")
    if repeated and to_score:
        return False
    if repeated and mode != "replace":
        raise Refusal(
            f"{repeated:,} labelled rows of {name} repeat stored ones from {', '.join(earlier[:3])}, and rows here "
            "have no ids. If it is a newer export of the same rows, use `skerry ingest --replace`; if they are "
            "new observations, use `skerry ingest --append`."
        )
    if repeated:
        sql.run(step.db, "ingest.replace", seq=step.seq)
    return True


def _publish_validation(step: Step, validated: Validated) -> None:
    stamp = {"file": validated.staged.name, "ingested_at": step.now}
    step.append("quarantine", [tables.stamped(pq.read_table(validated.staged.rejects), **stamp)])
    checks = [asdict(check) | stamp | {"seq": step.seq} for check in validated.checks]
    step.append("validations", [pa.Table.from_pylist(checks, tables.SCHEMAS["validations"])])
    if validated.new_suite and not step.workspace.expectations.exists():
        step.staging(step.workspace.expectations).write_text(validated.new_suite, "utf-8")
