"""A study's trials as arrays, whatever table they came from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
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
