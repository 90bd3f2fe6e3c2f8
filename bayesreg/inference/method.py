"""What the backends have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_count, check_positive
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference import forms
from bayesreg.inference.general import backends
from bayesreg.inference.own_parts import own_density
from bayesreg.inference.problem import Problem
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.model.layout import Layout
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run
from bayesreg.runtime.typing import PyTree


class Method(ABC):
    """A way of fitting a model."""

    works_in_row_space: ClassVar[bool] = False
    # False for a method whose result is fixed by a cost or by a published algorithm.
    notices_replicates: ClassVar[bool] = True
    uses_hyperprior: ClassVar[bool] = True

    def default_model(self, inputs: int) -> Model:
        return Model()

    def scaling(self, data: Dataset, model: Model) -> Scaling:
        return Scaling.standard(data, centre=getattr(model.network, "intercept", True))

    def suits_gpu(self, rows: int, weights: int) -> bool:
        return forms.suits_gpu(rows, weights)

    def check(self, problem: Problem) -> None:  # noqa: B027
        """Refuse options that do not suit this problem, before anything is compiled."""

    @abstractmethod
    def fit(self, problem: Problem, run: Run) -> Fit: ...

    def check_program(self, problem: ProgramProblem) -> None:
        """The same as `check`, for a NumPyro program. A method that passes it has `fit_program`."""
        raise TypeError(
            f"{type(self).__name__} is a published algorithm for the built-in parts, and cannot honour your "
            f"{own_density(problem.model) if problem.stock else 'NumPyro model'}; use another backend"
        )

    def fit_program(self, problem: ProgramProblem, run: Run) -> Fit:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Optimizing(Method):
    """A backend that finds a mode and puts a Gaussian around it.

    Parameters
    ----------
    max_steps : int
        The most Levenberg-Marquardt steps.
    tolerance : float, optional
        Stop once the log posterior gains less than this for each observation, three rounds running.
        By default linear models and functions run to rounding error; for an MLP see each backend.
    init : Fit or weights, optional
        Where to start: an earlier fit of the same network, or its `weights` or `layers`. For a NumPyro model,
        an earlier fit or a dict of values for some of its sites.
    """

    max_steps: int = 2000
    tolerance: float | None = None
    init: PyTree = field(default=None, compare=False, repr=False)
    _estimating_tolerance: ClassVar[float] = 1e-4

    def __post_init__(self) -> None:
        check_count("max_steps", self.max_steps)
        if self.tolerance is not None:
            check_positive("tolerance", self.tolerance, allow_zero=True)

    def for_estimates(self, model: Model) -> Self:
        """The same method, sparing a network the last of its steps, which hardly change its error."""
        is_open = self.tolerance is None and isinstance(model.network, MLP)
        return replace(self, tolerance=self._estimating_tolerance) if is_open else self

    def check(self, problem: Problem) -> None:
        self._given_weights(problem)

    def check_program(self, problem: ProgramProblem) -> None:
        backends.check(problem, self.init)

    def starting_weights(self, problem: Problem, rng: np.random.Generator, restart: int = 0) -> Array:
        given = self._given_weights(problem)
        if given is not None and not restart:
            return given
        weights = problem.layout.random_weights(rng, problem.X, restart)
        if problem.layout.intercepts:
            weights[-problem.layout.intercepts :] = np.average(problem.y, 1, problem.data.row_weights)
        return weights

    def _given_weights(self, problem: Problem) -> Array | None:
        if self.init is None:
            return None
        source = self.init
        if isinstance(source, Fit):
            source = source.layers or ()
        leaves = jax.tree.leaves(source)
        if isinstance(source, Mapping):
            leaves = _in_order(source, problem.layout)
        weights = np.concatenate([np.zeros(0), *map(np.ravel, leaves)])
        if len(weights) != problem.layout.size or not np.isfinite(weights).all():
            raise ValueError(
                f"init must hold {problem.layout.size} finite weights, but it has {len(weights)} values"
            )
        return weights


def _in_order(named: Mapping[str, PyTree], layout: Layout) -> list[ArrayLike]:
    """Arrays given by name, in the order of the flat weights."""
    given = dict(named)
    if set(given) != {block.name for block in layout.blocks}:  # a Function's parameters may be nested
        given = {
            jax.tree_util.keystr(path, simple=True, separator="."): leaf
            for path, leaf in jax.tree.leaves_with_path(given)
        }
    found, wanted = (
        {name: np.shape(part) for name, part in given.items()},
        {b.name: b.shape for b in layout.blocks},
    )
    if found != wanted:
        raise ValueError(f"init must have the weights {wanted}, but it has {found}")
    return [given[name] for name in wanted]
