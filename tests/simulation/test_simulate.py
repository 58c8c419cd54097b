import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import fit_from_draws
from pandas.testing import assert_frame_equal
from scipy import stats

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import draw_responses, log_likelihood
from hafvf_pymc.simulation.simulate import Setup

CASES = {
    "softmax": (hv.tasks.Reversal(options=3), hv.HAFVF(), hv.Softmax()),
    "thompson": (hv.tasks.Restless(), hv.Kalman(), hv.Thompson()),
    "diffusion": (hv.tasks.Reversal(sd=0.2, feedback="all"), hv.HAFVF(), hv.Diffusion(max_rt=999)),
    "after": (hv.tasks.ChangePoint(), hv.HAFVF(), hv.Report(repeats=True)),
    "before": (hv.tasks.Oddball(), hv.HGF(), hv.Report(timing="before")),
    "two stages": (hv.tasks.TwoStep(), hv.HAFVF(), hv.Softmax()),
}


@pytest.mark.parametrize("case", CASES)
def test_simulated_responses_follow_the_likelihood(case):
    """The truth scores them as well as its own predictions, and better than other values do."""
    task, learner, response = CASES[case]
    table = hv.simulate(task, learner, response, subjects=20, trials=60, random_seed=3)
    model = Setup.of(task, learner, response).model(hv.read_trials(table))
    people = table.groupby("subject").first()
    truth = xr.Dataset(
        {name: (("sample", "subject"), [people[f"true_{name}"]]) for name in model.hierarchy}
    )
    scores = log_likelihood(model, truth)[0]
    redrawn = draw_responses(model, truth, np.random.default_rng(0))[0]
    assert scores.sum() > log_likelihood(model, truth.roll(subject=1)).sum()
    model.observations.value[:] = redrawn
    assert stats.ttest_rel(scores, log_likelihood(model, truth)[0]).pvalue > 0.001


def test_a_seed_reproduces_a_study_and_given_values_are_used():
    def run(seed):
        parameters = {"kappa0": [1, 2, 3], "alpha0": stats.uniform(2, 1), "phi0": (4, 2)}
        return hv.simulate(
            "reversal", subjects=3, trials=9, parameters=parameters, random_seed=seed
        )

    assert_frame_equal(run(1), run(1))
    assert not run(1).equals(run(2))
    people = run(1).groupby("subject").first()
    assert list(people["true_kappa0"]) == [1, 2, 3] and (people["true_phi0_mode"] == 0.75).all()
    assert people["true_alpha0"].between(2, 3).all() and people["true_alpha0"].nunique() == 3


def test_new_subjects_come_from_a_fits_group(study_trials):
    model = hv.Model(study_trials)
    draws = draw_prior(model, 4, 0)
    draws["stickiness_loc"][:], draws["stickiness_sd"][:] = 2.0, 0.5
    fit = fit_from_draws(model, draws)
    table = hv.simulate("reversal", fit=fit, subjects=300, trials=1, random_seed=1)
    assert stats.kstest(table["true_stickiness"], stats.norm(2, 0.5).cdf).pvalue > 0.01


def test_tasks_pay_as_they_say():
    def played(task):
        return hv.simulate(task, hv.RescorlaWagner(), subjects=100, trials=60, random_seed=1)

    table = played(hv.tasks.Reversal(high=0.9, low=0.3, blocks=(20,)))
    paid = table.groupby(table["choice"] == table["best"])["outcome"].mean()
    assert list(paid) == pytest.approx([0.3, 0.9], abs=0.03)
    assert set(table.loc[table["change"] == 1, "trial"]) == {21, 41}
    table = played(hv.tasks.ChangePoint(rate=0.2, sd=3))
    assert (table["outcome"] - table["mean"]).std() == pytest.approx(3, rel=0.05)
    assert table["change"].mean() == pytest.approx(0.2, abs=0.02)
    table = played(hv.tasks.TwoStep(common=0.8))
    assert ((table["choice"] == "A") == (table["state"] == "X")).mean() == pytest.approx(0.8, 0.03)


def test_a_schedule_is_played_as_written():
    schedule = pd.DataFrame({"Payoff y": [4, 5, 6], "payoff_x": [1, 2, 3], "Offered y": [1, 0, 1]})
    assert hv.tasks.Schedule(schedule).labels == ("x", "y")
    table = hv.simulate(hv.tasks.Schedule(schedule), subjects=20, random_seed=1)
    assert (table["outcome"] == table["trial"] + 3 * (table["choice"] == "y")).all()
    assert set(table.loc[table["trial"] == 2, "choice"]) == {"x"}


@pytest.mark.parametrize(
    ("counter", "played"), [([3, 1, 4, 2], [20, 40, 10, 30]), ([1, 2, 1, 2], [10, 20, 30, 40])]
)
def test_a_schedule_follows_its_trial_numbers(counter, played):
    task = hv.tasks.Schedule(pd.DataFrame({"Trial": counter, "Payoff": [10, 20, 30, 40]}))
    table = hv.simulate(task, hv.RescorlaWagner(), subjects=1, random_seed=1)
    assert list(table["outcome"]) == played and "Trial" not in table


def test_a_schedule_with_a_duplicate_trial_is_refused():
    with pytest.raises(hv.InputError, match=r"index 2.*duplicate"):
        hv.tasks.Schedule(pd.DataFrame({"trial": [1, 2, 2, 3], "payoff": 1}))


def test_a_misspelt_reset_in_a_schedule_is_refused():
    with pytest.raises(hv.InputError, match="Rename the column 'resets'"):
        hv.tasks.Schedule(pd.DataFrame({"payoff": [1, 2], "resets": [0, 1]}))


def test_a_restless_mean_keeps_its_spread_and_its_persistence():
    task = hv.tasks.Restless(drift=3, persistence=0.8)
    means = task.hidden(2000, 20, np.random.default_rng(0))[0]
    assert means.std(axis=(0, 2)) == pytest.approx(5, rel=0.05)
    assert np.corrcoef(means[:, 9].ravel(), means[:, 10].ravel())[0, 1] == pytest.approx(0.8, 0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": "revesal"}, "Did you mean 'reversal'"),
        ({"task": "oddball", "response": hv.Softmax()}, "asks for estimates"),
        ({"task": "reversal", "parameters": {"kappa0": [1, 2]}}, "each of the 30 subjects"),
        ({"task": "reversal", "parameters": {"lapse": 2}}, "out of range"),
        ({"task": "reversal", "subjects": 10**7}, "rows"),
    ],
)
def test_bad_designs_are_refused(arguments, message):
    with pytest.raises(hv.InputError, match=message):
        hv.simulate(**arguments)
