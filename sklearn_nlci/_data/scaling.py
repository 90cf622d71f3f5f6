"""The map between the user's units and the model's."""

from dataclasses import dataclass, replace

import numpy as np

from .._solver.batch import Array
from .sample import Sample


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
        scaling = cls(*_moments(sample.X), *_moments(sample.Y))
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


def _moments(table: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation. A constant one becomes exactly zero."""
    means, deviations = [], []
    for column in table.T:
        span, size = np.ptp(column), np.abs(column).max()
        if span <= 1e-15 * size:
            means.append(column[0])
            deviations.append(size or 1.0)
            continue
        means.append(column[0] + np.mean(column - column[0]))
        spread = np.mean(((column - means[-1]) / span) ** 2)
        deviations.append(span * np.sqrt(spread))
    return np.array(means), np.array(deviations)
