"""Lag sets, and the regression that they make of some recordings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_count
from bayesreg.data.series import Channels, Recording
from bayesreg.data.tables import Array, Table
from bayesreg.data.typing import LagsLike

_LEAST_ROWS = 3


def lag_set(name: str, given: object, first: int) -> Any:
    """Sorted lags, or a mapping of them by channel. A number n stands for `first` to n."""
    if isinstance(given, Mapping):
        return {channel: lag_set(f"{name}[{channel!r}]", lags, first) for channel, lags in given.items()}
    if isinstance(given, Integral):
        check_count(name, given, 0)
        return tuple(range(first, int(given) + 1))
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list of lags such as [1, 2], or the greatest lag, not {given!r}")
    lags = list(given)
    for lag in lags:
        check_count(f"each lag in {name}", lag, 0)
        if lag < first:
            raise ValueError(f"{name} has lag 0, which is the value to be predicted; lags of y start at 1")
    return tuple(sorted(set(map(int, lags))))


@dataclass(frozen=True)
class Lags:
    """Each column of the regression, as (channel, lag). The first `outputs` channels are those of y."""

    terms: tuple[tuple[int, int], ...]
    outputs: int

    @classmethod
    def of(cls, channels: Channels, y_lags: LagsLike, u_lags: LagsLike) -> "Lags":
        if channels.inputs and not u_lags:
            raise ValueError("u was given, but no lags of it; add u_lags such as [0, 1], or leave u out")
        if u_lags and not channels.inputs:
            raise ValueError("lags of u were given, but no u")
        names, outputs = channels.names, channels.outputs
        sets = _by_channel("y_lags", y_lags, names[:outputs]) + _by_channel("u_lags", u_lags, names[outputs:])
        return cls(tuple((channel, lag) for channel, lags in enumerate(sets) for lag in lags), outputs)

    @cached_property
    def depth(self) -> int:
        return max((lag for _, lag in self.terms), default=0)

    @cached_property
    def fed_back(self) -> tuple[tuple[int, int], ...]:
        """The terms of y, which are the first columns."""
        return tuple(term for term in self.terms if term[0] < self.outputs)

    @cached_property
    def memory(self) -> int:
        """The greatest lag of y."""
        return max((lag for _, lag in self.fed_back), default=0)

    def names(self, channels: Channels) -> tuple[str, ...]:
        return tuple(f"{channels.names[channel]}[t{f'-{lag}' * (lag > 0)}]" for channel, lag in self.terms)

    def matrix(self, values: Array, times: Array) -> Array:
        """The columns at these times of a recording, along a new last axis; NaN before its start."""
        channel, lag = np.array(self.terms).T
        source = times[..., None] - lag
        return np.where(source >= 0, values[np.maximum(source, 0), channel], np.nan)

    def are_known(self, values: Array, terms: Iterable[tuple[int, int]]) -> Array:
        """For each time, whether it is past the greatest lag and these terms were all measured."""
        is_known, found = np.isfinite(values), np.arange(len(values)) >= self.depth
        for channel, lag in terms:
            found[lag:] &= is_known[: max(len(values) - lag, 0), channel]
        return found

    def complete_times(self, recording: Recording) -> Array:
        """The times whose targets and lags were all measured."""
        targets = [(channel, 0) for channel in range(self.outputs)]
        return np.flatnonzero(self.are_known(recording.values, [*targets, *self.terms]))

    def starts(self, values: Array, steps: float = np.inf) -> Array:
        """The times before which y was measured wherever a run of `steps` looks back."""
        needed = {
            (channel, back)
            for channel, lag in self.fed_back
            for back in range(1, lag + 1)
            if lag - back < steps
        }
        return np.flatnonzero(self.are_known(values, needed))

    def origins(self, values: Array, steps: int) -> Array:
        """The `starts` whose runs also find every u that they need."""
        is_driven = self.are_known(values, self.terms[len(self.fed_back) :])
        missing = np.concatenate([[0], np.cumsum(~is_driven)])
        times = self.starts(values, steps)
        times = times[times + steps <= len(values)]
        return times[missing[times + steps] == missing[times]]


def _by_channel(name: str, lags: Any, names: Sequence[str]) -> list[tuple[int, ...]]:
    if not isinstance(lags, Mapping):
        return [lags] * len(names)
    sets: list[tuple[int, ...]] = [()] * len(names)
    for key, own in lags.items():
        if key not in names and key not in range(len(names)):
            raise ValueError(f"{name} has the key {key!r}, but the columns are {list(names)}")
        sets[names.index(key) if key in names else key] = own
    return sets


@dataclass(frozen=True, eq=False)
class Lagged:
    """Recordings as rows of a regression. No row spans a gap, or the join of two recordings."""

    channels: Channels
    recordings: Sequence[Recording]
    lags: Lags

    def __post_init__(self) -> None:
        if sum(map(len, self.times)) >= _LEAST_ROWS:
            return
        longest, depth = max(map(len, self.recordings)), self.lags.depth
        if longest >= depth + _LEAST_ROWS:
            raise ValueError(
                f"the gaps (NaN) leave fewer than {_LEAST_ROWS} times at which all lags are known"
            )
        hint = "; give several recordings as a list of arrays" * (self.channels.outputs > longest)
        raise ValueError(
            f"the series is too short for its lags: it has {longest} times, and a lag of {depth} "
            f"needs at least {depth + _LEAST_ROWS}{hint}"
        )

    @cached_property
    def times(self) -> list[Array]:
        return [self.lags.complete_times(recording) for recording in self.recordings]

    @cached_property
    def data(self) -> Dataset:
        pairs = list(zip(self.recordings, self.times, strict=True))
        X = np.concatenate([self.lags.matrix(recording.values, times) for recording, times in pairs])
        y = np.concatenate([recording.values[times, : self.lags.outputs] for recording, times in pairs])
        targets = Table(y, self.channels.y.labels, self.channels.y.is_vector)
        return Dataset(Table(X, self.lags.names(self.channels), False), targets, np.ones(len(X)))

    @cached_property
    def joined(self) -> Array:
        """The recordings' values, end to end."""
        return np.concatenate([recording.values for recording in self.recordings])

    @cached_property
    def joined_times(self) -> Array:
        """Each row's place in `joined`."""
        offsets = np.cumsum([0, *map(len, self.recordings)])
        return np.concatenate([times + offset for times, offset in zip(self.times, offsets, strict=False)])

    @cached_property
    def runs(self) -> list[Array]:
        """The rows, split wherever they do not follow one another in time."""
        is_first = np.concatenate([np.diff(times, prepend=-2) > 1 for times in self.times])
        return np.split(np.arange(len(is_first)), np.flatnonzero(is_first)[1:])
