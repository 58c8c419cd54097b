"""Runs a kernel over all columns of its arrays, one vector of lanes at a time.

A kernel maps three arrays to one. All are (rows, columns), where a column is a subject; the
first and the result may have a leading axis of steps. Each kernel is compiled once, for all
settings, into a C function that is cached on disk. PyTensor graphs call it by its symbol, so
their own compilation does not go through its code again.
"""

import hashlib
import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

import llvmlite.binding
import numba
import numpy as np
from numba import types

from hafvf_pymc.simd.cells import Cells, after, aligned_cells, clear, move_vector, numbers
from hafvf_pymc.simd.lanes import DRAFT_WIDTH, WIDTH, compiled

type Variant = Literal["forward", "draft", "pullback"]  # a draft is a forward pass in singles

# The header: steps, columns, the rows of the three inputs and of the result, the cells of
# workspace, then the kernel's own settings.
_SETTINGS = 7
_FLOATS = types.CPointer(types.float64)
FORWARD_SIGNATURE = types.int64(types.CPointer(types.int64), *[_FLOATS] * 4)
PULLBACK_SIGNATURE = types.int64(types.CPointer(types.int64), *[_FLOATS] * 7)
_COMPILING = threading.Lock()


@numba.extending.intrinsic
def _width(typing: Any, cells: Any) -> Any:
    return types.intp(cells), lambda context, *_: context.get_constant(
        types.intp, cells.dtype.width
    )


@compiled
def _load(array: Any, step: int, rows: int, columns: int, start: int, cells: Cells) -> None:
    """Spare lanes repeat some of the last subjects, so that they hold valid numbers."""
    source, width = after(array, step * rows * columns), _width(cells)
    for part in range(0, width, WIDTH):
        first, target = start + part * (start + part < columns), after(numbers(cells), part)
        if columns - first >= WIDTH:
            for row in range(rows):
                move_vector(after(source, row * columns + first), after(target, row * width))
            continue
        for row in range(rows):
            for lane in range(WIDTH):
                target[row * width + lane] = source[row * columns + min(first + lane, columns - 1)]


@compiled
def _store(array: Any, step: int, rows: int, columns: int, start: int, cells: Cells) -> None:
    width = _width(cells)
    for first in range(start, min(start + width, columns), WIDTH):
        source = after(numbers(cells), first - start)
        target = after(array, step * rows * columns + first)
        if columns - first >= WIDTH:
            for row in range(rows):
                move_vector(after(source, row * width), after(target, row * columns))
            continue
        for row in range(rows):
            for lane in range(columns - first):
                target[row * columns + lane] = source[row * width + lane]


@numba.extending.intrinsic
def _keep_alive(typing: Any, array: Any) -> Any:
    """Numba frees an array after its last use, even while its cells are still in use."""
    return types.void(array), lambda *_: None


def _forward_driver(block: Callable[..., bool], number: type) -> Callable[..., int]:
    width = DRAFT_WIDTH if number is np.float32 else WIDTH

    def run(header: Any, first: Any, second: Any, third: Any, result: Any) -> int:
        steps, columns, rows_a, rows_b, rows_c, rows_out, work = numba.carray(header, _SETTINGS)
        memory = np.empty((rows_a + rows_b + rows_c + rows_out + work + 1) * width, number)
        a = aligned_cells(memory)
        b = after(a, rows_a)
        c = after(b, rows_b)
        out = after(c, rows_c)
        failures = 0
        for start in range(0, columns, _width(a)):
            _load(second, 0, rows_b, columns, start, b)
            _load(third, 0, rows_c, columns, start, c)
            for step in range(steps):
                _load(first, step, rows_a, columns, start, a)
                failures += not block(after(header, _SETTINGS), a, b, c, out, after(out, rows_out))
                _store(result, step, rows_out, columns, start, out)
        _keep_alive(memory)
        return failures

    return run


def _pullback_driver(block: Callable[..., None]) -> Callable[..., int]:
    def run(
        header: Any,
        first: Any,
        second: Any,
        third: Any,
        g_result: Any,
        g_first: Any,
        g_second: Any,
        g_third: Any,
    ) -> int:
        steps, columns, rows_a, rows_b, rows_c, rows_out, work = numba.carray(header, _SETTINGS)
        rows_in = rows_a + rows_b + rows_c
        memory = np.empty((2 * rows_in + rows_out + work + 1) * WIDTH)
        a = aligned_cells(memory)
        b = after(a, rows_a)
        c = after(b, rows_b)
        g_a, g_b, g_c = after(a, rows_in), after(b, rows_in), after(c, rows_in)
        g_out = after(g_a, rows_in)
        settings = after(header, _SETTINGS)
        for start in range(0, columns, WIDTH):
            _load(second, 0, rows_b, columns, start, b)
            _load(third, 0, rows_c, columns, start, c)
            clear(g_b, rows_b + rows_c)
            for step in range(steps):
                _load(first, step, rows_a, columns, start, a)
                _load(g_result, step, rows_out, columns, start, g_out)
                clear(g_a, rows_a)
                block(settings, a, b, c, g_out, g_a, g_b, g_c, after(g_out, rows_out))
                _store(g_first, step, rows_a, columns, start, g_a)
            _store(g_second, 0, rows_b, columns, start, g_b)
            _store(g_third, 0, rows_c, columns, start, g_c)
        _keep_alive(memory)
        return 0

    return run


@cache
def source_digest(*files: str) -> str:
    """Changes with any module in this folder, or in the folders of these files."""
    folders = dict.fromkeys(Path(file).parent for file in (__file__, *files))
    sources = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


@dataclass(frozen=True)
class Kernel:
    """A function on one vector of lanes, which returns False if it fails, and its pullback.

    The pullback adds to cotangents that start at zero. Both may call only what lies in their own
    folders or in this one, as a change elsewhere would not renew the cached machine code.
    """

    name: str
    forward: Callable[..., bool] = field(compare=False, repr=False)
    pullback: Callable[..., None] | None = field(default=None, compare=False, repr=False)
    failure: str = field(default="", compare=False, repr=False)
    no_gradient: str = field(default="", repr=False)  # why there is no pullback

    def symbol(self, variant: Variant) -> str:
        return f"hafvf_{self.name}_{variant}"

    def digest(self) -> str:
        """Changes with the code that the kernel is compiled from."""
        functions = filter(None, (self.forward, self.pullback))
        return source_digest(*(inspect.getfile(inspect.unwrap(each)) for each in functions))

    def c_function(self, variant: Variant) -> Any:
        """Compile or load the C function, and make its symbol known to LLVM."""
        with _COMPILING:
            return _compile(self, variant)


@cache
def _compile(kernel: Kernel, variant: Variant) -> Any:
    if variant == "pullback":
        assert kernel.pullback is not None
        run, signature = _pullback_driver(kernel.pullback), PULLBACK_SIGNATURE
    else:
        number = np.float32 if variant == "draft" else np.float64
        run, signature = _forward_driver(kernel.forward, number), FORWARD_SIGNATURE
    # Numba names the cache after the function, and notices changes to this one file only.
    run.__qualname__ = f"{kernel.symbol(variant)}_{kernel.digest()}"
    function = numba.cfunc(signature, cache=True, error_model="numpy")(run)
    llvmlite.binding.add_symbol(kernel.symbol(variant), function.address)
    return function
