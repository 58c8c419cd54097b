"""Known values come back from simulated studies, by way of the table and `read_trials`.

All subjects are alike, so maximum likelihood with its standard errors needs no sampler.
"""

import numpy as np
import pytest

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood

RULE = hv.RescorlaWagner()


def estimate(model, start):
    """Fisher scoring, with the outer product of the gradients for the information."""
    names, point = list(start), np.array([*start.values()])
    draws, steps = draw_prior(model, len(names) + 1, 0), 1e-6 * np.array([*start.values()])
    for _ in range(12):
        for name, values in zip(names, np.vstack([point, point + np.diag(steps)]).T, strict=True):
            name = name.replace("_effect", "_slope")
            draws[name] = 0 * draws[name] + draws["sample"].copy(data=values)
        scores = log_likelihood(model, draws)
        gradients = (scores[1:] - scores[0]) / steps[:, None]
        covariance = np.linalg.inv(gradients @ gradients.T)
        change, errors = covariance @ gradients.sum(axis=1), np.sqrt(np.diag(covariance))
        point = point + change / max(1, 2 * abs(change / point).max())
        if (abs(change) < errors / 5).all():
            return point, errors
    raise AssertionError("The estimates did not settle.")


STUDIES = {
    "magnitudes, complementary outcomes and a rate by block": (
        hv.tasks.Volatility(block=20, run=10),
        (RULE, hv.Softmax(utility="value:magnitude + option")),
        {"outcome": "outcome", "complementary": True, "features": "magnitude"},
        "learning_rate ~ block",
        {"learning_rate": 0.3, "learning_rate_effect": 1.0}
        | {"value_magnitude_weight": 0.08, "option_B_weight": 0.5},
        {"stickiness": 0, "lapse": 0.02},
    ),
    "the filter's prior by block": (
        hv.tasks.Volatility(block=20, run=10),
        (hv.HAFVF(stability="per_option"), hv.Softmax()),
        {"outcome": "outcome", "complementary": True},
        "phi0_mode ~ block",
        {"phi0_mode": 0.7, "phi0_mode_effect": -2.0, "inverse_temperature": 6},
        {"kappa0": 1, "alpha0": 3, "beta0": 0.5, "phi0_weight": 10, "stickiness": 0, "lapse": 0.02},
    ),
    "cues and a rate by set size": (
        hv.tasks.Cued(set_sizes=(2, 3), repeats=8, options=3),
        (RULE, hv.Softmax()),
        {"cue": "cue", "reset": "block"},
        "learning_rate ~ C(set_size)",
        {"learning_rate": 0.4, "learning_rate_effect": -1.5, "inverse_temperature": 5},
        {"stickiness": 0, "lapse": 0.02},
    ),
    "response times with a deadline": (
        hv.tasks.Reversal(blocks=(20,)),
        (RULE, hv.Diffusion(deadline=1.0)),
        {},
        None,
        {"learning_rate": 0.3, "drift_scale": 2.5, "boundary": 1.6, "non_decision": 0.25},
        {"lapse": 0.05},
    ),
    "go/no-go with a bias": (
        hv.tasks.Cued(set_sizes=(4,), repeats=10, go_no_go=True),
        (RULE, hv.Diffusion(deadline=1.0, utility="value + option")),
        {"cue": "cue", "no_response": "nogo"},
        None,
        {"learning_rate": 0.3, "drift_scale": 2.5, "boundary": 1.6, "option_go_weight": 0.3},
        {"non_decision": 0.25, "lapse": 0.05},
    ),
}


@pytest.mark.parametrize("study", STUDIES)
def test_the_truth_is_within_small_standard_errors(study):
    task, agent, columns, effects, truth, fixed = STUDIES[study]
    given = {"subjects": 150, "trials": 40, "parameters": truth | fixed, "random_seed": 0}
    table = hv.simulate(task, *agent, effects=effects, **given)
    model = hv.Model(hv.read_trials(table, **columns), *agent, priors=fixed, effects=effects)
    found, errors = estimate(model, {name: 0.8 * value for name, value in truth.items()})
    true = np.array([*truth.values()])
    assert (abs(found - true) < 3.5 * errors).all()
    assert (errors < abs(true) / 6).all()
