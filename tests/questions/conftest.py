import numpy as np
import pytest
from check_helpers import stand_in

import hafvf_pymc as hv


@pytest.fixture(scope="session")
def clinic_table():
    """Unequal groups that differ in age, with two blocks, two runs and a missed trial."""
    table = hv.simulate(
        hv.tasks.Reversal(blocks=(6,)),
        hv.RescorlaWagner(),
        subjects=12,
        trials=24,
        covariates={"group": ["control"] * 7 + ["patient"] * 5, "age": np.arange(20, 56, 3)},
        random_seed=1,
    )
    table["block"] = np.where(table["trial"] > 8, "volatile", "stable")
    table["run"] = 1 + (table["trial"] > 12)
    table["cue_time"] = 4 + 8.0 * ((table["trial"] - 1) % 12)
    table["feedback_time"] = table["cue_time"] + 2 + table["trial"] % 3
    table.loc[30, ["choice", "outcome"]] = None
    return table


@pytest.fixture(scope="session")
def clinic(clinic_table):
    """Draws from the prior, for questions whose answers follow from any draws."""
    effects = ["learning_rate ~ block * group + age", "inverse_temperature ~ group"]
    model = hv.Model(hv.read_trials(clinic_table), hv.RescorlaWagner(), effects=effects)
    return stand_in(model, 200)
