"""Features reach the choice through a utility, in the user's own units."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from task_helpers import SHOWN, delta_rule, made_up, scores, softmax_scores

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood

TABLE = made_up()
TRIALS = hv.read_trials(TABLE, **SHOWN)
STAKES = TABLE[["stake_A", "stake_B"]].to_numpy()
MADE = TABLE["choice"].notna().to_numpy()


def test_softmax_with_cues_and_a_utility_against_a_loop():
    table = made_up(options="ABC").assign(hurry=np.arange(90) % 5)
    trials = hv.read_trials(table, **SHOWN | {"features": ["stake", "hurry"]})
    weights = {"inverse_temperature": 1.5, "value_stake_weight": 0.04, "stake_weight": -0.01}
    weights |= {"option_B_weight": 0.3, "option_C_weight": -0.6}
    weights |= {"hurry_option_B_weight": 0.2, "hurry_option_C_weight": 0.1}
    response = hv.Softmax(utility="stake * value + option + option:hurry")
    fixed = weights | {"learning_rate": 0.4, "stickiness": 0.7, "lapse": 0.05}
    model = hv.Model(trials, hv.RescorlaWagner(), response, priors=fixed)

    values, repeats = delta_rule(table, 0.4, "ABC")
    stakes = table.filter(like="stake").to_numpy()
    logits = 1.5 * values + 0.04 * values * stakes - 0.01 * stakes + 0.7 * repeats
    logits += [0, 0.3, -0.6] + table[["hurry"]].to_numpy() * [0, 0.2, 0.1]
    assert_allclose(scores(model), softmax_scores(table, logits, 0.05, "ABC"))


def bayesian_beliefs():
    """Means and their variances for BayesianQ with the priors of `BAYES`."""
    memory, found = {}, []
    for _, row in TABLE.iterrows():
        seen = memory.setdefault((row["subject"], row["run"], row["picture"]), {"A": [], "B": []})
        for x in map(np.array, seen.values()):
            kappa, mean = 2 + len(x), (2 * 0.5 + x.sum()) / (2 + len(x))
            beta = 0.6 + 0.5 * ((x**2).sum() + 2 * 0.5**2 - kappa * mean**2)
            found.append((mean, beta / (3 + len(x) / 2 - 1) / kappa))
        if isinstance(row["choice"], str):
            seen[row["choice"]].append(row["outcome"])
    return np.reshape(found, (-1, 2, 2)).transpose(2, 0, 1)


BAYES = {"kappa0": 2, "alpha0": 3, "beta0": 0.6, "lapse": 0.05}


def test_uncertainty_in_a_utility_is_the_bonus():
    fixed = BAYES | {"inverse_temperature": 3, "bonus": 2, "uncertainty_stake_weight": 0.03}
    response = hv.Softmax(utility="value + uncertainty + uncertainty:stake", stickiness=False)
    mean, variance = bayesian_beliefs()
    logits = 3 * mean + np.sqrt(variance) * (2 + 0.03 * STAKES)
    found = scores(hv.Model(TRIALS, hv.BayesianQ(), response, priors=fixed))
    assert_allclose(found, softmax_scores(TABLE, logits, 0.05))


def test_thompson_draws_the_value_inside_the_utility():
    fixed = BAYES | {"noise": 0.2, "option_B_weight": 0.1, "stake_weight": 0.002}
    response = hv.Thompson(utility="value:stake + stake + option", stickiness=False)
    mean, variance = bayesian_beliefs()
    relative = STAKES / np.sqrt(np.mean(STAKES**2))
    utility = mean * relative + 0.002 * STAKES + [0, 0.1]
    spread = np.sqrt((variance * relative**2 + 0.2**2).sum(axis=1))
    lead = (utility[:, 0] - utility[:, 1]) * np.where(TABLE["choice"] == "A", 1, -1)
    found = scores(hv.Model(TRIALS, hv.BayesianQ(), response, priors=fixed))
    assert_allclose(found, np.log(0.95 * norm.cdf(lead / spread) + 0.025)[MADE])


def test_default_priors_do_not_depend_on_a_features_units():
    response = hv.Softmax(utility="value:stake + stake")
    cents = TABLE.assign(stake_A=TABLE["stake_A"] * 370, stake_B=TABLE["stake_B"] * 370)
    models = [
        hv.Model(hv.read_trials(each, **SHOWN), hv.RescorlaWagner(), response)
        for each in (TABLE, cents)
    ]
    draws = [draw_prior(each, 3, 0) for each in models]
    assert_allclose(*map(log_likelihood, models, draws))
    assert_allclose(draws[0]["stake_weight"], 370 * draws[1]["stake_weight"])
    assert (draws[0]["value_stake_weight"] > 0).all()
    fewer = models[0].with_trials(TRIALS.select(1))
    assert fewer.response == models[0].response


@dataclass(frozen=True)
class Cautious(hv.RescorlaWagner):
    """Learns more from larger stakes, and values them less."""

    features_used = ("stake",)

    def step(self, state, feedback, p):
        rate = feedback.seen * p["learning_rate"] * p["stake"] / 100
        return {"mean": state["mean"] + rate * (feedback.outcome - state["mean"])}

    def beliefs(self, state, p):
        return {"mean": state["mean"] - p["stake"] / 50}


@dataclass(frozen=True)
class Greedy(hv.Softmax):
    feature: str = "stake"

    def law(self, situation, p):
        logits = situation.beliefs["mean"] + situation.features[self.feature] / 30
        return (pt.special.softmax(logits, axis=-1),)


def test_features_reach_a_users_learner_and_response():
    fixed = {"learning_rate": 0.9, "inverse_temperature": 1, "stickiness": 0, "lapse": 0}
    model = hv.Model(TRIALS, Cautious(), Greedy(), priors=fixed)
    at_stake = np.where(TABLE["choice"] == "A", *STAKES.T)
    values = delta_rule(TABLE, 0.9 * at_stake / 100)[0]
    logits = 2 * values - STAKES / 50 + STAKES / 30
    assert_allclose(scores(model), softmax_scores(TABLE, logits, 0))
    with pytest.raises(hv.InputError, match=r"Unknown feature 'steak'\. Did you mean 'stake'"):
        scores(hv.Model(TRIALS, Cautious(), Greedy("steak"), priors=fixed))
    with pytest.raises(hv.InputError, match="no feature 'stake'"):
        hv.Model(hv.read_trials(TABLE, cue="picture"), Cautious())


@pytest.mark.parametrize(
    ("response", "options", "message"),
    [
        (hv.Softmax, {"utility": "value + steak"}, "Did you mean 'stake'"),
        (hv.Softmax, {"utility": "value + trial"}, "same for all options.*value:trial"),
        (hv.Softmax, {"utility": "value + __import__('os')"}, "cannot compute"),
        (hv.Softmax, {"utility": "value +"}, "In the utility.*ends too soon"),
        (hv.Softmax, {"utility": 3}, "Give a formula"),
        (hv.Softmax, {"utility": "value + uncertainty", "bonus": True}, "only one"),
        (hv.Softmax, {"utility": "value + uncertainty"}, "RescorlaWagner does not track"),
        (hv.Thompson, {"utility": "stake"}, "sets the scale"),
    ],
)
def test_a_bad_utility_is_refused(response, options, message):
    trials = hv.read_trials(TABLE, **SHOWN | {"features": ["stake", "trial"]})
    with pytest.raises(hv.InputError, match=message):
        hv.Model(trials, hv.RescorlaWagner(), response(**options))
