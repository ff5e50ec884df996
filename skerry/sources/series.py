"""Decides from a first file what a table of series is: its step, and what each column does in a forecast."""

import pandas as pd
import pyarrow as pa

from skerry.errors import Refusal
from skerry.series.framing import Framing
from skerry.series.grid import Grid
from skerry.settings import Settings
from skerry.sources.readers import Source
from skerry.storage.schema import TYPES, Column, Schema, declared_baseline


def check_options(settings: Settings) -> None:
    if settings.horizon is None:
        for name in (name for name in ("series", "known") if getattr(settings, name)):
            raise Refusal(f"--{name} describes a forecast. Say how many steps ahead with --horizon, or leave it out.")
        return
    if not settings.time:
        raise Refusal("A forecast needs each row's time. Name its column with --time.")
    for name in (name for name in ("id", "entity", "segment", "weight") if getattr(settings, name)):
        raise Refusal(
            f"--{name} does not go with --horizon, where a row is known by its series and its time, and all "
            "forecasts count alike. Name the columns that tell series apart with --series."
        )


def as_series(source: Source, schema: Schema, settings: Settings, series: list[Column], known: list[str]) -> Schema:
    """From the schema that the file would have without a horizon. Other columns of times are not used."""
    time = schema.time
    assert time and settings.horizon
    features = {column.name: column for column in schema.features if column.kind != "time"}
    ahead = tuple(dict.fromkeys([*known, *(declared_baseline(schema, settings) or {}).values()]))
    for name in (name for name in ahead if name not in features):
        raise Refusal(f"The known column {name!r} holds times, or has another role too. Give a number or a category.")
    times = pa.chunked_array([chunk.table["time"].unique() for chunk in source.chunks({"time": time})], TYPES["time"])
    distinct = pd.DatetimeIndex(times.unique().drop_null().to_numpy())
    grid = Grid.find(distinct, settings.timezone if time.zoned else None)
    if grid.needs_calendar and settings.timezone == Settings().timezone:
        raise Refusal(
            f"The times of {source.path.name} look like local days or opening hours, whose offset changes with the "
            "clocks. Name their zone, as in --timezone Europe/Oslo. If they do follow UTC, give Etc/UTC."
        )
    framing = Framing(
        grid,
        settings.horizon,
        time.name,
        series=tuple(column.name for column in series),
        targets=schema.target_names,
        known=ahead,
        past=tuple(name for name in features if name not in ahead),
        texts=tuple(name for name, column in features.items() if column.kind == "text"),
    )
    used = tuple(features.values())
    return Schema(targets=schema.targets, features=used, ids=(*series, time), time=time, keyed_by="id", framing=framing)
