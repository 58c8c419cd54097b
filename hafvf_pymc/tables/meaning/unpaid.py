"""Choices and options that do not behave as those of a learning task."""

import numpy as np
import pandas as pd

from hafvf_pymc._util.labels import listed
from hafvf_pymc.tables.cells.table import Table
from hafvf_pymc.tables.meaning.options import Choices
from hafvf_pymc.tables.meaning.roles import Roles


def doubt_unpaid(
    table: Table, roles: Roles, choices: Choices, outcomes: np.ndarray, subject: np.ndarray
) -> None:
    """Warn of far fewer outcomes than choices, or of none for a button that opens the task."""
    columns = roles.columns.get("outcome") or roles.columns["payoffs"]
    made = choices.paid >= 0
    unpaid = made & np.isnan(outcomes).all(axis=1)
    # If every outcome is the same, the empty cells are probably the other one.
    share = 0.1 if np.nanmin(outcomes) == np.nanmax(outcomes) else 0.5
    if "" in table.codes.get(columns[0], ()):
        return
    if unpaid.sum() >= max(5, share * made.sum()):
        table.doubts.append(
            f"Only {made.sum() - unpaid.sum():,} of {made.sum():,} choices have an outcome in "
            f"{listed(columns)}, so nothing is learned from {table.rows(unpaid)}."
            + (
                outcomes_elsewhere(table, roles, choices.paid)
                or " If an empty cell means no reward, write 0. If nothing was shown, pass "
                f"missing={{{columns[0]!r}: ['']}}."
            )
        )
    elif _only_at_the_ends(unpaid, made & ~unpaid, subject) and (
        set(choices.paid[unpaid]) <= set(choices.paid[made & ~unpaid])  # else see doubt_options
    ):
        table.doubts.append(
            f"Every subject has choices without an outcome before or after all others, in "
            f"{table.rows(unpaid)}. If they are no trials, leave them out with `where`; otherwise "
            f"pass missing={{{columns[0]!r}: ['']}}."
        )


def outcomes_elsewhere(table: Table, roles: Roles, paid: np.ndarray) -> str:
    """Where the outcomes are and how to read them, if many are on rows without a choice."""
    whole = table.whole or table
    column = roles.one("outcome")
    if column not in whole.headers or column is None:
        return ""
    chosen = np.flatnonzero(paid >= 0) if table.positions is None else table.positions[paid >= 0]
    elsewhere = whole.labels(column) != ""
    elsewhere[chosen] = False
    if not chosen.size or elsewhere.sum() < chosen.size / 2:
        return ""
    return (
        f" Outcomes stand on rows without a choice: {whole.rows(elsewhere)}. If each follows its "
        f"choice, select the choices' rows with `where`, and pass later_rows={column!r}."
    )


def doubt_options(
    table: Table, roles: Roles, choices: Choices, outcomes: np.ndarray, subject: np.ndarray
) -> None:
    """Warn of labels that were taken for options, but are estimates, codes or stray keys."""
    column, options = roles.one("choice"), choices.options
    if column is None or choices.slots or choices.second is not None or len(options) < 2:
        return
    numbers = pd.to_numeric(pd.Series(options).str.replace(",", "."), errors="coerce")
    if numbers.notna().mean() > 0.9 and len(options) >= (10 if (numbers % 1).any() else 20):
        table.doubts.append(
            f"Column {column!r} holds {len(options)} different numbers, each read as an option "
            f"({listed(options, 3)}). If they are estimates, pass report={column!r} and "
            "choice=False; otherwise list them in `options`."
        )
        return
    paid = outcomes[np.arange(len(table)), choices.first]
    made = choices.first >= 0
    counts = np.bincount(choices.first[made], minlength=len(options))
    for i, label in enumerate(options):
        rows, others = choices.first == i, made & (choices.first != i)
        if not (rows.any() and others.any()):
            continue
        sign = _sign(label, rows, others, paid, subject)
        rivals = np.delete(counts, i)
        # A slip of the finger would be on offer on every trial of every subject.
        if len(rivals) > 1 and 30 * counts[i] < rivals.min() and "offered" not in roles.columns:
            sign = sign or "is hardly ever chosen"
        if sign:
            table.doubts.append(
                f"Column {column!r}: the option {label!r} {sign}, in {table.rows(rows)}. If it "
                f"marks a missed trial, pass missing={{{column!r}: [{label!r}]}}; if those rows "
                "are no trials, leave them out with `where`; otherwise list it in `options`."
            )


def _sign(
    label: str, rows: np.ndarray, others: np.ndarray, paid: np.ndarray, subject: np.ndarray
) -> str | None:
    """What sets the rows of an option apart from the others', beyond chance."""
    unseen = np.isnan(paid)
    if others.sum() < 10:
        return None
    if unseen[rows].all() and unseen[others].mean() ** rows.sum() < 0.01:
        return "never has an outcome"
    usual = paid[rows][0]
    constant = (paid[rows] == usual).all() and (paid[others] == usual).mean() ** rows.sum() < 0.01
    if label in ("0", "-1") and constant and rows.sum() < others.sum() / 2:
        return f"always has the outcome {usual:g}"
    if _only_at_the_ends(rows, others, subject):
        return "is chosen only before or after all other choices"
    return None


def _only_at_the_ends(rows: np.ndarray, others: np.ndarray, subject: np.ndarray) -> bool:
    """Whether every subject has a few of `rows`, and none of them among the `others`."""
    passed = pd.Series(others).groupby(subject)
    before, total = passed.cumsum()[rows], passed.transform("sum")[rows]
    everyone = len(np.unique(subject[rows])) == subject.max() + 1 > 1
    return everyone and rows.sum() < others.sum() / 4 and all((before == 0) | (before == total))
