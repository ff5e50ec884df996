from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from skerry.storage.workspace import Workspace

Kind = Literal["training", "night", "backtest"]


@dataclass(frozen=True)
class Report:
    path: Path
    artifacts: dict[str, str]


def build(workspace: Workspace, kind: Kind | None = None) -> Report:
    return Report(workspace.reports, {})
