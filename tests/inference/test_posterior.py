"""Real fits, against posteriors that are known in another way."""

import numpy as np
import pytensor
import pytest
from helpers import without_numba
from numpy.testing import assert_allclose
from scipy import special

import hafvf_pymc as hv
from hafvf_pymc.inference.chains import Chains
from hafvf_pymc.inference.density import Density
from hafvf_pymc.inference.frame import Frame
from hafvf_pymc.inference.pilots import Pilots
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood

pytestmark = pytest.mark.filterwarnings("ignore::hafvf_pymc.errors.FitWarning")
QUIET = {"random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def by_importance(study):
    """A model's posterior means and sds, from prior draws weighted by their likelihood."""
    model = hv.Model(hv.read_trials(study[study["trial"] <= 3]), hv.RescorlaWagner())
    names = [f"{p}_{part}" for p in ("learning_rate", "stickiness") for part in ("loc", "sd")]
    names += ["inverse_temperature_loc", "inverse_temperature_sd"]
    prior = draw_prior(model, 20_000, 0)
    weights = special.softmax(log_likelihood(model, prior).sum(axis=1))
    assert 1 / (weights**2).sum() > 300
    values = np.array([prior[name] for name in names])
    mean = values @ weights
    return model, names, mean, np.sqrt((values - mean[:, None]) ** 2 @ weights)


@pytest.mark.xdist_group("delta")
@pytest.mark.parametrize("sampler", ["auto", "nutpie"])
def test_nuts_agrees_with_importance_sampling_of_the_public_model(by_importance, sampler):
    model, names, mean, sd = by_importance
    posterior = model.fit(draws=1000, sampler=sampler, **QUIET).idata["posterior"]
    assert_allclose(([posterior[name].mean() for name in names] - mean) / sd, 0, atol=0.2)
    assert_allclose([posterior[name].std() for name in names], sd, rtol=0.15)


@pytest.mark.xdist_group("delta")
@pytest.mark.parametrize("sampler", ["auto", "nutpie"])
def test_a_seed_reproduces_a_fit_on_any_number_of_cores(study_trials, sampler, monkeypatch):
    """With nutpie that holds only for a study too small to share out, as this one is."""
    monkeypatch.setattr("hafvf_pymc.inference.guided.likelihood._BATCH", 3)
    model = hv.Model(study_trials, hv.RescorlaWagner())
    settings = {"draws": 20, "tune": 60, "chains": 2, "sampler": sampler, "progressbar": False}
    first = model.fit(cores=1, **settings)
    for cores in (2, 7):
        again = model.fit(cores=cores, random_seed=first.run["random_seed"], **settings)
        assert first.idata["posterior"].equals(again.idata["posterior"])
    assert not first.idata["posterior"].equals(model.fit(**settings).idata["posterior"])


@pytest.mark.xdist_group("delta")
def test_an_interrupt_keeps_the_draws_so_far(study_trials, monkeypatch):
    run_to = Chains.run_to

    def interrupted(self, length, on_progress):
        run_to(self, min(length, 80), on_progress)
        if length > 80:
            raise KeyboardInterrupt

    monkeypatch.setattr(Chains, "run_to", interrupted)
    with pytest.warns(hv.FitWarning, match="interrupted"):
        fit = hv.Model(study_trials, hv.RescorlaWagner()).fit(tune=50, sampler="nutpie", **QUIET)
    for group in ("posterior", "sample_stats"):
        assert (fit.idata[group].sizes["chain"], fit.idata[group].sizes["draw"]) == (4, 30)


@pytest.mark.xdist_group("hafvf")
def test_the_default_fit_converges_and_covers_the_truth(real_fit, study):
    assert real_fit.diagnose().ok, real_fit.diagnose()
    table = real_fit.summary("subject")
    true = np.array([study.groupby("subject")[f"true_{p}"].first()[s] for p, s in table.index])
    assert ((table["lower"] < true) & (true < table["upper"])).mean() > 0.75


@pytest.mark.xdist_group("hafvf")
@pytest.mark.parametrize("method", ["map", "laplace"])
def test_a_first_look_is_near_the_posterior_and_says_what_it_is(real_fit, method):
    look = real_fit.model.fit(method=method, **QUIET)
    for name in ("phi0_mode_loc", "stickiness_loc", "inverse_temperature_loc"):
        exact, rough = real_fit.idata["posterior"][name], look.idata["posterior"][name]
        assert abs(rough.mean() - exact.mean()) < exact.std()
        assert method == "map" or 0.6 < rough.std() / exact.std() < 1.6
    assert look.approximate and not look.diagnose().ok
    assert "Approximate" in repr(look) and (look.summary()["approximate"] == method).all()


@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
@without_numba()
def test_one_subject_by_either_sampler(study, sampler):
    trials = hv.read_trials(study.head(6), options=["A", "B"])
    priors = {"learning_rate": 0.4, "inverse_temperature": 3, "lapse": 0.02}
    model = hv.Model(trials, hv.RescorlaWagner(), priors=priors)
    prior = draw_prior(model, 4000, 0)
    weights = special.softmax(log_likelihood(model, prior).sum(axis=1))
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        fit = model.fit(draws=200, tune=60, chains=1, cores=1, sampler=sampler, **QUIET)
    found = fit.summary().loc["stickiness"]
    assert abs(found["mean"] - weights @ prior["stickiness"].to_numpy()[:, 0]) < 0.4 * found["sd"]


@pytest.mark.parametrize(
    "settings", [{"draws": 0}, {"chains": 1.5}, {"target_accept": 1}, {"method": "advi"}]
)
def test_bad_settings_are_named(study_trials, settings):
    with pytest.raises(hv.InputError, match=next(iter(settings))):
        hv.Model(study_trials).fit(**settings)


@pytest.mark.xdist_group("delta")
def test_divergences_make_a_default_fit_tune_again(study_trials, monkeypatch):
    monkeypatch.setattr("hafvf_pymc.inference.nuts.LENGTHS", (200,))
    model = hv.Model(study_trials, hv.RescorlaWagner())
    reckless = {"target_accept": 0.2, "sampler": "nutpie", **QUIET}
    kept, again = (model.fit(draws=draws, chains=2, **reckless) for draws in (200, None))
    diverged = [fit.idata["sample_stats"]["diverging"].sum() for fit in (kept, again)]
    assert diverged[0] > diverged[1] == 0
    assert kept.run["final_target_accept"] == 0.2 and again.run["final_target_accept"] == 0.95
    assert again.run["extra_tune"] > 100 and again.run["draws"] == 200


@pytest.mark.xdist_group("delta")
def test_only_a_chain_that_is_far_behind_is_restarted(study_trials):
    density, rng = Density(hv.Model(study_trials, hv.RescorlaWagner())), np.random.default_rng(0)
    pilots = Pilots(density, Frame.first_guess(density), np.zeros((3, density.size)), rng, 1)
    for _ in range(2):
        rough = pilots.run(40, lambda _: None)
    pilots.settle(rough, 40)
    assert pilots.restarts == pilots.extra_steps == 0
    rough[1, :, density.compiled.slices["stickiness_raw"]] -= 10
    pilots.settle(rough, 40)
    assert (pilots.restarts, pilots.extra_steps) == (1, 40)
