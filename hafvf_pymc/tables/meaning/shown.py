"""What a trial shows before the response: a cue, and features such as each option's stake."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hafvf_pymc._util.labels import as_label, header_key, listed, natural_key
from hafvf_pymc.core.features import checked_name, feature_columns
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.errors import InputError
from hafvf_pymc.tables.cells.table import Table
from hafvf_pymc.tables.meaning.options import Choices, distinct
from hafvf_pymc.tables.meaning.roles import Roles, as_list
from hafvf_pymc.tables.meaning.suspects import doubt_lookalikes, doubt_numeric_codes

_THING = r"(cue|stim|stimulus|stimuli|pair|picture|image|symbol|fractal|shape|context)"
_CUE_LIKE = re.compile(
    rf"{_THING}{{1,2}}(s|id|no|nr|num|number|name|type|file|index)?|(trial)?(type|cond|condition)"
)
_SLOT_LIKE = re.compile(rf"({_THING}|option)(left|right|[12ab])|(left|right)({_THING}|option)?")
_INTERLEAVED = 0.2  # share of trials on which such a column changes


def read_cues(table: Table, roles: Roles, answered: np.ndarray) -> tuple[tuple[str, ...], Any]:
    """The cues' labels, and each row's index. Several columns make one cue together."""
    if "cue" not in roles.columns:
        return (), None
    parts = []
    for column in roles.columns["cue"]:
        parts.append(labels := table.labels(column, ("none", "None")))
        table.refuse(column, answered & (labels == ""), "names no cue. Fill it in")
        doubt_lookalikes(table, column, distinct(labels), "cue")
    joint = np.array([", ".join(row) if all(row) else "" for row in zip(*parts, strict=True)])
    cues = tuple(sorted(map(str, distinct(joint)), key=natural_key))
    return cues, pd.Index(cues).get_indexer(pd.Index(joint)).astype(np.int64)


def doubt_cues(table: Table, roles: Roles, trials: Trials) -> None:
    """Warn of cues that never come back, or of a column that looks like cues but is unused."""
    if trials.cue is not None:
        if len(trials) > 10 and (trials.step == 0).mean() > 0.8:
            table.doubts.append(
                f"Most cues in {listed(roles.columns['cue'])} are shown only once before a reset, "
                "so next to nothing can be learned. Check `cue`."
            )
        return
    later = trials.position > 0
    if "cue" in roles.declined or "offered" in roles.columns or later.sum() < 10:
        return

    def interleaved(pattern: re.Pattern[str]) -> list[str]:
        found = []
        for name in table.headers:
            if name not in roles.used() and pattern.fullmatch(header_key(name)):
                codes = pd.factorize(trials.table[name].astype("str").where(trials.choice >= 0))[0]
                shown = later & (codes >= 0) & (np.roll(codes, 1) >= 0)
                changes = (shown & (codes != np.roll(codes, 1))).sum()
                again = pd.DataFrame({"episode": trials.episode, "code": codes}).duplicated()
                if changes > _INTERLEAVED * later.sum() and again.mean() > 0.5:
                    found.append(name)
        return found

    if cues := interleaved(_CUE_LIKE):
        table.doubts.append(
            f"Column {listed(cues)} looks like interleaved cues or pairs, but is not used, so all "
            f"trials share one set of beliefs. To keep beliefs for each, pass cue={cues[0]!r}; "
            "otherwise cue=False."
        )
    elif len(slots := interleaved(_SLOT_LIKE)) > 1 and not _are_options(trials, slots):
        table.doubts.append(
            f"Columns {listed(slots)} look like pairs that change from trial to trial, but are "
            "not used, so the codes of the choices are what is learned about. Name them as "
            "`offered`, with `choice_slots`, or as `cue`; otherwise pass cue=False."
        )


def _are_options(trials: Trials, slots: list[str]) -> bool:
    """Whether the columns only say on which side each option stood, with all on offer."""
    shown = {as_label(each) for name in slots for each in trials.table[name].dropna().unique()}
    return shown == set(trials.options) and len(shown) == len(slots)


def read_features(
    table: Table, roles: Roles, given: Any, choices: Choices, needed: np.ndarray
) -> tuple[tuple[str, ...], np.ndarray | None]:
    """The names, and the values (row, feature, option), which are finite wherever `needed`."""
    if given is None or given is False or not as_list(given):
        return (), None
    named = dict(given) if isinstance(given, Mapping) else [(k, k) for k in as_list(given)]
    found, used = {}, []
    for name, source in dict(named).items():
        values = found[checked_name(name)] = np.full(needed.shape, np.nan)
        for column, cells in _sources(table, name, source, choices):
            numbers = table.numbers(column, cells.any(axis=1))
            doubt_numeric_codes(table, column, numbers)
            lacking = np.isnan(numbers) & (cells & needed).any(axis=1)
            table.refuse(column, lacking, f"gives no {name} for an option on offer. Fill it in")
            values[cells] = np.broadcast_to(numbers[:, None], cells.shape)[cells]
            used.append(column)
        if (lacking := (np.isnan(values) & needed).any(axis=0)).any():
            raise InputError(
                f"The feature {name!r} has no column for the option "
                f"{listed(np.array(choices.options)[lacking])}. Give one, if only of zeros."
            )
    responses = roles.used("choice", "outcome", "rt")
    if late := [column for column in dict.fromkeys(used) if column in responses]:
        table.doubts.append(
            f"A feature is known before the response, but {listed(late)} also holds the response "
            "or its outcome. A model that reads it would see the future. Check `features`."
        )
    roles.columns["features"] = tuple(dict.fromkeys(used))
    return tuple(found), np.stack(list(found.values()), axis=1)


def _sources(table: Table, name: str, source: Any, choices: Choices) -> list[tuple[str, Any]]:
    """Each column of a feature, with the cells (row, option) that it fills."""
    options, index = choices.options, np.arange(len(choices.options))
    if isinstance(source, list | tuple):
        if len(source) != len(choices.slots):
            raise InputError(
                f"The feature {name!r} as a list needs one column for each column listed in "
                f"`offered`. Otherwise map the options to columns, as in {{{options[0]!r}: ...}}."
            )
        columns = [table.require(column, "features") for column in source]
        return [(k, slot[:, None] == index) for k, slot in zip(columns, choices.slots, strict=True)]
    if not isinstance(source, Mapping):
        own = feature_columns(name, options, table.headers) if source == name else None
        source = dict(zip(options, own or [source] * len(options), strict=True))
    keyed = {as_label(option): table.require(k, "features") for option, k in source.items()}
    if strangers := [label for label in keyed if label not in options]:
        raise InputError(
            f"The feature {name!r} names {listed(strangers)}, but the options are "
            f"{listed(options)}."
        )
    return [
        (column, np.tile([keyed.get(label) == column for label in options], (len(table), 1)))
        for column in dict.fromkeys(keyed.values())
    ]
