"""Shows a staged file to a rule in the types that the rule's author had in mind."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skerry.errors import WorkspaceFault
from skerry.sources.readers.cells import spell
from skerry.storage.schema import Column, Schema
from skerry.storage.staging import Staged
from skerry.tasks import suite
from skerry.tasks.suite import Rule

ENDS = ("min_value", "max_value")
ON_NUMBERS = ("values_to_be_between", "mean", "median", "min_to", "max_to", "sum", "stdev", "quantile")


@dataclass(frozen=True)
class View:
    staged: Staged
    schema: Schema

    @cached_property
    def columns(self) -> dict[str, tuple[str, Column]]:
        return suite.columns(self.schema)

    def frames(self, names: Sequence[str], as_typed: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """Chunks under the user's names, indexed by line. Times are in UTC, and carry no zone."""
        known, names = self.columns, list(dict.fromkeys(names))
        aliases = [known[name][0] for name in names]
        for frame in self.staged.frames(aliases, [known[name][0] for name in as_typed]):
            for alias in frame.select_dtypes("datetimetz"):
                frame[alias] = frame[alias].dt.tz_localize(None)
            yield frame[aliases].set_axis(names, axis=1)

    def is_plain(self, rule: Rule) -> bool:
        """Whether it can share its frames with other rules."""
        on_numbers = all(self.columns[name][1].kind == "number" for name in suite.columns_of(rule))
        is_range = rule["type"] == "expect_column_values_to_be_between" and on_numbers
        return (is_range or rule["type"] == suite.NOT_NULL) and not rule["kwargs"].get("row_condition")

    def for_rule(self, rule: Rule, names: Sequence[str]) -> Iterator[tuple[pd.DataFrame, Rule]]:
        """Chunks of these columns or, unless it judges each row alone, all at once; with the rule in their types."""
        known, own = self.columns, suite.columns_of(rule)
        frames = self.frames(names, [name for name in own if suite.is_on_text(rule, known[name][1])])
        if not own and "row_count" not in rule["type"]:  # it is about which columns there are
            frames = iter([next(frames)])
        for rows in frames if suite.is_by_row(rule) else [pd.concat(frames)]:
            if len(own) > 1:  # Great Expectations would count a label that has not come as a failure
                rows = rows.dropna(subset=[name for name in own if name in self.schema.target_names])
            rows = _as_compared(rows, rule, suite.condition_columns(rule, self.schema))
            yield _matched(rows, rule) if "column" in rule["kwargs"] else (rows, rule)


def _as_compared(rows: pd.DataFrame, rule: Rule, names: list[str]) -> pd.DataFrame:
    """Ids and segments that are numbers, as numbers, unless the condition has digits in quotes."""
    if not names or re.search(r"""['"]-?\d""", str(rule["kwargs"]["row_condition"])):
        return rows
    for name in (name for name in names if pd.api.types.is_string_dtype(rows[name])):
        with suppress(ValueError):
            rows = rows.assign(**{name: pd.to_numeric(rows[name])})
    return rows


def _matched(rows: pd.DataFrame, rule: Rule) -> tuple[pd.DataFrame, Rule]:
    """Ids and segments are stored as text, and whole numbers as floats; JSON has no times."""
    kind, arguments = rule["type"], dict(rule["kwargs"])
    name, is_ranged = arguments["column"], any(part in kind for part in ON_NUMBERS)
    values = rows[name]
    if pd.api.types.is_datetime64_dtype(values):
        arguments |= {end: _time(arguments[end]) for end in ENDS if is_ranged and isinstance(arguments.get(end), str)}
        if "value_set" in arguments:
            arguments["value_set"] = list(map(_time, arguments["value_set"]))
    elif pd.api.types.is_string_dtype(values):
        if "value_set" in arguments:
            arguments["value_set"] = list(map(spell, arguments["value_set"]))
        elif is_ranged and not any(isinstance(arguments.get(end), str) for end in ENDS):
            numbers = pd.to_numeric(values, errors="coerce")
            beyond = np.inf if arguments.get("max_value") is not None else -np.inf  # a word is in no range
            values = numbers.mask(numbers.isna() & values.notna(), beyond) if numbers.notna().any() else values
    if "int" in f"{arguments.get('type_')} {arguments.get('type_list')}".lower():
        numbers = pd.to_numeric(values, errors="coerce")[values.notna()]
        if (numbers % 1 == 0).all():
            rows, values = rows[values.notna()], numbers.astype("int64")
    return rows.assign(**{name: values}), rule | {"kwargs": arguments}


def _time(text: Any) -> Any:
    try:
        return pd.to_datetime(text, utc=True, format="ISO8601").tz_localize(None).to_pydatetime()
    except ValueError:
        raise WorkspaceFault(f"expectations.json has {text!r} for a time. Write it as 2026-03-24T18:30.") from None
