"""Moments of a forgetting weight wⁿ, where w ~ Beta(p1, p2) and n is a lag."""

from typing import NamedTuple

from hafvf_pymc.learners.hafvf.kernel.belief import Slopes
from hafvf_pymc.simd.lanes import Lanes, inlined, is_single, largest, like, where
from hafvf_pymc.simd.special import digamma, exp, gamma_parts, log


class Pair(NamedTuple):
    first: Lanes
    second: Lanes


class Moments(NamedTuple):
    """u = E[wⁿ] and v = Var[wⁿ], with their first and second derivatives in p1 and p2."""

    u: Lanes
    v: Lanes
    u1: Lanes
    u2: Lanes
    v1: Lanes
    v2: Lanes
    u11: Lanes
    u12: Lanes
    u22: Lanes
    v11: Lanes
    v12: Lanes
    v22: Lanes


@inlined
def beta_moments(p: Pair) -> Moments:
    """For n = 1: u = p1/s and v = p1 p2 / (s² (s + 1)), with s = p1 + p2."""
    s = p.first + p.second
    inverse = 1.0 / (s * (s + 1.0))
    r, r_next = inverse * (s + 1.0), inverse * s
    u, rest = p.first * r, p.second * r
    v = u * rest * r_next
    scale = r * inverse
    decay = 2.0 * r + r_next  # −d ln(scale)/ds
    bend = v * (decay * decay + 2.0 * r * r + r_next * r_next)
    return Moments(
        u,
        v,
        rest * r,
        -u * r,
        p.second * scale - v * decay,
        p.first * scale - v * decay,
        -2.0 * rest * r * r,
        (u - rest) * r * r,
        2.0 * u * r * r,
        bend - 2.0 * p.second * scale * decay,
        bend + scale * (1.0 - s * decay),
        bend - 2.0 * p.first * scale * decay,
    )


@inlined
def lagged_moments(p: Pair, lag: Lanes) -> Moments:
    """u = Π a/b and R = E[w²ⁿ]/u² = Π (b c)/(a d) over k < n.

    Here a = p1 + k, b = a + p2, c = a + n and d = b + n. Each factor of R is 1 + n p2/(a d), so
    v = u² (R − 1) builds up from positive terms and never cancels. An option's lags add up to no
    more than the number of trials, so the loop keeps the filter linear in time.
    """
    u, v = like(lag, 1.0), like(lag, 0.0)
    sum_b = sum_d = sum_ab = sum_cd = sum_aa = sum_bb = sum_cc = sum_dd = like(lag, 0.0)
    for k in range(int(largest(lag))):
        a = p.first + k
        b = a + p.second
        c, d = a + lag, b + lag
        running = lag > k
        inverse = running / (a * b * (c * d))
        over_ab, over_cd = inverse * (c * d), inverse * (a * b)
        over_a, over_b, over_c, over_d = over_ab * b, over_ab * a, over_cd * d, over_cd * c
        factor = where(running, a * over_b, 1.0)
        v = factor * factor * (v + lag * p.second * over_a * over_d * (v + u * u))
        u = u * factor
        sum_b, sum_d = sum_b + over_b, sum_d + over_d
        sum_ab, sum_cd = sum_ab + over_ab, sum_cd + over_cd
        sum_aa, sum_bb = sum_aa + over_a * over_a, sum_bb + over_b * over_b
        sum_cc, sum_dd = sum_cc + over_c * over_c, sum_dd + over_d * over_d

    # l and r are the derivatives of ln u and ln R.
    l1, l2, l11, l22 = p.second * sum_ab, -sum_b, sum_bb - sum_aa, sum_bb
    r1, r2, r22 = p.second * (sum_cd - sum_ab), sum_b - sum_d, sum_dd - sum_bb
    r11 = r22 + sum_aa - sum_cc
    square = v + u * u
    v1, v2 = 2.0 * v * l1 + square * r1, 2.0 * v * l2 + square * r2
    return Moments(
        u,
        v,
        u * l1,
        u * l2,
        v1,
        v2,
        u * (l1 * l1 + l11),
        u * (l1 * l2 + l22),
        u * (l2 * l2 + l22),
        2.0 * (v1 * l1 + v * l11) + square * ((2.0 * l1 + r1) * r1 + r11),
        2.0 * (v2 * l1 + v * l22) + square * ((2.0 * l2 + r2) * r1 + r22),
        2.0 * (v2 * l2 + v * l22) + square * ((2.0 * l2 + r2) * r2 + r22),
    )


@inlined
def moments(p: Pair, lag: Lanes) -> Moments:
    # The two round differently, and in singles a subject's value would depend on its neighbours.
    if largest(lag) > 1.0 or is_single(lag):
        return lagged_moments(p, lag)
    return beta_moments(p)


@inlined
def force(m: Moments, slopes: Slopes) -> Pair:
    """The gradient of the bound in (p1, p2), from its slopes in u and v."""
    return Pair(
        slopes.mean * m.u1 + slopes.variance * m.v1, slopes.mean * m.u2 + slopes.variance * m.v2
    )


@inlined
def force_pullback(m: Moments, slopes: Slopes, g: Pair) -> tuple[Pair, Slopes]:
    """The cotangents of (p1, p2) and of the slopes."""
    h11 = slopes.mean * m.u11 + slopes.variance * m.v11
    h12 = slopes.mean * m.u12 + slopes.variance * m.v12
    h22 = slopes.mean * m.u22 + slopes.variance * m.v22
    return (
        Pair(g.first * h11 + g.second * h12, g.first * h12 + g.second * h22),
        Slopes(g.first * m.u1 + g.second * m.u2, g.first * m.v1 + g.second * m.v2),
    )


@inlined
def normaliser(p: Pair) -> Pair:
    """Γ(p1)/Γ(p1 + p2) = exp(first)/second, the part of E[wⁿ] that all lags share."""
    log_a, steps_a = gamma_parts(p.first)
    log_b, steps_b = gamma_parts(p.first + p.second)
    return Pair(log_a - log_b, steps_a / steps_b)


@inlined
def mean_weight(levels: int, p: Pair, lag: Lanes, shared: Pair) -> tuple[Lanes, Pair]:
    """E[wⁿ] and its gradient, in closed form, for any n ≥ 0. With one level, p1 is w itself."""
    if levels == 1:
        u = exp(lag * log(p.first))
        return u, Pair(lag * u / p.first, like(u, 0.0))
    s = p.first + p.second
    log_c, steps_c = gamma_parts(p.first + lag)
    log_d, steps_d = gamma_parts(s + lag)
    u = exp(log_c - log_d - shared.first) * steps_d / steps_c * shared.second
    u = where(lag > 0.0, u, 1.0)
    u2 = u * (digamma(s) - digamma(s + lag))
    return u, Pair(u2 + u * (digamma(p.first + lag) - digamma(p.first)), u2)
