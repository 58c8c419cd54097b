"""Other processes or machines to work on, in whichever way the user names them."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from hafvf_pymc._util.signals import terminating_raises
from hafvf_pymc.errors import InputError


@contextmanager
def connected(executor: Any) -> Iterator[Executor]:
    """From an executor, a Dask client or a Dask scheduler's address."""
    if isinstance(executor, str):
        with _client(executor) as client:
            yield client.get_executor(pure=False)
    elif hasattr(executor, "get_executor"):
        yield executor.get_executor(pure=False)
    elif isinstance(executor, Executor):
        yield executor
    else:
        raise InputError(
            f"executor is {executor!r}. Give a concurrent.futures executor, a Dask client or the "
            "address of a Dask scheduler."
        )


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'hafvf_pymc[dask]'.") from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Check the address, or leave it "
            "out to use this machine."
        ) from None


class _Gate(Executor):
    """Once it is closed, a fit that asks for more work saves its state and ends, as on SIGTERM."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self.closed = executor, False

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        if self.closed:
            raise SystemExit(143)
        return self._executor.submit(function, *args, **kwargs)


def side_by_side[T](fits: Mapping[str, Callable[..., T]], executor: Any) -> dict[str, T]:
    """Call each with `executor=`: all at once if there is one, and otherwise in turn."""
    if executor is None:
        return {name: fit(executor=None) for name, fit in fits.items()}
    with (
        connected(executor) as shared,
        ThreadPoolExecutor(len(fits)) as threads,
        terminating_raises(SystemExit(143)),
    ):
        gate = _Gate(shared)

        def call(name: str) -> T:
            threading.current_thread().name = name  # for its lines of progress
            return fits[name](executor=gate)

        try:
            return dict(zip(fits, threads.map(call, fits), strict=True))
        finally:
            gate.closed = True
