"""What a command prints round its run's summary."""

import shlex
from typing import TYPE_CHECKING

from skerry.cli.options import DEFAULT_WORKSPACE
from skerry.cli.text import say
from skerry.errors import Refusal
from skerry.report.lines import some

if TYPE_CHECKING:
    from skerry.flows.done import Done
    from skerry.storage.schema import Schema
    from skerry.workspace import Workspace

KEYS = {"id": "its id", "time": "its time", "row": "the file's content and its row number"}


def columns(schema: "Schema") -> None:
    """What each column was taken to be."""
    roles = {"targets": schema.targets, "id": schema.ids} | {k: [c] for k, c in schema.context_columns.items()}
    if framing := schema.framing:
        roles["series"] = roles.pop("id")[:-1]
        roles["known"] = [column for column in schema.features if column.name in framing.known]
    roles["weight"] = list(schema.weight_column.values())
    features = [column for column in schema.features if column != schema.time]
    for kind, label in (("number", "numbers"), ("text", "categories"), ("boolean", "booleans"), ("time", "dates")):
        roles[label] = [column for column in features if column.kind == kind]
    say("Columns")
    for label, found in roles.items():
        if found:
            say(f"  {label:<11}{some([column.name for column in found])}")
    if framing:
        say(f"  A record is a forecast of one series for {framing.horizon} steps of {framing.grid}.")
        return
    say(f"  A record is known by {KEYS[schema.keyed_by]}{' and its segment' * schema.segment_in_id}.")


def of(done: "Done", workspace: "Workspace") -> None:
    say(done.summary)
    if done.scored or done.policies:
        _next_steps(workspace)
    if done.not_retrained:
        raise Refusal(f"The night is done, but a retraining is due and was refused. {done.not_retrained}")


def _next_steps(workspace: "Workspace") -> None:
    layout = workspace.layout
    view = "forecasts" if layout.description()["schema"].get("framing") else "intervals"
    query = f"SELECT * FROM {view} LIMIT 10" if workspace.status().batch else "SELECT * FROM coverage"
    is_default = layout.root == DEFAULT_WORKSPACE.resolve()
    where = "" if is_default else f" --workspace {shlex.quote(str(layout.root))}"
    say(f"Tables  {layout.tables}")
    say(f'Try     skerry sql "{query}"{where}')
