"""Critical values: pointwise, or simultaneous over all the cells of a quantity.

References
----------
Hothorn, T., Bretz, F. and Westfall, P. (2008). Biometrical Journal, 50, 346-363.
"""

import numpy as np
from scipy.special import fdtri, stdtr, stdtrit

from .._fitting.record import Fit
from .._solver.batch import Array
from .._uncertainty.estimate import Estimate

N_DRAWS = 10_000


def critical_values(
    fit: Fit, estimate: Estimate, level: float, simultaneous: bool | str = False
) -> Array:
    """How many standard errors each cell's interval reaches, under normal errors."""
    n_cells, dof = estimate.dof.size, estimate.dof
    # The quantile functions are slow, and the cells mostly share their degrees of freedom.
    if (dof == dof.flat[0]).all():
        dof = dof[:1, :1]
    if simultaneous == "scheffe":
        rank = n_cells if estimate.predictive else fit.uncertainty.dimension(n_cells)
        return np.broadcast_to(np.sqrt(rank * fdtri(rank, dof, level)), estimate.dof.shape)
    tail = (1 - level) / 2
    if simultaneous == "bonferroni":
        tail /= n_cells
    elif simultaneous and n_cells > 1:
        tail = np.clip(_tail_of_largest_t(fit, estimate, level), tail / n_cells, tail)
    return np.broadcast_to(-stdtrit(dof, tail), estimate.dof.shape)


def _tail_of_largest_t(fit: Fit, estimate: Estimate, level: float) -> float:
    """The pointwise tail at which the linearised errors of all the cells are covered at once."""
    rng, largest = np.random.default_rng(fit.recipe.seed), np.zeros(N_DRAWS)
    for errors in fit.uncertainty.joint_errors(estimate, N_DRAWS, rng):
        largest = np.fmax(largest, np.fmax.reduce(np.abs(errors), axis=0))
    largest /= np.sqrt(rng.chisquare(fit.dof, N_DRAWS) / fit.dof)
    return float(stdtr(fit.dof, -np.quantile(largest, level)))
