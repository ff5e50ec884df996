"""Runs rules on a frame, with Great Expectations."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd

from skerry.errors import WorkspaceFault
from skerry.tasks.suite import NOT_NULL, Rule, columns_of

_one_at_a_time = threading.Lock()  # a context used from several threads at once gives wrong counts


@dataclass(frozen=True)
class Check:
    expectation: str
    column_name: str | None
    severity: str
    success: bool
    unexpected: int
    observed: str | None = None  # where a rule on a whole column fails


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


def built(rules: list[Rule]) -> Any:
    """One by one: given a bad entry to build, a suite logs it and goes on without it."""
    import great_expectations as gx  # takes seconds
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    try:
        return gx.ExpectationSuite("skerry", [ExpectationConfiguration(**rule).to_domain_obj() for rule in rules])
    except Exception as error:  # it has no one class for a bad configuration
        raise WorkspaceFault(f"Great Expectations refuses an entry of expectations.json: {error}") from None


def run(rows: pd.DataFrame, rules: list[Rule], *, list_rows: bool) -> Iterator[tuple[Check, list[int] | None]]:
    """Each rule's result, with the index labels of the rows that break it; None if it fails as a whole."""
    if not rules:
        return
    with _one_at_a_time:
        batch = _chunks().get_batch({"dataframe": rows})
        results = batch.validate(built(rules), result_format="COMPLETE" if list_rows else "BASIC").results
    for result in results:
        rule, found, errors = result.expectation_config, result.result, result.exception_info or {}
        assert rule
        for crash in (errors, *errors.values()):
            if hasattr(crash, "get") and crash.get("raised_exception"):
                raise WorkspaceFault(f"{rule.type} in expectations.json cannot be run: {crash['exception_message']}")
        count = found.get("unexpected_count") or 0
        observed = None if result.success or "observed_value" not in found else f"{found['observed_value']!s:.80}"
        check = Check(rule.type, rule.kwargs.get("column"), rule.severity.value, bool(result.success), count, observed)
        yield check, [] if result.success else found.get("unexpected_index_list")
