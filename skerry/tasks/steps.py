"""Holds the times of a file of series to the workspace's steps."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry.series.slips import check_repeats, clocks_go_back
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


def are_repeated_hours(shared: pd.DataFrame, schema: Schema) -> pd.Series:
    """Of rows that share an id: those that a change of clocks explains, which are stored as their mean."""
    if not (framing := schema.framing) or not shared["conflict"].any():
        return pd.Series(False, shared.index)
    times = pd.DatetimeIndex(pd.to_datetime(shared["value"].str.rpartition("|")[2], format="ISO8601"))
    positions, explained, others = framing.grid.locate(times)[0], [], 0
    clashing = np.unique(positions[shared["conflict"]])
    for position in clashing:
        if clocks_go_back(position, framing.grid):
            explained.append(position)
        elif (others := others + 1) == MANY_SHARED:
            check_repeats(clashing, framing.grid, "--series")
    return shared["conflict"] & np.isin(positions, explained)
