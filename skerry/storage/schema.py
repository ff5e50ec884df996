"""What each column of the user's table is."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from skerry import sql
from skerry.arrays import Floats
from skerry.errors import WorkspaceFault, did_you_mean
from skerry.series.framing import STATISTICS, Framing, records_of
from skerry.settings import Settings
from skerry.storage.layout import Layout
from skerry.storage.tables import SCHEMAS

Value = TypeVar("Value")
Mark = Literal[".", ","]
TYPES = {"number": pa.float64(), "text": pa.string(), "boolean": pa.bool_(), "time": pa.timestamp("us", "UTC")}


class Column(BaseModel, frozen=True):
    """How to read one column. Saved and handed back, it reads later files as the first was read."""

    name: str
    kind: Literal["number", "text", "boolean", "time"]
    verbatim: bool = False
    """Only an empty cell is missing, so that NA is Namibia."""
    decimal: Mark | None = None
    unit: str | None = None
    """What is typed beside each number ("$", "kg"), "" for nothing, or "h:m" for times of day."""
    as_shown: bool = False
    """Whether a workbook's 45% is a percentage here, as in text. Format 1 took it for the plain number 0.45."""
    date_format: str | None = None
    """One of "dmy", "mdy", "ymd" and "numeric", or a strptime format."""
    parts: tuple[str, ...] = ()
    """The file's columns, where several make one time."""
    zoned: bool | None = None
    """Whether the first file's times had a zone. None, where that is not known, accepts both."""
    written: str | None = None
    """How the first file spelled an id that is a time, for `spelled_times`."""

    @property
    def was_empty(self) -> bool:
        """In the first file. It was then taken for numbers, with no unit seen."""
        return self.kind == "number" and self.unit is None

    @property
    def sources(self) -> tuple[str, ...]:
        return self.parts or (self.name,)


class Schema(BaseModel, frozen=True):
    """In the store and in scratch files, columns go by aliases: i0, time, entity, segment, weight, f0, y0."""

    targets: tuple[Column, ...]
    features: tuple[Column, ...]
    ids: tuple[Column, ...] = ()
    time: Column | None = None
    entity: Column | None = None
    segment: Column | None = None
    weight: Column | None = None
    keyed_by: Literal["id", "time", "row"] = "row"
    segment_in_id: bool = False
    framing: Framing | None = None  # where rows are observations of series. The last of the `ids` is then the time.

    def of_records(self) -> "Schema":
        """The same, unless records are forecasts. Their features then say where a window lies: see series.sql."""
        if self.framing is None:
            return self
        targets, features = (
            tuple(Column(name=name, kind="number") for name in names)
            for names in (self.framing.names(), ("series", "origin", "as_of"))
        )
        return Schema(targets=targets, features=features, time=self.time, keyed_by="time", framing=self.framing)

    @property
    def target_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.targets)

    @property
    def id_columns(self) -> dict[str, Column]:
        return {f"i{j}": column for j, column in enumerate(self.ids)}

    @property
    def feature_columns(self) -> dict[str, Column]:
        return {f"f{j}": column for j, column in enumerate(self.features)}

    @property
    def target_columns(self) -> dict[str, Column]:
        return {f"y{j}": column for j, column in enumerate(self.targets)}

    @property
    def context_columns(self) -> dict[str, Column]:
        named = {"time": self.time, "entity": self.entity, "segment": self.segment}
        return {alias: column for alias, column in named.items() if column}

    @property
    def weight_column(self) -> dict[str, Column]:
        """Which a file need not have."""
        return {"weight": self.weight} if self.weight else {}

    @property
    def read_columns(self) -> tuple[Column, ...]:
        """All that have a role."""
        return *self.ids, *self.context_columns.values(), *self.features, *self.targets, *self.weight_column.values()

    @property
    def key_columns(self) -> dict[str, Column]:
        """The columns that a record's id is made of."""
        if self.keyed_by == "time":
            return {
                alias: column
                for alias, column in self.context_columns.items()
                if alias != "segment" or self.segment_in_id
            }
        return self.id_columns

    def feature_frame(self, stored: pa.Table) -> pd.DataFrame:
        """Stored rows' features under the user's names. Text is categorical, so that the model reads it as text."""
        if self.framing:
            return records_of(stored, self.framing)
        features = {}
        for alias, column in self.feature_columns.items():
            naive = column.kind == "time" and not column.zoned  # as the model's users will hold these times
            features[column.name] = stored[alias].cast(pa.timestamp("us")) if naive else stored[alias]
        return pa.table(features).to_pandas(split_blocks=True, strings_to_categorical=True)

    def segments(self, stored: pa.Table) -> pd.Series | None:
        return stored["segment"].to_pandas() if self.segment else None

    def weights(self, stored: pa.Table) -> Floats | None:
        return np.asarray(stored["weight"].fill_null(1.0)) if self.weight else None

    def published(self, table: str) -> pa.Schema:
        """The columns of a published table that grows."""
        return self.records_table() if table == "records" else SCHEMAS[table]

    def records_table(self) -> pa.Schema:
        """The columns of the published table `records`."""
        names = self.published_id_names()
        ids = [
            (names[alias], TYPES[column.kind if len(names) > 1 else "text"])
            for alias, column in self.id_columns.items()
        ]
        texts = [(name, pa.string()) for name in ("entity", "segment", "file")]
        head = [("record_id", pa.string()), *ids, ("time", TYPES["time"])]
        return pa.schema([*head, *texts, ("line", pa.int64()), ("seq", pa.int32())])

    def published_id_names(self) -> dict[str, str]:
        """Each id column's name in `records`: one that needs no quoting and is no other column's."""
        if not self.ids:
            return {}
        with sql.connect() as db:
            reserved = db.execute("SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'")
            taken = {word for (word,) in reserved.fetchall()}
        taken |= {"record_id", "entity", "segment", "file", "line", "seq"}
        names: dict[str, str] = {}
        for alias, column in self.id_columns.items():
            name = re.sub(r"[^a-z0-9]+", "_", column.name.lower()).strip("_")
            while name in taken or not name[:1].isalpha():
                name = f"id_{name}"
            taken.add(names.setdefault(alias, name))
        return names


def read_schema(layout: Layout) -> Schema:
    """That of the user's table."""
    return Schema.model_validate(layout.description()["schema"])


def by_target(schema: Schema, given: Mapping[str, Value] | None, setting: str) -> dict[str, Value]:
    """A setting that names targets, under the names that they are stored with."""
    known = schema.target_names
    return {_stored_name(name, known, setting, "target"): value for name, value in (given or {}).items()}


def declared_bounds(schema: Schema, settings: Settings) -> dict[str, tuple[float, float]]:
    return by_target(schema, settings.bounds, "bounds")


def declared_baseline(schema: Schema, settings: Settings) -> dict[str, str] | None:
    """Each target's column."""
    given, first = settings.baseline, schema.target_names[0]
    if isinstance(given, str) and len(schema.targets) > 1:
        raise WorkspaceFault(
            f"There are several targets, so say which the baseline is for, as in --baseline {first}={given}."
        )
    numbers = [column.name for column in schema.features if column.kind == "number"]
    named = by_target(schema, {first: given} if isinstance(given, str) else given, "baseline")
    columns = {target: _stored_name(name, numbers, "baseline", "feature of numbers") for target, name in named.items()}
    return columns or None


def declared_above(schema: Schema, settings: Settings) -> dict[str, tuple[float, ...]]:
    """By a record's target. For a forecast, a column's values go for each step and for the peak."""
    if (framing := schema.framing) is None:
        return by_target(schema, settings.above, "above")
    means = {name: [name] for part in STATISTICS for name in framing.names(part)}
    for j, target in enumerate(framing.targets):
        means[target] = [*framing.names()[j * framing.horizon :][: framing.horizon], framing.names("peak")[j]]
    found: dict[str, tuple[float, ...]] = {}
    for given, values in (settings.above or {}).items():
        for name in means[_stored_name(given, list(means), "above", "target")]:
            found[name] = tuple(dict.fromkeys(found.get(name, ()) + values))
    return found


def check_names(schema: Schema, settings: Settings) -> None:
    """Refuse settings that name no column, before any work is done."""
    declared_bounds(schema, settings)
    declared_baseline(schema, settings)
    declared_above(schema, settings)
    if (framing := schema.framing) and (
        unknown := set((declared_baseline(schema, settings) or {}).values()) - set(framing.known)
    ):
        raise WorkspaceFault(
            f"The baseline {unknown.pop()!r} is not among the columns that are known ahead. "
            "Start a workspace with --baseline, or with --known for it."
        )


def _stored_name(name: str, known: Sequence[str], setting: str, noun: str) -> str:
    alike = [name] if name in known else [other for other in known if fold(other) == fold(name)]
    if len(alike) != 1:
        raise WorkspaceFault(
            f"The setting `{setting}` (--{setting}, or in skerry.toml) names {name!r}, which is no {noun}. "
            + did_you_mean(name, known)
        )
    return alike[0]


def fold(name: str) -> str:
    """A name without its case and spacing."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def record_ids(table: Mapping[str, pa.ChunkedArray], schema: Schema) -> pa.ChunkedArray:
    """One id column's text as typed; several joined by '|', with times in ISO form."""
    parts = []
    for alias, column in schema.key_columns.items():
        part = table[alias].fill_null("") if alias == "segment" else table[alias]
        if column.kind == "time":
            part = spelled_times(part, column.written)
        elif len(schema.key_columns) > 1:
            part = pc.replace_substring(pc.replace_substring(part, "\\", "\\\\"), "|", "\\|")
        parts.append(part)
    return pc.binary_join_element_wise(*parts, "|") if len(parts) > 1 else parts[0]


def spelled_times(times: pa.ChunkedArray, written: str | None) -> pa.ChunkedArray:
    """In a strftime format, with %-d for no leading zeros; or as ISO, with "T" or " " before any time of day."""
    between = written if written == " " else "T"
    iso = pc.replace_substring_regex(pc.strftime(times, f"%Y-%m-%d{between}%H:%M:%S"), r"([T ]00:00:00)?\.0+$", "")
    if written in (None, "T", " "):
        return iso
    assert written
    padded = written.replace("%-", "%")
    text = pc.strftime(times.cast(pa.timestamp("s"), safe=False), padded)
    is_whole = pc.equal(pc.strptime(text, padded, "us", error_is_null=True), times.cast(pa.timestamp("us")))
    if padded != written:
        text = pc.replace_substring_regex(text, r"(^|[-/. ])0(\d)", r"\1\2")
    return pc.if_else(is_whole.fill_null(False), text, iso)  # a format that drops the hour must not join two records
