"""Threads that never change a result.

BLAS rounds differently on different numbers of threads. So it is held to one, and hdstats itself hands
fixed pieces of work to OpenMP, or whole fits to joblib.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads the BLAS that the controller must find)
from threadpoolctl import ThreadpoolController

from hdstats._core.threads import available_threads
from hdstats._progress import counted, progress_line

Item = TypeVar("Item")
Output = TypeVar("Output")

_CELLS_WORTH_THREADS = 200_000  # smaller fits spend their time holding the GIL

_lock = threading.Lock()
_limits = ExitStack()
_holders = 0
_worker = threading.local()
_abandoned: set[int] = set()
_importing_process = os.getpid()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is global, so the last of several concurrent fits lifts it."""
    global _holders
    with _lock:
        if _holders == 0:
            _limits.enter_context(_blas().limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limits.close()


@contextmanager
def computation() -> Iterator[None]:
    """Around whatever a user calls that may take long."""
    with serial_blas(), progress_line() if getattr(_worker, "job", None) is None else nullcontext():
        yield


def solver_threads() -> int:
    """One inside a worker, and in a forked process, where GNU OpenMP would hang."""
    if getattr(_worker, "job", None) is not None or os.getpid() != _importing_process:
        return 1
    return available_threads()


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread; workers learn of it here."""
    if getattr(_worker, "job", None) in _abandoned:
        raise KeyboardInterrupt


@contextmanager
def new_job() -> Iterator[int]:
    """The number under which workers run its tasks. If the caller leaves by an exception, they stop."""
    job = int.from_bytes(os.urandom(8))
    try:
        yield job
    except BaseException:
        _abandoned.add(job)
        raise


def run_task(job: int, function: Callable[[Item], Output], item: Item) -> Output:
    """Within another job, it is that one which may be abandoned."""
    outer = getattr(_worker, "job", None)
    _worker.job = job if outer is None else outer
    try:
        with serial_blas():
            return function(item)
    finally:
        _worker.job = outer


def map_fits(
    function: Callable[[Item], Output], items: Iterable[Item], count: int, cells: int, unit: str
) -> list[Output]:
    """Run `count` independent fits on a design of so many cells. `joblib.parallel_config` overrides the workers."""
    import joblib

    backend, workers = joblib.parallel.get_active_backend()
    workers = workers or (solver_threads() if cells >= _CELLS_WORTH_THREADS else 1)
    streams = backend.supports_return_generator
    if not streams:  # "multiprocessing", which also cannot pickle a closure
        function = joblib.wrap_non_picklable_objects(function, keep_wrapper=False)
    with new_job() as job:
        run = joblib.Parallel(workers, prefer="threads", return_as="generator" if streams else "list")
        return list(counted(run(joblib.delayed(run_task)(job, function, item) for item in items), unit, count))
