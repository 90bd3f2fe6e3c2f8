"""What a call of `fit` hands to its backend: seeds, a deadline, devices, a progress bar and threads."""

import copy
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh
from tqdm import tqdm

from bayesreg.data.options import check_count, check_positive
from bayesreg.runtime import compiled_code, devices
from bayesreg.runtime.devices import row_mesh
from bayesreg.runtime.threads import become_worker, cores

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_QUIET_SECONDS = 3.0


class Run:
    def __init__(self, seed: int, time_budget: float | None, progress: bool) -> None:
        check_count("seed", seed, 0)
        if time_budget is not None:
            check_positive("time_budget", time_budget)
        self.seed, self.progress = seed, progress
        self.devices: tuple[jax.Device, ...] = ()
        self.budget = math.inf if time_budget is None else time_budget
        self._started, self._cancelled = time.perf_counter(), threading.Event()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def is_out_of_time(self) -> bool:
        is_late, mesh = self._cancelled.is_set() or self.elapsed > self.budget, row_mesh.get()
        if mesh is not None and mesh.is_multi_process and self.budget < math.inf:  # all must stop together
            return bool(multihost_utils.broadcast_one_to_all(is_late))
        return is_late

    def first(self, share: float) -> "Run":
        """The same run, for a stage that must end within this share of the budget."""
        return self.until(share * self.budget)

    def afresh(self) -> "Run":
        """The same run without a bar, and with its clock at zero, for one of several fits."""
        other = copy.copy(self)
        other.progress, other._started = False, time.perf_counter()
        return other

    def until(self, seconds: float) -> "Run":
        stage = copy.copy(self)
        stage.budget = seconds
        return stage

    @property
    def device_names(self) -> tuple[str, ...]:
        return tuple(map(devices.name_of, self.devices))

    @contextmanager
    def on(self, chosen: tuple[jax.Device, ...], shares_rows: bool = False) -> Iterator[None]:
        """Compute on the first of these devices, or with `shares_rows` on all of them."""
        compiled_code.make_room()
        self.devices = chosen
        token = row_mesh.set(Mesh(np.array(chosen), ("rows",)) if shares_rows and len(chosen) > 1 else None)
        try:
            with devices.computing_on(self.device_names):
                yield
        finally:
            row_mesh.reset(token)

    def rng(self, *stream: int) -> np.random.Generator:
        """An independent stream for each job, so that results do not depend on the threads' order."""
        return np.random.default_rng([self.seed, *stream])

    def bar(self, description: str, unit: str, total: int | None = None) -> tqdm:
        """A bar that appears only if the fit takes a while."""
        delay = max(_QUIET_SECONDS - self.elapsed, 0.01)
        return tqdm(
            desc=description,
            unit=unit,
            total=total,
            delay=delay,
            mininterval=0.5,
            leave=False,
            disable=not self.progress,
        )

    def map(self, job: Callable[[_Item], _Result], items: Iterable[_Item], workers: int = 0) -> list[_Result]:
        """Run jobs on all cores. Compiled code and LAPACK free the interpreter, so threads suffice."""
        items = list(items)
        if len(items) == 1 or row_mesh.get() is not None:  # devices that share rows must keep in step
            return list(map(job, items))
        with ThreadPoolExecutor(workers or cores(), initializer=become_worker) as pool:
            try:
                return list(pool.map(devices.computing_on(self.device_names)(job), items))
            except BaseException:
                self._cancelled.set()  # so that an interrupt does not wait for whole jobs
                raise
