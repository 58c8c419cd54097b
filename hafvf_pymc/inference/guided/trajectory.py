"""Transitions of the No-U-Turn sampler on the surrogate posterior.

It is multinomial NUTS (Hoffman & Gelman 2014; Betancourt 2017), which is reversible. So its end
can be accepted or refused by the ratio of the likelihood to the surrogate alone.
"""

from typing import NamedTuple

import numpy as np

from hafvf_pymc.inference.guided.energy import Subjects, dot, log_density, workspace
from hafvf_pymc.inference.guided.entry import borrowed, generator_at, random_entry_point
from hafvf_pymc.inference.guided.jumps import plan_steps, take_steps
from hafvf_pymc.inference.guided.packing import Packed, aligned, from_lanes, to_lanes
from hafvf_pymc.simd.cells import Cells, after, aligned_cells, copy
from hafvf_pymc.simd.lanes import WIDTH, compiled, inlined, lane_sum, spread

MOST_DOUBLINGS = 10
_DIVERGENT = 1000.0  # nats of energy error
STATISTICS = ("n_steps", "depth", "diverging", "maxdepth_reached", "mean_tree_accept", "energy")


class Scales(NamedTuple):
    mobilities: np.ndarray  # of each subject's steps; a trajectory leaves those at 0 where they are
    stretch: np.ndarray  # of the common values' steps
    pinned: np.ndarray  # who stays put between trajectories too


class _Point(NamedTuple):
    position: np.ndarray
    gradient: np.ndarray
    momentum: np.ndarray  # whitened


@compiled
def _vector(size: int) -> np.ndarray:
    """With zeros up to a whole number of cells."""
    return aligned(-(-size // WIDTH))


@inlined
def _assign(target: np.ndarray, source: np.ndarray) -> None:
    copy(aligned_cells(source), aligned_cells(target), len(source) // WIDTH)


@compiled
def _columns(matrix: np.ndarray) -> np.ndarray:
    """(column, row), with each column in whole cells."""
    size, cells = len(matrix), -(-len(matrix) // WIDTH)
    result = aligned(size * cells).reshape(size, cells * WIDTH)
    for j in range(size):
        for k in range(size):
            result[k, j] = matrix[j, k]
    return result


@inlined
def _push(
    target: np.ndarray, rate: np.ndarray, mobility: np.ndarray, columns: np.ndarray, step: float
) -> None:
    """A kick of the momentum, or a drift of the position."""
    cells, start, height = aligned_cells(target), len(mobility) // WIDTH, columns.shape[1] // WIDTH
    for i in range(start):
        cells[i] += step * aligned_cells(mobility)[i] * aligned_cells(rate)[i]
    for i in range(height):
        change = spread(0.0)
        for k in range(len(columns)):
            change += aligned_cells(columns)[k * height + i] * rate[len(mobility) + k]
        cells[start + i] += step * change


@inlined
def _kinetic(momentum: np.ndarray) -> float:
    cells = aligned_cells(momentum)
    return 0.5 * lane_sum(dot(cells, cells, len(momentum) // WIDTH))


@inlined
def _turned(
    one: Cells, other: Cells, total: np.ndarray, before: Cells, mobility: np.ndarray
) -> bool:
    """Whether either end's velocity opposes the way covered. total − before sums the momenta."""
    a = b = spread(0.0)
    for i in range(len(total) // WIDTH):
        along = aligned_cells(total)[i] - before[i]
        if i * WIDTH < len(mobility):
            along *= aligned_cells(mobility)[i] * aligned_cells(mobility)[i]
        a, b = a + one[i] * along, b + other[i] * along
    return lane_sum(a) <= 0 or lane_sum(b) <= 0


@random_entry_point
def transitions(
    packed: Packed,
    common: np.ndarray,
    values: np.ndarray,
    scales: Scales,
    step: float,
    doublings: int,
    repeats: int,
    between: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    """So many trajectories, with `between` Metropolis steps of each subject between any two.

    Returns the new common values, the subjects' values and their surrogates, the last one's
    `STATISTICS`, and the gradient there in the common values and in each subject's coordinates.
    """
    packed, rng = borrowed(packed), generator_at(rng)
    end = _transition(packed, common, values, scales, step, doublings, rng)
    for _ in range(1, repeats):
        walked = take_steps(packed, end[0], end[1], plan_steps(between, rng), 1.0, rng)[0]
        for i in range(len(walked)):
            for j in range(walked.shape[1] * scales.pinned[i]):
                walked[i, j] = end[1][i, j]
        end = _transition(packed, end[0], walked, scales, step, doublings, rng)
    return end


@compiled
def _transition(
    packed: Packed,
    common: np.ndarray,
    values: np.ndarray,
    scales: Scales,
    step: float,
    doublings: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    mobilities, stretch, _ = scales
    if doublings:
        step *= rng.uniform(0.8, 1.2)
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
    owners = (subjects, left, right, memory, mobility)
    subjects, left, right = borrowed(subjects), borrowed(left), borrowed(right)
    memory, mobility = borrowed((memory, mobility))
    for i in range(size):
        if i < start and i // (d * WIDTH) * WIDTH + i % WIDTH >= count:
            mobility[i] = 0.0
        if i >= start or mobility[i] > 0:
            left.momentum[i] = rng.standard_normal()
        if i >= start:
            left.position[i] = common[i - start]
    logp = log_density(packed, left.position, subjects, True, left.gradient, memory)
    first_energy = _kinetic(left.momentum) - logp
    for field in range(3):
        _assign(right[field], left[field])

    chosen, candidate, total, zeros = _vector(size), _vector(size), _vector(size), _vector(size)
    _assign(chosen, left.position)
    _assign(total, left.momentum)
    # At the start of the open subtree of each size: the momentum, and the sum of those before.
    cells = len(total) // WIDTH
    subtrees = aligned(2 * (doublings + 1) * cells)
    kick, drift = _columns(stretch.T), _columns(stretch)
    log_weight, steps, accepted, depth, diverged, ended = 0.0, 0, 0.0, 0, False, False
    while depth < doublings and not ended:
        end, signed = (right, step) if rng.random() < 0.5 else (left, -step)
        new_weight = -np.inf
        for leaf in range(1 << depth):
            _push(end.momentum, end.gradient, mobility, kick, signed / 2)
            _push(end.position, end.momentum, mobility, drift, signed)
            logp = log_density(packed, end.position, subjects, False, end.gradient, memory)
            _push(end.momentum, end.gradient, mobility, kick, signed / 2)
            gain, steps = first_energy - _kinetic(end.momentum) + logp, steps + 1
            if not abs(gain) < _DIVERGENT:
                diverged = ended = True
                break
            accepted, new_weight = accepted + np.exp(min(gain, 0.0)), np.logaddexp(new_weight, gain)
            if rng.random() < np.exp(gain - new_weight):
                _assign(candidate, end.position)
            momentum, summed = aligned_cells(end.momentum), aligned_cells(total)
            for level in range(1, depth + 1):
                if leaf % (1 << level) == 0:
                    opening = after(aligned_cells(subtrees), 2 * level * cells)
                    copy(momentum, opening, cells)
                    copy(summed, after(opening, cells), cells)
            for i in range(cells):
                summed[i] += momentum[i]
            for level in range(1, depth + 1):
                if (leaf + 1) % (1 << level) == 0:
                    opening = after(aligned_cells(subtrees), 2 * level * cells)
                    ended |= _turned(opening, momentum, total, after(opening, cells), mobility)
            if ended:
                break
        if not ended:
            if rng.random() < np.exp(new_weight - log_weight):
                _assign(chosen, candidate)
            log_weight, depth = np.logaddexp(log_weight, new_weight), depth + 1
            ends = aligned_cells(left.momentum), aligned_cells(right.momentum)
            ended = _turned(ends[0], ends[1], total, aligned_cells(zeros), mobility)

    log_density(packed, chosen, subjects, False, left.gradient, memory)
    subtrees[0] = zeros[0]  # Numba would free them while their cells are in use
    statistics = np.array(
        (
            1.0 * steps,
            1.0 * depth,
            1.0 * diverged,
            1.0 * (depth == MOST_DOUBLINGS and not ended),
            accepted / max(steps, 1),
            first_energy,
        )
    )
    subjects, left = owners[:2]  # which keeps all of them alive until here
    return (
        chosen[start:size],
        from_lanes(subjects.values, count, values.shape[1]),
        subjects.surrogate[:count],
        statistics,
        left.gradient[start:size],
        from_lanes(left.gradient, count, d),
    )
