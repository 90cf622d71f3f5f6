"""Which rows depend on each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from .._solver.batch import Array


@dataclass(frozen=True)
class Groups:
    of_row: Array  # (n,) each row's group, numbered from zero

    @classmethod
    def numbered(cls, labels: Array) -> Groups:
        """In the order of their first rows, so that no result depends on the labels."""
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        return cls(np.argsort(np.argsort(first))[inverse.ravel()])

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.of_row)

    def sums(self, values: Array) -> Array:
        """Each group's total, along the first axis."""
        n_rows = len(self.of_row)
        return csr_array((np.ones(n_rows), (self.of_row, np.arange(n_rows)))) @ values

    def by_size(self) -> Iterator[Array]:
        """For each size, the ``(groups, size)`` rows of the groups that have it, in order."""
        rows, starts = np.argsort(self.of_row, kind="stable"), np.cumsum(self.sizes) - self.sizes
        for size in np.unique(self.sizes):
            yield rows[starts[self.sizes == size, None] + np.arange(size)]

    def one_row_each(self) -> Array:
        """Independent rows, in order, from all over the groups' inputs."""
        shuffled = np.random.default_rng(0).permutation(len(self.of_row))
        return np.sort(shuffled[np.unique(self.of_row[shuffled], return_index=True)[1]])

    def design_effect(self, columns: Array, correlation: float) -> float:
        """How many times a correlation within groups raises the variance of a sum of errors.

        The sum is weighted by each of the ``(n, k)`` columns, and their variances are pooled.
        """
        tiny = np.finfo(float).tiny
        aligned = (np.sum(self.sums(columns) ** 2) + tiny) / (np.sum(columns**2) + tiny)
        return float(1 - correlation + correlation * aligned)
