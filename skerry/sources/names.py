"""File names that every library can open and every table can hold."""

import os
from pathlib import Path

LONGEST = 200  # bytes, of the 255 that a name may have: a number may go before it, and .reason.txt after it


def usable_name(path: Path) -> str:
    """The name itself, unless it is not UTF-8 or is very long."""
    name = Path(os.fsencode(path.name).decode(errors="replace"))
    suffix = name.suffix if len(name.suffix.encode()) < LONGEST / 2 else ""
    stem = name.name.removesuffix(suffix).encode()[: LONGEST - len(suffix.encode())]
    return stem.decode(errors="ignore") + suffix
