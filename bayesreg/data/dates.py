"""Dates and times, from their own types and from text as people write it."""

from datetime import timezone
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg.data.numbers import MISSING, sample_of

ORDERS = {"day-first": "%d %m", "month-first": "%m %d"}
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%Y %b %d", "%b %Y", "%Y %m", "%m %Y")
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_TIME = r"(?:,? |T)(\d\d?:\d\d.*)$"
_DURATION = r"(\d+ days?,? )?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[AaPp][Mm])?"
_OFFSET = r"(:\d\d(?:\.\d+)?(?: ?[AP]M)?) ?(?:Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?)$"
_RESPELLINGS = {
    r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? ": "",
    r"^(\d\d?)([A-Za-z]{3})(\d{4})": r"\1 \2 \3",
    r"^([A-Za-z]{3})-(\d\d)$": r"1 \1 \2",  # a spreadsheet's month and year
    r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)": r"\1-\2-\3T\4:\5:\6",
    r" [A-FH-Z][A-Z]{1,2}T$": "",  # names of zones are not unique, so the clock is taken as written
}
_LAST_SHORT_YEAR, _NEAR_THE_TURN = 2049, 10  # as spreadsheets read two digits
# These also spell ratios, seasons and section numbers, so one that is no date shows that none is.
_DOUBTFUL = r"\d+:\d+|\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|\d\d?\.\d\d?\.\d\d?"
_FIRST_YEAR, _LAST_YEAR = 1800, 2200
_EPOCH = pd.Timestamp(0)


class Times(NamedTuple):
    """A duration or a time of day counts from 1970. `order` is a key of `ORDERS`, if the text needed one."""

    values: pd.DatetimeIndex
    order: str | None = None
    is_duration: bool = False
    as_written: pd.DatetimeIndex | None = None  # of text with offsets: each one's own clock


def holds_times(cells: pd.Series) -> bool:
    """Whether it has a type for times, or most of its cells read as them."""
    if cells.dtype.kind in "mM" or isinstance(cells.dtype, pd.PeriodDtype):
        return True
    text = _as_text(pd.Series(sample_of(cells) if cells.dtype.kind == "O" else [], dtype=object))
    if not text.str.contains(r"\d").any():
        return False
    if text.str.fullmatch(_DOUBTFUL).mean() > 0.5:
        return any(
            _parsed(_as_text(cells).dropna().drop_duplicates(), order).notna().all() for order in ORDERS
        )
    return any(_parsed(text, order).notna().mean() > 0.5 for order in ORDERS)


def times_in(name: str, cells: pd.Series, order: str | None = None) -> Times:
    """`order` decides only where the cells do not. The index of `cells` has what to call each row."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        return Times(pd.PeriodIndex(cells).to_timestamp())
    if cells.dtype.kind in "mM":
        return Times(
            pd.DatetimeIndex(cells + _EPOCH if cells.dtype.kind == "m" else cells),
            None,
            cells.dtype.kind == "m",
        )
    codes, distinct = pd.factorize(_as_text(cells))
    text = pd.Series(distinct)
    is_dotted = text.str.match(r"\d\d?\. ?\d\d?\.").any()  # nobody puts the month first with dots
    needs_order = text.str.match(r"\d\d?[-/ ]\d\d?[-/ ]").any() and not is_dotted
    readings = {key: _parsed(text, key) for key in (ORDERS if needs_order else ["day-first"])}
    best = max(readings, key=lambda key: (readings[key].count(), key == order))
    found, other = readings[best], next((part for key, part in readings.items() if key != best), None)

    def refuse(is_faulty: pd.Series, reason: str) -> None:
        if is_faulty.any():
            row = cells.index[np.argmax(codes == is_faulty.argmax())]
            raise ValueError(f"{text[is_faulty.argmax()]!r} at row {row}, column {name!r} {reason}")

    refuse(found.isna(), "is not a date or a time" + f", read {best} like the others" * bool(needs_order))
    if other is not None and other.notna().all() and order is None:
        remedy = "write it as 2024-01-31, give --dates on the command line, or convert it with pd.to_datetime"
        refuse(found != other, f"could have the day or the month first; {remedy}")
    if text.str.match(r"\d\d[-/]\d\d[-/]\d\d\b").all() and _may_lead_with_years(text):
        refuse(found.notna(), "could have the year first or last; write it with four digits")
    if (
        found.dt.year.max() - found.dt.year.min() > 100 - _NEAR_THE_TURN
        and not text.str.contains(r"\d{4}").any()
    ):
        refuse(
            found.dt.year == found.dt.year.max(),
            "could be in either century; write the year with four digits",
        )
    values = pd.DatetimeIndex(found).take(codes, fill_value=pd.NaT)
    order = best if other is not None and (found != other).any() else None
    if values.tz is None:
        return Times(values, order, bool(text.str.fullmatch(_DURATION).all()))
    written = _parsed(text.str.replace(_OFFSET, r"\1", regex=True), best).dt.tz_localize(None)
    offset = (written - found.dt.tz_localize(None)).mode()[0]
    as_written = pd.DatetimeIndex(written).take(codes, fill_value=pd.NaT)
    return Times(values.tz_convert(timezone(offset)), order, False, as_written)


def _as_text(cells: pd.Series) -> pd.Series:
    text = cells.astype("string").str.strip()
    return text.mask(text.str.lower().isin(MISSING | {"nat"}))


def _parsed(text: pd.Series, order: str) -> pd.Series:
    """NaT for what is no time. They are in UTC if any has an offset."""
    if text.str.fullmatch(_ISO).all():
        return pd.to_datetime(text, format="ISO8601", errors="coerce")
    if (is_duration := text.str.fullmatch(_DURATION)).mean() > 0.5:
        whole = text.where(is_duration).str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
        if whole.str.contains("[Mm]$").any():
            return pd.to_datetime("1970-01-01 " + whole, format="mixed", errors="coerce")
        return _EPOCH + pd.to_timedelta(whole, errors="coerce")
    for pattern, replacement in _RESPELLINGS.items():
        text = text.str.replace(pattern, replacement, regex=True)
    day_codes, words = pd.factorize(text.str.replace(_TIME, "", regex=True))
    words = pd.Series(words).str.replace(r"[-/., ]+", " ", regex=True).str.strip()
    dates = pd.Series(pd.NaT, words.index, "datetime64[us]")
    named = [pattern.replace("%b", "%B") for pattern in _PLAIN_FORMATS if "%b" in pattern]
    for pattern in (f"{ORDERS[order]} %Y", f"{ORDERS[order]} %y", *_PLAIN_FORMATS, *named):
        if (is_left := dates.isna()).any():
            read = pd.to_datetime(words[is_left], format=pattern, errors="coerce")
            is_late = ("%y" in pattern) & (read.dt.year > _LAST_SHORT_YEAR)
            dates[is_left] = read.mask(is_late, read - pd.DateOffset(years=100))
    dates = dates.where(dates.dt.year.between(_FIRST_YEAR, _LAST_YEAR))
    clocks = text.str.replace(f"^.*?{_TIME}", r"\1", regex=True)
    codes, distinct = pd.factorize(clocks.where(clocks != text, "00:00"))
    since = pd.to_datetime("1970-01-01 " + distinct, format="mixed", utc=True, errors="coerce").tz_localize(
        None
    )
    found = pd.Series(dates.to_numpy()[day_codes] + (since - _EPOCH).to_numpy()[codes], text.index)
    return found.dt.tz_localize("UTC") if distinct.str.extract(_OFFSET)[0].count() else found


def _may_lead_with_years(text: pd.Series) -> bool:
    """As in 24-01-30, 24-01-31, 24-02-01, where the last field changes more than the first."""
    fields = text.str.extract(r"^(\d\d)[-/](\d\d)[-/](\d\d)\b").astype(float)
    is_valid = fields[1].between(1, 12) & fields[2].between(1, 31)
    return bool(is_valid.all() and fields[2].nunique() > fields[0].nunique())


def compact_dates(index: pd.Index) -> tuple[pd.DatetimeIndex, str] | None:
    """The dates that whole numbers such as 20240131 or 202401 stand for, if they all do; and their format."""
    for pattern, unit in (("%Y%m%d", 10**4), ("%Y%m", 10**2)):
        if (
            index.dtype.kind in "iu"
            and _FIRST_YEAR <= index.min() // unit <= index.max() // unit <= _LAST_YEAR
        ):
            dates = pd.to_datetime(index.astype(str), format=pattern, errors="coerce")
            return None if dates.hasnans else (dates, pattern)
    return None
