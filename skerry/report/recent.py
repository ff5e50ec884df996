"""The latest values of the largest series. No published table has them, so each night leaves them for the report."""

from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel


class Shown(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    series: str | None
    target: str
    values: list[float]


class Recent(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    times: list[datetime]
    shown: list[Shown]

    def save(self, path: Path) -> None:
        path.write_text(self.model_dump_json(), "utf-8")

    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            return None
