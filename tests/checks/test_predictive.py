import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from check_helpers import bandit, stand_in, stream
from helpers import fit_from_draws

import hafvf_pymc as hv
from hafvf_pymc.checks import predictive
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood


@pytest.fixture
def fit():
    return stand_in(hv.Model(bandit(), hv.RescorlaWagner()))


def test_one_step_draws_follow_the_likelihood():
    model = hv.Model(bandit(), hv.RescorlaWagner())
    point = draw_prior(model, 1, 3)
    check = fit_from_draws(model, point, 1).posterior_predictive(draws=4000, random_seed=1)
    same = check["posterior_predictive"]["choice"] == check["observed_data"]["choice"]
    expected = np.exp(log_likelihood(model, point)[0])
    assert np.ptp(expected) > 0.3
    np.testing.assert_allclose(same.mean(("chain", "draw")), expected, atol=0.035)


@pytest.mark.parametrize("kind", predictive.KINDS)
def test_each_draw_keeps_its_place_across_chunks(kind, monkeypatch):
    monkeypatch.setattr("hafvf_pymc._util.chunks.MEMORY", 12_000)
    model = hv.Model(stream(), hv.RescorlaWagner(), hv.Report(), priors={"lapse": 0})
    fit = stand_in(model, 12)
    noise = fit.idata["posterior"]["report_noise"]
    noise[:] = 0.001
    noise[1, 5] = 100
    reports = fit.posterior_predictive(kind, draws=4, random_seed=0)["posterior_predictive/report"]
    assert reports["draw"].values.tolist() == [0, 5]
    assert (reports.std("obs") > 10).values.tolist() == [[False, False], [False, True]]


def test_an_agent_that_always_stays_follows_the_real_history_or_its_own():
    probe = hv.Model(bandit(), hv.RescorlaWagner())
    rate = next(name for name in probe.hierarchy if "rate" in name)
    priors = {rate: 1, "inverse_temperature": 200, "stickiness": 300, "lapse": 0}
    sticky = stand_in(hv.Model(bandit(), hv.RescorlaWagner(), priors=priors | {"lapse": "shared"}))
    sticky.idata["posterior"]["lapse"][:] = 0
    for kind in predictive.KINDS:
        table = hv.plots.stay_probability(sticky.posterior_predictive(kind, random_seed=0)).table
        assert table["lower"].tolist() == [1, 1]
    own = sticky.idata["posterior_predictive"]["choice"].to_numpy()[..., :30]
    assert (own == own[..., :1]).all()
    one_step = sticky.posterior_predictive()["posterior_predictive"]["choice"].to_numpy()
    assert (one_step[..., 1:30] == sticky.model.trials.choice[:29]).all()


def test_generative_outcomes_are_those_of_the_agents_choices(fit):
    check = fit.posterior_predictive("generative", random_seed=0)
    choices = check["posterior_predictive"]["choice"].to_numpy()
    paid = fit.model.trials.payoffs[np.arange(90), choices]
    np.testing.assert_array_equal(check["posterior_predictive_history"]["outcome"], paid)
    fit.posterior_predictive("one_step")
    assert fit.idata["posterior_predictive"].attrs["kind"] == "one_step"
    assert "posterior_predictive_history" not in fit.idata.children


def test_a_seed_reproduces(fit):
    for make in (fit.posterior_predictive, fit.model.prior_predictive):
        one, same, other = (make(draws=10, random_seed=seed) for seed in (1, 1, 2))
        assert one.equals(same)
        assert not one.equals(other)


def test_checks_survive_saving(fit, tmp_path):
    check = fit.posterior_predictive("generative", random_seed=0)
    fit.prior_predictive(draws=5)
    fit.save(tmp_path / "fit.nc")
    check.to_netcdf(tmp_path / "check.nc", engine="h5netcdf")
    loaded = hv.load(tmp_path / "fit.nc")
    for group in ("posterior_predictive", "prior_predictive", "prior"):
        xr.testing.assert_identical(loaded.idata[group].dataset, fit.idata[group].dataset)
    for source in (loaded, az.from_netcdf(tmp_path / "check.nc")):
        pd.testing.assert_frame_equal(
            hv.plots.stay_probability(source).table, hv.plots.stay_probability(fit).table
        )


def test_arviz_plots_the_groups(fit):
    fit.posterior_predictive(random_seed=0)
    reports = hv.Model(stream(), hv.RescorlaWagner(), hv.Report()).prior_predictive(draws=20)
    times = stand_in(hv.Model(bandit(), response=hv.Diffusion())).posterior_predictive()
    collections = [
        az.plot_ppc_pava(fit.idata),
        az.plot_ppc_tstat(fit.idata, t_stat="mean"),
        az.plot_ppc_dist(reports, group="prior_predictive", num_samples=5),
        az.plot_ppc_dist(times, coords={"field": "rt"}, num_samples=5),
    ]
    for collection in collections:
        figure = collection.viz["figure"].item()
        assert figure.axes[0].lines
        plt.close(figure)


def test_a_generative_check_does_not_guess_payoffs():
    fit = stand_in(hv.Model(bandit(payoffs=False), hv.RescorlaWagner()))
    with pytest.raises(hv.InputError, match="would have paid"):
        fit.posterior_predictive("generative")
    check = fit.posterior_predictive("generative", task=hv.tasks.Reversal(high=1, low=0))
    history = check["posterior_predictive_history"]
    best = (fit.model.trials.table["best"] == "B").to_numpy()
    np.testing.assert_array_equal(history["outcome"], history["choice"] == best)
    assert len(hv.plots.change_curve(check, target="best").table) == 16


def test_the_real_target_is_refused_after_a_new_course():
    fit = stand_in(hv.Model(bandit(payoffs=False), hv.RescorlaWagner()))
    task = hv.tasks.Restless(options=2, centre=0.5, drift=0.05, sd=0.4)
    fit.posterior_predictive("generative", task=task, draws=4)
    with pytest.raises(hv.InputError, match="new course"):
        hv.plots.learning_curve(fit, target="best")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "onestep"}, "Did you mean 'one_step'"),
        ({"draws": 0}, "draws is 0"),
        ({"random_seed": -1}, "random_seed"),
        ({"task": hv.tasks.Reversal()}, "no use for a task"),
        ({"kind": "generative", "task": "reversal"}, "hv.tasks"),
    ],
)
def test_bad_options_are_refused(fit, options, message):
    with pytest.raises(hv.InputError, match=message):
        fit.posterior_predictive(**options)
