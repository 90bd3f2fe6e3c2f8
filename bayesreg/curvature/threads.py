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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def become_worker() -> None:
    """Mark this thread as one of several that fill the cores."""
    _own.is_worker = True


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS's idle threads spin, and starve XLA's and ours. The limit is global, so the last user lifts it."""
    with _limit_lock:
        _limits.append(_limits[0] if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limit_lock:
            if (limit := _limits.pop()) and not _limits:
                limit.restore_original_limits()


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
