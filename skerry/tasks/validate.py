"""Decides which staged rows are broken: those that fail a critical expectation, and those that share an id."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from skerry.errors import Refusal, did_you_mean
from skerry.storage.schema import Schema
from skerry.storage.staging import Staged
from skerry.storage.store import Store
from skerry.storage.tables import REJECTS
from skerry.tasks import expectations
from skerry.tasks.expectations import NOT_NULL, Check, Rule, columns_of, is_critical

SAMPLE = 20_000
"""Warnings describe a file, so they are checked on its first rows. Critical expectations see every row."""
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
    aliases = _aliases(store.schema, staged.has_records)
    first = next(_frames(staged, aliases, aliases), pd.DataFrame())
    is_new = not store.layout.expectations.exists()
    suite = expectations.infer(store.schema, first) if is_new else expectations.saved(store)
    rules = _applicable(store, [*suite, *expectations.from_bounds(store)], aliases) if len(first) else []

    warnings = [rule for rule in rules if not is_critical(rule)]
    checks = [check for check, _ in expectations.run(first.head(SAMPLE), warnings, list_rows=False)]
    checks += _emptied(store, first, checks)
    rejects = [staged.unreadable()]
    for check, broken in _critical(store, staged, aliases, list(filter(is_critical, rules))):
        checks.append(check)
        rejects.append(broken)

    refused, repeats = _leave_out(store, staged, pa.concat_tables(rejects))
    _check_share(store, staged, refused)
    new_suite = expectations.as_json(suite) if is_new and staged.has_records and len(first) else None
    return Validated(staged, _summed(checks), len(refused), repeats, new_suite)


def _emptied(store: Store, rows: pd.DataFrame, checks: list[Check]) -> list[Check]:
    """A failed check for each feature that is empty here and was not when the workspace began.

    The suite watches only some features, and most of its rules pass on a column with nothing in it.
    """
    noted = {check.column_name for check in checks if check.expectation == NOT_NULL and not check.success}
    names = [one.name for one in store.schema.features if not one.was_empty and one.name in rows.columns]
    empty = [name for name in names if name not in noted and rows[name].isna().all()]
    return [Check(NOT_NULL, name, "warning", False, len(rows)) for name in empty if len(rows) > FEW_BROKEN]


def _critical(
    store: Store, staged: Staged, aliases: dict[str, str], rules: list[Rule]
) -> Iterator[tuple[Check, pa.Table]]:
    """Each rule's result on each chunk, with the rows that break it."""
    if not rules:
        return
    needed = [name for rule in rules for name in columns_of(rule) or aliases]
    for number, rows in enumerate(_frames(staged, aliases, needed)):
        due = [rule for rule in rules if number == 0 or expectations.may_fail(rule, rows)]
        for check, lines in expectations.run(rows, due, list_rows=True):
            if lines is None:
                raise Refusal(f"{staged.name} fails {check.expectation} in {store.layout.expectations}. Mend either.")
            yield check, _rejects(rows, lines, check)


def _aliases(schema: Schema, has_records: bool) -> dict[str, str]:
    columns = schema.id_columns | schema.context_columns | schema.feature_columns if has_records else schema.key_columns
    return {column.name: alias for alias, column in (columns | schema.target_columns).items()}


def _applicable(store: Store, rules: list[Rule], present: Iterable[str]) -> list[Rule]:
    """A file of labels is held only to the rules about its own columns."""
    known = _aliases(store.schema, True)
    for name in {name for rule in rules for name in columns_of(rule)} - known.keys():
        raise Refusal(f"{store.layout.expectations} names an unknown column {name!r}. {did_you_mean(name, known)}")
    return [rule for rule in rules if set(columns_of(rule) or known) <= set(present)]


def _frames(staged: Staged, aliases: dict[str, str], wanted: Iterable[str]) -> Iterator[pd.DataFrame]:
    """Chunks of the wanted columns, under the user's names and indexed by line."""
    names = list(dict.fromkeys(wanted))
    for frame in staged.frames([aliases[name] for name in names]):
        yield frame.set_axis(names, axis=1)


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


def _rejects(rows: pd.DataFrame, lines: list[int], check: Check) -> pa.Table:
    column = check.column_name
    values = rows.loc[lines, column].astype("string") if column else [None] * len(lines)
    reason = "is empty" if check.expectation.endswith("not_be_null") else f"fails {check.expectation}"
    return pa.table([lines, [column] * len(lines), values, [reason] * len(lines)], schema=REJECTS)


def _leave_out(store: Store, staged: Staged, rejects: pa.Table) -> tuple[pd.DataFrame, int]:
    """Mark the rows to quarantine, with those whose ids clash, and count the rows that only repeat another."""
    refused, repeated = rejects.to_pandas().drop_duplicates("line"), []
    if store.schema.keyed_by != "row":
        staged.leave_out(rejects)  # a broken row clashes with no other
        id_name = " + ".join(column.name for column in store.schema.key_columns.values())
        shared = staged.sharing_ids(store.layout, id_name)
        refused = pd.concat([refused, shared.loc[shared["conflict"], REJECTS.names]])
        repeated = shared.loc[~shared["conflict"], "line"].tolist()
    refused = refused.sort_values("line")
    staged.leave_out(pa.Table.from_pandas(refused, REJECTS, preserve_index=False), repeated)
    return refused, len(repeated)


def _check_share(store: Store, staged: Staged, refused: pd.DataFrame) -> None:
    most = store.settings.max_broken
    if len(refused) > max(FEW_BROKEN, most * staged.rows_read) or 0 < len(refused) == staged.rows_read:
        shown = "".join(
            f"  line {line}: {', '.join(part[:120] for part in parts if pd.notna(part))}\n"
            for line, *parts in refused.head(3).itertuples(index=False)
        )
        raise Refusal(
            f"{staged.name} is refused: {len(refused):,} of its {staged.rows_read:,} rows are broken, such as\n{shown}"
            f"Mend the file or the options (--id, --missing), or raise max_broken ({most:g}) in skerry.toml."
        )
