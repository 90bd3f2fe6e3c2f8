"""The exact log evidence, by tempering, as a check on the Laplace approximation to it."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.data.options import check_count, check_instance, check_positive
from bayesreg.data.tables import Array
from bayesreg.inference.refitting import problem_of, working_on
from bayesreg.inference.sampling import starts, tempering
from bayesreg.inference.sampling.methods import HMC
from bayesreg.inference.sampling.sampler import Records, Sampler
from bayesreg.model.noise import MIN_DF
from bayesreg.posterior.diagnostics import MOST_R_HAT, r_hat_and_ess
from bayesreg.posterior.gaussian import GaussianPosterior
from bayesreg.results.fit import Fit

_LADDERS, _BATCHES, _LEAST_SWAP_RATE = 4, 4, 0.05


@dataclass(frozen=True)
class ExactEvidence:
    """ln p(y | alpha, beta) in y's units, at a fit's own hyperparameters.

    Attributes
    ----------
    log_evidence, standard_error : float
        The estimate over all the modes, and its Monte Carlo error.
    laplace : float
        The fit's `log_evidence` plus its `log_symmetry`, which is the same quantity approximated.
    converged : bool
        Whether independent ladders agreed at every temperature, and all neighbours swapped.
    """

    log_evidence: float
    standard_error: float
    laplace: float
    converged: bool


def exact_evidence(
    fit: Fit,
    *,
    tolerance: float = 0.2,
    temperatures: int | None = None,
    time_budget: float | None = None,
    seed: int = 0,
    progress: bool = True,
) -> ExactEvidence:
    """Estimate the evidence by parallel tempering from the posterior to the prior.

    Parameters
    ----------
    fit : Fit
        From `Evidence`. Of several restarts the leading one is checked.
    tolerance : float
        Sampling goes on until the standard error is below this, or `time_budget` (five minutes) ends.
    temperatures : int, optional
        By default they grow with the root of the effective parameters.
    """
    check_instance("fit", fit, Fit, "the result of bayesreg.fit")
    check_positive("tolerance", tolerance)
    if fit.log_evidence is None or fit.log_symmetry is None or fit.effective_parameters is None:
        raise ValueError("fit has no log evidence to check; fit the model with method=Evidence()")
    if fit.model.prior.is_flat:
        raise ValueError(
            "a flat prior has no exact evidence; give the Model a prior such as priors.Gaussian()"
        )
    if temperatures is None:
        temperatures = round(12 + 4.5 * np.sqrt(fit.effective_parameters))
    check_count("temperatures", temperatures, 3)
    problem = problem_of(fit)
    with working_on(fit, seed, time_budget, progress) as run:
        plan, place, run = HMC(_LADDERS, warmup=200).plan(fit.data, problem.layout.size, run)
        setup = starts.from_evidence(problem, _LADDERS, run, collapse=True, held=_hyperparameters(fit))
        sampler = Sampler(setup, replace(plan, ladder=tempering.Ladder(temperatures, 0.0)), place, run, None)

        def estimate(records: Records) -> ExactEvidence:
            powers, values = sampler.state.rungs.power, records["log_likelihood"]
            batches = [tempering.log_evidence(powers, part) for part in np.array_split(values, _BATCHES, 1)]
            # Whole ladders show slow drifts, and batches give a steadier figure where there are none.
            errors = [np.std(v, ddof=1) / np.sqrt(np.size(v)) for v in (batches, np.mean(batches, axis=0))]
            is_connected = records["swap_rate"].mean(axis=(0, 1)).min() >= _LEAST_SWAP_RATE
            return ExactEvidence(
                float(tempering.log_evidence(powers, np.vstack(values))) + problem.log_jacobian,
                float(max(errors)),
                laplace,
                bool(is_connected and r_hat_and_ess(values)[0].max() <= MOST_R_HAT),
            )

        def are_enough(records: Records) -> bool:
            result = estimate(records)
            return result.converged and result.standard_error <= tolerance

        laplace = fit.log_evidence + fit.log_symmetry
        return estimate(sampler.sample(are_enough))


def _hyperparameters(fit: Fit) -> dict[str, Array]:
    posterior = (fit.members or [fit])[0].posterior
    assert isinstance(posterior, GaussianPosterior)
    held = {"weight_precision": posterior.weight_precision}
    if posterior.noise_field is None:
        held["noise_precision"] = posterior.noise_precision
    else:
        held["noise_weight_precision"] = posterior.noise_field.weight_precision
    if posterior.df is not None and fit.model.additive_noise.learns_df:
        held["noise_excess_df"] = np.maximum(posterior.df[:, 0] - MIN_DF, 1e-9)
    return held
