"""The options that commands share."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skerry.errors import Refusal

if TYPE_CHECKING:
    from skerry.workspace import Workspace

app = typer.Typer(
    help="Regression predictions as calibrated unions of disjoint intervals.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Command = Callable[..., None]
DEFAULT_WORKSPACE = Path("skerry-workspace")
WorkspaceOption = Annotated[
    Path, typer.Option("--workspace", envvar="SKERRY_WORKSPACE", metavar="DIR", help="The workspace's folder.")
]
Append = Annotated[
    bool, typer.Option("--append", help="Rows with no ids that repeat stored ones are new observations.")
]
Replace = Annotated[
    bool, typer.Option("--replace", help="The file is a newer export of stored rows that have no --id.")
]

# Each is a setting of the same name or, for a database, a key of its entry in `sources`.
TABLE_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "target": (list[str], "COL", "A column to predict, or a pattern such as 'demand_*'. Can be repeated."),
    "level": (list[float], "0.9", "A level to publish; the first is monitored. Can be repeated."),
    "shape": (str, "pieces|interval|upper|lower", "Disjoint pieces, one interval, or one bound."),
    "quantile": (list[float], "0.9", "A quantile to publish. Can be repeated."),
    "above": (list[str], "COL=VALUE", "Publish the chance that a target passes a value. Can be repeated."),
    "baseline": (list[str], "[TARGET=]COL", "A column with your own forecast. Can be repeated, once for each target."),
    "id": (list[str], "COL", "A column that identifies a record. Several combine."),
    "time": (list[str], "COL", "A column that gives a record's time. Several combine."),
    "horizon": (int, "STEPS", "Forecast this many steps ahead, from a table with a row for each series and time."),
    "series": (list[str], "COL", "With --horizon: a column that tells series apart. Several combine."),
    "known": (list[str], "COL", "With --horizon: a column whose future values will be supplied. Can be repeated."),
    "timezone": (str, "ZONE", "The zone of the schedule, and of the calendar of series whose times have an offset."),
    "ignore": (list[str], "COL", "A column to leave out. Can be repeated."),
    "missing": (list[str], "TEXT", "Another spelling of an empty cell, as in --missing=-200. Can be repeated."),
    "bounds": (list[str], "COL=LOW:HIGH", "Values that a target cannot pass, as in wait=0: too. Can be repeated."),
    "entity": (str, "COL", "Keep each entity on one side of the split."),
    "segment": (str, "COL", "Hold the level within each segment."),
    "weight": (str, "COL", "A column that says how much each record counts."),
    "time_format": (str, "FORMAT", "A strptime format for the time columns, joined by a space."),
    "date_format": (str, "FORMAT", "A strptime format that settles ambiguous dates."),
    "decimal": (str, "MARK", "The decimal mark, where numbers are ambiguous."),
    "table": (str, "NAME", "The table of a database, or the sheet of a workbook."),
    "query": (str, "SQL", "With a postgresql:// address: the rows to read, in place of a table."),
    "changed": (str, "COL", "With a postgresql:// address: a column that rises with each change of a row."),
    "publish_to": (list[str], "URL", "Also deliver the tables to postgresql://… or s3://…. Can be repeated."),
    "header_row": (int, "LINE", "The line that holds the columns' names, where it is not found."),
    "preset": (str, "fast|default|best", "How long to train."),
    "seed": (int, "N", "The random seed."),
}


def open_workspace(folder: Path, **hooks: Any) -> "Workspace":
    from skerry.workspace import Workspace  # brings in DuckDB, which `--help` can do without

    return Workspace(folder, **hooks)


def _bounds(text: str) -> tuple[str, tuple[float, float]]:
    """An end that is left out is no bound."""
    name, _, ends = text.rpartition("=")
    with suppress(ValueError):
        lower, upper = ends.split(":")
        if name:
            return name, (float(lower or "-inf"), float(upper or "inf"))
    raise Refusal(f"--bounds {text!r} is not a target with its two ends. Write it as share=0:1, or as wait=0: for one.")


def _above(texts: list[str]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        try:
            found.setdefault(name, []).append(float(value if name else ""))
        except ValueError:
            raise Refusal(f"--above {text!r} is not a target with a number. Write it as delay=15.") from None
    return found


def _baseline(texts: list[str]) -> str | dict[str, str]:
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    found = {target: column for target, _, column in (text.partition("=") for text in texts) if column}
    if len(found) < len(texts):
        raise Refusal("With several of --baseline, name each one's own target, as in --baseline load=load_forecast.")
    return found


PARSERS: dict[str, Callable[[list[str]], object]] = {
    "bounds": lambda texts: dict(map(_bounds, texts)),
    "above": _above,
    "baseline": _baseline,
}


def _option(name: str) -> Any:
    kind, metavar, about = TABLE_OPTIONS[name]
    return Annotated[kind | None, typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=about)]


def describes_table(command: Command) -> Command:
    return _with_options(command, list(TABLE_OPTIONS))


def reads_databases(command: Command) -> Command:
    return _with_options(command, ["table", "query", "changed"])


def _with_options(command: Command, names: list[str]) -> Command:
    """Give a command these table options. Those that were typed reach it as the dictionary `options`."""

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        typed = {name: value for name in names if (value := arguments.pop(name)) not in (None, [])}
        typed |= {name: parse(typed[name]) for name, parse in PARSERS.items() if name in typed}
        command(options=typed, **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_option(name))
        for name in names
    ]
    wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
    return wrapper
