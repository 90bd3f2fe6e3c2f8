"""Estimates of the squared error on new rows that need no refitting."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.assess.resampling import Folds, cross_validate, validation_error
from bayesreg.data.options import check_instance
from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats, Pair, TableLike
from bayesreg.inference.cost import Cost
from bayesreg.inference.jackknife import leave_groups_out
from bayesreg.inference.refitting import problem_of, working_on
from bayesreg.inference.regularized import Regularized
from bayesreg.model import noise
from bayesreg.posterior.gaussian import GaussianPosterior
from bayesreg.results.fit import Fit

ALGEBRAIC = ("loo", "luloo", "gcv", "adjusted", "fpe", "gpe", "fper", "aic", "cp", "bic")
_NOTHING_LEFT = 1e-7


@dataclass(frozen=True, eq=False)
class Solution:
    """Free weights at a minimum of a cost."""

    cost: Cost
    weights: Array

    @classmethod
    def of(cls, fit: Fit) -> "Solution":
        """The cost that an optimising backend's fit minimises. Use it inside `working_on`."""
        check_solution(fit)
        assert fit.strength is not None and fit.weight_vector is not None
        problem = problem_of(fit) if fit.held_out is None else problem_of(fit).without_rows(fit.held_out)
        strengths = np.array(list(fit.strength.values()))
        if isinstance(fit.method, Regularized):
            cost = replace(fit.method.cost(problem), strengths=strengths)
        else:
            beta = np.reshape(fit.noise_precision, (-1, 1))
            cost = Cost(problem, strengths, emphasis=beta / np.exp(np.log(beta).mean()))
        return cls(cost, fit.weight_vector[cost.free])

    @cached_property
    def estimates(self) -> dict[str, float]:
        problem = self.cost.problem
        root, leverage, size, first, second = self._influence()
        squares = (self.cost.residual(self.weights) * problem.scaling.y_scale[:, None]) ** 2
        counts, total = problem.data.row_weights, problem.count
        left = (1 - leverage * np.minimum(counts, 1))[:, counts > 0]

        def mean(factor: Floats) -> float:
            return float(np.sum(squares[:, counts > 0] * factor @ counts[counts > 0])) / total

        def over(above: float, below: float) -> float:
            return training * above / below if below > _NOTHING_LEFT * total else np.inf

        training, has_room = mean(1.0), left.min() > _NOTHING_LEFT
        variance, gpe = over(total, total - first), over(total + first, total - first)
        loo, luloo = (mean(left**-2), mean(2 / left - 1)) if has_room else (np.inf, np.inf)
        if problem.data.groups is not None:
            loo = luloo = self._without_each_group(root)
        return {
            "training": training,
            "loo": loo,
            "luloo": luloo,
            "gcv": variance * total / (total - first) if variance < np.inf else np.inf,
            "adjusted": over(total, total - 2 * first),
            "fpe": over(total + size, total - size),
            "gpe": gpe,
            "fper": over(total + second, total - 2 * first + second) if variance < np.inf else np.inf,
            "aic": gpe,
            "cp": gpe,
            "bic": over(total + (np.log(total) - 1) * first, total - first),
            "noise_variance": variance,
            "weights": float(size),
            "p1": first,
            "p2": second,
        }

    def _without_each_group(self, root: Array) -> float:
        cost, problem = self.cost, self.cost.problem
        precision = 2 * cost.emphasis * problem.data.row_weights / problem.count
        score = precision * cost.residual(self.weights)
        residual = leave_groups_out(problem, cost.whole(self.weights), root, precision, score).residual
        return float(np.average((residual.T * problem.scaling.y_scale) ** 2, 0, problem.data.counts).mean())

    def _influence(self) -> tuple[Array, Array, int, float, float]:
        """The inverse curvature's root, the leverages, and three counts of weights: live, P1 and P2."""
        cost, problem, live = self.cost, self.cost.problem, self.cost.live(self.weights)
        data = cost.data_curvature(self.weights)[live][:, live]
        loss = cost.loss_curvature(self.weights)[live][:, live] if any(cost.smoothing) else data
        root = _inverse_root(loss + np.diag(cost.penalty.ridge[live]))
        whole, at = np.zeros((problem.layout.size,) * 2), cost.free[live]
        whole[np.ix_(at, at)] = root
        leverage = problem.rows.variances(cost.whole(self.weights), whole) * cost.emphasis * 2 / problem.count
        if problem.model.prior.is_sparse and not any(cost.smoothing):
            return whole, leverage, len(at), float(len(at)), float(len(at))
        shrinkage = root @ data @ root.T
        return whole, leverage, len(at), float(np.trace(shrinkage)), float(np.sum(shrinkage**2))


def _inverse_root(matrix: Array) -> Array:
    """A lower triangular R whose R' R is the inverse, leaving out directions that nothing determines."""
    if not len(matrix):
        return matrix
    unit = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    values, vectors = np.linalg.eigh(matrix / np.outer(unit, unit))
    seen = values > 1e-14 * max(values[-1], 1)
    root = (vectors * np.where(seen, 1 / np.sqrt(np.where(seen, values, 1)), 0)).T / unit
    return np.flip(np.linalg.qr(root[:, ::-1], "r"))


def check_solution(fit: Fit) -> None:
    check_instance("fit", fit, Fit, "the result of bayesreg.fit")
    if not isinstance(fit.posterior, GaussianPosterior) or not isinstance(fit.model.noise, noise.Gaussian):
        raise ValueError(
            "this needs one network with noise.Gaussian(), fitted by Regularized, Evidence or MAP; of "
            "restarts, pass fit.members[0]. For other fits use assess.cross_validate or assess.loo"
        )


def generalization(
    fit: Fit, *, validation: Pair | None = None, folds: Folds | None = None, groups: TableLike = None
) -> dict[str, float]:
    """Estimates of the mean squared error on new rows, in y's units squared.

    Parameters
    ----------
    fit : Fit
        One network with Gaussian noise, from `Regularized`, `Evidence` or `MAP`.
    validation : (X, y), optional
        Adds "validation".
    folds : optional
        Adds "kfold"; see `cross_validate`.
    groups : array, optional
        A label for each training row; by default the fit's own groups. "loo", "luloo" and "kfold" then leave
        out whole groups. The others allow for groups only if they were given to `fit`.

    Returns
    -------
    dict
        "loo" (exact for a linear model, linearised for a network), "luloo", "gcv", "adjusted", "fpe", "gpe",
        "fper", "aic", "cp" and "bic"; each is infinite if it has no degrees of freedom left. Also "training"
        (S), "noise_variance", the number of live "weights", and the effective numbers "p1" and "p2".
    """
    check_solution(fit)
    fit = replace(fit, data=fit.data.grouped_by(groups))
    found = {} if validation is None else {"validation": validation_error(fit, validation)}
    found |= {} if folds is None else {"kfold": cross_validate(fit, folds).error}
    with working_on(fit):
        return Solution.of(fit).estimates | found
