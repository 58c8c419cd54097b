"""Slips that would give another model than the one that was meant."""

import warnings

import numpy as np
import pytest
from helpers import fit_from_draws
from task_helpers import SHOWN, made_up

import hafvf_pymc as hv
from hafvf_pymc.core.places import place
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.spec import ModelSpec

RULE = hv.RescorlaWagner()


@pytest.fixture(scope="module")
def trials():
    return hv.read_trials(made_up(), **SHOWN)


def test_a_key_that_a_distribution_ignores_is_refused_but_its_saved_fit_opens(trials, tmp_path):
    priors = {"learning_rate": hv.Prior(distribution={"name": "Normal", "mu": 0.3, "sd": 0.01})}
    with pytest.raises(hv.InputError, match=r"would ignore 'sd'.*mu, sigma, tau"):
        hv.Model(trials, RULE, priors=priors)
    with pytest.raises(hv.InputError, match="would ignore"):
        hv.simulate("reversal", RULE, priors=priors)
    old = hv.Model.from_spec(ModelSpec(trials, RULE, hv.Softmax(), priors))
    fit_from_draws(old, draw_prior(old, 4, 0)).save(tmp_path / "fit.nc")
    with pytest.warns(hv.FitWarning, match="would ignore 'sd'"):
        assert hv.load(tmp_path / "fit.nc").posterior.sizes["draw"] == 2


@pytest.mark.parametrize(
    ("formula", "doubt"),
    [
        ("learning_rate ~ anxiety + anxiety^2", r"I\(x\*\*2\)"),
        ("learning_rate ~ anxiety - block", "does not subtract"),
        ("stickiness ~ rt", "helps to predict itself"),
        ("learning_rate ~ subject", "Take `subject` out"),
    ],
)
def test_a_formula_that_does_not_say_what_it_seems_to(trials, formula, doubt):
    with pytest.warns(hv.DataWarning, match=doubt):
        hv.Model(trials, RULE, effects=formula)


def test_operators_that_do_something_draw_no_warning(trials):
    with warnings.catch_warnings(action="error"):
        hv.Model(trials, RULE, effects="learning_rate ~ (anxiety + block)**2 - anxiety")


def test_a_utility_cannot_subtract(trials):
    with pytest.raises(hv.InputError, match="weight can be negative"):
        hv.Model(trials, RULE, hv.Softmax(utility="value - stake"))


def test_a_stray_feature_is_named():
    table = made_up()
    table.loc[7, "stake_A"] = 4000
    with pytest.warns(hv.DataWarning, match="4000 in data row 8"):
        hv.Model(hv.read_trials(table, **SHOWN), RULE, hv.Softmax(utility="value + stake"))


def test_mirrored_outcomes_ask_for_a_stability_for_each_option():
    mirrored = hv.read_trials(made_up()[["subject", "choice", "outcome"]], complementary=True)
    with pytest.warns(hv.DataWarning, match="each surprise twice"):
        hv.Model(mirrored)
    with warnings.catch_warnings(action="error"):
        model = hv.Model(mirrored, hv.HAFVF(stability="per_option"))
    with warnings.catch_warnings(action="ignore"):
        assert "On 100% of the trials" in fit_from_draws(model, draw_prior(model, 8, 0)).methods()


def test_a_task_with_other_rates_than_the_study_is_doubted():
    table = hv.simulate(hv.tasks.Cued(), RULE, subjects=6, trials=108, random_seed=1)
    model = hv.Model(hv.read_trials(table, cue="cue", reset="block"), RULE)
    with pytest.warns(hv.DataWarning, match="Where the task pays . on average"):
        model.prior_predictive("generative", draws=1, task=hv.tasks.Cued(high=1, low=0))
    with warnings.catch_warnings(action="error", category=hv.DataWarning):
        model.prior_predictive("generative", draws=1, task=hv.tasks.Cued())


def test_trajectories_keep_cues_apart(trials):
    model = hv.Model(trials, RULE)
    fit = fit_from_draws(model, draw_prior(model, 4, 0))
    assert list(fit.trajectories()["picture"]) == list(made_up()["picture"])
    lines = hv.plots.trajectories(fit, subject="s0").axes[0].lines
    beliefs = [line for line in lines if line.get_linestyle() == "-"]
    assert len(beliefs) == len(np.unique(trials.track[trials.subject == 0]))


def test_a_trial_is_named_with_its_block_if_the_counter_restarts():
    table = made_up().assign(trial=lambda t: t.groupby(["subject", "run"]).cumcount() + 1)
    assert place(hv.read_trials(table, **SHOWN), 22) == "trial 3 of subject 's0', run second"


def test_simulated_subjects_can_differ_in_an_effect():
    sizes = {"learning_rate": 0.3, "learning_rate_effect": 1.0, "learning_rate_slope_sd": 0.5}
    table = hv.simulate(
        hv.tasks.Volatility(block=20),
        RULE,
        effects="learning_rate ~ block",
        parameters=sizes,
        subjects=300,
        trials=40,
        random_seed=1,
    )
    rates = table.groupby(["subject", "block"])["true_learning_rate"].mean().unstack()
    logits = np.log(rates / (1 - rates))
    slopes = logits["volatile"] - logits["stable"]
    assert (slopes.mean(), slopes.std()) == pytest.approx((1.0, 0.5), abs=0.1)
