"""The rows of many independent curves: end to end as given, or side by side for the solver."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._solver.batch import Array, blocks, dot, order_for, take
from .._solver.model import Model
from .._solver.problem import Problem
from .._solver.stopping import SIZE_ERROR, SPREAD_ERROR
from .sample import Sample


@dataclass(frozen=True)
class Curves:
    """Each curve is a run of rows, in the order that the user gave them."""

    X: Array  # (n, n_features)
    y: Array
    sigma: Array | None
    first: Array  # (n_curves,) each one's first row
    n_rows: Array

    def __len__(self) -> int:
        return len(self.first)

    def select(self, index: Array) -> Curves:
        return Curves(self.X, self.y, self.sigma, self.first[index], self.n_rows[index])

    def __reduce__(self) -> tuple[type, tuple[Array | None, ...]]:
        """A worker is sent only the rows of its own curves."""
        first = np.cumsum(self.n_rows) - self.n_rows
        rows = np.arange(self.n_rows.sum()) + np.repeat(self.first - first, self.n_rows)
        sigma = None if self.sigma is None else self.sigma[rows]
        return Curves, (self.X[rows], self.y[rows], sigma, first, self.n_rows)

    def finite(self) -> Array:
        """Which curves have no missing or infinite value."""
        flags = np.ones(len(self), dtype=bool)
        for values in (*self.X.T, self.y, self.sigma):
            if values is not None and len(rows := np.flatnonzero(~np.isfinite(values))):
                order = np.argsort(self.first)
                flags[order[self.first[order].searchsorted(rows, side="right") - 1]] = False
        return flags

    def spans(self) -> Array:
        """``(n_curves, n_features)`` ranges of the inputs. The curves must hold all the rows."""
        order, spans = np.argsort(self.first), np.empty((len(self), self.X.shape[1]))
        for span, x in zip(spans.T, self.X.T):
            high, low = (end.reduceat(x, self.first[order]) for end in (np.maximum, np.minimum))
            span[order] = high - low
        return spans

    def sample(self, curve: int) -> Sample:
        rows = slice(self.first[curve], self.first[curve] + self.n_rows[curve])
        if self.sigma is None:
            return Sample.from_rows(self.X[rows], self.y[rows], np.ones(self.n_rows[curve]), ())
        return Sample.from_rows(self.X[rows], self.y[rows], self.sigma[rows], ("sigma",))

    def padded(self, index: Array, either_way: bool = False) -> Padded:
        """With ``either_way``, a curve whose x only falls is left so."""
        n_rows, first = self.n_rows[index], self.first[index]
        places = np.arange(n_rows.max())[:, None]
        rows, used = first + np.minimum(places, n_rows - 1), places < n_rows
        x = self.X[:, 0].take(rows) if self.X.shape[1] == 1 else self.X[:, 0][rows]
        falls = (x[1:] < x[:-1]).any(axis=0)
        if either_way:
            falls &= (x[1:] > x[:-1]).any(axis=0)
        if len(unsorted := np.flatnonzero(falls)):
            order = np.argsort(np.where(used, x, np.inf).T[unsorted], kind="stable").T
            last = order[n_rows[unsorted] - 1, np.arange(len(unsorted))]
            order = np.where(used[:, unsorted], order, last)
            rows[:, unsorted] = first[unsorted] + order
            x = self.X[:, 0][rows]
        inputs = x[:, None] if self.X.shape[1] == 1 else self.X[rows].transpose(0, 2, 1).copy()
        weights, unit = used.astype(float), np.ones(len(index))
        if self.sigma is not None:  # as in `Sample`, the mean precision is one
            sigma = self.sigma[rows]
            weights *= (least := sigma.min(axis=0)) / sigma
            size = np.sqrt(dot(weights.T, weights.T) / n_rows)
            weights, unit = weights / size, least / size
        return Padded(inputs.T, self.y.take(rows).T, weights.T, n_rows, unit)


@dataclass(frozen=True)
class Padded:
    """Curves sorted by their first feature. Copies of a last row, of no weight, even them out."""

    inputs: Array  # (batch, n_features, n)
    y: Array  # (batch, n)
    weights: Array  # (batch, n) they multiply the residuals
    n_rows: Array  # (batch,)
    sigma_unit: Array  # (batch,) the stated noise of a row of weight one

    def __len__(self) -> int:
        return len(self.y)

    def select(self, index: Array) -> Padded:
        length, order = self.n_rows[index].max(), order_for(len(index), 1)
        tables = (take(t[..., :length], index, order) for t in (self.inputs, self.y, self.weights))
        inputs, y, weights = tables
        return Padded(inputs, y, weights, self.n_rows[index], self.sigma_unit[index])

    @cached_property
    def mean(self) -> Array:
        return dot(self.weights * self.y, self.weights) / self.n_rows

    @cached_property
    def deviations(self) -> Array:
        """The weighted residuals of a constant."""
        return (self.y - self.mean[:, None]) * self.weights

    @cached_property
    def variation(self) -> Array:
        return dot(self.deviations, self.deviations)

    @cached_property
    def energy(self) -> Array:
        """The weighted sum of the squared responses."""
        return self.variation + self.n_rows * self.mean**2

    @cached_property
    def rounding(self) -> Array:
        """The cost that an exact fit is left with."""
        return SIZE_ERROR * self.energy + SPREAD_ERROR * self.variation

    def problem(self, model: Model) -> Problem:
        penalty, y, weights = np.zeros((1, model.n_params)), self.y[:, None], self.weights[:, None]
        return Problem(
            model, self.inputs, y, weights, penalty, rounding=self.rounding, n_rows=self.n_rows
        )


def of_like_length(n_rows: Array, ratio: float, most_rows: int) -> Iterator[Array]:
    """Batches of curves that differ in length by at most ``ratio``, with about ``most_rows``."""
    order = np.argsort(n_rows, kind="stable")
    lengths, end = n_rows[order], len(order)
    while end:
        first = int(lengths.searchsorted(lengths[end - 1] / ratio))
        for part in blocks(end - first, int(most_rows // lengths[first:end].mean())):
            yield order[first:end][part]
        end = first
