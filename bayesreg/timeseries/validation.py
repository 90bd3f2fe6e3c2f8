"""Validation forward in time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data.options import check_count, check_instance, check_probability
from bayesreg.data.series import Recording, read_recordings
from bayesreg.data.typing import TableLike
from bayesreg.timeseries import scores
from bayesreg.timeseries.narx import NARX, Backend


def validate(
    narx: NARX,
    y: TableLike,
    u: TableLike = None,
    method: Backend | None = None,
    *,
    folds: int = 4,
    start: float = 0.5,
    steps: int | Sequence[int] = (1,),
    probability: float = 0.9,
    **options: Any,
) -> pd.DataFrame:
    """Fit on the past and score on what follows, with the past growing from fold to fold.

    Parameters
    ----------
    narx : NARX
    folds : int
        Into how many stretches the times after `start` are cut. Each is scored by a fit to all before it.
    start : float
        The share of the times in the first fit. Several recordings count as following one another.
    steps : list of int
        The horizons to score, besides the free run over each stretch.
    **options
        For `NARX.fit`.

    Returns
    -------
    DataFrame
        As `FittedNARX.score`, over all the stretches.
    """
    check_instance("narx", narx, NARX, "NARX(...), not yet fitted")
    check_count("folds", folds)
    check_probability("start", start)
    channels, recordings = read_recordings(y, u)
    total = sum(map(len, recordings))
    cuts = np.unique(np.linspace(start * total, total, folds + 1).round().astype(int))
    scored = []
    for begin, end in pairwise(cuts):
        past = [recording for recording, _ in _until(recordings, begin)]
        fitted = narx.fit_recordings(channels, past, method, **options)
        for recording, offset in _until(recordings, end):
            first = max(begin - offset, 0)
            if first < len(recording) and len(recording) > fitted.lagged.lags.depth:
                scored.append(scores.cases(fitted, [recording], steps, probability, first))
    return scores.table(pd.concat(scored))


def _until(recordings: Sequence[Recording], end: int) -> Iterator[tuple[Recording, int]]:
    """The recordings, cut after `end` times in all, each with the number of times before it."""
    offset = 0
    for recording in recordings:
        if offset < end:
            yield recording.take(slice(end - offset)), offset
        offset += len(recording)
