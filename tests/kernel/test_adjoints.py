"""Each hand-written derivative against finite differences, on NumPy arrays."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from hafvf_pymc.learners.hafvf.kernel import belief, stability, weight
from hafvf_pymc.learners.hafvf.kernel.belief import Belief, Line, Outcome, Slopes
from hafvf_pymc.learners.hafvf.kernel.weight import Pair

CASES = 7
LAGS = np.array([1.0, 2, 3, 1, 9, 30, 5])


def mean_weight(levels, p, lag):
    return weight.mean_weight(levels, p, lag, weight.normaliser(p))


def uniform(low, high, seed):
    return np.random.default_rng(seed).uniform(low, high, CASES)


THETA = Belief(uniform(-2, 2, 0), uniform(1, 9, 1), uniform(3, 9, 2), uniform(1, 4, 3))
PRIOR = Belief(uniform(-1, 1, 4), uniform(0.1, 2, 5), uniform(1.6, 4, 6), uniform(0.3, 2, 7))
OUTCOME, U = Outcome(uniform(-3, 3, 8), uniform(0, 1, 9)), uniform(0.1, 0.95, 10)
P, OTHER = (
    Pair(uniform(0.7, 9, 11), uniform(0.7, 4, 12)),
    Pair(uniform(-2, 2, 13), uniform(-2, 2, 14)),
)
VARIANCE = uniform(0.001, 0.05, 15)
LINE = belief.connect(THETA, PRIOR)
STAR = belief.forget(LINE, U)


def flat(value):
    if isinstance(value, tuple):
        return [leaf for part in value for leaf in flat(part)]
    return [np.broadcast_to(value, CASES)]


def like(template, leaves):
    if not isinstance(template, tuple):
        return next(leaves)
    return getattr(template, "_make", tuple)([like(part, leaves) for part in template])


def jacobian(function, *inputs, step=1e-6):
    """(input, output, case)."""
    point = np.array(flat(inputs))

    def at(moved):
        return np.array(flat(function(*like(inputs, iter(moved)))))

    moves = step * np.eye(len(point))[:, :, None]
    return np.array([(at(point + move) - at(point - move)) / (2 * step) for move in moves])


def with_terms(function):
    return lambda line, star, plus, v, *g: function(
        line, star, plus, v, belief.shape_terms(star, plus), *g
    )


ADJOINTS = {
    "connect": (belief.connect, belief.connect_pullback, (THETA, PRIOR)),
    "forget": (belief.forget, belief.forget_pullback, (LINE, U)),
    "observe": (belief.observe, belief.observe_pullback, (STAR, OUTCOME)),
    "predict": (belief.predict, belief.predict_pullback, (THETA,)),
    "slopes": (
        with_terms(belief.slopes),
        with_terms(belief.slopes_pullback),
        (LINE, STAR, belief.observe(STAR, OUTCOME), VARIANCE),
    ),
    "force": (
        lambda p, s: weight.force(weight.beta_moments(p), s),
        lambda p, s, g: weight.force_pullback(weight.beta_moments(p), s, g),
        (P, Slopes(*OTHER)),
    ),
    "lagged force": (
        lambda p, s: weight.force(weight.lagged_moments(p, LAGS), s),
        lambda p, s, g: weight.force_pullback(weight.lagged_moments(p, LAGS), s, g),
        (P, Slopes(*OTHER)),
    ),
    "natural gradient": (
        lambda p, f: stability.natural_gradient(stability.inverse_fisher(p), f),
        lambda p, f, g: stability.natural_gradient_pullback(stability.inverse_fisher(p), f, g),
        (P, OTHER),
    ),
    "carry slopes": (
        lambda d, w, *phi: stability.carry_slopes(d, w, stability.carry_terms(*phi)),
        lambda d, w, a, b, g: stability.carry_slopes_pullback(d, w, stability.carry_terms(a, b), g),
        (OTHER.first, VARIANCE, *P),
    ),
    "damped step": (
        lambda p, target: stability.damped_step(p, target)[0],
        lambda p, target, g: tuple(g * each for each in stability.damped_step(p, target)[1]),
        (P.first, 10 * OTHER.first),
    ),
}
for levels, point in [(1, Pair(U, U)), (3, P)]:
    ADJOINTS[f"mean weight, {levels} levels"] = (
        lambda p, n=levels: mean_weight(n, p, LAGS - 1)[0],
        lambda p, g, n=levels: tuple(g * each for each in mean_weight(n, p, LAGS - 1)[1]),
        (point,),
    )


@pytest.mark.parametrize("name", ADJOINTS)
def test_adjoint(name):
    function, pullback, inputs = ADJOINTS[name]
    result = function(*inputs)
    g = np.random.default_rng(0).normal(size=(len(flat(result)), CASES))
    expected = (jacobian(function, *inputs) * g).sum(axis=1)
    assert_allclose(flat(pullback(*inputs, like(result, iter(g)))), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("moments", [weight.beta_moments, lambda p: weight.moments(p, LAGS)])
def test_first_derivatives_of_the_moments(moments):
    m, expected = moments(P), jacobian(lambda p: tuple(moments(p)[:2]), P)
    assert_allclose([[m.u1, m.v1], [m.u2, m.v2]], expected, rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("p", [(0.3, 0.2), (4.5, 1.5), (1e4, 1.0), (1e6, 3.0), (2.0, 40.0)])
@pytest.mark.parametrize("lag", [1, 2, 50, 3000])
def test_the_variance_of_a_weight_does_not_cancel(p, lag):
    with mpmath.workdps(50):
        u, square = (mpmath.rf(p[0], n) / mpmath.rf(mpmath.fsum(p), n) for n in (lag, 2 * lag))
        expected = float(u), float(square - u * u)
    assert_allclose(weight.moments(Pair(*p), np.float64(lag))[:2], expected, rtol=1e-10)
    assert_allclose(mean_weight(3, Pair(*p), np.float64(lag))[0], expected[0], rtol=1e-8)


def test_slopes_are_derivatives_of_the_log_partition():
    line = Line(*(each[0] for each in LINE))
    outcome, u, v = Outcome(0.7, 0.2), U[0], VARIANCE[0]

    def partition(theta):
        return (
            mpmath.loggamma(theta[2]) - theta[2] * mpmath.log(theta[3]) - mpmath.log(theta[1]) / 2
        )

    before = list(mpmath.diffs(lambda u: partition(belief.forget(line, u)), u, 3))
    after = mpmath.diff(lambda u: partition(belief.observe(belief.forget(line, u), outcome)), u)
    star = belief.forget(line, u)
    found = with_terms(belief.slopes)(line, star, belief.observe(star, outcome), v)
    expected = float(after - before[1] - v * before[3] / 2), float(-before[2] / 2)
    assert_allclose(found, expected, rtol=1e-9)


def test_the_evidence_is_a_student_density():
    scale = np.sqrt(THETA.beta / THETA.alpha * (1 + 1 / THETA.kappa))
    found = belief.log_evidence(THETA, belief.observe(THETA, Outcome(OUTCOME.mean, 0.0)))
    assert_allclose(
        found, stats.t.logpdf(OUTCOME.mean, 2 * THETA.alpha, THETA.mu, scale), rtol=1e-10
    )
