"""What a user has added to `model.pymc`, which only PyMC's own graph knows of."""

from typing import NamedTuple

import numpy as np

from hafvf_pymc.errors import InputError
from hafvf_pymc.model.graph import build_pymc_model, is_built, model_data, pymc_model
from hafvf_pymc.model.spec import ModelSpec


class Additions(NamedTuple):
    terms: list[str]  # variables and potentials, which change the posterior
    deterministics: list[str]


def additions(model: ModelSpec) -> Additions:
    if not is_built(model):
        return Additions([], [])
    built, original = pymc_model(model), build_pymc_model(model).named_vars
    for name, array in model_data(model).items():
        if name in original and not np.array_equal(built[name].get_value(), array, equal_nan=True):
            raise InputError(
                f"The data {name!r} of model.pymc were changed, so a fit would not belong to the "
                "model's trials. Make a new hv.Model from the other data."
            )
    kinds = ([*built.basic_RVs, *built.potentials], built.deterministics)
    return Additions(*([each.name for each in kind if each.name not in original] for kind in kinds))
