"""Calls from several threads give what they give alone."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import fit_from_draws

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood

DELTA = hv.RescorlaWagner()
PRIOR = {"mu0": 0, "kappa0": 1, "alpha0": 3, "beta0": 1, "phi0": (5, 2)}
CALLS = {
    "log_likelihood": lambda fit, i: log_likelihood(fit.model, fit.samples(2 + i)),
    "trajectories": lambda fit, i: fit.trajectories(draws=2 + i)["value"],
    "filter": lambda fit, i: hv.HAFVF().filter(np.sin(np.arange(30.0 + i)), **PRIOR)["value"],
    "simulate": lambda fit, i: hv.simulate("reversal", DELTA, subjects=2, trials=9, random_seed=i)[
        "outcome"
    ],
    "prior": lambda fit, i: fit.model.prior_predictive(draws=3, random_seed=i)["prior"][
        "stickiness"
    ],
    "predictive": lambda fit, i: fit.posterior_predictive(draws=4, random_seed=i)[
        "posterior_predictive"
    ]["choice"],
    "summary": lambda fit, i: fit.summary(prob=0.5 + i / 20)["lower"],
    "loo": lambda fit, i: hv.Fit(fit.model, fit.idata.isel(draw=slice(i, None))).loo().elpd,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CALLS)
def test_threads_do_not_disturb_each_other(name, study_trials):
    model = hv.Model(study_trials, DELTA)
    fit = fit_from_draws(model, draw_prior(model, 50, 0))

    def call(i):
        return np.asarray(CALLS[name](fit, i % 4))

    alone = [call(i) for i in range(4)]
    interval, filters = sys.getswitchinterval(), list(warnings.filters)
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(call, range(4, 12)))
    finally:
        sys.setswitchinterval(interval)
    for found, expected in zip(together, alone * 2, strict=True):
        np.testing.assert_array_equal(found, expected)
    assert ("ignore", None, RuntimeWarning, None, 0) not in set(warnings.filters) - set(filters)
