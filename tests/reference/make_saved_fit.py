"""Saves a small fit of a simulated study in the current format, with what it gave when fresh.

Run it once for each new format. The files of earlier formats stay as they are.
"""

import json
from pathlib import Path

import hafvf_pymc as hv
from hafvf_pymc.posterior.storage import FORMAT_VERSION

table = hv.simulate(
    hv.tasks.Reversal(blocks=(6,), outcomes=(0, 10)),
    subjects=4,
    trials=16,
    covariates={"group": ["a", "b"] * 2},
    random_seed=1,
)
table.loc[5, ["choice", "outcome"]] = None
trials = hv.read_trials(table.assign(game=1 + (table["trial"] > 8)), reset="game")
priors = {"mu0": 3, "stickiness": "shared", "learning_rate": hv.Prior(median=0.5, width=0.5)}
model = hv.Model(trials, hv.RescorlaWagner(), priors=priors, effects="learning_rate ~ group")
fit = model.fit(draws=25, tune=100, chains=2, cores=1, random_seed=1)
check = fit.posterior_predictive("generative", draws=10, random_seed=1)

path = Path(__file__).with_name(f"fit_format_{FORMAT_VERSION}.nc")
fit.save(path)
expected = {
    "description": trials.describe().splitlines()[:5],
    "priors": model.prior_table()["prior"].to_dict(),
    "means": fit.summary()["mean"].to_dict(),
    "values": fit.trajectories("all", draws=5)["value"].tolist(),
    "elpd": fit.loo(store=False).elpd,
    "predicted": hv.plots.stay_probability(check).table["predicted"].tolist(),
}
path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
