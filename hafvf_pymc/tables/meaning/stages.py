"""The second stage of a two-stage task."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hafvf_pymc.errors import InputError
from hafvf_pymc.labels import listed, natural_key
from hafvf_pymc.tables.cells.limits import check_options
from hafvf_pymc.tables.cells.table import Table
from hafvf_pymc.tables.meaning.options import Choices, declared_options, distinct, index_of
from hafvf_pymc.tables.meaning.roles import Roles, as_list
from hafvf_pymc.tables.meaning.suspects import drop_missed_codes


def add_second_stage(
    table: Table, roles: Roles, choices: Choices, second_options: Mapping | None
) -> Choices:
    state_column, column = roles.columns["state"][0], roles.columns["second_choice"][0]
    if second_options is None:
        reached = drop_missed_codes(table, state_column, table.labels(state_column), ())
        chosen = drop_missed_codes(table, column, table.labels(column), ())
        # What a state's cell holds after a missed first choice is often a placeholder.
        reached = np.where((choices.first < 0) & (chosen == ""), "", reached)
        check_options(len(distinct(reached)), len(table), state_column)
        menus = _menus(reached, chosen)
    else:
        menus = _declared_menus(second_options)
        chosen = table.labels(column, tuple(label for menu in menus.values() for label in menu))
        reached = table.labels(state_column, tuple(menus))
        reached = np.where((choices.first < 0) & (chosen == ""), "", reached)
    table.refuse(
        state_column,
        (reached == "") & (chosen != ""),
        "gives no state, though a second choice was made. Fill it in",
    )
    if not menus or not all(menus.values()):
        empty = [state for state, menu in menus.items() if not menu]
        raise InputError(
            f"Column {column!r} holds no choice"
            + (f" in the state {listed(empty)}" if empty else "")
            + ". List each state's options in `second_options`, or declare the state `missing`."
        )

    pairs = [(state, label) for state, menu in menus.items() for label in menu]
    options = (*choices.options, *(label for _, label in pairs))
    if len(set(options)) < len(options):
        options = (*choices.options, *(f"{state}:{label}" for state, label in pairs))
    if len(set(options)) < len(options):
        raise InputError(f"The stages' options {listed(options)} clash. Rename the first stage's.")
    check_options(len(options), len(table), column)

    states = tuple(menus)
    state = index_of(table, state_column, reached, states, "second_options")
    second = np.full(len(table), -1)
    option_state = [-1] * len(choices.options)
    for i, menu in enumerate(menus.values()):
        here = np.where(state == i, chosen, "")
        within = index_of(table, column, here, menu, "second_options")
        second = np.where(within >= 0, len(option_state) + within, second)
        option_state += [i] * len(menu)
    return replace(
        choices,
        options=options,
        states=states,
        option_state=np.array(option_state),
        state=state,
        second=second,
    )


def _menus(reached: np.ndarray, chosen: np.ndarray) -> dict[str, tuple[str, ...]]:
    states = sorted(distinct(reached), key=natural_key)
    seen = {state: set(distinct(chosen[reached == state])) for state in states}
    every = set(distinct(chosen))
    # Where states share their labels, one that nobody picked in some state was still there.
    shared = any(labels == every for labels in seen.values()) and all(seen.values())
    return {s: tuple(sorted(every if shared else seen[s], key=natural_key)) for s in states}


def _declared_menus(second_options: Mapping) -> dict[str, tuple[str, ...]]:
    if not isinstance(second_options, Mapping):
        raise InputError('`second_options` maps states to options, as in {"A": [1, 2]}.')
    menus = (declared_options(as_list(menu)) for menu in second_options.values())
    return dict(zip(declared_options(list(second_options)), menus, strict=True))
