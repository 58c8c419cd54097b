"""The chance that the chosen option's normal draw is the largest of those on offer.

    P = ∫ N(x; μc, sc²) Π Φ((x − μj)/sj) dx, over the other options j

The inputs are each option's mean then each option's sd; each option's 1 if chosen then its 1 if
on offer; and nothing. Options may differ in width by any factor, so the range is cut where each
factor has finished rising, and every piece gets its own Gauss–Legendre rule. The absolute error is
below 1e-5.
"""

import math
from typing import Any

import numpy as np
from scipy.special import erfcx

from hafvf_pymc.simd.cells import Cells
from hafvf_pymc.simd.driver import Kernel
from hafvf_pymc.simd.lanes import Lanes, compiled, inlined, largest, spread, where
from hafvf_pymc.simd.special import exp, polynomial

_REACH = 5.5  # sds
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(22)
_NORMAL = 1 / math.sqrt(2 * math.pi)


def _tail_series() -> np.ndarray:
    """Φ(−z)/φ(z) as a polynomial in t = 4/(4 + z), for z from 0 to 8."""
    mills = np.polynomial.Chebyshev.interpolate(
        lambda t: erfcx((4 / t - 4) / math.sqrt(2)) / (2 * _NORMAL), 11, domain=[1 / 3, 1]
    )
    return mills.convert(kind=np.polynomial.Polynomial).coef


_TAIL_LOW, _TAIL_HIGH = (tuple(half.tolist()) for half in np.split(_tail_series(), 2))


@inlined
def normal_cdf(z: Lanes) -> tuple[Lanes, Lanes]:
    """Φ(z) and φ(z). Beyond 8 the tail is below 1e-15, and only roughly right."""
    density = _NORMAL * exp(-0.5 * z * z)
    t = 4.0 / (4.0 + where(abs(z) > 8.0, 8.0, abs(z)))
    t3 = t * t * t
    tail = density * (polynomial(t, _TAIL_LOW) + t3 * t3 * polynomial(t, _TAIL_HIGH))
    return where(z > 0.0, 1.0 - tail, tail), density


@inlined
def _integrate(n: int, beliefs: Cells, flags: Cells, g: Cells, work: Cells) -> Lanes:
    """P; and unless `g` is None, its gradient in the means and sds is added to `g`."""
    low, top = spread(-math.inf), spread(0.0)
    for k in range(n):
        start = beliefs[k] - _REACH * beliefs[n + k]
        low = where(flags[n + k] * (start > low), start, low)
        top += flags[k] * (beliefs[k] + _REACH * beliefs[n + k])
        work[k] = 1.0 / beliefs[n + k]

    total, parts = spread(0.0), (n + 3) // 4  # a product of many factors rises more steeply
    for _ in range(n):
        high = top
        for k in range(n):
            end = beliefs[k] + _REACH * beliefs[n + k]
            high = where(flags[n + k] * (end > low) * (end < high), end, high)
        half = where(high > low, 0.5 / parts * (high - low), 0.0)
        if largest(half) == 0.0:
            break
        for point in range(parts * len(_NODES)):
            part, node = divmod(point, len(_NODES))
            x, term = low + half * (2.0 * part + 1.0 + _NODES[node]), half * _WEIGHTS[node]
            for k in range(n):
                z = (x - beliefs[k]) * work[k]
                cdf, density = normal_cdf(z)
                term *= where(flags[k], density * work[k], where(flags[n + k], cdf, 1.0))
                if g is not None:
                    # sd × the derivative of the factor's logarithm, in the mean and in the sd
                    by_mean = where(flags[k], z, where(flags[n + k], -density / cdf, 0.0))
                    work[n + k], work[2 * n + k] = by_mean, by_mean * z - flags[k]
            total += term
            if g is not None:
                for k in range(n):
                    g[k] += term * work[k] * work[n + k]
                    g[n + k] += term * work[k] * work[2 * n + k]
        low = where(high > low, high, low)  # exactly, or a rounding error would use up a piece
    return total


@compiled
def _chance(numbers: Any, beliefs: Cells, flags: Cells, _: Cells, out: Cells, work: Cells) -> bool:
    out[0] = _integrate(numbers[0], beliefs, flags, None, work)
    return True


@compiled
def _chance_pullback(
    numbers: Any,
    beliefs: Cells,
    flags: Cells,
    _: Cells,
    g_out: Cells,
    g_beliefs: Cells,
    g_flags: Cells,
    g_unused: Cells,
    work: Cells,
) -> None:
    _integrate(numbers[0], beliefs, flags, g_beliefs, work)
    for row in range(2 * numbers[0]):
        g_beliefs[row] *= g_out[0]


LARGEST_DRAW = Kernel("largest_draw", _chance, _chance_pullback)
