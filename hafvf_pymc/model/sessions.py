"""The sessions of a test-retest study, in each of which a subject has values of their own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hafvf_pymc._util.arguments import check_names
from hafvf_pymc._util.labels import as_label, listed
from hafvf_pymc.core.places import place
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.errors import InputError

_MOST_SESSIONS = 8


@dataclass(frozen=True, eq=False)
class Sessions:
    column: str
    labels: tuple[str, ...]  # numbers by size, and words as they first appear
    of_row: np.ndarray  # index into `labels`
    attended: np.ndarray  # bool, (subject, session)

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def of(cls, trials: Trials, column: Any) -> "Sessions":
        if not isinstance(column, str):
            raise InputError(f"sessions is {column!r}. Give the name of one column.")
        check_names("column for `sessions`", [column], trials.table.columns)
        cells = trials.table[column]
        if (blank := cells.isna().to_numpy()).any():
            raise InputError(
                f"Column {column!r} has no session at {place(trials, blank.argmax())}. Fill it in."
            )
        of_row, labels = _numbered(cells)
        attended = np.zeros((len(trials.subjects), len(labels)), bool)
        attended[trials.subject, of_row] = True
        sessions = cls(column, labels, of_row, attended)
        sessions._check(trials)
        return sessions

    def in_order(self, trials: Trials) -> Trials:
        """With the words that name sessions as ordered levels, so that "pre" precedes "post"."""
        cells = trials.table[self.column]
        if pd.api.types.is_numeric_dtype(cells):
            return trials
        ordered = pd.Categorical.from_codes(self.of_row, pd.Index(self.labels))
        return replace(trials, table=trials.table.assign(**{self.column: ordered}))

    def doubts(self) -> list[str]:
        """About a session so rare that it may be a slip."""
        counts = self.attended.sum(axis=0)
        return [
            f"Only one subject has session {label!r} of column {self.column!r}. If it is one of "
            "the other sessions, spell it alike."
            for label, count in zip(self.labels, counts, strict=True)
            if count == 1 and counts.max() > 2
        ]

    def _check(self, trials: Trials) -> None:
        column = self.column
        if not (self.attended.sum(axis=1) > 1).any():
            raise InputError(
                f"No subject has more than one session in column {column!r}. Give each person the "
                "same id in all sessions, or leave out `sessions`."
            )
        if len(self) > _MOST_SESSIONS:
            raise InputError(
                f"Column {column!r} has {len(self)} sessions ({listed(self.labels, 3)}), and a "
                f"model takes up to {_MOST_SESSIONS}. Name them alike for everyone, such as 1 and "
                "2 in place of dates."
            )
        if (carried := (np.diff(self.of_row) != 0) & (np.diff(trials.episode) == 0)).any():
            raise InputError(
                f"A new session starts at {place(trials, carried.argmax() + 1)}, but learning "
                f"does not start anew there. Name {column!r} in `reset` of read_trials. If what "
                "was learned carries over, leave out `sessions` and put the column in a formula."
            )


def _numbered(cells: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    codes, distinct = pd.factorize(cells)
    spelled = [as_label(each) for each in distinct]
    labels = list(dict.fromkeys(spelled))
    if isinstance(cells.dtype, pd.CategoricalDtype):
        labels = [label for label in map(as_label, cells.cat.categories) if label in labels]
    if not np.isnan(numbers := pd.to_numeric(labels, errors="coerce")).any():
        labels = [labels[index] for index in np.argsort(numbers)]
    return pd.Index(labels).get_indexer(pd.Index(spelled))[codes], tuple(labels)
