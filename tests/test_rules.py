"""Edited expectations judge a file as their authors mean them to."""

import json

import numpy as np
import pandas as pd
import pytest

from skerry import Refusal
from skerry.sources.readers import source, text
from tests.samples import query
from tests.test_ingest import WS, in_a_folder, store  # noqa: F401


def table(start, n=40):
    number = np.arange(start, start + n)
    day = pd.Timestamp("2026-01-13") + pd.to_timedelta(number % 10, "D")
    columns = {"id": number, "code": 101 + number % 2, "shop": 7, "open": "yes", "x": number, "y": number % 5}
    return pd.DataFrame(columns | {"day": day.strftime("%d/%m/%Y"), "kind": np.where(number % 2, "odd", "even")})


@pytest.fixture
def ruled(monkeypatch):
    """Sets one rule, and gives the lines that it quarantines in a file of several chunks."""
    store(table(0), target="y", id="id", segment="shop")
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(source, "CHUNK_ROWS", 10)

    def lines(rows, kind, **arguments):
        (WS / "expectations.json").write_text(
            json.dumps({"expectations": [{"type": f"expect_{kind}", "kwargs": arguments}]})
        )
        lines.stored = store(rows)
        return query(WS, "SELECT line FROM quarantine ORDER BY line")["line"].tolist()

    return lines


def changed(**cells):
    """Line 5 has these cells."""
    rows = table(100).astype(object)
    rows.loc[3, list(cells)] = list(cells.values())
    return rows


def test_a_rule_on_a_whole_column_sees_the_whole_file(ruled):
    assert ruled(table(100), "column_mean_to_be_between", column="x", min_value=119, max_value=120) == []
    assert ruled(table(200), "table_row_count_to_be_between", min_value=40) == []
    assert ruled(table(300), "column_values_to_be_between", column="x", min_value=303, mostly=0.9) == []
    with pytest.raises(Refusal, match=r"fails expect_table_row_count_to_be_between .* with 39"):
        ruled(table(400, 39), "table_row_count_to_be_between", min_value=40)
    assert ruled(changed(x=139), "column_values_to_be_unique", column="x") == [5, 41]


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [("column_values_to_not_be_null", {}), ("column_mean_to_be_between", {"min_value": 1})],
)
def test_a_rule_on_a_target_waits_for_labels(ruled, kind, arguments):
    assert ruled(table(100).drop(columns="y"), kind, column="y", **arguments) == []
    assert ruled(table(100)[["id", "y"]], kind, column="y", **arguments) == []
    assert [check.success for check in ruled.stored.checks] == [True]


@pytest.mark.parametrize(
    "condition",
    [
        {"row_condition": 'kind == "odd"', "condition_parser": "pandas"},
        {"row_condition": 'col("kind") == "odd"', "condition_parser": "great_expectations"},
        {"row_condition": {"type": "comparison", "column": {"name": "kind"}, "operator": "==", "parameter": "odd"}},
    ],
)
def test_a_condition_chooses_the_rows(ruled, condition):
    assert ruled(changed(code=101), "column_values_to_be_between", column="code", min_value=102, **condition) == [5]
    assert ruled(table(100)[["id", "y"]], "column_values_to_be_between", column="y", min_value=9, **condition) == [5]


def test_a_severity_among_the_arguments_counts(ruled):
    assert ruled(changed(x=-1), "column_values_to_be_between", column="x", min_value=0, severity="warning") == []
    assert [(check.severity, check.unexpected) for check in ruled.stored.checks] == [("warning", 1)]


@pytest.mark.parametrize(
    ("cell", "kind", "arguments"),
    [
        ({"code": 1010}, "values_to_match_regex", {"regex": r"^\d{3}$"}),
        ({"code": 1010}, "value_lengths_to_equal", {"value": 3}),
        ({"code": 103}, "values_to_be_in_set", {"value_set": ["101", "102"]}),
        ({"code": 103}, "values_to_be_in_set", {"value_set": [101, 102]}),
        ({"shop": 8}, "values_to_be_in_set", {"value_set": [7]}),
        ({"open": "no"}, "values_to_be_in_set", {"value_set": ["yes"]}),
        ({"id": "x"}, "values_to_be_between", {"min_value": 99, "max_value": 1000}),
        ({"day": "13/01/2020"}, "values_to_be_between", {"min_value": "2026-01-01"}),
        ({"day": "13/01/2020"}, "values_to_be_between", {"min_value": "2026-01-01T00:00+01:00"}),
        ({"day": "2026-01-13"}, "values_to_match_strftime_format", {"strftime_format": "%d/%m/%Y"}),
    ],
)
def test_a_rule_sees_cells_as_its_author_does(ruled, cell, kind, arguments):
    assert ruled(changed(**cell), f"column_{kind}", column=next(iter(cell)), **arguments) == [5]


def test_whole_numbers_are_integers_to_a_rule_on_types(ruled):
    assert ruled(table(100), "column_values_to_be_of_type", column="code", type_="int64") == []
    with pytest.raises(Refusal, match="float64"):
        ruled(changed(code=0.5), "column_values_to_be_of_type", column="code", type_="int64")


def test_a_rule_on_a_pair_lets_a_row_wait_for_its_label(ruled):
    rows = changed(y=500).assign(y=lambda rows: rows["y"].where(rows.index < 20))
    assert ruled(rows, "column_pair_values_a_to_be_greater_than_b", column_A="x", column_B="y") == [5]


@pytest.mark.parametrize("condition", ["id == 103 and shop == 7", "id == '103'"])
def test_a_condition_on_ids_may_have_numbers_or_text(ruled, condition):
    arguments = {"column": "x", "max_value": 0, "row_condition": condition, "condition_parser": "pandas"}
    assert ruled(table(100), "column_values_to_be_between", **arguments) == [5]
