"""The arrays of a study, which `Trials` describes, selects from and stores."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TrialRecord:
    """The fields of `Trials`, which documents them."""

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
