"""Sharing blocks of rows among the cores, unless whole fits are already sharing them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_own = threading.local()
_limits: list[Any] = []
_limit_lock = threading.Lock()


def cores() -> int:
    """Those that this process may run on, within a container's quota."""
    return min(_quota(), len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else _quota()


@cache
def _quota() -> int:
    from joblib import cpu_count

    return int(cpu_count())


def become_worker() -> None:
    """Mark this thread as one of several that fill the cores."""
    _own.is_worker = True


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas(), counts, strict=True):
        library.set_num_threads(count)
        # From threadpoolctl 3.8 a thread that sets OpenBLAS's limit owns it, and no other could lift it.
        getattr(library, "clear_controlling_thread", lambda: None)()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS's idle threads spin, and starve XLA's and ours. The limit is global, so the last user lifts it."""
    with _limit_lock:
        _limits.append(_limits[0] if _limits else [library.num_threads for library in _blas()])
        if len(_limits) == 1:
            _set_blas_threads([1] * len(_blas()))
    try:
        yield
    finally:
        with _limit_lock:
            counts = _limits.pop()
            if not _limits:
                _set_blas_threads(counts)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork keeps no threads."""
    return ThreadPoolExecutor(cores(), initializer=become_worker)


def each(job: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
    """Results in order, with only a few held at a time."""
    if len(items) == 1 or getattr(_own, "is_worker", False) or cores() == 1:
        yield from map(job, items)
        return
    pool, waiting, errors = _pool(os.getpid()), deque[Future[_Result]](), np.geterr()

    def run(item: _Item) -> _Result:
        with np.errstate(**errors):
            return job(item)

    if len(items) == 2:  # handing over one is quicker than handing over both
        second = pool.submit(run, items[1])
        yield job(items[0])
        yield second.result()
        return
    for item in items:
        waiting.append(pool.submit(run, item))
        if len(waiting) > cores():
            yield waiting.popleft().result()
    yield from (future.result() for future in waiting)
