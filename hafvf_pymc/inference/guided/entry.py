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


@numba.extending.intrinsic
def borrowed(typing: Any, record: Any) -> Any:
    """An entry point's argument, whose arrays Numba will no longer count references to.

    The caller keeps them alive. Threads that share them would else wait for each other's counts.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = values[0]
        for index, kind in enumerate(record):
            if isinstance(kind, numba.types.Array):
                array = context.make_array(kind)(
                    context, builder, builder.extract_value(result, index)
                )
                array.meminfo = array.meminfo.type(None)
                result = builder.insert_value(result, array._getvalue(), index)  # noqa: SLF001
        return result

    return record(record), emit
