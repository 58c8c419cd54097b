"""Beliefs and learning signals trial by trial, with their posterior intervals."""

import numpy as np
import pandas as pd
import xarray as xr

from hafvf_pymc.core.places import keys
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.model.signals import signals
from hafvf_pymc.model.spec import ModelSpec


def trajectories(
    model: ModelSpec, samples: xr.Dataset, every_option: bool, prob: float
) -> pd.DataFrame:
    trials = model.trials
    columns = _summaries(model, samples, prob)
    rows, n_options = np.arange(len(trials)), len(trials.options)
    if every_option:
        rows = np.repeat(rows, n_options)
        option = np.tile(np.arange(n_options), len(trials))
        chosen = trials.choice[rows] == option
        if trials.second_choice is not None:
            chosen |= trials.second_choice[rows] == option
        table = _at(trials, columns, rows, option)
        table.insert(1, "chosen", chosen)
    else:
        table = _at(trials, columns, rows, trials.choice if n_options > 1 else 0 * rows)
        if trials.second_choice is not None:
            second = _at(trials, columns, rows, trials.second_choice)
            table = table.join(second.add_prefix("second_"))
    places = {k: v for k, v in keys(trials, rows).items() if k not in table}
    table = pd.DataFrame(places).join(table)
    table.index = pd.Index(trials.table.index[rows], name="row")
    return table.sort_index(kind="stable")


def _at(
    trials: Trials, columns: dict[str, np.ndarray], rows: np.ndarray, option: np.ndarray
) -> pd.DataFrame:
    """The columns for one option in each row, and blanks where there is none."""
    picked = {
        name: np.where(option >= 0, values[rows, option], np.nan)
        for name, values in {"outcome": trials.outcomes, **columns}.items()
    }
    return pd.DataFrame({"option": np.array([*trials.options, None], object)[option], **picked})


def _summaries(model: ModelSpec, samples: xr.Dataset, prob: float) -> dict[str, np.ndarray]:
    """Each quantity's mean and interval, (row, option)."""
    columns: dict[str, np.ndarray] = {}
    for rows, found in signals(model, samples):
        for name, draws in found.items():
            low, high = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=-1)
            for suffix, value in {"": draws.mean(axis=-1), "_lower": low, "_upper": high}.items():
                if name + suffix not in columns:
                    columns[name + suffix] = np.empty(model.trials.outcomes.shape)
                columns[name + suffix][rows] = value
    return columns
