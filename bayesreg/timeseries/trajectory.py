"""A prediction over time."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_probability
from bayesreg.data.series import Channels
from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats, TableLike
from bayesreg.posterior.base import Predictor
from bayesreg.posterior.components import Components
from bayesreg.posterior.prediction import Prediction
from bayesreg.timeseries.simulator import Paths

_MOST_FOR_A_MEAN, _MOST_FOR_A_BAND = 0.5, 0.1


class DivergenceWarning(RuntimeWarning):
    """A run has left every plausible range, so part of a prediction is missing."""


@dataclass(frozen=True, eq=False)
class _PathMixture(Predictor):
    """Paths as the posterior of a regression whose one input is the row's number."""

    paths: Paths

    @property
    def size(self) -> int:
        return len(self.paths.weight)

    def components(self, X: Array) -> Sequence[Components]:
        return self.paths.components(X)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times of a trajectory. Those numbered `rows` were run; `given` is y where the user supplied it."""

    index: pd.Index
    rows: Array
    given: Array


class Trajectory(Prediction):
    """A `Prediction` with one row for each time.

    A value that was given has no deviation, and a time that could not be predicted is NaN. Where over 10% of
    the paths have diverged the deviations and intervals are infinite; where over half have, the mean is NaN.

    Attributes
    ----------
    index : pandas.Index
    function_std : ndarray
        All but the last step's noise: the uncertainty of the weights, and the noise that was fed back.
    diverged : ndarray, (rows,)
        The share of the paths that have diverged.
    """

    def __init__(
        self,
        channels: Channels,
        data: Dataset,
        timeline: Timeline,
        sample: Callable[[], Paths],
        is_outside: Callable[[Array], Array],
        centre: Paths | None = None,
    ) -> None:
        """`sample` is called when bands are first needed. The mean is that of `centre`, if there is one."""
        self.channels, self._data, self._timeline = channels, data, timeline
        self._sample, self._is_outside, self.index = sample, is_outside, timeline.index
        paths = centre or self._paths
        is_lost = paths.diverged > _MOST_FOR_A_MEAN
        self._centre = np.where(is_lost, np.nan, paths.mean).T
        self.mean = self._placed(self._centre, timeline.given)
        if is_lost.any():
            self._warn(is_lost, "the run diverges", "so the mean is NaN there")
        elif centre is not None and centre.diverged.any():
            self._warn(centre.diverged > 0, "some members or draws diverge", "and are left out of the mean")

    def _warn(self, rows: Array, what: str, outcome: str) -> None:
        time = self.index[self._timeline.rows[np.argmax(rows)]]
        advice = "Fit with a longer horizon, or give NARX wider limits if such values are real"
        warnings.warn(f"{what} from time {time}, {outcome}. {advice}", DivergenceWarning, stacklevel=4)

    @cached_property
    def _paths(self) -> Paths:
        return self._sample()

    @cached_property
    def _has_band(self) -> Array:
        has_band = (self._paths.diverged <= _MOST_FOR_A_BAND) & ~np.isnan(self._centre[:, 0])
        is_unbounded = ~has_band & ~np.isnan(self._centre[:, 0])
        if is_unbounded.any():
            self._warn(is_unbounded, "over 10% of the paths diverge", "so the bands are infinite there")
        return has_band

    @cached_property
    def _mixture(self) -> Prediction:
        return Prediction(
            _PathMixture(self._paths), self._data, np.flatnonzero(self._has_band), self._is_outside
        )

    def _placed(self, values: Array, where_given: Floats) -> Array:
        """From the rows that were run to all the times."""
        timeline = self._timeline
        whole = np.full(timeline.given.shape, np.nan)
        whole[timeline.rows] = values
        return self._data.shaped_like_y(np.where(np.isnan(timeline.given), whole, where_given))

    def _banded(self, measure: Callable[[Prediction], Array], unbounded: float, where_given: Floats) -> Array:
        values: Array = np.full_like(self._centre, unbounded)
        if self._has_band.any():
            values[self._has_band] = measure(self._mixture).reshape(-1, values.shape[1])
        return self._placed(values, where_given)

    @cached_property
    def function_std(self) -> Array:  # type: ignore[override]
        def about_the_mean(mixture: Prediction) -> Array:
            offset = mixture.mean - self._data.shaped_like_y(self._centre[self._has_band])
            return np.hypot(mixture.function_std, offset)

        return self._banded(about_the_mean, np.inf, 0.0)

    @cached_property
    def noise_std(self) -> Array:  # type: ignore[override]
        return self._banded(lambda mixture: mixture.noise_std, np.inf, 0.0)

    @cached_property
    def std(self) -> Array:  # type: ignore[override]
        return np.hypot(self.function_std, self.noise_std)

    @cached_property
    def diverged(self) -> Array:
        share = np.zeros(len(self.index))
        share[self._timeline.rows] = self._paths.diverged
        return share

    @cached_property
    def extrapolating(self) -> Array:
        return self._is_outside(self.mean.reshape(len(self.index), -1))

    def quantile(self, probability: float) -> Array:
        check_probability("probability", probability)
        unbounded = np.nan if probability == 0.5 else np.copysign(np.inf, probability - 0.5)
        return self._banded(lambda mixture: mixture.quantile(probability), unbounded, self._timeline.given)

    def _scored(self, y: TableLike, measure: Callable[[Prediction, Array], Array], *defaults: float) -> Array:
        targets = self.channels.read_y(y)
        if len(targets) != len(self.index):
            raise ValueError(f"y has {len(targets)} times, but the prediction has {len(self.index)}")
        run = np.nan_to_num(targets[self._timeline.rows][self._has_band])
        scores = self._banded(lambda mixture: measure(mixture, run), *defaults)
        return np.where(self._data.shaped_like_y(np.isnan(targets)), np.nan, scores)

    def cdf(self, y: TableLike) -> Array:
        return self._scored(y, Prediction.cdf, np.nan, np.nan)

    def crps(self, y: TableLike) -> Array:
        return self._scored(y, Prediction.crps, np.inf, 0.0)

    def sample(self, n: int = 1, seed: int = 0) -> Array:
        return self._mixture.sample(n, seed)

    def log_density(self, y: TableLike) -> Array:
        """Of each time on its own. It is zero where y was given, and NaN where y is missing."""

        def shared(mixture: Prediction, targets: Array) -> Array:
            return np.repeat(mixture.log_density(targets) / targets.shape[1], targets.shape[1])

        return self._scored(y, shared, -np.inf, 0.0).reshape(len(self.index), -1).sum(axis=1)

    def to_frame(self, probability: float = 0.9) -> pd.DataFrame:
        """The columns mean, std, lower and upper, by time; for several outputs, under each one's name."""
        names, values = ("mean", "std", "lower", "upper"), (self.mean, self.std, *self.interval(probability))
        if self.mean.ndim == 1:
            return pd.DataFrame(dict(zip(names, values, strict=True)), self.index)
        columns = pd.MultiIndex.from_product([self._data.output_names, names])
        return pd.DataFrame(np.stack(values, axis=-1).reshape(len(self.index), -1), self.index, columns)
