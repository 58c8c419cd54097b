"""Beliefs and learning signals on every trial, draw by draw."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt
import xarray as xr

from hafvf_pymc._util.chunks import chunks
from hafvf_pymc._util.eager import Arrays, Eager
from hafvf_pymc.core.fingerprint import cached
from hafvf_pymc.core.units import Unit
from hafvf_pymc.learners.base import Feedback, Tensors
from hafvf_pymc.model.agent import Agent
from hafvf_pymc.model.history import History
from hafvf_pymc.model.replay import CELL_BYTES
from hafvf_pymc.model.spec import ModelSpec

OUTCOME_VARIANCE = "outcome_variance"
_UNITS: dict[str, Unit] = {
    "value": "outcome",
    "value_after": "outcome",
    "uncertainty": "difference",
    "stored_value": "outcome",
    "prediction_error": "difference",
    "update_error": "difference",
    OUTCOME_VARIANCE: "variance",
}


def signals(model: ModelSpec, samples: xr.Dataset) -> Iterator[tuple[np.ndarray, Arrays]]:
    """Some tracks' rows at a time, with each quantity there: (row, option, draw), in user units."""
    trials, agent, n_draws = model.trials, model.agent, samples.sizes["sample"]
    history, units = History.of(model), _UNITS | dict(agent.learner.units())
    steps, n_options, n_tracks = history.shape
    for part in chunks(n_tracks, 2 * CELL_BYTES * steps * n_options * n_draws):
        rows = np.flatnonzero((trials.track >= part.start) & (trials.track < part.stop))
        own = rows if agent.varying else part
        tiers = (model.hierarchy[each.name].at(own) for each in agent.learner_parameters)
        p = {tier.name: tier.values(samples, model.units).ravel() for tier in tiers}
        with np.errstate(invalid="ignore"):
            results = _quantities(agent)(history.take(part).repeated(n_draws).data, p)
        found = {}
        for name, result in results.items():
            by_draw = result.reshape(steps, n_options, n_draws, -1)
            draws = by_draw[trials.step[rows], :, :, trials.track[rows] - part.start]
            found[name] = model.units.to_user(draws, units.get(name, "none"))
        yield rows, found


@cached
def _quantities(agent: Agent) -> Eager:
    def build(data: Tensors, p: Tensors) -> Tensors:
        course, feedback = agent.course(data, p), Feedback(data["feedback"])
        before = course.beliefs(after_outcome=False)
        found = {"value": before["mean"], "value_after": course.beliefs(after_outcome=True)["mean"]}
        if "mean_variance" in before:
            found["uncertainty"] = pt.sqrt(before["mean_variance"])
            if "noise_variance" in before:
                found[OUTCOME_VARIANCE] = before["mean_variance"] + before["noise_variance"]
        described, seen = course.describe(), feedback.seen
        # A learner may update from a stored mean that is not the value which the decision read.
        own = described.pop("prediction_error", None)
        error = feedback.outcome - found["value"]
        found["prediction_error"] = pt.where(seen, error, np.nan if own is None else own)
        if own is not None:
            described["stored_value"] = pt.where(seen, feedback.outcome - own, np.nan)
            described["update_error"] = own
        return found | described

    return Eager(build)
