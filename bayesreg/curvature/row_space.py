"""The curvature of very many weights, as J J' with few columns in J, and never as a matrix.

The columns are the rows' own Jacobians, which is exact, or signed sums of several rows': a sketch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from bayesreg.curvature.cholesky import Cholesky, triangular_product
from bayesreg.data.tables import Array
from bayesreg.runtime import threads

_MOST_INFLATION = 4.0
_CG_STEPS, _CG_TOLERANCE = 8, 0.05


@dataclass(frozen=True, eq=False)
class LowRankRoot:
    """The matrix ``diag(scale) + left @ right``, for a covariance of root' root."""

    scale: Array
    left: Array
    right: Array
    __array_ufunc__ = None  # so that NumPy hands `array @ root` to this class

    def __matmul__(self, columns: Array) -> Array:
        return self.scale[:, None] * columns + self.left @ (self.right @ columns)

    def __rmatmul__(self, rows: Array) -> Array:
        return rows * self.scale + rows @ self.left @ self.right


@dataclass(frozen=True, eq=False)
class RowSpace:
    """`gain * columns @ columns.T`. Its last `intercepts` weights may have all but no prior.

    In a sketch each column sums `fold` rows, and `times` is the exact product, without the gain.
    """

    columns: Array
    intercepts: int
    fold: int = 1
    times: Callable[[Array], Array] | None = None
    gain: float = 1.0

    def __mul__(self, ratio: float) -> "RowSpace":
        return replace(self, gain=self.gain * ratio)

    def diagonal(self) -> Array:
        return self.gain * np.einsum("ij,ij->i", self.columns, self.columns)


class RowFactor:
    """Woodbury's identity for a `RowSpace` plus a diagonal.

    The intercepts are eliminated by their Schur complement, since their wide prior would swamp the rest.
    """

    def __init__(self, curvature: RowSpace, diagonal: Array) -> None:
        self._curvature, self._diagonal = curvature, diagonal
        self._held = len(diagonal) - curvature.intercepts
        self._scale = diagonal[: self._held] ** -0.5
        self._Z = curvature.columns[: self._held] * self._scale[:, None]
        self._halves = np.array_split(self._Z, 2)
        gram = reduce(np.add, threads.each(lambda part: part.T @ part, self._halves))
        self._gain = curvature.gain * self._inflation(gram)
        # K = I / gain + Z'Z
        self._K = Cholesky.of(gram, 1 / self._gain)
        self._free = curvature.columns[self._held :]
        self._solved = self._K.solve(self._free.T)
        self._schur = Cholesky.of(self._free @ self._solved, diagonal[self._held :])

    def _inflation(self, gram: Array) -> float:
        """A sketch's inverse is too large by the share of its columns that the data use up."""
        inflation, curvature = 1.0, self._curvature
        for _ in range(2 if curvature.fold > 1 else 0):
            ridge = 1 / (curvature.gain * inflation)
            used = 1 - ridge * np.sum(Cholesky.of(gram, ridge).inverse_root() ** 2) / len(gram)
            inflation = 1 / max(1 - (1 - 1 / curvature.fold) * used, 1 / _MOST_INFLATION)
        return inflation

    def _woodbury(self, vector: Array) -> Array:
        scaled = vector[: self._held] * self._scale
        along = self._K.solve(scaled @ self._Z)
        free = self._schur.solve(vector[self._held :] - self._free @ along)
        return np.concatenate([(scaled - self._Z @ (along + self._solved @ free)) * self._scale, free])

    def solve(self, vector: Array) -> Array:
        """For a sketch, by conjugate gradients on the exact curvature, which the sketch preconditions."""
        times, gain, shape = self._curvature.times, self._curvature.gain, (len(vector),) * 2
        if times is None:
            return self._woodbury(vector)
        from scipy.sparse.linalg import LinearOperator, cg  # slow to load, and seldom needed

        exact = LinearOperator(shape, lambda move: gain * times(move) + self._diagonal * move, dtype=float)
        guide = LinearOperator(shape, self._woodbury, dtype=float)
        return cg(exact, vector, rtol=_CG_TOLERANCE, maxiter=_CG_STEPS, M=guide)[0]

    @property
    def log_determinant(self) -> float:
        rows = self._K.log_determinant + len(self._solved) * np.log(self._gain)
        return float(rows - 2 * np.log(self._scale).sum()) + self._schur.log_determinant

    def _under(self, factor: Cholesky) -> Array:
        """The factor's inverse times Z'."""
        root = factor.inverse_root()
        return np.hstack(
            list(threads.each(lambda part: triangular_product(root, part.T.copy()), self._halves))
        )

    def inverse(self) -> tuple[LowRankRoot, Array]:
        """A root of the inverse, and its diagonal. The inverse is diag(scale**2) - V'V + W'W.

        The root is Andrews': its variances are sums of squares, and so lose nothing to cancellation.
        """
        held, count, free = self._held, len(self._solved), len(self._free)
        right, left = np.zeros((count + free, held + free)), np.zeros((held + free, count + free))
        V, W, scale = right[:count], right[count:], np.pad(self._scale, (0, free))
        np.multiply(self._under(self._K), self._scale, out=V[:, :held])
        W[:] = self._schur.inverse_root() @ np.hstack(
            [-(self._Z @ self._solved).T * self._scale, np.eye(free)]
        )
        shifted = Cholesky(np.asfortranarray(self._K.packed + np.eye(count) / np.sqrt(self._gain)))
        np.negative(self._under(shifted).T, out=left[:held, :count])
        left[held:, count:] = np.eye(free)
        diagonal = scale**2 - np.einsum("ij,ij->j", V, V) + np.einsum("ij,ij->j", W, W)
        return LowRankRoot(scale, left, right), diagonal
