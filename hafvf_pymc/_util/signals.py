"""Ctrl-C, and the SIGTERM with which a cluster ends a job."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def handling(number: signal.Signals, handler: Any) -> Iterator[None]:
    """Only the main thread receives signals, so in another one this does nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextmanager
def terminating_raises(exception: BaseException) -> Iterator[None]:
    """Unless the program already handles SIGTERM in its own way."""

    def handler(*_: Any) -> None:
        raise exception

    present = signal.getsignal(signal.SIGTERM)
    with handling(signal.SIGTERM, handler if present == signal.SIG_DFL else present):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For saving what an interruption has left. People press Ctrl-C twice."""
    with handling(signal.SIGINT, signal.SIG_IGN), handling(signal.SIGTERM, signal.SIG_IGN):
        yield
