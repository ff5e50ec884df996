"""The store's records and labels, as files bring them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from skerry import sql
from skerry.errors import Refusal
from skerry.storage import tables
from skerry.storage.ledger import STREAMED_ROWS, Ledger, Step
from skerry.storage.schema import Schema
from skerry.storage.staging import Staged

RECENT_RECORDS = 500_000  # are searched for ids in another spelling, which takes a second or two,
SAMPLED_IDS = 10_000  # with so many of a file's


@dataclass(frozen=True)
class StoredFile:
    seq: int
    file: str


@dataclass(frozen=True)
class Echo(StoredFile):
    """A stored file whose labelled rows a new one repeats, where rows have no ids."""

    shared: int
    mostly: bool  # whether that is most of the stored file


@dataclass(frozen=True)
class Overlap(StoredFile):
    """A stored file with records that have a new file's ids."""

    in_this_run: bool
    labelled_by: list[str | None]  # the files that gave them the labels that would change
    shared: int
    larger: int  # the rows of the larger of the two
    changed: int  # shared records with other features,
    relabelled: int  # with another label,
    moved: int  # and in another segment


@dataclass(frozen=True)
class Respelled:
    share: float  # of the labelled rows that have no record
    given: str
    stored: str


@dataclass(frozen=True)
class Intake:
    ledger: Ledger
    schema: Schema

    def same_as(self, staged: Staged, quarantined: int, *, to_score: bool) -> StoredFile | None:
        """The stored file that leaves this one nothing to change."""
        if not self._is_known(staged):
            return None
        file = {"file": staged.name, "digest": staged.digest, "quarantined": quarantined}
        with self.ledger.database.connection() as db:
            self._attach(db, staged, prefix="")
            has_ids = self.schema.keyed_by != "row"
            found = sql.rows(db, "intake.same_file", to_score=to_score, has_ids=has_ids, **file)
            if found and has_ids and not sql.one(db, "intake.changes_nothing", has_records=staged.has_records)[0]:
                return None
        return StoredFile(**found[0]) if found else None

    def any_file(self) -> bool:
        return bool(self.ledger.database.one("intake.any_file"))

    def troubles(self, since: datetime, until: datetime) -> tuple[int, int]:
        """Of the files stored between two times: how many rows were quarantined, and how many labels have no record."""
        with self.ledger.database.connection() as db:
            quarantined, unmatched = sql.one(db, "intake.troubles", since=since, until=until)
        return int(quarantined), int(unmatched)

    def open(self, step: Step, staged: Staged) -> "Incoming":
        # The same content again must not take the ids that its first copy was given.
        prefix = f"{staged.id_prefix}.{step.seq}-" if self._is_known(staged) else f"{staged.id_prefix}-"
        self._attach(step.db, staged, prefix)
        return Incoming(step, staged, self.schema)

    def _attach(self, db: sql.Connection, staged: Staged, prefix: str) -> None:
        staged.attach(db)
        sql.run(db, "intake.open", prefix=prefix)
        if staged.lacks_segment:
            if doubtful := sql.one(db, "intake.match_without_segment")[0]:
                assert self.schema.segment
                raise Refusal(
                    f"{doubtful:,} rows of {staged.name} could each be of several records, which have that time in "
                    f"different segments. Add the column {self.schema.segment.name!r}."
                )
        elif self.schema.keyed_by != "row" and not staged.keeps_ids:
            sql.run(db, "intake.match_numbers")
            if self.schema.segment_in_id:
                sql.run(db, "intake.match_segments")

    def _is_known(self, staged: Staged) -> bool:
        return bool(self.ledger.database.one("intake.digest_is_known", digest=staged.digest))


@dataclass(frozen=True)
class Incoming:
    """One file on its way into the store, in one step. Its methods are in the order of their use."""

    step: Step
    staged: Staged
    schema: Schema

    def changes_nothing(self) -> bool:
        return bool(self._one("intake.changes_nothing", has_records=self.staged.has_records))

    def overlaps(self) -> list[Overlap]:
        return [Overlap(**row) for row in sql.rows(self.step.db, "intake.overlaps", now=self.step.now)]

    def has_another_constant(self) -> bool:
        return bool(self._one("intake.has_another_constant"))

    def echoes(self) -> list[Echo]:
        by_features = self._one("intake.features_tell_apart")
        return [Echo(**row) for row in sql.rows(self.step.db, "intake.echoes", by_features=by_features)]

    def could_echo(self) -> bool:
        """Whether both this file and the store have labelled rows with no ids."""
        return bool(self._one("intake.could_echo"))

    def replace(self, echoes: Sequence[Echo]) -> int:
        """Take the place of these files' rows, and count those that are withdrawn."""
        mostly = [echo.seq for echo in echoes if echo.mostly]
        return self._one("intake.replace", echoed=[echo.seq for echo in echoes], mostly_echoed=mostly)

    def add_records(self, *, anonymous: bool) -> int:
        """Count those that give a stored record other features. `anonymous` rows are remembered by content."""
        step = self.step
        changed = self._one("intake.retire_records")
        sql.run(step.db, "intake.add_records", seq=step.seq, anonymous=anonymous)
        names = self.schema.published_id_names()
        rows = sql.select(step.db, "intake.published_records", seq=step.seq, file=self.staged.name)
        parts = rows.to_arrow_reader(STREAMED_ROWS)
        if len(names) == 1:  # as it is spelled in the store, though it may have been read as a time
            parts = (part.drop_columns("i0").append_column("i0", part["record_id"]) for part in parts)
        renamed = (part.rename_columns([names.get(name, name) for name in part.schema.names]) for part in parts)
        step.append("records", renamed, self.schema.records_table())
        return changed

    def add_labels(self) -> int:
        return self._one("intake.add_labels")

    def unmatched(self) -> int:
        """How many labelled rows have no stored record."""
        return self._one("intake.unmatched_labels")

    def respelled(self) -> Respelled | None:
        """Those of them whose ids resemble stored ones."""
        values = {"most": RECENT_RECORDS, "sampled": SAMPLED_IDS, "has_records": self.staged.has_records}
        return next((Respelled(**row) for row in sql.rows(self.step.db, "intake.respelled", **values)), None)

    def corrected(self) -> int:
        """How many stored labels have been given another value."""
        return self._one("intake.corrected_labels")

    def close(self, *, quarantined: int, repeats: int, labels: int) -> int:
        """List the file, publish its quarantined rows, and count the stored ones."""
        step, staged = self.step, self.staged
        stored = self._one("intake.count")
        file = {"file": staged.name, "digest": staged.digest, "rows_read": staged.rows_read}
        counts = {"stored": stored, "quarantined": quarantined, "repeats": repeats, "labels": labels}
        sql.run(step.db, "intake.add_file", seq=step.seq, now=step.now, **file, **counts)
        step.republish("files")
        step.append("quarantine", [tables.stamped(staged.quarantined(), file=staged.name, ingested_at=step.now)])
        return stored

    def _one(self, name: str, **values: object) -> int:
        value: int = sql.one(self.step.db, name, seq=self.step.seq, **values)[0]
        return value
