"""Finds and names the few values that lie far from all others, as slips and missing codes do."""

import numpy as np

from hafvf_pymc._util.labels import joined

_TAIL = 0.05  # the share at each end that may be stray


def strays(values: np.ndarray, reach: float) -> np.ndarray:
    """Which values lie beyond a gap of `reach` times the range of those further in. NaN is none."""
    known = np.sort(values[np.isfinite(values)])
    if not len(known):
        return np.zeros(values.shape, bool)
    outer = int(_TAIL * len(known))
    levels = np.unique(known)
    first, last = np.searchsorted(levels, [known[outer], known[-1 - outer]])
    if len(levels) > 4:  # a subject's one value fills many rows
        first, last = max(first, 1), min(last, len(levels) - 2)
    if first >= last:
        return np.zeros(values.shape, bool)
    while True:
        gap = reach * (levels[last] - levels[first])
        low = np.searchsorted(levels, levels[first] - gap)
        high = np.searchsorted(levels, levels[last] + gap, side="right") - 1
        if (low, high) == (first, last):
            return (values < levels[first]) | (values > levels[last])
        first, last = low, high


def cells(values: np.ndarray, rows: np.ndarray) -> str:
    """Each distinct value, with the first of its `rows`, which count from 0."""
    first: dict[object, int] = {}
    for row, value in sorted(zip(rows.tolist(), values.tolist(), strict=True), key=lambda x: x[0]):
        first.setdefault(value, row)
    return joined(
        f"{format(value, 'g') if isinstance(value, float) else repr(value)} in data row {row + 1}"
        for value, row in first.items()
    )
