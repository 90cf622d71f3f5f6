"""The quantities that an interval is wanted for, with their linearised variances."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import BLOCK, Array, blocks
from .._solver.model import Model


@dataclass(frozen=True)
class Query:
    """Cells ``(output, row)`` of ``model`` at ``inputs``, all in the model's units."""

    model: Model
    inputs: Array  # (1, n_features, m)
    values: Array  # (members, n_outputs, m)
    unit_variance: Array  # (members, n_outputs, m): g' inv(A) g; inf if not estimable
    variance: Array  # (n_outputs, 1): the s^2 that multiplies it
    edge_variance: Array  # (n_outputs, m)
    noise: Array  # (n_outputs, m): a new observation's deviation, or zero
    predictive: bool

    @property
    def centre(self) -> Array:
        return self.values.mean(axis=0)

    @property
    def disagreements(self) -> Array:
        """Each member's distance from their average, as far as it counts as error.

        Averaging removes much of it, and for the mean half its variance is enough. For
        new observations it counts in full, as it did when their tails were calibrated.
        """
        return (self.values - self.centre) * (1 if self.predictive else np.sqrt(0.5))

    @property
    def model_variance(self) -> Array:
        """Doubt that no single member knows of."""
        return np.mean(self.disagreements**2, axis=0) + self.edge_variance

    @property
    def mean_variance(self) -> Array:
        return self.variance * self.unit_variance.mean(axis=0) + self.model_variance

    @property
    def deviation(self) -> Array:
        return np.sqrt(self.mean_variance + self.noise**2)

    def select(self, rows: Array | slice) -> "Query":
        names = ("inputs", "values", "unit_variance", "edge_variance", "noise")
        return replace(self, **{name: getattr(self, name)[..., rows] for name in names})


def response_query(fit: Fit, X: Array, sigma: Array | float | None = None) -> Query:
    """The mean response at ``X`` or, given their ``sigma``, new observations there."""
    query = linearised_query(fit, fit.model, fit.scaling.inputs(X), fit.variance[:, None])
    if fit.edges is not None:
        query = replace(query, edge_variance=fit.edges.variance(query.inputs))
    if sigma is None:
        return query
    noise = fit.noise.deviation(query.inputs, query.centre) * (sigma / fit.sample.sigma_unit)
    return replace(query, noise=noise, predictive=True)


def linearised_query(fit: Fit, model: Model, inputs: Array, variance: Array) -> Query:
    theta, covariance = fit.members.theta, fit.covariance
    values = replace(fit.members, model=model).values(inputs)
    unit_variance = np.empty_like(values)
    for member, root in enumerate(covariance.root):
        for rows, columns in gradients(model, theta[member], inputs):
            whitened = root.T @ columns
            squares = np.einsum("rm,rm->m", whitened, whitened)
            if covariance.blind.size:
                unseen = np.linalg.norm(covariance.blind.T @ columns, axis=0)
                whole = np.linalg.norm(columns / covariance.column_scale.T, axis=0)
                squares[unseen > 1e-5 * whole] = np.inf
            unit_variance[member, :, rows] = squares.reshape(model.n_outputs, -1)
    zeros = np.zeros(values.shape[1:])
    return Query(model, inputs, values, unit_variance, variance, zeros, zeros, False)


def gradients(model: Model, theta: Array, inputs: Array) -> Iterator[tuple[slice, Array]]:
    """Blocks of rows with their gradients, ``(p, n_outputs * rows)``, at one ``theta``."""
    for rows in blocks(inputs.shape[2], BLOCK // (model.n_params * model.n_outputs)):
        yield rows, gradient(model, theta, inputs[..., rows])


def gradient(model: Model, theta: Array, inputs: Array) -> Array:
    return model.evaluate(theta[None], inputs).jacobian().reshape(len(theta), -1)
