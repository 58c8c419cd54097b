"""Trials laid out for the scan, and the list of responses to explain.

A reset returns a learner to its initial state, so episodes are independent. They are the scan's
batch: shorter ones are padded at the end, where no observation reads them.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from hafvf_pymc.core.trials import Trials
from hafvf_pymc.core.units import Units
from hafvf_pymc.learners.base import Feedback
from hafvf_pymc.responses.base import Response


@dataclass(frozen=True)
class Observations:
    """One entry per response that was made, in time order. A two-stage trial has up to two."""

    row: np.ndarray  # position in the trials
    stage: np.ndarray  # 1 or 2
    subject: np.ndarray
    episode: np.ndarray
    step: np.ndarray  # how many of the episode's trials had been learned from
    value: np.ndarray
    offered: np.ndarray
    previous_choice: np.ndarray
    previous_report: np.ndarray

    def __len__(self) -> int:
        return len(self.row)

    def where(self, keep: np.ndarray) -> "Observations":
        return replace(self, **{f.name: getattr(self, f.name)[keep] for f in fields(self)})

    @classmethod
    def of(cls, trials: Trials, response: Response) -> "Observations":
        rows, options = np.arange(len(trials)), np.arange(len(trials.options))
        last_choice = _last_before(np.where(trials.choice >= 0, trials.choice, np.nan), trials)
        reports = np.full(len(trials), np.nan) if trials.report is None else trials.report
        row, stage, choice = rows, np.ones_like(rows), trials.choice
        offered, previous = trials.offered, last_choice[:, None] == options
        if trials.second_choice is not None and trials.state is not None:
            row, stage = np.repeat(rows, 2), np.tile([1, 2], len(rows))
            choice = _interleave(choice, trials.second_choice)
            offered = _interleave(offered, trials.state[:, None] == trials.option_state)
            previous = _interleave(previous, np.zeros_like(previous))

        value = response.observed(trials, row, choice)
        made = ~np.isnan(value).reshape(len(row), -1).any(axis=1)
        row = row[made]
        return cls(
            row=row,
            stage=stage[made],
            subject=trials.subject[row],
            episode=trials.episode[row],
            step=trials.position[row] + response.after_outcome,
            value=value[made].astype(response.dtype),
            offered=offered[made].astype(float),
            previous_choice=previous[made].astype(float),
            previous_report=_last_before(reports, trials)[row],
        )


def _last_before(values: np.ndarray, trials: Trials) -> np.ndarray:
    """For each row, the latest value of its episode that is not NaN, from earlier rows."""
    shifted = pd.Series(values).groupby(trials.episode).shift()
    return shifted.groupby(trials.episode).ffill().to_numpy(float)


def _interleave(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([first, second], axis=1).reshape(-1, *first.shape[1:])


def episode_subjects(trials: Trials) -> np.ndarray:
    return trials.subject[trials.position == 0]


def feedback_sequence(trials: Trials, units: Units) -> np.ndarray:
    """The packed `Feedback` of all episodes: (trial, field, option, episode)."""
    options = np.arange(len(trials.options))
    picked = trials.choice[:, None] == options
    if trials.second_choice is not None:
        picked |= trials.second_choice[:, None] == options
    shape = (trials.position.max() + 1, len(options), trials.episode.max() + 1)
    outcomes, chosen = np.full(shape, np.nan), np.zeros(shape)
    outcomes[trials.position, :, trials.episode] = units.to_standard(trials.outcomes, "outcome")
    chosen[trials.position, :, trials.episode] = picked
    return Feedback.pack(outcomes, chosen)


def likelihood_data(
    feedback: np.ndarray, observations: Observations, units: Units
) -> dict[str, np.ndarray]:
    """The arrays that `Agent.law` takes."""
    _, _, n_options, n_episodes = feedback.shape
    cell = observations.step[:, None] * n_options + np.arange(n_options)
    return {
        "feedback": feedback,
        "belief_index": cell * n_episodes + observations.episode[:, None],
        **situation_data(
            observations.offered, observations.previous_choice, observations.previous_report, units
        ),
    }


def situation_data(
    offered: np.ndarray, previous_choice: np.ndarray, previous_report: np.ndarray, units: Units
) -> dict[str, np.ndarray]:
    """The arrays that `Agent.respond` takes. `previous_report` is NaN where there is none."""
    return {
        "offered": offered.astype(float),
        "previous_choice": previous_choice.astype(float),
        "previous_report": np.nan_to_num(previous_report),
        "has_reported": 1.0 - np.isnan(previous_report),
        "outcome_scale": np.array([units.centre, units.scale]),
    }
