"""The simulator with cues, features and effects, and what a fit of such a study can do."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit_from_draws
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from task_helpers import SHOWN, delta_rule, made_up

import hafvf_pymc as hv
from hafvf_pymc.cli import main
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood

RULE = hv.RescorlaWagner()


def test_greedy_agents_choose_as_a_loop_says():
    plan = made_up(subjects=1, length=40).drop(columns=["subject", "choice", "outcome", "rt"])
    plan = plan.assign(reset=plan["run"] != plan["run"].shift(), stake_B=plan["stake_B"] + 0.37)
    table = hv.simulate(
        hv.tasks.Schedule(plan, cue="picture", features="stake"),
        RULE,
        hv.Softmax(utility="value:stake", stickiness=False),
        effects="learning_rate ~ block",
        parameters={"value_stake_weight": 1e6, "lapse": 0, "learning_rate_effect": 2},
        subjects=3,
        random_seed=0,
    )
    assert (table.groupby("subject")["true_learning_rate"].nunique() == 2).all()
    utility = delta_rule(table, table["true_learning_rate"])[0] * table[["stake_A", "stake_B"]]
    assert_array_equal(table["choice"], np.where(utility["stake_A"] > utility["stake_B"], "A", "B"))


@pytest.mark.parametrize("given", [{"learning_rate": 0.3}, {}])
def test_effects_have_the_sizes_given(given):
    sizes = {"group[T.b]": -0.8, "block[T.volatile]": 1.2}
    table = hv.simulate(
        hv.tasks.Volatility(block=4, run=2),
        RULE,
        effects="learning_rate ~ block + group",
        priors={"learning_rate": hv.Prior(between=1e-9)},
        parameters=given | {"learning_rate_effect": sizes},
        covariates={"group": list("aabb")},
        subjects=4,
        trials=8,
        random_seed=0,
    )
    cells = logit(table.groupby(["group", "block"])["true_learning_rate"].mean().unstack())
    assert_allclose(cells["volatile"] - cells["stable"], 1.2, atol=1e-6)
    assert_allclose(cells.loc["b"] - cells.loc["a"], -0.8, atol=1e-6)
    assert not given or np.isclose(cells.mean(axis=None), logit(0.3))


def test_the_volatility_task():
    table = hv.simulate("volatility", RULE, subjects=20, trials=160, random_seed=0)
    assert (table["outcome_A"] + table["outcome_B"] == 1).all()
    assert (table["magnitude_A"] != table["magnitude_B"]).all()
    assert_allclose(((table["best"] == "A") == table["outcome_A"]).mean(), 0.8, atol=0.03)
    swapped = table["best"].ne(table.groupby("subject")["best"].shift()) & (table["trial"] > 1)
    assert swapped.groupby([table["order"], table["block"]]).sum().to_dict() == {
        ("stable first", "stable"): 0,
        ("stable first", "volatile"): 40,
        ("volatile first", "stable"): 0,
        ("volatile first", "volatile"): 30,
    }


def test_the_cued_task():
    task = hv.tasks.Cued(set_sizes=(2, 6), repeats=5, options=3, high=1, low=0)
    table = hv.simulate(task, RULE, subjects=3, trials=40, random_seed=0)
    by_cue = table.groupby(["subject", "block", "cue"])
    assert by_cue.ngroups == 3 * 8 and (by_cue.size() == 5).all()
    assert (by_cue["best"].nunique() == 1).all()
    assert (table["outcome"] == (table["choice"] == table["best"])).all()
    trials = hv.read_trials(table, cue="cue", reset="block")
    assert_array_equal(task.draw_payoffs(trials, np.random.default_rng(0)), trials.payoffs)


@pytest.fixture(scope="module")
def fit():
    response, effects = hv.Softmax(utility="value:stake + option"), "learning_rate ~ block"
    model = hv.Model(hv.read_trials(made_up(), **SHOWN), RULE, response, effects=effects)
    return fit_from_draws(model, draw_prior(model, 40, 0))


def test_such_a_fit_is_saved_whole(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    again = hv.load(tmp_path / "fit.nc")
    assert again.model.agent == fit.model.agent
    assert_allclose(*(log_likelihood(each.model, each.samples()) for each in (fit, again)))
    pd.testing.assert_frame_equal(again.summary(), fit.summary())


def test_new_subjects_from_such_a_fit_need_the_size_of_its_effect(fit):
    plan = made_up(subjects=1).drop(columns=["subject", "choice", "outcome", "rt"])
    task = hv.tasks.Schedule(plan, cue="picture", features="stake")
    with pytest.warns(hv.DataWarning, match="learning_rate changes within subjects"):
        hv.simulate(task, fit=fit, subjects=2, random_seed=0)
    effect = {"effects": "learning_rate ~ block", "parameters": {"learning_rate_effect": 1.5}}
    table = hv.simulate(task, fit=fit, subjects=2, random_seed=0, **effect)
    rates = logit(table.groupby(["subject", "block"])["true_learning_rate"].mean().unstack())
    assert_allclose(rates["volatile"] - rates["stable"], 1.5)


@pytest.mark.filterwarnings("ignore::hafvf_pymc.FitWarning")
def test_such_a_model_predicts_new_subjects(fit, no_sampling):
    found = hv.comparison.score_new_subjects(fit.model, folds=3, samples=100, progressbar=False)
    assert len(found.pointwise) == len(fit.model.observations)
    assert np.isfinite(found.pointwise["elpd"]).all()


@pytest.mark.parametrize("kind", ["one_step", "generative"])
def test_checks_follow_each_cue(fit, kind):
    check = fit.posterior_predictive(kind, draws=20, random_seed=0)
    table = made_up()
    by_cue = table.groupby(["subject", "run", "picture"])
    last = by_cue[["choice", "outcome"]].shift()
    stayed = (table["choice"] == last["choice"])[table["choice"].notna()].groupby(last["outcome"])
    assert_allclose(hv.plots.stay_probability(check).table["observed"], stayed.mean())
    curve = hv.plots.learning_curve(check, bin_size=1).table
    assert curve.index.max() <= by_cue.size().max()


def test_the_command_line_simulates_and_reads_such_a_study(tmp_path, capsys):
    path = str(tmp_path / "study.csv")
    model = ["--learner", "RescorlaWagner", "--effect", "learning_rate ~ block"]
    model += ["--response", "Softmax:utility=value*magnitude,stickiness=false"]
    task = ["--task", "volatility:block=10,run=5", "--subjects", "2", "--trials", "20"]
    sizes = ["--parameter", "learning_rate=0.5", "--parameter", "learning_rate_effect=2"]
    assert not main(["simulate", *task, *model, *sizes, "--out", path])
    table = pd.read_csv(path)
    assert_allclose(table.groupby("block")["true_learning_rate"].mean(), expit([-1, 1]))
    assert "true_value_magnitude_weight" in table

    flags = ["--outcome", "outcome", "--complementary", "--cue", "block", "--no-response", "B"]
    flags += ["--feature", "magnitude", "--feature", "swapped:A=magnitude_B,B=magnitude_A"]
    assert not main(["check", path, *flags])
    printed = capsys.readouterr().out
    for line in ["80 seen", "swapped: 80 shown", "2 ('stable', 'volatile')", "the option 'B'"]:
        assert line in printed
