"""The Laplace marginal as a function of the hyperparameters: its maximum, and a sum over it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesreg.data.tables import Array
from bayesreg.inference.general.search import Mode, Search
from bayesreg.optimize.newton import descend_by_newton, positive_part
from bayesreg.runtime.run import Run

_NEWTON_STEPS, _MOST_INNER_STEPS = 40, 60
_SETTLED, _NEAR = 1e-6, 0.05  # nats short of the maximum: where to stop, and what still counts as converged
_EXACT, _ROUGH = 1e-10, 1e-3  # nats short of the weights' mode, for slopes and for nodes
_PROBE = 0.02  # the step of a difference of slopes, in deviations
_NODES, _FEWER_NODES, _MANY_WEIGHTS = 128, 32, 300
_REACH, _WIDENING = 2.0, 1.1  # where each side's width is measured, in deviations; and a margin on it


class Node(NamedTuple):
    """A Gaussian over the weights, of covariance root' root.

    With `spread` the hyperparameters are Gaussian likewise, and the weights' mode moves with them by `drift`.
    """

    weights: Array
    hyperparameters: Array
    root: Array
    share: float
    spread: Array | None = None
    drift: Any = None


class Marginal:
    """The negative log marginal. Each value takes a search for the weights' mode, from a guess."""

    def __init__(self, search: Search, mode: Mode, run: Run) -> None:
        self._search, self._run, self.mode = search, run, mode
        self._drift = search.slopes(mode).mode
        self._latest = self._mode_at(mode.hyperparameters, _EXACT)
        self._hessian = search.hyperparameter_curvature(mode)
        self._gradient = np.full(len(self._hessian), np.inf)

    def _mode_at(self, hyperparameters: Array, enough: float) -> Mode | None:
        search, near = self._search, self.mode
        # Far from the last mode its tangent can be worse than no guess.
        guesses = near.weights + self._drift @ (hyperparameters - near.hyperparameters), near.weights
        search.reset_damping()
        for guess in guesses:
            search.move_to(guess, hyperparameters)
            if np.isfinite(search.point.values).all():
                search.descend(1 if search.split.is_quadratic else _MOST_INNER_STEPS, enough=enough)
                try:
                    return search.mode()
                except FloatingPointError:
                    continue
        return None

    def _cost(self, hyperparameters: Array, enough: float = _EXACT) -> float:
        self._latest = self._mode_at(hyperparameters, enough)
        return np.inf if self._latest is None else -self._latest.score

    def _derivatives(self, hyperparameters: Array) -> tuple[Array, Array]:
        """At the point whose cost was last asked for."""
        search, size = self._search, len(hyperparameters)
        if self._latest is None or self._run.is_out_of_time():
            return np.full(size, np.nan), self._hessian
        self.mode, slopes = self._latest, search.slopes(self._latest)
        search.record(self.mode)
        self._gradient, self._drift = slopes.marginal, slopes.mode
        steps = _PROBE / np.sqrt(np.maximum(np.abs(self._hessian.diagonal()), 0.1))
        beside = [self._mode_at(hyperparameters + move, _EXACT) for move in np.diag(steps)]
        if None not in beside:
            moved = np.array([search.slopes(mode).marginal for mode in beside if mode])
            self._hessian = (moved - self._gradient) / steps[:, None]
        return self._gradient, self._hessian

    def maximise(self) -> bool:
        """Move `mode` to the maximum by Newton's method, and say whether it got there."""
        start = self.mode.hyperparameters
        found, _ = descend_by_newton(self._cost, self._derivatives, start, _NEWTON_STEPS, 2.0, _SETTLED)
        self.mode = self._mode_at(found, _EXACT) or self.mode
        with np.errstate(invalid="ignore"):
            return bool(np.sum((self._gradient @ positive_part(self._hessian)[1]) ** 2) / 2 < _NEAR)

    def nodes(self, rng: np.random.Generator) -> list[Node]:
        """Importance sampling of the hyperparameters, from a normal with a width of its own on each side."""
        from scipy.stats import qmc

        peak, axes = self.mode, positive_part(self._hessian)[1]
        centre, size = peak.hyperparameters, len(axes)
        whole = [Node(peak.weights, centre, peak.root, 1.0, axes.T, self._drift)]
        falls = [
            [self._cost(centre + side * _REACH * axis, _ROUGH) + peak.score for axis in axes.T]
            for side in (-1, 1)
        ]
        widths = _WIDENING * np.clip(_REACH / np.sqrt(2 * np.maximum(falls, 1e-9)), 0.3, 3)
        count = _NODES if len(peak.weights) <= _MANY_WEIGHTS else _FEWER_NODES
        half = special.ndtri(qmc.Sobol(size, rng=rng).random(count // 2).clip(1e-9, 1 - 1e-9))
        found, log_ratios = [], []
        for z in np.vstack([half, -half]):
            if self._run.is_out_of_time():
                return whole
            width = np.where(z < 0, *widths)
            if (mode := self._mode_at(centre + axes @ (width * z), _ROUGH)) is not None:
                found.append(Node(mode.weights, mode.hyperparameters, mode.root.astype(np.float32), 0.0))
                log_ratios.append(mode.score + z @ z / 2 + np.log(width).sum())
        if not found:
            return whole
        shares = np.minimum(special.softmax(log_ratios), len(found) ** -0.5)  # Ionides' truncation
        return [node._replace(share=share) for node, share in zip(found, shares / shares.sum(), strict=True)]
