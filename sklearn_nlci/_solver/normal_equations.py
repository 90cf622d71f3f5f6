"""Factorisations of ``A = J'J + diag(ridge)`` for a batch of problems.

A matrix that is not positive definite gives NaN for that problem alone.
"""

from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack

from .batch import Array, Order, apply, diagonal, dot

# Relative ridge that keeps exactly collinear columns from breaking a factorisation.
JITTER = 1e-13


class Factor(Protocol):
    def solve(self, vectors: Array) -> Array:
        """``inv(A) b`` for ``(batch, p)`` vectors."""

    def quadratic(self, columns: Array) -> Array:
        """``g' inv(A) g`` for each of the ``(batch, p, m)`` columns."""

    def inverse_diagonal(self) -> Array:
        """The diagonal of ``inv(A)``."""


def factorise(system: Array, ridge: Array) -> Factor:
    """Factorise from ``J'J``, or from ``J'`` itself where that is the smaller."""
    if system.shape[2] < system.shape[1]:
        return _Dual(system, ridge)
    n_problems, size = max(len(system), len(ridge)), system.shape[1]
    order: Order = "F" if size <= 40 and n_problems >= max(32, size**2 // 4) else "C"
    matrices = np.empty((n_problems, size, size), system.dtype if order == "F" else float, order)
    matrices[...] = system
    pivots = diagonal(matrices)
    pivots *= 1 + JITTER
    pivots += ridge + np.finfo(pivots.dtype).tiny
    return _Interleaved(matrices) if order == "F" else _OneByOne(matrices)


def cholesky_pivots(matrices: Array) -> Array:
    """The diagonal of each matrix's factor."""
    return diagonal(_Interleaved(np.array(matrices, order="F")).lower).copy()


def gram_diagonal(system: Array) -> Array:
    """The diagonal of ``J'J``, from either form that `factorise` takes."""
    if system.shape[2] < system.shape[1]:
        return np.einsum("bpn,bpn->bp", system, system)
    return diagonal(system)


class _Interleaved:
    """Cholesky's method with every operation running along the batch."""

    def __init__(self, matrices: Array) -> None:
        self.size = matrices.shape[1]
        self.lower = matrices
        for j in range(self.size):
            column = matrices[:, j:, j]
            if j:
                column -= np.einsum("bik,bk->bi", matrices[:, j:, :j], matrices[:, j, :j])
            column /= np.sqrt(column[:, :1])

    def solve(self, vectors: Array) -> Array:
        lower, solution = self.lower, np.array(vectors, self.lower.dtype, order="F")
        for j in range(self.size):
            if j:
                solution[:, j] -= dot(lower[:, j, :j], solution[:, :j])
            solution[:, j] /= lower[:, j, j]
        for j in reversed(range(self.size)):
            if j + 1 < self.size:
                solution[:, j] -= dot(lower[:, j + 1 :, j], solution[:, j + 1 :])
            solution[:, j] /= lower[:, j, j]
        return solution

    def quadratic(self, columns: Array) -> Array:
        return self._whitened_norms(np.array(columns, float, order="F"))

    def inverse_diagonal(self) -> Array:
        return self.quadratic(np.broadcast_to(np.eye(self.size), self.lower.shape))

    def _whitened_norms(self, columns: Array) -> Array:
        reciprocal = 1 / diagonal(self.lower)
        for j in range(self.size):
            if j:
                columns[:, j] -= np.einsum("bk,bkm->bm", self.lower[:, j, :j], columns[:, :j])
            columns[:, j] *= reciprocal[:, j, None]
        return np.einsum("bpm,bpm->bm", columns, columns)


class _OneByOne:
    """LAPACK on each matrix. Transposing gives it Fortran order without a copy."""

    def __init__(self, matrices: Array) -> None:
        self.uppers = matrices.transpose(0, 2, 1)
        for upper in self.uppers:
            if lapack.dpotrf(upper, overwrite_a=True)[1]:
                upper[...] = np.nan

    def solve(self, vectors: Array) -> Array:
        return np.array([lapack.dpotrs(u, b)[0] for u, b in zip(self.uppers, vectors)])

    def quadratic(self, columns: Array) -> Array:
        whitened = (blas.dtrsm(1.0, u, g.T, side=1) for u, g in zip(self.uppers, columns))
        return np.array([dot(rows, rows) for rows in whitened])

    def inverse_diagonal(self) -> Array:
        inverses = (lapack.dtrtri(upper)[0] for upper in self.uppers)
        return np.array([dot(rows, rows) for rows in inverses])


class _Dual:
    """Woodbury's identity, for more parameters than observations."""

    def __init__(self, jacobians: Array, ridge: Array) -> None:
        # The identity divides by the ridge, and loses as many digits as it is small.
        self.scale = (ridge + 1e-9 * gram_diagonal(jacobians) + 1e-300) ** -0.5
        self.rows = np.multiply(jacobians, self.scale[:, :, None], order="C")
        self.columns = self.rows.transpose(0, 2, 1)
        kernels = self.columns @ self.rows
        diagonal(kernels)[...] += 1
        self.inner = _OneByOne(kernels)

    def solve(self, vectors: Array) -> Array:
        scaled = self.scale * vectors
        dual = self.inner.solve(apply(self.columns, scaled, "C"))
        return self.scale * (scaled - apply(self.rows, dual, "C"))

    def quadratic(self, columns: Array) -> Array:
        scaled = self.scale[:, :, None] * columns
        explained = self.inner.quadratic(self.columns @ scaled)
        return np.maximum(np.einsum("bpm,bpm->bm", scaled, scaled) - explained, 0)

    def inverse_diagonal(self) -> Array:
        return self.scale**2 * (1 - self.inner.quadratic(self.columns))
