"""The Gaussian processes of a committee. They err differently from its networks, which are all smooth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference.committee.outliers import FarRows
from bayesreg.inference.kernel import fitting
from bayesreg.model.gaussian_process import Covariance, GaussianProcess, Metric
from bayesreg.posterior.components import NoisyComponents
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

# Below the first, a metric learnt from neighbours overfits. Above the second, a smooth process is slow.
_LEAST_LOCAL_ROWS, _MOST_SMOOTH_ROWS = 150, 250
_ROWS_AN_INPUT = 3  # with fewer, the length scales fit the noise
# A gain counts if it is so many standard errors. A few large gains inflate that error, so a gain also counts
# if it is this share of the squared error, over the root of the rows.
_STANDARD_ERRORS, _PLAIN_GAIN = 1.5, 2.0


@dataclass(frozen=True, eq=False)
class KernelSnapshot:
    metric: Metric
    covariance: Covariance
    held_out: NoisyComponents


@dataclass(frozen=True, eq=False)
class KernelRecipe:
    """`rows` are the committee's, with no weight on the suspects; more than the networks are tried on."""

    model: GaussianProcess
    scaling: Scaling
    rows: Dataset
    steps: int

    @property
    def has_one_solution(self) -> bool:
        return self.model.smooth

    def attempt(self, held_out: Array, run: Run, rng: np.random.Generator) -> KernelSnapshot:
        partial = self.rows.take(np.delete(np.arange(len(self.rows.X)), held_out))
        found = fitting.learnt(self.model, partial, self.scaling, self.steps, run, rng)
        posterior = fitting.posterior_of(*found, partial, self.scaling)
        return KernelSnapshot(*found, posterior.components(self.rows.X[held_out])[0])

    def complete(self, snapshot: KernelSnapshot, data: Dataset, far: FarRows, run: Run) -> Fit:
        """A local process keeps its fold's metric, since several metrics together do better than one."""
        found = snapshot.metric, snapshot.covariance
        if self.has_one_solution and not run.is_out_of_time():
            found = fitting.learnt(self.model, self.rows, self.scaling, self.steps, run, run.rng())
        posterior = fitting.posterior_of(*found, self.rows, self.scaling)
        counts = data.row_weights * far.shares
        if len(unseen := np.flatnonzero(counts * far.suspects)):  # they count towards the mean of y
            missed = data.y[unseen] - posterior.components(data.X[unseen])[0].mean[0].T
            posterior = posterior.shifted(counts[unseen] @ missed / counts.sum())
        return fitting.fit_of(self.model, posterior, data, "a committee member")


def are_worthwhile(without: Array, with_them: Array, row_weights: Array) -> bool:
    """Whether they clearly lower the held-out errors, which are (outputs, rows).

    They cost time at every prediction, and would make a smooth function's estimate ragged.
    """
    before, after = (row_weights * np.sum(errors**2, axis=0) for errors in (without, with_them))
    gains = before - after
    least = min(_STANDARD_ERRORS * gains.std(), _PLAIN_GAIN * before.mean()) / np.sqrt(len(gains))
    return bool(gains.mean() > least)


def kernel_recipes(
    data: Dataset, suspects: Array, models: Sequence[GaussianProcess], pace: float
) -> list[KernelRecipe]:
    """Those of the `models` that suit the size of the table. `pace` multiplies their steps."""
    rows = replace(data, row_weights=data.row_weights * ~suspects).take(slice(fitting.MOST_ROWS))
    count, inputs = rows.X.shape
    # Several outputs would share one metric and one ratio of noise, which may suit none of them.
    if data.y.shape[1] > 1 or inputs > min(fitting.MOST_INPUTS, count / _ROWS_AN_INPUT):
        return []
    scaling, steps = Scaling.standard(rows), int(pace * fitting.steps_for(count))
    return [
        KernelRecipe(model, scaling, rows, steps)
        for model in models
        if (count <= _MOST_SMOOTH_ROWS if model.smooth else count >= _LEAST_LOCAL_ROWS)
    ]
