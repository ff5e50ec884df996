"""Stores a validated file's records and labels."""

from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Literal

from skerry.errors import Refusal
from skerry.storage.intake import Echo, Incoming
from skerry.storage.ledger import Step
from skerry.storage.store import Store
from skerry.tasks import overlap, split
from skerry.tasks.expectations import Check
from skerry.tasks.validate import Validated

Mode = Literal["append", "replace"] | None
Purpose = Literal["train", "score"] | None


@dataclass(frozen=True)
class Stored:
    """rows_read = stored + quarantined + repeats."""

    file: str
    seq: int
    rows_read: int
    stored: int
    quarantined: int
    repeats: int
    labels: int = 0
    unmatched: int = 0  # labelled rows whose records have not come yet
    corrected: int = 0  # stored labels that it gave another value
    changed: int = 0  # rows that gave a stored record other features
    withdrawn: int = 0  # stored rows that a newer export no longer has
    same_as: str | None = None  # the earlier file with this content, in which case nothing changed
    hints: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)


def store_file(store: Store, validated: Validated, now: datetime, mode: Mode = None, to: Purpose = None) -> Stored:
    """A file `to` train on is refused, with nothing stored, if it leaves too few rows for that.

    A file `to` score that repeats labelled rows with no ids is scored, and its labels are left out.
    """
    staged = validated.staged
    if store.table.framing:
        return _store_observations(store, validated, now, to)
    if earlier := store.intake.same_as(staged, validated.quarantined, to_score=to == "score"):
        if to is None:
            overlap.check_unknown(staged, store.state)
        same = Stored(staged.name, earlier.seq, staged.rows_read, 0, 0, staged.rows_read, same_as=earlier.file)
        return replace(same, hints=staged.hints if staged.unknown or staged.had_forgotten else [])
    anonymous = store.table.keyed_by == "row" and not staged.keeps_ids
    with store.step("ingest", now) as step:
        incoming = store.intake.open(step, staged)
        unmatched = incoming.unmatched() if store.table.keyed_by == "id" or not staged.has_records else 0
        _check(incoming, unmatched, mode, to)
        echoes = _echoes(incoming, mode, to) if anonymous and mode != "append" else []
        with_labels = not (echoes and to == "score")
        withdrawn = incoming.replace(echoes) if echoes and with_labels else 0
        changed = incoming.add_records(anonymous=anonymous and with_labels) if staged.has_records else 0
        labels = incoming.add_labels() if with_labels else 0
        corrected = incoming.corrected()
        overlap.remember(staged, step.state)
        stored = incoming.close(quarantined=validated.quarantined, repeats=validated.repeats, labels=labels)
        _publish_checks(step, validated)
        if to == "train":
            split.settle(store, step)
    return Stored(
        file=staged.name,
        seq=step.seq,
        rows_read=staged.rows_read,
        stored=stored,
        quarantined=validated.quarantined,
        repeats=validated.repeats,
        labels=labels,
        unmatched=0 if staged.has_records else unmatched,
        corrected=corrected,
        changed=changed,
        withdrawn=withdrawn,
        hints=staged.hints,
        checks=validated.checks,
    )


def _store_observations(store: Store, validated: Validated, now: datetime, to: Purpose) -> Stored:
    """The latest value of each cell wins, so a file may repeat any part of the history."""
    staged = validated.staged
    for name in staged.like_targets:
        raise Refusal(
            f"{staged.name} lacks a target, and has a column {name!r} of a like name. "
            "If it holds that target's values, rename it. If not, take it out."
        )
    with store.step("ingest", now) as step:
        added = store.observations.add(step, staged)
        counts = {"quarantined": validated.quarantined, "repeats": validated.repeats, "labels": added.labels}
        stored = Incoming(step, staged, store.table).close(**counts)
        _publish_checks(step, validated)
        if to == "train":
            split.settle(store, step)
    notes = {"corrected": added.revised, "hints": staged.hints, "checks": validated.checks}
    return Stored(staged.name, step.seq, staged.rows_read, stored, **counts, **notes)  # type: ignore[arg-type]


def _check(incoming: Incoming, unmatched: int, mode: Mode, to: Purpose) -> None:
    staged, keyed_by = incoming.staged, incoming.schema.keyed_by
    if to is None and staged.unknown:
        if incoming.changes_nothing():
            overlap.check_unknown(staged, incoming.step.state)
        overlap.check_renamed(incoming)
    if staged.keeps_ids:  # a part of a replay
        return
    if keyed_by == "time" and mode != "replace":
        overlap.check_same_records(incoming)
    if keyed_by == "id":
        overlap.check_spelling(incoming, unmatched)


def _echoes(incoming: Incoming, mode: Mode, to: Purpose) -> list[Echo]:
    """The stored files that this one repeats. Rows stored twice would sit on both sides of the split."""
    echoes, name = incoming.echoes(), incoming.staged.name
    if to == "score":
        return echoes
    if echoes and mode != "replace":
        repeated = sum(echo.shared for echo in echoes)
        earlier = ", ".join(echo.file for echo in echoes[:3])
        raise Refusal(
            f"{repeated:,} labelled rows of {name} repeat stored ones from {earlier}, and rows here "
            "have no ids. If it is a newer export of the same rows, use `skerry ingest --replace`; if they are "
            "new observations, use `skerry ingest --append`."
        )
    if mode == "replace" and not echoes and incoming.could_echo():
        raise Refusal(f"{name} repeats no stored file, so there is nothing to --replace. If it is new, leave that out.")
    return echoes


def _publish_checks(step: Step, validated: Validated) -> None:
    stamp = {"file": validated.staged.name, "ingested_at": step.now, "seq": step.seq}
    step.publish("validations", (asdict(check) | stamp for check in validated.checks))
    if validated.new_suite and not step.layout.expectations.exists():
        step.staging(step.layout.expectations).write_text(validated.new_suite, "utf-8")
