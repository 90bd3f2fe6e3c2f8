"""Scores of predictions over time, and tests of their residuals."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import linalg, stats

from bayesreg.data.lags import Lagged
from bayesreg.data.options import check_count, check_probability
from bayesreg.data.series import Recording
from bayesreg.data.tables import Array, read_table
from bayesreg.data.typing import TableLike
from bayesreg.posterior.prediction import Prediction
from bayesreg.results.fit import Fit
from bayesreg.timeseries.trajectory import Trajectory

FREE_RUN = "free run"


class Forecaster(Protocol):
    """What scoring needs of a `FittedNARX`."""

    @property
    def lagged(self) -> Lagged: ...

    @property
    def regression(self) -> Fit: ...

    def predict_recording(
        self, recording: Recording, steps: int, paths: int | None, seed: int
    ) -> Trajectory: ...

    def free_run(self, recording: Recording, first: int, paths: int | None, seed: int) -> Trajectory: ...


def average_relative_variance(y: TableLike, predicted: TableLike, reference: TableLike = None) -> float:
    """The mean squared error over the variance of `reference`, or else of `y`, averaged over the outputs.

    Predicting the mean scores 1. Times at which y is missing are left out.
    """
    targets = read_table("y", y, allow_missing=True).values
    mean = read_table(
        "predicted", predicted.mean if isinstance(predicted, Prediction) else predicted, allow_missing=True
    ).values
    if mean.shape != targets.shape:
        raise ValueError(f"y has shape {targets.shape}, but predicted has {mean.shape}")
    spread = targets if reference is None else read_table("reference", reference, allow_missing=True).values
    squares = np.mean((targets - mean) ** 2, axis=0, where=~np.isnan(targets))
    return float(np.mean(squares / np.nanvar(spread, axis=0)))


def cases(
    fitted: Forecaster,
    recordings: Sequence[Recording],
    steps: int | Sequence[int],
    probability: float,
    first: int = 0,
) -> pd.DataFrame:
    """One row for each horizon, output and time that can be scored, from the time numbered `first`."""
    steps = list(steps) if isinstance(steps, Iterable) else [steps]
    for ahead in steps:
        check_count("steps", ahead)
    check_probability("probability", probability)
    lags, names, parts = fitted.lagged.lags, fitted.regression.data.output_names, []

    def add(horizon: int | str, trajectory: Trajectory, y: Array, is_scored: Array) -> None:
        mean, cdf = (values.reshape(y.shape) for values in (trajectory.mean, trajectory.cdf(y)))
        density = trajectory.log_density(y) / len(names)
        error = np.where(np.isnan(mean), np.inf, mean - y)
        for number, name in enumerate(names):
            columns = {"y": y[:, number], "error": error[:, number], "log_density": density}
            columns["covered"] = np.abs(cdf[:, number] - 0.5) <= probability / 2
            frame = pd.DataFrame(columns).assign(steps=horizon, output=name)
            parts.append(frame[is_scored & np.isfinite(y).all(axis=1)])

    for ahead in steps:
        for whole in recordings:
            recording = whole.take(slice(max(first - lags.depth - ahead + 1, 0), None))
            origins = lags.origins(recording.values, ahead)
            if len(origins):
                is_scored = np.isin(np.arange(len(recording)), origins + ahead - 1)
                y = recording.values[:, : lags.outputs]
                add(ahead, fitted.predict_recording(recording, ahead, None, 0), y, is_scored)
    for recording in recordings:
        for stretch, start in _stretches(fitted, recording, first):
            y = stretch.values[start:, : lags.outputs]
            add(FREE_RUN, fitted.free_run(stretch, start, None, 0), y, np.ones(len(y), bool))
    if not parts:
        raise ValueError(f"the series is too short for its lags: it needs more than {lags.depth} times")
    return pd.concat(parts)


def _stretches(fitted: Forecaster, recording: Recording, first: int) -> Iterator[tuple[Recording, int]]:
    """Where a free run can start, and the recording up to where a gap in the inputs ends it."""
    lags = fitted.lagged.lags
    is_driven = lags.are_known(recording.values, lags.terms[len(lags.fed_back) :])
    origins = lags.starts(recording.values)
    origins = origins[is_driven[origins]]
    while len(later := origins[origins >= first]):
        start = int(later[0])
        first = start + int(np.argmin(np.append(is_driven[start:], False)))
        yield recording.take(slice(first)), start


def table(scored: pd.DataFrame) -> pd.DataFrame:
    def summarize(group: pd.DataFrame) -> pd.Series:
        squared, variance = np.mean(group["error"] ** 2), group["y"].var(ddof=0)
        means = {"coverage": group["covered"].mean(), "log_density": group["log_density"].mean()}
        arv = squared / variance if variance > 0 else np.nan
        return pd.Series({"rmse": np.sqrt(squared), "arv": arv, **means, "times": len(group)})

    keys = ["steps", "output"] if scored["output"].nunique() > 1 else ["steps"]
    groups = scored.groupby(keys, sort=False)[["y", "error", "covered", "log_density"]]
    return groups.apply(summarize).astype({"times": int})


@dataclass(frozen=True, eq=False)
class ResidualTests:
    """Correlations of the one-step errors with their own past and with the inputs.

    Attributes
    ----------
    table : DataFrame
        For each pair, a chi-squared `statistic`, its degrees of freedom `df` and its `p_value`. A small one
        says that lags or nonlinearity are missing. The tests allow for no fitted parameters, so on
        training data they are lenient.
    correlations : DataFrame
        By lag, with a column for each pair.
    band : float
        A single correlation of white errors lies within this with probability 95%.
    """

    table: pd.DataFrame
    correlations: pd.DataFrame
    band: float

    def __repr__(self) -> str:
        return self.table.to_string()


def residual_tests(fitted: Forecaster, recordings: Sequence[Recording], max_lag: int) -> ResidualTests:
    check_count("max_lag", max_lag)
    channels, parts = fitted.lagged.channels, []
    for recording in recordings:
        values = recording.values.copy()
        times = fitted.lagged.lags.complete_times(recording)
        errors = np.full((len(values), channels.outputs), np.nan)
        if len(times):
            mean = fitted.regression.predict(fitted.lagged.lags.matrix(values, times)).mean
            errors[times] = values[times, : channels.outputs] - mean.reshape(len(times), -1)
        values[:, : channels.outputs] = errors
        parts += [values, np.full((max_lag, values.shape[1]), np.nan)]  # so that no pair spans a join
    values = np.concatenate(parts)
    count = int(np.isfinite(values[:, 0]).sum())
    if count <= 2 * max_lag:
        raise ValueError(f"max_lag={max_lag} needs more than {2 * max_lag} residuals, and there are {count}")
    values = (values - np.nanmean(values, axis=0)) / np.maximum(np.nanstd(values, axis=0), 1e-300)
    rows, correlations = {}, {}
    for output, name in enumerate(channels.names[: channels.outputs]):
        for other in (output, *range(channels.outputs, len(channels.names))):
            label = f"{name} error with {'its past' if other == output else channels.names[other]}"
            lags = np.arange(int(other == output), max_lag + 1)
            correlation, pairs = _correlations(values[:, output], values[:, other], lags)
            if other == output:  # Ljung and Box
                statistic, df = count * (count + 2) * np.sum(correlation**2 / pairs), len(lags)
            else:  # a smooth input makes neighbouring correlations alike
                covariance = linalg.toeplitz(_correlations(values[:, other], values[:, other], lags)[0])
                inverse, df = linalg.pinvh(covariance, rtol=1e-3, return_rank=True)
                statistic = count * correlation @ inverse @ correlation
            rows[label] = {"statistic": statistic, "df": df, "p_value": stats.chi2.sf(statistic, df)}
            correlations[label] = pd.Series(correlation, pd.Index(lags, name="lag"))
    frames = pd.DataFrame.from_dict(rows, orient="index"), pd.DataFrame(correlations)
    return ResidualTests(*frames, float(stats.norm.ppf(0.975) / np.sqrt(count)))


def _correlations(now: Array, earlier: Array, lags: Array) -> tuple[Array, Array]:
    """Of standardised series, and the number of pairs behind each."""
    products = [now[lag:] * earlier[: len(now) - lag] for lag in lags]
    pairs = np.array([max(np.isfinite(product).sum(), 1) for product in products])
    return np.array([np.nansum(product) for product in products]) / np.isfinite(now).sum(), pairs
