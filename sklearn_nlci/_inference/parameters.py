"""Parameters posed as extra rows of the model, so every interval method applies."""

from dataclasses import dataclass, replace

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import Array
from .._solver.model import Evaluation, Model
from .query import Query, linearised_query


def parameter_query(fit: Fit, matrix: Array) -> Query:
    """The linear combinations ``matrix @ theta``. Each output repeats them."""
    any_row = fit.scaling.inputs(fit.sample.X[[0] * len(matrix)])
    inputs = np.concatenate([any_row, 1 + np.arange(len(matrix))[None, None]], axis=1)
    variance = np.full((len(fit.variance), 1), fit.variance.mean())
    return linearised_query(fit, _Readout(fit.model, matrix), inputs, variance)


@dataclass(frozen=True)
class _Readout(Model):
    """A model with one more input: 0 for an ordinary row, k for combination k."""

    inner: Model
    matrix: Array

    @property
    def n_params(self) -> int:
        return self.inner.n_params

    @property
    def n_outputs(self) -> int:
        return self.inner.n_outputs

    def for_refits(self) -> Model:
        return replace(self, inner=self.inner.for_refits())

    def evaluate(self, theta: Array, inputs: Array) -> Evaluation:
        labels = np.broadcast_to(inputs[:, -1], (len(theta), inputs.shape[2]))
        problems, rows = np.nonzero(labels)
        combinations = self.matrix[labels[problems, rows].astype(int) - 1]
        inner = self.inner.evaluate(theta, inputs[:, :-1])
        return _ReadoutEvaluation(inner, theta, problems, rows, combinations)


@dataclass
class _ReadoutEvaluation(Evaluation):
    inner: Evaluation
    theta: Array
    problems: Array
    rows: Array
    combinations: Array

    def values(self) -> Array:
        values = self.inner.values().copy()
        readings = np.sum(self.combinations * self.theta[self.problems], axis=1)
        values[self.problems, :, self.rows] = readings[:, None]
        return values

    def jacobian(self) -> Array:
        jacobian = self.inner.jacobian()
        jacobian[self.problems, :, :, self.rows] = self.combinations[:, :, None]
        return jacobian
