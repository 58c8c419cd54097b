"""The default sampler draws from the exact posterior, whatever its surrogates get wrong."""

from dataclasses import astuple, replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import special, stats
from small_posteriors import alone, assert_mean, cliff_and_modes, hierarchy, normal, sample, target

from hafvf_pymc.inference.guided.chain import DRAW_STATISTICS, Chain
from hafvf_pymc.inference.guided.checkpoint import Checkpoint
from hafvf_pymc.inference.guided.correlation import factors
from hafvf_pymc.inference.guided.landscape import Landscape
from hafvf_pymc.inference.guided.leaps import Leaps
from hafvf_pymc.inference.guided.parts import join, joined_shape, part_shape
from hafvf_pymc.inference.guided.passes import Passes, by_weights, pull_back
from hafvf_pymc.inference.guided.passes import values as compiled_values
from hafvf_pymc.inference.guided.peaks import Peaks, disputed
from hafvf_pymc.inference.guided.sampler import Sampler
from hafvf_pymc.inference.guided.scouts import tail_scouts
from hafvf_pymc.inference.guided.shifts import Shifts
from hafvf_pymc.inference.guided.surrogate import Shape, predict
from hafvf_pymc.inference.guided.tilt import add_tilt, fit_tilt
from hafvf_pymc.inference.guided.training import train
from hafvf_pymc.inference.guided.trajectory import MOST_DOUBLINGS, Scales, transitions
from hafvf_pymc.inference.guided.walks import Walk

pytestmark = pytest.mark.xdist_group("delta")


def assert_as_by_quadrature(found, log_likelihood, centres):
    """Of the group's mean and sd, and of the first subjects' values."""
    x, means, sds = np.linspace(-6, 6, 2401), np.linspace(-4, 4, 101), np.linspace(0.02, 3.5, 117)
    given_group = stats.norm.pdf(x, means[:, None, None], sds[:, None])
    likelihood = np.exp(log_likelihood(x[:, None], centres))
    marginal = given_group @ likelihood
    weight = marginal.prod(axis=-1) * stats.norm.pdf(means)[:, None] * stats.weibull_min.pdf(sds, 2)
    weight /= weight.sum()
    assert_mean(found.common[..., 0], weight.sum(axis=1) @ means)
    assert_mean(found.common[..., 0] ** 2, weight.sum(axis=1) @ means**2)
    assert_mean(np.exp(found.common[..., 1]), weight.sum(axis=0) @ sds)
    for subject, centre in enumerate(centres[:3]):
        others = weight / np.maximum(marginal[..., subject], 1e-300)
        density = np.einsum("ms,msx->x", others, given_group) * likelihood[:, subject]
        for edge in (centre - 1, centre + 0.8, centre + 1.2):
            assert_mean(found.values[:, :, subject, 0] > edge, density[x > edge].sum())


def test_a_cliff_and_two_unequal_modes_against_quadrature():
    centres = np.array([0.0, 0.4, -0.3])
    found = sample(hierarchy(3), lambda v: cliff_and_modes(v[:, 0], centres), draws=1500).history()
    assert_as_by_quadrature(found, cliff_and_modes, centres)


def test_a_smooth_study_with_skewed_likelihoods_against_quadrature():
    def skewed(x, centre):
        return 2 * (x - centre) - 2 * np.exp(x - centre)

    centres = np.linspace(-1, 1, 6)
    sampler = sample(hierarchy(6), lambda v: skewed(v[:, 0], centres), draws=1000)
    assert sampler.moves.smooth
    assert_as_by_quadrature(sampler.history(), skewed, centres)


def test_a_surrogate_that_strands_the_chains_is_mended_within_the_round(monkeypatch):
    start_round = Sampler._start_round

    def forget_one_subject(sampler, target):
        if sampler.round >= 4:
            sampler.weights[1] = 0.1 * sampler.weights[1]
            sampler.weights[1][:, -1] -= 20
        start_round(sampler, target)

    monkeypatch.setattr(Sampler, "_start_round", forget_one_subject)
    centres = np.array([0.0, 0.4, -0.3])
    sampler = sample(hierarchy(3), lambda v: cliff_and_modes(v[:, 0], centres))
    found, moves = sampler.history(), sampler.moves
    predicted = predict(joined_shape(moves.group), moves.weights[1], found.values[0, :, 1])[0]
    assert np.median(abs(found.log_likelihood[0, :, 1] - predicted)) < 0.5
    assert sampler.mended[-1] > sampler.warm_up
    assert sampler.refinements > 0
    assert_as_by_quadrature(found, cliff_and_modes, centres)


def test_lenient_tuning_of_many_subjects_leaves_the_draws_exact(monkeypatch):
    def stepped(x, centre):
        return normal(x, centre + 0.5, 0.8) - 1.0 * (x > centre)

    def likelihood(values):
        return stepped(values[:, 0], centres) + rare(values[:, 1]) / 66

    def rare(tied):  # with a long lower tail, as a lapse rate has
        return 2 * tied - 8 * np.exp(tied)

    # As if NUTS were often refused, which it is in a real study of this size.
    monkeypatch.setattr("hafvf_pymc.inference.guided.sampler._OFTEN_ACCEPTED", 1.0)
    centres = np.random.default_rng(0).normal(0, 1.3, 66).clip(-2, 2)
    sampler = sample(hierarchy(66, tied=1), likelihood, draws=500, tune=60)
    assert_as_by_quadrature(sampler.history(), stepped, centres)
    grid, tied = np.linspace(-6, 3, 1801), sampler.history().common[..., 2]
    weights = special.softmax(rare(grid) - grid**2 / 2)
    assert_mean(tied, weights @ grid)
    assert_mean(tied < -2, weights[grid < -2].sum())
    # The tied value is shifted in every iteration, and the surrogates have no say in that.
    chain, moves = sampler.chains[0], sampler.moves
    assert moves.shifts.rates[moves.shifts.common[:, 2] != 0].sum() >= 1
    assert moves.shifts.trust == 0
    # A refused path is followed only in tuning.
    assert not moves.lenient
    # Paths end at their usual length, which is no saturation of the tree.
    longest = dict(zip(DRAW_STATISTICS, sampler.history().statistics.max(axis=(0, 1)), strict=True))
    assert longest["depth"] == moves.doublings < MOST_DOUBLINGS
    assert not longest["maxdepth_reached"]
    # Its scouts go further than the posterior does, and report the surrogates where they are.
    places = zip(*chain.history(slice(None, None, 5))[:2], strict=True)
    scouts = [scout for place in places for scout in tail_scouts(moves, *place, chain.rng)]
    values, surrogate = map(np.array, zip(*scouts, strict=True))
    widened = values[..., 0].std(axis=0) / sampler.history().values[..., 0].std(axis=(0, 1))
    assert 1.15 < np.median(widened) < 1.6
    predicted = predict(joined_shape(moves.group), moves.weights[0], values[:, 0])[0]
    assert_allclose(surrogate[:, 0], predicted, atol=1e-3)
    for lenient in (False, True):
        moves.lenient, before = lenient, chain.log_likelihood.sum()
        chain.advance(moves, target(moves.group, lambda _: np.full(66, -1e3)).likelihood, 1)
        assert (chain.log_likelihood.sum() < before) == lenient


def test_a_small_smooth_study_scouts_its_tails_in_tuning_and_needs_no_shifts(monkeypatch):
    scouts, centres = Mock(wraps=tail_scouts), np.linspace(-1, 1, 8)
    monkeypatch.setattr("hafvf_pymc.inference.guided.chain.tail_scouts", scouts)
    sampler = sample(hierarchy(8), lambda v: normal(v[:, 0], centres, 0.5), draws=20, tune=100)
    assert sampler.moves.smooth  # which spares it the scouts of its last round
    assert scouts.call_count == 4 * 50
    assert sampler.moves.shifts is None


@pytest.mark.parametrize("seed", range(4))
def test_a_high_narrow_mode_does_not_hide_the_wide_one_with_most_of_the_mass(seed):
    def likelihood(values):
        wide = np.log(0.9) + normal(values, 1.0, 1.0).sum(axis=1)
        narrow = np.log(0.1) + normal(values, -1.0, 0.15).sum(axis=1)
        return np.logaddexp(wide, narrow) - normal(values, 0, 1.5).sum(axis=1)

    values = sample(alone(4, 1.5), likelihood, seed).history().values[:, :, 0]
    assert (abs(values + 1).max(axis=-1) > 0.6).mean() > 0.85


def test_a_narrow_peak_with_nearly_all_the_mass_is_found_beside_a_wide_one():
    """Its slopes are so low that every chain's first search leaves them."""

    def likelihood(values):
        wide = -0.5 * (((values - 0.5) / 0.4) ** 2).sum(axis=1)
        distance = np.linalg.norm(values - [-1.5, -1.5, 0, 0], axis=1)
        return np.maximum(wide, 35 - 7 * np.log1p((distance / 0.02) ** 2))

    found = sample(alone(4, 1.2), likelihood, draws=50).history()
    assert (found.log_likelihood > 10).mean() > 0.99


def test_a_second_peak_of_the_response_is_marked_though_it_is_lower():
    group, rng = replace(hierarchy(20, own=2), of_learner=(0,)), np.random.default_rng(0)

    def likelihood(values, only=()):
        found = normal(values, 0.0, 0.1).sum(axis=1)
        found[13] = max(found[13], normal(values[13], np.array([0, -2.0]), 0.1).sum() - 3)
        return np.where(np.isin(range(20), only or range(20)), found, np.nan)[:, None]

    start, search = np.zeros((20, 2)), Peaks(20)
    chain = Chain(group.centre, start, likelihood(start)[:, 0], rng)
    assert Landscape(chain, group, likelihood).rivals()[1] == (13,)
    while search.landmarks is None:
        search.advance(chain, group, likelihood)
    assert_allclose(search.landmarks[-6:, 13].mean(axis=0), [0, -2], atol=0.2)
    assert np.isnan(np.delete(search.landmarks[-6:], 13, axis=1)).all()
    assert not chain.values.any()


def test_chains_that_dispute_a_peak_search_again_for_those_subjects_alone():
    group, rng = replace(hierarchy(20, own=3), of_learner=(0, 1)), np.random.default_rng(0)
    peak = np.array([-1.5, 1.5, 0.0])

    def likelihood(values, only=()):
        found = normal(values, 0.0, 0.5).sum(axis=1)
        found[13] = max(found[13], 40 - 10 * np.log1p(((values[13] - peak) ** 2).sum() / 0.02**2))
        return np.where(np.isin(range(20), only or range(20)), found, np.nan)[:, None]

    start = np.zeros((20, 3))
    chain = Chain(group.centre, start, likelihood(start)[:, 0], rng)
    elsewhere = replace(chain, common=group.centre + 5 * np.eye(6)[0])
    landscapes = [Landscape(each, group, likelihood) for each in (elsewhere, chain)]
    lucky = start.copy()
    lucky[13] = peak
    missed, hit = (Peaks(1, values=each[None], heights=[np.zeros(20)]) for each in (start, lucky))
    # Peaks that differ only because the chains' groups do are no dispute.
    shifted = replace(missed, values=missed.values + np.eye(3)[0])
    assert disputed([shifted, missed], landscapes) == ()
    again = Peaks(200, disputed([shifted, hit], landscapes))
    assert 13 in again.only and len(again.only) < 20
    while again.landmarks is None:
        again.advance(chain, group, likelihood)
    assert list(np.flatnonzero(chain.values.any(axis=1))) == [13]
    assert_allclose(chain.values[13], peak, atol=0.1)
    assert_allclose(chain.log_likelihood, likelihood(chain.values)[:, 0])


def test_a_subject_with_more_cliffs_than_a_surrogate_can_follow_takes_walks(tmp_path):
    def combed(x, centre):
        return normal(x, centre + 0.3, 1.0) - 80 * (centre == 0) * (np.cos(20 * np.pi * x) + 1)

    centres = np.array([0.0, 0.4, -0.3])
    sampler = sample(hierarchy(3), lambda v: combed(v[:, 0], centres), draws=300)
    assert [walk.subject for walk in sampler.moves.walks] == [0]
    assert_as_by_quadrature(sampler.history(), combed, centres)
    checkpoint = Checkpoint(tmp_path / "state.npz", {})
    checkpoint.save(sampler)
    assert_equal(astuple(checkpoint.load(None).moves.walks[0]), astuple(sampler.moves.walks[0]))


def test_the_sampler_mends_the_walk_of_a_chain_that_crawls_and_counts_that(monkeypatch):
    def combed(values):
        return -80 * (np.cos(20 * np.pi * values[:, 0]) + 1)

    seen = []

    def crawlers(walk, latest):
        seen.append(walk)
        return np.arange(len(latest)) < (len(seen) == 1)

    monkeypatch.setattr(Walk, "crawlers", crawlers)
    monkeypatch.setattr("hafvf_pymc.inference.guided.sampler.stranded", lambda *_: [])
    sampler = sample(alone(1, 1.0), combed, chains=2)
    assert seen[1] is not seen[0]
    assert len(sampler.mended) == 1


def test_chains_that_share_their_tuning_can_still_disagree(monkeypatch):
    """No subject can leave its mode alone, and no trajectory or leap gets to the other."""
    monkeypatch.setattr(Leaps, "propose", lambda *_: None)

    def likelihood(values):
        return -0.5 * ((abs(values[:, 1]) - 1) / 0.005) ** 2 - 0.5 * values[:, 0] ** 2

    # Each chain finds either side by chance, so four would all find the same for one seed in eight.
    sampler = sample(hierarchy(1, tied=1), likelihood, draws=10, chains=8, tune=40)
    sides = np.sign(sampler.history().common[..., 2]).mean(axis=1)
    assert {-1, 1} <= set(sides) and sampler.r_hat > 1.1


def test_a_correlation_against_importance_sampling():
    rng = np.random.default_rng(0)
    seen = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 12)
    group = hierarchy(12, own=2, correlated=True)
    found = sample(group, lambda v: normal(seen, v, 0.4).sum(axis=1)).history()

    count = 400_000
    mean, sd = rng.normal(size=(2, count, 1)), rng.weibull(2, (2, count, 1))
    r, total = 2 * rng.beta(2, 2, (count, 1)) - 1, np.hypot(sd, 0.4)
    z, rho = (seen.T[:, None] - mean) / total, r * sd.prod(axis=0) / total.prod(axis=0)
    second = stats.norm.logpdf(z[1], rho * z[0], np.sqrt(1 - rho**2))
    weight = special.softmax((second - 0.5 * z[0] ** 2 - np.log(total).sum(axis=0)).sum(axis=1))
    assert_mean(np.tanh(found.common[..., 4]), weight @ r[:, 0])
    assert_mean(np.exp(found.common[..., 2]), weight @ sd[0, :, 0])


def test_a_subject_on_a_narrow_bent_ridge_is_left_out_of_trajectories():
    def likelihood(values):
        found = normal(values, 0.0, 0.7).sum(axis=1)
        found[0] = normal(values[0, 1], np.sin(2 * values[0, 0]), 0.03)
        return found

    # Whether that pays depends on how sharp its surrogate came out, as it does in half of the runs.
    samplers = (sample(hierarchy(9, own=2), likelihood, seed, 300) for seed in range(1, 11))
    sampler = next(each for each in samplers if not each.moves.mobilities.all())
    assert list(np.flatnonzero(sampler.moves.mobilities == 0)) == [0]
    assert_mean(sampler.history().common[..., 0], 0.0)  # by symmetry


def test_a_tilt_finds_the_error_that_all_surrogates_share():
    rng = np.random.default_rng(0)
    common = rng.normal([1, -2], [0.5, 2], (4000, 2))
    shared = common[:, 0] + 0.05 * (common[:, 1] + 2) ** 2
    tilt = fit_tilt(common, shared / 300 + rng.normal(0, 0.1, (300, 4000)))
    found = np.array([add_tilt(tilt, each, np.zeros(2)) for each in common])
    assert np.var(shared - found) < 0.1 * np.var(shared)


def test_a_tilt_widens_the_proposals_of_faultless_surrogates():
    tilt = fit_tilt(np.random.default_rng(0).normal(size=(4000, 1)), np.zeros((300, 4000)))
    low, middle, high = (add_tilt(tilt, np.array([x]), np.zeros(1)) for x in (-2.0, 0.0, 2.0))
    assert middle + 0.1 < min(low, high) <= max(low, high) < middle + 0.5


def test_the_parts_surrogates_join_into_their_sum():
    rng = np.random.default_rng(0)
    for parts in ([[0, 2, 4], [1, 3, 4]], [[0, 1], [2, 3], [4, 5]]):
        group = replace(hierarchy(1, own=np.max(parts) + 1), parts=np.array(parts))
        weights = rng.normal(size=(len(parts), part_shape(group).size))
        points = rng.normal(size=(20, group.n_columns))
        each = [
            predict(part_shape(group), w, points[:, k])[0]
            for w, k in zip(weights, parts, strict=True)
        ]
        assert_allclose(predict(joined_shape(group), join(group, weights), points)[0], sum(each))


@pytest.fixture(scope="module")
def tuned():
    """Moves for a full covariance matrix and a tied value, from one set of simulated data."""
    group, seen = hierarchy(5, own=3, tied=1, correlated=True), np.zeros((5, 3))
    sampler = sample(group, lambda values: thresholded(values, seen), draws=10)
    # A tilt that corrects nothing, and so must be taken back in full by each Metropolis test.
    tilt = np.tile([0.0, 1.0, 0.6, -0.3], (len(group.centre), 1))
    sampler.moves = replace(sampler.moves, tilt=tilt)
    return sampler


def expected_of(values):
    return 0.5 * values[:, :3] + (values[:, :1] > 0.3) + 0.3 * values[:, 3:]


def thresholded(values, seen):
    return -0.5 * ((seen - expected_of(values)) ** 2).sum(axis=1)


def draw_from_prior(group, rng):
    shapes = 0.5 / group.width**2
    common = np.select(
        [group.is_spread, group.is_correlation],
        [np.log(rng.weibull(2, len(shapes))), np.arctanh(2 * rng.beta(shapes, shapes) - 1)],
        rng.normal(size=len(shapes)),
    )
    root = np.exp(common[3:6, None]) * factors(group.pairs, common)[0]
    values = group.means(common)
    values[:, :3] += rng.normal(size=(5, 3)) @ root.T
    return common, values


def ranks_in_prior(group, chain):
    root = factors(group.pairs, chain.common)[0]
    gaps = (chain.values[:, :3] - chain.common[:3]) / np.exp(chain.common[3:6])
    normal = [*chain.common[[0, 1, 2, 6]], *np.linalg.solve(root, gaps.T).ravel()]
    correlations = (root @ root.T)[np.tril_indices(3, -1)]
    sds = -np.expm1(-np.exp(2 * chain.common[3:6]))
    return np.r_[special.ndtr(normal), sds, special.betainc(2.5, 2.5, (correlations + 1) / 2)]


def test_calibration_with_surrogates_of_other_data(tuned):
    """The values that made some data are a draw from its posterior, and must still be after a move.

    So over many data sets their ranks in the prior are uniform, and nothing drifts.
    """
    moves, rng, before, after = tuned.moves, np.random.default_rng(0), [], []
    moves.particles, moves.repeats, moves.rough = 2, 2, (0, 1, 2, 3, 4)
    moves.mobilities[3] = 0.0
    lines = rng.normal(0, 0.1, (2, len(moves.group.centre)))
    along = np.einsum("sck,lk->lsc", moves.group.design, lines)
    moves.shifts = Shifts(lines, along, np.ones(2), 0, trust=0.5)
    sds = np.where(moves.group.is_location, 1, np.inf)
    moves.leaps = Leaps(rng.normal(0, 0.4, (3, len(sds))), sds)

    def summary(chain):
        ranks = ranks_in_prior(moves.group, chain) - 0.5
        return [*ranks, *ranks**2, chain.log_likelihood.sum()]

    for turn in range(6_000):
        common, values = draw_from_prior(moves.group, rng)
        seen = rng.normal(expected_of(values))
        chain = Chain(common, values, thresholded(values, seen), rng, iteration=turn)
        before.append(summary(chain))
        chain.advance(moves, target(moves.group, partial(thresholded, seen=seen)).likelihood, 10**9)
        after.append(summary(chain))
    drift = np.subtract(after, before)
    assert (drift != 0).mean(axis=0).min() > 0.5
    assert abs(stats.ttest_1samp(drift, 0).statistic).max() < 4
    for ranks in np.array(after).T[:25]:
        assert stats.kstest(ranks + 0.5, "uniform").pvalue > 1e-4


def test_screened_shifts_keep_the_posterior_though_the_surrogates_are_wrong(tuned):
    """Along one line, against quadrature."""
    moves, seen = tuned.moves, np.full((5, 3), 1.5)
    group, start = moves.group, tuned.chains[0]
    line = 0.5 * np.eye(len(group.centre))[1]
    shifts, calls = Shifts(line[None], (group.design @ line)[None], np.ones(1), 0), []

    def likelihood(values, only=()):
        calls.append(None)
        return thresholded(values, seen)[:, None]

    chain = Chain(start.common, start.values, thresholded(start.values, seen), start.rng)
    chain.shortfall = chain.log_likelihood - moves.surrogate(chain.common, chain.values, chain.rng)
    draws = []
    for _ in range(8000):
        place = shifts.propose(0, (chain.common, chain.values), chain.rng)
        chain._shift(moves, likelihood, place, 0.5)
        draws.append(chain.common[1])
    steps = np.linspace(-20, 20, 2001)
    places = [(start.common + t * line, start.values + t * shifts.values[0]) for t in steps]
    weights = special.softmax(
        [group.log_prior(c, v) + thresholded(v, seen).sum() for c, v in places]
    )
    grid = start.common[1] + 0.5 * steps
    sd = np.sqrt(weights @ (grid - weights @ grid) ** 2)
    assert np.mean(draws) == pytest.approx(weights @ grid, abs=0.15 * sd)
    assert np.std(draws) == pytest.approx(sd, rel=0.1)
    assert len(calls) < 0.85 * len(draws)


def test_a_surrogate_learns_a_bent_ridge_and_its_slopes():
    def ridge(x):
        return -0.5 * (x[:, 0] ** 2 + 4 * (x[:, 1] - np.tanh(2 * x[:, 0])) ** 2 + x[:, 2] ** 2)

    rng, shape = np.random.default_rng(0), Shape.for_columns(3)
    points = rng.normal(size=(1200, 3)) * [1, 0.5, 1]
    points[:, 1] += np.tanh(2 * points[:, 0])
    seen, fresh = points[:1000], points[1000:]
    weights = train(shape, None, seen, ridge(seen), -3.0, goal=0.01, steps=25, rng=rng)
    values, slopes = predict(shape, weights, fresh)
    assert np.median(abs(values - ridge(fresh))) < 0.05
    moved = [predict(shape, weights, fresh + 1e-6 * step)[0] for step in np.eye(3)]
    assert_allclose(slopes, (moved - values).T / 1e-6, atol=1e-3)


@pytest.mark.parametrize(("columns", "count"), [(1, 1), (3, 64), (8, 131)])
def test_the_compiled_passes_give_the_surrogate_and_its_finite_differences(columns, count):
    rng, shape = np.random.default_rng(0), Shape.for_columns(columns)
    weights, points = rng.normal(0, 0.4, shape.size), rng.normal(size=(count, columns))
    scale = rng.normal(size=count).astype(np.float32)
    network = Passes.of(shape, np.vstack([points.T, np.ones(count)]))
    values = predict(shape, weights, points)[0]
    moved = [predict(shape, weights + 1e-7 * step, points)[0] for step in np.eye(shape.size)]
    slopes = (moved - values) / 1e-7 * scale
    assert_allclose(compiled_values(network, weights), values, atol=1e-4)
    found = by_weights(network, weights, scale)
    assert_allclose(found[:, :count], slopes, atol=1e-4)
    assert not found[:, count:].any()
    for _ in range(2):  # nothing may be left over from the last call
        assert_allclose(pull_back(network, weights, scale), slopes.sum(axis=1), atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_step_of_training_that_overflows_is_refused_in_silence(monkeypatch):
    rng, shape = np.random.default_rng(0), Shape.for_columns(3)
    points = rng.normal(size=(200, 3))
    lesson = (points, -(points**2).sum(axis=1), -3.0)
    start = train(shape, None, *lesson, goal=0.01, steps=1, rng=rng)
    flat = (1e-15 * np.eye(shape.size, dtype=np.float32, order="F"),)
    monkeypatch.setattr("scipy.linalg.lapack.spotrf", lambda *_, **__: flat)
    assert_allclose(train(shape, start, *lesson, goal=0.0, steps=2, rng=rng), start, atol=1e-9)


def test_small_steps_conserve_the_energy(tuned):
    """They would not with a wrong gradient, which the other tests would feel only as slowness."""
    moves, chain = tuned.moves, tuned.chains[1]
    mobilities, stretch = np.array([1.0, 0.0, 0.5, 1.0, 1.0]), 0.3 * np.eye(len(chain.common))
    scales = Scales(mobilities, stretch, mobilities == 0)
    for repeats in range(1, 6):
        rng = np.random.default_rng(repeats)
        _, values, _, statistics, *_ = transitions(
            moves.packed, chain.common, chain.values, scales, 0.002, 9, repeats, 10, rng
        )
        assert statistics[0] > 200 and statistics[4] > 0.9999
        assert_allclose(values[1, :3], chain.values[1, :3], rtol=0, atol=0)
