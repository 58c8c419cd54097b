"""What the compiled moves read, with the subjects laid out in SIMD lanes."""

from typing import NamedTuple

import numba
import numpy as np

from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.parts import joined_shape
from hafvf_pymc.inference.guided.surrogate import Shape
from hafvf_pymc.inference.guided.tilt import Tilt
from hafvf_pymc.simd.lanes import WIDTH, compiled


class Rows(NamedTuple):
    """Where each part starts among the cells of a block of subjects. The surrogate starts at 0."""

    live: int  # 1, or 0 in a spare lane
    design: int
    curvature: int  # the likelihood's normal approximation: (own column, column)
    pull: int  # its gradient where all values are zero
    means: int  # of the mixture's components
    roots: int
    inverse_roots: int
    log_volumes: int
    total: int


class Packed(NamedTuple):
    cells: np.ndarray  # (block, row, lane)
    rows: Rows
    shape: Shape
    n_subjects: int
    offset: np.ndarray
    spread: np.ndarray
    spread_offset: np.ndarray
    pairs: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    is_spread: np.ndarray
    is_correlation: np.ndarray
    tilt: Tilt


def pack(
    group: Group,
    weights: np.ndarray,
    normal: tuple[np.ndarray, np.ndarray],
    mixture: tuple[np.ndarray, np.ndarray],
    tilt: Tilt,
) -> Packed:
    count, (means, roots) = group.n_subjects, mixture
    volumes = np.log(roots.diagonal(axis1=2, axis2=3)).sum(axis=-1)
    room = np.zeros((count, -(-weights.shape[1] // 2)))  # for the weights, which are singles
    parts = [room, np.ones(count), group.design, *normal, means, roots, np.linalg.inv(roots)]
    flat = [each.reshape(count, each.size // count) for each in (*parts, volumes)]
    rows = Rows(*np.cumsum([each.shape[1] for each in flat]).tolist())
    blocks = -(-count // WIDTH)
    cells = aligned.py_func(blocks * rows.total).reshape(blocks, rows.total, WIDTH)
    subjects = np.minimum(np.arange(blocks * WIDTH), count - 1)
    padded = np.hstack(flat)[subjects]
    padded[count:, rows.live] = 0
    cells[:] = padded.reshape(blocks, WIDTH, rows.total).mT
    singles = cells.view(np.float32).reshape(blocks, -1, WIDTH)
    singles[:, : weights.shape[1]] = weights[subjects].reshape(blocks, WIDTH, -1).mT
    return Packed(
        cells,
        rows,
        joined_shape(group),
        count,
        group.offset,
        group.spread,
        group.spread_offset,
        group.pairs,
        group.centre,
        group.width,
        group.is_spread,
        group.is_correlation,
        tilt,
    )


@numba.njit
def aligned(cells: int) -> np.ndarray:
    """Zeros that start on a cell's boundary."""
    memory = np.zeros((cells + 1) * WIDTH)
    start = -(np.int64(memory.ctypes.data) // 8) % WIDTH
    return memory[start : start + cells * WIDTH]


@compiled
def to_lanes(values: np.ndarray) -> np.ndarray:
    """(subject, column) as aligned (block, column, lane). Spare lanes repeat the last subject."""
    count, columns = values.shape
    blocks = -(-count // WIDTH)
    result = aligned(blocks * columns)
    for i in range(blocks * WIDTH):
        for j in range(columns):
            result[(i // WIDTH * columns + j) * WIDTH + i % WIDTH] = values[min(i, count - 1), j]
    return result


@compiled
def from_lanes(memory: np.ndarray, count: int, columns: int) -> np.ndarray:
    result = np.empty((count, columns))
    for i in range(count):
        for j in range(columns):
            result[i, j] = memory[(i // WIDTH * columns + j) * WIDTH + i % WIDTH]
    return result
