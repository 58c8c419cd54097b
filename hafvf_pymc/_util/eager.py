"""Runs the symbolic definitions on arrays at once, with no compilation.

Outside sampling, batches are large, so NumPy and the cached kernels are fast enough.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode

from hafvf_pymc._util.threads import exclusive

EAGER = Mode(linker="py", optimizer=None)

type Arrays = dict[str, np.ndarray]


class Eager:
    """Turns a function of dicts of tensors into a function of dicts of arrays.

    The graph is built on the first call. Later calls may differ in shapes, but not in keys,
    dtypes or numbers of dimensions. Calls from several threads take turns.
    """

    def __init__(self, build: Callable[..., Mapping[str, Any]]) -> None:
        self._build = build
        self._function: Any = None
        self._running = threading.Lock()  # a PyTensor function holds its inputs and outputs

    def __call__(self, *groups: Mapping[str, Any]) -> Arrays:
        arrays = [{name: np.asarray(group[name]) for name in sorted(group)} for group in groups]
        if self._function is None:
            self._prepare(arrays)
        with self._running:
            values = self._function(*[array for group in arrays for array in group.values()])
        return dict(zip(self._names, values, strict=True))

    @exclusive()
    def _prepare(self, arrays: list[Arrays]) -> None:
        if self._function is not None:  # by another thread, while this one waited
            return
        symbols = [
            {
                name: pt.tensor(name, dtype=str(array.dtype), shape=(None,) * array.ndim)
                for name, array in group.items()
            }
            for group in arrays
        ]
        results = self._build(*symbols)
        self._names = list(results)
        self._function = pytensor.function(
            [symbol for group in symbols for symbol in group.values()],
            [pt.as_tensor(result) for result in results.values()],
            mode=EAGER,
            on_unused_input="ignore",
        )
