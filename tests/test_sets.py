"""What holds for every set, on one model with every kind of target."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch

from skerry import DisjointRegressor, Refusal
from skerry.conformal import passes
from skerry.conformal.calibration import Calibration
from skerry.conformal.metrics import Outcomes, picp, worst_fifth
from skerry.conformal.predictor import Disjoint, Predictor, Sample
from skerry.conformal.rows import Rows
from skerry.conformal.sets import Sets
from skerry.density import presets
from skerry.density.compute import Compute
from skerry.density.interface import Prediction
from skerry.density.mixture import Mixture
from skerry.density.reading import Reading
from skerry.density.targets import Target, Targets
from skerry.density.units import Units
from skerry.estimator import limits
from tests.samples import two_modes

LEVELS = [0.05, 0.5, 0.8, 0.9, 0.99]


def table(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(-1, 1, n), "b": rng.normal(size=n), "kind": rng.choice(list("pqr"), n)})
    a, noise = X["a"].to_numpy(), rng.normal(size=(6, n))
    y = {
        "modes": a + rng.choice([-2, 2], n) + 0.3 * noise[0],
        "counts": rng.poisson(8 * np.exp(a)) * (rng.random(n) > 0.6),
        "grades": np.array([0, 1, 3, 5])[np.digitize(a + 0.4 * noise[1], [-0.5, 0, 0.5])],
        "rain": np.maximum(a + noise[2], 0),
        "share": (0.5 + 0.4 * a + 0.2 * noise[3]).clip(0, 1),
        "whole": np.round(300 * a + 40 * noise[4]),
    }
    return X, pd.DataFrame(y)


@pytest.fixture(scope="module")
def model():
    return DisjointRegressor(preset="fast", bounds={"share": (0, 1)}).fit(*table(3000, 0))


@pytest.fixture(scope="module")
def new():
    X, y = table(3000, 1)
    X.loc[:19, "b"] = np.geomspace(10, 1e30, 20)
    return X, y


@pytest.mark.parametrize("level", LEVELS)
def test_pieces_are_sorted_disjoint_finite_and_never_missing(model, new, level):
    sets = model.predict_sets(new[0], level)
    pieces = sets.to_pandas()
    assert sets.pieces.min() >= 1 and np.isfinite(pieces[["lower", "upper", "probability"]]).all(axis=None)
    assert (pieces["lower"] <= pieces["upper"]).all()
    assert (pieces["lower"] > pieces["upper"].shift())[pieces["piece"] > 1].all()
    by_set = pieces.groupby(["row", "target"], sort=False)
    assert (pieces["piece"] == by_set.cumcount() + 1).all()
    assert by_set["probability"].sum().between(0, 1 + 1e-5).all()
    np.testing.assert_array_equal(np.ravel(sets.hull()[0]), by_set["lower"].min())
    np.testing.assert_array_equal(np.ravel(sets.hull()[1]), by_set["upper"].max())


def test_sets_are_nested_across_levels(model, new):
    frames = [model.predict_sets(new[0], level).to_pandas() for level in LEVELS]
    for inner, outer in pairwise(frames):
        # A pile that becomes a piece of its own cuts the one round it, and leaves no value out.
        apart = (outer["piece"] == 1) | (outer["lower"] - outer["upper"].shift() > 1e-12)
        outer = outer.groupby(apart.cumsum()).agg({"row": "min", "target": "first", "lower": "min", "upper": "max"})
        pairs = inner.merge(outer, on=["row", "target"], suffixes=("", "_outer"))
        held = pairs.query("lower_outer <= lower and upper <= upper_outer")
        assert len(held) == len(inner)


@pytest.mark.parametrize("level", LEVELS)
def test_a_set_holds_what_the_score_says_and_next_to_nothing_more(model, new, level):
    X, y = new[0], new[1] + 0.3 * (new[1].index % 5 == 0)[:, None]  # fractions, even of whole targets
    depths = model.model_.depths(Rows(y.to_numpy(float), X), Compute.choose())
    threshold, contained = model.model_.calibration.thresholds(level), model.predict_sets(X, level).contains(y)
    assert contained[depths <= threshold].all()
    assert (contained & (depths > threshold + 0.01)).mean() < 1e-3


def test_every_calibration_row_that_was_counted_is_covered(model):
    """Many identical rows tie at the threshold, where rounding would lose them all at once."""
    X, y = (part.iloc[np.arange(999) % 37] for part in table(37, 2))
    tied = copy(model)
    tied.model_ = model.model_.calibrated(Rows(y.to_numpy(float), X), "beta-optim", LEVELS, Compute.choose())
    for level in LEVELS:
        assert tied.predict_sets(X[::-1], level).contains(y[::-1]).all(1).sum() >= level * 1000


def test_all_targets_are_covered_together_and_probabilities_match(model, new):
    sets = model.predict_sets(new[0])
    assert sets.contains(new[1]).all(1).mean() == pytest.approx(0.9, abs=0.03)
    held = pd.Series(sets.holds(new[1])).groupby(np.digitize(sets.probability, [0.2, 0.5, 0.8])).mean()
    stated = pd.Series(sets.probability).groupby(np.digitize(sets.probability, [0.2, 0.5, 0.8])).mean()
    np.testing.assert_allclose(held, stated, atol=0.06)


def test_whole_numbers_grades_zeros_and_bounds(model, new):
    sets = model.predict_sets(new[0][20:])
    pieces = dict(tuple(sets.to_pandas().groupby("target")))
    for name in ("counts", "grades", "whole"):
        assert (pieces[name][["lower", "upper"]] % 1 == 0).all(axis=None)
    assert min(pieces[name]["lower"].min() for name in ("counts", "grades", "rain", "share")) == 0
    assert pieces["share"]["upper"].max() == 1 and pieces["whole"]["lower"].min() < 0
    assert (pieces["grades"]["lower"] == pieces["grades"]["upper"]).all()
    np.testing.assert_array_equal(sets.width()[:, 2], sets.pieces[:, 2])
    zero = pieces["counts"].query("piece == 1")
    assert (zero["upper"] == 0).all() and zero["probability"].mean() == pytest.approx(0.6, abs=0.05)


def test_far_rows_are_marked_and_get_wider_sets(model, new):
    sets = model.predict_sets(new[0])
    assert sets.unusual[:20].all() and sets.unusual[20:].mean() < 0.01
    assert sets.width()[5:20, 0].min() > 2 * np.median(sets.width()[:, 0])


def test_a_row_gets_the_same_set_alone_in_any_chunk_and_on_any_thread(model, new):
    X = new[0][20:]
    together = model.predict_sets(X)
    threaded = copy(model).set_params(n_jobs=3)
    np.testing.assert_allclose(threaded.predict_sets(X).width(), together.width(), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(model.predict_sets(X[-1:]).width(), together.width()[-1:], rtol=1e-3)


def test_a_long_table_is_finished_in_parts_with_the_same_answers(model, new, monkeypatch):
    whole = model.predict_sets(new[0]).to_arrow()
    monkeypatch.setattr(passes, "LONG", 97)
    monkeypatch.setattr(limits, "LONG", 97)
    pd.testing.assert_frame_equal(model.predict_sets(new[0]).to_arrow().to_pandas(), whole.to_pandas(), rtol=1e-6)


@pytest.mark.parametrize("counts", [[[1]], [[4], [1], [2], [3]], [[3, 3], [1, 5], [2, 1]]])
def test_pieces_are_numbered_within_their_sets(counts):
    counts = np.array(counts)
    (n, targets), bounds = counts.shape, np.zeros((3, counts.sum()))
    sets = Sets(0.9, ("a", "b")[:targets], np.zeros(targets), counts, *bounds, np.zeros(n), np.zeros(n, bool))
    wanted = [(i, "ab"[j], piece + 1) for i, j in np.ndindex(counts.shape) for piece in range(counts[i, j])]
    assert list(sets.to_pandas()[["row", "target", "piece"]].itertuples(index=False, name=None)) == wanted


@pytest.mark.parametrize("device", ["cuda:", "cuda:x", "cuda:-1", "cpu:1", "gpu"])
def test_a_misspelled_device_is_refused(device):
    with pytest.raises(Refusal, match="There is no device"):
        Compute.choose(device)


@pytest.mark.slow
def test_a_saved_model_gives_the_same_sets_in_a_process_without_the_pipelines_packages(model, new, tmp_path):
    model.save(tmp_path / "model")
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors"}
    new[0].to_parquet(tmp_path / "X.parquet")
    program = """
import sys
sys.modules.update(dict.fromkeys(["prefect", "duckdb", "great_expectations", "pydantic"]))
import pandas, skerry
skerry.DisjointRegressor.load("model").predict_sets(pandas.read_parquet("X.parquet")).to_pandas().to_parquet("out")
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), model.predict_sets(new[0]).to_pandas())


def test_a_damaged_missing_or_newer_model_is_refused(model, tmp_path):
    with pytest.raises(Refusal, match="no whole Skerry model"):
        DisjointRegressor.load(tmp_path)
    model.save(tmp_path)
    next(tmp_path.glob("*.safetensors")).write_bytes(b"cut short")
    with pytest.raises(Refusal, match="damaged"):
        DisjointRegressor.load(tmp_path)
    path = tmp_path / "model.json"
    path.write_text(path.read_text().replace('"format": 2', '"format": 99'))
    with pytest.raises(Refusal, match="format 99"):
        DisjointRegressor.load(tmp_path)


@pytest.mark.parametrize("objective", ["adaptive", "narrowest"])
@pytest.mark.slow
def test_two_modes_give_two_pieces_near_the_least_width(objective):
    X, y = two_modes(10_000)
    model = DisjointRegressor(preset="fast", objective=objective)
    sets = model.fit(X[:5000], y[:5000], X_cal=X[5000:8000], y_cal=y[5000:8000]).predict_sets(X[8000:])
    assert (sets.pieces == 2).mean() >= 0.97
    assert sets.width().mean() <= 1.1 * 4 * 1.645 * 0.2
    assert sets.contains(y[8000:]).mean() == pytest.approx(0.9, abs=0.025)


def test_members_are_the_same_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr(presets, "MIN_UPDATES", 30)
    monkeypatch.setitem(presets.RECIPES, "default", replace(presets.RECIPES["default"], updates=1))
    one, three = (DisjointRegressor(n_jobs=n).fit(*table(100, 0)).model_.predictor.density.members for n in (1, 3))
    assert len(one.weights.unique(dim=0)) == 4
    assert torch.equal(one.weights, three.weights)


@pytest.mark.slow
def test_the_default_preset_in_full_is_near_the_least_width():
    X, y = two_modes(8000)
    sets = DisjointRegressor().fit(X[:3000], y[:3000]).predict_sets(X[3000:])
    assert sets.width().mean() <= 1.1 * 4 * 1.645 * 0.2
    assert sets.contains(y[3000:]).mean() == pytest.approx(0.9, abs=0.03)


def test_marginal_calibration_holds_the_level_for_each_target_alone(model, new):
    X, y = (part[20:] for part in new)
    covered = copy(model).set_params(calibration="marginal").conformalize(*table(3000, 3)).predict_sets(X).contains(y)
    assert covered.mean(0).min() > 0.875 and covered[:, 0].mean() < 0.925
    assert covered.all(1).mean() < 0.7


class KnownLaw:
    """The density that `two_modes` draws from, with no network."""

    targets = Targets((Target("y"),))

    columns = ("x",)

    def read(self, table):
        return Reading(len(table), (table[0].to_numpy(),))

    def predict(self, reading, chunk, device):
        for start in range(0, len(reading), chunk):
            centre = 2 * torch.tensor(reading.values[0][start : start + chunk]).float()
            mean = centre + torch.tensor([[-3.0], [3.0]])
            mixture = Mixture(mean, torch.full_like(mean, 0.2), torch.full_like(mean, 0.5).log())
            yield Prediction(mixture, Units.of(self.targets, device), *torch.zeros(2, len(centre)))


def test_the_head_and_calibration_work_on_any_density():
    X, y = two_modes(10_000)
    rows, compute = Rows(y[:5000, None], pd.DataFrame(X[:5000])), Compute.choose()
    predictor = Predictor.fit(KnownLaw(), Sample.draw(rows.table, 1, seed=0), "adaptive")
    calibration = Calibration.of(
        Disjoint(predictor, KnownLaw().read(rows.table), compute), rows, predictor.tails, "beta-optim"
    )
    new = KnownLaw().read(pd.DataFrame(X[5000:]))
    (sets,) = Disjoint(predictor, new, compute).sets(calibration.cuts([0.9], None, 5000))
    assert (sets.pieces == 2).all() and sets.width().mean() == pytest.approx(4 * 1.645 * 0.2, rel=0.04)
    assert sets.contains(y[5000:]).mean() == pytest.approx(0.9, abs=0.02)


def test_overlapping_work_leaves_the_callers_torch_threads_alone():
    def in_a_new_thread(work):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()

    before, together = torch.get_num_threads(), threading.Barrier(4)

    def work(_):
        together.wait(60)
        return torch.get_num_threads()

    torch.set_num_threads(3)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda _: Compute.choose("cpu").map(work, [0]), range(4))) == [[1]] * 4
        assert torch.get_num_threads() == in_a_new_thread(torch.get_num_threads) == 3
    finally:
        torch.set_num_threads(before)


def test_coverage_by_stratum_and_its_error_bars():
    medians = np.arange(100.0)[:, None].repeat(2, axis=1)
    covered = np.column_stack([np.arange(100) < 90, np.where(np.arange(100) < 50, np.nan, 1)])
    rows = {(r.scope, r.target, r.stratum): r for r in Outcomes(["a", "b"], 1 - covered, medians, medians).coverage()}
    assert (rows["joint", None, None].n, rows["joint", None, None].picp) == (50, 0.8)
    assert (rows["magnitude", "a", "XL"].picp, rows["target", "b", None].mpiw) == (0.5, 74.5)
    assert worst_fifth(covered[:, :1] > 0, medians[:, :1]) == 0.5
    assert picp(covered[:, 0] > 0) == pytest.approx((0.9, 0.8238, 0.9510), abs=1e-4)
    assert picp(covered[:, 0] > 0, clusters=np.arange(100) // 10)[1] < 0.6  # the misses were all on one day
