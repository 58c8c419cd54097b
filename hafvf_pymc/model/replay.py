"""Runs a model's real history again under many draws, in chunks of bounded size.

Per-trial states are never stored. Draws become extra tracks in the scan's batch.
"""

import math
from collections.abc import Iterator
from itertools import batched

import numpy as np
import xarray as xr

from hafvf_pymc._util.chunks import chunks
from hafvf_pymc._util.eager import Arrays, Eager
from hafvf_pymc.core.fingerprint import cached
from hafvf_pymc.model.agent import Agent
from hafvf_pymc.model.history import History
from hafvf_pymc.model.observations import Observations, observation_data
from hafvf_pymc.model.spec import ModelSpec

CELL_BYTES = 400  # allowed for each trial, option and draw
_MOST_AT_ONCE = 4  # chunks, as each takes its own memory


def as_samples(posterior: xr.Dataset | xr.DataTree, count: int | None = None) -> xr.Dataset:
    """Chains and draws as one dim `sample`, chain by chain; thinned evenly to `count`."""
    dataset = posterior.to_dataset() if isinstance(posterior, xr.DataTree) else posterior
    samples = dataset.stack(sample=("chain", "draw"), create_index=False)
    total = samples.sizes["sample"]
    if count is None or count >= total:
        return samples
    return samples.isel(sample=np.linspace(0, total - 1, count).round().astype(int))


def log_likelihood(model: ModelSpec, samples: xr.Dataset, cores: int = 1) -> np.ndarray:
    """(sample, observation)."""
    result = np.empty((samples.sizes["sample"], len(model.observations)))
    for wave in batched(batches(model, samples), min(cores, _MOST_AT_ONCE)):
        found = _logp(model.agent).side_by_side([(data, p) for _, data, p in wave])
        for (part, *_), each in zip(wave, found, strict=True):
            result[part] = each["logp"].reshape(-1, result.shape[1])
    return result


def draw_responses(model: ModelSpec, samples: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
    """One response to each real history: (sample, observation[, field])."""
    observed = model.observations.value
    result = np.empty((samples.sizes["sample"], *observed.shape), observed.dtype)
    for part, data, p in batches(model, samples):
        law = _law(model.agent)(data, p).values()
        result[part] = model.response.draw(rng, *law).reshape(-1, *observed.shape)
    return result


@cached
def _law(agent: Agent) -> Eager:
    return Eager(lambda data, p: {str(i): part for i, part in enumerate(agent.law(data, p))})


@cached
def _logp(agent: Agent) -> Eager:
    return Eager(lambda data, p: {"logp": agent.response.logp(data["value"], *agent.law(data, p))})


def batches(model: ModelSpec, samples: xr.Dataset) -> Iterator[tuple[slice, Arrays, Arrays]]:
    history, total = History.of(model), samples.sizes["sample"]
    data, copies = {}, 0
    for part in chunks(total, CELL_BYTES * math.prod(history.shape)):
        if copies != part.stop - part.start:
            copies = part.stop - part.start
            observations = _repeated(model.observations, copies, history.shape[-1])
            batch = history.repeated(copies)
            data = batch.data | observation_data(observations, batch.shape, model.units)
            data["value"] = observations.value
        values = model.hierarchy.entries(samples.isel(sample=part))
        yield part, data, {name: value.ravel() for name, value in values.items()}


def _repeated(observations: Observations, copies: int, n_tracks: int) -> Observations:
    repeated = observations.where(np.tile(np.arange(len(observations)), copies))
    repeated.track[:] += np.repeat(np.arange(copies) * n_tracks, len(observations))
    return repeated
