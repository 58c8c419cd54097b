"""A model as an ordinary `pm.Model`.

All that differs between data sets is `pm.Data`, so compiled code serves any study of the same form.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor
import xarray as xr

from hafvf_pymc._util.eager import EAGER
from hafvf_pymc._util.threads import exclusive
from hafvf_pymc.model.history import History
from hafvf_pymc.model.observations import observation_data
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.responses.base import Response

_built: WeakKeyDictionary[ModelSpec, pm.Model] = WeakKeyDictionary()


def entries_of(model: ModelSpec, tracks: np.ndarray, copies: int = 1) -> list[np.ndarray]:
    """Indices of the entries that these tracks have: the learner's parameters', and the others'."""
    trials = model.trials
    learned = trials.track if model.agent.varying else trials.track[trials.track_starts]
    masks = np.isin(learned, tracks), np.isin(model.observations.track, tracks)
    return [np.tile(np.flatnonzero(each), copies) for each in masks]


def copy_of(entries: np.ndarray, copies: int) -> np.ndarray:
    return np.repeat(np.arange(copies), len(entries) // copies)


def model_data(
    model: ModelSpec, tracks: np.ndarray | None = None, copies: int = 1
) -> dict[str, np.ndarray]:
    """The arrays of `pm.Data`. With `tracks`, in rising order, only their responses are scored.

    Further copies of those tracks can each be given other parameters.
    """
    trials, lengths = model.trials, np.bincount(model.trials.track)
    tracks = np.arange(len(lengths)) if tracks is None else tracks
    (entries, scored), steps = entries_of(model, tracks, copies), lengths[tracks].max(initial=1)
    if not len(tracks):  # a scan needs something to run on
        entries = entries_of(model, tracks := np.arange(1))[0]
    history = History.of(model).first(int(steps)).take(tracks).repeated(copies)
    owners = trials.subject if model.agent.varying else trials.subject[trials.track_starts]
    observations = model.observations.where(scored)
    place = np.searchsorted(tracks, observations.track) + len(tracks) * copy_of(scored, copies)
    observations = replace(observations, track=place)

    data = history.data | observation_data(observations, history.shape, model.units)
    data |= {
        "observed": observations.value,
        "episode_subject": owners[entries],  # of each entry of the learner's parameters
        "obs_subject": observations.subject,
    }
    data |= model.hierarchy.data(entries, scored)
    # Whole numbers as PyMC holds them, or a compiled function would convert them on every call.
    return {k: v.astype("int32") if v.dtype.kind == "i" else v for k, v in data.items()}


def observed_dims(response: Response) -> tuple[str, ...]:
    return ("obs", "field") if response.fields else ("obs",)


@exclusive()
def pymc_model(model: ModelSpec) -> pm.Model:
    """Built once for each model, so that all who ask get the same one."""
    if model not in _built:
        _built[model] = build_pymc_model(model)
    return _built[model]


def is_built(model: ModelSpec) -> bool:
    return model in _built


@exclusive()
def build_pymc_model(model: ModelSpec, centre: bool = False) -> pm.Model:
    """With `centre`, the same posterior in the variables that `inference.frame` works on."""
    response = model.response

    def random(*law: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        return response.draw(rng, *law)

    with pm.Model(coords=model.coords) as built:
        data = {name: _holder(name, array) for name, array in model_data(model).items()}
        p = model.hierarchy.build(data, centre)
        pm.CustomDist(
            response.variable,
            *model.agent.law(data, p),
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


def as_posterior(
    model: ModelSpec, dims: Mapping[str, Any], arrays: list[np.ndarray], chains: int, draws: int
) -> xr.Dataset:
    """From each variable's draws in a model built with `centre`, one chain after another."""
    coords = {dim: list(model.coords[dim]) for each in dims.values() for dim in each}
    flat = {name: (("sample", *dims[name]), x) for name, x in zip(dims, arrays, strict=True)}
    variables = {
        name: (("chain", "draw", *x.dims[1:]), x.data.reshape(chains, draws, *x.shape[1:]))
        for name, x in model.hierarchy.uncentre(xr.Dataset(flat, coords)).items()
    }
    return xr.Dataset(variables, {"chain": range(chains), "draw": range(draws), **coords})


@exclusive()  # drawing reseeds generators that the model holds
def draw_prior(model: ModelSpec, count: int, random_seed: Any = None) -> xr.Dataset:
    """Draws of the parameters from their priors, along the dim `sample`."""
    built = pymc_model(model)
    named = [*built.free_RVs, *built.deterministics]
    draws = pm.draw(named, count, random_seed=random_seed, mode=EAGER) if named else []
    variables = {}
    for variable, values in zip(named, draws, strict=True):
        dims = ("sample", *built.named_vars_to_dims.get(variable.name, ()))
        variables[variable.name] = (dims, values if count > 1 else np.asarray(values)[None])
    used = {dim for dims, _ in variables.values() for dim in dims[1:]}
    coords = {dim: list(model.coords[dim]) for dim in used}
    return xr.Dataset(variables, coords | {"sample": np.arange(count)})
