"""Numbers written as text, with either decimal mark."""

import re

import numpy as np
import pandas as pd

_OTHER = {".": ",", ",": "."}
_TRUTH = {"true": "1", "false": "0"}


class NumeralError(Exception):
    """The cell at `row` is not a number, or could be either of two."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def _pattern(decimal: str) -> str:
    mark = re.escape(decimal)
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_OTHER[decimal]} '’][0-9]{{3}})+"
    return rf"[-+]?(?:(?:{grouped}|[0-9]+)(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[-+]?[0-9]+)?"


def _tidy(text: pd.Series) -> pd.Series:
    text = text.str.lower().str.replace("[−–]", "-", regex=True)
    return text.str.replace("[\u00a0\u202f\u2009]", " ", regex=True).replace(_TRUTH)


def _fits(text: pd.Series) -> dict[str, pd.Series]:
    return {mark: text.str.fullmatch(_pattern(mark)) for mark in _OTHER}


def decimal_marks(text: pd.Series) -> set[str]:
    """The marks that a column of numbers proves to be decimal: 0,5 does, and 1,234 does not."""
    fits = _fits(_tidy(text))
    if not (fits["."] | fits[","]).all():
        return set()
    return {mark for mark in _OTHER if (fits[mark] & ~fits[_OTHER[mark]]).any()}


def parse_numbers(text: pd.Series, decimal: str | None, marks_elsewhere: set[str]) -> np.ndarray:
    """Parse cells that are not missing. The index gives their rows."""
    text = _tidy(text)
    fits = _fits(text)
    _refuse(~(fits["."] | fits[","]), "is not a finite number. Correct it, or list it in `missing`")
    mark = decimal or _infer_mark(text, fits, marks_elsewhere)
    _refuse(
        ~fits[mark],
        f"does not use the decimal mark {mark!r} "
        + ("given in `decimal`" if decimal else "as the rest of the column does. Use one mark"),
    )
    plain = text.str.replace(f"[{_OTHER[mark]} '’]", "", regex=True).str.replace(",", ".")
    return plain.to_numpy(dtype=object).astype(float)


def _infer_mark(text: pd.Series, fits: dict[str, pd.Series], elsewhere: set[str]) -> str:
    proofs = {mark: int((fits[mark] & ~fits[_OTHER[mark]]).sum()) for mark in _OTHER}
    if any(proofs.values()):
        return max(proofs, key=lambda mark: proofs[mark])
    mark = "," if elsewhere == {","} else "."
    _refuse(
        text.str.contains(_OTHER[mark], regex=False),
        'could hold decimals or thousands. Say which with decimal="," or decimal="."',
    )
    return mark


def _refuse(bad: pd.Series, problem: str) -> None:
    if bad.any():
        raise NumeralError(int(bad.index[bad.to_numpy().argmax()]), problem)
