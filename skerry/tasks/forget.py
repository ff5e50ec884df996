"""Removes records from every file of the workspace, and from its destinations. It can always be run again."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from skerry.errors import Refusal
from skerry.estimator.model import Model
from skerry.report.lines import some
from skerry.sources.readers import format_of
from skerry.storage.forgetting import Removed, Request
from skerry.storage.store import Store
from skerry.tasks import inbox, split
from skerry.tasks.calibrate import calibrate
from skerry.tasks.deliver import deliver
from skerry.tasks.evaluate import evaluate
from skerry.tasks.gate import Ruling
from skerry.tasks.ingest import ingest
from skerry.tasks.register import register
from skerry.tasks.report import report
from skerry.tasks.suite import wanted_as_typed
from skerry.tasks.tidy import discard_models

REASON = "forgotten"  # for the retraining that follows


@dataclass(frozen=True)
class Forgotten:
    removed: Removed
    deleted: list[Path]  # from inbox/done/, where they had been put once they were stored
    holding: list[Path]  # files that Skerry cannot mend, and whose other rows it has no copy of
    behind: dict[str, str]  # destinations, each with the reason
    taught: int | None  # the champion, if its networks have learned from what was forgotten
    is_pinned: bool

    @property
    def summary(self) -> str:
        return "\n".join(self._lines())

    def check_complete(self) -> None:
        """Anything that is left is an error, so that no script takes it for done."""
        behind = [f"{url} still has it: {cause}. The next run removes it there." for url, cause in self.behind.items()]
        if self.holding:
            files = "".join(f"\n  {path}" for path in self.holding)
            remedy = "Take it out of them, or delete them. A night does that for a file in the inbox that it can store."
            held = f"These files may still hold it, and have rows that are nowhere else:{files}\n{remedy}"
            raise Refusal("\n".join([self.summary, *behind, held]))
        if behind:
            raise Refusal("\n".join([self.summary, *behind]))

    def _lines(self) -> Iterator[str]:
        removed = self.removed
        values = f", and {removed.values:,} values of series" * bool(removed.values)
        counted = f"{removed.records:,} records with {removed.labels:,} labels"
        yield f"Forgot {counted}, and their answers, outcomes and quarantined rows{values}."
        if self.deleted:
            yield f"Deleted from inbox/done, as they had some of it: {some([path.name for path in self.deleted])}."
        yield "Earlier reports, and the logs and artifacts of earlier runs, are deleted. What remains:"
        if self.taught:
            when = "`skerry promote --unpin` lets the next night do" if self.is_pinned else "the next night does"
            yield f"  The trained weights of version {self.taught}, until a retraining, which {when}."
        else:
            yield "  Nothing in the champion, which had not learned from it."
        yield "  Hashes, which keep a file or a source from bringing it back; counts and averages; and files' names."
        yield "  Whatever is in your sources, your backups and your destinations' own backups."


def check(store: Store, request: Request, now: datetime) -> None:
    table = store.table
    wanted_as_typed(store), store.settings
    if not (request.ids or request.entities or request.before):
        raise Refusal("Say what to forget, with --id, --entity or --before.")
    if request.before and (request.ids or request.entities):
        raise Refusal("--before forgets all that is older, whoever it belongs to. Give it alone.")
    if request.before and request.before > now:
        raise Refusal(f"--before {request.before:%Y-%m-%d %H:%M} is in the future, and would keep new records out.")
    if request.ids and table.framing:
        raise Refusal("This workspace holds series. Forget one with --entity NAME, or old values with --before.")
    if request.entities and not (table.entity or (table.framing and table.framing.series)):
        raise Refusal("This workspace was started with no --entity or --series. Name the records with --id.")
    for kind, given in store.forgetting.unknown(request):
        raise Refusal(
            f"Nothing stored has the {kind} {given!r}, so nothing was forgotten. Spell it as the table `records` "
            "does. Files that wait in the inbox are not stored yet."
        )


def extent(store: Store, before: datetime) -> str:
    """How much would go."""
    older, total = store.forgetting.count_before(before)
    what = "values of series" if store.schema.framing else "records"
    when = "from" if store.schema.time else "that were first stored"
    return f"This forgets {older:,} of {total:,} {what} for good: those {when} before {before:%Y-%m-%d %H:%M} UTC."


def forget(store: Store, request: Request, now: datetime) -> Forgotten:
    removed, renewed = store.despite_damage(lambda: _remove(store, request, now))
    if renewed:
        _crown(store, renewed, now)
    discard_models(store)
    store.forgetting.compact_store()
    store.layout.recent.unlink(missing_ok=True)
    shutil.rmtree(store.layout.reports, ignore_errors=True)
    deleted = [path for path in sorted(store.layout.inbox.glob("done/*/*")) if _may_hold(store, path, request)]
    for path in deleted:
        inbox.delete(path)
    for reason in store.layout.inbox.glob("refused/*.reason.txt"):
        if request.before or _mentions(reason, request):
            reason.write_text("This reason may have shown forgotten records. Send the file again to see it.\n")
    unstored = (*store.layout.waiting(), *store.layout.refused())
    holding = [path for path in unstored if _may_hold(store, path, request, unattended=True)]
    holding += sorted(path for path in store.layout.damaged.glob("*/*") if path.stat().st_size)
    if champion := store.models.find_champion():
        report(store, None)
    taught = champion.model_version if champion and champion.model_version in store.state.taught else None
    return Forgotten(removed, deleted, holding, deliver(store), taught, bool(champion and champion.pinned))


def _remove(store: Store, request: Request, now: datetime) -> tuple[Removed, Model | None]:
    """A model keeps some calibration rows. So a champion that has seen the records is calibrated again without them."""
    with store.step("forget", now) as step:
        removed, state = store.forgetting.remove(step, request), step.state
        since = removed.learned_from
        seen = [one.model_version for one in store.models.versions() if since is not None and one.seq > since]
        state.holding, state.taught = (tuple(sorted({*known, *seen})) for known in (state.holding, state.taught))
        if not (champion := store.models.find_champion()) or champion.model_version not in state.holding:
            return removed, None
        try:
            split.settle(store, step)
            return removed, calibrate(store, store.models.load(champion.model_version))
        except Refusal as refusal:
            raise Refusal(
                f"Nothing was forgotten, as the champion cannot be calibrated without it. {refusal}"
            ) from None


def _crown(store: Store, model: Model, now: datetime) -> None:
    old = store.models.champion()
    ruling = Ruling(model, True, f"version {old.model_version} recalibrated without forgotten records")
    new = register(store, evaluate(store, model), ruling, now, old.trained_at).version
    if old.pinned:
        store.models.promote(new.model_version, now, pinned=True)
    with store.step("forget", now) as step:
        step.state.retrain_due = REASON


def _may_hold(store: Store, path: Path, request: Request, *, unattended: bool = False) -> bool:
    """Text that cannot be read as a table can still be searched."""
    try:
        staged = ingest(store, path, unattended=unattended)
    except Refusal:
        is_text = path.is_file() and format_of(path) == "text"
        return _mentions(path, request) if is_text and not request.before else not inbox.is_stand_in(path)
    shutil.rmtree(staged.folder)
    return staged.had_forgotten


def _mentions(path: Path, request: Request) -> bool:
    """An id's parts are cells of their own, and UTF-16 has a zero byte beside each letter."""
    text = path.read_bytes().replace(b"\0", b"")
    cells = ([re.escape(part.encode()) for part in name.split("|")] for name in (*request.ids, *request.entities))
    return any(all(re.search(rb"(?i)(?<![\w.])%b(?!\w)" % cell, text) for cell in own) for own in cells)
