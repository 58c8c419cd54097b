"""Simulated studies for the speed benchmark.

A delta-rule agent plays them. It ignores poor options for runs of trials as people do, which
matters because the cost of `delayed` grows with the lags.
"""

import numpy as np
import pandas as pd

import hafvf_pymc as hv


def _table(**columns: np.ndarray) -> pd.DataFrame:
    """From arrays shaped (subject, trial)."""
    subject = np.indices(next(iter(columns.values())).shape)[0]
    return pd.DataFrame({k: v.ravel() for k, v in {"subject": subject, **columns}.items()})


def _play(subjects: int, trials: int, options: int) -> tuple[np.ndarray, np.ndarray]:
    """Choices and outcomes in a bandit whose best option moves on every 15 trials."""
    rng = np.random.default_rng(0)
    choice, outcome = np.empty((2, subjects, trials), int)
    values, everyone = np.full((subjects, options), 0.5), np.arange(subjects)
    best = rng.integers(options, size=subjects)
    for t in range(trials):
        choice[:, t] = picked = (6 * values + rng.gumbel(size=values.shape)).argmax(axis=1)
        chance = np.where(picked == (best + t // 15) % options, 0.8, 0.2)
        outcome[:, t] = rng.random(subjects) < chance
        values[everyone, picked] += 0.4 * (outcome[:, t] - values[everyone, picked])
    return choice, outcome


def bandit(subjects: int, trials: int, options: int) -> hv.Trials:
    choice, outcome = _play(subjects, trials, options)
    rt = 0.4 + np.random.default_rng(1).gamma(3, 0.2, choice.shape)
    return hv.read_trials(_table(choice=choice + 1, outcome=outcome, rt=rt))


def uneven_bandit(lengths: list[int], options: int) -> hv.Trials:
    plays = [_play(lengths.count(each), each, options) for each in sorted(set(lengths))]
    choice, outcome = (np.concatenate([play[i].ravel() for play in plays]) for i in (0, 1))
    subject = np.repeat(np.arange(len(lengths)), sorted(lengths))
    table = pd.DataFrame({"subject": subject, "choice": choice + 1, "outcome": outcome})
    return hv.read_trials(table)


def two_stage(subjects: int, trials: int) -> hv.Trials:
    first, outcome = _play(subjects, trials, 2)
    rng = np.random.default_rng(1)
    state = np.where(rng.random(first.shape) < 0.7, first, 1 - first)
    second = rng.random(first.shape) < 0.8
    table = _table(choice=first + 1, state=state + 1, second=second + 1, outcome=outcome)
    return hv.read_trials(table, state="state", second_choice="second")


def estimation(subjects: int, trials: int) -> hv.Trials:
    """One stream of outcomes, whose mean jumps every 20 trials, and noisy reports of that mean."""
    rng = np.random.default_rng(0)
    mean = rng.normal(size=(subjects, trials // 20 + 1))[:, np.arange(trials) // 20]
    outcome, report = mean + rng.normal(0, 0.3, (2, subjects, trials))
    return hv.read_trials(_table(outcome=outcome, report=report))
