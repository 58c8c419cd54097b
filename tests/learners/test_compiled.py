"""A fit runs learners and responses compiled by Numba, and all else runs them as they stand."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from task_helpers import SHOWN, made_up, scores

import hafvf_pymc as hv
from hafvf_pymc.core.fingerprint import fingerprint
from hafvf_pymc.inference.guided.columns import Columns
from hafvf_pymc.inference.guided.likelihood import Likelihood
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import as_samples, log_likelihood
from hafvf_pymc.model.trajectories import trajectories

TRIALS = hv.read_trials(made_up(), **SHOWN)


@dataclass
class Committee(hv.Learner):
    """Believes the average of its members, so one compilation covers all. It has no hash."""

    members: list

    def parameters(self, reads):
        return [
            replace(each, name=f"m{i}_{each.name}")
            for i, member in enumerate(self.members)
            for each in member.parameters(reads)
        ]

    def prepare(self, p):
        return self._joined(member.prepare(own) for member, own in self._each(p))

    def initial_state(self, p, n_options):
        return self._joined(member.initial_state(own, n_options) for member, own in self._each(p))

    def step(self, state, feedback, p):
        return self._joined(
            member.step(s, feedback, own) for member, s, own in self._each(state, p)
        )

    def beliefs(self, state, p):
        held = [member.beliefs(s, own) for member, s, own in self._each(state, p)]
        names = dict.fromkeys(name for each in held for name in each)
        return {name: sum(each.get(name, 0) for each in held) / len(held) for name in names}

    def _each(self, *groups):
        for i, member in enumerate(self.members):
            yield member, *({k[3:]: v for k, v in g.items() if k[1] == str(i)} for g in groups)

    @staticmethod
    def _joined(groups):
        return {f"m{i}_{k}": v for i, group in enumerate(groups) for k, v in group.items()}


def rivals_with_a_deadline():
    rivals = [hv.RescorlaWagner(asymmetric=True, decay=True), hv.PearceHall(), hv.BayesianQ()]
    rivals += [hv.Kalman(), hv.VolatileKalman(), hv.HGF()]
    response = hv.Diffusion(deadline=1.25, utility="value + stake")
    return hv.Model(TRIALS, Committee(rivals), response, effects="m0_gain_rate ~ block")


def two_stages_with_thompson():
    table = hv.simulate("two-step", hv.RescorlaWagner(), subjects=3, trials=20, random_seed=0)
    return hv.Model(hv.read_trials(table), hv.HAFVF(), hv.Thompson())


@pytest.mark.parametrize("make", [rivals_with_a_deadline, two_stages_with_thompson])
def test_the_compiled_likelihood_is_the_uncompiled_one(make):
    model = make()
    columns = Columns(model)
    group, rng = columns.group, np.random.default_rng(0)
    common, values = group.placed(rng.normal(group.means(group.centre), 0.3))
    draw = as_samples(columns.posterior(common[None, None], values[None, None]))
    expected = np.bincount(model.observations.subject, log_likelihood(model, draw)[0])
    assert np.isfinite(expected).all()
    assert_allclose(Likelihood(model, columns)(values)[:, 0], expected, rtol=1e-9)


class Tilted(hv.Softmax):
    """Its `==`, `hash` and `repr` are those of any `Softmax`, and know nothing of the tilt."""

    def __init__(self, tilt=(0.0, 0.0)):
        super().__init__()
        self.tilt = np.array(tilt)

    def law(self, situation, p):
        beliefs = {"mean": situation.beliefs["mean"] + self.tilt}
        return super().law(replace(situation, beliefs=beliefs), p)


def test_a_users_options_reach_the_results_however_they_are_held():
    fixed = {"learning_rate": 0.4, "inverse_temperature": 2, "stickiness": 0, "lapse": 0.05}
    biased = hv.Softmax(utility="value + option")
    response = Tilted()
    for tilt in (0.0, 0.5):
        response.tilt[1] = tilt  # in place, between two models
        with pytest.warns(hv.DataWarning, match="a saved fit would lose them"):
            model = hv.Model(TRIALS, hv.RescorlaWagner(), response, priors=fixed)
        same = hv.Model(
            TRIALS, hv.RescorlaWagner(), biased, priors=fixed | {"option_B_weight": tilt}
        )
        assert_allclose(scores(model), scores(same))


def test_a_learner_with_no_hash_is_simulated_and_traced():
    learner = Committee([hv.RescorlaWagner()])
    truth = {"m0_learning_rate": 1.0}
    table = hv.simulate("reversal", learner, subjects=2, trials=8, parameters=truth, random_seed=0)
    model = hv.Model(hv.read_trials(table), learner, priors=truth)
    traced = trajectories(model, draw_prior(model, 2, 0), False, 0.5)
    assert_allclose(traced["value_after"], table["outcome"], atol=1e-12)


def test_equal_models_share_their_compiled_code():
    first, second = (hv.Model(TRIALS, response=hv.Softmax(utility="value:stake")) for _ in "12")
    log_likelihood(first, draw_prior(first, 1, 0))
    assert fingerprint(first.agent) == fingerprint(second.agent)
