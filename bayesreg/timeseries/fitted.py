"""A fitted NARX, and its predictions one step, k steps and any number of steps ahead."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data.lags import Lagged
from bayesreg.data.options import check_count
from bayesreg.data.series import Recording, at_times, continued, is_indexed, time_index
from bayesreg.data.tables import Array
from bayesreg.data.typing import FilePath, TableLike
from bayesreg.io.saved import storage
from bayesreg.results.fit import Fit
from bayesreg.results.summary import Summary
from bayesreg.timeseries import scores
from bayesreg.timeseries.probes import Calibration
from bayesreg.timeseries.rollout import Task
from bayesreg.timeseries.simulator import Paths, Simulator
from bayesreg.timeseries.trajectory import Timeline, Trajectory

_PATHS_UP_TO = ((2**11, 1024), (2**16, 256), (np.inf, 64))  # predicted values, and their paths


@dataclass(frozen=True, eq=False, repr=False)
class FittedNARX:
    """What `NARX.fit` returns. Its predictions are `Trajectory` objects.

    Each takes `paths`, the number of sampled paths behind the bands (1,024, or fewer for long runs), and
    their `seed`. A path has one draw of the weights, and its noise is fed back.

    Attributes
    ----------
    narx : NARX
    regression : Fit
        The one-step regression on the lags, for `compare`, `assess`, `plots` and ArviZ.
    """

    narx: Any
    lagged: Lagged
    regression: Fit
    simulator: Simulator
    held_out: Calibration | None

    def __repr__(self) -> str:
        return f"<NARX on {', '.join(self.regression.data.input_names)}: {self.regression.stop_reason}>"

    @property
    def rows(self) -> int:
        """How many times were fitted: those whose lags all lie in the same recording, clear of gaps."""
        return len(self.regression.data.X)

    @property
    def held_out_errors(self) -> pd.DataFrame | None:
        """An `Ensemble`'s RMSE on its held-out stretches, by steps ahead. Use it to compare sets of lags."""
        if self.held_out is None:
            return None
        steps = pd.IntervalIndex.from_arrays(*self.held_out.horizons, closed="both", name="steps")
        return pd.DataFrame(self.held_out.rmse.T, steps, self.regression.data.output_names)

    @cached_property
    def _calibration(self) -> Calibration:
        return self.held_out or Calibration.in_sample(self.simulator, self.lagged)

    def simulate(
        self, u: TableLike, y_init: TableLike, *, paths: int | None = None, seed: int = 0
    ) -> Trajectory:
        """The free run over every row of `u`, whose first rows are `y_init`.

        `y_init` needs as many values as the greatest lag; any NaN after those is predicted. The mean is the
        run without noise, averaged over members or draws. The bands are sampled when first asked for.
        """
        channels, depth = self.lagged.channels, self.lagged.lags.depth
        if not channels.inputs:
            raise ValueError("a model without inputs has no u to simulate; use forecast(steps, y_past=...)")
        inputs = channels.read_u(u)
        start = channels.read_y(y_init, "y_init") if np.size(y_init) else np.empty((0, channels.outputs))
        if not depth <= len(start) <= len(inputs) or np.isnan(start[:depth]).any():
            raise ValueError(
                f"y_init must begin with {depth} known values, for the greatest lag, and fit within u; "
                f"it has {len(start)} with {np.isnan(start).sum()} missing, and u has {len(inputs)} rows"
            )
        if len(inputs) == depth:
            raise ValueError(f"u has only the {depth} rows of y_init, which leaves nothing to simulate")
        y = np.pad(start, ((0, len(inputs) - len(start)), (0, 0)), constant_values=np.nan)
        index = time_index("u", u) if is_indexed(u) else pd.RangeIndex(len(inputs))
        return self._run(Recording(np.hstack([y, inputs]), index), 0, paths, seed, is_noiseless=True)

    def forecast(
        self,
        steps: int,
        u: TableLike = None,
        *,
        y_past: TableLike = None,
        u_past: TableLike = None,
        paths: int | None = None,
        seed: int = 0,
    ) -> Trajectory:
        """The next `steps` values after the last training recording, or after `y_past` and `u_past`.

        `u` holds the inputs at those times, by date if it has dates. The mean is that of the paths.
        """
        check_count("steps", steps)
        channels, lags = self.lagged.channels, self.lagged.lags
        if y_past is None and u_past is not None:
            raise ValueError("u_past needs y_past")
        past = self.lagged.recordings[-1] if y_past is None else channels.read(y_past, u_past)
        ahead = continued(past.index, steps)
        delay = min((lag for channel, lag in lags.terms if channel >= lags.outputs), default=steps)
        if u is None and steps <= delay:  # these steps depend on past inputs alone
            inputs = np.full((steps, channels.inputs), np.nan)
        elif len(inputs := channels.read_u(at_times("u", u, ahead), steps)) != steps:
            raise ValueError(f"u must have one row for each of the {steps} steps, but it has {len(inputs)}")
        future = np.hstack([np.full((steps, channels.outputs), np.nan), inputs])
        index = past.index.append(ahead)
        return self._run(Recording(np.vstack([past.values, future]), index), len(past), paths, seed)

    def predict(
        self, y: TableLike, u: TableLike = None, steps: int = 1, *, paths: int | None = None, seed: int = 0
    ) -> Trajectory:
        """Each y as predicted `steps` times earlier. Times with too little before them are NaN."""
        check_count("steps", steps)
        return self.predict_recording(self.lagged.channels.read(y, u), steps, paths, seed)

    def predict_recording(self, recording: Recording, steps: int, paths: int | None, seed: int) -> Trajectory:
        lags = self.lagged.lags
        origins = lags.origins(recording.values, steps)
        if not len(origins):
            raise ValueError(
                f"the series is too short for its lags: predicting {steps} ahead needs {lags.depth + steps} "
                f"times without a gap, and it has {len(recording)} in all"
            )
        task, given = Task(recording.values, origins, steps), np.full((len(recording), lags.outputs), np.nan)
        timeline = Timeline(recording.index, origins + steps - 1, given)
        sample = self._sampler(task, slice(steps - 1, None), np.full(len(origins), steps), paths, seed)
        return self._trajectory(recording, timeline, sample, None)

    def free_run(self, recording: Recording, first: int, paths: int | None, seed: int) -> Trajectory:
        """From the measured values before the time numbered `first`, to the end."""
        values = recording.values.copy()
        values[first:, : self.lagged.lags.outputs] = np.nan
        is_driven = self.lagged.channels.inputs > 0
        return self._run(Recording(values, recording.index), first, paths, seed, is_driven)

    def _run(
        self, recording: Recording, first: int, paths: int | None, seed: int, is_noiseless: bool = False
    ) -> Trajectory:
        """One run to the end of a recording, through the gaps in y; the times from `first` are returned."""
        lags, values = self.lagged.lags, recording.values
        is_known = np.isnan(values[:, : lags.outputs]).sum(axis=1) == 0
        wanted = max(first, lags.depth)
        wanted += int(np.argmin(is_known[wanted:]))
        origins = lags.starts(values)
        if not (origins <= wanted).any():
            raise ValueError(f"the past is too short for the lags: it needs {lags.depth} times without a gap")
        times = np.arange(origins[origins <= wanted][-1], len(values))
        self._check_inputs(recording, times)
        task = Task(values, times[:1], len(times), bool(np.isfinite(values[times, : lags.outputs]).any()))
        ahead = times - np.maximum.accumulate(np.where(np.roll(is_known, 1)[times], times, times[0])) + 1
        kept = slice(max(first - times[0], 0), None)
        timeline = Timeline(recording.index[first:], times[kept] - first, values[first:, : lags.outputs])
        centre = self.simulator.paths(task, 0, np.random.default_rng(0), kept) if is_noiseless else None
        return self._trajectory(
            recording, timeline, self._sampler(task, kept, ahead[kept], paths, seed), centre
        )

    def _check_inputs(self, recording: Recording, times: Array) -> None:
        lags = self.lagged.lags
        for channel, lag in lags.terms[len(lags.fed_back) :]:
            if (is_missing := np.isnan(recording.values[times - lag, channel])).any():
                name, time = self.lagged.channels.names[channel], recording.index[times[is_missing][0] - lag]
                raise ValueError(f"the input {name!r} is missing (NaN) at time {time}, and the run needs it")

    def _sampler(
        self, task: Task, kept: slice, ahead: Array, paths: int | None, seed: int
    ) -> Callable[[], Paths]:
        check_count("seed", seed, 0)
        if paths is not None:
            check_count("paths", paths, 2)
        size = task.steps * len(task.origins) * self.lagged.lags.outputs
        count = paths or next(count for most, count in _PATHS_UP_TO if size <= most)

        def sample() -> Paths:
            drawn = self.simulator.paths(task, count, np.random.default_rng(seed), kept)
            is_exact = self.held_out is None and ahead.max() == 1 and self.simulator.horizons.max() == 1
            return drawn if is_exact else drawn.widened(self._calibration.at(ahead))

        return sample

    def _trajectory(
        self, recording: Recording, timeline: Timeline, sample: Callable[[], Paths], centre: Paths | None
    ) -> Trajectory:
        lags, first = self.lagged.lags, len(recording) - len(timeline.index)

        def is_outside(mean: Array) -> Array:
            values = recording.values.copy()
            y = values[first:, : lags.outputs]
            y[:] = np.where(np.isnan(y), mean, y)
            X = lags.matrix(values, first + timeline.rows)
            is_whole = np.isfinite(X).all(axis=1)
            outside = np.zeros(len(mean), bool)
            outside[timeline.rows] = ~is_whole
            outside[timeline.rows[is_whole]] = self.regression.support.is_outside(X[is_whole])
            return outside

        return Trajectory(self.lagged.channels, self.regression.data, timeline, sample, is_outside, centre)

    def _recordings(self, y: TableLike, u: TableLike) -> Sequence[Recording]:
        return self.lagged.recordings if y is None and u is None else self.lagged.channels.read_each(y, u)

    def score(
        self,
        y: TableLike = None,
        u: TableLike = None,
        steps: int | Sequence[int] = (1,),
        probability: float = 0.9,
    ) -> pd.DataFrame:
        """Errors at each of `steps` ahead and in free run, on new recordings or else on the training ones.

        A good one-step score proves little, as repeating the last value often has one too. The columns are
        `rmse`, `arv` (squared error over variance: 1 is no skill), `coverage`, `log_density` and `times`.
        """
        return scores.table(scores.cases(self, self._recordings(y, u), steps, probability))

    def residual_tests(
        self, y: TableLike = None, u: TableLike = None, max_lag: int = 20
    ) -> "scores.ResidualTests":
        """Whether the one-step errors are white, and unrelated to the inputs."""
        return scores.residual_tests(self, self._recordings(y, u), max_lag)

    def save(self, path: FilePath) -> None:
        """Write the whole fit, with its recordings, to one file that `bayesreg.load` reads."""
        storage.save(self, path)

    def summary(self) -> Summary:
        """The regression's summary, and the training errors in open and closed loop."""
        shares = pd.Series(self.regression.shares or (1.0,)).groupby(self.simulator.horizons).sum()
        horizons = ", ".join(f"{steps} ({share:.0%})" for steps, share in shares.items())
        errors = self.score().to_string(float_format=lambda value: f"{value:.4g}")
        return Summary(
            f"{'lags':<21} {', '.join(self.regression.data.input_names)}\n"
            f"{'horizons fitted':<21} {horizons}\n"
            f"{self.regression.summary()}\n\nOn the training records:\n{errors}"
        )
