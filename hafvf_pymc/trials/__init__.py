"""A study's trials as arrays, whatever table they came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hafvf_pymc.errors import InputError
from hafvf_pymc.labels import as_text, listed

if TYPE_CHECKING:
    import xarray as xr

_BY_ROW = ("choice", "offered", "outcomes", "payoffs", "rt", "report", "state", "second_choice")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Trials:
    """What was offered, chosen and seen. Made by `read_trials`.

    Every array has one entry per row of `table`. Rows are grouped by subject, in order of first
    appearance, and in time order within a subject. An episode is a run of trials between resets.
    """

    table: pd.DataFrame  # all input columns; the index is the row's position in the input
    subjects: tuple[str, ...]
    options: tuple[str, ...]
    subject: np.ndarray  # index into `subjects`
    episode: np.ndarray  # counts from 0 through the whole study
    choice: np.ndarray  # index into `options`; -1 if missed, or if the task has no choices
    offered: np.ndarray  # (row, option) bool
    outcomes: np.ndarray  # (row, option); NaN where unseen
    payoffs: np.ndarray | None = None  # (row, option): what each would have paid, seen or not
    rt: np.ndarray | None = None  # seconds; NaN if missing
    report: np.ndarray | None = None  # NaN if missing
    # Two-stage tasks: `options` lists the first stage's, then those of each state.
    states: tuple[str, ...] = ()
    option_state: np.ndarray | None = None  # (option,) index into `states`; -1 for the first stage
    state: np.ndarray | None = None  # index into `states`; -1 if none was reached
    second_choice: np.ndarray | None = None  # index into `options`; -1 if missed
    # How the table was read.
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of `table`, by role
    detected: tuple[str, ...] = ()  # the roles that the user did not name
    notes: tuple[str, ...] = ()
    rt_problem: str | None = None  # why a column of times that was detected cannot be used

    def __len__(self) -> int:
        return len(self.subject)

    @property
    def trial(self) -> np.ndarray:
        """Each row's number within its subject, from 1."""
        return np.arange(len(self)) - np.searchsorted(self.subject, self.subject) + 1

    @property
    def position(self) -> np.ndarray:
        """Each row's position within its episode, from 0."""
        return np.arange(len(self)) - np.searchsorted(self.episode, self.episode)

    def response_times(self) -> np.ndarray:
        """The times in seconds, or an error that says why there are none."""
        if self.rt is None:
            raise InputError(
                self.rt_problem or "These trials have no response times. Name their column as `rt`."
            )
        return self.rt

    def select(self, subjects: int | str | Iterable[object]) -> "Trials":
        """Some subjects' trials: the first N, or those with these labels, in the study's order.

        All options are kept, so that results for different subjects line up.
        """
        kept = self._find(subjects)
        rows = np.flatnonzero(np.isin(self.subject, kept))
        arrays: dict[str, Any] = {name: getattr(self, name) for name in _BY_ROW}
        return replace(
            self,
            table=self.table.iloc[rows],
            subjects=tuple(self.subjects[i] for i in kept),
            subject=np.searchsorted(kept, self.subject[rows]),
            episode=np.unique(self.episode[rows], return_inverse=True)[1],
            **{name: array[rows] for name, array in arrays.items() if array is not None},
        )

    def describe(self) -> str:
        """What was read: subjects, trials, options, missed trials, episodes and columns."""
        from hafvf_pymc.trials.describe import as_plain_text

        return as_plain_text(self)

    def to_datatree(self) -> "xr.DataTree":
        """Everything held here, in a form that netCDF can store."""
        from hafvf_pymc.trials.storage import to_datatree

        return to_datatree(self)

    @staticmethod
    def from_datatree(tree: "xr.DataTree") -> "Trials":
        """The trials that `to_datatree` stored."""
        from hafvf_pymc.trials.storage import from_datatree

        return from_datatree(tree)

    def __repr__(self) -> str:
        counts = {"subject": len(self.subjects), "trial": len(self), "option": len(self.options)}
        parts = (f"{n} {noun}{'' if n == 1 else 's'}" for noun, n in counts.items())
        return f"<Trials: {', '.join(parts)}>"

    def _repr_html_(self) -> str:
        from hafvf_pymc.trials.describe import as_html

        return as_html(self)

    def _find(self, subjects: int | str | Iterable[object]) -> np.ndarray:
        if isinstance(subjects, int | np.integer):
            kept = list(range(min(subjects, len(self.subjects))))
        elif isinstance(subjects, Iterable):
            index = {label: i for i, label in enumerate(self.subjects)}
            labels = [subjects] if isinstance(subjects, str) else list(map(as_text, subjects))
            if unknown := [label for label in labels if label not in index]:
                raise InputError(
                    f"There is no subject {listed(unknown)}. The subjects are {listed(index)}."
                )
            kept = [index[label] for label in labels]
        else:
            raise InputError(f"Give a number of subjects or their labels, not {subjects!r}.")
        if not kept:
            raise InputError(f"Select at least one subject, not {subjects!r}.")
        return np.unique(kept)
