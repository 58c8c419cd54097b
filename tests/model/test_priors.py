import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import ancestors
from pytensor.scan.op import Scan
from scipy import stats

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood


def test_the_pymc_model_has_a_scan_group_priors_and_observed_choices(study_trials):
    built = hv.Model(study_trials).pymc
    (observed,) = built.observed_RVs
    assert np.array_equal(
        built.rvs_to_values[observed].eval(mode="FAST_COMPILE"), study_trials.choice
    )
    assert any(isinstance(each.owner.op, Scan) for each in ancestors([observed]) if each.owner)
    for name in ("kappa0", "alpha0", "beta0", "phi0_mode", "phi0_weight"):
        assert tuple(built.named_vars_to_dims[name]) == ("subject",)
        assert {f"{name}_loc", f"{name}_sd"} <= {each.name for each in built.free_RVs}


def test_each_pooling_gives_its_own_prior(study_trials):
    priors = {
        "kappa0": hv.Prior("shared", distribution={"name": "Gamma", "alpha": 3, "beta": 2}),
        "alpha0": 3.0,
        "stickiness": hv.Prior("independent", median=1, width=3, between=4),
        "mu0": hv.Prior(median=0.7, width=0.2),
    }
    draws = draw_prior(hv.Model(study_trials, priors=priors), 1000, 0)
    assert "alpha0" not in draws and draws["kappa0"].dims == ("sample",)
    assert stats.kstest(draws["kappa0"], stats.gamma(3, scale=0.5).cdf).pvalue > 0.01
    assert stats.kstest(draws["stickiness"][:, 0], stats.norm(1, 5).cdf).pvalue > 0.01
    assert stats.kstest(draws["mu0_group"], stats.norm(0.7, 0.1).cdf).pvalue > 0.01


@pytest.mark.parametrize("binary", [True, False])
def test_the_coding_of_outcomes_changes_only_the_units(study, binary):
    table = study[["subject", "choice", "outcome"]]
    if not binary:
        table = table.assign(outcome=table["outcome"] + np.sin(np.arange(len(table))))
    models = [
        hv.Model(hv.read_trials(table.assign(outcome=shift + scale * table["outcome"])))
        for shift, scale in [(0, 1), (-40, 100)]
    ]
    plain, coded = (draw_prior(model, 5, 0) for model in models)
    assert_allclose(coded["beta0"], 100**2 * plain["beta0"])
    assert_allclose(coded["inverse_temperature"], plain["inverse_temperature"] / 100)
    assert_allclose(log_likelihood(models[0], plain), log_likelihood(models[1], coded))
    assert (models[0].hierarchy["beta0"].parameter.median == 3.5) == binary


def test_the_likelihood_is_the_filter_with_missed_trials_offers_and_resets():
    table = pd.DataFrame(
        {
            "choice": ["a", None, "b", "c", "a", "c"],
            "outcome": [1.0, None, 0.2, 0.7, 0.4, 0.9],
            "offered_a": 1,
            "offered_b": [1, 1, 1, 1, 0, 1],
            "offered_c": 1,
            "block": [1, 1, 1, 1, 2, 2],
        }
    )
    given = {"mu0": 0.5, "kappa0": 0.8, "alpha0": 3, "beta0": 0.2, "phi0": (4, 2)}
    trials = hv.read_trials(table, reset="block")
    model = hv.Model(trials, response=hv.Softmax(stickiness=False), priors=given | {"lapse": 0})
    draw = draw_prior(model, 1, 0)
    values = hv.HAFVF().filter(trials.outcomes, reset=trials.position == 0, **given)["value"]
    odds = trials.offered * np.exp(draw["inverse_temperature"].item() * values.to_numpy())
    made = trials.choice >= 0
    expected = np.log(odds / odds.sum(axis=1, keepdims=True), where=trials.offered, out=odds)
    assert_allclose(log_likelihood(model, draw)[0], expected[made, trials.choice[made]])


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"kapa0": 1}, "Did you mean 'kappa0'"),
        ({"kappa0": -1}, "out of range"),
        ({"kappa0": "pooled"}, "hierarchical"),
        ({"phi0": (0.5, 2)}, "at least 1"),
        ({"alpha0": {"median": 20}}, "not inside the bounds"),
        ({"alpha0": {"spread": 1}}, "option of a prior"),
    ],
)
def test_bad_priors_are_named(study_trials, priors, message):
    with pytest.raises(hv.InputError, match=message):
        hv.Model(study_trials, priors=priors)


def test_a_parameter_that_cannot_reach_the_likelihood_is_not_sampled(study_trials):
    names = hv.Model(study_trials, hv.HAFVF(levels=1)).pymc.named_vars
    assert "w" in names and "alpha0" not in names and "beta0" not in names
    with pytest.raises(hv.InputError, match="cannot reach"):
        hv.Model(study_trials, hv.HAFVF(levels=1), priors={"beta0": "shared"})
