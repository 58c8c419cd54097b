"""A kernel as a PyTensor Op, with one implementation for the Python and the Numba backend."""

import ctypes
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numba import types
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from hafvf_pymc.errors import InputError
from hafvf_pymc.simd.driver import FORWARD_SIGNATURE, PULLBACK_SIGNATURE, Kernel
from hafvf_pymc.simd.lanes import compiled

_contiguous = np.ascontiguousarray
# Part of PyTensor's cache key. Raise the number when the callers below change. Cached code imports
# this module by name, so code that another version made elsewhere must not be found.
_CALLING_CONVENTION = (__name__, 1)


class _KernelCall(Op):
    __props__ = ("kernel", "settings", "rows", "workspace")
    is_pullback: bool

    def __init__(self, kernel: Kernel, settings: Sequence[int], rows: int, workspace: int = 0):
        self.kernel = kernel
        self.settings = tuple(int(each) for each in settings)
        self.rows = rows
        self.workspace = workspace

    def __str__(self) -> str:
        return self.kernel.symbol(self.is_pullback)

    def caller(self, call: Any) -> Callable[..., Any]:
        """A function of arrays around the C function `call`, in Python that Numba can compile."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        function = self.kernel.c_function(self.is_pullback).ctypes

        def call(*arrays: Any) -> int:
            pointers = zip(arrays, function.argtypes, strict=True)
            return function(*[ctypes.cast(array.data, kind) for array, kind in pointers])

        results = self.caller(call)(*inputs)
        for storage, result in zip(
            outputs, results if self.is_pullback else [results], strict=True
        ):
            storage[0] = result


class KernelOp(_KernelCall):
    """(first, second, third) → an array of `rows` rows, with the first's columns and steps."""

    is_pullback = False

    def make_node(self, first: Any, second: Any, third: Any) -> Apply:
        inputs = [pt.as_tensor(each).astype("float64") for each in (first, second, third)]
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

    def caller(self, call: Any) -> Callable[..., Any]:
        rows, failure = self.rows, self.kernel.failure
        tail = (self.rows, self.workspace, *self.settings)

        def forward(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
            a, b, c = _contiguous(first), _contiguous(second), _contiguous(third)
            out = np.empty(a.shape[:-2] + (rows, a.shape[-1]))  # noqa: RUF005 (for Numba)
            if call(_header(a, b, c, tail).ctypes, a.ctypes, b.ctypes, c.ctypes, out.ctypes):
                raise InputError(failure)
            return out

        return forward


class _KernelPullback(_KernelCall):
    is_pullback = True

    def make_node(self, first: Any, second: Any, third: Any, cotangent: Any) -> Apply:
        inputs = [first, second, third, cotangent.astype("float64")]
        return Apply(self, inputs, [each.type() for each in inputs[:3]])

    def infer_shape(self, node: Apply, shapes: Any) -> list[tuple[Any, ...]]:
        return shapes[:3]

    def caller(self, call: Any) -> Callable[..., Any]:
        tail = (self.rows, self.workspace, *self.settings)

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
    op.kernel.c_function(op.is_pullback)
    signature = PULLBACK_SIGNATURE if op.is_pullback else FORWARD_SIGNATURE
    call = types.ExternalFunction(str(op), signature)
    key = repr((str(op), op.settings, op.rows, op.workspace, _CALLING_CONVENTION))
    return numba_njit(op.caller(call)), hashlib.sha256(key.encode()).hexdigest()
