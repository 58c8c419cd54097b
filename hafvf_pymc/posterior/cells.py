"""`by=`: the rows of a table, split into cells by the levels of its columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hafvf_pymc._util.arguments import check_names
from hafvf_pymc._util.labels import as_label, listed, natural_key
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.errors import InputError

type By = str | Iterable[str] | Mapping[str, Any] | None
type Levels = dict[str, list[Any] | None]  # by column: the levels asked for, if any were

MOST_LEVELS = 8  # a column with more numbers than this is a measurement


def as_names(what: str, given: Any) -> list[str]:
    """One name or several, as a list."""
    if given is None or isinstance(given, str):
        return [] if given is None else [given]
    if isinstance(given, list | tuple | pd.Index | set | Mapping) and all(
        isinstance(name, str) for name in given
    ):
        return list(dict.fromkeys(given))
    raise InputError(f"{what} is a {type(given).__name__}. Give a name, or a list of names.")


def as_levels(by: By, what: str = "by") -> Levels:
    levels: Levels = dict.fromkeys(as_names(what, by))
    for name, given in by.items() if isinstance(by, Mapping) else ():
        several = isinstance(given, Iterable) and not isinstance(given, str)
        if given is not None:
            levels[name] = (list(given) if several else [given]) or None
    return levels


def is_measurement(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and values.nunique() > MOST_LEVELS


def varies_within_subjects(values: pd.Series, subject: np.ndarray) -> bool:
    return bool((values.groupby(subject).nunique() > 1).any())


def study_table(trials: Trials) -> pd.DataFrame:
    """The trials' table, in which `subject` always names the subjects."""
    labels = np.array(trials.subjects, object)[trials.subject]
    return trials.table.assign(subject=labels).reset_index(drop=True)


@dataclass(frozen=True)
class Cells:
    """Each combination of levels that some row has."""

    names: tuple[str, ...]
    levels: list[tuple[Any, ...]]
    code: np.ndarray  # each row's cell, or -1 for none
    axes: list[list[Any]]  # each column's levels, in order

    @classmethod
    def of(cls, frame: pd.DataFrame, subject: np.ndarray, by: Levels) -> "Cells":
        """A measurement is cut into thirds, unless its levels are given."""
        if not by:
            return cls((), [()], np.zeros(len(frame), int), [])
        split = [_split(column_of(frame, name), subject, by[name]) for name in by]
        codes = np.column_stack([code for code, _ in split])
        known = (codes >= 0).all(axis=1)
        if not known.any():
            raise InputError(f"No trial has a level of {listed(by)} at once. Name other columns.")
        found, inverse = np.unique(codes[known], axis=0, return_inverse=True)
        code = np.full(len(frame), -1)
        code[known] = inverse.ravel()
        levels = [tuple(each[i] for (_, each), i in zip(split, row, strict=True)) for row in found]
        return cls(tuple(by), levels, code, [each for _, each in split])

    @classmethod
    def of_trials(cls, trials: Trials, by: By) -> "Cells":
        return cls.of(study_table(trials), trials.subject, as_levels(by))

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def labels(self) -> list[str]:
        return [cell_label(self.names, each) for each in self.levels]

    def members(self, subject: np.ndarray, count: int) -> np.ndarray:
        """How many rows each subject has in each cell: (cell, subject)."""
        counts = np.zeros((len(self), count), int)
        np.add.at(counts, (self.code[self.code >= 0], subject[self.code >= 0]), 1)
        return counts

    def stack(self, tables: Iterable[pd.DataFrame | None]) -> pd.DataFrame:
        """A table for each cell as one, whose index begins with the cell's levels."""
        pairs = zip(self.levels, tables, strict=True)
        found = {cell: table for cell, table in pairs if table is not None}
        return pd.concat(found, names=list(self.names)) if self.names else found[()]

    def among(self, rows: np.ndarray) -> "Cells":
        """Without the cells that none of these rows is in."""
        present = np.setdiff1d(self.code[rows], [-1])
        if not len(present):
            raise InputError(f"None of these trials has such a level of {listed(self.names)}.")
        code = pd.Index(present).get_indexer(pd.Index(self.code))
        return replace(self, levels=[self.levels[index] for index in present], code=code)


def cell_label(columns: Iterable[Any], levels: Iterable[Any]) -> str:
    """Such as "group = patient, block = 2"."""
    return ", ".join(f"{k} = {as_label(v)}" for k, v in zip(columns, levels, strict=True))


def column_of(frame: pd.DataFrame, name: str) -> pd.Series:
    check_names("column", [name], frame.columns)
    return frame[name]


def levels_of(values: pd.Series, wanted: list[Any] | None) -> list[Any]:
    """The column's own values: all of them in their natural order, or those wanted."""
    found = values.dropna().drop_duplicates()
    if isinstance(values.dtype, pd.CategoricalDtype):
        present = found.sort_values().tolist()
    else:
        present = sorted(found.tolist(), key=lambda level: natural_key(as_label(level)))
    if wanted is None:
        return present
    by_label = {as_label(level): level for level in present}
    for level in wanted:
        if as_label(level) not in by_label:
            raise InputError(
                f"Column {values.name!r} has no level {level!r}. It has {listed(by_label)}."
            )
    return list(dict.fromkeys(by_label[as_label(level)] for level in wanted))


def points_of(values: pd.Series, subject: np.ndarray, wanted: list[Any] | None) -> list[Any]:
    """Where to read a formula: at levels, or for a measurement at its mean and one sd off."""
    if not is_measurement(values):
        return levels_of(values, wanted)
    if wanted is None:
        counted = _counted(values, subject)
        return [float(f"{counted.mean() + side * counted.std():.4g}") for side in (-1, 0, 1)]
    if not all(isinstance(each, Real) and np.isfinite(float(each)) for each in wanted):
        raise InputError(f"Column {values.name!r} holds numbers. Give numbers, not {wanted!r}.")
    return list(dict.fromkeys(wanted))


def _counted(values: pd.Series, subject: np.ndarray) -> pd.Series:
    """Each subject counts once in a column that is constant within subjects."""
    within = varies_within_subjects(values, subject)
    return (values if within else values.groupby(subject).first()).dropna().astype(float)


def _split(
    values: pd.Series, subject: np.ndarray, wanted: list[Any] | None
) -> tuple[np.ndarray, list[Any]]:
    if wanted is not None or not is_measurement(values):
        levels = levels_of(values, wanted)
        return pd.Index(levels, dtype=object).get_indexer(pd.Index(values, dtype=object)), levels
    edges = np.unique(np.quantile(_counted(values, subject), [1 / 3, 2 / 3], method="lower"))
    inner = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)]
    numbers = values.to_numpy(float, na_value=np.nan)
    code = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers))
    return code, [f"up to {edges[0]:.4g}", *inner, f"over {edges[-1]:.4g}"]
