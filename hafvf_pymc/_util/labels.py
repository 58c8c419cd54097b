"""How cells, headers and labels are spelled, compared and ordered."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

# Missing in any column.
BLANKS = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "#na", "<na>", "nat", "\\n"})
# Missing among numbers and choices, but possible levels of a text covariate.
MISSING = BLANKS | {
    *("none", "nil", "missing", "undefined", "n.a.", "n.a", "#null!", "#nv", "[]"),
    *(".", "-", "--", "–", "—", "?"),
}

TRUTH = {"true": "1", "false": "0"}
_ANSWERS = {"t": "1", "yes": "1", "y": "1", "f": "0", "no": "0", "n": "0"}
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}|(-?\d+)\.0+|(0),0+")
_SCIENTIFIC = re.compile(r"-?\d(\.\d+)?[eE][-+]\d\d")  # as numpy.savetxt writes
PLAIN_DIGITS = str.maketrans("０１２３４５６７８９．，＋－−", "0123456789.,+--")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def as_text(value: object) -> str:
    """A cell as the user would type it; 1.0 held as a float is "1"."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", str(value).strip())


def as_label(value: object) -> str:
    """An option's label: as typed, except that "1.0" and "1" are the same."""
    text = as_text(value)
    signed = text.translate(PLAIN_DIGITS)
    if _SCIENTIFIC.fullmatch(signed):
        return as_text(float(signed))
    if whole := _WHOLE.fullmatch(signed):
        return whole[1] or whole[2] or whole[3]
    return signed if _NUMBER.fullmatch(signed) else text


def header_key(name: object) -> str:
    """A header without its letter case and its style of word breaks."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "", as_text(name).casefold())


def natural_key(label: str) -> tuple:
    """Sorts numbers by value, and "arm2" before "arm10"."""
    if _NUMBER.fullmatch(label):
        return (0, float(label), label)
    parts = re.split(r"(\d+)", label.casefold())
    return (1, [float(part) if i % 2 else part for i, part in enumerate(parts)], label)


def as_flags(cells: Iterable[object], *, answers: bool = False) -> np.ndarray:
    """1 for "true" or "1", 0 for "false" or "0", and NaN for anything else.

    `answers` adds "yes", "no" and the initials, which in other columns may be ordinary labels.
    """
    digits = {"1": "1", "0": "0"} | TRUTH | (_ANSWERS if answers else {})
    codes, distinct = pd.factorize(pd.Series(cells, dtype=object))
    flags = [float(digits.get(as_label(each).lower(), "nan")) for each in distinct]
    return np.array([*flags, np.nan])[codes]


def listed(names: Iterable[object], most: int = 12) -> str:
    """Quoted names for a message, cut short if there are many."""
    return _cut_short([repr(str(name)[:60]) for name in names], most)


def joined(phrases: Iterable[str]) -> str:
    """The same for phrases, which stand without quotes, and each only once."""
    return _cut_short(list(dict.fromkeys(phrases)), 8)


def subjects_joined(phrases: Iterable[str]) -> str:
    """As `joined`, after the word "subject" or "subjects"."""
    each = list(phrases)
    return f"subject{'s' * (len(set(each)) > 1)} {joined(each)}"


def _cut_short(items: list[str], most: int) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
