"""The beliefs that a decision reads: θ, or θ*(E[wⁿ⁻¹]) under `delayed`.

The result has each option's μ. If the sixth setting asks for variances, each option's
s² = β/(κ (α − 1)) follows, then each option's β/(α − 1).
"""

from typing import Any

from hafvf_pymc.learners.hafvf.kernel.belief import (
    Belief,
    connect,
    connect_pullback,
    forget,
    forget_pullback,
)
from hafvf_pymc.learners.hafvf.kernel.layout import DELAYED, Settings, lag_row, read_settings
from hafvf_pymc.learners.hafvf.kernel.slots import phi_row
from hafvf_pymc.learners.hafvf.kernel.weight import Pair, mean_weight, normaliser
from hafvf_pymc.simd.cells import Cells, accumulate, read
from hafvf_pymc.simd.driver import Kernel
from hafvf_pymc.simd.lanes import Lanes, compiled, inlined, like, spread


@inlined
def _normaliser(settings: Settings, state: Cells, option: int, last: Pair) -> Pair:
    """That of this option's filter, given that of the option before."""
    if settings.scheme != DELAYED or option >= settings.n_filters:
        return last
    return normaliser(read(state, phi_row(settings, option), Pair))


@inlined
def _waned(
    settings: Settings, state: Cells, prior: Cells, option: int, shared: Pair
) -> tuple[Belief, Lanes, Pair]:
    """The belief as it is read, its weight u, and the gradient of u in φ."""
    theta = read(state, 4 * option, Belief)
    if settings.scheme != DELAYED:
        return theta, like(theta.mu, 1.0), Pair(like(theta.mu, 0.0), like(theta.mu, 0.0))
    phi = read(state, phi_row(settings, option), Pair)
    u, by_phi = mean_weight(settings.levels, phi, state[lag_row(settings) + option] - 1.0, shared)
    star = forget(connect(theta, read(prior, 0, Belief)), u)
    return Belief(theta.mu + star.mu, star.kappa, star.alpha, star.beta), u, by_phi


@compiled
def _read_out(numbers: Any, state: Cells, _: Cells, prior: Cells, out: Cells, work: Cells) -> bool:
    settings = read_settings(numbers)
    n, shared = settings.n_options, Pair(like(state[0], 0.0), like(state[0], 1.0))
    for k in range(n):
        shared = _normaliser(settings, state, k, shared)
        belief = _waned(settings, state, prior, k, shared)[0]
        out[k] = belief.mu
        if numbers[5]:
            noise = belief.beta / (belief.alpha - 1.0)
            out[n + k], out[2 * n + k] = noise / belief.kappa, noise
    return True


@compiled
def _read_out_pullback(
    numbers: Any,
    state: Cells,
    _: Cells,
    prior: Cells,
    g_out: Cells,
    g_state: Cells,
    g_unused: Cells,
    g_prior: Cells,
    work: Cells,
) -> None:
    settings = read_settings(numbers)
    n, zero = settings.n_options, spread(0.0)
    shared = Pair(zero, spread(1.0))
    for k in range(n):
        shared = _normaliser(settings, state, k, shared)
        belief, u, by_phi = _waned(settings, state, prior, k, shared)
        g = Belief(g_out[k], zero, zero, zero)
        if numbers[5]:
            noise = belief.beta / (belief.alpha - 1.0)
            by_mean_variance = g_out[n + k] * noise / belief.kappa
            g_log = by_mean_variance + g_out[2 * n + k] * noise
            g_kappa = -by_mean_variance / belief.kappa
            g = Belief(g.mu, g_kappa, -g_log / (belief.alpha - 1.0), g_log / belief.beta)
        if settings.scheme == DELAYED:
            theta, theta0 = read(state, 4 * k, Belief), read(prior, 0, Belief)
            g_line, g_u = forget_pullback(connect(theta, theta0), u, g)
            g_theta, g_theta0 = connect_pullback(theta, theta0, g_line)
            g = Belief(g_theta.mu + g.mu, g_theta.kappa, g_theta.alpha, g_theta.beta)
            g_phi = Pair(g_u * by_phi.first, g_u * by_phi.second)
            accumulate(g_state, phi_row(settings, k), g_phi, Pair)
            accumulate(g_prior, 0, g_theta0, Belief)
        accumulate(g_state, 4 * k, g, Belief)


READ_OUT = Kernel("read_out", _read_out, _read_out_pullback)
