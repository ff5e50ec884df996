"""scikit-learn's habits, and the comparison with other intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skerry
from skerry import BetaOptim, DisjointRegressor, Refusal
from skerry.density import compute
from tests.samples import two_modes


@pytest.fixture(scope="module")
def search():
    X, y = two_modes(500)
    pipeline = make_pipeline(StandardScaler(), DisjointRegressor(preset="fast"))
    grid, split = {"disjointregressor__level": [0.5, 0.9]}, [(np.arange(400), np.arange(400, 500))]
    return GridSearchCV(pipeline, grid, scoring=skerry.SCORERS, refit="coverage", cv=split).fit(100 + X, y)


def test_a_search_is_scored_by_its_sets_and_gives_them_through_its_pipeline(search):
    found = search.cv_results_
    assert found["mean_test_coverage"] == pytest.approx([0.5, 0.9], abs=0.2)
    assert (found["mean_test_neg_set_score"] < found["mean_test_neg_width"]).all()
    assert 0 > found["mean_test_neg_width"][0] > found["mean_test_neg_width"][1]
    X, y = two_modes(500, seed=1)
    sets = skerry.predict_sets(search, 100 + X)
    assert 0.8 < sets.contains(y).mean() == skerry.SCORERS["coverage"](search, 100 + X, y)
    with pytest.raises(Refusal, match="StandardScaler gives no sets"):
        skerry.predict_sets(StandardScaler(), X)


def test_sparse_rows_a_dict_and_missing_labels_are_taken(search):
    model, (X, y) = search.best_estimator_[-1], two_modes(50, seed=1)
    medians = model.predict(X)
    np.testing.assert_array_equal(model.predict(csr_array(X)), medians)
    assert model.predict({"x0": X[0, 0], "x1": X[0, 1]}) == pytest.approx(model.predict(X[:1]))
    assert model.score(X, np.where(np.arange(50) < 10, np.nan, y)) == pytest.approx(r2_score(y[10:], medians[10:]))
    with pytest.raises(Refusal, match="one-hot"):
        model.predict(csr_array((100_000, 100_000)))


def test_pieces_carry_their_rows_labels(search):
    X = pd.DataFrame([[0, 0], [50, 0]], index=["near", "far"])
    pieces = search.best_estimator_[-1].predict_sets(X).to_pandas()
    assert set(zip(pieces["row"], pieces["index"], pieces["unusual"], strict=True)) == {
        (0, "near", False),
        (1, "far", True),
    }


@pytest.mark.parametrize(("n_jobs", "threads"), [(None, 8), (-1, 8), (-2, 7), (-20, 1), (3, 3)])
def test_negative_jobs_count_back_from_all_cores(monkeypatch, n_jobs, threads):
    monkeypatch.setattr(compute, "CORES", 8)
    assert compute.Compute.choose("cpu", n_jobs).threads == threads


@pytest.mark.parametrize(("noise", "width"), [(0.001, 5.4), (0, 5.0)])
def test_a_comparison_measures_everyone_alike(noise, width):
    rng = np.random.default_rng(0)
    mean = np.arange(100.0)
    sets = BetaOptim().fit(mean + rng.integers(-3, 4, 100) + noise * rng.normal(size=100), mean).predict_sets(mean)
    y = mean + 4 * (mean >= 90)
    y[0] = np.nan
    table = skerry.compare(y, sets, {"same": sets.hull(), "mine": (mean - 2.7, mean + 2.7)})
    assert table.loc["same"].tolist() == pytest.approx(table.loc["skerry"].tolist())
    assert table.loc["mine"].tolist() == pytest.approx([89 / 99, width, width + 20 * 1.3 * 10 / 99, 0.5])
    with pytest.raises(Refusal, match="the lower first; row 0"):
        skerry.compare(y, sets, {"crossed": (mean + 1, mean)})
