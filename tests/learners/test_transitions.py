"""Two-stage tasks whose labels differ between subjects."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fit_from_draws
from numpy.testing import assert_allclose

import hafvf_pymc as hv
from hafvf_pymc._util.eager import Eager
from hafvf_pymc.learners.transitions import contradicted, estimate
from hafvf_pymc.model.graph import draw_prior, model_data
from hafvf_pymc.model.replay import log_likelihood
from hafvf_pymc.simulation.play import play

pytestmark = pytest.mark.filterwarnings("error::hafvf_pymc.errors.DataWarning")
CASES = Path(__file__).parents[1] / "cases"
DELTA = hv.RescorlaWagner()


@pytest.fixture(scope="module")
def models():
    files = (CASES / f"transitions_{name}.csv" for name in ("aligned", "counterbalanced"))
    return [hv.Model(hv.read_trials(file), DELTA) for file in files]


def test_counterbalanced_labels_give_the_same_fit(models, tmp_path):
    draws = draw_prior(models[0], 4, 0)
    fit_from_draws(models[1], draws).save(tmp_path / "fit.nc")
    fits = [fit_from_draws(models[0], draws), hv.load(tmp_path / "fit.nc")]
    assert_allclose(*(log_likelihood(fit.model, draws) for fit in fits))
    assert_allclose(*(fit.trajectories()["value"] for fit in fits))
    assert_allclose(*(hv.plots.stay_probability(fit).table["observed"] for fit in fits))
    last = models[0].trials.subjects[-1]
    tables = (hv.plots.trajectories(fit, subject=last).table for fit in fits)
    assert_allclose(*(table.query("chosen")["value"] for table in tables))


def test_any_share_of_the_subjects_keeps_their_own_tables(models):
    def chances(model):
        data = model_data(model, np.array([0, 1, 11]))
        learned = model.agent.learner_inputs
        p = {
            name: np.full(len(data["episode_subject" if name in learned else "obs_subject"]), 0.4)
            for name in model.hierarchy
        }
        logp = Eager(lambda d, p: {"": model.response.logp(d["observed"], *model.agent.law(d, p))})
        return logp(data, p)[""]

    assert_allclose(*map(chances, models))


def test_agents_meet_their_own_subjects_transitions(models):
    model = models[1]
    payoffs = np.ones(model.trials.outcomes.shape)
    played = play(model, draw_prior(model, 1, 0), np.random.default_rng(0), payoffs).trials(0)
    real, again = (
        pd.Series(each.choice == each.state).groupby(each.subject).mean() > 0.5
        for each in (model.trials, played)
    )
    assert list(again) == list(real) and 0 < real.mean() < 1


def counts_from(tables, trials, rng):
    return rng.multinomial(trials, np.array(tables)).astype(float)


@pytest.mark.parametrize(("common", "trials"), [(0.7, 5), (0.7, 50), (0.5, 50)])
def test_chance_alone_relabels_nobody(common, trials):
    rng, table = np.random.default_rng(0), [[common, 1 - common], [1 - common, common]]
    for _ in range(50):
        counts = counts_from([table] * 30, trials, rng)
        pooled = counts.sum(axis=0) / (30 * trials)
        assert_allclose(estimate(counts)[1], [pooled] * 30)


@pytest.mark.parametrize("axis", [0, 1])
def test_swapped_options_or_states_are_found_in_a_single_subject(axis):
    table = np.array([[0.8, 0.1, 0.1], [0.1, 0.3, 0.6]])
    truth = [table] * 9 + [np.flip(table, axis)]
    counts = counts_from(truth, 100, np.random.default_rng(0))
    common, tables = estimate(counts)
    assert_allclose(tables, truth, atol=0.04)
    assert np.array_equal(common, tables[0]) and not contradicted(counts, tables).any()


def test_a_subject_with_other_chances_is_warned_of_and_can_be_given_them():
    table = pd.read_csv(CASES / "transitions_aligned.csv")
    sure = table["subject"] == "s02"
    table.loc[sure, "state"] = table["choice"].map({"A": "X", "B": "Y"})
    table.loc[sure, "second_choice"] = table["choice"].map({"A": "C", "B": "E"})
    trials = hv.read_trials(table)
    with pytest.warns(hv.DataWarning, match="transitions of subject s02 do not"):
        hv.Model(trials, DELTA)
    given = {"name": "TwoStage", "learner": "Kalman", "subject_transitions": {"s02": np.eye(2)}}
    learner = hv.Model(trials, hv.Learner.from_dict(given)).learner
    assert learner.tables(trials)[1][np.argsort(trials.options[:2])].max(axis=1).tolist() == [1, 1]


def test_the_inner_learner_is_bound_to_the_trials(models):
    @dataclass(frozen=True)
    class Counting(hv.RescorlaWagner):
        rows: int = 0

        def bind(self, trials):
            return replace(self, rows=len(trials))

    assert hv.Model(models[0].trials, Counting()).learner.learner.rows == 1440
