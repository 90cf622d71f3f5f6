"""Arrays whose first axis runs over a batch of problems.

Shapes never change, but the memory order does. Many tiny problems are interleaved
(Fortran order), so that each NumPy loop runs along the batch. Larger problems lie one
after another (C order), so that BLAS sees each as a matrix. A first axis of length one
is shared by the whole batch.
"""

from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]
type Order = Literal["C", "F"]

# Elements in one work array: small enough for the cache, large enough to hide Python.
BLOCK = 2**19
# Starts share a batch until a step of that batch costs this many multiply-adds.
BATCH_WORK = 3e7


def order_for(n_problems: int, n_params: int) -> Order:
    """The faster memory order for a batch of this size."""
    return "F" if n_params <= 13 and n_problems >= 64 else "C"


def empty_rows(shape: tuple[int, int, int], dtype: DTypeLike, order: Order) -> Array:
    """``(batch, k, n)`` rows. Interleaved, each of the ``k`` is one run, for long loops."""
    if order == "C":
        return np.empty(shape, dtype)
    return np.empty((*shape[1:], shape[0]), dtype).transpose(2, 0, 1)


def blocks(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into nearly equal slices of at most ``size``."""
    count = -(-length // max(size, 1))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def spread_rows(n_rows: int, at_most: int) -> Array:
    """One row from each of some equal stretches, and the same rows at every call.

    A fixed stride could keep step with a regular design, and miss a whole group.
    """
    if n_rows <= at_most:
        return np.arange(n_rows)
    return _drawn_rows(n_rows, at_most).copy()


@lru_cache(maxsize=16)
def _drawn_rows(n_rows: int, at_most: int) -> Array:
    edges = np.linspace(0, n_rows, at_most + 1).round().astype(int)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def dither(shape: tuple[int, ...]) -> Array:
    """Standard normal draws, the same at every call. A simulation's noise has another seed."""
    return np.random.default_rng(0x5EED_D17E).standard_normal(shape)


def take(array: Array, index: Array | slice, order: Order = "C") -> Array:
    """Some problems of a batch. A shared array stays shared."""
    if len(array) == 1:
        return array
    if isinstance(index, slice):
        return array[index]
    if order == "F":
        return array.T.take(index, axis=-1).T
    return np.ascontiguousarray(array[index])


def dot(left: Array, right: Array) -> Array:
    """Inner products of the rows of two ``(batch, k)`` arrays."""
    return np.einsum("bk,bk->b", left, right)


def apply(matrices: Array, vectors: Array, order: Order) -> Array:
    """``(batch, k, n)`` matrices times ``(batch, n)`` vectors."""
    if len(matrices) == 1:
        return (matrices[0] @ vectors.T).T if order == "F" else vectors @ matrices[0].T
    if order == "F":
        return np.einsum("bkn,bn->bk", matrices, vectors, order="F")
    return (matrices @ vectors[:, :, None])[:, :, 0]


def combine(weights: Array, rows: Array, order: Order) -> Array:
    """Mix ``(batch, j, n)`` rows by ``(batch, j, k)`` weights into ``(batch, k, n)``."""
    weights = weights.astype(rows.dtype, copy=False)
    if order == "C":
        return weights.transpose(0, 2, 1) @ rows
    if len(rows) > 1:
        return np.einsum("bjk,bjn->bkn", weights, rows, order="F")
    return (rows[0].T @ weights.T).transpose(2, 0, 1)


def gram(rows: Array, order: Order) -> Array:
    """Inner products of ``(batch, k, n)`` rows. Only the lower triangle is valid."""
    if rows.shape[2] == 1:
        return np.multiply(rows, rows.transpose(0, 2, 1), order=order)
    if order == "C" or len(rows) == 1:
        return rows @ rows.transpose(0, 2, 1)
    n_problems, size, _ = rows.shape
    products = np.zeros((n_problems, size, size), rows.dtype, order="F")
    for j in range(size):
        np.einsum("bkn,bn->bk", rows[:, j:], rows[:, j], out=products[:, j:, j])
    return products


def shared_sums(rows: Array, shared: Array) -> Array:
    """Inner products of interleaved ``(batch, k, n)`` rows with ``(r, n)``: ``(batch, r, k)``."""
    # For so few shared rows, BLAS is faster with one at a time.
    sums = shared[:, None, None] @ rows.transpose(1, 2, 0)
    return sums[:, :, 0].transpose(2, 0, 1)


def diagonal(matrices: Array) -> Array:
    """A writable view of each matrix's diagonal."""
    return np.einsum("bkk->bk", matrices)
