"""The full posterior over weights and hyperparameters, by Hamiltonian Monte Carlo."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_count, check_instance, check_positive, check_probability
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference import starts
from bayesreg.inference.chains import Kernel, Sampler
from bayesreg.inference.method import Method
from bayesreg.inference.problem import Problem
from bayesreg.inference.results import bounds_touched, estimates
from bayesreg.inference.run import Run
from bayesreg.model.networks import MLP
from bayesreg.posterior.diagnostics import Diagnostics
from bayesreg.posterior.fit import Fit
from bayesreg.posterior.sampled import NetworkDraws, ProgramDraws, SampledPosterior

_DIAGNOSED_ROWS = 256


@dataclass(frozen=True)
class Sampling(Method):
    """Chains start from separate evidence fits and run on all cores.

    These backends also take a NumPyro model ``model(X, y=None)`` with the sites "f" and "y".

    Parameters
    ----------
    chains, warmup, draws : int
        The last two are for each chain. Under a time budget, warm-up takes at most a fifth of it.
    target_accept : float
        The acceptance rate that warm-up tunes the step size for. Raise it if transitions diverge.
    collapse : bool
        Integrate the output layer out where that is exact, and draw it afterwards. The posterior is the same.
    """

    chains: int = 4
    warmup: int = 300
    draws: int = 500
    target_accept: float = 0.75
    collapse: bool = True

    def __post_init__(self) -> None:
        check_count("chains", self.chains)
        check_count("warmup", self.warmup, 0)
        check_count("draws", self.draws)
        check_probability("target_accept", self.target_accept)
        check_instance("collapse", self.collapse, bool, "True or False")

    @abstractmethod
    def _kernel(self) -> tuple[Kernel, float]:
        """The kernel, and its mean trajectory length if it has one."""

    def fit(self, problem: Problem, run: Run) -> Fit:
        sites, stats = self._sample(starts.from_evidence(problem, self.chains, run, self.collapse), run)
        posterior = NetworkDraws(sites, problem.layout, problem.model.noise, problem.scaling)
        hyperparameters = {name: sites[name] for name in sites if name.endswith(("precision", "noise_df"))}
        precision, noise = (
            np.median(posterior.pooled[f"{of}_precision"], axis=0) for of in ("weight", "noise")
        )
        weights = posterior.weights.mean(axis=0)
        if isinstance(problem.model.network, MLP):  # units swap places and signs, so their mean is no network
            weights = posterior.weights[np.argsort(stats["lp"], axis=None)[posterior.size // 2]]
        extremes = [posterior.pooled[f"{of}_precision"].max(axis=0) for of in ("weight", "noise")]
        report = self._report(
            posterior, problem.data, hyperparameters, stats, bounds_touched(problem, *extremes)
        )
        return Fit(**report, **estimates(problem, weights, precision, noise))

    def fit_program(self, program: Callable[..., Any], data: Dataset, run: Run) -> Fit:
        setup = starts.from_program(program, data, self.chains, run)
        sites, stats = self._sample(setup, run)
        latent = tuple(name for name, _ in setup.target.latent)
        posterior = ProgramDraws(sites, program, latent, data)
        # Arrays may be a network's weights, on which chains need not agree; scalars are hyperparameters.
        scalars = {name: sites[name] for name in latent if sites[name][0, 0].size == 1}
        report = self._report(posterior, data, scalars, stats)
        return Fit(**report, model=program, data=data, scaling=Scaling.identity(data))

    def _sample(self, setup: starts.Setup, run: Run) -> tuple[dict[str, Array], dict[str, Array]]:
        kernel, length = self._kernel()
        sampler = Sampler(setup.target, setup.inputs, kernel, self.target_accept, length, run)
        records = sampler.sample(setup.starts, setup.metric, self.warmup, self.draws)
        return records["sites"], records["stats"]

    def _report(
        self,
        posterior: SampledPosterior,
        data: Dataset,
        others: dict[str, Array],
        stats: dict[str, Array],
        note: str = "",
    ) -> dict[str, Any]:
        draws = posterior.draws(posterior.shape, np.random.default_rng(0))
        counted = np.flatnonzero(data.row_weights)
        some = data.take(counted[:: -(-len(counted) // _DIAGNOSED_ROWS)])
        log_likelihood = draws.log_likelihood(some.X, some.y, some.row_weights).sum(axis=-1)
        diagnostics = Diagnostics.of(draws.function(some.X), log_likelihood, others, stats["diverging"])
        problems = diagnostics.problems()
        reason = f"{posterior.shape[0]} chains of {posterior.shape[1]} draws"
        if posterior.shape[1] < self.draws:
            reason += ", cut short by the time budget,"
        reason += f" do not pass: {'; '.join(problems)}. Take more draws" if problems else " agree"
        return {
            "method": self,
            "posterior": posterior,
            "converged": not problems,
            "stop_reason": reason + note,
            "diagnostics": diagnostics,
            "sample_stats": stats,
        }


@dataclass(frozen=True)
class NUTS(Sampling):
    """The no-U-turn sampler, with at most ``2**max_tree_depth`` steps a draw. See `Sampling`."""

    max_tree_depth: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("max_tree_depth", self.max_tree_depth)
        if self.max_tree_depth > 20:
            raise ValueError(f"max_tree_depth must be at most 20, not {self.max_tree_depth}")

    def _kernel(self) -> tuple[Kernel, float]:
        return Kernel("NUTS", self.max_tree_depth), 1.0


@dataclass(frozen=True)
class HMC(Sampling):
    """Hamiltonian Monte Carlo with trajectories of random length. See `Sampling` for the other options.

    Parameters
    ----------
    trajectory_length : float
        The mean length, in deviations of the metric.
    max_steps : int
        The most leapfrog steps in one draw.
    """

    trajectory_length: float = 4.0
    max_steps: int = 512

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("trajectory_length", self.trajectory_length)
        check_count("max_steps", self.max_steps)

    def _kernel(self) -> tuple[Kernel, float]:
        return Kernel("HMC", self.max_steps), float(self.trajectory_length)
