"""Runs a sampler's tasks on threads, in short waves. Between waves its state is whole."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent import futures

from threadpoolctl import threadpool_limits

from hafvf_pymc.inference.guided.sampler import Sampler, Target, Task

_WAVE_SECONDS = 2.0


def drive(sampler: Sampler, target: Target, cores: int, between: Callable[[], None]) -> None:
    """Until the sampler is done. Only workers change it, so Ctrl-C leaves it whole as well."""
    # The matrices are too small for BLAS's own threads, whose number would also change rounding.
    with futures.ThreadPoolExecutor(cores) as pool, threadpool_limits(1):
        while sampler.phase != "done":
            waiting = deque(sampler.tasks(target))
            while waiting:
                _wave(pool, cores, waiting)
                between()
            pool.submit(sampler.next_phase, target).result()


def _wave(pool: futures.Executor, cores: int, waiting: deque[Task]) -> None:
    """The tasks take turns, so that the chains advance in step."""
    end, stopped, turn = time.monotonic() + _WAVE_SECONDS, threading.Event(), threading.Lock()

    def work() -> None:
        while not stopped.is_set() and time.monotonic() < end:
            with turn:
                if not waiting:
                    return
                task = waiting.popleft()
            if task():
                waiting.append(task)

    try:
        for worker in [pool.submit(work) for _ in range(cores)]:
            worker.result()
    finally:
        stopped.set()
