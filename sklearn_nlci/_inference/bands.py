"""Critical values: pointwise, or simultaneous over all the cells of a query."""

import numpy as np
from scipy.special import fdtri, stdtrit

from .._fitting.record import Fit
from .._solver.batch import BLOCK, Array, blocks
from .query import Query, gradient

N_DRAWS = 10_000


def critical_value(
    fit: Fit, query: Query, level: float, simultaneous: bool | str, n_cells: int
) -> float:
    """How many standard errors the interval reaches, under normal errors."""
    pointwise = float(stdtrit(fit.dof, (1 + level) / 2))
    bonferroni = float(-stdtrit(fit.dof, (1 - level) / (2 * n_cells)))
    if simultaneous == "bonferroni":
        return bonferroni
    if simultaneous == "scheffe":
        rank = fit.covariance.root.shape[2]
        if query.predictive:
            rank = n_cells
        elif fit.decayed:
            rank = min(rank, n_cells)
        return float(np.sqrt(rank * fdtri(rank, fit.dof, level)))
    if not simultaneous or n_cells == 1:
        return pointwise
    return float(np.clip(np.quantile(_largest_t(fit, query), level), pointwise, bonferroni))


@np.errstate(invalid="ignore", divide="ignore")
def _largest_t(fit: Fit, query: Query) -> Array:
    """Draws of the largest absolute t, from the linearised joint distribution."""
    rng = np.random.default_rng(fit.recipe.seed)
    n_members, n_outputs, n_rows = query.values.shape
    weight_draws = [
        root @ rng.standard_normal((root.shape[1], N_DRAWS)) for root in fit.covariance.root
    ]
    member_draws = rng.standard_normal((n_members, N_DRAWS))
    largest = np.zeros(N_DRAWS)
    for rows in blocks(n_rows, 4 * BLOCK // (N_DRAWS * n_outputs)):
        part = query.select(rows)
        scale = np.broadcast_to(np.sqrt(part.variance), part.noise.shape).reshape(-1, 1)
        errors = part.disagreements.reshape(n_members, -1).T @ member_draws
        for theta, draws in zip(fit.members.theta, weight_draws):
            errors += (scale * gradient(part.model, theta, part.inputs).T) @ draws
        errors /= np.sqrt(n_members)
        own = np.sqrt(part.noise**2 + part.edge_variance).reshape(-1, 1)
        if own.any():
            errors += own * rng.standard_normal(errors.shape)
        errors /= part.deviation.reshape(-1, 1)
        largest = np.fmax(largest, np.fmax.reduce(np.abs(errors), axis=0))
    return largest / np.sqrt(rng.chisquare(fit.dof, N_DRAWS) / fit.dof)
