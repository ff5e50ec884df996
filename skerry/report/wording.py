"""Fills the templates. Each section is written once, and comes out as HTML or as Markdown."""

import re
from functools import cache
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from skerry.conformal.metrics import FIFTHS
from skerry.report.plots import number

Dialect = Literal["html", "markdown"]
_MARKS = re.compile(r"[\\`*\[\]<>|&~#$@\r\n]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def render(dialect: Dialect, template: str, **values: object) -> str:
    text = _environment(dialect).get_template(f"{template}.jinja").render(values)
    return re.sub(r"\n\s*\n", "\n\n", text).strip()


@cache
def _environment(dialect: Dialect) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_inert if dialect == "markdown" else None,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.globals.update(dialect=f"{dialect}.jinja", fifths=FIFTHS)
    environment.filters.update(
        number=number,
        count=lambda n, noun="": f"{n:,} {noun}{'s' if noun and n != 1 else ''}".strip(),
        percent=lambda share: "" if share is None else f"{share:.1%}",
        level=lambda level: f"{100 * level:g}%",
        day=lambda time: f"{time:%Y-%m-%d}",
    )
    return environment


def _inert(value: object) -> Markup:
    """Whatever Markdown would act on becomes a character reference, which it shows as text."""
    return value if isinstance(value, Markup) else Markup(_MARKS.sub(lambda mark: f"&#{ord(mark[0])};", str(value)))
