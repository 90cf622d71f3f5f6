"""The training rows, and the scaling between the user's units and the model's."""

from dataclasses import dataclass, replace

import numpy as np

from .._solver.batch import Array


@dataclass(frozen=True)
class Sample:
    """Distinct rows in sorted order, so that weights equal repeats to the last bit."""

    X: Array  # (n, n_features)
    Y: Array  # (n, n_outputs)
    counts: Array  # (n,) how often each row was observed
    sigma: Array  # (n,) relative noise levels, in the user's units
    source_row: Array  # for each row that the user gave, its place here, or -1
    source_counts: Array

    @classmethod
    def merge(cls, X: Array, Y: Array, counts: Array, sigma: Array) -> "Sample":
        used = np.flatnonzero(counts > 0)
        keys = [sigma, *Y.T, *X.T[::-1]]
        order = used[np.lexsort([key[used] for key in keys])]
        is_new = np.arange(len(order)) == 0
        for key in keys:
            is_new[1:] |= key[order[1:]] != key[order[:-1]]
        source_row = np.full(len(X), -1)
        source_row[order] = np.cumsum(is_new) - 1
        first = order[is_new]
        totals = np.bincount(source_row[order], counts[order])
        return cls(X[first], Y[first], totals, sigma[first], source_row, counts)

    def with_counts(self, counts: Array) -> "Sample":
        rows = counts > 0
        counts = counts[rows]
        return Sample(
            self.X[rows], self.Y[rows], counts, self.sigma[rows], np.arange(len(counts)), counts
        )

    @property
    def n_observations(self) -> float:
        return float(self.counts.sum())

    @property
    def sigma_unit(self) -> float:
        """The noise level at which a row has the mean precision."""
        smallest = self.sigma.min()
        relative = np.average((smallest / self.sigma) ** 2, weights=self.counts)
        return float(smallest / np.sqrt(relative))

    @property
    def typical_sigma(self) -> float:
        """The root mean square noise level, which new rows have unless told otherwise."""
        largest = self.sigma.max()
        relative = np.average((self.sigma / largest) ** 2, weights=self.counts)
        return float(largest * np.sqrt(relative))

    @property
    def precision(self) -> Array:
        return (self.sigma_unit / self.sigma) ** 2


@dataclass(frozen=True)
class Scaling:
    x_shift: Array
    x_scale: Array
    y_shift: Array
    y_scale: Array

    @classmethod
    def identity(cls, sample: Sample) -> "Scaling":
        zeros_x, zeros_y = np.zeros(sample.X.shape[1]), np.zeros(sample.Y.shape[1])
        return cls(zeros_x, zeros_x + 1, zeros_y, zeros_y + 1)

    @classmethod
    def standardising(cls, sample: Sample, *, centre_y: bool) -> "Scaling":
        scaling = cls(*_moments(sample.X, sample.counts), *_moments(sample.Y, sample.counts))
        if centre_y:
            return scaling
        size = np.abs(sample.Y).max(axis=0) / 2
        return replace(scaling, y_shift=0 * size, y_scale=np.where(size > 0, size, 1))

    def inputs(self, X: Array) -> Array:
        """``(n, n_features)`` rows as a shared batch, ``(1, n_features, n)``."""
        return _standardised(X, self.x_shift, self.x_scale)

    def targets(self, Y: Array) -> Array:
        return _standardised(Y, self.y_shift, self.y_scale)

    def responses(self, values: Array) -> Array:
        """``(..., n_outputs)`` values of the model, in the user's units."""
        return self.y_shift + self.y_scale * values


def _standardised(table: Array, shift: Array, scale: Array) -> Array:
    columns = np.subtract(table.T, shift[:, None], order="C")
    columns /= scale[:, None]
    return columns[None]


def _moments(table: Array, counts: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation. A constant one becomes exactly zero."""
    means, deviations = [], []
    for column in table.T:
        span, size = np.ptp(column), np.abs(column).max()
        if span <= 1e-15 * size:
            means.append(column[0])
            deviations.append(size or 1.0)
            continue
        means.append(column[0] + np.average(column - column[0], weights=counts))
        spread = np.average(((column - means[-1]) / span) ** 2, weights=counts)
        deviations.append(span * np.sqrt(spread))
    return np.array(means), np.array(deviations)
