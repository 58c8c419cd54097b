"""Outcomes that no single cell holds: gains less losses, and what the other option paid."""

import numpy as np
import pandas as pd

from hafvf_pymc._util.labels import listed
from hafvf_pymc.errors import InputError
from hafvf_pymc.tables.cells.table import Table
from hafvf_pymc.tables.meaning.options import Choices
from hafvf_pymc.tables.meaning.roles import Roles
from hafvf_pymc.tables.meaning.suspects import doubt_numeric_codes

_PARTS = {"gain": 0, "gains": 0, "loss": 1, "losses": 1}


def find_gains_and_losses(table: Table, roles: Roles) -> None:
    """Mark `outcome` as such a pair of columns, if it was given so or has hBayesDM's names."""
    keys = roles.keys.get("outcome", ())
    if sorted(_PARTS.get(key, 2) for key in keys) == [0, 1]:
        choice = roles.one("choice")
        if choice is None or not set(keys) & set(table.labels(choice)):  # else they are options
            columns = sorted(roles.by_option("outcome").items(), key=lambda each: _PARTS[each[0]])
            roles.columns["outcome"], roles.net = tuple(column for _, column in columns), True
            del roles.keys["outcome"]
    elif not {"outcome", "payoffs"} & {*roles.columns, *roles.declined}:
        gain, loss = table.find("gain"), table.find("loss")
        wide = any(header.lower().startswith(("outcome_", "outcome ")) for header in table.headers)
        if gain and loss and not wide and not {gain, loss} & roles.used():
            roles.columns["outcome"], roles.net = (gain, loss), True
            roles.detected.append("outcome")


def net_outcomes(table: Table, roles: Roles, rows: np.ndarray) -> np.ndarray:
    """The gain less the size of the loss. An empty cell beside a filled one is zero."""
    columns = roles.columns["outcome"]
    gains, losses = (table.numbers(column, rows) for column in columns)
    for column, values in zip(columns, (gains, losses), strict=True):
        doubt_numeric_codes(table, column, values)
    table.refuse(
        columns[0], gains < 0, "is a negative gain. Check which column is which in `outcome`"
    )
    if (losses < 0).any() and (losses > 0).any():
        table.doubts.append(
            f"Column {columns[1]!r} is negative in {table.rows(losses < 0)} and positive in "
            f"{table.rows(losses > 0)}. All count as losses; move any gain to {columns[0]!r}."
        )
    table.notes.append(f"Each outcome is {columns[0]!r} less the size of {columns[1]!r}.")
    net = np.nan_to_num(gains) - abs(np.nan_to_num(losses))
    return np.where(np.isnan(gains) & np.isnan(losses), np.nan, net)


def with_complements(
    table: Table, choices: Choices, offered: np.ndarray, outcomes: np.ndarray
) -> np.ndarray:
    """Exactly one of two options wins, so an outcome that was seen gives the other's."""
    seen = ~np.isnan(outcomes)
    known = seen.any(axis=1)
    if choices.second is not None or (offered[known].sum(axis=1) != 2).any():
        raise InputError(
            "`complementary` needs one stage, with exactly 2 options on offer in every trial. "
            "Name the `offered` columns, or give each option's outcome a column of its own."
        )
    levels = np.sort(pd.unique(outcomes[seen]))
    levels = np.array([0.0, 1.0]) if set(levels) < {0, 1} else levels
    if len(levels) != 2:
        raise InputError(
            "`complementary` needs outcomes of two values, a win and a loss, but they are "
            f"{listed((f'{level:g}' for level in levels), 5)}. Give a column that says whether "
            "the choice won as `outcome`, and the amounts at stake as `features`."
        )
    total = np.nansum(outcomes, axis=1)
    if (alike := (seen.sum(axis=1) > 1) & (total != levels.sum())).any():
        raise InputError(
            f"Both options have the same outcome in {table.rows(alike)}, so not exactly one of "
            "them wins. Leave out `complementary`."
        )
    table.notes.append("The option not chosen won exactly when the chosen one did not.")
    other = np.where(total == levels[0], levels[1], levels[0])
    return np.where(known[:, None] & offered & ~seen, other[:, None], outcomes)
