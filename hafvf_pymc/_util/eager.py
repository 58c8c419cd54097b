"""Runs the symbolic definitions on arrays at once, with no compilation.

Outside sampling, batches are large, so NumPy and the cached kernels are fast enough.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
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
        self._functions: list[Any] = []  # each holds its inputs and outputs, so serves one thread
        self._running = threading.Lock()

    def __call__(self, *groups: Mapping[str, Any]) -> Arrays:
        return self.side_by_side([groups])[0]

    def side_by_side(self, calls: Sequence[Sequence[Mapping[str, Any]]]) -> list[Arrays]:
        """The results of several calls, each made on a thread of its own."""
        if len(self._functions) < len(calls):
            self._prepare(calls[0], len(calls))
        first, *others = (
            partial(function, *[np.asarray(group[k]) for group in groups for k in sorted(group)])
            for function, groups in zip(self._functions, calls, strict=False)
        )
        with self._running, ThreadPoolExecutor(len(calls)) as pool:
            # The context holds the caller's `np.errstate`.
            started = [pool.submit(copy_context().run, call) for call in others]
            results = [first(), *(each.result() for each in started)]
        return [dict(zip(self._names, values, strict=True)) for values in results]

    @exclusive()
    def _prepare(self, groups: Sequence[Mapping[str, Any]], count: int) -> None:
        while len(self._functions) < count:  # another thread may have made some meanwhile
            symbols = [{name: _like(name, each[name]) for name in sorted(each)} for each in groups]
            results = self._build(*symbols)
            self._names = list(results)
            inputs = [symbol for group in symbols for symbol in group.values()]
            outputs = [pt.as_tensor(result) for result in results.values()]
            self._functions.append(
                pytensor.function(inputs, outputs, mode=EAGER, on_unused_input="ignore")
            )


def _like(name: str, value: Any) -> Any:
    return pt.tensor(name, dtype=str(np.asarray(value).dtype), shape=(None,) * np.ndim(value))
