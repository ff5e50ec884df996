"""The workspace's Great Expectations suite: inferring it, loading it, and running it on a frame."""

import json
import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd

from skerry.errors import Refusal
from skerry.storage.schema import Schema, declared_bounds
from skerry.storage.store import Store

Rule = dict[str, Any]  # an expectation as Great Expectations writes it in JSON
NOT_NULL = "expect_column_values_to_not_be_null"
WATCHED_FEATURES = 50  # each costs Great Expectations some hundredths of a second, on every file
_one_at_a_time = threading.Lock()  # a context used from several threads at once gives wrong counts


@dataclass(frozen=True)
class Check:
    expectation: str
    column_name: str | None
    severity: str
    success: bool
    unexpected: int


def is_critical(rule: Rule) -> bool:
    return bool(rule.get("severity", "critical") == "critical")


def columns_of(rule: Rule) -> list[str]:
    arguments = rule.get("kwargs", {})
    named = [arguments[key] for key in ("column", "column_A", "column_B") if key in arguments]
    return [*named, *arguments.get("column_list", [])]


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


def saved(store: Store) -> list[Rule]:
    try:
        return [dict(rule) for rule in json.loads(store.layout.expectations.read_bytes())["expectations"]]
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal(
            f"{store.layout.expectations} is no suite in JSON ({error}). Mend it, or delete it to have one inferred."
        ) from None


def from_bounds(store: Store) -> Iterator[Rule]:
    for name, bounds in declared_bounds(store.schema, store.settings).items():
        ends = zip(("min_value", "max_value"), bounds, strict=True)
        if finite := {key: end for key, end in ends if math.isfinite(end)}:
            yield _rule("be_between", "critical", name, **finite)


@cache
def _chunks() -> Any:
    """The batch definition of this process's one context, which takes longer to make than most checks take."""
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return (
        context.data_sources.add_pandas("staged")
        .add_dataframe_asset("rows")
        .add_batch_definition_whole_dataframe("chunk")
    )


def may_fail(rule: Rule, rows: pd.DataFrame) -> bool:
    """False where a glance shows that the rule holds. Great Expectations hashes every frame that it is given."""
    return rule["type"] != NOT_NULL or bool(rows[columns_of(rule)].isna().any(axis=None))


def run(rows: pd.DataFrame, rules: list[Rule], *, list_rows: bool) -> Iterator[tuple[Check, list[int] | None]]:
    """Each rule's result, with the index labels of the rows that break it; None if it fails as a whole."""
    if not rules:
        return
    import great_expectations as gx  # takes seconds
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    with _one_at_a_time:
        batch = _chunks().get_batch({"dataframe": rows})
        try:
            # Built one by one: given a bad entry to build, a suite logs it and goes on without it.
            suite = gx.ExpectationSuite("skerry", [ExpectationConfiguration(**rule).to_domain_obj() for rule in rules])
        except Exception as error:  # it has no one class for a bad configuration
            raise Refusal(f"Great Expectations refuses an entry of expectations.json: {error}") from None
        results = batch.validate(suite, result_format="COMPLETE" if list_rows else "BASIC").results
    for result in results:
        rule, found, errors = result.expectation_config, result.result, result.exception_info or {}
        assert rule
        for crash in (errors, *errors.values()):
            if hasattr(crash, "get") and crash.get("raised_exception"):
                raise Refusal(f"{rule.type} in expectations.json cannot be run: {crash['exception_message']}")
        count = found.get("unexpected_count") or 0
        check = Check(rule.type, rule.kwargs.get("column"), rule.severity.value, bool(result.success), count)
        yield check, [] if result.success else found.get("unexpected_index_list")
