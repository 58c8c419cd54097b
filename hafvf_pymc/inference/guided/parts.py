"""A subject's log-likelihood is a sum over sessions, each of which reads only some columns.

So each such part has a surrogate of its own, which is quicker to train and more accurate than one
for the sum. Side by side they make one wider network, and the moves know only that.
"""

import numpy as np
from scipy import linalg

from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.surrogate import Shape


def part_shape(group: Group) -> Shape:
    return Shape.for_columns(group.part_columns.shape[1])


def joined_shape(group: Group) -> Shape:
    count, part = len(group.part_columns), part_shape(group)
    return Shape(group.n_columns, count * part.first, count * part.second)


def join(group: Group, weights: np.ndarray) -> np.ndarray:
    """From the parts' weights (part, weight), those of the network that gives their sum."""
    if len(weights) == 1:
        return weights[0]
    n, part = group.n_columns, part_shape(group)
    w1, w2, w3 = map(np.array, zip(*map(part.layers, weights), strict=True))
    w1 = w1 @ np.eye(n + 1)[np.pad(group.part_columns, ((0, 0), (0, 1)), constant_values=n)]
    squared, first = (np.concatenate(each) for each in np.split(w1, [part.inputs], axis=1))
    # The same sum of squares from n units, and a last row that is only a constant.
    squared = np.linalg.qr(np.vstack([squared, np.zeros(n + 1)]), mode="r")
    second = np.column_stack([linalg.block_diag(*w2[..., :-1]), w2[..., -1].ravel()])
    bias = w3[:, -1].sum() - 0.5 * squared[n, n] ** 2
    layers = (squared[:n], first, second, w3[:, : part.second], w3[:, part.second : -1], bias)
    return np.concatenate([np.ravel(each) for each in layers])
