"""Least squares with rows whose noise levels are known outright, and normal."""

import numpy as np
from scipy.special import ndtri

from .._solver.batch import Array
from .classical import Classical
from .mean_fit import MeanFit

# So many degrees of freedom that Student's t is the normal distribution, to nine digits.
KNOWN = 1e9


class KnownNoise(Classical):
    @classmethod
    def of(cls, mean: MeanFit) -> KnownNoise:
        return cls(mean, (mean.sample.sigma_unit / mean.scaling.y_scale) ** 2, KNOWN)

    def residual_pool(self) -> Array:
        """Normal scores in the residuals' order, since their own size is not in question."""
        ranks = self.mean.standardised_residuals.argsort(axis=1).argsort(axis=1)
        scores = ndtri((ranks + 0.5) / ranks.shape[1])
        return scores * np.sqrt(self.variance[:, None] / (scores.var() or 1))

    def replicate_variances(self, squares: Array) -> Array:
        return np.broadcast_to(self.variance, squares.shape)
