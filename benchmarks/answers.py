"""Whether `correlate` and `contrast` find what a simulated study holds, and nothing else.

python benchmarks/answers.py [STUDIES]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import hafvf_pymc as hv

SUBJECTS, TRIALS = 40, 60
CORRELATION, DIFFERENCE = 0.6, 0.8  # of the log inverse temperature; of the logit learning rate


def study(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    score, unrelated, rest, own = rng.normal(size=(4, SUBJECTS))
    group, coin = np.arange(SUBJECTS) % 2, np.arange(SUBJECTS) // 2 % 2
    precision = CORRELATION * score + np.sqrt(1 - CORRELATION**2) * rest
    table = hv.simulate(
        hv.tasks.Reversal(blocks=(15,)),
        hv.RescorlaWagner(),
        hv.Softmax(stickiness=False),
        subjects=SUBJECTS,
        trials=TRIALS,
        covariates={"score": score, "unrelated": unrelated, "group": group, "coin": coin},
        parameters={
            "inverse_temperature": 4 * np.exp(0.5 * precision),
            "learning_rate": expit(logit(0.3) + DIFFERENCE * group + 0.6 * own),
            "lapse": 0.02,
        },
        random_seed=seed,
    )
    model = hv.Model(hv.read_trials(table), hv.RescorlaWagner(), hv.Softmax(stickiness=False))
    fit = model.fit(chains=2, draws=400, cores=1, random_seed=seed, progressbar=False)

    found = fit.correlate("inverse_temperature", ["score", "unrelated"]).droplevel(0)
    points = logit(fit.subjects()["learning_rate"].to_numpy())
    for name, member in {"group": group, "coin": coin}.items():
        found.loc[name] = fit.contrast("learning_rate", name, link=True).iloc[0]
        found.loc[name, "of_point_estimates"] = points @ (2 * member - 1) / member.sum()
    r_hat = fit.diagnose().figures["group_r_hat"]
    return found.assign(true=[CORRELATION, 0, DIFFERENCE, 0], r_hat=r_hat)


if __name__ == "__main__":
    warnings.simplefilter("ignore", hv.FitWarning)  # the worst R-hat is printed instead
    rows = pd.concat(study(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 24))
    rows["covered"] = rows["true"].between(rows["lower"], rows["upper"])
    rows["excludes_zero"] = rows["lower"] * rows["upper"] > 0
    summary = rows.groupby(level=0, sort=False).agg(
        {
            "true": "first",
            "median": ["mean", "sem"],
            "of_point_estimates": ["mean", "sem"],
            "covered": "sum",
            "excludes_zero": "sum",
            "r_hat": "max",
        }
    )
    print(summary.round(3).to_string())
