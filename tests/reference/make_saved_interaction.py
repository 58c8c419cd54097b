"""Saves a small fit with an interaction across levels, with what it gave when fresh.

Run it once for each new format. The files of earlier formats stay as they are.
"""

import json
from pathlib import Path

import pandas as pd

import hafvf_pymc as hv
from hafvf_pymc.posterior.storage import FORMAT_VERSION

table = pd.read_csv(Path(__file__).parents[1] / "cases" / "interaction.csv")
table = table[table["subject"].isin(table["subject"].unique()[::4])]
trials = hv.read_trials(table.groupby(["subject", "block"]).head(8), reset="block")
model = hv.Model(trials, hv.RescorlaWagner(), effects="learning_rate ~ block * stai")
fit = model.fit(draws=25, tune=100, chains=2, cores=1, random_seed=1)

path = Path(__file__).with_name(f"interaction_format_{FORMAT_VERSION}.nc")
fit.save(path)
expected = {
    "means": fit.summary()["mean"].to_dict(),
    "values": fit.trajectories(draws=5)["value"].tolist(),
    "elpd": fit.loo(store=False).elpd,
}
path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
