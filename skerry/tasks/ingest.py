"""Reads a user's file into typed scratch files. Nothing is stored yet."""

import logging
from pathlib import Path

from skerry.errors import Refusal
from skerry.sources.confined import confined
from skerry.sources.readers import format_of
from skerry.sources.staging import Reading, stage
from skerry.storage.staging import Staged
from skerry.storage.store import Store
from skerry.tasks.progress import advance, bar
from skerry.tasks.suite import wanted_as_typed

log = logging.getLogger(__name__)


def ingest(store: Store, path: Path, *, advise: bool = False, unattended: bool = False) -> Staged:
    """With `advise`, the first rows are searched for signs of a wrong setting.

    Whatever an `unattended` file does to the readers ends as a refusal, within the limits of `confined`. Plain text
    is read here, since its cost follows its size.
    """
    log.info("Reading %s", path.name)
    reading = Reading(store.table, store.settings, store.new_scratch(), wanted_as_typed(store), advise)
    kind = format_of(path)
    try:
        with bar(f"Reading {path.name}"):
            if kind == "workbook" or (unattended and kind != "text"):
                staged = confined(stage, path, reading)
            else:
                staged = stage(path, reading, advance)
    except (Refusal, OSError):
        raise
    except Exception as error:
        if not unattended:
            raise
        raise Refusal(f"Cannot read {path.name} ({error!r:.300}). Export it again, or as plain CSV.") from error
    return store.forgetting.sifted(staged)
