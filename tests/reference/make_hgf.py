"""Writes hgf.json: pyhgf's beliefs on a simulated stream. Run it where pyhgf is installed."""

import json
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np

jax.config.update("jax_enable_x64", True)

NAMES = ("mu0", "kappa0", "drift_ratio0", "outcome_variance", "meta_volatility", "parent_variance0")
CASES = [
    (0.0, 1.0, 0.2, 0.5, 0.03, 0.5),
    (0.4, 0.2, 0.01, 0.1, 0.2, 1.0),
    (-1.0, 5.0, 3.0, 0.05, 0.005, 0.1),
]


def beliefs(outcomes, p):
    from pyhgf.model import Network

    noise = p["outcome_variance"]
    network = (
        Network(volatility_updates="eHGF", mean_field_updates=True)
        .add_nodes(precision=1 / noise, expected_precision=1 / noise)
        .add_nodes(
            value_children=0, mean=p["mu0"], precision=p["kappa0"] / noise, tonic_volatility=0.0
        )
        .add_nodes(
            volatility_children=1,
            mean=np.log(p["drift_ratio0"] * noise),
            precision=1 / p["parent_variance0"],
            tonic_volatility=np.log(p["meta_volatility"]),
        )
        .input_data(input_data=outcomes)
    )
    child, parent = network.node_trajectories[1], network.node_trajectories[2]
    found = {
        "value_after": child["mean"],
        "uncertainty": child["expected_precision"] ** -0.5,
        "volatility": np.exp(parent["mean"]),
        "parent_variance": 1 / parent["precision"],
    }
    return {name: np.asarray(values).tolist() for name, values in found.items()}


if __name__ == "__main__":
    noise = np.random.default_rng(0).normal(0, 0.3, 45)
    outcomes = np.round(np.repeat([0.8, -1.0, 0.3], 15) + noise, 3)
    parameters = [dict(zip(NAMES, case, strict=True)) for case in CASES]
    reference = {
        "pyhgf": version("pyhgf"),
        "outcomes": outcomes.tolist(),
        "cases": [{"parameters": p, "expected": beliefs(outcomes, p)} for p in parameters],
    }
    Path(__file__).with_name("hgf.json").write_text(json.dumps(reference) + "\n")
