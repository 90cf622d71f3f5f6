"""Least squares under a noise law that was learned from its residuals.

The law fills the sandwich. It is itself in doubt, and most so where few rows inform it, so each
cell has its own degrees of freedom: those of a chi-squared as variable as its variance.

References
----------
Satterthwaite, F. E. (1946). Biometrics Bulletin, 2, 110-114.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._models.quantity import MeanResponse, Quantity
from .._noise.law import Rows
from .._noise.noise import Noise
from .._solver.batch import Array
from .base import Uncertainty
from .estimate import Estimate
from .sandwich import Sandwich, symmetric_root


@dataclass(frozen=True)
class LearnedNoise(Sandwich):
    """For one output."""

    deviation: Array  # (1, n) of each training row
    filling_doubt: Array  # (k, rank, rank): how M M' moves with each of the law's doubts

    # The law has levelled the residuals, and random signs would hide the doubt in their size.
    scheme_for_varying_noise = "residuals"

    @classmethod
    def under(cls, plain: Uncertainty, noise: Noise) -> LearnedNoise:
        fit, (rows,) = plain.mean, plain.mean.noise_rows()
        deviation = noise.deviation(rows.inputs[None], rows.mean[None], rows.sigma)
        excess = (deviation**2 * fit.precision)[0] / plain.variance
        doubt = noise.doubt(0, rows)
        grams = np.zeros((1 + len(doubt), fit.covariance.rank, fit.covariance.rank))
        for part, whitened in fit.whitened_jacobians():
            grams += filling_grams(whitened[:, 0], excess[part], doubt[:, part])
        return cls(fit, plain.variance, plain.dof, symmetric_root(grams[0]), deviation, grams[1:])

    def estimate(self, quantity: Quantity, predictive: bool = False) -> Estimate:
        return replace(
            super().estimate(quantity, predictive), dof=self._dof(self._variance_doubt(quantity))
        )

    def estimate_new(self, response: MeanResponse, noise: Noise, sigma: Array | float) -> Estimate:
        estimate = super().estimate_new(response, noise, sigma)
        mean = estimate.centre[0]
        of_noise = 2 * noise.doubt(0, Rows(response.inputs[0], mean, sigma + np.zeros_like(mean)))
        share = (estimate.noise / estimate.deviation) ** 2
        doubt = share * of_noise + (1 - share) * self._variance_doubt(response)
        return replace(estimate, dof=self._dof(doubt))

    def error_weights(self) -> Array:
        return np.sqrt(self.variance) / self.deviation

    def residual_pool(self) -> Array:
        pool = self.mean.reweighted(self.error_weights() ** 2).standardised_residuals
        return pool - pool.mean()

    def replicate_variances(self, squares: Array) -> Array:
        return Uncertainty.replicate_variances(self, squares)

    def _variance_doubt(self, quantity: Quantity) -> Array:
        """A ``(k, m)`` factor of the covariance of the cells' log variances."""
        doubt = np.empty((len(self.filling_doubt), quantity.shape[1]))
        for _, columns, _, whitened in self._gradients(quantity):
            variance = np.sum((self.filling.T @ whitened) ** 2, axis=0)
            doubt[:, columns] = np.sum(self.filling_doubt @ whitened * whitened, axis=1) / variance
        return doubt

    def _dof(self, doubt: Array) -> Array:
        return effective_dof(self.dof, doubt)


def filling_grams(whitened: Array, excess: Array, doubt: Array) -> Array:
    """``(..., 1 + k, rank, rank)``: the filling ``M M'``, and how it moves with each doubt.

    The ``(..., rank, n)`` Jacobian is whitened, and each row's variance is ``excess`` times what
    its weight says. ``doubt`` is the laws' own, ``(..., k, n)``.
    """
    excess, whitened = excess[..., None, :], whitened[..., None, :, :]
    weights = np.concatenate([excess, 2 * excess * doubt], axis=-2)
    return (whitened * weights[..., None, :]) @ whitened.swapaxes(-1, -2)


def effective_dof(dof: Array | float, doubt: Array) -> Array:
    """``(..., 1, m)``, for a ``(..., k, m)`` factor of the covariance of the log variances."""
    return 1 / (1 / dof + np.nansum(doubt**2, axis=-2, keepdims=True) / 2)
