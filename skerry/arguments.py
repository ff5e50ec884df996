"""The arguments of commands, in the many forms that people give them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

from skerry.errors import Refusal


def plain(value: Any) -> Any:
    """The value in Python's own types, where it has NumPy's or is like a list."""
    if getattr(value, "ndim", None) == 0:
        if value.dtype.kind in "mM":  # in nanoseconds, a time or a duration would become an integer
            value = value.astype(f"{value.dtype.kind}8[us]")
        return value.item()
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, set | frozenset):  # whose order differs from one process to the next
        value = sorted(value, key=str)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | memoryview):
        return [plain(each) for each in value]
    return value


def listed(given: Any) -> Sequence[Any]:
    if given is None:
        return ()
    return given if isinstance(given, list | tuple) else [given]


def mode_of(append: bool, replace: bool) -> Literal["append", "replace"] | None:
    if append and replace:
        raise Refusal("--append and --replace contradict each other. Give one.")
    return "append" if append else "replace" if replace else None


def time_of(option: str, given: Any) -> datetime:
    given = plain(given)
    try:
        time = datetime.fromisoformat(given.isoformat() if isinstance(given, date) else given)
    except (ValueError, TypeError):
        raise Refusal(f"{option} {given!r} is no ISO time. Write it as 2026-03-24 or 2026-03-24T02:00.") from None
    return in_utc(time)


def in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def days_of(option: str, given: str | timedelta, least: int = 1) -> timedelta:
    given = plain(given)
    text = f"{given / timedelta(days=1):g}" if isinstance(given, timedelta) else str(given)
    found = re.fullmatch(r"(\d{1,5}) *([dw]?)", text.strip().lower())
    if not found or int(found[1]) < least:
        raise Refusal(f"{option} takes one or more whole days, as in 2d or 4w, not {given!r}.")
    return timedelta(days=int(found[1]) * (7 if found[2] == "w" else 1))
