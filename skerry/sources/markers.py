"""Words among numbers that probably mean an empty cell, and the flags that would say so."""

import shlex
from collections.abc import Iterable

import pandas as pd

from skerry.density.spellings import CODE, NUMBER, QUANTITY
from skerry.settings import Settings

MOST_WORDS = 3  # more are remarks, not markers
FEWEST_NUMBERS = 3  # two numbers and a word are as well learned as three categories


def words_among_numbers(cells: pd.Series) -> list[str]:
    """The few words of a column of text whose other cells are all numbers."""
    distinct = cells.dropna().drop_duplicates()
    is_word = ~distinct.str.contains(r"\d")
    numbers = distinct[~is_word].str.lower()
    if len(numbers) < FEWEST_NUMBERS or is_word.sum() > MOST_WORDS or numbers.str.fullmatch(CODE).any():
        return []
    return list(distinct[is_word]) if numbers.str.fullmatch(f"{NUMBER}|{QUANTITY}").all() else []


def remedy(words: Iterable[str], settings: Settings) -> str:
    """The flag replaces the setting, so it repeats the spellings that are there."""
    words = list(words)
    flags = " ".join(f"--missing={shlex.quote(word)}" for word in (*settings.missing, *words))
    return f"If {' or '.join(map(repr, words))} means an empty cell, pass {flags} (missing in skerry.toml)."
