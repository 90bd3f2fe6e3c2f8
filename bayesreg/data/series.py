"""Recordings of outputs and inputs at regular times."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesreg.data.dates import compact_dates
from bayesreg.data.tables import Array, Table, read_table
from bayesreg.data.typing import TableLike


@dataclass(frozen=True, eq=False)
class Recording:
    """`values` is (times, outputs + inputs), with NaN in the gaps."""

    values: Array
    index: pd.Index

    def __len__(self) -> int:
        return len(self.values)

    def take(self, times: slice) -> "Recording":
        return Recording(self.values[times], self.index[times])


@dataclass(frozen=True, eq=False)
class Channels:
    """How the user named and shaped y and u. The tables hold no rows."""

    y: Table
    u: Table | None

    @property
    def outputs(self) -> int:
        return self.y.values.shape[1]

    @property
    def inputs(self) -> int:
        return 0 if self.u is None else self.u.values.shape[1]

    @property
    def names(self) -> tuple[str, ...]:
        return self.y.names("y") + (() if self.u is None else self.u.names("u"))

    def read_y(self, y: TableLike, name: str = "y") -> Array:
        return _like(self.y, name, y)

    def read_u(self, u: TableLike, times: int | None = None, name: str = "u") -> Array:
        if self.u is None and u is not None:
            raise ValueError(f"the model was fitted without inputs, so it takes no {name}")
        if self.u is not None and u is None:
            raise ValueError(f"the model was fitted with inputs, so it needs {name}")
        return np.empty((times or 0, 0)) if self.u is None else _like(self.u, name, u)

    def read(self, y: TableLike, u: TableLike = None) -> Recording:
        """One recording with these channels."""
        outputs = self.read_y(y)
        inputs = self.read_u(u, len(outputs))
        if len(inputs) != len(outputs):
            raise ValueError(f"y has {len(outputs)} times but u has {len(inputs)}; their lengths must match")
        indexes = [time_index(name, part) for name, part in (("y", y), ("u", u)) if is_indexed(part)]
        if len(indexes) == 2 and not indexes[0].equals(indexes[1]):
            raise ValueError("y and u have different indexes; align them, or pass their values")
        return Recording(np.hstack([outputs, inputs]), indexes[0] if indexes else pd.RangeIndex(len(outputs)))

    def read_each(self, y: TableLike, u: TableLike = None) -> list[Recording]:
        pairs = _paired(y, u)
        recordings = []
        for number, pair in enumerate(pairs):
            try:
                recordings.append(self.read(*pair))
            except ValueError as error:
                raise ValueError(f"recording {number}: " * (len(pairs) > 1) + str(error)) from None
        return recordings


def read_recordings(y: TableLike, u: TableLike = None) -> tuple[Channels, list[Recording]]:
    """A list of arrays, series or frames is several recordings; anything else is one."""

    def header(name: str, source: TableLike) -> Table:
        table = read_table(name, source, allow_missing=True)
        return replace(table, values=table.values[:0])

    first_y, first_u = _paired(y, u)[0]
    channels = Channels(header("y", first_y), None if u is None else header("u", first_u))
    if len(set(channels.names)) < len(channels.names):
        raise ValueError(f"the columns of y and u need different names, but they are {list(channels.names)}")
    return channels, channels.read_each(y, u)


def _paired(y: TableLike, u: TableLike) -> list[tuple[TableLike, TableLike]]:
    def is_several(source: TableLike) -> bool:
        is_list = isinstance(source, list | tuple) and len(source) > 0
        return is_list and all(len(getattr(part, "shape", ())) > 0 for part in source)

    if not is_several(y):
        return [(y, u)]
    if u is not None and not (is_several(u) and len(u) == len(y)):
        raise ValueError(f"y is a list of {len(y)} recordings, so u must be a list of as many")
    return list(zip(y, [None] * len(y) if u is None else u, strict=True))


def _like(header: Table, name: str, source: TableLike) -> Array:
    width = header.values.shape[1]
    is_single = width == 1 and np.shape(source)[1:] in ((), (1,))
    values = read_table(name, source, None if is_single else header.labels, allow_missing=True).values
    if values.shape[1] != width:
        raise ValueError(f"{name} has {values.shape[1]} columns, but the model has {width}")
    return values


def is_indexed(source: TableLike) -> bool:
    return isinstance(source, pd.Series | pd.DataFrame)


def time_index(name: str, source: TableLike) -> pd.Index:
    """The index of a pandas object, which must rise in equal steps. Dates come back with their frequency."""
    index = source.index
    if len(index) and (compact := compact_dates(index)):
        time_index(name, pd.Series(0, compact[0]))
        return index
    is_date = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex)
    if not (is_date or pd.api.types.is_any_real_numeric_dtype(index)):
        raise ValueError(
            f"the index of {name} holds {index.inferred_type} values, not times or numbers; "
            "convert it with pd.to_datetime, or pass the values alone"
        )
    steps = np.diff(index.asi8 if is_date else index.to_numpy(float))
    if not len(steps):
        return index
    usual = np.median(steps)
    # Times that were rounded when they were written down still count as regular.
    is_odd = ~(np.abs(steps - usual) <= 0.02 * usual * (index.dtype.kind == "f")) | (steps <= 0)
    if is_date and not isinstance(index, pd.PeriodIndex) and (steps > 0).all():
        frequency = index.freq or (index.inferred_freq if len(index) > 2 else index[1] - index[0])
        frequency = frequency or _whole_months(index)
        if frequency is not None:
            return type(index)(index, freq=frequency)
        is_odd = np.abs(steps - usual) >= min(0.15 * usual, np.abs(steps - usual).max())
    if is_odd.any():
        at = int(np.argmax(is_odd))
        raise ValueError(
            f"{name} has an irregular time index: it goes from {index[at]} to {index[at + 1]} at row "
            f"{at + 1}. Times must rise in equal steps; sort them, and give each gap a row of missing values "
            "(.asfreq does that)"
        )
    return index


def _whole_months(index: pd.Index) -> pd.DateOffset | None:
    """The step of dates such as the 15th of each month, for which pandas has no name."""
    months = round((index[1] - index[0]) / pd.Timedelta(days=30.44))
    if not months or not isinstance(index, pd.DatetimeIndex):
        return None
    step = pd.DateOffset(months=months)
    return step if (index[:-1] + step == index[1:]).all() else None


def at_times(name: str, source: TableLike, wanted: pd.Index) -> TableLike:
    """The rows at these times. A source whose index is not of such times is left to be taken by position."""
    if not is_indexed(source):
        return source
    index, times = source.index, wanted
    if _is_dated(index) and _is_dated(wanted):
        index, times = (
            part.to_timestamp() if isinstance(part, pd.PeriodIndex) else part for part in (index, wanted)
        )
    elif _is_dated(index):  # there are no dates to match, but these must at least be in order
        time_index(name, source)
        return source
    elif _is_dated(wanted) and (index.name is None or index.name != wanted.name):
        return source
    elif index.name is None or index.name != wanted.name:
        return source.loc[wanted] if len(index) == len(wanted) and wanted.isin(index).all() else source
    if index.has_duplicates:
        raise ValueError(f"{name} has two rows for the time {index[index.duplicated()][0]}")
    if index.dtype.kind == "f" or wanted.dtype.kind == "f":  # times that were rounded when written down
        order, step = index.argsort(), np.diff(wanted)[0] if len(wanted) > 1 else 1e-6 * abs(wanted[0])
        rows = np.append(order, -1)[index[order].get_indexer(times, "nearest", tolerance=0.02 * step)]
    else:
        rows = index.get_indexer(times)
    if (rows < 0).any():
        raise ValueError(
            f"{name} has no row for the time {wanted[np.argmax(rows < 0)]}: its times run from "
            f"{index.min()} to {index.max()}. Rows are matched by their times"
        )
    return source.iloc[rows]


def _is_dated(index: pd.Index) -> bool:
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex) or bool(
        len(index) and compact_dates(index)
    )


def continued(index: pd.Index, steps: int) -> pd.Index:
    """The next times of a regular index."""
    if compact := compact_dates(index):
        dates = continued(time_index("y", pd.Series(0, compact[0])), steps)
        return dates.strftime(compact[1]).astype(int).rename(index.name)
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        if index.freq is None:
            raise ValueError("one time does not tell how far apart the times are; give at least two")
        make = pd.date_range if isinstance(index, pd.DatetimeIndex) else pd.timedelta_range
        return make(index[-1], periods=steps + 1, freq=index.freq, name=index.name)[1:]
    ticks = index.asi8 if isinstance(index, pd.PeriodIndex) else index.to_numpy()
    step = (ticks[-1] - ticks[0]) / (len(ticks) - 1) if len(ticks) > 1 else 1
    ahead = ticks[-1] + np.arange(1, steps + 1) * (step if index.dtype.kind == "f" else int(step))
    if isinstance(index, pd.PeriodIndex):
        return pd.PeriodIndex.from_ordinals(ahead, freq=index.freq, name=index.name)
    return pd.Index(ahead, name=index.name)
