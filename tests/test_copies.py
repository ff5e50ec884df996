"""Copies count once and never straddle the split, and no role is empty where the rows allow."""

from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from skerry import BetaOptim, DisjointRegressor, Refusal
from skerry.conformal.copies.dropping import apart, without_copies
from skerry.conformal.rows import Rows
from skerry.estimator.model import Model
from skerry.sources.describing import describe
from skerry.storage.creation import prepared
from skerry.storage.layout import Layout
from skerry.storage.registry import Version
from skerry.storage.state import Split
from skerry.storage.store import opened
from skerry.tasks.calibrate import calibrate
from skerry.tasks.gate import gate
from skerry.tasks.ingest import ingest
from skerry.tasks.split import split
from skerry.tasks.store import store_file
from skerry.tasks.validate import validate

WS = Path("workspace")
NOW = datetime(2026, 1, 1, tzinfo=UTC)
ROLES = ("train", "calibration", "test")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def measured(n=600, features=6, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, features))).add_prefix("f")
    return table.assign(y=2 * table["f0"] + rng.normal(size=n))


def categories(label, n=3000, levels=(4, 3), seed=0):
    """`label` makes y from a generator and each row's mean."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({f"c{j}": rng.integers(count, size=n) for j, count in enumerate(levels)})
    mean = 1 + table.to_numpy() @ rng.uniform(0.5, 2, len(levels))
    return table.assign(y=label(rng, mean))


def grid(label, runs, seed=0):
    points = pd.MultiIndex.from_product([range(10), np.geomspace(1, 50, 8), range(6)], names=list("abc"))
    table = pd.concat([points.to_frame(index=False)] * runs, ignore_index=True)
    return table.assign(y=label(np.random.default_rng(seed), table.sum(axis=1).to_numpy()))


def continuous(rng, mean):
    return rng.normal(mean)


def counts(rng, mean):
    return rng.poisson(mean)


def mostly_zero(rng, mean):
    return rng.gamma(4, mean) * (rng.random(len(mean)) < 0.3)


def sales(seed, products=50, n=3000):
    """From a price list, with a discount now and then, and a few products that sell most."""
    rng = np.random.default_rng(seed)
    popularity = 1 / np.arange(1, products + 1)
    product = rng.choice(products, n, p=popularity / popularity.sum())
    price = rng.lognormal(3, 1, products)[product] * rng.choice([1, 0.8], n, p=[0.9, 0.1])
    return pd.DataFrame({"product": product, "store": rng.integers(4, size=n), "y": price.round(2)})


def as_rows(table):
    return Rows(table[["y"]].to_numpy(float), table.drop(columns="y"))


def copied(table, times=5):
    """The index says which observation each row is."""
    return table.loc[table.index.repeat(times)]


SEPARATE = {
    "counts": lambda seed: categories(counts, seed=seed),
    "counts, many cells": lambda seed: categories(counts, levels=(9, 8, 7, 6), seed=seed),
    "counts, flags": lambda seed: categories(counts, levels=(2,) * 16, seed=seed),
    "logs of counts": lambda seed: categories(lambda r, m: np.log1p(r.poisson(9 * m)), seed=seed),
    "counts times prices": lambda seed: categories(lambda r, m: r.poisson(6, len(m)) * m, seed=seed),
    "many prices": lambda seed: categories(lambda r, m: r.poisson(2, len(m)) * m, levels=(25, 20), seed=seed),
    "one decimal": lambda seed: categories(lambda r, m: r.normal(m).round(1), seed=seed),
    "three decimals": lambda seed: categories(lambda r, m: r.normal(m).round(3), seed=seed),
    "mostly zero": lambda seed: categories(mostly_zero, seed=seed),
    "closed shops": lambda seed: categories(continuous, seed=seed).eval("y = y * (c0 > 0)"),
    "a price list": lambda seed: categories(lambda _, m: m, levels=(5, 5, 5), seed=seed),
    "discounts": sales,
    "discounts, many products": lambda seed: sales(seed, 300, 2000),
    "discounts, an order number": lambda seed: sales(seed).assign(order=range(3000)),
    "shops' traits": lambda seed: categories(mostly_zero, levels=(500,), seed=seed).eval("a = sin(c0)\nb = cos(c0)"),
    "an id": lambda seed: categories(counts, seed=seed).assign(id=range(3000)),
    "a measurement": lambda seed: categories(counts, seed=seed).assign(x=measured(3000)["f0"]),
    "grid, counts": lambda seed: grid(counts, 2, seed),
    "grid, rounded": lambda seed: grid(lambda r, m: r.normal(m, 0.1).round(1), 3, seed),
    "grid, continuous": lambda seed: grid(continuous, 5, seed),
}
DETAILED = {
    "measurements": measured,
    "few rows": lambda: measured(60),
    "very few rows": lambda: measured(12),
    "one feature": lambda: measured(features=1),
    "one feature, grades": lambda: measured(features=1).assign(y=lambda t: t["y"].round()),
    "grades": lambda: measured().round(2).assign(y=lambda t: t["y"].round()),
    "days": lambda: measured()[["y"]].assign(day=pd.date_range("2020", periods=600)),
    "categories": lambda: categories(continuous, 600),
    "grid": lambda: grid(continuous, 2),
}
FAN_OUTS = {
    "even": copied,
    "uneven": lambda table: copied(table, np.random.default_rng(0).geometric(0.3, len(table))),
    "some": lambda table: copied(table, np.where(table.index % 4, 1, 4)),
    "id": lambda table: copied(table).assign(id=range(5 * len(table))),
    "join": lambda table: copied(table).assign(tag=list("abcde") * len(table)),
}


@pytest.mark.parametrize("name", SEPARATE)
def test_rows_that_are_equal_by_chance_all_stay(name):
    for seed in range(10):
        rows = as_rows(SEPARATE[name](seed))
        assert without_copies(rows) is rows


@pytest.mark.parametrize("fan_out", FAN_OUTS)
@pytest.mark.parametrize("name", DETAILED)
def test_one_row_of_each_observation_stays(name, fan_out):
    table = DETAILED[name]()
    assert without_copies(as_rows(FAN_OUTS[fan_out](table))).table.index.tolist() == table.index.tolist()


def test_the_copies_that_stay_have_every_value_of_a_joined_column():
    joined = FAN_OUTS["join"](measured()).assign(amount=np.random.default_rng(1).random(3000))
    joined.insert(0, "id", [f"row {i}" for i in range(3000)])
    kept = without_copies(as_rows(joined)).table
    assert len(kept) == 600 and kept["tag"].value_counts().between(90, 150).sum() == 5


def test_exact_copies_are_no_evidence_that_rows_which_tie_by_chance_are_copies():
    table = grid(lambda rng, _: rng.normal(size=480), 1).eval("y = 9 * a + b + y / 20").round(2)
    assert len(without_copies(as_rows(FAN_OUTS["uneven"](table)))) == 480


@pytest.mark.parametrize("label", [mostly_zero, counts])
def test_plain_rows_keep_their_share_of_a_copied_table(label):
    table = categories(label, 1000)
    assert sorted(without_copies(as_rows(copied(table))).y[:, 0]) == sorted(table["y"])


def test_calibration_rows_share_no_observation_with_training():
    table = measured()
    training, calibration = apart(as_rows(table[:400]), as_rows(copied(table[350:])))
    assert (len(training), calibration.table.index.tolist()) == (400, list(range(400, 600)))
    shuffled = copied(table).sample(frac=1, random_state=0)
    training, calibration = apart(as_rows(shuffled[:2400]), as_rows(shuffled[2400:]))
    assert sorted([*training.table.index, *calibration.table.index]) == list(range(600))
    assert 90 < len(calibration) < 150


def test_a_copied_table_gives_the_model_of_its_distinct_rows():
    table, new = measured(200), measured(100, seed=1)

    def fitted(rows):
        return DisjointRegressor(preset="fast").fit(rows.drop(columns="y"), rows["y"])

    model = fitted(copied(table))
    pd.testing.assert_frame_equal(model.predict_sets(new).to_pandas(), fitted(table).predict_sets(new).to_pandas())
    assert len(model.conformalize(copied(new), copied(new)["y"]).model_.calibration.depths) == 100


def store(table, mode=None, **options):
    path = Path("file.csv")
    table.to_csv(path, index=False)
    with prepared(Layout(WS), {"target": "y"} | options, lambda chosen: describe(path, chosen)) as made:
        return store_file(made, validate(made, ingest(made, path)), NOW, mode)


def roles():
    """Each role's labels, which tell the observations apart."""
    with opened(WS) as stored:
        split(stored, NOW)
        return [stored.labelled.rows(role).y[:, 0].tolist() for role in ROLES]


def as_if_trained(saved=None):
    """List a champion, and give its training labels. A `saved` split is taken as it is, with no search for copies."""
    with opened(WS) as stored, stored.step("register", NOW) as step:
        step.state.split = saved or step.state.split
        version = dict.fromkeys(field.name for field in fields(Version))
        version.update(model_version=1, status="champion", pinned=False, reason="", seq=step.seq)
        version.update(created_at=NOW, trained_at=NOW)
        step.db.from_arrow(pa.Table.from_pylist([version])).insert_into("models")
        return set(stored.labelled.rows("train").y[:, 0])


def with_ids(table, start=0):
    return table.assign(id=range(start, start + len(table)))


@pytest.mark.parametrize("options", [{"id": "id"}, {"ignore": "id"}, {}, {"entity": "id"}, {"entity": "shop"}])
def test_each_stored_observation_has_one_role(options):
    store(with_ids(copied(measured().assign(shop=np.arange(600) % 100))), **options)
    labels = np.concatenate(roles())
    assert len(labels) == len(set(labels)) == 600


def test_copies_that_come_later_change_no_role_even_when_the_originals_change():
    table = measured()
    store(with_ids(table), id="id")
    before = roles()
    as_if_trained()
    store(with_ids(copied(table, 2), 1000))
    assert roles() == before
    store(with_ids(measured(seed=1)))
    assert all(set(old) <= set(new) for old, new in zip(before, roles(), strict=True))


def test_a_few_copies_that_straddled_a_saved_split_stay_in_training():
    store(with_ids(copied(measured(), np.where(np.arange(600) % 10, 1, 3))), id="id")
    trained = as_if_trained(Split(salt="0:", period=None))
    training, calibration, test = roles()
    assert set(training) == trained and calibration and test and not trained & {*calibration, *test}


def test_a_champion_that_trained_on_most_held_out_rows_is_neither_calibrated_nor_compared():
    store(with_ids(copied(measured())), id="id")
    as_if_trained(Split(salt="0:", period=None))
    found = roles()
    np.testing.assert_allclose([len(labels) for labels in found], [420, 120, 60], atol=30)
    assert roles() == found
    model = Model(*[None] * 5)
    with opened(WS) as stored:
        assert gate(stored, [model], "retrained").wins
        with pytest.raises(Refusal, match="skerry train"):
            calibrate(stored, model)


def five_days():
    return measured(1440).assign(at=pd.date_range("2026-03-01", periods=1440, freq="5min"))


def test_exact_repeats_do_not_stop_the_time_from_being_the_id():
    done = store(copied(five_days()), time="at")
    assert (done.stored, done.repeats) == (1440, 5760)
    assert store(five_days()[:3][["at", "y"]].assign(y=1)).unmatched == 0


def test_a_short_history_is_split_by_hours():
    store(five_days(), time="at")
    sizes = [len(labels) for labels in roles()]
    assert all(size % 12 == 0 for size in sizes)
    np.testing.assert_allclose(sizes, [1008, 288, 144], atol=120)


def test_a_saved_period_that_is_too_long_is_mended_and_holds_out_no_trained_row():
    store(five_days(), time="at")
    trained = as_if_trained(Split(salt="0:", period=86_400))
    training, calibration, test = found = roles()
    assert set(training) == trained and calibration and test and roles() == found
    with opened(WS) as stored:
        assert stored.state.split.period == 3600


@pytest.mark.parametrize(
    ("n", "options"), [(200, {"entity": "shop"}), (200, {"entity": "few", "level": 0.5}), (20, {})]
)
@pytest.mark.slow
def test_no_role_is_empty_in_a_small_table(n, options):
    table = measured(n)
    store(table.assign(shop=table.index % 18, few=table.index % 3), **options)
    for seed in range(8):
        with opened(WS) as stored:
            with stored.step("forget", NOW) as step:
                step.state.split = None
            stored.settings = stored.settings.model_copy(update={"seed": seed})
            split(stored, NOW)
            assert all(stored.labelled.count(role) for role in ROLES)


def test_a_saved_split_with_no_test_rows_takes_them_from_calibration():
    store(measured().assign(shop=np.arange(600) % 60), entity="shop")
    trained = as_if_trained(Split(salt="0:", period=None, calibration_from=0.6, test_from=1))
    training, _, test = roles()
    assert set(training) == trained and len(test) == 10


def test_beta_optim_counts_each_observation_once():
    table = FAN_OUTS["uneven"](measured(100))
    assert len(BetaOptim().fit(table["y"], 2 * table["f0"]).calibrated_.scores) == 100


def test_the_summary_counts_the_copies(cli):
    with_ids(copied(measured(200))).to_csv("joined.csv", index=False)
    assert "800 more records are copies" in cli("run", "joined.csv", "--target=y", "--id=id", "--preset=fast").out
