"""How gaps, numbers and times look when they are written as text. Patterns match a whole cell, in lower case."""

MISSING = (
    *("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n", "none"),
    *("nil", "missing", "(blank)", "?", ".", "-", "--", "---", "–", "—"),
)

NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
DIGITS = r"[0-9]+(?:\.0)?"  # pandas writes 7 as 7.0 once a column has a gap
CODE = r"0[0-9]+|[0-9]{17,}"  # as a float, it would lose its first zeros or its last digits
CLOCK = r"[0-9]{1,2}:[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?"

# Quantities that cannot be read without a guess: 1,500 or $12 or 45% or 6:30 pm or 2 days 01:00:00.
_SIGN = r"[-+−(<>~]?"
_UNIT = r" ?[%$€£¥]| ?°[cf]?| ?[ap]m| [a-z/²³]{1,5}|[kmc][gmlb]"
QUANTITY = rf"{_SIGN}[$€£¥]? ?{_SIGN}\d[\d.,:+'’ {chr(0xA0)}{chr(0x202F)}]*(?:{_UNIT})?\)?|-?\d+ days?,? .*"

_YEAR = r"(?:1[89]|2[01])\d\d"  # other runs of four digits are likelier part of a code
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:[a-z]{3,9},? )?"
_THEN_CLOCK = r"(?:[t_ ,]+\d.*)?"

# What may be ISO 8601, and what is a date in any other way. Only the first is read.
YEAR_FIRST = rf"{_YEAR}(?:-\d\d|[-/.]\d\d?[-/.]\d\d?|[01]\d[0-3]\d){_THEN_CLOCK}"
_DATES = (
    rf"{_YEAR}[-/.年]\d\d?[-/.月]\d\d?日?",
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}",
    r"\d\d?/\d\d?/\d\d",
    rf"{_DAY}[-/. ]*{_MONTH}[-/, ]*\d\d(?:\d\d)?",
    rf"{_MONTH}[-/ ]+{_DAY}[-/, ]+\d\d.*",
)
DATE = rf"{_WEEKDAY}(?:{'|'.join(_DATES)}){_THEN_CLOCK}"
# These are as often a label, a version or a code: 2024q1, 2024-w05, jan 2024, 31.01.24.
_PERIODS = (
    rf"{_YEAR}-?[qwm]\d[-\d]*",
    rf"(?:{_MONTH}|q\d|\d\d?)[-/ ]{_YEAR}",
    rf"{_YEAR}-\d\d-\d\d/.*",
    rf"\d\d[-.][0-3]\d[-.]\d\d{_THEN_CLOCK}",
)
PERHAPS_DATE = "|".join(_PERIODS)

# An offset follows a time of day, which tells it from the end of 2024-01-05.
_TIME_OF_DAY = r"(?:\d:\d\d|\d\.\d\d\.\d\d|\dt\d\d|\d ?[ap]m)[\d:.,]*(?: ?[ap]\.?m\.?)?"
ZONED = rf".*{_TIME_OF_DAY} ?(?:z|utc|gmt|(?:utc|gmt)? ?[+-]\d\d(?::?\d\d){{0,2}})"
