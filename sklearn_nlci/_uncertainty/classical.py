"""Least squares with rows whose relative noise levels are known.

References
----------
Brittain, S. (2000). Nonlinear Models for Neural Networks. MSc thesis, University of Natal.
Section 3.2.
"""

import numpy as np

from .._solver.batch import Array
from .base import Uncertainty
from .mean_fit import MeanFit


class Classical(Uncertainty):
    def dimension(self, n_cells: int) -> int:
        return self.mean.covariance.rank

    def replicate_variances(self, squares: Array) -> Array:
        one_output = squares.shape[1] == 1
        return squares / self.dof if one_output else super().replicate_variances(squares)


def classical_freedom(mean: MeanFit) -> tuple[float, Array]:
    """The residual degrees of freedom for each output: on average, and one by one."""
    n_outputs, n_rows = mean.residuals.shape
    dof = n_rows - mean.covariance.rank / n_outputs
    # The outputs share the rank unevenly.
    uneven = mean.leverage.sum(axis=1) - mean.effective_params / n_outputs
    return dof, np.maximum(dof - uneven * (n_outputs > 1), dof / n_outputs)
