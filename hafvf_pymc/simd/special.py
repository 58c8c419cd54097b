"""Special functions as plain arithmetic: a library call would end vectorisation."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from hafvf_pymc.simd.lanes import (
    Lanes,
    floor,
    inlined,
    is_single,
    octaves,
    power_of_two,
    spread,
    where,
)

type Terms = tuple[float, ...]
type Series = tuple[Terms, Terms]  # six coefficients for doubles, and three for singles

_SHIFT = 3.5


def _fitted(remainder: Callable[[np.ndarray], np.ndarray]) -> Series:
    """A function of z ≥ 3.5 as a polynomial in 1/z², by Chebyshev interpolation.

    For as many terms, this is about ten thousand times closer than the asymptotic series.
    """

    def terms(degree: int) -> Terms:
        fit = Chebyshev.interpolate(lambda w: remainder(w**-0.5), degree, domain=[0, _SHIFT**-2])
        return tuple(fit.convert(kind=Polynomial).coef.tolist())

    return terms(5), terms(2)


HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_LOG_GAMMA = _fitted(lambda z: z * (special.gammaln(z + 0.5) - z * np.log(z) + z - HALF_LOG_2PI))
_D0 = _fitted(lambda z: z**2 * (special.digamma(z + 0.5) - np.log(z)))
_D1 = _fitted(lambda z: z**2 * (z * special.polygamma(1, z + 0.5) - 1))
_D2 = _fitted(lambda z: z**2 * (z**2 * special.polygamma(2, z + 0.5) + 1))
_D3 = _fitted(lambda z: z**2 * (z**3 * special.polygamma(3, z + 0.5) - 2))
_EXP_LOW = tuple(1 / math.factorial(n) for n in range(1, 7))
_EXP_HIGH = tuple(1 / math.factorial(n) for n in range(7, 13))
_ATANH_HIGH = tuple(2 / n for n in range(7, 19, 2))
_LN2 = math.log(2)


@inlined
def polynomial(x: Lanes, c: Terms) -> Lanes:
    """In pairs of terms, which do not wait for each other."""
    x2 = x * x
    return c[0] + x * c[1] + x2 * (c[2] + x * c[3] + x2 * (c[4] + x * c[5]))


@inlined
def _series(x: Lanes, series: Series) -> Lanes:
    long, short = series
    return short[0] + x * (short[1] + x * short[2]) if is_single(x) else polynomial(x, long)


@inlined
def log_ratio(a: Lanes, b: Lanes) -> Lanes:
    """ln(a/b) = n ln 2 + 2 atanh((a − m)/(a + m)), where m = 2ⁿ b is near a. Both are positive."""
    n = octaves(a, b)
    m = b * power_of_two(n)
    s = (a - m) / (a + m)
    s2 = s * s
    s4 = s2 * s2
    high = 2 / 7 + s2 * (2 / 9) if is_single(s) else polynomial(s2, _ATANH_HIGH)
    series = 2.0 + s2 * (2 / 3) + s4 * (2 / 5 + s2 * high)
    return n * _LN2 + s * series


@inlined
def log(x: Lanes) -> Lanes:
    return where(x > 0.0, log_ratio(x, spread(1.0)), math.nan)


@inlined
def exp(x: Lanes) -> Lanes:
    """eˣ for x below 709. It stops falling at e⁻⁷⁰⁰."""
    x = where(x < -700.0, -700.0, x)
    n = floor(x * (1 / _LN2) + 0.5)
    r = x - n * _LN2
    r3 = r * r * r
    series = polynomial(r, _EXP_LOW)
    if not is_single(x):
        series += r3 * r3 * polynomial(r, _EXP_HIGH)
    return power_of_two(n) * (1.0 + r * series)


class Polygamma(NamedTuple):
    """The digamma function D₀ = ln(shifted) + rest, and its derivatives."""

    shifted: Lanes
    rest: Lanes
    d1: Lanes
    d2: Lanes
    d3: Lanes


@inlined
def polygamma(x: Lanes) -> Polygamma:
    """Four steps of the recurrence, then a series in 1/z² at z = x + 3.5, for one division.

    The steps pair up, as (x + k)(x + 3 − k) is y or y + 2 with y = x (x + 3).
    """
    z = x + _SHIFT
    y0 = x * (x + 3.0)
    y1 = y0 + 2.0
    both = y0 * y1
    inverse = 1.0 / (both * z)
    t, over_both = inverse * both, inverse * z
    a, b = over_both * y1, over_both * y0

    a2, b2, t2 = a * a, b * b, t * t
    sum1, sum2, sum3, sum4 = a + b, a2 + b2, a2 * a + b2 * b, a2 * a2 + b2 * b2
    s = 2.0 * x + 3.0  # dy/dx
    s2, t4 = s * s, t2 * t2
    return Polygamma(
        z,
        t2 * _series(t2, _D0) - s * sum1,
        s2 * sum2 + (t - 2.0 * sum1) + t * t2 * _series(t2, _D1),
        s * (6.0 * sum2 - 2.0 * s2 * sum3) - t2 + t4 * _series(t2, _D2),
        s2 * (6.0 * s2 * sum4 - 24.0 * sum3) + 12.0 * sum2 + t * (2.0 * t2 + t4 * _series(t2, _D3)),
    )


@inlined
def digamma(x: Lanes) -> Lanes:
    parts = polygamma(x)
    return log(parts.shifted) + parts.rest


@inlined
def gamma_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """Γ(x) = exp(first)/second. Ratios of gamma functions need no logarithm of the second."""
    z = x + _SHIFT
    y = x * (x + 3.0)
    t = 1.0 / z
    return z * (log(z) - 1.0) + HALF_LOG_2PI + t * _series(t * t, _LOG_GAMMA), y * (y + 2.0)


@inlined
def log_gamma(x: Lanes) -> Lanes:
    stirling, steps = gamma_parts(x)
    return stirling - log(steps)
