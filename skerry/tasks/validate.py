"""Decides which staged rows are broken: those that fail a critical expectation, and those that share an id."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from skerry import sql
from skerry.errors import Refusal, did_you_mean
from skerry.storage.schema import Schema
from skerry.storage.workspace import Workspace
from skerry.tasks import expectations
from skerry.tasks.expectations import Check, Rule, columns_of, is_critical
from skerry.tasks.read import REJECTS, Staged

SAMPLE = 20_000
"""Warnings describe a file, so they are checked on its first rows. Critical expectations see every row."""


@dataclass(frozen=True)
class Validated:
    staged: Staged
    checks: tuple[Check, ...]
    quarantined: int
    repeats: int
    new_suite: str | None = None  # JSON, to be saved with the first file


def validate(workspace: Workspace, staged: Staged) -> Validated:
    """Broken rows are marked for quarantine. A file with too many is refused whole."""
    aliases = _aliases(workspace.schema, staged.has_records)
    first = next(_frames(staged, aliases, aliases), pd.DataFrame())
    is_new = not workspace.expectations.exists()
    suite = expectations.infer(workspace.schema, first) if is_new else expectations.saved(workspace)
    rules = _applicable(workspace, [*suite, *expectations.from_bounds(workspace)], aliases) if len(first) else []

    warnings, critical = [r for r in rules if not is_critical(r)], [r for r in rules if is_critical(r)]
    checks = [check for check, _ in expectations.run(first.head(SAMPLE), warnings, list_rows=False)]
    rejects, needed = [pq.read_table(staged.rejects)], [name for r in critical for name in columns_of(r) or aliases]
    for number, rows in enumerate(_frames(staged, aliases, needed) if critical else ()):
        due = [rule for rule in critical if number == 0 or expectations.may_fail(rule, rows)]
        for check, lines in expectations.run(rows, due, list_rows=True):
            if lines is None:
                raise Refusal(f"{staged.name} fails {check.expectation} in {workspace.expectations}. Mend either.")
            checks.append(check)
            rejects.append(_rejects(rows, lines, check))

    refused, repeats = _drop(workspace, staged, pa.concat_tables(rejects))
    _check_share(workspace, staged, refused)
    new_suite = expectations.as_json(suite) if is_new and staged.has_records and len(first) else None
    return Validated(staged, _summed(checks), len(refused), repeats, new_suite)


def _aliases(schema: Schema, has_records: bool) -> dict[str, str]:
    columns = schema.id_columns | schema.context_columns | schema.feature_columns if has_records else schema.key_columns
    return {column.name: alias for alias, column in (columns | schema.target_columns).items()}


def _applicable(workspace: Workspace, rules: list[Rule], present: Iterable[str]) -> list[Rule]:
    """A file of labels is held only to the rules about its own columns."""
    known = _aliases(workspace.schema, True)
    for name in {name for rule in rules for name in columns_of(rule)} - known.keys():
        raise Refusal(f"{workspace.expectations} names an unknown column {name!r}. {did_you_mean(name, known)}")
    return [rule for rule in rules if set(columns_of(rule) or known) <= set(present)]


def _frames(staged: Staged, aliases: dict[str, str], wanted: Iterable[str]) -> Iterator[pd.DataFrame]:
    """Chunks of the wanted columns, under the user's names and indexed by line."""
    names = list(dict.fromkeys(wanted))
    with pq.ParquetFile(staged.rows) as file:
        for group in range(file.num_row_groups):
            if len(table := file.read_row_group(group, ["line", *(aliases[name] for name in names)])):
                yield table.to_pandas().set_index("line").rename_axis(None).set_axis(names, axis=1)


def _summed(checks: list[Check]) -> tuple[Check, ...]:
    """One check for each rule, over all chunks."""
    totals: dict[Check, Check] = {}
    for check in checks:
        key = replace(check, success=True, unexpected=0)
        total = totals.get(key, key)
        totals[key] = replace(
            key, success=total.success and check.success, unexpected=total.unexpected + check.unexpected
        )
    return tuple(totals.values())


def _rejects(rows: pd.DataFrame, lines: list[int], check: Check) -> pa.Table:
    column = check.column_name
    values = rows.loc[lines, column].astype("string") if column else [None] * len(lines)
    reason = "is empty" if check.expectation.endswith("not_be_null") else f"fails {check.expectation}"
    return pa.table([lines, [column] * len(lines), values, [reason] * len(lines)], schema=REJECTS)


def _drop(workspace: Workspace, staged: Staged, rejects: pa.Table) -> tuple[pd.DataFrame, int]:
    """Write the rows to quarantine and the lines to leave out, and count the rows that only repeat another."""
    refused = rejects.to_pandas().drop_duplicates("line")
    dropped, repeats = refused["line"], 0
    if workspace.schema.keyed_by != "row":
        pq.write_table(rejects, staged.dropped)
        with workspace.store(":memory:") as db:
            staged.attach(db)
            name = " + ".join(column.name for column in workspace.schema.key_columns.values())
            shared = sql.select(db, "ingest.shared_ids", name=name).df()
        refused = pd.concat([refused, shared.loc[shared["conflict"], REJECTS.names]])
        dropped, repeats = pd.concat([dropped, shared["line"]]), int((~shared["conflict"]).sum())
    refused = refused.sort_values("line")
    pq.write_table(pa.Table.from_pandas(refused, REJECTS, preserve_index=False), staged.rejects)
    pq.write_table(pa.table({"line": pa.array(dropped, pa.int64())}), staged.dropped)
    return refused, repeats


def _check_share(workspace: Workspace, staged: Staged, refused: pd.DataFrame) -> None:
    most = workspace.settings.max_broken
    if len(refused) > max(5, most * staged.rows_read) or 0 < len(refused) == staged.rows_read:
        shown = "".join(
            f"  line {line}: {', '.join(part[:120] for part in parts if pd.notna(part))}\n"
            for line, *parts in refused.head(3).itertuples(index=False)
        )
        raise Refusal(
            f"{staged.name} is refused: {len(refused):,} of its {staged.rows_read:,} rows are broken, such as\n{shown}"
            f"Mend the file or the options (--id, --missing), or raise max_broken ({most:g}) in skerry.toml."
        )
