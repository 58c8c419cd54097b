"""Compiling PyTensor graphs into Numba functions that threads can share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.mode import get_mode

from hafvf_pymc._util.threads import exclusive

BY_OPTION = ("offered", "previous_choice", "belief_index")  # the data shaped (observation, option)


@contextmanager
def compiling() -> Iterator[None]:
    # With fast math, fresh code rounds otherwise than the same code loaded from the cache, so a
    # seed would not reproduce the first fit on a machine.
    with exclusive(), pytensor.config.change_flags(numba__fastmath=False):
        yield


def jit(inputs: list[Any], outputs: list[Any]) -> Callable[..., Any]:
    """PyTensor's Numba function itself, which is safe to call from many threads."""
    # The canonizer would search for common factors for longer than all other rewrites take.
    mode = get_mode("NUMBA").excluding("local_greedy_distributor")
    jitted = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore").vm.jit_fn
    jitted.targetoptions["nogil"] = True
    return jitted


def static_shape(name: str, array: np.ndarray) -> tuple[int | None, ...]:
    """The numbers of fields and options. Checking them at run time is slow to compile."""
    if name == "feedback":
        return (None, *array.shape[1:3], None)
    return (None, array.shape[1]) if name in BY_OPTION else (None,) * array.ndim
