"""Each night of each situation: its sets, its verdict and advice, and that every place shows the same."""

import html
import json
import re
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from benchmarks.situations import DAY_0, SITUATIONS, play
from skerry import Workspace
from skerry.flows import ending, tasks
from skerry.report import plots
from skerry.tasks.report import report
from tests.commands import without_engine
from tests.conftest import invoke

TODAY = datetime.now(UTC)
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("timed", [False, True], ids=["no time", "time"])]


@pytest.fixture
def nights(timed, tmp_path, monkeypatch, capsys):
    """Prefect's bookkeeping and the pictures would take most of the time. `test_serve.py` has a night with both."""
    without_engine(monkeypatch.setattr)
    monkeypatch.setattr(tasks, "report", report)
    monkeypatch.setattr(plots, "pictures", lambda _: defaultdict(lambda: {"wide": "", "narrow": ""}))
    workspace = Workspace(tmp_path / "workspace")

    def shown_alike(done):
        found = done.verdict
        capsys.readouterr()
        assert invoke("status", "--format", "json", "--workspace", workspace.layout.root) == 0
        row = workspace.sql("FROM verdicts ORDER BY seq").iloc[-1]
        for other in (json.loads(capsys.readouterr().out), row, vars(workspace.status())):
            assert (other["verdict"], tuple(other["reasons"]), tuple(other["advice"])) == tuple(vars(found).values())
        artifacts = [call.args[0] for call in ending.create_markdown_artifact.call_args_list]
        coverage = next(text for text in reversed(artifacts) if text.startswith("## The") or text.startswith("## Lab"))
        for text in (done.summary, done.report.read_text(), artifacts[-1], coverage):
            words = " ".join(html.unescape(re.sub(r"<[^>]*>|`", "", text)).split())
            assert re.search(rf"Verdict[:.*]* {found.verdict}", words)
            assert all(part.replace("`", "") in words for part in (*found.reasons, *found.advice))
        assert bool(found.advice) or found.verdict == "kept"
        if row["newest_picp"] < 0.7 and row["newest_n"] >= 30:
            assert found.verdict == "broken" if row["newest_n"] >= 100 else found.verdict != "kept"

    def run(name, level=0.9, **changes):
        found = {}
        for night in play(replace(SITUATIONS[name], **changes), workspace.layout.root, level=level, timed=timed):
            done = night["done"]
            shown_alike(done)
            alarms = {signal.signal for signal in done.watch.signals if signal.alarm}
            found[night["night"]] = mock.Mock(**night, **vars(done.verdict), alarms=alarms)
        return found

    run.workspace, run.shown_alike = workspace, shown_alike
    return run


def test_late_labels_change_nothing(nights):
    found = nights("late labels", nights=8, delay=2, days_apart=7)
    assert [night.verdict for night in found.values()][:2] == ["untested"] * 2 and found[8].verdict == "kept"
    assert all(0.86 < night.coverage < 0.95 and night.width < 1.2 for night in found.values())
    assert all(night.alarms <= {"age"} and not night.done.alarms for night in found.values())


def test_a_lasting_shift_is_named_and_mended_at_once(nights):
    found = nights("a shift and more noise", nights=8, labels=300)
    assert found[3].verdict == "kept" and found[4].verdict == "broken"
    assert found[4].alarms == {"coverage", "target:y"} and "too narrow or off centre" in found[4].advice[0]
    assert all(abs(found[night].coverage - 0.9) < 0.03 and found[night].width < 1.3 for night in (7, 8))
    assert "The newest labels are covered" in found[8].advice[0]
    stated = "SELECT sum(probability) / count(DISTINCT record_id) FROM intervals WHERE record_id LIKE '5-%'"
    assert nights.workspace.sql(stated).iloc[0, 0] == pytest.approx(found[5].coverage, abs=0.04)

    # Whatever is trained or rebuilt afterwards, the live verdict stands.
    assert nights.workspace.train().verdict.verdict == nights.workspace.status().verdict == "broken"
    assert "The promise is not being kept" in nights.workspace.report(rebuild=True).read_text()


def test_one_bad_night_leaves_no_trace_in_later_sets(nights):
    found = nights("one bad night", nights=6, labels=300)
    assert [night.verdict for night in found.values()] == ["untested", "kept", "kept", "broken", "broken", "broken"]
    assert all(abs(found[night].coverage - 0.9) < 0.04 and found[night].width < 1.2 for night in (5, 6))
    assert not found[6].alarms


def test_corrected_labels_undo_what_the_wrong_ones_caused(nights, timed):
    found = nights("a wrong unit", nights=8, end=6, corrected=7, history=1500, days_apart=3)
    assert found[4].verdict == "broken" and "units" in " ".join(found[4].advice)
    assert any("times as wide as usual" in reason for reason in found[5].reasons)
    usual = np.mean([found[night].width for night in (1, 2, 3)])
    assert all(found[night].width < 1.2 * usual and found[night].coverage > 0.86 for night in (7, 8))
    models = nights.workspace.models().set_index("status")
    if any(found[night].done.trained for night in (4, 5, 6)):
        assert "corrected" in models.loc["champion", "reason"]
    else:
        assert timed  # the wrong days have no calibration rows, so nothing learned them


def test_a_new_noisier_segment_holds_its_level(nights):
    found = nights("a new segment", nights=7, labels=600)
    assert found[4].verdict == "broken" and any("segment new" in reason for reason in found[4].reasons)
    assert all(found[night].coverage > 0.86 and found[night].width < 1.6 for night in (4, 5, 6, 7))
    others = (
        "SELECT avg(width) FROM predictions JOIN records USING (record_id) WHERE segment <> 'new' GROUP BY batch_id"
    )
    assert nights.workspace.sql(others).max().item() < 1.2 * 3.29


def test_a_new_regime_is_learned_from_its_own_rows(nights):
    found = nights("a new regime", nights=15)
    learned = next(night for night in found.values() if night.done.trained)
    version = learned.done.trained.version
    assert version.status == "champion" and version.n_train < 400 and version.reason.count("since the break") == 2
    assert "alarm on coverage" in " ".join(learned.reasons) and "Version 2 has taken over" in " ".join(learned.reasons)
    assert "No alarm is on" not in learned.done.report.read_text()
    assert found[4].verdict == "broken" and found[15].width < 1.4 and found[15].coverage > 0.85


def test_a_young_workspace_whose_labels_all_miss_says_so_at_once(nights):
    found = nights("all missed when young", nights=3)
    assert found[2].verdict == "broken" and "coverage" in found[2].alarms and "0.0% of 400" in found[2].reasons[0]
    assert abs(found[2].coverage - 0.9) < 0.045  # three standard errors of one night's labels


def test_labels_that_stop_are_stale(nights):
    found = nights("labels stop", nights=7, silent_from=4, days_apart=3)
    assert [found[night].verdict for night in (6, 7)] == ["kept", "stale"] and "labels" in found[7].alarms
    assert "Check that labels reach the inbox" in found[7].advice[0]


def test_curves_with_one_record_a_zone_a_night_stay_near_the_frozen_ones(nights, timed):
    rng, days, hours = np.random.default_rng(0), 212, [f"hour_{hour}" for hour in range(8)]
    day, zone = np.divmod(np.arange(3 * days), 3)
    size = np.array([2000, 10_000, 20_000])[zone]
    load = size[:, None] * (1 + 0.05 * rng.normal(size=(days, 1))[day] + 0.01 * rng.normal(size=(3 * days, 8)))
    load[day == 203] *= 1.25  # a heat wave
    first = datetime.now(UTC) - timedelta(199)
    table = pd.DataFrame({"id": range(3 * days), "zone": np.array(list("abc"))[zone]})
    features = table.assign(day=DAY_0 + pd.to_timedelta(day, "D")) if timed else table
    labels = pd.DataFrame(load.round(1), columns=hours).assign(id=table["id"])
    workspace = nights.workspace
    workspace.run(
        features[day < 200].merge(labels),
        target="hour_*",
        id="id",
        time="day" if timed else None,
        segment="zone",
        preset="fast",
    )
    for night in range(200, days):
        features[day == night].to_csv(workspace.layout.inbox / "records.csv", index=False)
        labels[day == night - 1].to_csv(workspace.layout.inbox / "labels.csv", index=False)
        nights.shown_alike(workspace.nightly(first + timedelta(night)))
    widths = workspace.sql("SELECT avg(width) AS width FROM predictions GROUP BY batch_id ORDER BY batch_id")["width"]
    assert widths.max() < 1.5 * widths[0]
    last = workspace.sql("FROM verdicts ORDER BY seq").iloc[-1]  # a night's three records tend to miss together
    assert last["verdict"] == "inconclusive" or (last["verdict"] == "broken" and last["picp"] < 0.8)


def jobs(night, n, timed, shift=0.0):
    """Each takes about three days."""
    rng = np.random.default_rng(night)
    x = rng.uniform(0, 1, n)
    table = pd.DataFrame(
        {"id": [f"{night}-{i}" for i in range(n)], "x": x, "days": 2 + 2 * x + shift + rng.normal(0, 0.6, n)}
    )
    day = DAY_0 + pd.to_timedelta(night or -rng.integers(0, 100, n), "D")
    return table.assign(night=night, **{"day": day} if timed else {})


def run_jobs(nights, timed, sent, shifts):
    """`sent` picks each night's labels from all jobs so far. Gives each night's true coverage, width and verdict."""
    workspace, made, found = nights.workspace, [], {}
    workspace.run(
        jobs(0, 3000, timed).drop(columns="night"), target="days", id="id", time="day" if timed else None, preset="fast"
    )
    for night, shift in enumerate(shifts, start=1):
        made.append(jobs(night, 400, timed, shift))
        made[-1].drop(columns=["days", "night"]).to_csv(workspace.layout.inbox / "records.csv", index=False)
        if len(labels := sent(pd.concat(made), night)):
            labels[["id", "days"]].to_csv(workspace.layout.inbox / "labels.csv", index=False)
        nights.shown_alike(done := workspace.nightly(TODAY + timedelta(night)))
        sets = workspace.sql("SELECT record_id AS id, hull_lower, hull_upper, width FROM predictions").merge(made[-1])
        covered = sets["days"].between(sets["hull_lower"], sets["hull_upper"]).mean()
        found[night] = covered, sets["width"].mean(), done
    return found


def test_durations_whose_short_labels_come_first_spoil_nothing(nights, timed):
    found = run_jobs(
        nights, timed, lambda all_, night: all_[all_["night"] + np.ceil(all_["days"]).clip(1) == night], [0] * 8
    )
    assert all(covered > 0.85 and width < 2.3 and not done.trained for covered, width, done in found.values())
    assert "may not be typical" in " ".join(found[4][2].verdict.reasons) or found[4][2].verdict.verdict == "broken"
    assert "kept" not in [found[night][2].verdict.verdict for night in (2, 3, 4)]


def test_a_backlog_of_older_labels_does_not_undo_a_correction(nights, timed):
    def sent(all_, night):
        return all_[all_["night"].isin([1, 2]) if night == 5 else (all_["night"] == night - 1) & (night > 3)]

    nights.workspace.layout.root.mkdir()
    nights.workspace.layout.settings_file.write_text("cooldown_days = 30")
    found = run_jobs(nights, timed, sent, [0, 0, 4, 4, 4])
    assert all(found[night][0] > 0.85 and found[night][1] < 2.3 for night in (4, 5))
