"""Compiled functions that Python calls."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
from numba.core import cgutils

from hafvf_pymc.simd.driver import source_digest

_BITGEN_FIELDS = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    # Numba names the cache after the function, and notices changes to that one file only.
    function.__qualname__ += f"_{source_digest(__file__)}"
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def random_entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry point whose last argument is a generator, which it opens with `generator_at`.

    That is passed by its address, as Numba takes longer to unpack one than many moves take.
    """
    jitted = entry_point(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return jitted(*arguments[:-1], arguments[-1].bit_generator.ctypes.bit_generator.value)

    return call


@numba.extending.intrinsic
def generator_at(typing: Any, address: Any) -> Any:
    """From the address of a `bitgen_t` of NumPy's C interface. The caller keeps it alive."""
    kind = numba.types.npy_rng

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = builder.inttoptr(values[0], cgutils.intp_t.as_pointer())
        bits = context.make_helper(builder, numba.types.npy_bitgen)
        for i, name in enumerate(_BITGEN_FIELDS):
            setattr(bits, name, builder.load(cgutils.gep(builder, words, i)))
        generator = context.make_helper(builder, kind)
        generator.bit_generator = bits._getvalue()  # noqa: SLF001
        return generator._getvalue()  # noqa: SLF001

    return kind(address), emit


@numba.extending.intrinsic
def borrowed(typing: Any, record: Any) -> Any:
    """A tuple whose arrays Numba no longer counts references to. Others must keep them alive.

    Counting is slow, and threads that share the arrays would wait for each other's counts.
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
