"""Who each row belongs to."""

import re

import numpy as np
import pandas as pd

from hafvf_pymc.errors import InputError
from hafvf_pymc.labels import BLANKS, header_key, listed
from hafvf_pymc.tables.cells.table import Table
from hafvf_pymc.tables.meaning.roles import Roles
from hafvf_pymc.tables.meaning.suspects import doubt_lookalikes

_SUBJECT_LIKE = re.compile(
    r"(sub|subj|subject|sbj|participant|part|pp|ppt|ppn|person|patient|animal|rat|mouse|monkey"
    r"|worker|user|player|agent|vp|proband|sujet|prolific)s?\.?(id|pid|idx|no|nr|num|number|code"
    r"|name)?|id|pid|sid|uid|name"
)
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)


def read_subjects(table: Table, roles: Roles) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's index into the subjects' labels, which are in order of first appearance."""
    column = roles.one("subject")
    ids = np.full(len(table), "1", dtype=object)
    if column is not None:
        ids = _read_ids(table, column)
    elif "subject" not in roles.declined:
        ids = ids if table.file is None else table.file
        _refuse_hidden_subjects(table, roles, ids)
        table.notes.append(
            "No subject column: "
            + ("the table is one subject." if table.file is None else "each file is a subject.")
        )
    index, labels = pd.factorize(ids)
    return index.astype(np.int64), tuple(labels)


def _read_ids(table: Table, column: str) -> np.ndarray:
    ids = table.text(column)
    series = pd.Series(ids)
    absent = series.isin(["", *table.codes.get(column, ())])
    table.refuse(column, absent.to_numpy(), "names no subject. Fill it in, or delete the row")
    counts = series.value_counts(sort=False)
    for label, count in counts.items():
        if count == 1 and _SUMMARY.fullmatch(label):
            table.refuse(column, ids == label, "looks like a summary, not a trial. Delete the row")
        if label.lower() in BLANKS:
            table.doubts.append(
                f"Column {column!r}, {table.where(int(np.argmax(ids == label)))}: {label!r} was "
                "read as a subject's id. If it marks a missing id, fill it in or delete the rows."
            )
    if len(counts) == len(table) > 10:
        table.doubts.append(f"Column {column!r} makes every row a subject. Check `subject`.")
    doubt_lookalikes(table, column, counts.index, "subject")
    if table.file is not None:
        files = pd.Series(table.file).groupby(ids).nunique()
        if (files > 1).any():
            table.doubts.append(
                f"Column {column!r}: the rows of {listed(files.index[files > 1])} come from "
                "several files and were joined. If those are different people, correct the ids."
            )
    return ids


def _refuse_hidden_subjects(table: Table, roles: Roles, ids: np.ndarray) -> None:
    for column in table.headers:
        if column not in roles.used() and _SUBJECT_LIKE.fullmatch(header_key(column)):
            values = pd.Series(table.text(column))
            if values.groupby(ids).nunique().max() > 1 and values.duplicated().any():
                raise InputError(
                    f"Column {column!r} suggests {values.nunique():,} subjects, but no column was "
                    f"named as `subject`. Pass subject={column!r}, or subject=False if all rows "
                    "are one subject's."
                )
