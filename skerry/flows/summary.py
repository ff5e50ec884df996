"""What a run did, in words. It is printed, logged, left as an artifact and sent in notifications, always the same."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from skerry.choices import SIDES
from skerry.report.lines import coverage_words, some, table_lines, verdict_lines
from skerry.series.framing import STATISTICS

if TYPE_CHECKING:
    from skerry.flows.done import Done
    from skerry.settings import Settings
    from skerry.storage.store import Store
    from skerry.tasks.frame import Framed
    from skerry.tasks.monitor import Watch
    from skerry.tasks.publish import Scored
    from skerry.tasks.register import Registered
    from skerry.tasks.replay import Replayed
    from skerry.tasks.store import Stored

MOST_NOTES = 12  # for one file; `validations` has every check
MOST_WIDTHS = 6  # fill a line
MOST_FREQUENCIES = 6  # those that are off come first; the report has more


def summary(done: "Done", store: "Store") -> Iterator[str]:
    for ingested in done.ingested:
        yield from _ingested(ingested)
    for name, reason in done.refused.items():
        yield f"{name}: set aside in {store.layout.inbox / 'refused'}. {reason}"
    for name in done.left:
        yield f"{name}: still being written, and left in the inbox for the next night."
    for source, is_followed in done.sources.items():
        yield (
            f"Each night reads what is new in {source}."
            if is_followed
            else f"Nights will not read {source}: its rows have no ids. For that, start a workspace with --id."
        )
    for source, reason in done.unread.items():
        yield f"{source}: not stored, and left for the next night. {reason}"
    if done.lost:
        yield (
            f"Damaged or deleted in {store.layout.tables}: {some(done.lost)}. Those rows are missing from the tables, "
            "and labels of sets among them wait to be judged. Copy each file back from a backup, over the empty one in "
            f"its place; or delete {store.layout.damaged} to do without."
        )
    if done.watch:
        yield from _watch(done.watch, handed_over=not (done.trained or done.not_retrained))
    if done.trained:
        yield from _trained(done.trained, store.settings)
    if done.not_retrained:
        yield f"A retraining is due, and was refused. {done.not_retrained}"
    if done.policies:
        yield from _policies(done.policies)
    if (scored := done.scored) and scored.records:
        yield from _scored(scored, done.framed)
    elif scored and done.framed:
        yield f"The forecasts from {done.framed.origin} stand, as nothing has come that would change them."
    elif scored:
        hint = " Score new ones with `skerry score FILE`." if done.trained and not done.watch else ""
        yield f"No record was waiting to be scored.{hint}"
    if done.framed and (stopped := done.framed.stopped):
        yield f"  No forecast for the series that have stopped: {some(stopped, MOST_WIDTHS)}."
    yield from (f"Delivered to {url}." for url in store.settings.publish_to if url not in done.behind)
    if done.verdict:
        yield from verdict_lines(done.verdict)
    else:
        yield from (f"The destination {url} is behind: {cause}." for url, cause in done.behind.items())
    if done.report:
        yield f"Report  {done.report}"


def _scored(scored: "Scored", framed: "Framed | None") -> Iterator[str]:
    unusual = f" ({scored.unusual:,} unusual)" if scored.unusual else ""
    what = (
        f"Forecast {scored.records:,} series from {framed.origin}" if framed else f"Scored {scored.records:,} records"
    )
    yield f"{what}{unusual} with version {scored.model_version}."
    if scored.causes:
        causes = [f"{name} ({count:,})" for name, count in scored.causes.most_common()]
        yield f"  Blank, new or out of range, unlike in training: {some(causes)}. Those records' sets are wider for it."


def _ingested(file: "Stored") -> Iterator[str]:
    if file.same_as:
        yield f"{file.file}: the same {file.rows_read:,} rows as {file.same_as}, which is stored already."
        yield from (f"  Note: {note}" for note in file.hints)
        return
    yield (
        f"{file.file}: {file.rows_read:,} rows read = {file.stored:,} stored + {file.quarantined:,} quarantined "
        f"+ {file.repeats:,} exact repeats; {file.labels:,} labels."
    )
    notes = [
        *file.hints,
        *(
            f"{c.column_name or 'The file'} fails {c.expectation} in {c.unexpected:,} rows."
            for c in file.checks
            if not c.success
        ),
    ]
    if file.unmatched:
        notes.append(f"{file.unmatched:,} labelled rows match no stored record. They are kept in case it comes.")
    if file.corrected:
        notes.append(f"{file.corrected:,} stored labels were given other values.")
    if file.changed:
        notes.append(f"{file.changed:,} rows replaced the features of stored records with the same ids.")
    if file.withdrawn:
        notes.append(f"{file.withdrawn:,} stored rows that this export no longer has were withdrawn.")
    for note in notes[-MOST_NOTES:]:
        yield f"  Note: {note}"


def _watch(watch: "Watch", *, handed_over: bool) -> Iterator[str]:
    yield f"Judged {watch.outcomes:,} outcomes."
    for signal in watch.signals:
        if signal.alarm:
            yield f"Alarm on {signal.signal}: {signal.statistic:.2f} against {signal.threshold:.2f} ({signal.action})."
    if watch.retrain and handed_over:
        yield "`skerry serve` has been asked to retrain."


def _trained(trained: "Registered", settings: "Settings") -> Iterator[str]:
    marginal, is_bound = settings.calibration == "marginal", settings.shape in SIDES
    version, evaluation = trained.version, trained.evaluation
    standing = {"champion": "the champion", "candidate": "held back, as the champion is pinned", "rejected": "rejected"}
    yield f"Version {version.model_version} is {standing[version.status]}: {version.reason}."
    yield f"  {version.n_train:,} training, {version.n_calibration:,} calibration and {version.n_test:,} test records"
    if trained.copies:
        yield f"  {trained.copies:,} more records are copies of these, and were left out"
    if trained.left_out:
        yield f"  Left out: {some([f'{name} ({reason})' for name, reason in trained.left_out.items()])}"
    for level, rows in evaluation.coverage.items():
        for row in (row for row in rows if row.scope == "joint"):
            yield f"  Test {coverage_words(vars(row) | {'level': level})}"
        for row in (row for row in rows if row.scope in STATISTICS):
            yield f"  Test {coverage_words(vars(row) | {'level': level})}"
        if marginal:
            worst = min(row.picp for row in rows if row.scope == "target")
            yield f"  The level is for each target alone; the worst has {worst:.1%}."
        widths = [f"{row.target} {row.mpiw:,.4g}" for row in rows if row.scope == "target"]
        yield f"  Mean {'distance from the median' if is_bound else 'width'}: {some(widths, MOST_WIDTHS)}"
    overall = [one for one in evaluation.frequencies if one.band is None]
    yield from (f"  {one}" for one in sorted(overall, key=lambda one: one.excess <= 0)[:MOST_FREQUENCIES])
    if evaluation.evidence:
        yield from (f"  Note: {one.warning}" for one in evaluation.evidence.influences if one.gives_away)
    if evaluation.pieces:
        yield f"  {evaluation.pieces:.2f} pieces a set, such as"
    for example in evaluation.examples:
        yield f"    {example}"


def _policies(policies: "list[Replayed]") -> Iterator[str]:
    names = ["policy", "records", "coverage", "worst 30 days", "width", "set score", "worst segment"]
    rows = [
        [
            p.name,
            f"{p.n:,}",
            f"{p.coverage:.1%}",
            f"{p.worst_30_days:.1%}",
            p.width,
            p.set_score,
            f"{p.worst_segment or 0:.1%}",
        ]
        for p in policies
    ]
    shown = len(names) - (policies[0].worst_segment is None)
    yield from table_lines(
        names[:shown], [row[:shown] for row in rows], [isinstance(value, float) for value in rows[0][:shown]]
    )
    if policies[0].in_spreads:
        yield "The targets differ in their units, so width and set score are in each one's standard deviations."
