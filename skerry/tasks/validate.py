"""Decides which staged rows are broken: those that fail a critical expectation, and those that share an id."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from skerry.errors import Refusal
from skerry.sources import markers
from skerry.sources.readers import FAULTS
from skerry.storage.schema import Schema, declared_bounds
from skerry.storage.staging import Staged
from skerry.storage.store import Store
from skerry.storage.tables import REJECTS
from skerry.tasks import expectations, steps, suite
from skerry.tasks.expectations import Check
from skerry.tasks.suite import NOT_NULL, Rule, columns_of, is_critical
from skerry.tasks.viewing import View

SAMPLE = 20_000
"""Warnings of gaps and ranges are many, so they are checked on a file's first rows. Other rules see every row."""
FEW_BROKEN = 5  # rows never refuse a small file: a footer and a row of units can make that many


@dataclass(frozen=True)
class Validated:
    staged: Staged
    checks: list[Check]
    quarantined: int
    repeats: int
    new_suite: str | None = None  # JSON, to be saved with the first file


def validate(store: Store, staged: Staged) -> Validated:
    """Broken rows are marked for quarantine. A file with too many is refused whole."""
    schema, view = store.table, View(staged, store.table)
    present = _present(schema, staged)
    first = next(view.frames(present), pd.DataFrame())
    saved = suite.saved(store)
    written = suite.infer(schema, first) if saved is None else saved
    rules = [rule for rule in (*written, *suite.from_bounds(store)) if len(first) and _applies(rule, schema, present)]

    quick = [rule for rule in rules if view.is_plain(rule) and not is_critical(rule)]
    checks = [check for check, _ in expectations.run(first.head(SAMPLE), quick, list_rows=False)]
    checks += _emptied(store, first, checks)
    rejects = [staged.unreadable(), *steps.off_the_steps(view)]
    for rows, due in _parts(view, [rule for rule in rules if rule not in quick], present):
        for check, lines in expectations.run(rows, due, list_rows=is_critical(due[0])):
            checks.append(check)
            if check.severity == "critical":
                rejects.append(_rejects(staged, rows, lines, check))

    refused, repeats = _leave_out(store, staged, pa.concat_tables(rejects))
    advice = _markers(store, refused) + _bounds(store, refused)
    _check_share(store, staged, refused, advice)
    new_suite = suite.as_json(written) if saved is None and staged.has_records and len(first) else None
    staged = replace(staged, hints=[*staged.hints, *advice])
    return Validated(staged, _summed(checks), len(refused), repeats, new_suite)


def check_rules(store: Store) -> None:
    """Refuse a broken suite or bound before any file is blamed for it."""
    expectations.built([*(suite.saved(store) or ()), *suite.from_bounds(store)])


def _emptied(store: Store, rows: pd.DataFrame, checks: list[Check]) -> list[Check]:
    """A failed check for each feature that is empty here and was not when the workspace began.

    The suite watches only some features, and most of its rules pass on a column with nothing in it.
    """
    noted = {check.column_name for check in checks if check.expectation == NOT_NULL and not check.success}
    names = [one.name for one in store.table.features if not one.was_empty and one.name in rows.columns]
    empty = [name for name in names if name not in noted and rows[name].isna().all()]
    return [Check(NOT_NULL, name, "warning", False, len(rows)) for name in empty if len(rows) > FEW_BROKEN]


def _present(schema: Schema, staged: Staged) -> list[str]:
    """The columns that the file brings. A target with no label in it has not come yet."""
    keys = {column.name for column in schema.key_columns.values()}
    targets = schema.target_columns | (schema.feature_columns if schema.framing else {})
    return [
        name
        for name, (alias, _) in suite.columns(schema).items()
        if (alias in staged.filled if alias in targets else staged.has_records or name in keys)
    ]


def _applies(rule: Rule, schema: Schema, present: list[str]) -> bool:
    """A file is held only to the rules about its own columns, and a rule on the table is about files of records."""
    named = columns_of(rule) or [column.name for column in schema.features]
    return {*named, *suite.condition_columns(rule, schema)} <= set(present)


def _parts(view: View, rules: list[Rule], present: list[str]) -> Iterator[tuple[pd.DataFrame, list[Rule]]]:
    """Frames, each with the rules of one severity that are due on it."""
    shared = [rule for rule in rules if view.is_plain(rule) and suite.is_by_row(rule)]
    for number, rows in enumerate(view.frames([n for rule in shared for n in columns_of(rule)]) if shared else ()):
        if due := [rule for rule in shared if number == 0 or expectations.may_fail(rule, rows)]:
            yield rows, due
    for rule in (rule for rule in rules if rule not in shared):
        names = columns_of(rule) or (present[:1] if "row_count" in rule["type"] else list(view.columns))
        for rows, matched in view.for_rule(rule, [*names, *suite.condition_columns(rule, view.schema)]):
            yield rows, [matched]


def _summed(checks: list[Check]) -> list[Check]:
    """One check for each rule, over all chunks."""
    totals: dict[Check, Check] = {}
    for check in checks:
        key = replace(check, success=True, unexpected=0)
        total = totals.get(key, key)
        totals[key] = replace(
            key, success=total.success and check.success, unexpected=total.unexpected + check.unexpected
        )
    return list(totals.values())


def _rejects(staged: Staged, rows: pd.DataFrame, lines: list[int] | None, check: Check) -> pa.Table:
    column = check.column_name
    if lines is None:
        raise Refusal(
            f"{staged.name} fails {check.expectation}{f' on {column!r}' if column else ''} in expectations.json, "
            f"with {check.observed or 'other values'}. Mend either."
        )
    values = rows.loc[lines, column].astype("string") if column else [None] * len(lines)
    reason = "is empty" if check.expectation.endswith("not_be_null") else f"fails {check.expectation}"
    return pa.table([lines, [column] * len(lines), values, [reason] * len(lines)], schema=REJECTS)


def _leave_out(store: Store, staged: Staged, rejects: pa.Table) -> tuple[pd.DataFrame, int]:
    """Mark the rows to quarantine, with those whose ids clash, and count the rows that only repeat another."""
    refused, repeated = rejects.to_pandas().drop_duplicates("line"), []
    if store.table.keyed_by != "row":
        staged.leave_out(rejects)  # a broken row clashes with no other
        id_name = " + ".join(column.name for column in store.table.key_columns.values())
        shared = staged.sharing_ids(store.layout, id_name)
        shared = shared[~steps.are_repeated_hours(shared, store.table)]
        refused = pd.concat([refused, shared.loc[shared["conflict"], REJECTS.names]])
        repeated = shared.loc[~shared["conflict"], "line"].tolist()
    refused = refused.sort_values("line")
    staged.leave_out(staged.with_records(pa.Table.from_pandas(refused, REJECTS, preserve_index=False)), repeated)
    return refused, len(repeated)


def _markers(store: Store, refused: pd.DataFrame) -> list[str]:
    """Advice on the words that have broken several rows each."""
    cells = refused.loc[refused["reason"] == FAULTS["number"], "value"].astype("string")
    counts = cells[~cells.str.contains(r"\d")].value_counts()
    words = list(counts.index[counts > 1][: markers.MOST_WORDS])
    return [markers.remedy(words, store.settings)] if words else []


def _bounds(store: Store, refused: pd.DataFrame) -> list[str]:
    beyond = set(refused.loc[refused["reason"].str.endswith("be_between"), "column_name"])
    return [
        f"Labels of {name!r} must lie within {list(ends)}, by `bounds` in skerry.toml."
        for name, ends in declared_bounds(store.table, store.settings).items()
        if name in beyond
    ]


def _check_share(store: Store, staged: Staged, refused: pd.DataFrame, advice: list[str]) -> None:
    most = store.settings.max_broken
    if len(refused) > max(FEW_BROKEN, most * staged.rows_read) or 0 < len(refused) == staged.rows_read:
        shown = "".join(
            f"  line {line}: {', '.join(part[:120] for part in parts if pd.notna(part))}\n"
            for line, *parts in refused.head(3).itertuples(index=False)
        )
        raise Refusal(
            f"{staged.name} is refused: {len(refused):,} of its {staged.rows_read:,} rows are broken, such as\n{shown}"
            + "".join(f"{sentence} " for sentence in advice)
            + f"Mend the file or the options (--id, --missing), or raise max_broken ({most:g}) in skerry.toml."
        )
