"""The report, its artifacts and `sets.plot()`."""

import base64
import html
import io
import re
import shutil
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from skerry import BetaOptim
from skerry.errors import Refusal
from skerry.plots.layout import distinct
from skerry.report.evidence import Evidence
from skerry.report.page import build
from skerry.storage.layout import Layout
from skerry.storage.store import opened
from tests.conftest import invoke
from tests.samples import TARGETS, query, shop

TARGET, FEATURE, SEGMENT = '$x$ "a" <b>%/|', "{{ 7*7 }} [p](q) $\\z$ 雨", "<script>&'$y$"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def words(report):
    """The text of the page, as a reader sees it."""
    body = report.path.read_text("utf-8").partition("<main>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body.replace("</td>", " "))).split())


def drawn(text):
    """Every piece of text in the pictures of a page or an artifact."""
    pictures = (ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r"base64,([\w+/=]+)", text))
    return {element.text for svg in pictures for element in svg.iter("{http://www.w3.org/2000/svg}text")}


def publish(workspace, table, rows):
    with opened(workspace) as store, store.step("test", datetime.now(UTC)) as step:
        step.publish(table, [row | {"seq": step.seq, "model_version": 1} for row in rows])


def test_a_training_report_needs_no_store_and_agrees_with_the_tables(cli, workspace):
    (workspace / "store.duckdb").unlink()
    first, report = next((workspace / "reports").iterdir()), build(Layout(workspace))
    model = query(workspace, "FROM models").iloc[0]
    assert words(report).startswith("The promise is not tested on live labels yet Verdict untested.")
    assert f"Coverage {model.picp:.1%} at a level of 90%" in words(report)
    assert f"among {model.n_test} test records" in words(report)
    assert set(report.artifacts) == {"coverage", "promotion", "validation"}
    assert {"Bonferroni's β", "one plain interval", "North", *TARGETS} <= drawn(report.artifacts["coverage"])
    assert sorted((workspace / "reports").iterdir()) == [first, report.path]
    assert cli("report").out.strip() == str(report.path)

    evidence = Evidence.load(workspace / "models" / "v0001")
    assert {at: share for at, share, *_ in evidence.by_level}[0.9] == pytest.approx(model.picp)
    own, plain = evidence.comparison.widths["sales"]
    assert own < 0.5 * plain  # the two modes are 12 apart
    (workspace / "models" / "v0001" / "evidence.json").write_text("{")
    assert "plain interval" not in words(build(Layout(workspace)))


def test_only_the_furthest_of_400_features_are_drawn(workspace):
    check = {"checked_at": datetime.now(UTC), "threshold": 0.5, "action": "no new labels"}
    signals = [check | {"signal": f"feature:f{j}", "statistic": j / 400, "alarm": j > 200} for j in range(400)]
    publish(workspace, "drift", signals)
    report = build(Layout(workspace))
    assert {name for name in drawn(report.artifacts["drift"]) if name[0] == "f"} == {f"f{j}" for j in range(385, 400)}
    for said in ("199 of 400 features", "most of all f399."):
        assert said in words(report)


def test_a_workspace_with_no_model_has_a_report(workspace):
    models = workspace / "tables" / "models" / "models.parquet"
    pd.read_parquet(models)[:0].to_parquet(models)
    for path in workspace.glob("tables/verdicts/*.parquet"):
        pd.read_parquet(path)[:0].to_parquet(path)
    report = build(Layout(workspace))
    assert words(report).startswith("There is no model yet Verdict untested. There is no model yet.")
    assert "What to do Run skerry train." in words(report)
    assert "promotion" not in report.artifacts


@pytest.fixture(scope="module")
def replayed(prefect_server, tmp_path_factory):
    """A backtest with awkward names and one broken row, whose sales jump when the warm-up ends."""
    folder, rows = tmp_path_factory.mktemp("replayed"), shop(0, 600)
    rows["when"] = np.repeat(["2024-01-01", "2024-01-03", "2024-01-04", "2024-01-05"], [450, 50, 50, 50])
    rows.loc[450:, "sales"] += 6
    rows.loc[3, "order"] = None
    rows["region"] = rows["region"].replace("East", SEGMENT)
    rows.rename(columns={"sales": TARGET, "price": FEATURE}).to_csv(folder / "a_[b]*.csv", index=False)
    options = ["--target", TARGET, "--id", "order", "--time", "when", "--segment", "region", "--preset", "fast"]
    timing = ["--warmup", "2d", "--label-delay", "1d"]
    assert invoke("backtest", folder / "a_[b]*.csv", *options, *timing, "--workspace", folder / "w [1]") == 0
    return Layout(folder / "w [1]")


def test_a_backtest_that_misses_says_so_and_names_stay_text(replayed):
    report = build(replayed)
    ((n, share),) = query(
        replayed.root, "SELECT sum(n), sum(covered) / sum(n) FROM backtest WHERE policy = 'nightly'"
    ).values
    assert report.path.name.endswith("backtest.html")
    assert words(report).startswith("The promise is not being kept Verdict broken")
    assert f"Coverage {share:.1%} at a level" in words(report) and "Do not rely on these settings" in words(report)
    assert "backtest report, as of 2024-01-07" in report.path.read_text("utf-8")
    assert f"among {n:.0f} records of the replay" in words(report)
    assert all(text in words(report) for text in (TARGET, SEGMENT, "a_[b]*.csv", "Quarantined because"))
    assert {TARGET, SEGMENT, "live outcomes"} <= drawn(report.path.read_text("utf-8"))
    markdown = re.sub(r"!\[.*|`skerry .*?`", "", "\n".join(report.artifacts.values()))
    assert not re.search(r"[<>$\[\]]", markdown)
    assert TARGET in html.unescape(markdown)


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
def test_a_browser_finds_no_error_and_asks_for_nothing(replayed):
    from playwright.sync_api import sync_playwright

    address, problems, requests = build(replayed, "night").path.as_uri(), [], []
    with sync_playwright() as playwright:
        # The policy would hide a request that the page should never have tried to make.
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(bypass_csp=True, offline=True)
        page.on("console", problems.append)
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= 5 and min(widths) > 0
        assert page.locator("script, b").count() == 0 and TARGET in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.set_viewport_size({"width": 360, "height": 800})
        page.wait_for_function("[...document.images].every(image => image.complete && image.naturalWidth < 400)")
        assert page.evaluate("[...document.querySelectorAll('html, .wide')].every(e => e.scrollWidth <= e.clientWidth)")
    assert not problems
    assert len([url for url in requests if not url.startswith("data:")]) == 1


def test_long_names_stay_apart_and_large_numbers_whole():
    names = [f"Distribution centre {place} (wholesale)" for place in ("North 1", "North 2", "South", "East")]
    names += ["a" * 30 + middle + "z" * 30 for middle in ("1" + "m" * 30 + "1", "1" + "m" * 30 + "2", "2")]
    short = distinct(names, 18)
    assert len(set(short)) == len(names) and max(map(len, short)) <= 19 and "North 2" in short[1]
    assert distinct(["same", "same"], 18) == ["same", "same"]
    y = pd.DataFrame({"price": np.random.default_rng(0).normal(2.5e6, 1e5, 200)})
    figure = BetaOptim().fit(y, 0 * y + 2.5e6).predict_sets(0 * y + 2.5e6).plot(y, rows=[0])
    figure.draw_without_rendering()
    axis = figure.axes[0].xaxis
    assert not axis.get_offset_text().get_text() and "2.5M" in [label.get_text() for label in axis.get_ticklabels()]


def sets_for(names):
    y = pd.DataFrame(np.random.default_rng(0).normal(size=(200, len(names))), columns=names)
    return BetaOptim().fit(y, 0 * y).predict_sets(0 * y), y


def test_ordered_targets_are_drawn_as_a_band_round_the_curve():
    sets, y = sets_for([f"load_{j:02d}" for j in range(48)])
    y.iloc[7, 5] = 50.0
    (ax,) = sets.plot(y, rows=[7]).axes
    actual, misses = (line.get_ydata() for line in ax.lines)
    np.testing.assert_array_equal(actual, y.iloc[7])
    np.testing.assert_array_equal(np.isnan(misses), sets.contains(y)[7])
    assert len(ax.collections[0].get_paths()) == 48
    assert len(sets.plot(ordered=False).axes) == 4 * 3


@pytest.mark.filterwarnings("ignore:Glyph")
def test_plot_takes_any_name_and_refuses_what_it_cannot_draw():
    sets, y = sets_for([TARGET, FEATURE, "line\nbreak\x01"])
    sets.plot(y).savefig(out := io.BytesIO(), format="svg")
    assert ElementTree.fromstring(out.getvalue()).tag.endswith("svg")
    for options in ({"rows": []}, {"rows": [200]}, {"targets": ["absent"]}):
        with pytest.raises(Refusal):
            sets.plot(**options)
