"""The verdict: one word for a workspace, with its reasons and advice. Everything that shows it shows these."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from skerry.monitoring.findings import Measured, Silence, Standing, Widening, least_kept
from skerry.monitoring.retraining import Signal

Word = Literal["broken", "too_wide", "stale", "inconclusive", "untested", "kept"]
ALARMING = ("broken", "too_wide", "stale")
MOST_NAMED = 4  # alarms in one sentence
MENDED = "Treat those nights' sets as too narrow. The newest labels are covered, so this clears within 30 days."


@dataclass(frozen=True)
class Verdict:
    verdict: Word
    reasons: tuple[str, ...]
    advice: tuple[str, ...]  # empty if there is nothing to do


@dataclass(frozen=True)
class Circumstances:
    level: float
    tracking: bool
    has_ids: bool
    has_time: bool
    has_entities: bool = False
    has_baseline: bool = False
    forecasts: bool = False
    totals: Mapping[str, Standing] = field(default_factory=dict)  # of forecasts, by statistic
    untrue: str = ""  # a quantile or a chance that is clearly off
    test: Measured | None = None  # the champion's
    test_is_short: bool = False  # by more than chance
    standing: Standing | None = None
    until: str = ""  # the day of its newest labels
    is_replay: bool = False  # whether it is that of a whole backtest
    silence: Silence | None = None
    widening: Widening | None = None
    alarms: Sequence[Signal] = ()  # of the last night
    successor: int | None = None  # the version that has taken over since those
    rejected: int | None = None  # or that has tried to
    quarantined: int = 0  # rows, in the last day's files
    unmatched: int = 0  # labelled rows, likewise
    refused: int = 0  # files
    lost: int = 0  # published files
    unread: Sequence[str] = ()  # sources whose new rows were refused
    behind: Mapping[str, str] = field(default_factory=dict)  # destinations, each with the cause


Said = tuple[Word | None, str, str]
"""What one finding makes the verdict, if anything; the reason; and the advice. The last two may be empty."""


def verdict(known: Circumstances) -> Verdict:
    """The findings come in the order of their weight, and the first with a word gives it."""
    said = [
        *_shortfalls(known),
        *(said for said in _totals(known) if said[0]),
        *_excesses(known),
        *_silence(known),
        *_coverage(known),
        *(said for said in _totals(known) if not said[0]),
        *_questions(known),
        *_alarms(known),
        *_remotes(known),
        *_files(known),
    ]
    words, reasons, advice = (tuple(dict.fromkeys(filter(None, column))) for column in zip(*said, strict=True))
    return Verdict(words[0] if words else "kept", reasons, advice)


def _shortfalls(known: Circumstances) -> Iterator[Said]:
    for one in known.standing.short if known.standing else ():
        advice = _remedy(one, known) or (
            "Treat the sets that are out as too narrow or off centre, and check the newest labels' units. "
            "New sets are corrected by those labels."
        )
        yield "broken", f"{_measured(one, known)}: clearly under the level of {_level(known)}.", advice


def _totals(known: Circumstances) -> Iterator[Said]:
    for name, standing in known.totals.items():
        one = standing.short[0] if standing.short else standing.window
        reason = f"For {name}s alone, c{_measured(one, known)[1:]}"
        if standing.short:
            advice = _remedy(one, known) or f"Treat the {name}s that are out as too narrow. New ones are corrected."
            yield "broken", f"{reason}: clearly under the level of {_level(known)}.", advice
        else:
            yield None, f"{reason}.", ""


def _remedy(one: Measured, known: Circumstances) -> str | None:
    """For a shortfall, clear or not, unless it is left to tracking."""
    if known.is_replay:
        return "Do not rely on these settings yet: the report shows when and where the sets fell short."
    if not known.tracking:
        return "Treat those nights' sets as too narrow, and switch `tracking` on in skerry.toml."
    return MENDED if one.is_mended else None


def _excesses(known: Circumstances) -> Iterator[Said]:
    if (widening := known.widening) and widening.is_clear:
        yield (
            "too_wide",
            f"The last batch's sets for {widening.target} are {widening.ratio:,.1f} times as wide as usual.",
            "Look for labels in a wrong unit, and correct them; or for columns that are blank or out of range. "
            "If the target has really grown less certain, this clears after 15 such batches.",
        )
    if known.standing and (over := known.standing.over):
        remedy = "Tracking narrows them." if known.tracking else "Switch `tracking` on in skerry.toml."
        reason = f"{_measured(over, known)}: clearly more than the sets were calibrated to."
        yield "too_wide", reason, f"Treat the sets as wider than they need be. {remedy}"


def _silence(known: Circumstances) -> Iterator[Said]:
    if (silence := known.silence) and silence.is_stale and known.forecasts:
        reason = f"No series has had a newer value for {silence.days:,.0f} days, so there is no new forecast."
        yield "stale", reason, "Check that the latest values reach the inbox or a source."
    elif silence and silence.is_stale:
        which = "no label" if silence.target is None else f"no label of {silence.target}"
        yield (
            "stale",
            f"Records are being scored, but {which} has been judged for {silence.days:,.0f} days.",
            "Check that labels reach the inbox or a source, with the ids of the records that were scored.",
        )


def _coverage(known: Circumstances) -> Iterator[Said]:
    """The figures that are always given."""
    if (standing := known.standing) is None:
        yield from _untested(known)
        return
    is_quiet = not standing.short
    for one in standing.doubtful if is_quiet else ():
        advice = "Watch the next nights: chance or a passing bad night may still explain the shortfall."
        reason = f"{_measured(one, known)}: under the level of {_level(known)}."
        yield "inconclusive", reason, _remedy(one, known) or advice
    told = {
        (one.nights, one.target, one.segment) for one in (*standing.short, *(standing.doubtful if is_quiet else ()))
    }
    for one in (standing.newest, standing.window):
        if (one.nights, one.target, one.segment) not in told:
            yield None, f"{_measured(one, known)}, at a level of {_level(known)}.", ""
    if is_quiet and standing.is_early:
        reason = "Labels are still coming for every night's records, and those that come first may not be typical."
        yield "inconclusive", reason, "Wait for the later labels. Until then, sets are not corrected by these."
    if is_quiet and not standing.is_whole:
        yield "inconclusive", "Too few records have all their labels to tell.", "Send the labels of every target."
    elif is_quiet and not standing.doubtful and standing.window.low < least_kept(known.level):
        reason = f"That is too few labels to tell whether the level of {_level(known)} holds."
        yield "inconclusive", reason, "Send more labels, and allow for the interval's lower end until then."


def _untested(known: Circumstances) -> Iterator[Said]:
    advice = "Send the labels of scored records and run `skerry nightly`, which judges them."
    if known.forecasts:
        advice = "Send new values and run `skerry nightly`, which judges each forecast once its horizon has passed."
    elif not known.has_ids:
        advice = (
            "Rows here have no ids, so labels cannot be matched to sets: live coverage needs a workspace with --id."
        )
    yield "untested", "No live label has been judged yet.", advice
    if test := known.test:
        advice = (
            "The test records differ from the calibration records. Add labelled rows and, if the rows of one customer "
            "or day are alike, say so with --entity or --time."
        )
        if known.forecasts:
            advice = "The newest history is harder than that before it. The first judged forecasts correct the sets."
        reason = f"Test coverage is {_figure(test)}, at a level of {_level(known)}."
        yield None, reason, advice if known.test_is_short else ""
    if known.has_baseline:
        reason = "If the baseline was fitted on these same rows, the sets are too narrow, and test coverage hides it."
        yield None, reason, "Give the history out-of-fold forecasts. Otherwise the first live labels correct the sets."
    if known.has_time:
        yield None, "", "Test coverage says little about later days: `skerry backtest` measures that."


def _questions(known: Circumstances) -> Iterator[Said]:
    if known.untrue:
        remedy = "Recent labels correct new ones." if known.tracking else "Switch `tracking` on in skerry.toml."
        reason = f"{known.untrue} in the 30 days to {known.until}, which is clearly off."
        yield None, reason, f"Allow for that in the quantiles and chances that are out. {remedy}"


def _alarms(known: Circumstances) -> Iterator[Said]:
    if not known.alarms or known.is_replay:
        return
    names = [alarm.signal for alarm in known.alarms]
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    reason = f"The last night raised an alarm on {', '.join(names[:MOST_NAMED])}{more}."
    actions = {alarm.action for alarm in known.alarms}
    if known.successor:
        yield None, f"{reason} Version {known.successor} has taken over since.", ""
    elif known.rejected:
        yield None, f"{reason} Version {known.rejected} was trained for it, and did no better.", ""
    elif "pinned" in actions:
        yield None, reason, "The pin holds back a retraining: `skerry promote --unpin` lifts it."
    elif "no new labels" in actions:
        yield None, reason, "Send new labels, without which a retraining cannot answer the alarm."
    else:
        yield None, f"{reason} A retraining is due." if "retrain" in actions else reason, ""


def _remotes(known: Circumstances) -> Iterator[Said]:
    for source in known.unread:
        yield None, f"The new rows of {source} were refused.", "Mend those rows, which each night reads again."
    for url, cause in known.behind.items():
        advice = "Readers there lack the latest answers. Once that is mended, the next run catches up."
        yield None, f"The destination {url} is behind: {cause}.", advice


def _files(known: Circumstances) -> Iterator[Said]:
    if known.refused:
        yield None, "", f"Mend {_count(known.refused, 'file')} in inbox/refused."
    if known.lost:
        yield None, "", f"Restore {_count(known.lost, 'published file')} named in the folder `damaged`, or delete that."
    if known.quarantined:
        yield None, "", f"Look at {_count(known.quarantined, 'row')} in the table `quarantine`, which got no answer."
    if known.unmatched:
        yield None, "", f"Check the ids of {_count(known.unmatched, 'labelled row')} that matched no record."


def _measured(one: Measured, known: Circumstances) -> str:
    what = "Coverage" if one.target is None else f"Coverage of {one.target} alone"
    where = "" if one.segment is None else f" in segment {one.segment or '(blank)'}"
    when = "on the newest night with labels" if one.nights == 1 else f"over the last {one.nights} nights with labels"
    weighed = ", each entity counting once" if known.has_entities and not known.is_replay else ""
    until = f"to {known.until}" if one.is_current else f"before {known.until}"
    return f"{what}{where} is {_figure(one)} {when}{weighed}, {until}"


def _figure(one: Measured) -> str:
    return f"{one.share:.1%} of {_count(one.records, 'record')} (95% interval {one.low:.1%} to {one.high:.1%})"


def _level(known: Circumstances) -> str:
    return f"{100 * known.level:g}%"


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
