"""Values that can be read, but probably do not mean what they say."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from hafvf_pymc._util.labels import as_label, header_key, listed
from hafvf_pymc.tables.cells.limits import check_options
from hafvf_pymc.tables.cells.table import Table

_CODE = re.compile(
    r"0|-1|-9|-?99+|-?888*|miss(ed)?|time[d _-]*out"
    r"|too[ _-]?(slow|late)|no[ _-]?resp(onse)?",
    re.IGNORECASE,
)
_NOT_A_LABEL = re.compile(r"[-+]?(inf|Inf|INF|Infinity|∞)|#[A-Z/0]+[!?]")
_CHOICE_LIKE = re.compile(
    r".*(choice|chosen).*|.*\.(keys|resp)|second"
    r"|(action|resp|response|key|keypress|button|option|arm|deck)2?"
)
_NUMERIC_CODES = (99, -99, 999, -999, 9999, -9999, 99999, -99999)


def drop_missed_codes(
    table: Table, column: str, labels: np.ndarray, known: tuple[str, ...]
) -> np.ndarray:
    """Blank the rare labels that look like codes for a missed trial, with a warning."""
    counts = pd.Series(labels[labels != ""]).value_counts()
    check_options(len(counts), 1, column)
    for label in counts.index:
        if _NOT_A_LABEL.fullmatch(label) and label not in known:
            table.refuse(
                column, labels == label, "is no option. Correct it, or list it in `missing`"
            )
    codes = [label for label in counts.index if _CODE.fullmatch(label) and label not in known]
    others = counts.drop(codes)
    for code in codes:
        # 0 and -1 are also common names of real options, so they must be much rarer.
        common_name = code == "0" or (code == "-1" and len(counts) == 2)
        rivals = counts.drop(code)
        if len(rivals) < 2 or others.empty:
            rare = False
        elif common_name:
            rare = counts[code] <= min(0.05 * len(labels), others.min() / 4)
        else:
            rare = counts[code] <= rivals.median() / 2
        if not rare and (common_name or code == "-1" or len(counts) > 20):
            continue
        first = table.where(int(np.argmax(labels == code)))
        table.doubts.append(
            f"Column {column!r}: {code!r} ({counts[code]:,} of {len(labels):,} rows, first at "
            f"{first}) looks like a code for a missed trial, "
            + ("and was read as one. " if rare else "but is frequent, so it was kept. ")
            + f"Say which it is: missing={{{column!r}: [{code!r}]}}, or list the options "
            "(`options`, or `second_options` for a second stage)."
        )
        if rare:
            labels = np.where(labels == code, "", labels)
    _doubt_stray_text(table, column, labels, others.drop(list(known), errors="ignore"))
    return labels


def _doubt_stray_text(table: Table, column: str, labels: np.ndarray, counts: pd.Series) -> None:
    words = counts[[not label.lstrip("-").isdecimal() for label in counts.index]]
    if 0 < words.sum() < counts.sum() / 4:
        first = table.where(int(np.argmax(labels == words.index[0])))
        table.doubts.append(
            f"Column {column!r} holds whole numbers but for {listed(words.index)} (as at {first}), "
            "read as labels of their own. Correct them, or list them in `missing` or `options`."
        )


def doubt_unused_choices(table: Table, used: set[str], role: str, reading: str) -> None:
    """Warn where a table is read without the choices of a stage, but seems to hold them."""
    likely = [h for h in table.headers if h not in used and _CHOICE_LIKE.fullmatch(header_key(h))]
    if likely:
        table.doubts.append(
            f"The table was read as {reading}, without choices. If {listed(likely)} "
            f"holds them, name it as `{role}`; otherwise pass {role}=False."
        )


def doubt_numeric_codes(table: Table, column: str, values: np.ndarray) -> None:
    """Warn of a 999 or the like that lies far outside the other values."""
    coded = np.isin(values, _NUMERIC_CODES)
    others = np.abs(values[~coded & ~np.isnan(values)])
    if coded.any() and len(others) > coded.sum():
        far = coded & (np.abs(values) > 5 * others.max())
        if far.any() and others.max() > 0:
            row = int(far.argmax())
            table.doubts.append(
                f"Column {column!r}, {table.where(row)}: {values[row]:g} looks like a code for a "
                f"missing value, but was read as a number. If it is a code, pass "
                f"missing={{{column!r}: [{values[row]:g}]}}."
            )


def doubt_lookalikes(table: Table, column: str, labels: Iterable[str], noun: str) -> None:
    """Warn of labels that differ only in letter case, spacing or how a number is written."""
    groups = defaultdict(list)
    for label in labels:
        key = "".join(as_label(label).casefold().split())
        groups[key.lstrip("0") if noun == "option" else key].append(label)
    for group in groups.values():
        if len(group) > 1:
            table.doubts.append(
                f"Column {column!r}: {listed(group)} are read as different {noun}s. "
                f"If they are one {noun}, spell it one way."
            )
            return
