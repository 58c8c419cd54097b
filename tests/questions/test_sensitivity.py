import arviz_stats as azs
import numpy as np
import pytest
import xarray as xr
from exact_group import WIDTH, exact_fit, log_prior_of_sd
from helpers import fit_from_draws
from scipy import stats

pytestmark = [
    pytest.mark.xdist_group("clinic"),
    pytest.mark.filterwarnings("ignore:This fit should not be trusted"),
]


def test_only_the_groups_priors_are_scaled():
    fit = exact_fit(np.random.default_rng(0).normal(1, 1, 6), 1.0, {}, draws=1000)
    draws = fit.posterior
    prior = stats.norm.logpdf(draws["stickiness_loc"], 0, WIDTH)
    prior = xr.Dataset({"x": (("chain", "draw"), prior + log_prior_of_sd(draws["stickiness_sd"]))})
    tree = xr.DataTree.from_dict({"posterior": draws, "log_prior": prior})
    table = fit.prior_sensitivity()
    for name in ("stickiness_group", "stickiness_sd"):
        assert table.loc[name, "prior"] == pytest.approx(azs.psense(tree, var_names=name)[name])
    below = stats.norm.cdf(draws["stickiness_loc"].median(), 0, WIDTH)
    assert table.loc["stickiness_group", "prior_below"] == pytest.approx(below)


def test_an_estimate_far_out_in_its_prior_is_named(clinic):
    assert "conflict" not in str(clinic.diagnose())
    samples = clinic.samples().copy(deep=True)
    samples["inverse_temperature_loc"] -= 2.7
    samples["inverse_temperature_group"] *= np.exp(-2.7)
    fit = fit_from_draws(clinic.model, samples)
    assert "the prior and the data conflict on inverse_temperature_group" in str(fit.diagnose())
    flagged = fit.prior_sensitivity().query("diagnosis == 'prior-data conflict'")
    assert list(flagged.index) == ["inverse_temperature_group"]
