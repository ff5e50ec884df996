"""Works the verdict out, once, and publishes it for everything that shows it."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import datetime, timedelta

from skerry.monitoring.alarms import tolerated
from skerry.monitoring.findings import Measured, Standings
from skerry.monitoring.verdict import Circumstances, Verdict, verdict
from skerry.storage.registry import Version
from skerry.storage.store import Store

LATELY = timedelta(hours=23)  # the files of this night and of the day before it, but not of the last night


def conclude(
    store: Store,
    now: datetime,
    run: str,
    replay: Standings | None = None,
    behind: Mapping[str, str] | None = None,
    unread: Mapping[str, str] | None = None,
) -> Verdict:
    """Live coverage is as the last night left it, whatever has been trained since. A backtest gives its `replay`."""
    with store.kept_warm():
        champion = store.models.champion()
        known = replace(_circumstances(store, champion, now, replay), behind=behind or {}, unread=tuple(unread or ()))
    found = verdict(known)
    row = asdict(found) | {"decided_at": now, "run": run, "model_version": champion.model_version, "level": known.level}
    if standing := known.standing:
        newest, window = standing.newest, standing.window
        row |= {"newest_n": newest.records, "newest_picp": newest.share}
        row |= {"n": window.records, "picp": window.share, "picp_low": window.low, "picp_high": window.high}
    content = repr(row | {"decided_at": now.date()})
    if content != store.state.concluded:
        with store.step("verdict", now) as step:
            step.publish("verdicts", [row | {"seq": step.seq}])
            step.state.concluded = content
    return found


def _circumstances(store: Store, champion: Version, now: datetime, replay: Standings | None) -> Circumstances:
    state, settings = store.state, store.settings
    standing, totals = replay or (state.standing, state.totals)
    test, attempt = _test(champion), store.models.last_trained()
    quarantined, unmatched = store.intake.troubles(now - LATELY, now)
    # The last forecasts of a replay reach past its file, and those of series that have gone silent are no news.
    is_outdated = store.schema.framing and (replay or (state.silence and state.silence.is_stale))
    return Circumstances(
        level=standing.level if standing else champion.level,
        tracking=settings.tracking,
        has_ids=store.schema.keyed_by != "row",
        has_time=bool(store.schema.time),
        has_entities=bool(store.schema.entity),
        has_baseline=bool(settings.baseline),
        forecasts=bool(store.schema.framing),
        totals=totals,
        untrue=state.untrue,
        test=test if settings.promised == "joint" else None,
        test_is_short=bool(test and 1 - test.high > tolerated(champion.level, champion.n_calibration)),
        standing=standing,
        until=f"{state.labelled_at:%Y-%m-%d}" if state.labelled_at else "",
        is_replay=replay is not None,
        silence=state.silence,
        widening=None if is_outdated else state.widening,
        alarms=state.alarms,
        successor=champion.model_version if state.crowned > state.monitored else None,
        rejected=attempt.model_version if attempt.seq > state.monitored and attempt.status == "rejected" else None,
        quarantined=quarantined,
        unmatched=unmatched,
        refused=len(store.layout.refused()),
        lost=len(store.lost()),
    )


def _test(version: Version) -> Measured | None:
    if version.picp is None or version.picp_low is None or version.picp_high is None:
        return None
    return Measured(version.picp, version.picp_low, version.picp_high, version.n_test, nights=0)
