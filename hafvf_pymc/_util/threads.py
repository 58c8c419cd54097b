"""One lock for all the state that libraries share within a process.

PyTensor's settings and random generators, the warning filters and HDF5 are each unsafe in threads.
A single lock leaves no order of locks to get wrong. Never hold it while waiting for a thread.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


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
