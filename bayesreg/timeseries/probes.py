"""Runs from many origins in the training records, which show how well and how surely a model predicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesreg.data.lags import Lagged
from bayesreg.data.tables import Array
from bayesreg.timeseries.rollout import Task
from bayesreg.timeseries.simulator import Simulator

# (steps, origins): short runs are many, since each tells of one step only once.
_RUNS = ((4, 1024), (16, 256), (64, 64), (256, 16))
_PATHS = 32
_LEVEL = 0.9


class Response(NamedTuple):
    """A model's `errors`, (outputs, cases), and draws of y less the measured y, (paths, outputs, cases)."""

    errors: Array
    draws: Array
    weight: Array


@dataclass(frozen=True, eq=False)
class Probes:
    """Each case is a scored row at some horizon. `band` groups the horizons: 1, 2, 3-4, 5-8 and so on."""

    lagged: Lagged
    tasks: Sequence[tuple[Task, Array]]

    @classmethod
    def of(cls, lagged: Lagged, rows: Array, rng: np.random.Generator) -> "Probes":
        values, time = lagged.joined, lagged.joined_times
        run_start = np.concatenate([np.full(len(run), run[0]) for run in lagged.runs])
        run_end = np.concatenate([np.full(len(run), run[-1]) for run in lagged.runs])
        is_scored = np.isin(np.arange(len(time)), rows)
        tasks, shorter = [], 0
        for steps, count in _RUNS:
            # Origins are drawn so that their runs meet the scored rows, at the horizons that are new.
            aims = np.resize(rng.permutation(rows), count)
            origins = np.maximum(aims - rng.integers(shorter, steps, count), run_start[aims])
            ahead = origins + np.arange(steps)[:, None]
            counts = (ahead <= run_end[origins]) & is_scored[np.minimum(ahead, len(time) - 1)]
            counts[:shorter] = False
            if counts.any():
                tasks.append((Task(values, time[origins], steps), counts))
            shorter = steps
        return cls(lagged, tasks)

    @cached_property
    def time(self) -> Array:
        return np.concatenate([task.times[counts] for task, counts in self.tasks])

    @cached_property
    def band(self) -> Array:
        horizon = np.concatenate([np.nonzero(counts)[0] + 1 for _, counts in self.tasks])
        return np.ceil(np.log2(horizon)).astype(int)

    def response(self, simulator: Simulator, rng: np.random.Generator, is_noiseless: bool) -> Response:
        """Errors are of the run without noise, or else of the paths' mean; paths that diverge add to them."""
        errors, risks, draws = [], [], []
        y = self.tasks[0][0].values[self.time, : simulator.lags.outputs].T
        far = np.ptp(simulator.span, axis=0)[: len(y), None]
        for task, counts in self.tasks:
            paths = simulator.paths(task, _PATHS, rng)
            centre = simulator.paths(task, 0, rng) if is_noiseless else paths
            cases = counts.ravel()
            errors.append(centre.mean[:, cases])
            risks.append(np.maximum(centre.diverged, paths.diverged)[cases])
            drawn = np.concatenate([part.simulate(rng) for part in paths.components(cases)])
            draws.append(np.where(paths.alive[:, None, cases], drawn, np.nan))
        error, draw = np.hstack(errors) - y, np.concatenate(draws, axis=-1) - y
        risk = np.concatenate(risks)
        error = np.copysign(np.sqrt((1 - risk) * error**2 + risk * far**2), error)
        return Response(error, draw.astype(np.float32), paths.weight)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each (outputs, bands of horizons): the probes' errors, and what multiplies the paths' spread."""

    bands: Array
    rmse: Array
    factors: Array

    @classmethod
    def of(
        cls,
        folds: Sequence[tuple[Probes, Sequence[Response]]],
        shares: Array | Sequence[float],
        is_relative: bool = False,
    ) -> "Calibration":
        """The factors at which a mixture's 90% bands cover 90%.

        Fitted rows show how errors grow, but not how large they are: `is_relative` leaves one step as it is.
        """
        ratios = np.hstack([_ratios(members, shares) for _, members in folds])
        errors = np.hstack([np.tensordot(shares, [one.errors for one in members], 1) for _, members in folds])
        band = np.concatenate([probes.band for probes, _ in folds])
        time = np.concatenate([probes.time for probes, _ in folds])
        bands, rmse, factors, doubts = np.unique(band), [], [], []
        for number in bands:
            cases = band == number
            runs = len(np.unique(time[cases])) / min(2.0**number, 16)  # errors far ahead overlap
            levels = np.clip(_LEVEL + np.array([-1, 0, 1]) * np.sqrt(_LEVEL * (1 - _LEVEL) / runs), 0.5, 1)
            known = [row[np.isfinite(row)] for row in ratios[:, cases]]
            found = [np.quantile(row if len(row) else 1.0, levels) for row in known]
            low, middle, high = np.log(np.clip(found, 0.02, 50)).T
            factors.append(middle)
            doubts.append((high - low) / 2)
            rmse.append(np.sqrt(np.mean(errors[:, cases] ** 2, axis=1)))
        logs = np.transpose(factors)
        if is_relative:
            logs = logs - logs[:, :1]
        # A factor within its standard error of one is taken for one, and a clear one nearly in full.
        shrunk = logs * np.maximum(1 - np.transpose(doubts) ** 2 / np.maximum(logs**2, 1e-12), 0)
        return cls(bands, np.transpose(rmse), np.exp(shrunk))

    @classmethod
    def in_sample(cls, simulator: Simulator, lagged: Lagged) -> "Calibration":
        rng = np.random.default_rng(0)
        probes = Probes.of(lagged, np.arange(len(lagged.data.X)), rng)
        response = probes.response(simulator, rng, is_noiseless=False)
        return cls.of([(probes, [response])], [1.0], is_relative=bool((simulator.horizons == 1).all()))

    @property
    def horizons(self) -> tuple[Array, Array]:
        """The least and the greatest of each band."""
        return 2**self.bands // 2 + 1, 2**self.bands

    def at(self, horizons: Array) -> Array:
        middles = np.log(np.mean(self.horizons, axis=0))
        return np.array([np.interp(np.log(horizons), middles, row) for row in self.factors])


def _ratios(members: Sequence[Response], shares: Array | Sequence[float]) -> Array:
    """How far each measured y is from the mixture's mean, in units of its band on that side."""
    draws = np.concatenate([member.draws for member in members])
    weight = np.concatenate([member.weight * share for member, share in zip(members, shares, strict=True)])
    order = np.argsort(draws, axis=0)
    draws = np.take_along_axis(draws, order, axis=0)
    weight = weight[order] * ~np.isnan(draws)
    with np.errstate(invalid="ignore", divide="ignore"):
        weight /= weight.sum(axis=0)
        mean = np.nansum(weight * draws, axis=0)
        # The order statistic of rank r among n is passed with probability 1 - r / (n + 1).
        slack = np.sum(weight**2, axis=0)
        level = (weight.cumsum(axis=0) - weight / 2 + slack / 2) / (1 + slack)
        wanted = np.where(mean < 0, (1 + _LEVEL) / 2, (1 - _LEVEL) / 2)
        above = np.clip(np.sum(level < wanted, axis=0), 1, len(draws) - 1)[None]
        (a, b), (p, q) = (
            [np.take_along_axis(v, at, 0)[0] for at in (above - 1, above)] for v in (draws, level)
        )
        edge = a + (b - a) * np.clip((wanted - p) / (q - p), 0, 1)
        return np.abs(mean / (edge - mean))
