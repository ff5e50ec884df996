"""What a command prints when its flow is done."""

import shlex
from typing import TYPE_CHECKING

from skerry.cli.options import DEFAULT_WORKSPACE
from skerry.cli.text import NO_IDS, coverage_words, say, write_table
from skerry.errors import Refusal

if TYPE_CHECKING:
    from skerry.flows.done import Done
    from skerry.storage.schema import Schema
    from skerry.tasks.monitor import Watch
    from skerry.tasks.publish import Scored
    from skerry.tasks.register import Registered
    from skerry.tasks.replay import Replayed
    from skerry.tasks.store import Stored
    from skerry.workspace import Workspace

MOST_NAMES = 30  # about four lines
KEYS = {"id": "its id", "time": "its time", "row": "the file's content and its row number"}


def columns(schema: "Schema") -> None:
    """What each column was taken to be."""
    roles = {"targets": schema.targets, "id": schema.ids} | {k: [c] for k, c in schema.context_columns.items()}
    features = [column for column in schema.features if column != schema.time]
    for kind, label in (("number", "numbers"), ("text", "categories"), ("boolean", "booleans"), ("time", "dates")):
        roles[label] = [column for column in features if column.kind == kind]
    say("Columns")
    for label, found in roles.items():
        if found:
            say(f"  {label:<11}{_some([column.name for column in found])}")
    say(f"  A record is known by {KEYS[schema.keyed_by]}.")


def of(done: "Done", workspace: "Workspace") -> None:
    from skerry.storage.description import read_settings
    from skerry.storage.schema import read_schema

    layout = workspace.layout
    for ingested in done.ingested:
        _ingested(ingested)
    for name, reason in done.refused.items():
        say(f"{name}: set aside in {layout.inbox / 'refused'}. {reason}")
    if done.watch:
        _watch(done.watch, handed_over=not (done.trained or done.not_retrained))
        if read_schema(layout).keyed_by == "row":
            say(NO_IDS)
    if done.trained:
        _trained(done.trained, marginal=read_settings(layout).calibration == "marginal")
    if done.policies:
        _policies(done.policies)
    if (scored := done.scored) and scored.records:
        _scored(scored)
    elif scored:
        say(
            "No record was waiting to be scored."
            + (" Score new ones with `skerry score FILE`." if done.trained else "")
        )
    if done.report:
        say(f"Report  {done.report}")
    if done.scored or done.policies:
        _next_steps(workspace)
    if done.not_retrained:
        raise Refusal(f"The night is done, but a retraining is due and was refused. {done.not_retrained}")


def _scored(scored: "Scored") -> None:
    unusual = f" ({scored.unusual:,} unusual)" if scored.unusual else ""
    say(f"Scored {scored.records:,} records{unusual} with version {scored.model_version}.")
    if scored.causes:
        causes = [f"{name} ({count:,})" for name, count in scored.causes.most_common()]
        say(f"  Blank, new or out of range, unlike in training: {_some(causes)}. Those records' sets are wider for it.")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more


def _next_steps(workspace: "Workspace") -> None:
    layout = workspace.layout
    query = "SELECT * FROM intervals LIMIT 10" if workspace.status().batch else "SELECT * FROM coverage"
    is_default = layout.root == DEFAULT_WORKSPACE.resolve()
    where = "" if is_default else f" --workspace {shlex.quote(str(layout.root))}"
    say(f"Tables  {layout.tables}")
    say(f'Try     skerry sql "{query}"{where}')


def _ingested(file: "Stored") -> None:
    if file.same_as:
        return say(f"{file.file}: the same {file.rows_read:,} rows as {file.same_as}, which is stored already.")
    say(
        f"{file.file}: {file.rows_read:,} rows read = {file.stored:,} stored + {file.quarantined:,} quarantined "
        f"+ {file.repeats:,} exact repeats; {file.labels:,} labels."
    )
    notes = [
        *file.hints,
        *(f"{c.column_name} fails {c.expectation} in {c.unexpected:,} rows." for c in file.checks if not c.success),
    ]
    if file.unmatched:
        notes.append(f"{file.unmatched:,} labelled rows match no stored record. They are kept in case it comes.")
    if file.changed:
        notes.append(f"{file.changed:,} rows replaced the features of stored records with the same ids.")
    if file.withdrawn:
        notes.append(f"{file.withdrawn:,} stored rows that this export no longer has were withdrawn.")
    for note in notes[-12:]:
        say(f"  Note: {note}")
    return None


def _watch(watch: "Watch", *, handed_over: bool) -> None:
    say(f"Judged {watch.outcomes:,} outcomes.")
    if watch.live:
        level, row = watch.live
        say(f"Live {coverage_words(vars(row) | {'level': level})}, over 30 days.")
    for signal in watch.signals:
        if signal.alarm:
            say(f"Alarm on {signal.signal}: {signal.statistic:.2f} against {signal.threshold:.2f} ({signal.action}).")
    if watch.retrain and handed_over:
        say("`skerry serve` has been asked to retrain.")


def _trained(trained: "Registered", *, marginal: bool) -> None:
    version, evaluation = trained.version, trained.evaluation
    standing = {"champion": "the champion", "candidate": "held back, as the champion is pinned", "rejected": "rejected"}
    say(f"Version {version.model_version} is {standing[version.status]}: {version.reason}.")
    say(f"  {version.n_train:,} training, {version.n_calibration:,} calibration and {version.n_test:,} test records")
    if trained.copies:
        say(f"  {trained.copies:,} more records are copies of these, and were left out")
    if trained.left_out:
        say(f"  Left out: {_some([f'{name} ({reason})' for name, reason in trained.left_out.items()])}")
    for level, rows in evaluation.coverage.items():
        for row in (row for row in rows if row.scope == "joint"):
            say(f"  Test {coverage_words(vars(row) | {'level': level})}")
        if marginal:
            worst = min(row.picp for row in rows if row.scope == "target")
            say(f"  The level is for each target alone; the worst has {worst:.1%}.")
        widths = [f"{row.target} {row.mpiw:,.4g}" for row in rows if row.scope == "target"]
        say(f"  Mean width: {', '.join(widths[:6])}" + (f" and {len(widths) - 6} more" if len(widths) > 6 else ""))
    if evaluation.pieces:
        say(f"  {evaluation.pieces:.2f} pieces a set, such as")
    for example in evaluation.examples:
        say(f"    {example}")


def _policies(policies: "list[Replayed]") -> None:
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
    write_table(names[:shown], [row[:shown] for row in rows], [isinstance(value, float) for value in rows[0][:shown]])
