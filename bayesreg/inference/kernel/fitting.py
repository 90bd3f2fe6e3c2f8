"""From data to a process's posterior, with error bars sized by its leave-one-out errors."""

from dataclasses import replace

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference.kernel.learning import by_evidence, by_leave_one_out
from bayesreg.inference.kernel.parameters import Parametrization
from bayesreg.inference.results import by_given_row
from bayesreg.model.families import STUDENT
from bayesreg.model.gaussian_process import Covariance, GaussianProcess, Metric
from bayesreg.posterior.kernel import LEVEL_NEIGHBORS, KernelPosterior
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

MOST_INPUTS = 120  # the metric has their square
MOST_ROWS = 50_000  # each prediction searches them all
_MOST_SMOOTH_ROWS = 2000  # each step factors a matrix of them
_LEAST_ROWS = 5
_LEAST_DF = 4.0
# The choices: the function's share of the kriging variance, the neighbours' share of a level, and the tails.
_FUNCTION_SHARES, _LOCAL_SHARES, _DFS = (
    (0.1, 0.4, 0.8, 0.98),
    (0.0, 0.5, 0.8, 0.95, 0.995),
    (_LEAST_DF, 8.0, 30.0),
)
_COST_OF_FUNCTION = 3.0  # nats; where the errors cannot tell, fine variation counts as noise
_PARAMETERS_AN_INPUT, _MOST_FITTED = 6, 0.125  # about what the priors leave free; the second is for each row
_SCALE_STEPS = 10  # of expectation-maximisation
_JUDGED_ROWS = 3000  # enough to choose among those


def steps_for(rows: int) -> int:
    """More rows can determine more of the metric."""
    return int(np.clip(6 * np.sqrt(rows), 60, 600))


def learnt(
    model: GaussianProcess, data: Dataset, scaling: Scaling, steps: int, run: Run, rng: np.random.Generator
) -> tuple[Metric, Covariance]:
    data = data.take(data.row_weights > 0)
    space, y = Parametrization(model, scaling.inputs(data.X)), scaling.targets(data.y)
    if model.smooth:
        vector = by_evidence(space, y, data.row_weights, run)
    else:
        vector = by_leave_one_out(space, y, data.row_weights, steps, run, rng)
    return space.metric(vector), space.covariance(vector)


def posterior_of(metric: Metric, covariance: Covariance, data: Dataset, scaling: Scaling) -> KernelPosterior:
    data = data.take(data.row_weights > 0)
    points, y = metric(scaling.inputs(data.X)), scaling.targets(data.y)
    noise = float(covariance.noise_at(np.ones(1))[0])
    posterior = KernelPosterior(
        scaling, metric, covariance, points, y, data.row_weights, np.ones_like(y), 1.0, noise
    )
    if covariance.is_smooth:  # the evidence has set the level, from the rows that the length scales leave
        return replace(posterior, level_df=max(len(y) - len(metric.knots) - 2, _LEAST_DF))
    return _sized_by_errors(posterior)


def _sized_by_errors(posterior: KernelPosterior) -> KernelPosterior:
    """With the error bars under which the training rows' leave-one-out errors are likeliest."""
    kriging, counts = posterior.left_out(), posterior.row_weights
    errors = (posterior.targets - posterior.mean_of(kriging).T) ** 2 + 1e-24
    choices = []
    for function_share in _FUNCTION_SHARES:
        noise = posterior.noise_variance + (1 - function_share) * float(kriging.variance.mean())
        variance = (function_share * kriging.variance + noise / counts)[:, None]
        squares = errors / variance
        for local_share in _LOCAL_SHARES:
            levels = local_share * squares + (1 - local_share) * squares.mean(axis=0)
            expected = (
                levels[kriging.rows[:_JUDGED_ROWS, :LEVEL_NEIGHBORS]].mean(axis=1) * variance[:_JUDGED_ROWS]
            )
            log_density, df, factor = _likeliest_tails(errors[:_JUDGED_ROWS], expected)
            sized = replace(posterior, function_share=function_share, noise_variance=noise, level_df=df)
            score = log_density - _COST_OF_FUNCTION * function_share
            choices.append((score, replace(sized, levels=factor * levels)))
    best, rows = max(choices, key=lambda choice: choice[0])[1], len(counts)
    # The metric was fitted to these errors, so they are too small, by Akaike's final prediction error.
    fitted = min(_PARAMETERS_AN_INPUT * posterior.points.shape[1], _MOST_FITTED * rows)
    return replace(best, levels=best.levels * (rows + fitted) / (rows - fitted))


def _likeliest_tails(squares: Array, expected: Array) -> tuple[float, float, float]:
    """The log density under Student's t, its degrees of freedom, and a factor on the `expected` squares."""
    ratios, choices = squares / expected, []
    for df in _DFS:
        factor = float(ratios.mean())
        for _ in range(_SCALE_STEPS):
            factor = float(np.mean((df + 1) * ratios / (df + ratios / factor)))
        log_density = STUDENT.log_pdf(np.sqrt(ratios / factor), df) - np.log(factor * expected) / 2
        choices.append((float(log_density.sum()), df, factor))
    return max(choices)


def fit_of(model: GaussianProcess, posterior: KernelPosterior, data: Dataset, reason: str) -> Fit:
    return Fit(
        model=model,
        method=model,
        data=data,
        scaling=posterior.scaling,
        posterior=posterior,
        converged=True,
        stop_reason=reason,
    )


def check(model: GaussianProcess, data: Dataset) -> None:
    rows, most = np.count_nonzero(data.row_weights), _MOST_SMOOTH_ROWS if model.smooth else MOST_ROWS
    if data.groups is not None or data.y.shape[1] > 1:
        raise ValueError("a GaussianProcess takes no groups, and one output; use the default fit, or a Model")
    if not _LEAST_ROWS <= len(data.distinct().X) <= most or data.X.shape[1] > MOST_INPUTS:
        raise ValueError(
            f"a {model.describe()} takes from {_LEAST_ROWS} to {most:,} distinct rows and up to "
            f"{MOST_INPUTS} inputs, but X is {rows:,} by {data.X.shape[1]}; use the default fit"
        )


def fit_alone(model: GaussianProcess, data: Dataset, run: Run) -> Fit:
    """Identical rows are merged, so that a copied row cannot vouch for its twin."""
    rows, scaling = data.distinct(), Scaling.standard(data)
    rows = rows.take(run.rng(1).permutation(len(rows.X)))
    found = learnt(model, rows, scaling, steps_for(len(rows.X)), run, run.rng(0))
    posterior = posterior_of(*found, rows, scaling)
    density = posterior.components_of([posterior.left_out()])[0].log_density(rows.y.T)[0, 0]
    fit = fit_of(model, posterior, data, "learnt its metric")
    fit = replace(fit, held_out_density=by_given_row(data, rows, density))
    return replace(fit, converged=False, stop_reason="the time budget ended") if run.is_out_of_time() else fit
