"""Inputs as people hold them, and the hard cases."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skerry import DisjointRegressor, Refusal
from skerry.density import head, planning, presets, splits


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    """These tests are about what goes in and comes out, which a few steps of training show."""
    monkeypatch.setattr(head, "UPDATES", 10)
    monkeypatch.setattr(presets, "MIN_UPDATES", 40)
    monkeypatch.setitem(presets.RECIPES, "fast", replace(presets.RECIPES["fast"], updates=200))


def fast(**params):
    return DisjointRegressor(preset="fast", **params)


def line(n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, X[:, 0] + 0.3 * rng.normal(size=n)


NOT_AS_REPEATS = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "a row of weight 2 is one observation, and not two",
)


def finite(sets):
    return np.isfinite([sets.lower, sets.upper, sets.probability]).all()


@pytest.mark.slow
@parametrize_with_checks([fast(level=0.5)], expected_failed_checks=lambda _: NOT_AS_REPEATS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_and_with_clone():
    X, y = line()
    pipeline = clone(make_pipeline(StandardScaler(), fast(level=0.8))).fit(X, y)
    assert pipeline.score(X, y) > 0.8
    assert pipeline[-1].predict_sets(pipeline[:-1].transform(X)).level == 0.8


def test_18_calibration_rows_are_refused_at_95_percent_and_19_work():
    X, y = line()
    with pytest.raises(Refusal, match="at least 19 labelled calibration rows, and there are 18"):
        fast(level=0.95).fit(X[20:], y[20:], X_cal=X[:18], y_cal=y[:18])
    model = fast(level=0.95).fit(X[20:], y[20:], X_cal=X[:19], y_cal=y[:19])
    assert model.predict_sets(X[:19]).contains(y[:19]).all()
    with pytest.raises(Refusal, match="at least 99"):
        model.predict_sets(X, level=0.99)


@pytest.mark.parametrize("level", [0, 1, 90, -0.1, float("nan"), "0.9"])
def test_a_level_outside_0_to_1_is_refused(level):
    with pytest.raises(Refusal, match="between 0 and 1"):
        fast(level=level).fit(*line())


@pytest.mark.parametrize(
    ("params", "fit", "message"),
    [
        ({"preset": "fats"}, {}, "Did you mean 'fast'"),
        ({"device": "tpu"}, {}, "no device"),
        ({"bounds": (0, None)}, {}, "outside its declared bounds"),
        ({"bounds": {"z": (0, 1)}}, {}, "no target"),
        ({}, {"y": ["a"] * 400}, "must be numbers"),
        ({}, {"y": np.zeros(399)}, "400 rows, but y has 399"),
        ({}, {"X_cal": np.zeros((50, 3))}, "both X_cal and y_cal"),
        ({}, {"groups": np.arange(400) % 6}, "calibration entities, and there are 3"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(params, fit, message):
    X, y = line()
    with pytest.raises(Refusal, match=message):
        DisjointRegressor(**params).fit(**{"X": X, "y": y} | fit)


@pytest.mark.parametrize("shape", [(400,), (400, 1), (400, 10), (400, 50)])
def test_y_of_any_shape(shape):
    X, y = line()
    y = (y[:, None] + np.random.default_rng(1).normal(size=(400, np.prod(shape) // 400))).reshape(shape)
    model = fast().fit(X, y)
    assert model.predict(X).shape == shape
    assert model.predict_sets(X).contains(y).shape == (400, y.size // 400) and finite(model.predict_sets(X))


def test_every_kind_of_table_gives_the_same_sets():
    X, y = line()
    frame, index = pd.DataFrame(X, columns=list("abc")), np.random.default_rng(0).permutation(400)
    wanted = fast().fit(X, y).predict_sets(X).lower
    forms = [(X.tolist(), y.tolist()), (frame.set_axis(index), pd.Series(y, index)), (pa.table(frame), pa.array(y))]
    for features, labels in [*forms, (pl.from_pandas(frame), pl.Series(y))]:
        np.testing.assert_array_equal(fast().fit(features, labels).predict_sets(features).lower, wanted)


def test_columns_are_matched_by_name():
    X, y = line()
    frame, labels = pd.DataFrame(X, columns=list("abc")), pd.DataFrame({"up": y + 50, "down": -y})
    model = fast().fit(frame, labels)
    sets = model.predict_sets(frame.assign(extra=1).iloc[:, ::-1])
    np.testing.assert_array_equal(sets.contains(labels[["down", "up"]]), model.predict_sets(frame).contains(labels))
    with pytest.raises(Refusal, match="no column 'b'"):
        model.predict_sets(frame.drop(columns="b"))
    with pytest.raises(Refusal, match="'a' held numbers in training"):
        model.predict_sets(frame.assign(a="oops"))


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (2**-20, 0), (1, 1e9)])
def test_sets_move_with_the_target(scale, shift, monkeypatch):
    monkeypatch.undo()
    X, y = line()
    y = (64 * y).round() / 64  # so that a million times it is whole, and each move is exact
    plain, moved = (fast().fit(X, labels).predict_sets(X) for labels in (y, y * scale + shift))
    apart = np.abs((np.array(moved.hull()) - shift) / scale - plain.hull())
    assert np.quantile(apart, 0.99) < 0.02 and apart.max() < 0.1  # the head's training magnifies rounding


@pytest.mark.parametrize(
    "make",
    [
        lambda y, rng: 0 * y,
        lambda y, rng: 0 * y + 2.5,
        lambda y, rng: np.where(rng.random(len(y)) < 0.8, 0.25, y),
        lambda y, rng: y + rng.standard_cauchy(len(y)) ** 3,
        lambda y, rng: (rng.random(len(y)) < 0.005) * 7.0,
        lambda y, rng: np.floor(rng.pareto(0.7, len(y))),
    ],
    ids=["zero", "constant", "ties", "heavy tails", "rare", "heavy counts"],
)
def test_awkward_targets_keep_the_level(make):
    X, y = line(3000)
    y = make(y, np.random.default_rng(1))
    sets = fast().fit(X[:2000], y[:2000]).predict_sets(X[2000:])
    assert finite(sets) and sets.contains(y[2000:]).mean() > 0.85


def test_missing_and_infinite_labels_are_gaps():
    X, y = line(600)
    y = np.column_stack([y, -y])
    y[::7, 0], y[::11, 1], y[::13] = np.nan, np.inf, -np.inf
    sets = fast().fit(X, y).predict_sets(X)
    assert finite(sets) and not sets.contains(y)[::13].any()
    assert sets.contains(y)[np.isfinite(y).all(1)].all(1).mean() > 0.85


def test_awkward_columns(monkeypatch):
    monkeypatch.setattr(presets, "MIN_UPDATES", 200)
    rng, n = np.random.default_rng(0), 600
    X = pd.DataFrame(
        {
            "kind": pd.Categorical(rng.choice(["Red", "Blue"], n)),
            "flag": pd.array(rng.choice([True, False, None], n), "boolean"),
            "when": pd.date_range("2026-01-01", periods=n, freq="5h", tz="Asia/Seoul"),
            "day": [date(2026, 1, 1 + i % 28) for i in range(n)],
            "gappy": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "empty": None,
            "constant": 1,
            "unique": [f"id{i}" for i in range(n)],
        }
    )
    y = 5.0 * (X["kind"] == "Red") + 3 * X["gappy"].isna() + 0.1 * rng.normal(size=n)
    model = fast().fit(X, y)
    assert model.score(X, y) > 0.9
    np.testing.assert_array_equal(model.predict(X.assign(kind=" " + X["kind"].str.upper())), model.predict(X))
    strange = model.predict_sets(X.assign(kind="Green", gappy=np.inf, when=pd.NaT, empty="now full"))
    assert finite(strange) and strange.unusual.all()
    assert not model.predict_sets(X.assign(unique="new")).unusual.any()
    assert len(model.predict_sets(X[:0]).to_pandas()) == 0 and model.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("X", [np.random.default_rng(0).normal(size=(60, 400)), np.ones((60, 2))], ids=["wide", "flat"])
def test_more_features_than_rows_or_none_that_varies(X):
    assert finite(fast().fit(X, np.linspace(0, 1, 60)).predict_sets(X))


def test_groups_stay_on_one_side():
    groups, rng = np.arange(1000) % 50, np.random.default_rng(0)
    for side in (splits.hold_out(1000, groups, 0.2, 9, rng), splits.folds(1000, groups, 100, rng)):
        assert pd.Series(side).groupby(groups).nunique().max() == 1 < len(set(side))


def test_the_level_holds_within_segments_that_the_model_cannot_see():
    X, y = line(6000)
    segments = np.where(np.arange(6000) % 5 == 0, "noisy", "calm")
    y = y + (segments == "noisy") * 3 * np.random.default_rng(1).normal(size=6000)
    model = fast().fit(X[:4000], y[:4000], segments=segments[:4000])
    covered = model.predict_sets(X[4000:], segments=segments[4000:]).contains(y[4000:])
    assert pd.Series(covered[:, 0]).groupby(segments[4000:]).mean().between(0.84, 0.96).all()
    unseen = model.predict_sets(X[:2], segments=["new", "calm"])
    assert unseen.pooled.tolist() == [True, False] and (unseen.width() > 0).all()
    with pytest.raises(Refusal, match="segments="):
        model.predict_sets(X)


def test_conformalize_restores_the_level_without_retraining():
    X, y = line(3000)
    model = fast().fit(X[:1000], y[:1000])
    members, moved = model.model_.predictor.density.members, y + 1
    assert model.predict_sets(X[2000:]).contains(moved[2000:]).mean() < 0.5
    model.conformalize(X[1000:2000], moved[1000:2000])
    assert model.predict_sets(X[2000:]).contains(moved[2000:]).mean() == pytest.approx(0.9, abs=0.04)
    assert model.model_.predictor.density.members is members


def test_the_trial_picks_a_sharp_style_for_a_noise_free_table():
    X = pd.DataFrame({"x": np.linspace(-1, 1, 1000)})
    made = planning.prepare(
        X,
        np.sin(40 * X.to_numpy()),
        ["y"],
        clusters=None,
        bounds={},
        preset="default",
        seed=0,
        compute=fast()._compute(),
    )
    assert {m.style for group in planning.choose_groups(*made, fast()._compute()) for m in group} <= {
        presets.SHARP,
        presets.ROUGH,
    }
