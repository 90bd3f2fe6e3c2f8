"""Cholesky factors of curvature matrices, on the host, in the precision of the matrix."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np
import scipy
from scipy.linalg import blas, cython_blas, cython_lapack, lapack

from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats

_LEAST_TO_SPLIT = 48
_IS_WIDE = scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64")
_Integer: Any = ctypes.c_int64 if _IS_WIDE else ctypes.c_int


@cache
def _routine(name: str, kind: str, arguments: int) -> Callable[..., None]:
    """SciPy's BLAS and LAPACK through ctypes, which frees the interpreter so that fits overlap in threads."""
    name, api = {"d": "d", "f": "s"}[kind] + name, ctypes.pythonapi
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    label = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(pointer(capsule, label(capsule)))


@cache
def _int(value: int) -> object:
    return ctypes.byref(_Integer(value))


@cache
def _real(value: float, kind: str) -> object:
    return ctypes.byref((ctypes.c_double if kind == "d" else ctypes.c_float)(value))


def _invert(address: int, size: int, stride: int, kind: str) -> None:
    """A lower triangle in place. By halves it is all matrix products, at twice the speed of LAPACK's own."""
    if size <= _LEAST_TO_SPLIT:
        _routine("trtri", kind, 6)(b"L", b"N", _int(size), address, _int(stride), ctypes.byref(_Integer(0)))
        return
    top, width = size // 16 * 8, 8 if kind == "d" else 4
    below, corner = address + top * width, address + top * (stride + 1) * width
    _invert(address, top, stride, kind)
    _invert(corner, size - top, stride, kind)
    for side, sign, triangle in ((b"R", 1.0, address), (b"L", -1.0, corner)):
        shape = _int(size - top), _int(top), _real(sign, kind)
        _routine("trmm", kind, 11)(
            side, b"L", b"N", b"N", *shape, triangle, _int(stride), below, _int(stride)
        )


def triangular_product(lower: Array, columns: Array) -> Array:
    """``lower @ columns``, written over `columns`, which must be C-ordered doubles."""
    lower = np.asarray(lower, float)
    if not lower.flags.f_contiguous:
        lower = np.ascontiguousarray(lower)
    form = (b"L", b"T") if lower.flags.f_contiguous else (b"U", b"N")
    size, count = map(_int, columns.shape)
    arguments = count, size, _real(1.0, "d"), lower.ctypes.data, size, columns.ctypes.data, count
    _routine("trmm", "d", 11)(b"R", *form, b"N", *arguments)
    return columns


@lru_cache(maxsize=16)
def _upper(size: int) -> Array:
    return np.asfortranarray(~np.tri(size, dtype=np.bool_))


class Factor(ABC):
    @classmethod
    @abstractmethod
    def attempt(cls, matrix: Any, diagonal: Floats) -> Self | None:
        """Factor ``matrix + diag(diagonal)``, if that is positive definite."""

    @classmethod
    def of(cls, matrix: Any, diagonal: Floats) -> Self:
        """Factor a sum that is positive definite but for rounding, adding as little as that takes."""
        if (factor := cls.attempt(matrix, diagonal)) is not None:
            return factor
        size = matrix.diagonal() + diagonal
        for jitter in () if matrix.dtype == np.float32 else (1e-14, 1e-12, 1e-10, 1e-8):
            factor = cls.attempt(matrix, diagonal + jitter * np.where(size > 0, size, 1))
            if factor is not None:
                return factor
        raise FloatingPointError("the curvature is not finite; the function or its derivatives overflow")


@dataclass(frozen=True, eq=False)
class Cholesky(Factor):
    """A = L L'. `packed` is in Fortran order; what lies above its diagonal is meaningless."""

    packed: Array

    @classmethod
    def attempt(cls, matrix: Array, diagonal: Floats) -> Self | None:
        work = np.array(matrix, dtype=np.float32 if matrix.dtype == np.float32 else float, order="C")
        size, info = len(work), _Integer(0)
        pivots = work.reshape(-1)[:: size + 1]
        pivots += diagonal
        if size:
            _routine("potrf", work.dtype.char, 5)(
                b"L", _int(size), work.ctypes.data, _int(size), ctypes.byref(info)
            )
        return (
            cls(work.T) if info.value == 0 and (not size or 0 < pivots[-1] <= pivots.sum() < np.inf) else None
        )

    def solve(self, vector: Array) -> Array:
        if not vector.size:
            return vector
        if vector.ndim > 1:
            return lapack.dpotrs(self.packed, vector, lower=True)[0]
        trsv = blas.dtrsv if self.packed.dtype == float else blas.strsv
        return np.asarray(
            trsv(self.packed, trsv(self.packed, vector, lower=1), lower=1, trans=1, overwrite_x=1), float
        )

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.packed.diagonal(), dtype=float).sum())

    def inverse(self) -> tuple[Array, Array]:
        """`inverse_root`, and the diagonal of the inverse of A."""
        root = self.inverse_root()
        return root, np.einsum("ij,ij->j", root, root)

    def inverse_root(self) -> Array:
        """The lower triangular R with R' R equal to the inverse of A."""
        work = self.packed.copy(order="F")
        if size := len(work):
            _invert(work.ctypes.data, size, size, work.dtype.char)
        np.copyto(work, 0, where=_upper(size) if size <= 1024 else _upper.__wrapped__(size))
        return work
