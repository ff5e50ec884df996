"""Where the inbox's files go once a night has read them."""

from datetime import datetime
from itertools import count
from pathlib import Path

from skerry.storage.layout import Layout


def put_away(layout: Layout, path: Path, now: datetime, refusal: str | None = None) -> Path:
    """Move a file to done/DATE/ or, with its reason beside it, to refused/. Nothing is overwritten."""
    folder = layout.inbox / "refused" if refusal else layout.inbox / "done" / f"{now:%Y-%m-%d}"
    folder.mkdir(parents=True, exist_ok=True)
    places = (folder / (f"{copy}-{path.name}" if copy > 1 else path.name) for copy in count(1))
    place = next(place for place in places if not place.exists())
    if refusal:
        place.with_name(f"{place.name[:200]}.reason.txt").write_text(refusal + "\n", "utf-8")
    return path.rename(place)
