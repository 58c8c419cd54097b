"""From rows that are all trials to `Trials`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hafvf_pymc.core.trials import Trials
from hafvf_pymc.errors import InputError
from hafvf_pymc.tables.cells.limits import check_padded
from hafvf_pymc.tables.cells.table import Table
from hafvf_pymc.tables.meaning.gaps import settle_gaps
from hafvf_pymc.tables.meaning.options import read_choices
from hafvf_pymc.tables.meaning.order import order_trials
from hafvf_pymc.tables.meaning.outcomes import read_offered, read_outcomes, read_payoffs
from hafvf_pymc.tables.meaning.roles import ROLES, Roles
from hafvf_pymc.tables.meaning.stages import add_second_stage
from hafvf_pymc.tables.meaning.subjects import read_subjects
from hafvf_pymc.tables.meaning.suspects import doubt_numeric_codes
from hafvf_pymc.tables.meaning.times import read_times
from hafvf_pymc.tables.meaning.unpaid import doubt_options, doubt_unpaid


@dataclass(frozen=True)
class Declared:
    """What the user has said about the task, in the keywords of `read_trials`."""

    options: tuple[str, ...]
    second_options: Mapping | None
    choice_slots: Mapping | None
    rt_unit: str | None
    gaps: str | None


def assemble(table: Table, roles: Roles, declared: Declared) -> Trials:
    who, subjects = read_subjects(table, roles)
    choices = read_choices(table, roles, declared.options, declared.choice_slots)
    if roles.two_stage:
        choices = add_second_stage(table, roles, choices, declared.second_options)
    on_offer = read_offered(table, roles, choices)
    outcomes = read_outcomes(table, roles, choices)
    has_choices = "choice" in roles.columns
    missed = choices.paid < 0 if has_choices else np.isnan(outcomes).all(axis=1)
    order, episode = order_trials(table, roles, who, missed)
    check_padded(int(np.bincount(episode).max()), int(episode[-1]) + 1, len(choices.options))

    answered = (choices.first >= 0) | (not has_choices)
    times, rt_problem = _read_times(table, roles, declared.rt_unit, answered, who)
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
    doubt_unpaid(table, roles, choices, outcomes, who)
    if not declared.options:
        doubt_options(table, roles, choices, outcomes, who)
    trials = Trials(
        table=_covariates(table, roles).iloc[order],
        subjects=subjects,
        options=choices.options,
        episode=episode,
        states=choices.states,
        option_state=choices.option_state,
        **ordered,
        columns={role: roles.columns[role] for role in ROLES if role in roles.columns},
        detected=tuple(roles.detected),
        rt_problem=rt_problem,
    )
    return settle_gaps(table, roles, trials, order, declared.gaps)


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
    ids = roles.columns.get("subject", ())
    frame = pd.DataFrame(
        {
            name: pd.Series(table.text(name), dtype="str") if name in ids else table.covariate(name)
            for name in table.headers
        }
    )
    return frame if table.positions is None else frame.set_axis(table.positions)
