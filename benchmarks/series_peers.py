"""Chronos-2, LightGBM and mlforecast on the tables of series. Each result is kept, and never repeated.

mlforecast needs pandas 2, so this runs in an environment of its own, without Skerry:
`pip install chronos-forecasting mlforecast lightgbm pyarrow`.
"""

import argparse
import json
import warnings
from pathlib import Path
from timeit import repeat

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.series_data import LEVEL, RESULTS, TABLES, Series, multiplied

CONTEXT = 1024  # steps that Chronos-2 sees
TAILS = (0.01, 0.05, 0.1, 0.2)  # its quantiles that may shape the band; the best is taken
SEASONS = {"h": (24, 168), "30min": (48, 336), "D": (7, 28), "QS": (4, 8)}  # the short one, and the long one
TIMED_SERIES = 64  # two of its batches, which show its rate
POWERS = (1, 0.75, 0.5)  # of LightGBM's sizes of error, against its series' whole spread; the best is taken
TRAINING_ROWS = 400_000
Figures = dict[str, float]


def chronos_inputs(data: Series, origin: int) -> list[dict]:
    past, future = slice(max(0, origin - CONTEXT), origin), slice(origin, origin + data.horizon)
    return [
        {
            "target": data.wide["y"][row, past],
            "past_covariates": {name: data.wide[name][row, past] for name in data.known},
            "future_covariates": {name: data.wide[name][row, future] for name in data.known},
        }
        for row in range(len(data.wide["y"]))
    ]


def load_chronos() -> object:
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def chronos(data: Series) -> Figures:
    shares = [*TAILS, 0.5, *(1 - tail for tail in reversed(TAILS))]
    inputs = [one for origin in data.origins for one in chronos_inputs(data, origin)]
    found, _ = load_chronos().predict_quantiles(inputs, data.horizon, quantile_levels=shares, batch_size=32)
    quantiles = np.stack([one[0].numpy() for one in found]).reshape(*data.truth.shape, -1).astype(float)
    centre = quantiles[..., len(TAILS)]
    widths = [
        data.matched_width(centre, centre - quantiles[..., j], quantiles[..., -1 - j] - centre)
        for j in range(len(TAILS))
    ]
    own = TAILS.index(round((1 - LEVEL) / 2, 9))
    return {"width": min(widths), "coverage": data.coverage(quantiles[..., own], quantiles[..., -1 - own])}


def windows(data: Series, rows: np.ndarray, origins: np.ndarray) -> tuple[np.ndarray, ...]:
    """Features with a row for each step; and (forecasts, steps) labels, locations and scales."""
    short, long = SEASONS[data.step]
    steps, pad = np.arange(data.horizon), 4 * long + short

    def at(name: str, offsets: np.ndarray) -> np.ndarray:
        padded = np.pad(data.wide[name], ((0, 0), (pad, 0)), constant_values=np.nan)
        return padded[rows[:, None], pad + origins[:, None] + offsets]

    window = at("y", np.arange(-long, 0))
    location, scale = np.nanmean(window, 1, keepdims=True), np.nanstd(window, 1, keepdims=True)
    scale = np.maximum(scale, 0.1 * np.nanstd(data.wide["y"][:, : data.origins[0]], axis=1)[rows, None])

    def standard(offsets: np.ndarray) -> np.ndarray:
        return (at("y", offsets) - location) / scale

    recent = standard(np.arange(-short, 0))
    features = [*recent[:, -3:].T[..., None], recent.mean(1, keepdims=True), location / scale, np.log(scale), steps]
    for season in (short, long):
        lags = [standard(steps % season - season * back) for back in range(1, 5)]
        features += [*lags, np.nanmean(lags, 0), recent[:, -1:] - standard(np.array([-1 - season]))]
    calendar = data.times.hour + data.times.minute / 60, data.times.day_of_week, data.times.day_of_year
    features += [np.asarray(part)[origins[:, None] + steps] for part in calendar]
    for name in data.known:
        features += [at(name, steps), at(name, steps) - at(name, steps % short - short)]
    table = np.stack(np.broadcast_arrays(*features), axis=-1).reshape(-1, len(features))
    return table, standard(steps), location, scale


def boosted(data: Series) -> Figures:
    """The better of training at any hour, and at the test origins' hour first."""
    found = [_boosted(data, by_hour=by_hour) for by_hour in {False, len(set(data.times.time)) > 1}]
    return min(found, key=lambda figures: figures["width"])


def _boosted(data: Series, *, by_hour: bool) -> Figures:
    """A model of the value. The band is shaped by step, by a second model of the error's size, or by their blends."""
    count, horizon = len(data.wide["y"]), data.horizon
    grid = np.mgrid[:count, SEASONS[data.step][1] : data.origins[0] - horizon + 1].reshape(2, -1)
    grid = np.random.default_rng(0).permutation(grid, axis=1)
    is_other_hour = data.times.time[grid[1]] != data.times.time[data.origins[0]]
    rows, origins = grid[:, np.argsort(is_other_hour & by_hour, kind="stable")][:, : TRAINING_ROWS // horizon]
    X, y, *_ = windows(data, rows, origins)
    y, step = y.ravel(), np.tile(np.arange(horizon), len(rows))
    aside = np.repeat(origins // (4 * horizon) % 5 == 0, horizon)
    fitting, held = ~aside & ~np.isnan(y), aside & ~np.isnan(y)
    model = lightgbm.LGBMRegressor(n_estimators=1000, learning_rate=0.05, num_leaves=63, verbose=-1)
    model.fit(
        X[fitting], y[fitting], eval_set=[(X[held], y[held])], callbacks=[lightgbm.early_stopping(50, False, False)]
    )
    errors = np.abs(y[held] - model.predict(X[held]))
    sizes = lightgbm.LGBMRegressor(objective="gamma", min_child_samples=200, verbose=-1).fit(X[held], errors + 1e-6)

    new_origins, new_rows = np.meshgrid(data.origins, np.arange(count), indexing="ij")
    new, _, location, scale = windows(data, new_rows.ravel(), new_origins.ravel())

    def shaped(values: np.ndarray, offset: np.ndarray | float = 0) -> np.ndarray:
        return (values.reshape(-1, horizon) * scale + offset).reshape(data.truth.shape)

    def by_step(how: str, *share: float) -> np.ndarray:
        return shaped(np.tile(pd.Series(errors).groupby(step[held]).agg(how, *share).to_numpy(), len(scale)))

    centre, own = shaped(model.predict(new), location), by_step("quantile", LEVEL)
    steady = np.nanstd(data.wide["y"][:, : data.origins[0]], axis=1)[:, None]
    bands = [
        size**power * steady ** (1 - power)
        for size in (by_step("mean"), shaped(sizes.predict(new)))
        for power in POWERS
    ]
    width = min(data.matched_width(centre, size, size) for size in bands)
    return {"width": width, "coverage": data.coverage(centre - own, centre + own)}


def filled(data: Series) -> pd.DataFrame:
    """mlforecast refuses a series with a missing step."""
    index = pd.MultiIndex.from_product([sorted(data.table["series"].unique()), data.times], names=["series", "time"])
    table = data.table.set_index(["series", "time"]).astype(float).reindex(index)
    return table.groupby("series").ffill().dropna().reset_index()


def fit_mlforecast(data: Series) -> object:
    """As its guide to prediction intervals has it, with lags for the seasons and a scale for each series."""
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean
    from mlforecast.target_transforms import LocalStandardScaler
    from mlforecast.utils import PredictionIntervals

    short, long = SEASONS[data.step]
    model = MLForecast(
        lightgbm.LGBMRegressor(verbose=-1),
        freq=data.step,
        lags=sorted({1, 2, 3, short, 2 * short, long}),
        lag_transforms={1: [RollingMean(short)]},
        date_features=["hour", "dayofweek", "month"],
        target_transforms=[LocalStandardScaler()],
    )
    table = filled(data)
    intervals = PredictionIntervals(n_windows=10, h=data.horizon)
    history = table[table["time"] < data.times[data.origins[0]]]
    return model.fit(history, "series", "time", "y", static_features=[], prediction_intervals=intervals)


def mlforecast(data: Series) -> Figures:
    model, table, found = fit_mlforecast(data), filled(data), []
    for origin in data.origins:
        ahead = table[table["time"] >= data.times[origin]].drop(columns="y") if data.known else None
        forecast = model.predict(data.horizon, level=[round(100 * LEVEL)], X_df=ahead)
        found.append(forecast.iloc[:, 2:].to_numpy().reshape(-1, data.horizon, 3))
        model.update(table[table["time"].isin(data.times[origin : origin + data.horizon])])
    centre, lower, upper = np.moveaxis(np.stack(found), -1, 0)
    return {
        "width": data.matched_width(centre, centre - lower, upper - centre),
        "coverage": data.coverage(lower, upper),
    }


def rates(data: Series) -> Figures:
    """Forecasts a second, with bounds. mlforecast has its series in memory already, which spares it reading them."""
    inputs, pipeline, model = chronos_inputs(data, data.origins[-1]), load_chronos(), fit_mlforecast(data)
    some = inputs[:TIMED_SERIES]
    slow = min(repeat(lambda: pipeline.predict_quantiles(some, data.horizon, batch_size=32), number=1, repeat=2))
    quick = min(repeat(lambda: model.predict(data.horizon, level=[round(100 * LEVEL)]), number=1, repeat=3))
    return {"Chronos-2": len(some) / slow, "mlforecast": len(inputs) / quick}


PEERS = {"Chronos-2": chronos, "LightGBM": boosted, "mlforecast": mlforecast}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--sets", nargs="+", default=TABLES)
    parser.add_argument("--copies", type=int, help="Time the peers instead, on so many copies of each series.")
    args = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # of means over gaps
    if args.copies:
        print(json.dumps(rates(multiplied(Series.load(args.data, args.sets[0]), args.copies))))
        return
    RESULTS.mkdir(parents=True, exist_ok=True)
    for peer in args.peers:
        for name in args.sets:
            if not (path := RESULTS / f"{peer} {name}.json").exists():
                path.write_text(json.dumps(PEERS[peer](Series.load(args.data, name))))
            print(peer, name, path.read_text(), flush=True)


if __name__ == "__main__":
    main()
