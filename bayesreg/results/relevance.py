"""Which inputs matter."""

import numpy as np
import pandas as pd

from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.posterior.on_device import OnDevice
from bayesreg.posterior.record import FitRecord
from bayesreg.posterior.sampled import SampledPosterior

_ROWS = 256
_NOTICEABLE = 0.05


def table(fit: FitRecord) -> pd.DataFrame:
    """One row for each of the user's columns.

    `relevance` is the root mean square change in the prediction when the input is shuffled, over root two,
    in deviations of y: for a linear model, the size of the standardised coefficient. `low` and `high` are
    its range over the members or chains, and `stability` is the share of them in which it is at least 5%
    of the largest. `ard_std` is the prior deviation of the input's weights under groups="input", as a
    fraction of the largest, averaged over the members that have that grouping.
    """
    effects, shares = _shuffle_effects(fit)
    noticeable = effects > _NOTICEABLE * effects.max(axis=1, keepdims=True)
    ard_std = _ard_std(fit)
    columns = {
        "relevance": shares @ effects,
        "low": effects.min(axis=0),
        "high": effects.max(axis=0),
        "stability": shares @ noticeable,
        "ard_std": [ard_std[at].max() for at in fit.data.columns.values()],
    }
    frame = pd.DataFrame(columns, index=pd.Index(list(fit.data.columns), name="input"))
    return frame.sort_values("relevance", ascending=False)


def _shuffle_effects(fit: FitRecord) -> tuple[Array, Array]:
    """Effects as (members or chains, columns), and each one's share."""
    rng = np.random.default_rng(0)
    data, posterior = fit.data, fit.posterior
    chance = data.row_weights / data.row_weights.sum()
    rows, donors = (data.X[rng.choice(len(chance), _ROWS, p=chance)] for _ in range(2))
    unit = Scaling.standard(data).y_scale[:, None]

    def means(X: Array) -> Array:
        mean = np.concatenate([part.mean for part in OnDevice(posterior, fit.devices).components(X)])
        if isinstance(posterior, SampledPosterior):
            mean = mean.reshape(*posterior.shape, *mean.shape[1:]).mean(axis=1)
        return mean / unit

    base = means(rows)
    changes = []
    for at in data.columns.values():
        shuffled = rows.copy()
        shuffled[:, at] = donors[:, at]
        changes.append(np.mean((means(shuffled) - base) ** 2, axis=(1, 2)))
    shares = np.array(fit.shares) if fit.members else np.full(len(base), 1 / len(base))
    return np.sqrt(np.transpose(changes) / 2), shares


def _ard_std(fit: FitRecord) -> Array:
    found, shares = [], []
    for member, share in zip(fit.members or (fit,), fit.shares or (1.0,), strict=True):
        if member.layout is None or member.weight_precision is None or member.scaling.axes is not None:
            continue
        keys = member.model.prior.partition(member.layout).keys
        alphas = [
            alpha
            for key, alpha in zip(keys, member.weight_precision.values(), strict=True)
            if isinstance(key, int)
        ]
        if alphas:
            std, columns = np.zeros(fit.data.X.shape[1]), member.scaling.columns
            std[slice(None) if columns is None else columns] = member.model.prior.std_for(np.array(alphas))
            std *= member.scaling.x_gain > 0
            found.append(std / max(std.max(), 1e-300))
            shares.append(share)
    return np.average(found, axis=0, weights=shares) if found else np.full(fit.data.X.shape[1], np.nan)
