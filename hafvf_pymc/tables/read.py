"""`read_trials`: from a long table to `Trials`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from hafvf_pymc.errors import DataWarning, InputError
from hafvf_pymc.tables.cells.limits import check_padded
from hafvf_pymc.tables.cells.table import Table
from hafvf_pymc.tables.files.grid import FileFormat
from hafvf_pymc.tables.files.sources import load_table
from hafvf_pymc.tables.meaning.options import declared_options, read_choices
from hafvf_pymc.tables.meaning.order import order_trials
from hafvf_pymc.tables.meaning.outcomes import read_offered, read_outcomes, read_payoffs
from hafvf_pymc.tables.meaning.roles import (
    Roles,
    as_list,
    assign_roles,
    declare_missing,
    expected_headers,
)
from hafvf_pymc.tables.meaning.stages import add_second_stage
from hafvf_pymc.tables.meaning.subjects import read_subjects
from hafvf_pymc.tables.meaning.suspects import doubt_numeric_codes
from hafvf_pymc.tables.meaning.times import PER_SECOND, read_times
from hafvf_pymc.trials import Trials

type Column = str | Literal[False] | None
type Columns = Column | Sequence[str] | Mapping[Any, str]


def read_trials(
    source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | pd.DataFrame,
    *,
    subject: Column = None,
    choice: Column = None,
    outcome: Columns = None,
    trial: Column | Sequence[str] = None,
    reset: Columns = None,
    rt: Column = None,
    report: Column = None,
    offered: Columns = None,
    choice_slots: Mapping[Any, str] | None = None,
    payoffs: Columns = None,
    state: Column = None,
    second_choice: Column = None,
    options: Sequence[Any] | None = None,
    second_options: Mapping[Any, Sequence[Any]] | None = None,
    missing: Any = None,
    rt_unit: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Trials:
    """Read a table with one row per trial.

    A column called by its role's name, or by hBayesDM's or HDDM's, is found without being named.
    `False` says that no column plays a role. Nothing resets unless `reset` is given.

    Parameters
    ----------
    source
        A DataFrame; a CSV, TSV, xlsx or Parquet file; or a folder, pattern or list of such files.
    subject, choice, rt, report
        The column of each. Estimation tasks have a `report` and no `choice`.
    outcome
        The column of the chosen option's outcome. Where more was shown: a list parallel to
        `offered`, or a mapping from option to column.
    trial
        The column to sort each subject's rows by, or several, such as `["block", "trial"]`.
    reset
        One or more columns that restart learning: block labels, or flags on first trials.
        `{"column": "label"}` or `{"column": "flag"}` says which.
    offered
        Columns that each name an option on offer, or a mapping from option to a 0/1 column.
    choice_slots
        A mapping from each code in the `choice` column to the `offered` column it stands for.
    payoffs
        What each option would have paid, unseen by the subject: a list or mapping as `outcome`.
    state, second_choice
        In a two-stage task, the state reached and the choice made there.
    options, second_options
        All options in order, and for a second stage a mapping from each state to its options.
    missing
        Codes for a missing value by column, as in `{"choice": [0], "rt": [-1]}`. A plain list
        applies to the choices.
    rt_unit
        "s" or "ms", where the times leave it unclear.
    separator, decimal, encoding, sheet
        How to read a file that is ambiguous. Sheets are named, or counted from 1.

    Examples
    --------
    >>> table = pd.DataFrame({"deck": ["A", "B", None], "win": [1, 0, None]})
    >>> read_trials(table, choice="deck", outcome="win").choice
    array([ 0,  1, -1])
    """
    given = {
        "subject": subject,
        "choice": choice,
        "outcome": outcome,
        "trial": trial,
        "reset": reset,
        "rt": rt,
        "report": report,
        "offered": offered,
        "payoffs": payoffs,
        "state": state,
        "second_choice": second_choice,
    }
    if rt_unit not in (None, *PER_SECOND):
        raise InputError(f'`rt_unit` is "s" or "ms", not {rt_unit!r}.')
    file_format = FileFormat(expected_headers(given), separator, decimal, encoding, sheet)
    table = load_table(source, file_format)
    roles = assign_roles(table, given)
    declare_missing(table, roles, missing)

    who, subjects = read_subjects(table, roles)
    declared = () if options is None else declared_options(as_list(options))
    choices = read_choices(table, roles, declared, choice_slots)
    if "state" in roles.columns:
        choices = add_second_stage(table, roles, choices, second_options)
    elif second_options is not None:
        raise InputError("`second_options` needs the columns `state` and `second_choice`.")
    on_offer = read_offered(table, roles, choices)
    outcomes = read_outcomes(table, roles, choices)
    has_choices = "choice" in roles.columns
    missed = choices.paid < 0 if has_choices else np.isnan(outcomes).all(axis=1)
    order, episode = order_trials(table, roles, who, missed)
    check_padded(int(np.bincount(episode).max()), int(episode[-1]) + 1, len(choices.options))

    answered = (choices.first >= 0) | (not has_choices)
    times, rt_problem = _read_times(table, roles, rt_unit, answered, who)
    by_row: dict[str, Any] = {
        "subject": who,
        "choice": choices.first,
        "offered": on_offer,
        "outcomes": outcomes,
        "payoffs": read_payoffs(table, roles, choices, on_offer, outcomes),
        "rt": times,
        "report": _read_reports(table, roles),
        "state": choices.state,
        "second_choice": choices.second,
    }
    ordered: dict[str, Any] = {k: v[order] for k, v in by_row.items() if v is not None}
    for doubt in table.doubts:
        warnings.warn(doubt, DataWarning, stacklevel=2)
    return Trials(
        table=_covariates(table, roles).iloc[order],
        subjects=subjects,
        options=choices.options,
        episode=episode,
        states=choices.states,
        option_state=choices.option_state,
        **ordered,
        columns={role: roles.columns[role] for role in given if role in roles.columns},
        detected=tuple(roles.detected),
        notes=(*table.notes, *table.doubts),
        rt_problem=rt_problem,
    )


def _read_times(
    table: Table, roles: Roles, unit: str | None, answered: np.ndarray, subject: np.ndarray
) -> tuple[np.ndarray | None, str | None]:
    """The times, or the problem with a column that the user may not care about."""
    column = roles.one("rt")
    if column is None:
        return None, None
    try:
        return read_times(table, column, unit, answered, subject), None
    except InputError as error:
        if "rt" not in roles.detected or unit is not None:
            raise
        return None, str(error)


def _read_reports(table: Table, roles: Roles) -> np.ndarray | None:
    column = roles.one("report")
    if column is None:
        return None
    try:
        reports = table.numbers(column)
    except InputError as error:
        if "report" not in roles.detected:
            raise
        raise InputError(f"{error} If it holds no estimates, pass report=False.") from None
    doubt_numeric_codes(table, column, reports)
    return reports


def _covariates(table: Table, roles: Roles) -> pd.DataFrame:
    ids = roles.one("subject")
    return pd.DataFrame(
        {
            name: pd.Series(table.text(name), dtype="str") if name == ids else table.covariate(name)
            for name in table.headers
        }
    )
