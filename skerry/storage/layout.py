"""Where things are in a workspace. Quick to import."""

import glob
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skerry.errors import Refusal

FORMAT = 2
UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload")


class Layout:
    def __init__(self, root: Path | str) -> None:
        self.root = root = Path(root).resolve()
        self.marker = root / "workspace.json"
        self.settings_file = root / "skerry.toml"
        self.expectations = root / "expectations.json"
        self.store_file = root / "store.duckdb"
        self.views_file = root / "views.sql"
        self.inbox = root / "inbox"
        self.tables = root / "tables"
        self.damaged = root / "damaged"
        self.reports = root / "reports"
        self.sources = root / "sources"
        self.prefect = root / "prefect"
        self.lock_file = root / "work" / "lock"
        self.pending = root / "work" / "pending"
        self.put_away = root / "work" / "put_away.json"
        self.recent = root / "work" / "recent.json"
        self.scratch = root / "work" / "scratch"

    def model_folder(self, version: int) -> Path:
        return self.root / "models" / f"v{version:04d}"

    def patterns(self, paths: Iterable[str]) -> list[str]:
        """Paths under `tables/`, as DuckDB takes them."""
        return [glob.escape(str(self.tables / path)) for path in paths]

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

    def waiting(self) -> list[Path]:
        """The inbox's files in name order, without hidden ones, spreadsheets' locks and unfinished transfers."""
        paths = (path for path in self.inbox.glob("*") if path.name not in ("done", "refused"))
        return sorted(path for path in paths if not path.name.startswith((".", "~$")) and path.suffix not in UNFINISHED)

    def refused(self) -> list[Path]:
        """The files that nightly runs have set aside."""
        return sorted(path for path in self.inbox.glob("refused/*") if not path.name.endswith(".reason.txt"))
