"""Where a trial is, in the terms of the user's own table."""

import numpy as np
import pandas as pd

from hafvf_pymc._util.labels import as_label
from hafvf_pymc.core.trials import Trials


def trial_numbers(trials: Trials) -> np.ndarray:
    """Each row's number as the table has it, or counted from 1 if it has none."""
    column = (trials.columns.get("trial") or ("trial",))[-1]
    if column not in trials.table or trials.table[column].isna().any():
        return trials.trial
    return trials.table[column].to_numpy()


def keys(trials: Trials, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Columns to merge on: subject and trial, and the blocks too if the trial counter restarts."""
    numbers = trial_numbers(trials)
    found = {"subject": np.array(trials.subjects, object)[trials.subject], "trial": numbers}
    if pd.DataFrame(found).duplicated().any():
        for column in (*trials.columns.get("trial", ())[:-1], *trials.columns.get("reset", ())):
            found.setdefault(column, trials.table[column].to_numpy())
    return {name: values[rows] for name, values in found.items()}


def place(trials: Trials, row: int | np.integer) -> str:
    (subject,), (trial,), *_ = (found := keys(trials, np.array([row]))).values()
    blocks = "".join(f", {name} {as_label(label)}" for name, (label,) in [*found.items()][2:])
    return f"trial {trial} of subject {subject!r}{blocks}"
