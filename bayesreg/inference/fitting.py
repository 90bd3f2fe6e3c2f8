"""`fit`: check the call, scale the data, and hand them to a backend."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import narwhals.stable.v2 as nw
import numpy as np

from bayesreg.curvature.binding import bind
from bayesreg.data.dataset import Dataset
from bayesreg.data.encoding import Encoding
from bayesreg.data.labels import labels_of, named_rows
from bayesreg.data.options import check_instance
from bayesreg.data.scaling import Scaling
from bayesreg.data.screening import screened
from bayesreg.data.tables import DataWarning
from bayesreg.data.typing import TableLike
from bayesreg.inference import forms
from bayesreg.inference.committee.method import Committee
from bayesreg.inference.dependence import allowing_for_groups
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.kernel import fitting as kernel
from bayesreg.inference.method import Method
from bayesreg.inference.own_parts import as_it_stands, has_users_density, own_density
from bayesreg.inference.problem import Problem, with_outputs
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.inference.refitting import fit_problem
from bayesreg.inference.regularized import Regularized
from bayesreg.inference.sampling.methods import NUTS, Sampling
from bayesreg.model.gaussian_process import GaussianProcess
from bayesreg.model.model import Model
from bayesreg.model.networks import Function, Network
from bayesreg.model.noise import ConstantNoise
from bayesreg.posterior.diagnostics import ConvergenceWarning
from bayesreg.posterior.sampled import SampledPosterior
from bayesreg.results.fit import Fit
from bayesreg.runtime import devices
from bayesreg.runtime.run import Run
from bayesreg.runtime.typing import DeviceLike


def fit(
    X: TableLike,
    y: TableLike,
    model: Any = None,
    method: Method | Committee | None = None,
    *,
    seed: int = 0,
    standardize: bool | None = None,
    sample_weight: TableLike = None,
    groups: TableLike = None,
    time_budget: float | None = None,
    progress: bool = True,
    device: DeviceLike | None = None,
) -> Fit:
    """Fit a model to data.

    Parameters
    ----------
    X : array, list or data frame, (rows, inputs) or (rows,); or a dict of arrays, each with rows first
        A data frame may have categories, booleans, dates and missing values.
    y : array, list or data frame, (rows,) or (rows, outputs)
    model : Model, GaussianProcess, NumPyro model or Program, optional
        A NumPyro model of your own, a subclass of a prior or noise, or the horseshoe gets `NUTS` by default.
    method : Evidence, MAP, NUTS, HMC, Regularized or Committee, optional
        With neither model nor method, a `Committee` chooses for itself. With a `Model`, or with
        ``standardize=False``, the default is `Evidence`.
    seed : int
    standardize : bool, optional
        Scale X and y to zero mean and unit deviation first. The default is yes for `MLP` and `Linear`.
        A network without an intercept is scaled but not centred, so that it keeps its origin.
    sample_weight : array, (rows,), optional
        How often each row counts: a weight of 2 is the same as having the row twice.
    groups : array, (rows,), or the name of a column of X, optional
        A label for each row, the same for rows that belong together, such as the measurements of one
        specimen. Error bars, and scores from `assess` and `compare`, are then for a new group.
    time_budget : float, optional
        Seconds after which to return what there is. Compilation cannot be cut short.
    progress : bool
        Show a progress bar if the fit takes more than a few seconds.
    device : "cpu", "gpu", a name such as "gpu:1", a JAX device or a list of them, optional
        By default a GPU is used if there is one and the problem is large enough to gain from it.
        The work is shared among the devices of a list.

    Examples
    --------
    >>> import bayesreg as br
    >>> X, y = br.datasets.motorcycle()
    >>> fit = br.fit(X, y, br.Model(br.MLP(hidden=(8,))), br.Evidence())
    >>> low, high = fit.predict(X).interval(0.9)
    """
    run = Run(seed, time_budget, progress)
    if isinstance(model, Method | Committee):
        raise TypeError(f"model is the backend {model!r}; pass it as method=...")
    if isinstance(method, GaussianProcess):
        raise TypeError("a GaussianProcess is a model; pass it as model=...")
    labels, frame = labels_of(X), nw.from_native(X, eager_only=True, pass_through=True)
    is_program = not isinstance(model, Model | GaussianProcess | None)
    if isinstance(groups, str) and isinstance(X, Mapping) and groups in X:
        X, groups = {name: X[name] for name in X if is_program or name != groups}, X[groups]
    elif isinstance(groups, str) and isinstance(frame, nw.DataFrame) and groups in frame.columns:
        X, groups = X if is_program else frame.drop(groups).to_native(), frame[groups].to_numpy()
    # A user's own function or program, or a request for raw data, gets every number as it was given.
    is_ours = model.network.standardizes if isinstance(model, Model) else not is_program
    learn = Encoding.learn_codes if is_program else partial(Encoding.learn, has_cycles=is_ours)
    data = Dataset.read(X, y, sample_weight, groups, learn)
    if is_ours and standardize is not False:
        data = screened(data, labels)
    return fit_dataset(data, model, method, standardize, device, run, labels)


def fit_dataset(
    data: Dataset,
    model: Any,
    method: Method | Committee | None,
    standardize: bool | None,
    device: DeviceLike | None,
    run: Run,
    labels: Any = None,
) -> Fit:
    """`labels` are what to call the rows in messages."""
    if standardize is not None:
        check_instance("standardize", standardize, bool, "True, False or None")
    if method is not None:
        check_instance("method", method, Method | Committee, "a backend such as Evidence(), MAP() or NUTS()")
    backend, weights, job = _prepared(model, method, data, standardize)
    chosen = devices.choose(device, backend is not None and backend.suits_gpu(len(data.X), weights))
    with run.on(chosen, shares_rows=not isinstance(backend, Sampling)):
        result = job(run)
    if isinstance(result.posterior, SampledPosterior) and not result.converged:
        warnings.warn(result.stop_reason, ConvergenceWarning, stacklevel=3)
    if result.outliers is not None:
        note = f"Set aside as gross outliers in y: {named_rows(result.outliers, labels)}."
        warnings.warn(note, DataWarning, stacklevel=3)
        result = replace(result, notes=(*result.notes, note))
    return replace(result, seconds=run.elapsed, devices=run.device_names)


@jax.enable_x64(True)
def _prepared(
    model: Any, method: Method | Committee | None, data: Dataset, standardize: bool | None
) -> tuple[Method | Committee | None, int, Callable[[Run], Fit]]:
    """The backend, about how many weights it has to fit, and the job of fitting them."""
    inputs = data.X.shape[1]
    if isinstance(method, Committee) or (model is None and method is None and standardize is not False):
        if model is not None or standardize is False:
            raise ValueError(
                "a Committee chooses its own models and scaling; leave out model and standardize"
            )
        committee = method or Committee()
        return committee, 25 * (inputs + 2), partial(committee.fit, data)
    if isinstance(model, GaussianProcess):
        if method is not None or standardize is False:
            raise ValueError("a GaussianProcess has its own way of fitting; leave out method and standardize")
        kernel.check(model, data)
        return None, 0, partial(kernel.fit_alone, model, data)
    if model is None or isinstance(model, Model):
        method = method or (
            NUTS() if model and (has_users_density(model) or model.prior.has_pole) else Evidence()
        )
        problem = _scaled_problem(model or method.default_model(inputs), method, data, standardize)
        return method, problem.layout.size, partial(_fit_problem, method, problem)
    _check_program(model, standardize)
    method, program = method or NUTS(), ProgramProblem.of(model, data)
    method.check_program(program)
    # The general path factors its curvature on the host, so only a sampler gains from a GPU.
    return method, program.size * isinstance(method, Sampling), partial(method.fit_program, program)


def _fit_problem(method: Method, problem: Problem, run: Run) -> Fit:
    problem, notes = allowing_for_groups(problem, method.notices_replicates, run)
    result = fit_problem(method, problem, run)
    return replace(result, notes=(*result.notes, *notes))


def problem_for(model: Model, method: Method, data: Dataset, standardize: bool | None) -> Problem:
    """For a caller that goes on with the closed forms."""
    if (part := own_density(model)) and not isinstance(method, Sampling):
        raise TypeError(f"this needs the built-in parts, and cannot honour your {part}")
    return _scaled_problem(model, method, data, standardize)


def _scaled_problem(model: Model, method: Method, data: Dataset, standardize: bool | None) -> Problem:
    model = as_it_stands(with_outputs(model, data))
    if isinstance(network := model.network, Function):
        _check_function(network, data)
    scaling = Scaling.identity(data)
    if network.standardizes if standardize is None else standardize:
        scaling = method.scaling(data, model)
        if model.noise.support(data.X.shape[1], data.shaped_like_y(data.y).shape) != (-np.inf, np.inf):
            scaling = replace(Scaling.identity(data), x_mean=scaling.x_mean, x_gain=scaling.x_gain)
        scaling = replace(scaling, is_requested=True)
    problem = Problem(model, data, scaling)
    forms.check_memory(forms.best(problem) if method.works_in_row_space else problem)
    model.prior.hyperprior_for(problem.layout)
    if isinstance(model.noise, ConstantNoise):
        model.noise.hyperprior_for(scaling.y_scale)
    if model.prior.is_flat and not isinstance(method, Regularized):
        _check_enough_rows(problem)
    if own_density(model):
        method.check_program(ProgramProblem.of_parts(problem))
    else:
        method.check(problem)
    if isinstance(network, Function):
        _check_rows_are_separate(problem, network)
    return problem


def _check_function(network: Function, data: Dataset) -> None:
    outputs = data.y.shape[1]
    for rows in (len(data.X), 1):
        try:
            shape = network.result_shape(rows, data.X.shape[1])
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
            raise TypeError(
                "the Function's f must be written with jax.numpy: jnp.exp for np.exp or math.exp, and "
                "jnp.where for an if"
            ) from error
        if shape != (rows, outputs) and (outputs > 1 or shape not in ((rows,), () if rows == 1 else None)):
            raise ValueError(
                f"the Function's f returns shape {shape} for X of shape {(rows, data.X.shape[1])}, "
                f"but must return one row of {outputs} for each row of X"
            )


def _check_rows_are_separate(problem: Problem, network: Function) -> None:
    """Rows are run in blocks, and differentiated one at a time, so such a law would be fitted wrongly."""
    rows = np.arange(len(problem.X)) // 2
    values = problem.rows.values(network.start())
    moved = bind(problem.layout, problem.X[rows]).values(network.start())
    if np.isfinite(values).all() and not np.allclose(moved, values[:, rows], 1e-6, 1e-3 * np.ptp(values)):
        raise ValueError(
            "the Function's f gives a row another value when the other rows change, as x - x.mean() or a "
            "cumulative sum would; each row of its result must depend on that row of X alone"
        )


def _check_enough_rows(problem: Problem) -> None:
    size, has_noise = problem.layout.size, problem.model.noise.is_vague
    if problem.count < size + has_noise:
        raise ValueError(
            f"{problem.count:g} values of y cannot determine {size} parameters{' and the noise' * has_noise} "
            "under a flat prior. Give more rows, the noise's std, or a prior such as "
            "priors.Gaussian(hyperprior=1 / std**2)"
        )


def _check_program(model: Any, standardize: bool | None) -> None:
    if isinstance(model, Method | Committee):
        raise TypeError(f"model is the backend {model!r}; pass it as method=...")
    if isinstance(model, Network):
        raise TypeError("model is a network; wrap it, as in Model(network=...)")
    if isinstance(model, type) or not callable(model):
        check_instance("model", model, Model, "a Model(...) or a NumPyro model")
    if standardize:
        raise ValueError("standardize=True needs a Model; a NumPyro model of your own gets the raw data")
