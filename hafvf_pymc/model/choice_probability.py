"""The probability that the model gave each choice that was made."""

import numpy as np
import pytensor.tensor as pt
import xarray as xr

from hafvf_pymc._util.eager import Eager
from hafvf_pymc.core.fingerprint import cached
from hafvf_pymc.learners.base import Tensors
from hafvf_pymc.model.agent import Agent
from hafvf_pymc.model.replay import batches, log_likelihood
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.responses.diffusion import Diffusion
from hafvf_pymc.responses.wiener import first_passage_chance

_UNLIMITED = 1e9  # seconds


def has_choice_probability(model: ModelSpec) -> bool:
    return model.response.variable == "choice" or isinstance(model.response, Diffusion)


def choice_probability(model: ModelSpec, samples: xr.Dataset) -> np.ndarray:
    """(stage, row, sample), NaN where no response was made. Unscored trials have one too."""
    if model.scored is not None:
        model = model.with_trials(model.trials, scored=None)
    made = model.observations
    if isinstance(model.response, Diffusion):
        chances = np.empty((samples.sizes["sample"], len(made)))
        for part, data, p in batches(model, samples):
            chances[part] = _at_any_time(model.agent)(data, p)["chance"].reshape(-1, len(made))
    else:
        chances = np.exp(log_likelihood(model, samples))
    result = np.full((1 + bool(model.trials.states), len(model.trials), len(chances)), np.nan)
    result[made.stage - 1, made.row] = chances.T
    return result


@cached
def _at_any_time(agent: Agent) -> Eager:
    """A diffusion's chance of the choice, with its response time summed out up to any deadline."""
    response = agent.response
    assert isinstance(response, Diffusion) and response.max_rt is not None
    limit = response.deadline or _UNLIMITED
    guessed = np.float64(min(limit / response.max_rt, 1.0) / 2)

    def build(data: Tensors, p: Tensors) -> Tensors:
        drift, variance, gap, non_decision, lapse, pair = law = agent.law(data, p)
        choice = data["value"][:, 0]
        towards = pt.where(pt.eq(choice, pair[:, 0]), drift, -drift)
        decided = first_passage_chance(limit - non_decision, towards, variance, gap)
        chance = (1 - lapse) * decided + lapse * guessed
        if response.no_response is not None:  # withholding has no time, so its density is a chance
            withheld = pt.exp(response.logp(data["value"], *law))
            chance = pt.where(pt.eq(choice, response.no_response), withheld, chance)
        return {"chance": chance}

    return Eager(build)
