"""The surrogate posterior and its gradient, in coordinates where it is near a standard normal.

A subject's coordinates z are its standardised distance from where the group and the normal
approximation of its likelihood would put it. They are centred where the data are strong and
non-centred where they are weak. A pinned subject has none, and stays where it is.
"""

from typing import NamedTuple

import numpy as np

from hafvf_pymc.inference.guided.correlation import pull_back, scaled_precision
from hafvf_pymc.inference.guided.packing import Packed, Rows, aligned
from hafvf_pymc.inference.guided.surrogate import Shape
from hafvf_pymc.inference.guided.tilt import add_tilt
from hafvf_pymc.simd.cells import Cells, after, aligned_cells, clear, numbers, single_cells
from hafvf_pymc.simd.lanes import (
    WIDTH,
    Lanes,
    compiled,
    double,
    inlined,
    lane_sum,
    like,
    single,
    spread,
    sqrt,
    where,
)
from hafvf_pymc.simd.special import log

_MOST_KICK = 3.0  # sds of the momentum, in one step


@inlined
def dot(a: Cells, b: Cells, count: int) -> Lanes:
    total = spread(0.0)
    for i in range(count):
        total += a[i] * b[i]
    return total


@inlined
def column_dot(matrix: Cells, stride: int, b: Cells, start: int, stop: int) -> Lanes:
    total = spread(0.0)
    for i in range(start, stop):
        total += matrix[i * stride] * b[i]
    return total


@inlined
def scratch_size(shape: Shape) -> int:
    return 2 * (shape.inputs + shape.first + shape.second)


@compiled
def network(shape: Shape, own: Cells, values: Cells, gradient: Cells, scratch: Cells) -> Lanes:
    """The surrogate, as in surrogate.py; and its gradient, unless that is None.

    It is in single precision, as are the weights at the start of a block's cells.
    """
    (n, n_first, n_second), weights, x = shape, single_cells(own), single_cells(scratch)
    for j in range(n):
        x[j] = single(values[j])
    w2 = after(weights, (n + n_first) * (n + 1))
    w3 = after(w2, n_second * (n_first + 1))
    first, slopes = after(x, n), after(x, n + n_first)
    first_slopes, second_slopes = after(slopes, n), after(slopes, n + n_first)
    value = like(x[0], 0.0)
    for i in range(n + n_first):
        unit = dot(after(weights, i * (n + 1)), x, n) + weights[i * (n + 1) + n]
        if i < n:
            value -= 0.5 * unit * unit
            slopes[i] = -unit
        else:
            inverse = 1.0 / sqrt(1.0 + unit * unit)
            first[i - n], slopes[i] = unit * inverse, inverse * inverse * inverse
    for i in range(n_second):
        unit = dot(after(w2, i * (n_first + 1)), first, n_first) + w2[i * (n_first + 1) + n_first]
        inverse = 1.0 / sqrt(1.0 + unit * unit)
        value += w3[i] * unit * inverse
        second_slopes[i] = w3[i] * inverse * inverse * inverse
    if gradient is not None:
        for j in range(n_first):
            back = column_dot(after(w2, j), n_first + 1, second_slopes, 0, n_second)
            first_slopes[j] *= w3[n_second + j] + back
        for j in range(n):
            gradient[j] = double(column_dot(after(weights, j), n + 1, slopes, 0, n + n_first))
    return double(value + dot(after(w3, n_second), first, n_first)) + double(w3[n_second + n_first])


class Given(NamedTuple):
    """What the common values say of a block of subjects."""

    common: Cells
    prior_precision: Cells
    prior_mean: Cells
    root: Cells  # Cholesky factor of the precision, with the approximate likelihood included
    inverse_root: Cells
    mean: Cells  # with that too
    rest: Cells  # free for other uses


@compiled
def workspace(packed: Packed) -> np.ndarray:
    n = packed.shape.inputs
    return aligned(2 * len(packed.centre) + 5 * n * n + 12 * n + scratch_size(packed.shape) + 1)


@compiled
def log_sds(packed: Packed, common: np.ndarray) -> np.ndarray:
    result = packed.spread_offset.copy()
    for j in range(len(result)):
        for c in range(len(common)):
            result[j] += packed.spread[j, c] * common[c]
    return result


@compiled
def open_given(packed: Packed, common: np.ndarray, memory: np.ndarray) -> tuple[Given, float]:
    """Fill in what is the same for all blocks. Also returns ln √|covariance|."""
    d, n, cells = len(packed.spread), packed.shape.inputs, aligned_cells(memory)
    precision = after(cells, len(common))
    root = after(precision, d * d + n)
    mean = after(root, 2 * d * d)
    given = Given(
        cells, precision, after(precision, d * d), root, after(root, d * d), mean, after(mean, d)
    )
    for c in range(len(common)):
        cells[c] = spread(common[c])
    matrix, volume = scaled_precision(packed.pairs, common, log_sds(packed, common))
    for j in range(d):
        for k in range(d):
            precision[j * d + k] = spread(matrix[j, k])
    return given, volume


@compiled
def condition(rows: Rows, sizes: tuple[int, int, int], own: Cells, given: Given, x: Cells) -> Lanes:
    """Fill in the rest of `given` for the block whose cells are `own`, and the tied values of x.

    `given.prior_mean` must hold the offsets. Returns ln |root|.
    """
    d, n, n_common = sizes
    root, inverse, precision, pull = (
        given.root,
        given.inverse_root,
        given.prior_precision,
        given.rest,
    )
    for j in range(n):
        given.prior_mean[j] += dot(after(own, rows.design + j * n_common), given.common, n_common)
    for j in range(d, n):
        x[j] = given.prior_mean[j]
    volume = spread(1.0)
    for j in range(d):
        curvature = after(own, rows.curvature + j * n)
        pull[j] = own[rows.pull + j] + dot(after(precision, j * d), given.prior_mean, d)
        pull[j] -= dot(after(curvature, d), after(x, d), n - d)
        for k in range(j + 1):
            rest = (
                curvature[k] + precision[j * d + k] - dot(after(root, j * d), after(root, k * d), k)
            )
            root[j * d + k] = sqrt(rest) if k == j else rest * inverse[k * d + k]
        inverse[j * d + j], volume = 1.0 / root[j * d + j], volume * root[j * d + j]
        for k in range(j):
            below = column_dot(after(inverse, k), d, after(root, j * d), k, j)
            inverse[j * d + k] = -below * inverse[j * d + j]
    for j in range(d - 1, -1, -1):
        pull[j] = dot(after(inverse, j * d), pull, j + 1)
    for j in range(d):
        given.mean[j] = column_dot(after(inverse, j), d, pull, j, d)
    return log(volume)


@inlined
def open_block(packed: Packed, block: int, given: Given, x: Cells) -> tuple[Cells, Lanes]:
    own = after(aligned_cells(packed.cells), block * packed.rows.total)
    for j in range(packed.shape.inputs):
        given.prior_mean[j] = spread(packed.offset[j])
    sizes = (len(packed.spread), packed.shape.inputs, len(packed.centre))
    return own, condition(packed.rows, sizes, own, given, x)


@inlined
def standardise(given: Given, d: int, x: Cells, z: Cells) -> None:
    for j in range(d):
        z[j] = x[j] - given.mean[j]
    for j in range(d):
        z[j] = column_dot(after(given.root, j), d, z, j, d)


@inlined
def common_prior(packed: Packed, index: int, value: float) -> tuple[float, float]:
    """Its log-density up to a constant, and the slope of that."""
    # All are read first: across a branch, Numba would count references to each array.
    distance, weight = value - packed.centre[index], 1 / packed.width[index] ** 2
    is_spread, is_correlation = packed.is_spread[index], packed.is_correlation[index]
    if is_spread:
        square = np.exp(2 * distance)
        return 2 * distance - square, 2 - 2 * square
    if is_correlation:
        return -weight * np.log(np.cosh(value)), -weight * np.tanh(value)
    return -0.5 * weight * distance**2, -weight * distance


class Subjects(NamedTuple):
    """Arrays in lanes. `values` is read where pinned, and written elsewhere."""

    strides: np.ndarray  # the size of each one's steps, or 0 if it is pinned
    values: np.ndarray
    surrogate: np.ndarray


@compiled
def log_density(
    packed: Packed,
    position: np.ndarray,
    subjects: Subjects,
    locate: bool,
    gradient: np.ndarray,
    memory: np.ndarray,
) -> float:
    """At a position: all z in lanes, then the common values. `locate` first finds z from values."""
    d, n, n_common, rows = len(packed.spread), packed.shape.inputs, len(packed.centre), packed.rows
    start = len(packed.cells) * d * WIDTH
    common, by_common = position[start : start + n_common], gradient[start : start + n_common]
    given, volume = open_given(packed, common, memory)
    precision, inverse = given.prior_precision, given.inverse_root
    g, gap, pulled = after(given.rest, n), after(given.rest, 2 * n), after(given.rest, 3 * n)
    g_pull, lower = after(given.rest, 4 * n), after(given.rest, 5 * n)
    g_precision = after(lower, d * d)
    g_common = after(g_precision, d * d)
    total = after(g_common, n_common)
    clear(g_precision, d * d + n_common + 1)

    for block in range(len(packed.cells)):
        x = after(aligned_cells(subjects.values), block * n)
        z, g_z = (
            after(aligned_cells(position), block * d),
            after(aligned_cells(gradient), block * d),
        )
        own, log_volume = open_block(packed, block, given, x)
        stride = aligned_cells(subjects.strides)[block]
        live, moving = own[rows.live], stride > 0.0
        if locate:
            standardise(given, d, x, z)
        for j in range(d):
            x[j] = where(moving, given.mean[j] + column_dot(after(inverse, j), d, z, j, d), x[j])
            gap[j] = x[j] - given.prior_mean[j]
        value = network(packed.shape, own, x, g, after(total, 1))
        aligned_cells(subjects.surrogate)[block] = value
        for j in range(d):
            pulled[j] = dot(after(precision, j * d), gap, d)
            g[j] = moving * (g[j] - pulled[j])
        total[0] += live * (value - 0.5 * dot(gap, pulled, d) - moving * log_volume)

        for j in range(d):
            g_z[j] = dot(after(inverse, j * d), g, j + 1) + moving * z[j]
        # A cliff's full force would throw the trajectory far off. Leapfrog steps are reversible
        # under any force, so what it has beyond the normal approximation's can be limited.
        kick = sqrt(dot(g_z, g_z, d)) * stride
        for j in range(d):
            g_z[j] = where(kick > _MOST_KICK, _MOST_KICK / kick, 1.0) * g_z[j] - moving * z[j]
        for k in range(d):
            g_pull[k] = column_dot(after(inverse, k), d, g_z, k, d)
            # A Cholesky factor L moves by L Φ(L⁻¹ dP L⁻ᵀ), with Φ the lower triangle and half of
            # the diagonal.
            running = spread(0.0)
            for j in range(k, d):
                half = 0.5 * inverse[j * d + k]
                lower[k * d + j] = z[j] * (running + half * g_z[j]) + moving * half
                running += 2.0 * half * g_z[j]
        for j in range(d):
            for k in range(d):
                term = g_pull[j] * (given.prior_mean[k] - given.mean[k]) - 0.5 * gap[j] * gap[k]
                term -= column_dot(after(inverse, j), d, after(lower, k * d), max(j, k), d)
                g_precision[j * d + k] += live * term
        for j in range(n):
            if j < d:
                g_mean = pulled[j] + dot(after(precision, j * d), g_pull, d)
            else:
                g_mean = g[j] - column_dot(after(own, rows.curvature + j), n, g_pull, 0, d)
            g_mean = g_mean * live
            for c in range(n_common):
                g_common[c] += g_mean * own[rows.design + j * n_common + c]

    result = lane_sum(total[0]) - packed.n_subjects * volume
    for c in range(n_common):
        prior, slope = common_prior(packed, c, common[c])
        result, by_common[c] = result + prior, slope + lane_sum(g_common[c])
    _through_precision(packed, common, precision, g_precision, by_common)
    return result + add_tilt(packed.tilt, common, by_common)


@compiled
def _through_precision(
    packed: Packed, common: np.ndarray, precision: Cells, by_precision: Cells, gradient: np.ndarray
) -> None:
    """Add the slopes in the sds and correlations, those of the determinant included."""
    d = len(packed.spread)
    product = np.zeros((d, d))
    for j in range(d):
        for k in range(d):
            both = lane_sum(by_precision[j * d + k] + by_precision[k * d + j])
            for i in range(d):
                product[j, i] += both * numbers(precision)[(k * d + i) * WIDTH]
        for c in range(len(common)):
            gradient[c] -= (product[j, j] + packed.n_subjects) * packed.spread[j, c]
    if packed.is_correlation.any():
        log_sd = log_sds(packed, common)
        for j in range(d):
            for i in range(d):
                product[j, i] *= np.exp(log_sd[i] - log_sd[j])
        pull_back(packed.pairs, common, product, packed.n_subjects, gradient)
