"""A `Model` as an ordinary `pm.Model`.

All that differs between data sets is `pm.Data`, so compiled code serves any study of the same form.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr

from hafvf_pymc._util.eager import EAGER
from hafvf_pymc._util.threads import exclusive
from hafvf_pymc.core.units import Units
from hafvf_pymc.model.observations import episode_subjects, feedback_sequence, likelihood_data
from hafvf_pymc.responses.base import Response

if TYPE_CHECKING:
    from hafvf_pymc.model.spec import Model


def model_data(model: "Model", subjects: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The arrays of `pm.Data`. With `subjects`, only their responses enter the likelihood."""
    owners, observations = episode_subjects(model.trials), model._observations
    wanted = np.unique(owners) if subjects is None else subjects
    episodes, scored = np.isin(owners, wanted), np.isin(observations.subject, wanted)
    feedback = feedback_sequence(model.trials, model._units)
    if not episodes.any():  # a scan needs something to run on
        episodes[0], feedback = True, feedback[:1]
    observations = observations.where(scored)
    observations = replace(observations, episode=np.cumsum(episodes)[observations.episode] - 1)

    data = likelihood_data(
        np.ascontiguousarray(feedback[..., episodes]), observations, model._units
    )
    data |= {
        "observed": observations.value,
        "episode_subject": owners[episodes],
        "obs_subject": observations.subject,
    }
    data |= {name: values[episodes] for name, values in model._constants.items()}
    learned = {each.name for each in model._agent.learner_parameters}
    for name, tier in model._tiers.items():
        data |= tier.data(episodes if name in learned else scored)
    # Whole numbers as PyMC holds them, or a compiled function would convert them on every call.
    return {k: v.astype("int32") if v.dtype.kind == "i" else v for k, v in data.items()}


def observed_dims(response: Response) -> tuple[str, ...]:
    return ("obs", "field") if response.fields else ("obs",)


@exclusive()
def build_pymc_model(model: "Model", centre: bool = False) -> pm.Model:
    """With `centre`, the same posterior in the variables that `inference.frame` works on."""
    response = model.response
    learned = {each.name for each in model._agent.learner_parameters}

    def random(*law: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        return response.draw(rng, *law)

    with pm.Model(coords=model._coords) as built:
        data = {name: _holder(name, array) for name, array in model_data(model).items()}
        units = Units(data["outcome_scale"][0], data["outcome_scale"][1])
        p = {
            name: tier.build(
                data, data["episode_subject" if name in learned else "obs_subject"], units, centre
            )
            for name, tier in model._tiers.items()
        }
        pm.CustomDist(
            response.variable,
            *model._agent.law(data, p),
            logp=response.logp,
            random=random,
            signature=response.signature,
            dtype=response.dtype,
            observed=data["observed"],
            dims=observed_dims(response),
        )
    return built


def _holder(name: str, array: np.ndarray) -> Any:
    # PyMC compares each `pm.Data` with its namesake in a fit, where `obs_subject` holds labels.
    return pytensor.shared(array, name) if name == "obs_subject" else pm.Data(name, array)


@exclusive()  # drawing reseeds generators that the model holds
def draw_prior(model: "Model", count: int, random_seed: Any) -> xr.Dataset:
    built = model.pymc
    named = [*built.free_RVs, *built.deterministics]
    draws = pm.draw(named, count, random_seed=random_seed, mode=EAGER) if named else []
    variables = {}
    for variable, values in zip(named, draws, strict=True):
        dims = ("sample", *built.named_vars_to_dims.get(variable.name, ()))
        variables[variable.name] = (dims, values if count > 1 else np.asarray(values)[None])
    used = {dim for dims, _ in variables.values() for dim in dims[1:]}
    coords = {dim: list(model._coords[dim]) for dim in used}
    return xr.Dataset(variables, coords | {"sample": np.arange(count)})
