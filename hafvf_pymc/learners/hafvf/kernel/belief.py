"""Level 1: a normal-inverse-gamma belief about one option, and the adjoint of each equation.

`f_pullback` takes the inputs of `f` and the cotangent `g` of its result, and returns the
cotangents of the inputs. Means are measured from the option's current μ, which keeps the sums
of squares from cancelling.
"""

from typing import NamedTuple

from hafvf_pymc.simd.lanes import Lanes, inlined, spread
from hafvf_pymc.simd.special import HALF_LOG_2PI, log, log_gamma, log_ratio, polygamma


class Belief(NamedTuple):
    mu: Lanes
    kappa: Lanes
    alpha: Lanes
    beta: Lanes


class Outcome(NamedTuple):
    mean: Lanes
    variance: Lanes


class Line(NamedTuple):
    """The straight line from θ0 to θ in natural parameters."""

    kappa0: Lanes
    alpha0: Lanes
    beta: Lanes
    d_kappa: Lanes
    d_alpha: Lanes
    d_squares: Lanes  # β − β0 − ½ κ0 (μ0 − μ)²
    pull: Lanes  # κ0 (μ0 − μ)


@inlined
def connect(theta: Belief, prior: Belief) -> Line:
    distance = prior.mu - theta.mu
    pull = prior.kappa * distance
    return Line(
        prior.kappa,
        prior.alpha,
        theta.beta,
        theta.kappa - prior.kappa,
        theta.alpha - prior.alpha,
        theta.beta - prior.beta - 0.5 * pull * distance,
        pull,
    )


@inlined
def connect_pullback(theta: Belief, prior: Belief, g: Line) -> tuple[Belief, Belief]:
    distance = prior.mu - theta.mu
    g_distance = prior.kappa * (g.pull - g.d_squares * distance)
    g_kappa0 = g.kappa0 - g.d_kappa + distance * (g.pull - 0.5 * g.d_squares * distance)
    return (
        Belief(-g_distance, g.d_kappa, g.d_alpha, g.beta + g.d_squares),
        Belief(g_distance, g_kappa0, g.alpha0 - g.d_alpha, -g.d_squares),
    )


@inlined
def forget(line: Line, u: Lanes) -> Belief:
    """θ*(u), with weight u on θ and 1 − u on θ0."""
    kappa = line.kappa0 + u * line.d_kappa
    mu = (1.0 - u) * line.pull * (1.0 / kappa)
    beta = line.beta - (1.0 - u) * (line.d_squares + 0.5 * line.pull * mu)
    return Belief(mu, kappa, line.alpha0 + u * line.d_alpha, beta)


@inlined
def forget_pullback(line: Line, u: Lanes, g: Belief) -> tuple[Line, Lanes]:
    mu, kappa, _, _ = forget(line, u)
    g_squares = (u - 1.0) * g.beta
    g_moment = (g.mu + 0.5 * g_squares * line.pull) * (1.0 / kappa)
    g_kappa = g.kappa - g_moment * mu
    g_pull = g_moment * (1.0 - u) + 0.5 * g_squares * mu
    g_u = (
        g_kappa * line.d_kappa
        + g.alpha * line.d_alpha
        + g.beta * (line.d_squares + 0.5 * line.pull * mu)
        - g_moment * line.pull
    )
    return Line(g_kappa, g.alpha, g.beta, g_kappa * u, g.alpha * u, g_squares, g_pull), g_u


@inlined
def observe(star: Belief, x: Outcome) -> Belief:
    """θ* ⊕ (x, v), the conjugate update."""
    error = x.mean - star.mu
    move = error * (1.0 / (star.kappa + 1.0))
    beta = star.beta + 0.5 * (star.kappa * error * move + x.variance)
    return Belief(star.mu + move, star.kappa + 1.0, star.alpha + 0.5, beta)


@inlined
def observe_pullback(star: Belief, x: Outcome, g: Belief) -> tuple[Belief, Outcome]:
    rate = 1.0 / (star.kappa + 1.0)
    move = (x.mean - star.mu) * rate
    g_error = g.mu * rate + g.beta * star.kappa * move
    g_kappa = g.kappa + move * (0.5 * g.beta * move - g.mu * rate)
    return Belief(g.mu - g_error, g_kappa, g.alpha, g.beta), Outcome(g_error, 0.5 * g.beta)


@inlined
def predict(theta: Belief) -> Outcome:
    """The next outcome's mean μ and variance β/(α − 1) · (1 + 1/κ)."""
    return Outcome(theta.mu, theta.beta / (theta.alpha - 1.0) * (1.0 + 1.0 / theta.kappa))


@inlined
def predict_pullback(theta: Belief, g: Outcome) -> Belief:
    g_log = g.variance * predict(theta).variance
    g_kappa = -g_log / (theta.kappa * (theta.kappa + 1.0))
    return Belief(g.mean, g_kappa, -g_log / (theta.alpha - 1.0), g_log / theta.beta)


@inlined
def log_evidence(star: Belief, plus: Belief) -> Lanes:
    """A(θ⁺) − A(θ*) − ½ ln 2π, where A(θ) = lnΓ(α) − α ln β − ½ ln κ."""
    shape = log_gamma(plus.alpha) - log_gamma(star.alpha) - star.alpha * log(plus.beta / star.beta)
    return shape - 0.5 * log(plus.beta * plus.kappa / star.kappa) - HALF_LOG_2PI


class Slopes(NamedTuple):
    """Derivatives of the bound in the mean and the variance of a weight."""

    mean: Lanes
    variance: Lanes


class ShapeTerms(NamedTuple):
    """The special functions of α* that `slopes` needs, kept for its pullback."""

    gap: Lanes  # D₀(α⁺) − ln β⁺ − D₀(α*) + ln β*
    d1_plus: Lanes
    d1: Lanes
    d2: Lanes
    d3: Lanes


@inlined
def shape_terms(star: Belief, plus: Belief) -> ShapeTerms:
    before = polygamma(star.alpha)
    now = polygamma(plus.alpha)
    gap = now.rest - before.rest + log_ratio(now.shifted * star.beta, before.shifted * plus.beta)
    return ShapeTerms(gap, now.d1, before.d1, before.d2, before.d3)


@inlined
def _first_order(line: Line, theta: Belief) -> tuple[Lanes, Lanes, Lanes]:
    """q = κ′/κ and b1 = β′/β along the line, and the derivative of β′ in μ."""
    q = line.d_kappa * (1.0 / theta.kappa)
    d_beta = line.d_squares + theta.mu * (line.pull + 0.5 * line.d_kappa * theta.mu)
    return q, d_beta * (1.0 / theta.beta), line.pull + line.d_kappa * theta.mu


@inlined
def _curvature(
    line: Line, star: Belief, terms: ShapeTerms
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """A″ and A‴ of the log partition along the line, then b2, l2 and l3."""
    q, b1, tilt = _first_order(line, star)
    b2 = -tilt * tilt * (1.0 / star.kappa) * (1.0 / star.beta)
    l2 = b2 - b1 * b1
    l3 = 2.0 * b1 * b1 * b1 - 3.0 * b2 * (q + b1)
    d = line.d_alpha
    second = d * (d * terms.d1 - 2.0 * b1) - star.alpha * l2 + 0.5 * q * q
    third = d * (d * d * terms.d2 - 3.0 * l2) - star.alpha * l3 - q * q * q
    return second, third, b2, l2, l3


@inlined
def slopes(line: Line, star: Belief, plus: Belief, variance: Lanes, terms: ShapeTerms) -> Slopes:
    """∂F/∂u = A⁺′ − A′ − ½ V A‴ and ∂F/∂V = −½ A″."""
    q, b1, _ = _first_order(line, star)
    q_plus, b1_plus, _ = _first_order(line, plus)
    second, third, _, _, _ = _curvature(line, star, terms)
    gain = line.d_alpha * terms.gap - plus.alpha * b1_plus + star.alpha * b1 - 0.5 * (q_plus - q)
    return Slopes(gain - 0.5 * variance * third, -0.5 * second)


@inlined
def slopes_pullback(
    line: Line, star: Belief, plus: Belief, variance: Lanes, terms: ShapeTerms, g: Slopes
) -> tuple[Line, Belief, Belief, Lanes]:
    q, b1, tilt = _first_order(line, star)
    q_plus, b1_plus, tilt_plus = _first_order(line, plus)
    _, third, b2, l2, l3 = _curvature(line, star, terms)
    d = line.d_alpha
    over_kappa, over_beta = 1.0 / star.kappa, 1.0 / star.beta

    g_second = -0.5 * g.variance
    g_third = -0.5 * variance * g.mean
    g_gap = g.mean * d
    g_l3 = -star.alpha * g_third
    g_l2 = -star.alpha * g_second - 3.0 * d * g_third
    g_b2 = g_l2 - 3.0 * (q + b1) * g_l3
    g_b1 = g.mean * star.alpha - 2.0 * (d * g_second + b1 * g_l2) + (3.0 * (b1 * b1 - l2)) * g_l3
    g_q = 0.5 * g.mean + q * (g_second - 3.0 * q * g_third) - 3.0 * b2 * g_l3
    g_tilt = -2.0 * tilt * over_kappa * over_beta * g_b2
    g_d_beta = g_b1 * over_beta
    g_d_beta_plus = -g.mean * plus.alpha * (1.0 / plus.beta)
    g_d_kappa_plus = -0.5 * g.mean * (1.0 / plus.kappa)

    g_star = Belief(
        g_d_beta * tilt + g_tilt * line.d_kappa,
        -(g_q * q + g_b2 * b2) * over_kappa,
        g.mean * b1
        - g_gap * terms.d1
        + g_second * (d * d * terms.d2 - l2)
        + g_third * (d * d * d * terms.d3 - l3),
        (g_gap - g_b1 * b1 - g_b2 * b2) * over_beta,
    )
    g_plus = Belief(
        g_d_beta_plus * tilt_plus,
        -g_d_kappa_plus * q_plus,
        g_gap * terms.d1_plus - g.mean * b1_plus,
        -g_gap * (1.0 / plus.beta) - g_d_beta_plus * b1_plus,
    )
    g_line = Line(
        spread(0.0),
        spread(0.0),
        spread(0.0),
        star.mu * (0.5 * g_d_beta * star.mu + g_tilt)
        + 0.5 * g_d_beta_plus * plus.mu * plus.mu
        + g_q * over_kappa
        + g_d_kappa_plus,
        g.mean * terms.gap
        + 2.0 * g_second * (d * terms.d1 - b1)
        + 3.0 * g_third * (d * d * terms.d2 - l2),
        g_d_beta + g_d_beta_plus,
        g_d_beta * star.mu + g_d_beta_plus * plus.mu + g_tilt,
    )
    return g_line, g_star, g_plus, -0.5 * third * g.mean
