"""Where things are in a workspace, and read-only SQL over its published tables. Quick to import."""

import glob
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skerry import sql
from skerry.errors import Refusal

FORMAT = 1
UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload")


class Layout:
    def __init__(self, root: Path | str) -> None:
        self.root = root = Path(root).resolve()
        self.marker = root / "workspace.json"
        self.settings_file = root / "skerry.toml"
        self.expectations = root / "expectations.json"
        self.store_file = root / "store.duckdb"
        self.inbox = root / "inbox"
        self.tables = root / "tables"
        self.reports = root / "reports"
        self.prefect = root / "prefect"
        self.lock_file = root / "work" / "lock"
        self.pending = root / "work" / "pending"
        self.scratch = root / "work" / "scratch"

    def model_folder(self, version: int) -> Path:
        return self.root / "models" / f"v{version:04d}"

    def description(self) -> dict[str, Any]:
        """The marker's content. Refuses a folder that is no workspace, or one of a later format."""
        if not self.marker.is_file():
            raise Refusal(
                f"There is no workspace at {self.root}. Make one with `skerry run FILE --target COL`, "
                "or name yours with --workspace."
            )
        try:
            found: dict[str, Any] = json.loads(self.marker.read_bytes())
            newer = found["format"] > FORMAT
        except (ValueError, KeyError, TypeError):
            raise Refusal(f"{self.marker} is damaged. Restore it from a copy.") from None
        if newer:
            raise Refusal(
                f"The workspace at {self.root} has format {found['format']}, and this Skerry reads up to "
                f"{FORMAT}. Upgrade Skerry to open it."
            )
        return found

    @contextmanager
    def views(self, query: str | None = None) -> Iterator[sql.Connection]:
        """A connection of its own with the views, or just those that a query names. It takes no lock."""
        self.description()
        if not (self.tables / "batches" / "batches.parquet").exists():
            raise Refusal(f"{self.root} has no tables yet. Let its first run finish, or start that run again.")
        definitions = sql.queries("views")
        everything = query is None or re.search(r"(?i)\bshow\b|information_schema|duckdb_", query)
        wanted = set(definitions) if everything else set(re.findall(r"\w+", str(query).lower()))
        for name in reversed(definitions):  # a definition names only earlier ones
            if name in wanted:
                wanted |= set(re.findall(r"\w+", re.sub(r"--.*", "", definitions[name])))
        with sql.connect(temp_directory="") as db:
            db.execute("SET VARIABLE skerry_workspace = ?", [glob.escape(str(self.root))])
            for name in definitions:
                if name in wanted:
                    db.execute(definitions[name])
            yield db

    def rows(self, name: str, /, **values: object) -> list[dict[str, Any]]:
        """A named query over the views."""
        file, query = name.split(".")
        with self.views(sql.queries(file)[query]) as db:
            found = sql.select(db, name, **values)
            return [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]

    def waiting(self) -> list[Path]:
        """The inbox's files in name order, without hidden ones, spreadsheets' locks and unfinished transfers."""
        paths = (path for path in self.inbox.glob("*") if path.name not in ("done", "refused"))
        return sorted(path for path in paths if not path.name.startswith((".", "~$")) and path.suffix not in UNFINISHED)

    def refused(self) -> list[Path]:
        """The files that nightly runs have set aside."""
        return sorted(path for path in self.inbox.glob("refused/*") if not path.name.endswith(".reason.txt"))
