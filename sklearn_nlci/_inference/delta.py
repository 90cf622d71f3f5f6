"""Intervals by linearisation.

References
----------
Brittain, S. (2000). Nonlinear Models for Neural Networks. MSc thesis, University of Natal.
Equation (3.5).
"""

from .._fitting.record import Fit
from .._noise.far_tails import fit_far_tails
from .._noise.shapes import Shape, Textbook
from .._solver.batch import Array
from .._uncertainty.estimate import Estimate
from .atoms import with_atoms


def delta_limits(fit: Fit, estimate: Estimate, critical: Array) -> Array:
    """Limits of shape ``(*quantity.shape, 2)``, in the model's units."""
    return limits_from_deviations(fit, estimate, critical, estimate.deviation[..., None])


def limits_from_deviations(
    fit: Fit, estimate: Estimate, critical: Array, deviations: Array
) -> Array:
    """Step out ``critical`` deviations on each side, or as the errors' shape requires."""
    return values_at_scores(fit, estimate, critical[..., None] * [-1, 1], deviations)


def values_at_scores(fit: Fit, estimate: Estimate, scores: Array, deviations: Array) -> Array:
    """The quantiles at the levels of ``(*quantity.shape, k)`` t scores, in the model's units."""
    if not estimate.predictive:
        return estimate.centre[..., None] + scores * deviations
    errors = fit.remembered(error_shape).in_doubt(scores, estimate.dof[..., None])
    values = estimate.centre[..., None] + errors * deviations
    return with_atoms(fit, estimate, scores, values)


def error_shape(fit: Fit) -> Shape:
    """The shape of a new observation's error.

    Under ``noise="auto"`` the textbook's normal errors give way to the residuals' own shape, if
    those clearly reject them. Most fits are never asked, so the test waits until now.
    """
    shape, may_learn = fit.noise.shape, fit.recipe.noise == "auto" and not fit.recipe.absolute_sigma
    if may_learn and isinstance(shape, Textbook) and shape.is_clearly_not_normal():
        return fit_far_tails(shape.residuals, fit.dof)
    return shape
