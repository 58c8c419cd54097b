"""Recover known correlations and reliabilities from simulated studies, for docs/reliability.md.

python benchmarks/reliability.py [SEED]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import hafvf_pymc as hv

SUBJECTS, TRIALS = 60, 100
NAMES = ["learning_rate", "inverse_temperature", "stickiness"]
MEANS, SDS = np.array([-0.5, 1.6, 0.3]), np.array([0.9, 0.5, 0.6])  # on the link scale
PRIORS = {"lapse": 0.02}


def exactly(correlations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Standard scores whose correlations in the sample are these."""
    noise = rng.normal(size=(SUBJECTS, len(correlations)))
    white = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(SUBJECTS - 1)
    return white @ np.linalg.cholesky(correlations).T


def played(scores: np.ndarray, seed: int) -> pd.DataFrame:
    rate, temperature, stickiness = (MEANS + SDS * scores).T
    truth = dict(zip(NAMES, [expit(rate), np.exp(temperature), stickiness], strict=True))
    return hv.simulate(
        "reversal",
        hv.RescorlaWagner(),
        subjects=SUBJECTS,
        trials=TRIALS,
        parameters=truth | PRIORS,
        random_seed=seed,
    )


def correlated(seed: int) -> hv.Model:
    """Learning rate and inverse temperature correlate by 0.6, and nothing else does."""
    correlations = np.eye(3)
    correlations[0, 1] = correlations[1, 0] = 0.6
    table = played(exactly(correlations, np.random.default_rng([seed, 0])), seed)
    return hv.Model(hv.read_trials(table), hv.RescorlaWagner(), priors=PRIORS, correlated=True)


def retested(seed: int) -> hv.Model:
    """Correlations of 0.8, 0 and 0.8. Stickiness rises by one sd, so its ICC is 0.53."""
    across = np.diag([0.8, 0.0, 0.8])
    correlations = np.block([[np.eye(3), across], [across, np.eye(3)]])
    scores = exactly(correlations, np.random.default_rng([seed, 1]))
    first, second = played(scores[:, :3], seed), played(scores[:, 3:] + np.eye(3)[2], seed + 1000)
    table = pd.concat([first.assign(session=1), second.assign(session=2)])
    trials = hv.read_trials(table, reset="session")
    return hv.Model(trials, hv.RescorlaWagner(), priors=PRIORS, sessions="session")


if __name__ == "__main__":
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    for study, answer in [(correlated, hv.Fit.correlations), (retested, hv.Fit.reliability)]:
        fit = study(seed).fit(random_seed=seed, progressbar=False)
        print(study.__doc__, fit.headline(), answer(fit).round(2).to_string(), sep="\n")
