"""Choosing the lags of a series and of its inputs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayesreg.data.lags import Lagged, Lags, lag_set
from bayesreg.data.series import read_recordings
from bayesreg.data.typing import LagsLike, TableLike
from bayesreg.model.model import Model
from bayesreg.selection.inputs import Selection, select

if TYPE_CHECKING:  # it loads scikit-learn
    from bayesreg.smoothers.base import Smoother


@dataclass(frozen=True, eq=False, repr=False)
class LagSelection(Selection):
    """A `Selection` with `lags` of y and `u_lags`, as `NARX` takes them: lists, or for several columns a
    mapping of lists by name."""

    lags: list[int] | dict[str, list[int]]
    u_lags: list[int] | dict[str, list[int]]


def select_lags(
    y: TableLike,
    max_lag: LagsLike = 12,
    model: "Model | Smoother | None" = None,
    *,
    u: TableLike = None,
    max_u_lag: LagsLike | None = None,
    validation: TableLike = None,
    **options: Any,
) -> LagSelection:
    """Choose the lags that help to predict y one step ahead. All sets are compared on the same times.

    Parameters
    ----------
    y, u : as for `NARX.fit`
    max_lag, max_u_lag : int, or a list of the candidates
        `max_u_lag` is by default the greatest candidate of y. Lags of y are tried first, in rising order.
    model : Model or smoother, optional
    validation : float, y or (y, u), optional
        A share of the last times, or another recording.
    **options
        `search` and the others of `selection.select_inputs`.

    Examples
    --------
    >>> import bayesreg as br
    >>> br.timeseries.select_lags(br.datasets.henon(300), max_lag=4, search="delta").lags
    [1, 2]
    """
    channels, recordings = read_recordings(y, u)
    y_lags = lag_set("max_lag", max_lag, 1)
    if max_u_lag is None:
        max_u_lag = max(y_lags, default=0) if channels.inputs and isinstance(y_lags, tuple) else ()
    lags = Lags.of(channels, y_lags, lag_set("max_u_lag", max_u_lag, 0))
    if not lags.terms:
        raise ValueError("there are no lags to choose from; raise max_lag")
    data = Lagged(channels, recordings, lags).data
    if validation is not None and not isinstance(validation, float | int):
        held_out = validation if channels.inputs else (validation, None)
        if not (isinstance(held_out, tuple) and len(held_out) == 2):
            raise TypeError("with inputs, validation must be a pair (y, u) or a share such as 0.3")
        validation = Lagged(channels, channels.read_each(*held_out), lags).data
    by_channel = [
        [column for column, term in enumerate(lags.terms) if term[0] == channel]
        for channel in range(len(channels.names))
    ]
    found = select(data, by_channel, model, validation, **options)
    chosen = {
        name: [lags.terms[column][1] for column in columns if column in found.columns]
        for name, columns in zip(channels.names, by_channel, strict=True)
    }

    def of(names: tuple[str, ...]) -> list[int] | dict[str, list[int]]:
        return {name: chosen[name] for name in names} if len(names) > 1 else chosen[names[0]] if names else []

    outputs, inputs = channels.names[: channels.outputs], channels.names[channels.outputs :]
    return LagSelection(**vars(found), lags=of(outputs), u_lags=of(inputs))
