"""The chance that the chosen option's normal draw is the largest of those on offer.

    P = ∫ N(x; μc, sc²) Π Φ((x − μj)/sj) dx, over the other options j

The inputs are each option's mean then each option's sd; each option's 1 if chosen then its 1 if
on offer; and nothing. Options may differ in width by any factor, so the range is cut where each
factor has finished rising, and every piece gets its own Gauss–Legendre rule. The last has a closed
form. The absolute error is below 1e-5.
"""

import math
from typing import Any

import numpy as np
from scipy.special import erfcx

from hafvf_pymc.simd.cells import Cells, after, clear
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
def _rank(n: int, beliefs: Cells, flags: Cells, ranked: Cells) -> None:
    """Four rows of n: where each factor has finished rising, its mean, 1/sd, and its option.

    The chosen option comes first. The others follow from the last to finish, so that each piece
    needs one factor fewer than the piece below it.
    """
    for k in range(n):
        end = where(flags[n + k], beliefs[k] + _REACH * beliefs[n + k], -math.inf)
        ranked[k], ranked[n + k] = where(flags[k], math.inf, end), beliefs[k]
        ranked[2 * n + k], ranked[3 * n + k] = 1.0 / beliefs[n + k], spread(float(k))
        for j in range(k, 0, -1):
            swapped = ranked[j] > ranked[j - 1]
            for i in range(j, 4 * n, n):
                one, other = ranked[i - 1], ranked[i]
                ranked[i - 1], ranked[i] = where(swapped, other, one), where(swapped, one, other)


@inlined
def _integrate(n: int, beliefs: Cells, flags: Cells, g: Cells, work: Cells) -> Lanes:
    """P; and unless `g` is None, sd × its gradient in the ranked means and sds is added to `g`."""
    _rank(n, beliefs, flags, work)
    ends, means, scales, slopes = work, after(work, n), after(work, 2 * n), after(work, 4 * n)
    low, top = spread(-math.inf), means[0] + _REACH / scales[0]
    for k in range(n):
        start = beliefs[k] - _REACH * beliefs[n + k]
        low = where(flags[n + k] * (start > low), start, low)

    total, parts = spread(0.0), (n + 3) // 4  # a product of many factors rises more steeply
    for rising in range(n - 1, 0, -1):
        high = where(ends[rising] < top, ends[rising], top)
        half = where(high > low, 0.5 / parts * (high - low), 0.0)
        for point in range(parts * len(_NODES) * (largest(half) > 0.0)):
            part, node = divmod(point, len(_NODES))
            x = low + half * (2.0 * part + 1.0 + _NODES[node])
            z = (x - means[0]) * scales[0]
            term = half * _WEIGHTS[node] * _NORMAL * scales[0] * exp(-0.5 * z * z)
            if g is not None:  # sd × the derivative of each factor's logarithm
                slopes[0], slopes[n] = z, z * z - 1.0
            for k in range(1, rising + 1):
                z = (x - means[k]) * scales[k]
                cdf, density = normal_cdf(z)
                term *= cdf
                if g is not None:
                    slopes[k], slopes[n + k] = -density / cdf, -density / cdf * z
            total += term
            if g is not None:
                for k in range(rising + 1):
                    g[k] += term * slopes[k]
                    g[n + k] += term * slopes[n + k]
        low = where(high > low, high, low)
    z = (low - means[0]) * scales[0]
    rest, density = normal_cdf(-z)
    if g is not None:
        g[0] += density
        g[n] += density * z
    return total + rest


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
    n = numbers[0]
    g = after(work, 6 * n)
    clear(g, 2 * n)
    _integrate(n, beliefs, flags, g, work)
    for rank in range(n):
        for k in range(n):
            share = where(abs(work[3 * n + rank] - float(k)) < 0.5, work[2 * n + rank], 0.0)
            g_beliefs[k] += share * g_out[0] * g[rank]
            g_beliefs[n + k] += share * g_out[0] * g[n + rank]


WORKSPACE = 8  # cells for each option
LARGEST_DRAW = Kernel("largest_draw", _chance, _chance_pullback)
