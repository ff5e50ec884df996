"""Holds the times of a file of series to the workspace's steps."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from skerry.errors import Refusal
from skerry.series.tables import may_repeat
from skerry.storage.schema import Schema
from skerry.storage.tables import REJECTS
from skerry.tasks.viewing import View

MANY_SHARED = 10  # times with rows that disagree: so many are no slip, but several series


def off_the_steps(view: View) -> Iterator[pa.Table]:
    if framing := view.schema.framing:
        for rows in view.frames([framing.time]):
            times = rows[framing.time].dropna()
            which, distinct = pd.factorize(times)
            strays = times[~framing.grid.locate(distinct)[1][which]]
            reason = f"is not on the workspace's steps of {framing.grid}"
            yield pa.table(
                [strays.index, [framing.time] * len(strays), strays.astype(str), [reason] * len(strays)], schema=REJECTS
            )


def are_repeated_hours(shared: pd.DataFrame, schema: Schema, file: str) -> pd.Series:
    """Of rows that share an id: those that a change of clocks explains, which are stored as their mean."""
    if not (framing := schema.framing) or not shared["conflict"].any():
        return pd.Series(False, shared.index)
    spelled = shared.loc[shared["conflict"], "value"].str.rpartition("|")[2].unique()
    positions = framing.grid.locate(pd.to_datetime(spelled, format="ISO8601"))[0]
    is_explained = len(positions) <= may_repeat(framing, positions)
    if not is_explained and len(positions) >= MANY_SHARED:
        raise Refusal(
            f"{file} has rows with different values for one series and time, at {spelled[0]} and {len(spelled) - 1:,} "
            "other times. Name the columns that tell the series apart with --series, or keep one row for each."
        )
    return shared["conflict"] & is_explained
