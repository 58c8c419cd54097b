"""A learner's parameters may change on any trial, and its beliefs carry over."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit_from_draws, without_numba
from kernel.plain_filter import PlainFilter
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit
from task_helpers import SHOWN, delta_rule, made_up, softmax_scores

import hafvf_pymc as hv
from hafvf_pymc.inference import density
from hafvf_pymc.inference.batches import batches
from hafvf_pymc.inference.guided import likelihood
from hafvf_pymc.inference.guided.columns import Columns
from hafvf_pymc.model.graph import draw_prior, model_data
from hafvf_pymc.model.replay import log_likelihood
from hafvf_pymc.model.trajectories import trajectories

TABLE = made_up()
TRIALS = hv.read_trials(TABLE, **SHOWN)
CHOOSING = {"inverse_temperature": 3, "stickiness": 0, "lapse": 0.05}


def by_trial(draw, name, table=TABLE):
    """From the reported variables alone, for a parameter with a logit link."""
    volatile = (table["block"] == "volatile").to_numpy()
    subject = np.unique(table["subject"], return_inverse=True)[1]
    anxiety = table["anxiety"].to_numpy() - table["anxiety"].mean()
    slopes = draw[f"{name}_slope"].to_numpy()[subject]
    terms = [volatile - volatile.mean(), (volatile - volatile.mean()) * anxiety]
    change = sum(slope * (term - term.mean()) for slope, term in zip(slopes.T, terms, strict=False))
    return expit(logit(draw[name].to_numpy())[subject] + change)


@pytest.fixture(scope="module")
def model():
    effects = "learning_rate ~ block * anxiety"
    return hv.Model(TRIALS, hv.RescorlaWagner(), priors=CHOOSING, effects=effects)


def test_a_learning_rate_by_block_against_a_loop(model):
    draws = draw_prior(model, 2, 0)
    rates = [by_trial(draws.isel(sample=i), "learning_rate") for i in range(2)]
    values = [delta_rule(TABLE, each)[0] for each in rates]
    expected = [softmax_scores(TABLE, 3 * each, 0.05) for each in values]
    assert_allclose(log_likelihood(model, draws), expected)

    table = fit_from_draws(model, draws).trajectories(options="all")
    assert_allclose(table["value"], np.mean(values, axis=0).ravel())
    learned = table[table["chosen"]]
    assert_allclose(learned["learning_rate"], np.mean(rates, axis=0)[learned.index])


@without_numba()
def test_shares_of_subjects_add_up_and_have_the_right_gradient(model):
    whole, shared = density.Density(model), density.Density(model, threads=2)
    x, direction = np.random.default_rng(0).normal(0, 0.5, (2, whole.size))
    logp, gradient = whole(x)
    assert_allclose(np.hstack(shared(x)), np.hstack([logp, gradient]))
    difference = whole(x + 1e-6 * direction)[0] - whole(x - 1e-6 * direction)[0]
    assert_allclose(gradient @ direction, difference / 2e-6, rtol=1e-6)


@without_numba()
def test_tracks_of_unequal_length_are_scanned_apart_to_the_same_result(monkeypatch):
    rng, lengths = np.random.default_rng(0), [3] * 10 + [40] + [4] * 10
    episode = np.repeat(np.arange(len(lengths)), lengths)
    table = {"subject": episode // 7, "run": episode, "x": rng.normal(size=len(episode))}
    table |= {name: rng.integers(2, size=len(episode)) for name in ("choice", "outcome")}
    trials = hv.read_trials(pd.DataFrame(table), reset="run")
    model = hv.Model(trials, hv.RescorlaWagner(), effects=["learning_rate ~ x", "stickiness ~ x"])
    assert [len(each) for each in batches(trials, np.arange(3))] == [1, 20]

    def results():
        found, columns = density.Density(model), Columns(model)
        x = np.random.default_rng(1).normal(0, 0.5, found.size)
        values = np.random.default_rng(2).normal(size=(3, columns.group.n_columns))
        of_all = likelihood.Likelihood(model, columns)
        alone = [of_all(np.tile(each, (3, 1)))[1, 0] for each in values]
        assert_allclose(of_all.of_subject(1, values), alone)
        return np.hstack([*found(x), of_all(values)[:, 0]])

    def together(trials, subjects):
        return [np.flatnonzero(np.isin(trials.subject[trials.track_starts], subjects))]

    apart = results()
    for module in (density, likelihood):
        monkeypatch.setattr(module, "batches", together)
    assert_allclose(apart, results())


def test_a_constant_share_w_follows_the_block():
    """The state holds a copy of w, which must not outlive its block."""
    fixed = CHOOSING | {"kappa0": 0.8}
    learner = hv.HAFVF(levels=1, unobserved="frozen")
    model = hv.Model(TRIALS, learner, priors=fixed, effects="w ~ block")
    draws, memory, values = draw_prior(model, 1, 0), {}, []
    for (_, row), w in zip(TABLE.iterrows(), by_trial(draws.isel(sample=0), "w"), strict=True):
        key = (row["subject"], row["run"], row["picture"])
        mean, kappa = memory.setdefault(key, (np.full(2, 0.5), np.full(2, 0.8)))
        values.append(mean.copy())
        if isinstance(row["choice"], str):
            k = "AB".index(row["choice"])
            total = w * kappa[k] * mean[k] + (1 - w) * 0.8 * 0.5 + row["outcome"]
            kappa[k] = w * kappa[k] + (1 - w) * 0.8 + 1
            mean[k] = total / kappa[k]
    expected = softmax_scores(TABLE, 3 * np.array(values), 0.05)
    assert_allclose(log_likelihood(model, draws)[0], expected)


@pytest.mark.parametrize(
    ("learner", "name"),
    [(hv.Kalman(), "kappa0"), (hv.RescorlaWagner(), "mu0"), (hv.HAFVF(), "psi0_1")],
)
def test_a_starting_value_can_change_only_at_a_reset(learner, name):
    priors = {name: "hierarchical"}
    with pytest.raises(hv.InputError, match=f"{name} only sets where"):
        hv.Model(TRIALS, learner, priors=priors, effects=f"{name} ~ block")
    for column in ("run", "picture"):
        assert hv.Model(TRIALS, learner, priors=priors, effects=f"{name} ~ {column}").agent.steady


def test_the_work_does_not_grow_with_the_cues():
    table = made_up(subjects=2, length=120).assign(run=lambda t: (t["trial"] - 1) // 40)
    for n_cues in (1, 4, 10):
        cued = table.assign(picture=table["run"] * 100 + table["trial"] % n_cues)
        feedback = model_data(hv.Model(hv.read_trials(cued, **SHOWN)))["feedback"]
        assert feedback.size == 4 * 2 * len(table)


@pytest.mark.parametrize("levels", [2, 3])
def test_the_filters_priors_change_in_mid_run_as_in_a_plain_filter(levels):
    table = made_up(subjects=2, length=12)
    names = ["phi0_mode", "kappa0", *["c"] * (levels == 2)]
    fixed = CHOOSING | {"alpha0": 3, "beta0": 0.7, "phi0_weight": 6}
    trials, effects = hv.read_trials(table, reset="run", cue=False), [f"{k} ~ block" for k in names]
    model = hv.Model(trials, hv.HAFVF(levels=levels), priors=fixed, effects=effects)
    draws, filters, values = draw_prior(model, 1, 0), {}, []
    entries = model.hierarchy.entries(draws)
    for i, row in table.iterrows():
        now = {name: entries[name][0, i] for name in names}
        phi0 = 1 + 6 * np.array([now["phi0_mode"], 1 - now["phi0_mode"]])
        now |= {"mu0": 0.5, "alpha0": 3, "beta0": 0.7, "phi0": phi0}
        fresh = PlainFilter(2, "delayed", levels, now)
        plain = filters.setdefault((row["subject"], row["run"]), fresh)
        plain.p, plain.prior, plain.phi0 = fresh.p, fresh.prior, fresh.phi0
        values.append([belief[0] for belief in plain.read()])
        plain.step([row["outcome"] if row["choice"] == k else np.nan for k in "AB"])
    expected = softmax_scores(table, 3 * np.array(values), 0.05)
    assert_allclose(log_likelihood(model, draws)[0], expected, rtol=1e-6)
    assert_allclose(trajectories(model, draws, True, 0.5)["value"], np.ravel(values), rtol=1e-6)


def test_a_report_after_the_outcome_reads_that_trials_rate():
    table = TABLE.assign(outcome=TABLE["rt"], report=TABLE["stake_A"] / 100, choice="A")
    trials = hv.read_trials(table, choice=False, payoffs=False, cue="picture", reset="run")
    fixed = {"mu0": 0.5, "report_noise": 0.3, "lapse": 0}
    model = hv.Model(
        trials, hv.RescorlaWagner(), hv.Report(), priors=fixed, effects="learning_rate ~ block"
    )
    draws = draw_prior(model, 1, 0)
    rates = by_trial(draws.isel(sample=0), "learning_rate")
    before = delta_rule(table, rates)[0][:, 0]
    after = before + rates * (table["outcome"] - before)
    assert_allclose(log_likelihood(model, draws)[0], stats.t.logpdf(table["report"], 4, after, 0.3))


def test_two_stages_with_a_slope_of_zero_are_the_steady_model():
    table = hv.simulate("two-step", hv.RescorlaWagner(), subjects=2, trials=12, random_seed=0)
    trials = hv.read_trials(table)
    steady = hv.Model(trials, hv.RescorlaWagner())
    varying = hv.Model(trials, hv.RescorlaWagner(), effects="learning_rate ~ trial")
    draws = draw_prior(varying, 2, 0)
    assert not np.allclose(log_likelihood(varying, draws), log_likelihood(steady, draws))
    draws["learning_rate_slope"] *= 0
    assert_allclose(log_likelihood(varying, draws), log_likelihood(steady, draws))
