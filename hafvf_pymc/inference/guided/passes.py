"""One surrogate on many points, compiled, in singles: what its training asks for again and again.

Points go through in tiles. A row of a tile is four cells, so each weight is read once for four
sums that do not wait for each other.
"""

import math
from typing import NamedTuple

import numpy as np

from hafvf_pymc.inference.guided.entry import entry_point
from hafvf_pymc.inference.guided.surrogate import Shape
from hafvf_pymc.simd.cells import Cells, after, aligned_cells, copy, numbers
from hafvf_pymc.simd.lanes import DRAFT_WIDTH, compiled, inlined, sqrt

_ROW = 4  # cells
_TILE = _ROW * DRAFT_WIDTH  # points


class Passes(NamedTuple):
    """A surrogate's points, and memory for its passes. Not to be shared between threads."""

    shape: Shape
    n_points: int
    inputs: np.ndarray
    scale: np.ndarray
    values: np.ndarray
    sums: np.ndarray
    weights: np.ndarray
    work: np.ndarray

    @classmethod
    def of(cls, shape: Shape, points: np.ndarray) -> "Passes":
        """For points (column and a row of ones, point)."""
        count = points.shape[1]
        padded = -(-count // _TILE) * _TILE
        inputs, scale = _aligned(len(points), padded), _aligned(padded)
        inputs[:, :count], inputs[:, count:], scale[count:] = points, 0, 0
        sums, weights = _aligned(shape.size, DRAFT_WIDTH), _aligned(shape.size)
        work = _aligned(2 * sum(shape) + 3, _TILE)
        return cls(shape, count, inputs, scale, _aligned(padded), sums, weights, work)


def by_weights(network: Passes, weights: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The slopes (weight, point), each times its point's scale, then some columns of zeros."""
    result = _aligned(len(weights), len(network.scale))
    _by_weights(network, weights, scale, result, False)
    return result


@compiled
def pull_back(network: Passes, weights: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The sum of those columns, without forming them."""
    network.sums.fill(0)
    _by_weights(network, weights, scale, network.sums, True)
    return np.asarray(network.sums @ np.ones(DRAFT_WIDTH, np.float32))


def _aligned(*shape: int) -> np.ndarray:
    """Unset singles that start on a cell's boundary."""
    memory = np.empty(math.prod(shape) + DRAFT_WIDTH, np.float32)
    start = -(memory.ctypes.data // memory.itemsize) % DRAFT_WIDTH
    return memory[start : start - DRAFT_WIDTH].reshape(shape)


@compiled
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """From its start on. Numba is slow to compile an assignment to a slice."""
    for i in range(len(source)):
        target[i] = source[i]


@inlined
def _row(cells: Cells, index: int) -> Cells:
    return after(cells, _ROW * index)


@inlined
def _combine(weights: Cells, stride: int, rows: Cells, count: int, result: Cells) -> None:
    """The weighted sum of `count` rows."""
    w = weights[0]
    a, b, c, d = w * rows[0], w * rows[1], w * rows[2], w * rows[3]
    for j in range(1, count):
        w, row = weights[j * stride], _row(rows, j)
        a, b, c, d = a + w * row[0], b + w * row[1], c + w * row[2], d + w * row[3]
    result[0], result[1], result[2], result[3] = a, b, c, d


@inlined
def _parts(shape: Shape, work: Cells) -> tuple[Cells, Cells, Cells, Cells]:
    """A tile's inputs; its hidden units, which end in ones; all units' slopes; and the output."""
    hidden = _row(work, shape.inputs + 1)
    slopes = _row(hidden, shape.second + shape.first + 1)
    return work, hidden, slopes, _row(slopes, shape.inputs + shape.first + shape.second)


@compiled
def _layer(weights: Cells, rows: Cells, width: int, units: Cells, slopes: Cells, n: int) -> None:
    for i in range(n):
        _combine(after(weights, i * width), 1, rows, width, _row(units, i))
    for k in range(n * _ROW):
        shrink = 1.0 / sqrt(1.0 + units[k] * units[k])
        units[k], slopes[k] = units[k] * shrink, shrink * shrink * shrink


@compiled
def _forward(shape: Shape, w1: Cells, inputs: Cells, stride: int, work: Cells) -> None:
    (n, first, second), (x, hidden, slopes, output) = shape, _parts(shape, work)
    for j in range(n + 1):
        for k in range(_ROW):
            x[j * _ROW + k] = inputs[j * stride + k]
    for k in range(_ROW):
        _row(hidden, second + first)[k] = _row(x, n)[k]
    w2, lower = after(w1, (n + first) * (n + 1)), _row(hidden, second)
    _layer(after(w1, n * (n + 1)), x, n + 1, lower, _row(slopes, n), first)
    _layer(w2, lower, first + 1, hidden, _row(slopes, n + first), second)
    _combine(after(w2, second * (first + 1)), 1, hidden, second + first + 1, output)
    for i in range(n):
        unit = _row(slopes, i)
        _combine(after(w1, i * (n + 1)), 1, x, n + 1, unit)
        for k in range(_ROW):
            output[k], unit[k] = output[k] - 0.5 * unit[k] * unit[k], -unit[k]


@inlined
def _backward(shape: Shape, w1: Cells, scale: Cells, work: Cells) -> None:
    """Turns each unit's slope into the output's slope by that unit's input, times the scale."""
    (n, first, second), (_, _, slopes, output) = shape, _parts(shape, work)
    w2, upper = after(w1, (n + first) * (n + 1)), _row(slopes, n + first)
    w3 = after(w2, second * (first + 1))
    for i in range(second):
        for k in range(_ROW):
            _row(upper, i)[k] *= w3[i]
    for j in range(first):
        _combine(after(w2, j), first + 1, upper, second, output)
        for k in range(_ROW):
            _row(slopes, n + j)[k] *= output[k] + w3[second + j]
    for k in range(_ROW):
        output[k] = scale[k]
    for i in range(n + first + second):
        for k in range(_ROW):
            _row(slopes, i)[k] *= scale[k]


@entry_point
def values(network: Passes, weights: np.ndarray) -> np.ndarray:
    assign(network.weights, weights)
    shape, cells, result = network.shape, aligned_cells(network.work), network.values
    w, stride = numbers(aligned_cells(network.weights)), len(result) // DRAFT_WIDTH
    for at in range(0, stride, _ROW):
        _forward(shape, w, after(aligned_cells(network.inputs), at), stride, cells)
        copy(_parts(shape, cells)[3], after(aligned_cells(result), at), _ROW)
    return result[: network.n_points].copy()


@entry_point
def _by_weights(
    network: Passes, weights: np.ndarray, scale: np.ndarray, result: np.ndarray, summed: bool
) -> None:
    assign(network.weights, weights)
    assign(network.scale, scale)
    shape, cells, inputs = network.shape, aligned_cells(network.work), network.inputs
    x, hidden, slopes, _ = _parts(shape, cells)  # the scale will follow the slopes, as the output's
    w, stride = numbers(aligned_cells(network.weights)), len(network.scale) // DRAFT_WIDTH
    n, first, second = shape
    for at in range(0, stride, _ROW):
        _forward(shape, w, after(aligned_cells(inputs), at), stride, cells)
        _backward(shape, w, after(aligned_cells(network.scale), at), cells)
        out = after(aligned_cells(result), 0 if summed else at)
        for i in range(n + first + second + 1):
            if i < n + first:
                rows, count = x, n + 1
            elif i < n + first + second:
                rows, count = _row(hidden, second), first + 1
            else:
                rows, count = hidden, second + first + 1
            slope = _row(slopes, i)
            a, b, c, d = slope[0], slope[1], slope[2], slope[3]
            for j in range(count):
                row = _row(rows, j)
                if summed:
                    out[j] = out[j] + a * row[0] + b * row[1] + c * row[2] + d * row[3]
                else:
                    to = after(out, j * stride)
                    to[0], to[1], to[2], to[3] = a * row[0], b * row[1], c * row[2], d * row[3]
            out = after(out, count if summed else count * stride)
