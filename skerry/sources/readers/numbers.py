"""Numbers in their many spellings."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from skerry.sources.readers.cells import count, is_stray, matches, only, thin
from skerry.storage.schema import Mark


def _pattern(point: str, group: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:{group}\d\d)*(?:{group}\d{{3}})+|(?:[ '’]\d{{3}})+)"
    return rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?"


SPELLING: dict[Mark, str] = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}
ANY_NUMBER = "|".join(SPELLING.values())
AMBIGUOUS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_INFINITE = r"(?i)[+-]?inf(?:inity)?"
CURRENCY = r"[A-Z]{0,2}[$¢£¥₠-₿]"
_UNIT = re.compile(rf"[-+(]?({CURRENCY})? ?[-+]?[\d.,' ]*\d\s?({CURRENCY}|%|°?[^\W\d][a-zA-Z/²³]{{0,7}}|°)?\)?")


def _plain(text: pa.Array, unit: str | None) -> pa.Array:
    """Without the unit, typographic digits and signs, or accountants' negatives."""
    if unit:
        if unit == "%":  # a bare 0.45 could be 45% or 0.45%
            text = only(text, pc.match_substring(text, unit))
        text = pc.utf8_trim_whitespace(pc.replace_substring(text, unit, "", max_replacements=1))
    if pc.string_is_ascii(text).false_count:
        text = only(text, pc.invert(pc.match_substring_regex(text, r"\p{No}")))  # 10² is not 102
        text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "[−–]", "-")
    if count(pc.ends_with(text, ")")) or count(pc.ends_with(text, "-")):
        text = pc.replace_substring_regex(text, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    return text


def to_numbers(text: pa.Array, mark: Mark, unit: str | None = None) -> pa.Array:
    """Doubles, with null for each cell that is not a number under this decimal mark."""
    text = _plain(text, unit)
    text = only(text, matches(text, f"{SPELLING[mark]}|{_INFINITE}"))
    if mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    if count(grouped := pc.match_substring_regex(text, "[, '’]")):
        bare = pc.replace_substring_regex(text.filter(grouped), "[, '’]", "")
        text = pc.replace_with_mask(text, grouped, bare)
    return text.cast(pa.float64())


def find_unit(text: pa.Array) -> str:
    """The currency or unit that nearly all of the filled cells carry, or ""."""
    text = thin(text, 100)
    found = (_UNIT.fullmatch(cell) for cell in text.to_pylist() if len(cell) < 50)
    units = Counter("".join(match.groups("")) for match in found if match)
    unit, cells = (units.most_common(1) or [("", 0)])[0]
    # A single letter is as often a code (flat 12B) or a multiplier (5k).
    if re.fullmatch("[A-Za-z]", unit) and not count(pc.ends_with(text, " " + unit)):
        return ""
    return unit if is_stray(len(text) - cells, len(text), 0.1) else ""


def looks_numeric(text: pa.Array, unit: str) -> bool:
    """Whether filled cells are quantities, strays apart, and not codes such as 007."""
    if count(matches(text, r"\d+")) * 2 > len(text):
        codes = count(matches(text, r"0\d+|\d{17,}"))
        if codes and (len(pc.utf8_length(text).unique()) == 1 or not is_stray(codes, len(text), 0)):
            return False
    good = text.filter(matches(_plain(text, unit), f"{ANY_NUMBER}|{_INFINITE}"))
    # Among a handful of values, "4+" is one more category; among many, it is a fault.
    return is_stray(len(text) - len(good), len(text), 0.2 if len(good.unique()) > 20 else 0.02)


def _marked(text: pa.Array) -> pa.Array:
    """The cells with a point or a comma. Searching the bytes first makes whole numbers nearly free."""
    raw = bytes(text.buffers()[2] or b"")
    return text.filter(pc.match_substring_regex(text, "[.,]")) if b"." in raw or b"," in raw else text[:0]


def decimal_mark(text: pa.Array) -> Mark | None:
    """The decimal mark that the cells prove, if any: 1,5 proves one and 1,500 does not."""
    if not len(text := _marked(text)):
        return None
    digits = pc.replace_substring_regex(_plain(thin(text), None), r"^[^\d.,]+|\D+$", "")
    fits = {mark: count(matches(digits, pattern)) for mark, pattern in SPELLING.items()}
    mark = max(fits, key=fits.__getitem__)
    proofs = abs(fits["."] - fits[","])
    return None if is_stray(proofs, fits[mark]) and 2 * proofs < max(fits[mark], 1) else mark


def in_doubt(text: pa.Array, mark: Mark | None, *, known: bool) -> str | None:
    """A cell such as 1,500 that it would be a guess to read with a mark that is known or only customary."""
    if not len(marked := _marked(text)):
        return None
    # Beside 955 and 870, with no 1.5 or 1.25 anywhere, 1.292 is likelier a thousand than a fraction.
    grouped = len(text.filter(matches(text, r"[1-9]\d\d")).unique()) > 2
    if grouped and not matches(marked, AMBIGUOUS).false_count:
        signs: str = mark if mark and known else ".,"
    else:
        signs = "" if known else "," if mark else ".,"
    doubtful = marked.filter(matches(marked, rf"\D*[1-9]\d{{0,2}}[{signs}]\d{{3}}\D*")) if signs else text[:0]
    return doubtful[0].as_py() if len(doubtful) else None


def sentinels(missing: Sequence[str]) -> list[float]:
    """The values of those spellings of an empty cell that are numbers."""
    values = []
    for word in missing:
        with suppress(ValueError):
            values.append(float(word if re.fullmatch(AMBIGUOUS, word) else word.replace(",", ".")))
    return values
