"""Cholesky factors of curvature matrices, on the host."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cython_lapack, lapack

from bayesreg.data.tables import Array


def _routine(name: str, arguments: int) -> Callable[..., None]:
    """SciPy's LAPACK through ctypes, which frees the interpreter so that fits overlap in threads."""
    capsule, api = cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    label = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(pointer(capsule, label(capsule)))


_POTRF, _TRTRI = _routine("dpotrf", 5), _routine("dtrtri", 6)


def _in_place(routine: Callable[..., None], matrix: Array, *flags: bytes) -> bool:
    size, info = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int(0)
    if len(matrix):
        routine(*flags, size, matrix.ctypes.data, size, ctypes.byref(info))
    return info.value == 0


@dataclass(frozen=True, eq=False)
class Cholesky:
    """A = L L'. `packed` is in Fortran order; what lies above its diagonal is meaningless."""

    packed: Array

    @classmethod
    def attempt(cls, matrix: Array, diagonal: Any) -> "Cholesky | None":
        """Factor ``matrix + diag(diagonal)``, if that is positive definite."""
        work = np.array(matrix, dtype=float, order="C")
        work.reshape(-1)[:: len(work) + 1] += diagonal
        return cls(work.T) if _in_place(_POTRF, work, b"L") and np.isfinite(work.trace()) else None

    @classmethod
    def of(cls, matrix: Array, diagonal: Any) -> "Cholesky":
        """Factor a sum that is positive definite but for rounding, adding as little as that takes."""
        size = matrix.diagonal() + diagonal
        for jitter in (0, 1e-14, 1e-12, 1e-10, 1e-8):
            factor = cls.attempt(matrix, diagonal + jitter * np.where(size > 0, size, 1))
            if factor is not None:
                return factor
        raise FloatingPointError("the curvature is not finite; the function or its derivatives overflow")

    def solve(self, vector: Array) -> Array:
        return lapack.dpotrs(self.packed, vector, lower=True)[0] if len(vector) else vector

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.packed.diagonal()).sum())

    def inverse_root(self) -> Array:
        """The lower triangular R with R' R equal to the inverse of A."""
        work = self.packed.copy(order="F")
        _in_place(_TRTRI, work, b"L", b"N")
        return np.tril(work)
