"""One transition of the No-U-Turn sampler on the surrogate posterior.

It is multinomial NUTS (Hoffman & Gelman 2014; Betancourt 2017), which is reversible. So its end
can be accepted or refused by the ratio of the likelihood to the surrogate alone.
"""

from typing import NamedTuple

import numpy as np

from hafvf_pymc.inference.guided.energy import Subjects, log_density, workspace
from hafvf_pymc.inference.guided.entry import entry_point
from hafvf_pymc.inference.guided.packing import Packed, aligned, from_lanes, to_lanes
from hafvf_pymc.simd.lanes import WIDTH, compiled

MOST_DOUBLINGS = 10
_DIVERGENT = 1000.0  # nats of energy error
STATISTICS = ("n_steps", "depth", "diverging", "maxdepth_reached", "mean_tree_accept", "energy")


class _Point(NamedTuple):
    position: np.ndarray
    gradient: np.ndarray
    momentum: np.ndarray  # whitened


@compiled
def _vector(size: int) -> np.ndarray:
    return aligned(size // WIDTH + 1)[:size]


@compiled
def _assign(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@compiled
def _push(
    target: np.ndarray, rate: np.ndarray, mobility: np.ndarray, stretch: np.ndarray, step: float
) -> None:
    """A kick of the momentum, or a drift of the position."""
    start = len(mobility)
    for i in range(start):
        target[i] += step * mobility[i] * rate[i]
    for j in range(len(stretch)):
        for k in range(len(stretch)):
            target[start + j] += step * stretch[j, k] * rate[start + k]


@compiled
def _kinetic(momentum: np.ndarray) -> float:
    total = 0.0
    for each in momentum:
        total += each * each
    return 0.5 * total


@compiled
def _turned(
    one: np.ndarray, other: np.ndarray, total: np.ndarray, before: np.ndarray, mobility: np.ndarray
) -> bool:
    """Whether either end's velocity opposes the way covered. total − before sums the momenta."""
    a = b = 0.0
    for i in range(len(total)):
        along = (total[i] - before[i]) * (mobility[i] ** 2 if i < len(mobility) else 1.0)
        a, b = a + one[i] * along, b + other[i] * along
    return a <= 0 or b <= 0


@entry_point
def transition(
    packed: Packed,
    common: np.ndarray,
    values: np.ndarray,
    mobilities: np.ndarray,
    stretch: np.ndarray,
    step: float,
    doublings: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    """`mobilities` scale the subjects' steps, and pin those at 0. `stretch` scales the common's.

    Returns the new common values, the subjects' values and their surrogates, the `STATISTICS`, and
    the gradient there in the common values and in each subject's coordinates.
    """
    count, d, memory = len(values), len(packed.spread), workspace(packed)
    strides, by_column = np.empty((count, 1)), np.empty((count, d))
    for i in range(count):
        strides[i, 0] = mobilities[i] * step
        for j in range(d):
            by_column[i, j] = mobilities[i]
    subjects = Subjects(to_lanes(strides), to_lanes(values), to_lanes(strides))
    mobility = to_lanes(by_column)
    start = len(mobility)
    size = start + len(common)
    left = _Point(_vector(size), _vector(size), _vector(size))
    right = _Point(_vector(size), _vector(size), _vector(size))
    for i in range(size):
        if i < start and i // (d * WIDTH) * WIDTH + i % WIDTH >= count:
            mobility[i] = 0.0
        if i >= start or mobility[i] > 0:
            left.momentum[i] = rng.standard_normal()
    _assign(left.position[start:], common)
    logp = log_density(packed, left.position, subjects, True, left.gradient, memory)
    first_energy = _kinetic(left.momentum) - logp
    for field in range(3):
        _assign(right[field], left[field])

    chosen, candidate, total, zeros = _vector(size), _vector(size), _vector(size), _vector(size)
    _assign(chosen, left.position)
    _assign(total, left.momentum)
    # At the start of the open subtree of each size: the momentum, and the sum of those before.
    opening, sum_before = np.empty((doublings + 1, size)), np.empty((doublings + 1, size))
    log_weight, steps, accepted, depth, diverged, ended = 0.0, 0, 0.0, 0, False, False
    while depth < doublings and not ended:
        end, signed = (right, step) if rng.random() < 0.5 else (left, -step)
        new_weight = -np.inf
        for leaf in range(1 << depth):
            _push(end.momentum, end.gradient, mobility, stretch.T, signed / 2)
            _push(end.position, end.momentum, mobility, stretch, signed)
            logp = log_density(packed, end.position, subjects, False, end.gradient, memory)
            _push(end.momentum, end.gradient, mobility, stretch.T, signed / 2)
            gain, steps = first_energy - _kinetic(end.momentum) + logp, steps + 1
            if not abs(gain) < _DIVERGENT:
                diverged = ended = True
                break
            accepted, new_weight = accepted + np.exp(min(gain, 0.0)), np.logaddexp(new_weight, gain)
            if rng.random() < np.exp(gain - new_weight):
                _assign(candidate, end.position)
            for level in range(1, depth + 1):
                if leaf % (1 << level) == 0:
                    _assign(opening[level], end.momentum)
                    _assign(sum_before[level], total)
            for i in range(size):
                total[i] += end.momentum[i]
            for level in range(1, depth + 1):
                if (leaf + 1) % (1 << level) == 0:
                    ended |= _turned(
                        opening[level], end.momentum, total, sum_before[level], mobility
                    )
            if ended:
                break
        if not ended:
            if rng.random() < np.exp(new_weight - log_weight):
                _assign(chosen, candidate)
            log_weight, depth = np.logaddexp(log_weight, new_weight), depth + 1
            ended = _turned(left.momentum, right.momentum, total, zeros, mobility)

    log_density(packed, chosen, subjects, False, left.gradient, memory)
    statistics = np.array(
        (
            1.0 * steps,
            1.0 * depth,
            1.0 * diverged,
            1.0 - ended,
            accepted / max(steps, 1),
            first_energy,
        )
    )
    return (
        chosen[start:],
        from_lanes(subjects.values, count, values.shape[1]),
        subjects.surrogate[:count],
        statistics,
        left.gradient[start:],
        from_lanes(left.gradient, count, d),
    )
