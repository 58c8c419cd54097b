"""The cores to use, and one lock for all the state that libraries share within a process.

PyTensor's settings and random generators, the warning filters and HDF5 are each unsafe in threads.
A single lock leaves no order of locks to get wrong. Never hold it while waiting for a thread that
may need it.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import loky
from threadpoolctl import threadpool_limits

_lock = threading.RLock()
_blas_limits: list[threadpool_limits] = []


def available_cores() -> int:
    """Within a container's quota, and the cores that a cluster has given the job."""
    return int(loky.cpu_count())


@contextmanager
def exclusive() -> Iterator[None]:
    """Also a decorator, with the parentheses."""
    with _lock:
        yield


@contextmanager
def ignoring(category: type[Warning]) -> Iterator[None]:
    """Two threads in `catch_warnings` at once could leave the warning off for good."""
    with _lock, warnings.catch_warnings(action="ignore", category=category):
        yield


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Our matrices are too small for BLAS's threads, whose number would also change rounding."""
    with _lock:
        _blas_limits.append(threadpool_limits(1))
    try:
        yield
    finally:
        with _lock:  # whichever thread leaves last restores what the first one found
            _blas_limits.pop().restore_original_limits()
