"""First passage of a unit-noise Wiener process that starts midway between two boundaries.

The drift varies between trials as N(drift, variance).
"""

import math

import numpy as np
import pytensor.tensor as pt

from hafvf_pymc.learners.base import Tensor

# Both series have terms ±k qᵏ² for odd k. At this switch both have q = e^(−π/4), so three terms
# leave a relative error of 7 q⁴⁸ = 3e-16, and the join is smooth to rounding error.
_SWITCH = 1 / (2 * math.pi)
_SHORTEST = 1e-8
# By this time, in squared gaps, all but 4e-9 of the paths have ended, and 12 images are as exact.
_LONGEST, _IMAGES = 4.0, 12


def first_passage_density(time: Tensor, drift: Tensor, variance: Tensor, gap: Tensor) -> Tensor:
    """The density of reaching the upper boundary first, at `time`; zero unless it is positive."""
    # Clipping, not switching, keeps NaN out of the gradient. The density vanishes long before.
    time = pt.maximum(time, _SHORTEST * gap**2)
    scaled = time / gap**2
    short = scaled < _SWITCH
    decay = pt.where(short, 1 / (8 * scaled), math.pi**2 * scaled / 2)
    front = pt.where(short, 1 / (scaled * pt.sqrt(8 * math.pi * scaled)), math.pi)
    q8 = pt.exp(-8 * decay)
    series = 1 - 3 * q8 + 5 * q8 * q8 * q8
    widening = 1 + variance * time
    tilt = (variance * gap**2 / 4 + drift * gap - drift**2 * time) / (2 * widening)
    return front * series * pt.exp(tilt - decay) / (gap**2 * pt.sqrt(widening))


def first_passage_chance(time: Tensor, drift: Tensor, variance: Tensor, gap: Tensor) -> Tensor:
    """The chance of having reached the upper boundary first by `time`, to within 1e-8.

    Each image of the start adds two terms exp(c v) Φ(a v + b), whose mean over a normal drift v
    has a closed form. Lengths are in gaps.
    """
    time = pt.clip(time / gap**2, _SHORTEST, _LONGEST)[..., None]
    drift, variance = (drift * gap)[..., None], (variance * gap**2)[..., None]
    image, way = np.repeat(np.arange(_IMAGES), 2), np.tile([1.0, -1.0], _IMAGES)
    distance = image + 0.5
    c = 0.5 - way * distance
    exponent = c * drift + c**2 * variance / 2
    z = (way * time * (drift + c * variance) - distance) / pt.sqrt(time * (1 + variance * time))
    # exp(exponent) Φ(z), where the first may overflow as the second vanishes.
    below = z < 0
    tail = 0.5 * pt.erfcx(pt.where(below, -z, z) / math.sqrt(2)) * pt.exp(exponent - z**2 / 2)
    terms = pt.where(below, tail, pt.exp(pt.where(below, 0.0, exponent)) - tail)
    return (terms * (-1.0) ** image).sum(axis=-1)


def draw_first_passage(
    rng: np.random.Generator, drift: np.ndarray, variance: np.ndarray, gap: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether the upper boundary is reached first, and when. Exact, with no time steps."""
    pull = rng.normal(drift, np.sqrt(variance)) * gap / 2
    upper = rng.logistic(size=pull.shape) < 2 * pull
    return upper, _exit_time(rng, np.abs(pull).ravel()).reshape(pull.shape) * gap**2 / 4


def _exit_time(rng: np.random.Generator, pull: np.ndarray) -> np.ndarray:
    """The time to leave (−1, 1) from 0, which is independent of the side.

    Rejection sampling. The time to reach the one boundary that the drift heads for is inverse
    Gaussian, and its density is the first term of the short-time series. The rest of the series,
    which is the same for any drift, is the chance of acceptance; at least half are accepted.
    """
    times, waiting = np.full(len(pull), np.nan), np.arange(len(pull))
    odd = np.arange(1, 9, 2)[:, None]
    signed = odd * np.array([1, -1, 1, -1])[:, None]
    while len(waiting):
        time = rng.wald(1 / np.maximum(pull[waiting], 1e-6), 1.0)
        short = (signed * np.exp((1 - odd**2) / (2 * time))).sum(axis=0)
        late = np.maximum(time, 4 * _SWITCH)
        long = (signed * np.exp(1 / (2 * late) - (odd * math.pi) ** 2 * late / 8)).sum(axis=0)
        chance = np.where(time < 4 * _SWITCH, short, long * (math.pi * late / 2) ** 1.5)
        accepted = rng.random(len(time)) < chance
        times[waiting[accepted]] = time[accepted]
        waiting = waiting[~accepted & ~np.isnan(time)]
    return times
