"""Numbers written as text, with either decimal mark."""

import re

import numpy as np
import pandas as pd

from hafvf_pymc._util.labels import PLAIN_DIGITS, TRUTH

_OTHER = {".": ",", ",": "."}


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
    if text.str.contains("[０-９．，＋－−]").any():
        text = text.str.translate(PLAIN_DIGITS)
    text = text.str.lower().str.replace("–", "-")
    return text.str.replace("[\u00a0\u202f\u2009]", " ", regex=True).replace(TRUTH)


def _fits(text: pd.Series) -> dict[str, pd.Series]:
    return {mark: text.str.fullmatch(_pattern(mark)) for mark in _OTHER}


def decimal_marks(text: pd.Series) -> set[str]:
    """The marks that a column of numbers proves to be decimal: 0,5 does, and 1,234 does not."""
    fits = _fits(_tidy(text))
    if not (fits["."] | fits[","]).all():
        return set()
    return {mark for mark in _OTHER if (fits[mark] & ~fits[_OTHER[mark]]).any()}


def parse_numbers(text: pd.Series, decimal: str | None, hints: set[str]) -> np.ndarray:
    """Parse cells that are not missing. The index gives their rows.

    `hints` holds the decimal marks that other columns prove, and ";" if that is the separator.
    """
    text = _tidy(text)
    fits = _fits(text)
    _refuse(~(fits["."] | fits[","]), "is not a finite number. Correct it, or list it in `missing`")
    mark = decimal or _infer_mark(text, fits, hints)
    _refuse(
        ~fits[mark],
        f"does not use the decimal mark {mark!r} "
        + ("given in `decimal`" if decimal else "as the rest of the column does. Use one mark"),
    )
    plain = text.str.replace(f"[{_OTHER[mark]} '’]", "", regex=True).str.replace(",", ".")
    return plain.to_numpy(dtype=object).astype(float)


def _infer_mark(text: pd.Series, fits: dict[str, pd.Series], hints: set[str]) -> str:
    proofs = {mark: int((fits[mark] & ~fits[_OTHER[mark]]).sum()) for mark in _OTHER}
    if any(proofs.values()):
        return max(proofs, key=lambda mark: proofs[mark])
    mark = "," if hints - {";"} == {","} else "."
    unclear = text.str.contains(_OTHER[mark], regex=False)
    # A point is decimal by default, but not after semicolons, nor in 1.204 beside 830.
    if mark == "." and (hints == {";"} or text.str.fullmatch("-?[1-9][0-9]{2}").any()):
        unclear |= text.str.contains(".", regex=False) & ("." not in hints)
    _refuse(unclear, 'could hold decimals or thousands. Say which with decimal="," or decimal="."')
    return mark


def _refuse(bad: pd.Series, problem: str) -> None:
    if bad.any():
        raise NumeralError(int(bad.index[bad.to_numpy().argmax()]), problem)
