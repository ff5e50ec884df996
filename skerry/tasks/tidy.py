"""Keeps a workspace from growing without end: merges small files, and drops old rejected models."""

import logging
from datetime import datetime

from skerry.storage.store import Store

log = logging.getLogger(__name__)
KEPT_REJECTED = 5  # about two months' challengers, any of which can still be promoted


def tidy(store: Store, now: datetime) -> None:
    discard_models(store)
    fewer = store.merge(now)
    if fewer is None:
        log.info("The tables are being read, so their old files wait for the next night to be merged")
    elif fewer:
        log.info("Merged old files of the tables, which now have %d fewer", fewer)


def discard_models(store: Store) -> None:
    """Old rejected versions go, and so does any but the champion that has learned from forgotten records."""
    others, taught = [one for one in store.models.versions() if one.status != "champion"], store.state.taught
    rejected = [one for one in others if one.status == "rejected"]
    store.models.discard([*rejected[:-KEPT_REJECTED], *(one for one in others if one.model_version in taught)])
