"""Beliefs and learning signals trial by trial, with their posterior intervals."""

from functools import lru_cache

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr

from hafvf_pymc._util.chunks import chunks
from hafvf_pymc._util.eager import Eager
from hafvf_pymc.core.places import keys
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.core.units import Unit
from hafvf_pymc.learners.base import Tensors
from hafvf_pymc.learners.scan import scan_states, transitions
from hafvf_pymc.model.agent import Agent
from hafvf_pymc.model.observations import episode_subjects, feedback_sequence
from hafvf_pymc.model.replay import CELL_BYTES
from hafvf_pymc.model.spec import ModelSpec

_UNITS: dict[str, Unit] = {
    "value": "outcome",
    "value_after": "outcome",
    "uncertainty": "difference",
    "stored_value": "outcome",
    "prediction_error": "difference",
    "update_error": "difference",
}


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
    """Each quantity's mean and interval, (row, option). Chunks are episodes, with all draws."""
    trials, agent, n_draws = model.trials, model.agent, samples.sizes["sample"]
    feedback = feedback_sequence(trials, model.units)
    p = {
        each.name: model.hierarchy[each.name].values(samples, model.units)
        for each in agent.learner_parameters
    }
    p |= {name: np.tile(values, (n_draws, 1)) for name, values in model.constants.items()}
    units = _UNITS | dict(agent.learner.units())
    cells = feedback[:, 0, :, 0].size * n_draws
    columns: dict[str, np.ndarray] = {}
    for part in chunks(len(episode_subjects(trials)), 2 * CELL_BYTES * cells):
        rows = np.flatnonzero((trials.episode >= part.start) & (trials.episode < part.stop))
        data = {"feedback": np.repeat(feedback[..., part], n_draws, axis=-1)}
        with np.errstate(invalid="ignore"):
            results = _quantities(agent)(data, {k: v[:, part].T.ravel() for k, v in p.items()})
        for name, result in results.items():
            by_draw = result.reshape(*result.shape[:2], -1, n_draws)
            draws = by_draw[trials.position[rows], :, trials.episode[rows] - part.start]
            draws = model.units.to_user(draws, units.get(name, "none"))
            low, high = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=-1)
            for suffix, value in {"": draws.mean(axis=-1), "_lower": low, "_upper": high}.items():
                if name + suffix not in columns:
                    columns[name + suffix] = np.empty(trials.outcomes.shape)
                columns[name + suffix][rows] = value
    return columns


@lru_cache(maxsize=16)
def _quantities(agent: Agent) -> Eager:
    def build(data: Tensors, values: Tensors) -> Tensors:
        learner, p = agent.learner, agent.prepare(values)
        states = scan_states(learner, data["feedback"], p, agent.n_options)
        trial, beliefs = transitions(states, data["feedback"]), learner.beliefs(states, p)
        found = {"value": beliefs["mean"][:-1], "value_after": beliefs["mean"][1:]}
        if "mean_variance" in beliefs:
            found["uncertainty"] = pt.sqrt(beliefs["mean_variance"][:-1])
        described, seen = learner.describe(trial, p), trial.feedback.seen
        # A learner may update from a stored mean that is not the value which the decision read.
        own = described.pop("prediction_error", None)
        error = trial.feedback.outcome - found["value"]
        found["prediction_error"] = pt.where(seen, error, np.nan if own is None else own)
        if own is not None:
            described["stored_value"] = pt.where(seen, trial.feedback.outcome - own, np.nan)
            described["update_error"] = own
        return found | described

    return Eager(build)
