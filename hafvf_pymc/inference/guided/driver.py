"""Runs a sampler's pieces on threads, in short waves. Between waves its state is whole."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent import futures

from hafvf_pymc._util.threads import single_threaded_blas
from hafvf_pymc.inference.guided.pieces import Piece
from hafvf_pymc.inference.guided.sampler import Sampler, Target

_WAVE_SECONDS = 2.0


def drive(sampler: Sampler, target: Target, cores: int, between: Callable[[], None]) -> None:
    """Until the sampler is done. Only workers change it, so Ctrl-C leaves it whole as well."""

    def advance(piece: Piece) -> bool:
        unfinished = piece.advance(target.likelihood)
        sampler.take(piece)
        return unfinished

    with futures.ThreadPoolExecutor(cores) as pool, single_threaded_blas():
        while sampler.phase != "done":
            waiting = deque(sampler.pieces(target.group))
            while waiting:
                _wave(pool, cores, waiting, advance)
                between()
            pool.submit(sampler.next_phase, target).result()


def _wave(
    pool: futures.Executor, cores: int, waiting: deque[Piece], advance: Callable[[Piece], bool]
) -> None:
    """The pieces take turns, so that the chains advance in step."""
    end, stopped, turn = time.monotonic() + _WAVE_SECONDS, threading.Event(), threading.Lock()

    def work() -> None:
        while not stopped.is_set() and time.monotonic() < end:
            with turn:
                if not waiting:
                    return
                piece = waiting.popleft()
            if advance(piece):
                waiting.append(piece)

    try:
        for worker in [pool.submit(work) for _ in range(cores)]:
            worker.result()
    finally:
        stopped.set()
