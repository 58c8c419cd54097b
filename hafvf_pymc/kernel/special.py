"""Special functions as plain arithmetic: a library call would end vectorisation."""

import math
from typing import NamedTuple

from hafvf_pymc.kernel.lanes import Lanes, exponent, floor, inlined, power_of_two, where

type Six = tuple[float, ...]

_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}
_LOG_GAMMA, _D0, _D1, _D2, _D3 = (
    tuple(b * math.factorial(n + order - 1) / math.factorial(n) for n, b in _BERNOULLI.items())
    for order in range(-1, 4)
)
_EXP_LOW = tuple(1 / math.factorial(n) for n in range(1, 7))
_EXP_HIGH = tuple(1 / math.factorial(n) for n in range(7, 13))
_ATANH_HIGH = tuple(1 / n for n in range(7, 19, 2))
_LN2 = math.log(2)
_SQRT2 = math.sqrt(2)
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@inlined
def polynomial(x: Lanes, c: Six) -> Lanes:
    return c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * (c[4] + x * c[5]))))


@inlined
def log(x: Lanes) -> Lanes:
    """ln x = n ln 2 + 2 atanh((m − 1)/(m + 1)), where x = 2ⁿ m and m is near 1."""
    n = exponent(x * _SQRT2)
    m = x * power_of_two(-n)
    s = (m - 1.0) / (m + 1.0)
    s2 = s * s
    series = 1.0 + s2 * (1 / 3 + s2 * (1 / 5 + s2 * polynomial(s2, _ATANH_HIGH)))
    return where(x > 0.0, n * _LN2 + 2.0 * s * series, math.nan)


@inlined
def exp(x: Lanes) -> Lanes:
    """eˣ for x below 709. It stops falling at e⁻⁷⁰⁰."""
    x = where(x < -700.0, -700.0, x)
    n = floor(x * (1 / _LN2) + 0.5)
    r = x - n * _LN2
    r3 = r * r * r
    series = polynomial(r, _EXP_LOW) + r3 * r3 * polynomial(r, _EXP_HIGH)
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
    """Six steps of the recurrence, then the asymptotic series at x + 6, for one division.

    The steps pair up, as (x + k)(x + 5 − k) is y, y + 4 or y + 6 with y = x (x + 5).
    """
    z = x + 6.0
    y0 = x * (x + 5.0)
    y1 = y0 + 4.0
    y2 = y0 + 6.0
    left = y0 * y1
    right = y2 * z
    inverse = 1.0 / (left * right)
    over_left = inverse * right
    over_right = inverse * left
    a, b, c, t = over_left * y1, over_left * y0, over_right * z, over_right * y2

    a2, b2, c2, t2 = a * a, b * b, c * c, t * t
    sum1 = a + b + c
    sum2 = a2 + b2 + c2
    sum3 = a2 * a + b2 * b + c2 * c
    sum4 = a2 * a2 + b2 * b2 + c2 * c2
    s = 2.0 * x + 5.0  # dy/dx
    s2 = s * s
    return Polygamma(
        z,
        -s * sum1 - t * (0.5 + t * polynomial(t2, _D0)),
        s2 * sum2 - 2.0 * sum1 + t + t2 * (0.5 + t * polynomial(t2, _D1)),
        s * (6.0 * sum2 - 2.0 * s2 * sum3) - t2 * (1.0 + t + t2 * polynomial(t2, _D2)),
        s2 * (6.0 * s2 * sum4 - 24.0 * sum3)
        + 12.0 * sum2
        + t2 * t * (2.0 + 3.0 * t + t2 * polynomial(t2, _D3)),
    )


@inlined
def digamma(x: Lanes) -> Lanes:
    parts = polygamma(x)
    return log(parts.shifted) + parts.rest


@inlined
def log_gamma(x: Lanes) -> Lanes:
    z = x + 6.0
    y = x * (x + 5.0)
    t = 1.0 / z
    stirling = (z - 0.5) * log(z) - z + HALF_LOG_2PI + t * polynomial(t * t, _LOG_GAMMA)
    return stirling - log(y * (y + 4.0) * (y + 6.0))
