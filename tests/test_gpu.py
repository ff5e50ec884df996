"""What only a GPU can show. They need none of the pipeline's packages: `pytest --noconftest tests/test_gpu.py`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from skerry import DisjointRegressor, Forecaster, Refusal
from skerry.density import presets, training
from tests.samples import shops

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def table(n, seed):
    """Text, gaps and a forecast; two modes, counts, and a pile at 0."""
    rng = np.random.default_rng(seed)
    x, town = rng.uniform(1, 5, n), rng.choice(["Ayr", "Oban", "Wick"], n)
    X = pd.DataFrame({"x": x, "town": town, "gaps": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n))})
    y = {
        "modes": 3 * x + rng.choice([0, 12], n) + rng.normal(size=n),
        "counts": rng.poisson(4 * x),
        "pile": (x - 3 + (town == "Oban") + rng.normal(size=n)).clip(0),
    }
    return X.assign(forecast=3 * x + 6 + 0.3 * rng.normal(size=n)), pd.DataFrame(y)


def fit(**params):
    return DisjointRegressor(preset="fast", device="cuda", **params).fit(*table(4000, 0))


def weights(model):
    return model.model_.ensemble.members.weights


@pytest.fixture(scope="module", params=[None, {"modes": "forecast"}], ids=["free", "baseline"])
def model(request):
    return fit(baseline=request.param)


@pytest.mark.parametrize("shape", ["pieces", "interval", "upper"])
def test_a_gpu_and_a_cpu_give_the_same_sets(model, shape, tmp_path):
    X, y = table(20_000, 1)
    X.loc[:500, "x"] = np.nan
    model.save(tmp_path)
    loaded = DisjointRegressor.load(tmp_path)
    cpu, gpu = (loaded.set_params(device=device).predict_sets(X, shape=shape) for device in ("cpu", "cuda"))
    assert np.isclose(cpu.width(), gpu.width(), rtol=1e-3, atol=1e-3).mean() > 0.999
    assert gpu.contains(y).all(1).mean() == pytest.approx(0.9, abs=0.035)


def test_a_gpu_and_a_cpu_give_the_same_quantiles(model, tmp_path):
    X = table(2000, 1)[0]
    model.save(tmp_path)
    on = (DisjointRegressor.load(tmp_path).set_params(device=device) for device in ("cpu", "cuda"))
    cpu, gpu = (one.predict_distribution(X).quantile([0.1, 0.9]) for one in on)
    assert np.isclose(cpu, gpu, rtol=1e-3, atol=1e-3).mean() > 0.999


def test_a_gpu_and_a_cpu_give_the_same_forecasts():
    sales = shops().assign(sales=lambda t: (t["sales"] / 30).round(), kind=lambda t: t["shop"].str[-1])
    model = Forecaster(7, time="day", target="sales", series="shop", known="offer", preset="fast", device="cuda")
    model.fit(sales)
    for of, start in (("curve", "2024-10-01"), ("total", None), ("peak", "2024-01-05")):
        cpu, gpu = (model.set_params(device=device).predict_sets(sales, start, of=of) for device in ("cpu", "cuda"))
        assert np.isclose(cpu.width(), gpu.width(), rtol=1e-2, atol=1).all()


def test_replayed_training_is_plain_training(monkeypatch):
    monkeypatch.setattr(presets, "MIN_UPDATES", 40)
    monkeypatch.setitem(presets.RECIPES, "fast", replace(presets.RECIPES["fast"], updates=1))
    replayed = fit()
    monkeypatch.setattr(training, "replaying", lambda step, _: nullcontext(step))
    assert torch.equal(weights(replayed), weights(fit()))


def test_a_fit_is_the_same_again_and_beside_other_work(model):
    X = table(50_000, 1)[0]
    alone = model.predict_sets(X).width()
    with ThreadPoolExecutor(2) as pool:
        fits = [pool.submit(fit, baseline=model.baseline) for _ in range(2)]
        while not all(future.done() for future in fits):
            np.testing.assert_array_equal(model.predict_sets(X).width(), alone)
    assert all(torch.equal(weights(future.result()), weights(model)) for future in fits)


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(Refusal, match="numbered from 0"):
        DisjointRegressor(device=f"cuda:{torch.cuda.device_count()}").fit(*table(200, 0))


def test_a_wide_table_is_scored_in_the_memory_that_is_free():
    X = np.random.default_rng(0).normal(size=(300_000, 400)).astype(np.float32)
    model = DisjointRegressor(preset="fast", device="cuda").fit(X[:2000], X[:2000, :2].sum(1))
    free = 2**30
    torch.cuda.empty_cache()
    taken = torch.empty(torch.cuda.mem_get_info()[0] - free, dtype=torch.uint8, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    try:
        assert len(model.predict_sets(X)) == len(X)
        assert torch.cuda.max_memory_allocated() - taken.numel() < free
    finally:
        del taken
        torch.cuda.empty_cache()
