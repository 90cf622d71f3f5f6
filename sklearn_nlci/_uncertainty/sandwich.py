"""Least squares whose weights need not be the rows' true precisions.

The covariance is ``s^2 root M M' root'``: the usual one, with a filling ``M M'`` in place of
the identity. Each cell's s^2 is then scaled by the ratio of its variance to the usual one, so
that profile thresholds and studentised replicates are corrected too.

References
----------
MacKinnon, J. G. and White, H. (1985). Journal of Econometrics, 29, 305-325.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._models.quantity import Quantity
from .._solver.batch import Array
from .base import Uncertainty
from .classical import Classical
from .estimate import Estimate
from .mean_fit import MeanFit


@dataclass(frozen=True)
class Sandwich(Classical):
    filling: Array  # (rank, rank): the factor M

    @classmethod
    def around(cls, plain: Uncertainty, filling: Array) -> Sandwich:
        return cls(plain.mean, plain.variance, plain.dof, filling, inflation=plain.inflation)

    def roots(self) -> Array:
        return super().roots() @ self.filling

    def estimate(self, quantity: Quantity, predictive: bool = False) -> Estimate:
        estimate, ratio = (
            super().estimate(quantity, predictive),
            variance_ratio(self.mean, self.filling, quantity),
        )
        return replace(estimate, scale=estimate.scale * ratio)


def variance_ratio(fit: MeanFit, filling: Array, quantity: Quantity) -> Array:
    """Each cell's variance with this filling, over that without."""
    ratio = np.empty(quantity.shape)
    for columns, directions in whitened_directions(fit, quantity):
        squares = np.sum((filling.T @ directions) ** 2, axis=0)
        ratio[:, columns] = squares.reshape(len(ratio), -1)
    return np.where(ratio > 0, ratio, 1)


def whitened_directions(fit: MeanFit, quantity: Quantity) -> Iterator[tuple[slice, Array]]:
    """Blocks of columns, with the first member's whitened gradients at length one."""
    for columns, gradient in quantity.gradients(fit.members.theta[0]):
        whitened = fit.covariance.root[0].T @ gradient
        yield columns, whitened / np.linalg.norm(whitened, axis=0)


def robust_sandwich(plain: Uncertainty) -> Sandwich:
    """HC3, in which each row's variance is its squared residual from a fit without it."""
    fit = plain.mean
    errors = fit.standardised_residuals / np.sqrt(fit.unexplained_share * plain.variance.mean())
    gram = np.zeros((fit.covariance.rank,) * 2)
    for rows, whitened in fit.whitened_jacobians():
        # A row's outputs may share their error, so they make one score.
        scores = np.sum(whitened * errors[:, rows], axis=1)
        gram += scores @ scores.T
    return Sandwich.around(plain, symmetric_root(gram))


def symmetric_root(gram: Array) -> Array:
    eigenvalues, axes = np.linalg.eigh(gram)
    return axes * np.sqrt(np.maximum(eigenvalues, 0))
