"""Levels 2 and 3: the equations that move the two Beta beliefs, each with its adjoint."""

from typing import NamedTuple

from hafvf_pymc.learners.hafvf.kernel.belief import Slopes
from hafvf_pymc.learners.hafvf.kernel.weight import Pair
from hafvf_pymc.simd.lanes import Lanes, inlined, sqrt
from hafvf_pymc.simd.special import log_ratio, polygamma


class Fisher(NamedTuple):
    """The inverse Fisher matrix of Beta(p1, p2), and D₂ at p1, p2 and their sum."""

    i11: Lanes
    i12: Lanes
    i22: Lanes
    d2_first: Lanes
    d2_second: Lanes
    d2_sum: Lanes


@inlined
def inverse_fisher(p: Pair) -> Fisher:
    a, b, s = polygamma(p.first), polygamma(p.second), polygamma(p.first + p.second)
    scale = 1.0 / (a.d1 * b.d1 - s.d1 * (a.d1 + b.d1))
    return Fisher((b.d1 - s.d1) * scale, s.d1 * scale, (a.d1 - s.d1) * scale, a.d2, b.d2, s.d2)


@inlined
def natural_gradient(fisher: Fisher, force: Pair) -> Pair:
    """I(p)⁻¹ force."""
    return Pair(
        fisher.i11 * force.first + fisher.i12 * force.second,
        fisher.i12 * force.first + fisher.i22 * force.second,
    )


@inlined
def natural_gradient_pullback(fisher: Fisher, force: Pair, g: Pair) -> tuple[Pair, Pair]:
    """The cotangents of p and of the force."""
    move = natural_gradient(fisher, force)
    g_force = natural_gradient(fisher, g)
    common = (g_force.first + g_force.second) * (move.first + move.second) * fisher.d2_sum
    g_p = Pair(
        common - g_force.first * move.first * fisher.d2_first,
        common - g_force.second * move.second * fisher.d2_second,
    )
    return g_p, g_force


class CarryTerms(NamedTuple):
    """The special functions of one of φ1, φ2 and φ1 + φ2 that level 3 needs."""

    gap: Lanes  # D₀(φ) − D₀(φ*)
    d1_now: Lanes
    d1: Lanes
    d2: Lanes
    d3: Lanes


@inlined
def carry_terms(phi: Lanes, phi_star: Lanes) -> CarryTerms:
    now, star = polygamma(phi), polygamma(phi_star)
    gap = now.rest - star.rest + log_ratio(now.shifted, star.shifted)
    return CarryTerms(gap, now.d1, star.d1, star.d2, star.d3)


@inlined
def carry_slopes(d: Lanes, variance: Lanes, terms: CarryTerms) -> Slopes:
    """One term each of ∂F/∂c = E − B′ − ½ W B‴ and of ∂F/∂W = −½ B″."""
    return Slopes(d * (terms.gap - 0.5 * variance * d * d * terms.d2), -0.5 * d * d * terms.d1)


@inlined
def carry_slopes_pullback(
    d: Lanes, variance: Lanes, terms: CarryTerms, g: Slopes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The cotangents of d, W, φ and φ*."""
    half_square = 0.5 * d * d
    return (
        g.mean * (terms.gap - 3.0 * variance * half_square * terms.d2) - g.variance * d * terms.d1,
        -g.mean * d * half_square * terms.d2,
        g.mean * d * terms.d1_now,
        -g.mean * d * (terms.d1 + variance * half_square * terms.d3)
        - g.variance * half_square * terms.d2,
    )


@inlined
def damped_step(p: Lanes, target: Lanes) -> tuple[Lanes, Pair]:
    """p (2 + z)/(2 − z), where z = r/√(4 + r²) and r = target/p − 1; and its two partials."""
    change = target - p
    root = sqrt(4.0 * p * p + change * change)  # p √(4 + r²)
    inverse = 1.0 / (2.0 * root - change)
    factor = (2.0 * root + change) * inverse
    by_target = 16.0 * p * p * p * inverse * inverse / root
    return p * factor, Pair(factor - by_target * target / p, by_target)
