"""The workspace's rules, as `expectations.json` and `bounds` give them, and what each needs to see."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from skerry.errors import WorkspaceFault, did_you_mean
from skerry.storage.schema import Column, Schema, declared_bounds
from skerry.storage.store import Store

Rule = dict[str, Any]  # an expectation as Great Expectations writes it in JSON
NOT_NULL = "expect_column_values_to_not_be_null"
WATCHED_FEATURES = 50  # each costs Great Expectations some hundredths of a second, on every file
HEAVIEST = 1e15  # of weights: beside a larger one, a weight of 1 is lost in rounding
BY_ROW = ("be_null", "be_between", "be_in_set", "regex", "regex_list", "strftime_format", "equal")
"""The endings of the expectations on values that judge each row alone."""
ON_TEXT = ("regex", "like_pattern", "lengths", "strftime", "parseable", "json")


def columns(schema: Schema) -> dict[str, tuple[str, Column]]:
    """By name: each column's alias, and how it is read. A file of labels has a key, but not the feature of its name."""
    found = (
        schema.feature_columns
        | schema.target_columns
        | schema.weight_column
        | schema.context_columns
        | schema.id_columns
    )
    return {column.name: (alias, column) for alias, column in found.items()}


def is_critical(rule: Rule) -> bool:
    return bool(rule["severity"] == "critical")


def is_by_row(rule: Rule) -> bool:
    """Whether its result on a file is the sum of its results on the parts."""
    kind = rule["type"]
    return kind.startswith("expect_column_value") and kind.endswith(BY_ROW) and "mostly" not in rule["kwargs"]


def columns_of(rule: Rule) -> list[str]:
    arguments = rule["kwargs"]
    named = [arguments[key] for key in ("column", "column_A", "column_B") if key in arguments]
    return [*named, *arguments.get("column_list", [])]


def condition_columns(rule: Rule, schema: Schema) -> list[str]:
    """Conditions have several syntaxes, and each spells a column's name out."""
    text = " ".join(_texts(rule["kwargs"].get("row_condition")))
    if not text:
        return []
    return [name for name in columns(schema) if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    elif isinstance(value, str):
        yield value


def is_on_text(rule: Rule, column: Column) -> bool:
    """Whether it is about how cells are written, which a column of another kind no longer shows."""
    words = any(isinstance(value, str) for value in rule["kwargs"].get("value_set") or ())
    return column.kind != "text" and (
        any(part in rule["type"] for part in ON_TEXT) or (words and column.kind != "time")
    )


def wanted_as_typed(store: Store) -> list[str]:
    """The aliases of the columns whose cells a rule needs as they were written."""
    known = columns(store.table)
    named = ((rule, known[name]) for rule in saved(store) or () for name in columns_of(rule))
    return sorted({alias for rule, (alias, column) in named if is_on_text(rule, column)})


def _rule(kind: str, severity: str, column: str, **arguments: object) -> Rule:
    return {"type": f"expect_column_values_to_{kind}", "severity": severity, "kwargs": {"column": column, **arguments}}


def infer(schema: Schema, rows: pd.DataFrame) -> list[Rule]:
    """Keys must be there. A feature that empties or leaves its range is worth a warning, and is still scored."""
    keys = dict.fromkeys(column.name for column in (*schema.ids, schema.time, schema.entity) if column)
    rules = [_rule("not_be_null", "critical", name) for name in keys]
    for column in [c for c in schema.features if c.name not in keys and c.name in rows][:WATCHED_FEATURES]:
        values = rows[column.name]
        if values.notna().mean() >= 0.95:
            rules.append(_rule("not_be_null", "warning", column.name, mostly=0.5))
        if column.kind == "number" and values.notna().any():
            low, high = float(values.min()), float(values.max())
            span = {"min_value": 2 * low - high, "max_value": 2 * high - low}
            rules.append(_rule("be_between", "warning", column.name, **span, mostly=0.9))
    return rules


def as_json(rules: list[Rule]) -> str:
    return json.dumps({"name": "skerry", "expectations": rules}, indent=1, ensure_ascii=False)


def saved(store: Store) -> list[Rule] | None:
    path, known = store.layout.expectations, columns(store.table)
    if not path.exists():
        return None
    try:
        rules = [_plain(rule) for rule in json.loads(path.read_bytes())["expectations"]]
        unknown = {str(name) for rule in rules for name in columns_of(rule)} - known.keys()
    except (ValueError, KeyError, TypeError) as error:
        raise WorkspaceFault(
            f"{path} is no suite in JSON ({error!r}). Mend it, or delete it to have one inferred."
        ) from None
    for name in unknown:
        raise WorkspaceFault(f"{path} names an unknown column {name!r}. {did_you_mean(name, known)}")
    return rules


def _plain(rule: Rule) -> Rule:
    """Great Expectations takes a severity in either place, and in any case."""
    arguments = dict(dict(rule).get("kwargs", {}))
    severity = arguments.pop("severity", rule.get("severity", "critical"))
    return rule | {"type": str(rule["type"]), "kwargs": arguments, "severity": str(severity).lower()}


def from_bounds(store: Store) -> Iterator[Rule]:
    if store.table.weight:
        yield _rule("be_between", "critical", store.table.weight.name, min_value=0, max_value=HEAVIEST)
    for name, bounds in declared_bounds(store.table, store.settings).items():
        ends = zip(("min_value", "max_value"), bounds, strict=True)
        if finite := {key: end for key, end in ends if math.isfinite(end)}:
            yield _rule("be_between", "critical", name, **finite)
