"""The workspace's `skerry.toml`."""

import textwrap
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

import tomlkit
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError, model_validator

from skerry.addresses import POSTGRES, address, redacted
from skerry.choices import Method, Objective, Preset, SetShape, check_level, check_share
from skerry.errors import Refusal, did_you_mean

ROLES = ("target", "id", "time", "ignore", "entity", "segment", "weight", "horizon", "series", "known")
"""The settings that say what each column is. They are fixed once a file is stored."""


def _several(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, OSError):
        raise ValueError(f"{name!r} is no time zone. Use a name such as 'Europe/Oslo'") from None


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if not bounds[0] < bounds[1]:
        raise ValueError("write [lower, upper], with lower below upper; -inf and inf mean no bound")
    return bounds


Names = Annotated[tuple[str, ...], BeforeValidator(_several)]
Item = TypeVar("Item")
Distinct = Annotated[
    tuple[Item, ...], BeforeValidator(_several), AfterValidator(lambda all_: tuple(dict.fromkeys(all_)))
]
Levels = Distinct[Annotated[float, AfterValidator(check_level)]]
Quantiles = Distinct[Annotated[float, AfterValidator(lambda share: check_share(share, "quantile"))]]


Address = Annotated[str, AfterValidator(address)]


class Source(BaseModel, frozen=True, extra="forbid"):
    """Where nights look for new rows, beside the inbox."""

    url: Address
    table: str | None = None
    query: str | None = None
    changed: str | None = None

    def __str__(self) -> str:
        return f"{self.table or 'a query'} in {self.url}" if self.table or self.query else self.url

    @property
    def is_database(self) -> bool:
        return self.url.startswith(POSTGRES)

    @property
    def rows(self) -> tuple[str | None, ...]:
        """What tells it from another."""
        return self.url, self.table, self.query

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if self.table and self.query:
            raise ValueError("Give a table or a query, not both")
        return self


def _setting(default: Any, about: str, example: object = None, **limits: Any) -> Any:
    return Field(default, description=about, examples=[example], **limits)


class Settings(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    target: Names = _setting((), "The columns to predict: names, or patterns such as 'demand_*'.")
    level: Levels = _setting((0.9,), "The levels to publish. The first is the monitored one.", min_length=1)
    shape: SetShape = _setting("pieces", "The sets: pieces, one interval, or an upper or a lower bound.")
    quantile: Quantiles = _setting((), "The quantiles to publish, such as 0.9.")
    above: dict[str, Distinct[FiniteFloat]] | None = _setting(
        None, "For a target, values whose chance of being passed is to be published.", {"delay": [15, 60]}
    )
    id: Names = _setting((), "The columns that together identify a record.")
    time: Names = _setting((), "The columns that together give a record's time.")
    ignore: Names = _setting((), "Columns to leave out.")
    entity: str | None = _setting(None, "Keeps each entity on one side of the split.", "customer")
    segment: str | None = _setting(None, "The level holds within each value of this column.", "region")
    weight: str | None = _setting(None, "A column that says how much each record counts. An empty cell is 1.", "value")
    baseline: str | dict[str, str] | None = _setting(
        None, "The column with your own forecast, or one for each target, as in {load = 'load_forecast'}.", "forecast"
    )

    horizon: int | None = _setting(None, "Forecast so many steps of a table with a row for each time.", 24, ge=1)
    series: Names = _setting((), "With a horizon: the columns that together tell series apart.")
    known: Names = _setting((), "With a horizon: the columns whose future values will be supplied.")

    missing: Names = _setting((), "More spellings of an empty cell.")
    time_format: str | None = _setting(None, "A strptime format for the time columns, joined by a space.", "%Y %j")
    date_format: str | None = _setting(None, "A strptime format that settles ambiguous dates.", "%d/%m/%Y")
    decimal: Literal[".", ","] | None = _setting(None, "The decimal mark, where numbers are ambiguous.", ",")
    table: str | None = _setting(None, "The sheet of a workbook, or table of a DuckDB file.", "Sheet1")
    header_row: int | None = _setting(
        None, "The line that holds the columns' names, where it is not found.", 4, ge=1, le=200
    )
    max_broken: float = _setting(
        0.1, "A file is refused whole when more than this share of its rows, and over 5, are broken.", ge=0, le=1
    )

    preset: Preset = _setting("default", "How long to train: fast, default or best.")
    seed: int = _setting(0, "The random seed. The split keeps the one that it was first made with.", ge=0, lt=2**31)
    objective: Objective = _setting("adaptive", "adaptive covers hard rows too; narrowest gives up on them.")
    calibration: Method = _setting("beta-optim", "beta-optim, bonferroni, or marginal for one target at a time.")
    bounds: dict[str, Annotated[tuple[float, float], AfterValidator(_ordered)]] | None = _setting(
        None, "Values that a target cannot pass. A label outside them is quarantined.", {"share": [0, 1]}
    )

    sources: Distinct[Source] = _setting(
        (), "What nights read, as in [{url = 'postgresql://me@host/shop', table = 'orders', changed = 'updated_at'}]."
    )
    publish_to: Distinct[Address] = _setting((), "Where each run also delivers the tables: postgresql://… or s3://….")

    schedule: str = _setting("0 2 * * *", "When `skerry serve` starts the nightly run, as cron.")
    timezone: Annotated[str, AfterValidator(_zone)] = _setting(
        "UTC", "The schedule's time zone, and the calendar of series whose times have a zone."
    )
    tracking: bool = _setting(True, "Correct the sets by recent labels, so that live coverage holds the level.")
    retrain_days: float = _setting(14, "Retrain when the champion is this old and there are new labels.", gt=0)
    cooldown_days: float = _setting(5, "The least time between two automatic retrainings.", ge=0)

    device: str = _setting("auto", "auto uses a GPU when there is one; or cpu, cuda, cuda:N.")
    threads: int | None = _setting(None, "Cores to train and score on: all, or 1 for each task on a cluster.", 4, ge=1)
    cluster: str | None = _setting(None, "A Dask scheduler to train and score on.", "tcp://127.0.0.1:8786")

    @property
    def asked(self) -> str:
        """What a batch answers, besides its levels. It is empty for sets of pieces alone."""
        questions = self.shape, self.quantile, self.above or None
        return "" if questions == ("pieces", (), None) else repr(questions)

    @property
    def promised(self) -> str:
        """The scope of `coverage` that the level is about."""
        return "target" if self.calibration == "marginal" else "joint"


def check(values: Mapping[str, object], where: str) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            key, known = str(first["loc"][-1]), (Source if first["loc"][1:] else Settings).model_fields
            raise Refusal(f"{where}: unknown key {key!r}. {did_you_mean(key, known)}") from None
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise Refusal(f"{where}: {key} = {redacted(repr(first['input']))} is refused. {reason}.") from None


def parse(text: str, where: str) -> Settings:
    try:
        return check(tomllib.loads(text), where)
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{where} is not valid TOML: {error}. Text needs quotes, and lists need brackets.") from None


def template() -> str:
    """Every setting at its default, with what it means."""
    lines = []
    for name, field in Settings.model_fields.items():
        assert field.description and field.examples
        value = field.examples[0] if field.default is None else field.default
        lines += [f"# {line}" for line in textwrap.wrap(field.description, 100)]
        lines.append(("# " if field.default is None else "") + tomlkit.dumps({name: _on_one_line(value)}))
    return "\n".join(lines)


def edited(text: str, changes: Mapping[str, object]) -> str:
    """The file with these values changed, and its comments kept."""
    for name in changes.keys() - tomllib.loads(text).keys():
        text = text.replace(f"\n# {name} = ", f"\n{name} = ", 1)
    document = tomlkit.parse(text)
    document.update({name: _on_one_line(value) for name, value in changes.items()})
    return tomlkit.dumps(document)


def _on_one_line(value: object) -> object:
    """A table with a heading of its own would swallow every setting that is added below it."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        array = tomlkit.array()
        array.extend(map(_on_one_line, value))
        return array.multiline(True)
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table
