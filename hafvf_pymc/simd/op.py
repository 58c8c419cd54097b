"""A kernel as a PyTensor Op, with one implementation for the Python and the Numba backend."""

import ctypes
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numba import types
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from hafvf_pymc.errors import InputError
from hafvf_pymc.simd.driver import FORWARD_SIGNATURE, PULLBACK_SIGNATURE, Kernel, Variant
from hafvf_pymc.simd.lanes import compiled

_contiguous = np.ascontiguousarray
# Part of PyTensor's cache key. Raise the number when the callers below change. Cached code imports
# this module by name, so code that another version made elsewhere must not be found.
_CALLING_CONVENTION = (__name__, 2)
_SWITCH: ContextVar[Any] = ContextVar("switch", default=None)


@contextmanager
def draft_switch() -> Iterator[Any]:
    """A boolean input for the graph that is built meanwhile. While it is true, the Ops that have
    `drafts` compute in single precision. So one compiled graph serves for both precisions."""
    token = _SWITCH.set(switch := pt.scalar("draft", dtype="bool"))
    try:
        yield switch
    finally:
        _SWITCH.reset(token)


class _KernelCall(Op):
    __props__ = ("kernel", "settings", "rows", "workspace", "drafts")
    variant: Variant

    def __init__(
        self,
        kernel: Kernel,
        settings: Sequence[int],
        rows: int,
        workspace: int = 0,
        *,
        drafts: bool = False,
    ):
        self.kernel = kernel
        self.settings = tuple(int(each) for each in settings)
        self.rows = rows
        self.workspace = workspace
        self.drafts = drafts

    def __str__(self) -> str:
        return self.kernel.symbol(self.variant)

    def variants(self, node: Apply) -> list[Variant]:
        return [self.variant]

    def caller(self, *calls: Any) -> Callable[..., Any]:
        """A function of arrays around the variants' C functions, which Numba can compile."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        def call(variant: Variant, *arrays: Any) -> int:
            function = self.kernel.c_function(variant).ctypes
            pointers = zip(arrays, function.argtypes, strict=True)
            return function(*[ctypes.cast(array.data, kind) for array, kind in pointers])

        results = self.caller(*(partial(call, each) for each in self.variants(node)))(*inputs)
        for storage, result in zip(outputs, results if outputs[1:] else [results], strict=True):
            storage[0] = result


class KernelOp(_KernelCall):
    """(first, second, third) → an array of `rows` rows, with the first's columns and steps."""

    variant = "forward"

    def make_node(self, first: Any, second: Any, third: Any, switch: Any = None) -> Apply:
        inputs = [pt.as_tensor(each).astype("float64") for each in (first, second, third)]
        if switch is None and self.drafts:
            switch = _SWITCH.get()
        inputs += [] if switch is None else [switch]
        shape = inputs[0].type.shape
        return Apply(
            self, inputs, [pt.tensor(dtype="float64", shape=(*shape[:-2], self.rows, shape[-1]))]
        )

    def infer_shape(self, node: Apply, shapes: Any) -> list[tuple[Any, ...]]:
        return [(*shapes[0][:-2], self.rows, shapes[0][-1])]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if self.kernel.pullback is None:
            raise InputError(self.kernel.no_gradient)
        adjoint = _KernelPullback(self.kernel, self.settings, self.rows, self.workspace)
        return adjoint(*inputs, *cotangents)

    def variants(self, node: Apply) -> list[Variant]:
        return ["forward", "draft"] if node.inputs[3:] else ["forward"]

    def caller(self, *calls: Any) -> Callable[..., Any]:
        rows, failure, exact, draft = self.rows, self.kernel.failure, calls[0], calls[-1]
        tail = (self.rows, self.workspace, *self.settings)

        def forward(first: Any, second: Any, third: Any, switch: Any = None) -> np.ndarray:
            a, b, c = _contiguous(first), _contiguous(second), _contiguous(third)
            out = np.empty(a.shape[:-2] + (rows, a.shape[-1]))  # noqa: RUF005 (for Numba)
            header = _header(a, b, c, tail)
            if switch is not None and switch.item():
                failures = draft(header.ctypes, a.ctypes, b.ctypes, c.ctypes, out.ctypes)
            else:
                failures = exact(header.ctypes, a.ctypes, b.ctypes, c.ctypes, out.ctypes)
            if failures:
                raise InputError(failure)
            return out

        return forward


class _KernelPullback(_KernelCall):
    variant = "pullback"

    def make_node(self, first: Any, second: Any, third: Any, cotangent: Any) -> Apply:
        inputs = [first, second, third, cotangent.astype("float64")]
        return Apply(self, inputs, [each.type() for each in inputs[:3]])

    def infer_shape(self, node: Apply, shapes: Any) -> list[tuple[Any, ...]]:
        return shapes[:3]

    def caller(self, *calls: Any) -> Callable[..., Any]:
        (call,), tail = calls, (self.rows, self.workspace, *self.settings)

        def backward(first: Any, second: Any, third: Any, cotangent: Any) -> tuple[Any, Any, Any]:
            a, b, c = _contiguous(first), _contiguous(second), _contiguous(third)
            g_a, g_b, g_c = np.empty(a.shape), np.empty(b.shape), np.empty(c.shape)
            header, g = _header(a, b, c, tail), _contiguous(cotangent)
            call(
                header.ctypes,
                a.ctypes,
                b.ctypes,
                c.ctypes,
                g.ctypes,
                g_a.ctypes,
                g_b.ctypes,
                g_c.ctypes,
            )
            return g_a, g_b, g_c

        return backward


@compiled
def _header(a: np.ndarray, b: np.ndarray, c: np.ndarray, tail: tuple[int, ...]) -> np.ndarray:
    rows, columns = a.shape[-2], a.shape[-1]
    if b.shape[-1] != columns or c.shape[-1] != columns or columns == 0:
        raise InputError("The outcomes and the parameters must cover the same subjects.")
    sizes = (a.size // (rows * columns), columns, rows, b.size // columns, c.size // columns)
    return np.array(sizes + tail, dtype=np.int64)


@register_funcify_and_cache_key(_KernelCall)
def _numba_funcify(op: _KernelCall, node: Apply, **_: Any) -> tuple[Callable[..., Any], str]:
    signature = PULLBACK_SIGNATURE if op.variant == "pullback" else FORWARD_SIGNATURE
    calls = []
    for variant in op.variants(node):
        op.kernel.c_function(variant)
        calls.append(types.ExternalFunction(op.kernel.symbol(variant), signature))
    key = repr((str(op), len(calls), op.settings, op.rows, op.workspace, _CALLING_CONVENTION))
    return numba_njit(op.caller(*calls)), hashlib.sha256(key.encode()).hexdigest()
