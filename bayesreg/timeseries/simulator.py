"""A posterior in closed loop: its paths, which of them have diverged, and their calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.data.lags import Lagged, Lags
from bayesreg.data.tables import Array
from bayesreg.data.typing import Indices
from bayesreg.posterior.base import Posterior
from bayesreg.posterior.components import NoisyComponents
from bayesreg.runtime.devices import computing_on
from bayesreg.timeseries.dynamics import Batch, batches
from bayesreg.timeseries.rollout import Task, roll

# The noise of a fit to multi-step error may not be of the kind that the system feeds back. Its paths are
# disturbed less and then spread out again, which keeps them about the run that was fitted.
_MULTISTEP_REACH, _WIDEST_SPREAD = 0.25, 0.25
_RANGES_TO_DIVERGE = 2.0
_BLOCK_ELEMENTS = 2**20


@dataclass(frozen=True, eq=False)
class Paths:
    """`f` and `scale` are (paths, outputs, rows). Where a path is not `alive`, it has the others' mean."""

    batches: Sequence[Batch]
    f: Array
    scale: Array
    alive: Array

    @cached_property
    def weight(self) -> Array:
        return np.concatenate([batch.weight for batch in self.batches])

    @cached_property
    def mean(self) -> Array:
        return np.tensordot(self.weight, self.f, 1)

    @cached_property
    def diverged(self) -> Array:
        return np.minimum(self.weight @ ~self.alive, 1)

    def components(self, rows: Indices = slice(None)) -> list[NoisyComponents]:
        ends = np.cumsum([len(batch.weight) for batch in self.batches])[:-1]
        f, scale = (np.split(part[..., rows], ends) for part in (self.f, self.scale))
        return [
            NoisyComponents(batch.weight, mean, None, batch.family, width, batch.df)
            for batch, mean, width in zip(self.batches, f, scale, strict=True)
        ]

    def widened(self, factor: Array) -> "Paths":
        return replace(self, f=self.mean + factor * (self.f - self.mean), scale=self.scale * factor)


@dataclass(frozen=True, eq=False)
class Simulator:
    """`horizons` is what each member was fitted on, and `span` is (2, channels): the training range."""

    posterior: Posterior
    lags: Lags
    horizons: Array
    span: Array
    devices: tuple[str, ...]
    limits: Array | None = None

    @classmethod
    def of(
        cls, posterior: Posterior, lagged: Lagged, horizons: ArrayLike, devices: tuple[str, ...]
    ) -> "Simulator":
        span = np.array([np.fmin.reduce(lagged.joined), np.fmax.reduce(lagged.joined)])
        return cls(posterior, lagged.lags, np.asarray(horizons), span, devices)

    def paths(self, task: Task, count: int, rng: np.random.Generator, kept: Indices = slice(None)) -> Paths:
        """Rows run over the steps `kept` and, within each, the origins. Zero paths means no noise."""
        reach = np.where(self.horizons > 1, _MULTISTEP_REACH, 1.0)
        groups = batches(self.posterior, count, reach, rng)
        weight = np.concatenate([batch.weight for batch in groups])
        member = np.concatenate([batch.member for batch in groups])
        ordinary, bounds = self._bounds(task)
        most = max(_BLOCK_ELEMENTS // (len(weight) * min(task.steps, 1024)), 1)
        size = min(2 ** (most.bit_length() - 1), 2 ** (len(task.origins) - 1).bit_length())
        blocks = []
        for first in range(0, len(task.origins), size):
            origins = task.origins[first : first + size]
            block = replace(task, origins=np.resize(origins, size))
            with computing_on(self.devices):
                rolled = [roll(b, self.lags, block, reach[b.member] if count else None, rng) for b in groups]
            f, *scale = (np.concatenate(parts)[..., : len(origins)] for parts in zip(*rolled, strict=True))
            alive = _alive(f, ordinary, bounds)
            blocks.append([part[..., kept, :] for part in (alive, f, *scale)])
        alive, f, *scale = (
            np.concatenate(parts, axis=-1).reshape(*parts[0].shape[:-2], -1)
            for parts in zip(*blocks, strict=True)
        )
        for number in np.flatnonzero(reach < 1) if count else ():
            own = member == number
            mended = _mended(f[own], alive[own], weight[own])
            # Paths that already fill the range of y, as chaotic ones do, have no further to spread.
            room = _WIDEST_SPREAD * np.ptp(ordinary, axis=0)[:, None] / np.maximum(mended.std(axis=0), 1e-300)
            f[own] = mended + (mended - mended.mean(axis=0)) * (np.clip(room, 1, 1 / reach[number]) - 1)
        f, *scale = (_mended(part, alive, weight) for part in (f, *scale))
        return Paths(groups, f, scale[0] if scale else np.zeros_like(f), alive)

    def _bounds(self, task: Task) -> tuple[Array, Array]:
        """The ordinary range of y, and that past which a path has diverged; each (2, outputs)."""
        outputs, given = self.lags.outputs, task.values
        low = np.fmin(self.span[0], np.fmin.reduce(given, axis=0))
        high = np.fmax(self.span[1], np.fmax.reduce(given, axis=0))
        trained = np.ptp(self.span, axis=0)
        # Larger inputs than in training may rightly give larger outputs.
        drive = np.max(((high - low) / np.where(trained > 0, trained, np.inf))[outputs:], initial=1)
        width = np.maximum(high - low, 1e-6 * np.abs(high) + 1e-300)[:outputs]
        ordinary = np.array([low, high])[:, :outputs]
        if self.limits is not None:
            return np.clip(ordinary, *self.limits), self.limits
        return ordinary, ordinary + np.array([[-1], [1]]) * _RANGES_TO_DIVERGE * drive * width


def _alive(f: Array, ordinary: Array, bounds: Array) -> Array:
    """(paths, steps, origins). A path that diverges is dead from when it last left the ordinary range."""

    def within(values: Array, limits: Array) -> Array:
        low, high = limits[..., None, None]
        return ((values >= low) & (values <= high)).all(axis=1)

    alive = within(f, bounds)
    if not alive.all():
        alive = np.logical_and.accumulate(alive, axis=1)
        comes_back = np.logical_or.accumulate((within(f, ordinary) & alive)[:, ::-1], axis=1)[:, ::-1]
        alive = comes_back | alive[:, -1:]
    return alive


def _mended(values: Array, alive: Array, weight: Array) -> Array:
    if alive.all():
        return values
    total = np.tensordot(weight, np.where(alive[:, None], values, 0), 1)
    return np.where(alive[:, None], values, total / np.maximum(weight @ alive, 1e-300))
