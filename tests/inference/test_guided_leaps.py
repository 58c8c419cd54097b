"""Peaks of the whole group are found, and each gets its share of the draws."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import special, stats
from small_posteriors import assert_mean, hierarchy, normal, sample, target

from hafvf_pymc.inference.guided.ascent import ascend
from hafvf_pymc.inference.guided.checkpoint import Checkpoint
from hafvf_pymc.inference.guided.leaps import Leaps

pytestmark = pytest.mark.xdist_group("delta")

SUBJECTS, FAR, WIDTH, GAIN, SD_SCALE = 12, 3.0, 0.25, 0.3, 0.15
ALIKE = replace(hierarchy(SUBJECTS), centre=np.array([0, np.log(SD_SCALE)]))


def near_or_far(values):
    """The far peak's gain outweighs the prior for all subjects together, but for none alone."""
    return np.logaddexp(normal(values[:, 0], 0, WIDTH), normal(values[:, 0], FAR, WIDTH) + GAIN)


def far_share():
    means, sds = np.linspace(-2, 5, 701)[:, None], np.linspace(0.001, 1, 500)
    near, far = (normal(means, peak, np.hypot(sds, WIDTH)) for peak in (0, FAR))
    prior = stats.norm.logpdf(means) + stats.weibull_min.logpdf(sds, 2, scale=SD_SCALE)
    weight = special.softmax(prior + SUBJECTS * np.logaddexp(near, far + GAIN))
    return weight[means[:, 0] > FAR / 2].sum()


def test_a_peak_that_no_subject_can_reach_alone_gets_its_share(tmp_path):
    sampler = sample(ALIKE, near_or_far, draws=400)
    assert 0.2 < far_share() < 0.4
    assert_mean(sampler.history().common[..., 0] > FAR / 2, far_share())
    assert_allclose(sampler.moves.leaps.peaks[:, 0], [0, FAR], atol=0.1)
    checkpoint = Checkpoint(tmp_path / "state.npz", {})
    checkpoint.save(sampler)
    assert_equal(astuple(checkpoint.load(None).moves.leaps), astuple(sampler.moves.leaps))


def test_a_search_that_finds_only_a_negligible_peak_changes_no_draw(monkeypatch):
    def draws():
        sampler = sample(ALIKE, lambda v: near_or_far(v) - 2 * (v[:, 0] > 1.5), draws=20, chains=2)
        assert sampler.moves.leaps is None
        return sampler.history().common

    searched = draws()
    monkeypatch.setattr("hafvf_pymc.inference.guided.ascent._ASCENTS", 0)
    assert_equal(searched, draws())


def test_an_ascent_ends_at_the_highest_point_of_a_normal_hierarchy():
    group, rng = hierarchy(5, own=2, tied=1, correlated=True), np.random.default_rng(0)
    seen, common = rng.normal(1, 1, (5, 3)), np.array([-2, 3, -0.5, 0.3, 2, 0.8])
    likelihood = target(group, lambda v: normal(v, seen, 0.5).sum(axis=1)).likelihood
    elsewhere = Leaps(np.full((1, 6), 99.0), np.full(6, 0.3))
    summit = ascend(group, (common, group.means(common)), likelihood, elsewhere)
    of_mean = 5 * np.linalg.inv(np.linalg.inv(group.precision(common)) + 0.25 * np.eye(2))
    means = np.linalg.solve(of_mean + np.eye(2), of_mean @ seen[:, :2].mean(axis=0))
    tied = seen[:, 2].sum() / (5 + 0.25)
    assert_allclose(summit.common, [*means, -0.5, 0.3, tied, 0.8], atol=0.03)


def test_every_leap_has_one_that_leads_back():
    group, rng = hierarchy(3, own=2), np.random.default_rng(0)
    leaps = Leaps(rng.normal(size=(3, 4)), np.array([1, 2, np.inf, np.inf]))
    places = [(rng.normal(size=4), rng.normal(size=(3, 2))) for _ in range(100)]
    proposals = [(place, leaps.propose(group, place, rng)) for place in places]
    made = [(place, far) for place, far in proposals if far]
    assert 10 < len(made) < 100
    for place, far in made:
        back = filter(None, (leaps.propose(group, far, rng) for _ in range(30)))
        assert any(all(map(np.allclose, each, place)) for each in back)
