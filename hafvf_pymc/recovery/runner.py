"""Runs many jobs, here or on an executor, and saves each result as it arrives."""

import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
from contextlib import closing
from typing import Any

from loky import ProcessPoolExecutor

from hafvf_pymc._util.executors import connected
from hafvf_pymc._util.progress import Progress, duration
from hafvf_pymc.recovery.store import Result, Store

type Job = Callable[[], Result]
type Arrivals = Generator[tuple[str, Result]]

_IDLE_SECONDS = 30  # after which a worker whose parent was killed leaves too


def run_jobs(
    jobs: Mapping[str, Job],
    store: Store,
    *,
    executor: Any = None,
    workers: int = 1,
    progressbar: bool = True,
) -> dict[str, Result]:
    """Each job's result, in the order of `jobs`. Those that `store` holds are not run again.

    `executor` and `workers` are as in `recover`. One worker runs the jobs in this process.
    """
    results = {key: saved for key in jobs if (saved := store.finished(key)) is not None}
    pending = {key: job for key, job in jobs.items() if key not in results}
    # A line for each fit, which reads as well in a cluster's log as on a terminal.
    say, earlier, started = Progress(progressbar).say, len(results), time.monotonic()
    say(f"Fits to run: {len(pending)}" + f", beside {earlier} saved earlier" * (earlier > 0))
    if pending:
        with closing(_arrivals(pending, executor, workers)) as arrivals:
            for key, result in arrivals:
                store.save(key, result)
                results[key] = result
                left = len(jobs) - len(results)
                seconds = (time.monotonic() - started) / (len(results) - earlier) * left
                verdict = f"failed ({result['error']})" if "error" in result else "done"
                clock = f"; about {duration(seconds)} left" * (left > 0)
                say(f"[{len(results)}/{len(jobs)}] {key} {verdict}{clock}")
    return {key: results[key] for key in jobs}


def _arrivals(jobs: Mapping[str, Job], executor: Any, workers: int) -> Arrivals:
    if executor is not None:
        return _on_executor(jobs, executor)
    if workers == 1:
        return ((key, _attempt(job)) for key, job in jobs.items())
    return _on_processes(jobs, workers)


def _attempt(job: Job) -> Result:
    try:
        return job()
    except Exception as error:
        return _failure(error)


def _failure(error: Exception) -> Result:
    details = "".join(traceback.format_exception(error))
    return {"error": f"{type(error).__name__}: {error}".splitlines()[0], "traceback": details}


def _on_executor(jobs: Mapping[str, Job], executor: Any) -> Arrivals:
    with connected(executor) as pool:
        futures = {pool.submit(_attempt, job): key for key, job in jobs.items()}
        try:
            for future in as_completed(futures):
                yield futures[future], _attempt(future.result)
        finally:
            for future in futures:
                future.cancel()


def _on_processes(jobs: Mapping[str, Job], workers: int) -> Arrivals:
    """A pool for each worker, so that a process that dies takes only its own job with it.

    Loky starts fresh interpreters without running the user's script again, and can send them a
    learner that was defined in a notebook.
    """
    waiting = deque(jobs.items())
    pools = [_new_pool() for _ in range(min(workers, len(jobs)))]
    running: dict[Future, tuple[str, int]] = {}

    def feed(slot: int) -> None:
        if waiting:
            key, job = waiting.popleft()
            running[pools[slot].submit(_attempt, job)] = key, slot

    try:
        for slot in range(len(pools)):
            feed(slot)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key, slot = running.pop(future)
                yield key, _attempt(future.result)
                if future.exception() is not None:
                    pools[slot].shutdown(kill_workers=True)
                    pools[slot] = _new_pool()
                feed(slot)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=bool(running or waiting))


def _new_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS)
