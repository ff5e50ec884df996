"""Writes the report."""

from skerry.report.facts import Kind
from skerry.report.page import Report, build
from skerry.storage.store import Store


def report(store: Store, kind: Kind | None) -> Report:
    return store.despite_damage(lambda: build(store.layout, kind))
