"""Stores a validated file's records and labels."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, Literal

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
    changed: int = 0  # rows that gave a stored record other features
    withdrawn: int = 0  # stored rows that a newer export no longer has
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
    file = {"file": staged.name, "digest": staged.digest, "quarantined": validated.quarantined}
    with workspace.store() as db:
        staged.attach(db)
        if again := sql.one(db, "ingest.digest_is_known", **file)[0]:
            for seq, name in sql.select(db, "ingest.same_file", to_score=to_score, **file).fetchall():
                return Ingested(staged.name, seq, staged.rows_read, 0, 0, staged.rows_read, same_as=name)
    with workspace.step("ingest", now) as step:
        db, anonymous, changed, withdrawn = step.db, schema.keyed_by == "row" and not staged.keeps_ids, 0, 0
        staged.attach(db)
        sql.run(db, "ingest.incoming", prefix=staged.digest[:10] + (f".{step.seq}-" if again else "-"))
        with_labels = not anonymous or mode == "append" or _settle_repeats(step, staged.name, mode, to_score)
        if staged.has_records:
            changed, withdrawn = sql.one(db, "ingest.retire_records", seq=step.seq)
            sql.run(db, "ingest.add_records", seq=step.seq, anonymous=anonymous and with_labels)
            names = schema.published_id_names()
            rows = sql.select(db, "ingest.published_records", seq=step.seq, file=staged.name).to_arrow_reader(250_000)
            renamed = (part.rename_columns([names.get(name, name) for name in part.schema.names]) for part in rows)
            step.append("records", renamed, workspace.records_schema)
        labels = sql.one(db, "ingest.add_labels", seq=step.seq)[0] if with_labels else 0
        unmatched = 0 if staged.has_records else sql.one(db, "ingest.unmatched_labels")[0]
        counts: dict[str, Any] = {
            "rows_read": staged.rows_read,
            "stored": sql.one(db, "ingest.count")[0],
            "quarantined": validated.quarantined,
            "repeats": validated.repeats,
            "labels": labels,
        }
        sql.run(db, "ingest.add_file", seq=step.seq, now=now, **file | counts)
        step.republish("files")
        _publish_validation(step, validated)
        if provided:
            provided(workspace, step)
    done = Ingested(staged.name, step.seq, **counts, hints=staged.hints, checks=validated.checks)
    return replace(done, unmatched=unmatched, changed=changed, withdrawn=withdrawn)


def _settle_repeats(step: Step, name: str, mode: Mode, to_score: bool) -> bool:
    """Whether to store the labels. Rows stored twice would sit on both sides of the split, and flatter coverage."""
    repeated, earlier, any_stored = sql.one(step.db, "ingest.repeated")
    if repeated and to_score:
        return False
    if repeated and mode != "replace":
        raise Refusal(
            f"{repeated:,} labelled rows of {name} repeat stored ones from {', '.join(earlier[:3])}, and rows here "
            "have no ids. If it is a newer export of the same rows, use `skerry ingest --replace`; if they are "
            "new observations, use `skerry ingest --append`."
        )
    if mode == "replace" and any_stored and not repeated and not to_score:
        raise Refusal(f"{name} repeats no stored file, so there is nothing to --replace. If it is new, leave that out.")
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
