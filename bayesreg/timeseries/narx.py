"""`NARX`: a regression of a series on its own past and on inputs."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from bayesreg.data.lags import Lagged, Lags, lag_set
from bayesreg.data.options import check_count, check_instance
from bayesreg.data.series import Channels, Recording, read_recordings
from bayesreg.data.tables import Array
from bayesreg.data.typing import LagsLike, NumPyroModel, TableLike
from bayesreg.inference import forms
from bayesreg.inference.committee.method import Committee
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.fitting import fit_dataset, problem_for
from bayesreg.inference.method import Method, Optimizing
from bayesreg.inference.sampling.methods import Sampling
from bayesreg.model.model import Model
from bayesreg.results.fit import Fit
from bayesreg.runtime import devices
from bayesreg.runtime.run import Run
from bayesreg.runtime.typing import DeviceLike
from bayesreg.timeseries.ensemble import Ensemble
from bayesreg.timeseries.fitted import FittedNARX
from bayesreg.timeseries.multistep import fit_multistep
from bayesreg.timeseries.simulator import Simulator

Backend = Method | Committee | Ensemble


@dataclass(frozen=True)
class NARX:
    """y[t] = f(y[t - lags], u[t - lags]) + noise. Without `u_lags` it is an autoregression.

    Parameters
    ----------
    y_lags, u_lags : list of int, int, or a mapping of these by column
        A number n means every lag up to n: from 1 for y, and from 0 for u. A list applies to every column.
    model : Model or NumPyro model, optional
        Its X has the lags of each output in rising order, and then those of each input. With neither a
        model nor a method, an `Ensemble` chooses for itself.
    horizon : int or "simulation", optional
        Fit the errors of runs of this many steps, or of whole records. By default a model of your choice
        is fitted on one-step error, and the `Ensemble` tries several horizons.
    limits : (low, high), optional
        A path beyond these has diverged. By default they lie twice the range of y beyond that range.

    Examples
    --------
    >>> import bayesreg as br
    >>> narx = br.timeseries.NARX([1, 2, 9], model=br.Model(br.Linear())).fit(br.datasets.sunspots())
    >>> narx.forecast(3).to_frame().index.tolist()
    [2009, 2010, 2011]
    """

    y_lags: LagsLike = (1, 2)
    u_lags: LagsLike = ()
    model: NumPyroModel | None = None
    _: KW_ONLY
    horizon: int | str | None = None
    limits: tuple[ArrayLike, ArrayLike] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "y_lags", lag_set("y_lags", self.y_lags, 1))
        object.__setattr__(self, "u_lags", lag_set("u_lags", self.u_lags, 0))
        if self.horizon not in (None, "simulation"):
            check_count('horizon, unless it is "simulation",', self.horizon)
        if self.limits is not None and not (len(self.limits) == 2 and np.all(np.less(*self.limits))):
            raise ValueError(f"limits must be (low, high), not {self.limits!r}")

    def fit(
        self, y: TableLike, u: TableLike = None, method: Backend | None = None, **options: Any
    ) -> FittedNARX:
        """Fit to one recording, or to a list of them. NaN marks a gap; no row spans a gap or a join.

        Parameters
        ----------
        y, u : array, series or data frame, (times,) or (times, columns); or a list of these
        method : any backend, or `Ensemble`, optional
            Multi-step error is no likelihood, so a horizon above one needs an optimising backend.
        **options
            `seed`, `standardize`, `time_budget`, `progress` and `device`, as for `bayesreg.fit`.
        """
        return self.fit_recordings(*read_recordings(y, u), method, **options)

    def fit_recordings(
        self,
        channels: Channels,
        recordings: Sequence[Recording],
        method: Backend | None,
        *,
        seed: int = 0,
        standardize: bool | None = None,
        time_budget: float | None = None,
        progress: bool = True,
        device: DeviceLike | None = None,
    ) -> FittedNARX:
        lags = Lags.of(channels, self.y_lags, self.u_lags)
        if not lags.terms:
            raise ValueError("there are no lags; give y_lags or u_lags")
        lagged, run = Lagged(channels, recordings, lags), Run(seed, time_budget, progress)
        limits = self._limits(channels.outputs)
        horizon: Any = len(lagged.data.X) if self.horizon == "simulation" else self.horizon
        calibration = None
        if isinstance(method, Ensemble) or (
            self.model is None and method is None and standardize is not False
        ):
            if self.model is not None or standardize is False:
                raise ValueError(
                    "an Ensemble chooses its own models and scaling; leave out model and standardize"
                )
            with run.on(_device(device)):
                regression, horizons, calibration = (method or Ensemble()).fit(lagged, horizon, run)
        elif horizon in (None, 1) or not lags.fed_back:
            if isinstance(method, Committee):  # only networks can be simulated
                method = replace(method, kernels=False)
            regression = fit_dataset(
                lagged.data, self._model(method, lagged), method, standardize, device, run
            )
            horizons = np.ones(len(regression.members) or 1, int)
        else:
            regression = self._fit_runs(lagged, horizon, method, standardize, device, run)
            horizons = np.full(len(regression.members) or 1, min(horizon, max(map(len, lagged.runs))))
        regression = replace(regression, seconds=run.elapsed, devices=run.device_names)
        simulator = replace(
            Simulator.of(regression.posterior, lagged, horizons, regression.devices), limits=limits
        )
        return FittedNARX(self, lagged, regression, simulator, calibration)

    def _model(self, method: Backend | None, lagged: Lagged) -> Any:
        """A bypass holds the linear dynamics, which saturating units would only imitate."""
        if self.model is not None or not isinstance(method, Optimizing | Sampling):
            return self.model
        default: Any = method.default_model(len(lagged.lags.terms))
        return replace(default, network=replace(default.network, bypass=True))

    def _limits(self, outputs: int) -> Array | None:
        if self.limits is None:
            return None
        if any(np.size(side) not in (1, outputs) for side in self.limits):
            raise ValueError(f"each of limits must be a number, or one for each of the {outputs} outputs")
        return np.array([np.broadcast_to(side, outputs) for side in self.limits], float)

    def _fit_runs(
        self,
        lagged: Lagged,
        horizon: int,
        method: Any,
        standardize: bool | None,
        device: DeviceLike | None,
        run: Run,
    ) -> Fit:
        method = method or Evidence()
        check_instance("method, for a horizon above one,", method, Optimizing, "Evidence, MAP or Regularized")
        model = self._model(method, lagged)
        check_instance("model, for a horizon above one,", model, Model, "a Model(...)")
        with run.on(_device(device)):
            problem = problem_for(model, method, lagged.data, standardize)
            forms.check_memory(problem)
            return fit_multistep(problem, lagged, horizon, method, run)


def _device(requested: DeviceLike | None) -> tuple[jax.Device, ...]:
    # A scan is many small steps, which a GPU takes no faster.
    return devices.own(devices.choose(requested, False))[:1]
