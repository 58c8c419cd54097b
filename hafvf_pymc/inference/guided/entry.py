"""Compiled functions that Python calls."""

from collections.abc import Callable
from typing import Any

import numba

from hafvf_pymc.simd.driver import source_digest


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    # Numba names the cache after the function, and notices changes to that one file only.
    function.__qualname__ += f"_{source_digest(__file__)}"
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
