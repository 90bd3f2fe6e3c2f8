"""Times as a model's inputs: the days elapsed, and the cycles of the calendar that the data span."""

from dataclasses import dataclass
from datetime import timezone

import numpy as np
import pandas as pd

from bayesreg.data.dates import Times
from bayesreg.data.tables import Array

# Days in each; the least span, in periods; and its harmonics, of which three fit any week.
_CYCLES = {"year": (365.2425, 0.9, 2), "week": (7.0, 2.0, 3), "day": (1.0, 2.0, 2)}
_TIME_OF_DAY = {"day": (1.0, 0.9, 2)}
_PHASES = {"year": "month", "week": "day_of_week", "day": "hour"}
_ROWS_A_HARMONIC = 30
_MONTHLY = 27.0  # days between dates, from which their weekdays are an accident


@dataclass(frozen=True)
class Calendar:
    """`origin` is in ISO form. It and the cycles are by the clock of the `zone`, if the times had one.

    Each of the `waves` is a name and a period in days, and gives a sine and a cosine.
    """

    origin: str
    waves: tuple[tuple[str, float], ...] = ()
    zone: str | None = None
    order: str | None = None
    is_duration: bool = False

    @classmethod
    def of(cls, times: Times, has_cycles: bool) -> "Calendar":
        tz = times.values.tz
        zone = tz and getattr(tz, "key", getattr(tz, "zone", str(timezone(times.values.max().utcoffset()))))
        clock = _by_the_clock(times, zone).dropna().unique().sort_values()
        days, waves = ((clock - clock[0]) / pd.Timedelta(days=1)).to_numpy(), []
        cycles = _CYCLES
        if times.is_duration:
            cycles = _TIME_OF_DAY if clock[-1] <= pd.Timestamp("1970-01-02") else {}
        for name, (period, least_span, most) in cycles.items() if has_cycles else ():
            if days[-1] >= least_span * period and (name != "week" or np.median(np.diff(days)) < _MONTHLY):
                phases = getattr(clock, _PHASES[name]).nunique()
                # Two hours that alternate may be one hour and summer time.
                count = min(most, phases // 2 * (phases > 2), 1 + len(clock) // _ROWS_A_HARMONIC)
                waves += [(name + f"/{k}" * (k > 1), period / k) for k in range(1, count + 1)]
        return cls(clock[0].isoformat(), tuple(waves), zone, times.order, times.is_duration)

    @property
    def wave_names(self) -> list[str]:
        return [f"{function}({name})" for name, _ in self.waves for function in ("sin", "cos")]

    def days(self, times: Times) -> Array:
        since = _by_the_clock(times, self.zone) - pd.Timestamp(self.origin)
        return (since / pd.Timedelta(days=1)).to_numpy(float)

    def times(self, days: Array) -> Array:
        return (pd.Timestamp(self.origin) + pd.to_timedelta(days, "D")).round("ms").to_numpy()

    def cycles(self, days: Array) -> Array:
        angles = 2 * np.pi * (days[:, None] / [period for _, period in self.waves] % 1)
        return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(days), -1).round(12)


def _by_the_clock(times: Times, zone: str | None) -> pd.DatetimeIndex:
    if times.values.tz and zone:
        return times.values.tz_convert(zone).tz_localize(None)
    return times.values.tz_localize(None) if times.as_written is None else times.as_written
