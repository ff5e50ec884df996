"""The errors that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class Refusal(ValueError):
    """Input or settings that Skerry will not work with.

    The message says what was seen, where, and the remedy. The command line prints it with no
    traceback and exits with status 2.
    """


class WorkspaceFault(Refusal):
    """A refusal for which the workspace's settings or suite are to blame, and not the file that was being read."""


class Unreachable(OSError):
    """A database or a bucket does not answer just now. The message has its address and the cause."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice or, when none is near, the first few."""
    names = list(choices)
    folded = {name.casefold(): name for name in names}
    if near := get_close_matches(word.casefold(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return f"The choices are {', '.join(map(repr, names[:12]))}{more}."
