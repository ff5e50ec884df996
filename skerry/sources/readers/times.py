"""Dates and times of day in their many spellings."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skerry.errors import Refusal, WorkspaceFault
from skerry.sources.readers.cells import count, is_stray, matches, only, per_value, thin

UTC = pa.timestamp("us", "UTC")
ORDERS = ("dmy", "mdy", "ymd")
NUMERIC = "numeric"
HOUR = 3_600_000_000
_DAY = 24 * HOUR
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:n]: str(i) for i, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+|(?<=\d)(?:st|nd|rd|th)\b")
_CLOCK = re.compile(
    r"(\d\d?)(?:[.,]0+|[:.](?=\d\d[:.])(\d\d)[:.](\d\d(?:[.,]\d+)?)|:(\d\d))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)? ?(?:([+-])(\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)
_CLOCK_SHAPE = r"\d\d?(?::\d\d|\.\d\d\.\d\d| ?[AaPp][Mm]).*"
_TO = " (?:-|–|to) "
_RANGE = rf"(.*?\d:\d\d\S*(?: [AaPp][Mm])?|\S{{8,}}){_TO}\d.*[-/.:]\d.*|(\d{{4}}-\d\d-[^/]+)/\d{{4}}-.*"
_DATE_THEN_CLOCK = rf"^(?P<day>.{{6,}}?)(?:[T_ ,]+(?P<clock>{_CLOCK_SHAPE}))?$"


def _day(text: str, order: str) -> int | None:
    """Microseconds from 1970 to a date. A month's name or a leading year overrides `order`."""
    parts = re.split(r"[-/., 年月]+", _FILLER.sub("", text.lower()).rstrip(".日"))
    if len(parts) not in (2, 3) or re.fullmatch(r"\d\.\d+\.\d\d|\d+\.\d\.\d\d", text):  # a version
        return None
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0] in _MONTH or len(parts) == 2:
        order = "mdy" if len(parts) == 3 else "my"
    elif parts[1] in _MONTH:
        order = "dmy"
    fields = dict(zip(order, parts, strict=False))
    if len(fields["y"]) != 4 and (len(fields["y"]), len(parts)) != (2, 3):
        return None
    with suppress(ValueError, OverflowError):
        year = int(fields["y"])
        if len(fields["y"]) == 2:
            year += 2000 if year < 69 else 1900
        day = date(year, int(_MONTH.get(fields["m"], fields["m"])), int(fields.get("d", 1)))
        return (day - date(1970, 1, 1)).days * _DAY
    return None


def _from_number(text: str, *, years: bool) -> int | None:
    """20240131, a year, a spreadsheet's day number, or Unix seconds or milliseconds."""
    if re.fullmatch(r"(?:19|20)\d{6}", text):
        return _day(f"{text[:4]}-{text[4:6]}-{text[6:]}", "ymd")
    if years and re.fullmatch(r"(?:1[89]|2[01])\d\d", text):
        return _day(f"{text}-01", "ymd")
    with suppress(ValueError):
        value = float(text.replace(",", "."))
        if 25_569 <= value < 73_051:
            return round((value - 25_569) * 86_400) * 1_000_000
        for per_second in (1, 1_000):
            if 3e8 <= value / per_second < 4e9:
                return round(value * (1_000_000 // per_second))
    return None


def _clock(text: str) -> int | None:
    """Microseconds from midnight UTC to 18, 18:30, 18.30.00, 6:30 pm or 18:30+01:00."""
    if not (found := _CLOCK.fullmatch(text or "0")):
        return None
    hours, minutes, seconds, lone_minutes, half, sign, zone_hours, zone_minutes = found.groups("")
    hour, minute = int(hours), int(minutes or lone_minutes or 0)
    second = float(seconds.replace(",", ".") or 0)
    if minute > 59 or second >= 61 or hour > (12 if half else 23 if minute or second else 24):
        return None
    if int(zone_hours or 0) > 23 or int(zone_minutes or 0) > 59:
        return None
    if half:
        hour = hour % 12 + 12 * (half.lower() == "p")
    zone = int(sign + "1") * (60 * int(zone_hours or 0) + int(zone_minutes or 0))
    return round((60 * (60 * hour + minute - zone) + second) * 1_000_000)


def to_clock(text: pa.Array) -> pa.Array:
    return per_value(text, _clock, pa.int64())


def non_clocks(text: pa.Array) -> int:
    return int(to_clock(only(text, matches(text, _CLOCK_SHAPE))).null_count)


def non_dates(text: pa.Array, date_format: str | None) -> int:
    return int(min(to_times([text], style).null_count for style in (*ORDERS, date_format) if style))


def from_stored(cells: pa.Array) -> pa.Array:
    """Typed dates or timestamps in UTC; null beyond the year 9999, where databases put infinity."""
    years = pc.year(cells)
    return only(cells, pc.and_(pc.greater(years, 0), pc.less(years, 10_000))).cast(UTC, safe=False)


def from_iso(text: pa.Array) -> pa.Array | None:
    """Timestamps, if every cell is in ISO 8601, and either all have a zone or none has."""
    for kind in (pa.timestamp("us"), UTC):
        with suppress(pa.ArrowInvalid):
            text.slice(0, 20).cast(kind)  # a cast that fails is slow, so fail on a few
            return text.cast(kind)
    return None


def _start(text: pa.Array) -> pa.Array:
    """A range of times stands for its start."""
    if not count(matches(thin(text, 20), _RANGE)):
        return text
    return pc.replace_substring_regex(text, f"^(?:{_RANGE})$", r"\1\2")


def to_times(parts: Sequence[pa.Array], style: str | None) -> pa.Array:
    """Timestamps from a column of text, or from a date and a time of day; null where they do not fit."""
    if style is None:  # only what reads alike either way can be trusted
        times = to_times(parts, "dmy")
        return only(times, pc.equal(times, to_times(parts, "mdy")))
    if style not in (*ORDERS, NUMERIC):
        parts = parts if re.search(_TO, style) else list(map(_start, parts))
        coded = pc.binary_join_element_wise(*parts, " ").dictionary_encode()
        try:
            times = pd.to_datetime(coded.dictionary.to_pandas(), format=style, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise WorkspaceFault(f"{style!r} is not a date format ({error}). One example is '%d/%m/%Y'.") from error
        return pa.Array.from_pandas(times).cast(UTC, safe=False).take(coded.indices)
    text, *rest = parts
    if len(rest) > 1:
        return pa.nulls(len(text), UTC)
    if style == NUMERIC:
        text = only(text, matches(text, r"\d{4,13}(?:[.,]\d+)?"))
        day, clock = per_value(text, partial(_from_number, years=not rest), pa.int64()), 0
    else:
        if not rest and (iso := from_iso(text)) is not None:
            return iso.cast(UTC)
        days, clocks = pc.extract_regex(_start(text), _DATE_THEN_CLOCK).flatten()
        day, clock = per_value(days, partial(_day, order=style), pa.int64()), to_clock(clocks)
    return pc.add(day, to_clock(_start(rest[0])) if rest else clock).cast(UTC)


def _order_of(style: str) -> str:
    return "".join(re.findall("%-?([dmyY])", style)).lower() or style


def choose_style(
    blocks: Iterable[Sequence[pa.Array]], setting: str | None, remembered: str | None, where: str
) -> str | None:
    """The one style in which to read a column, or None if every order reads it alike.

    Reads on through `blocks` until the cells decide. If they never do, the setting decides, then
    the remembered style; with neither, the column is refused.
    """
    preferred = [style for given in (setting, remembered) if given for style in (given, _order_of(given))]
    styles = [s for s in dict.fromkeys([*preferred, *ORDERS, NUMERIC]) if "%" in s or s in (*ORDERS, NUMERIC)]
    fits: Counter[str] = Counter()
    clashes: dict[str, str] = {}
    for parts in blocks:
        read = {style: to_times(parts, style) for style in styles}
        fits.update({style: len(times) - times.null_count for style, times in read.items()})
        best = max(styles, key=fits.__getitem__)
        for style, times in read.items():
            if not count(clash := pc.not_equal(times, read[best])):
                continue
            # 24/03/26 could be year first, but not if that scatters the same rows over more years.
            if style == "ymd" and style not in preferred and _span(times) > _span(read[best]):
                styles.remove(style)
                continue
            clashes |= dict.fromkeys((style, best), parts[0].filter(clash)[0].as_py())
            if not is_stray(count(pc.and_(times.is_valid(), read[best].is_null())), len(times)):
                raise Refusal(
                    f"{where} mixes day-first and month-first dates, so {clashes[style]!r} could be either. "
                    "Write them all one way, such as 2024-01-31."
                )
        if fits[best] and not clashes and "ymd" in styles and all(fits[o] == fits[best] for o in ORDERS):
            return next((style for style in preferred if fits[style] == fits[best]), None)
        rivals = [style for style in styles if _order_of(style) != _order_of(best)]
        close = [s for s in rivals if fits[s] and is_stray(fits[best] - fits[s], fits[best])]
        if fits[best] and not close:
            return best
    if not fits.total():
        return remembered
    wanted = next((style for style in preferred if style in close or fits[style] == fits[best]), None)
    # One odd date cannot overturn a known order, but in a short file it may be the only witness.
    if wanted and (setting or fits[wanted] >= 0.98 * fits[best]):
        return wanted
    if not wanted and all(fits[style] < fits[best] for style in close):
        return best
    if best not in clashes or ("ymd" in close and "ymd" not in clashes):
        return None  # at most a few strays are in doubt, and they are rejected as rows
    raise Refusal(
        f"{where} has dates such as {clashes[best]!r} that could be day first or month first. Say which "
        "with --date-format '%d/%m/%Y' or '%m/%d/%Y' (date_format in skerry.toml)."
    )


def _span(times: pa.Array) -> int:
    ends = pc.min_max(times.cast(pa.int64())).as_py()
    return int(ends["max"] - ends["min"])
