"""`NUTS` and `HMC`: their options, and the `Fit` that their draws become."""

import hashlib
import os
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_count, check_instance, check_positive, check_probability
from bayesreg.data.tables import Array
from bayesreg.inference.dependence import discounted_for_sampling
from bayesreg.inference.method import Method
from bayesreg.inference.own_parts import own_density
from bayesreg.inference.problem import Problem
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.inference.results import bounds_touched, estimates
from bayesreg.inference.sampling import programs, starts
from bayesreg.inference.sampling.checkpoint import Checkpoint, as_begun
from bayesreg.inference.sampling.placement import Threads, Vectorised
from bayesreg.inference.sampling.report import sample_and_report
from bayesreg.inference.sampling.sampler import Plan, Sampler
from bayesreg.inference.sampling.targets import potential_and_gradient
from bayesreg.inference.sampling.tempering import Ladder
from bayesreg.inference.sampling.transition import Kernel
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP, Function
from bayesreg.posterior.diagnostics import superchain_count
from bayesreg.posterior.sampled import NetworkDraws, SampledPosterior
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run
from bayesreg.runtime.threads import cores

DEFAULT_SECONDS = 300.0
_CPU_CHAINS, _GPU_CHAINS = 4, 256
# Rows x weights x chains: the least that keeps a GPU busy, and the most that fits in a small one's memory.
_GPU_WORK = (1e7, 1e9)
_SECONDS_PER_TERM, _LEAST_TRANSITIONS = 1e-9, 64  # a CPU's cost of a gradient, for each row and weight
_LEAST_STEP_LIMIT = 16  # however tight the budget, since shorter trajectories are little but a random walk
# The default network's weights, which set a gradient's cost; and its least and most units.
_DEFAULT_WEIGHTS, _DEFAULT_UNITS = 1500, (10, 50)
_HOTTEST_ROWS = 0.1  # what all the data count as at the least power: it leaves little but the prior
_MOST_TREE_DEPTH = 20  # a million steps in one draw, which cannot be cut short


@dataclass(frozen=True)
class Sampling(Method):
    """Chains start from separate evidence fits and run on all cores, or together on a GPU.

    Parameters
    ----------
    chains : int, optional
        Four by default, or up to 256 on a GPU if `draws` is not given either.
    warmup : int
        Transitions of each chain that tune the sampler. They take at most a fifth of the time budget.
    draws : int, optional
        For each chain. By default sampling goes on until the diagnostics pass, or `time_budget` ends;
        that is five minutes if none is given.
    target_accept : float
        The acceptance rate that warm-up tunes the step size for. It is raised if transitions diverge.
    collapse : bool
        Integrate the output layer out, and draw it afterwards. The posterior is the same.
    temperatures : int
        Above one, each chain is a ladder of tempered replicas, through which it can cross between modes.
    checkpoint : path, optional
        A folder that the run is saved in as it goes. The same call then resumes from it.
    vectorize : bool, optional
        Run all chains as one program. By default that is done on a GPU, and on several devices.
    row_shards : int, optional
        Among how many devices each chain's rows are split. By default, those that the chains leave idle.
    """

    chains: int | None = None
    warmup: int = 300
    draws: int | None = None
    target_accept: float = 0.75
    collapse: bool = True
    _: KW_ONLY
    temperatures: int = 1
    checkpoint: str | os.PathLike[str] | None = None
    vectorize: bool | None = None
    row_shards: int | None = None

    def __post_init__(self) -> None:
        for name in ("chains", "draws", "row_shards"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        check_count("warmup", self.warmup, 0)
        check_count("temperatures", self.temperatures)
        check_probability("target_accept", self.target_accept)
        check_instance("collapse", self.collapse, bool, "True or False")
        check_instance("vectorize", self.vectorize, bool | None, "True, False or None")
        check_instance("checkpoint", self.checkpoint, str | os.PathLike | None, "the path of a folder")
        if self.checkpoint is not None and Path(self.checkpoint).is_file():
            raise ValueError(f"checkpoint must be a folder, but {self.checkpoint} is a file")

    @abstractmethod
    def _kernel(self) -> tuple[Kernel, float | None]:
        """The kernel, and its mean trajectory length if that is not to be tuned."""

    def default_model(self, inputs: int) -> Model:
        """Wide, since chains do not cross between the modes of a narrow network."""
        return Model(MLP((int(np.clip(_DEFAULT_WEIGHTS // (inputs + 2), *_DEFAULT_UNITS)),)))

    def suits_gpu(self, rows: int, weights: int) -> bool:
        return rows * weights * self._chains(rows * weights, on_gpu=True) >= _GPU_WORK[0]

    def _chains(self, work: int, on_gpu: bool) -> int:
        if self.chains or self.draws or not on_gpu:
            return self.chains or _CPU_CHAINS
        return int(np.clip(2 ** np.floor(np.log2(_GPU_WORK[1] / work)), _CPU_CHAINS, _GPU_CHAINS))

    def plan(self, data: Dataset, weights: int, run: Run) -> tuple[Plan, Threads | Vectorised, Run]:
        """What to run, where, and under what budget. Options that do not fit together are refused."""
        if self.draws is None and run.budget == np.inf:
            run = run.until(DEFAULT_SECONDS)
        on_gpu = run.devices[0].platform != "cpu"
        chains, (kernel, length) = self._chains(len(data.X) * weights, on_gpu), self._kernel()
        is_sharded = len(run.devices) > 1 or (self.row_shards or 1) > 1
        if self.vectorize is False and is_sharded:
            raise ValueError("several devices need vectorised chains; leave out vectorize=False")
        if not (on_gpu or is_sharded) and run.budget < np.inf:
            # A trajectory cannot be cut short, so on large data it must be short enough to keep the budget.
            step_seconds = _SECONDS_PER_TERM * len(data.X) * weights * chains * self.temperatures / cores()
            kernel = kernel.within(max(run.budget / (_LEAST_TRANSITIONS * step_seconds), _LEAST_STEP_LIMIT))
        least = _HOTTEST_ROWS / max(data.row_weights.sum(), 1)
        ladder = Ladder(self.temperatures, least) if self.temperatures > 1 else None
        plan = Plan(chains, self.warmup, self.draws, kernel, self.target_accept, length, ladder)
        if self.vectorize or (self.vectorize is None and (on_gpu or is_sharded)):
            return plan, Vectorised.over(run.devices, chains, self.row_shards), run
        return plan, Threads(run), run

    def fit(self, problem: Problem, run: Run) -> Fit:
        problem = discounted_for_sampling(as_begun(problem, self.checkpoint), run)
        if own_density(problem.model):
            return self.fit_program(ProgramProblem.of_parts(problem, for_sampling=True), run)
        plan, place, run = self.plan(problem.data, problem.layout.size, run)
        setup = starts.from_evidence(problem, superchain_count(plan.chains), run, self.collapse)
        sampler = Sampler(setup, plan, place, run, self._checkpoint(setup, problem.data, plan, run))

        def posterior_of(sites: dict[str, Array]) -> tuple[SampledPosterior, list[str]]:
            return NetworkDraws(
                sites, problem.layout, problem.program.additive_noise, problem.scaling
            ), _judged(problem, sites)

        report = sample_and_report(sampler, problem.data, posterior_of)
        return Fit(method=self, **report | _estimates(problem, report))

    def check_program(self, problem: ProgramProblem) -> None:
        pass

    def fit_program(self, problem: ProgramProblem, run: Run) -> Fit:
        plan, place, run = self.plan(problem.data, problem.size, run)
        setup = programs.setup_for(problem, superchain_count(plan.chains), run)
        sampler = Sampler(setup, plan, place, run, self._checkpoint(setup, problem.data, plan, run))
        # Arrays may be a network's weights, on which chains need not agree; scalars are hyperparameters.
        scalars = [site.name for site in problem.bound.latent if site.size == 1]

        def posterior_of(sites: dict[str, Array]) -> tuple[SampledPosterior, list[str]]:
            return problem.posterior(sites), _judged(problem.stock, sites) if problem.stock else scalars

        report = sample_and_report(sampler, problem.data, posterior_of)
        report["notes"] += problem.notes
        return Fit(
            method=self,
            **report,
            **problem.fit_fields(_typical(problem.stock, report) if problem.stock else {}),
        )

    def _checkpoint(self, setup: starts.Setup, data: Dataset, plan: Plan, run: Run) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        # A model may be any code, so it is told by its density at one point.
        probe = np.random.default_rng(0).uniform(-0.5, 0.5, setup.target.size)
        density = np.nan_to_num(potential_and_gradient(setup.target, setup.inputs, probe)[0])
        identity = {
            "data": hashlib.sha256(np.column_stack([data.X, data.y, data.row_weights]).tobytes()).hexdigest(),
            "model": f"{setup.target.latent} {setup.noise}",
            "model's density": float(density),
            "seed": int(run.seed),
            "sampler": f"{plan.kernel.algorithm} {plan.chains} {plan.warmup} {self.temperatures}",
        }
        return Checkpoint(self.checkpoint, identity)


def _judged(problem: Problem, sites: dict[str, Array]) -> list[str]:
    """The sites of a `Model` on which chains must agree."""
    names = [name for name in sites if name.endswith(("precision", "noise_df", "dispersion", "zero_share"))]
    return names + ["weights"] * ("weights" in sites and isinstance(problem.model.network, Function))


def _typical(problem: Problem, report: dict[str, Any]) -> dict[str, Array]:
    """The mean weights, and the median precisions."""
    sites = report["posterior"].pooled
    typical = {name: np.median(draws, axis=0) for name, draws in sites.items() if name.endswith("precision")}
    # Units swap places and signs, so their mean is no network.
    middle = np.argsort(report["sample_stats"]["lp"], axis=None)[report["posterior"].size // 2]
    for name in sites.keys() & {"weights", "intercept"}:
        typical[name] = (
            sites[name][middle] if isinstance(problem.model.network, MLP) else sites[name].mean(axis=0)
        )
    return typical


def _estimates(problem: Problem, report: dict[str, Any]) -> dict[str, Any]:
    """The weights and precisions of a `Fit`."""
    typical, names = _typical(problem, report), ("weight_precision", "noise_precision")
    reason = report["stop_reason"] + bounds_touched(problem, *map(report["posterior"].pooled.get, names))
    return {
        "stop_reason": reason,
        **estimates(problem, problem.layout.from_sites(typical), *(typical[name] for name in names)),
    }


@dataclass(frozen=True)
class NUTS(Sampling):
    """The no-U-turn sampler, with at most ``2**max_tree_depth`` steps a draw. See `Sampling`."""

    max_tree_depth: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("max_tree_depth", self.max_tree_depth)
        if self.max_tree_depth > _MOST_TREE_DEPTH:
            raise ValueError(f"max_tree_depth must be at most {_MOST_TREE_DEPTH}, not {self.max_tree_depth}")

    def _kernel(self) -> tuple[Kernel, float | None]:
        return Kernel("NUTS", self.max_tree_depth), 1.0


@dataclass(frozen=True)
class HMC(Sampling):
    """Hamiltonian Monte Carlo with trajectories of random length. See `Sampling` for the other options.

    Parameters
    ----------
    trajectory_length : float, optional
        The mean length, in deviations of the metric. By default warm-up sets it between 1.5 and 4.
    max_steps : int
        The most leapfrog steps in one draw.
    """

    trajectory_length: float | None = None
    max_steps: int = 512

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trajectory_length is not None:
            check_positive("trajectory_length", self.trajectory_length)
        check_count("max_steps", self.max_steps)

    def _kernel(self) -> tuple[Kernel, float | None]:
        return Kernel("HMC", self.max_steps), self.trajectory_length and float(self.trajectory_length)
