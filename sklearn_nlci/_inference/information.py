"""Second derivatives of the fitted values, and the observed information that they give."""

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import Array

MAX_ELEMENTS = 10**8
# Differences span this share of a standard error, or of this share of y's spread if more.
STEP, LEAST_NOISE = 3e-4, 1e-4


def obstacle(fit: Fit) -> str | None:
    """Why second derivatives are not available for this fit, if they are not."""
    if reason := fit.uncertainty.why_unidentified:
        return f"{reason}; fit with alpha=0"
    if fit.covariance.null_space.size or fit.dof <= 0:
        return "the data do not determine every parameter; use a smaller model"
    if fit.model.n_params**2 * fit.residuals.size > MAX_ELEMENTS:
        return f"rows times parameters squared is over {MAX_ELEMENTS:,}; use fewer rows"
    return None


def whitened_derivatives(fit: Fit) -> tuple[Array, Array]:
    """First and second, in parameters that make the Jacobian orthonormal."""
    problem, theta, root = fit.problem, fit.members.theta, fit.covariance.root[0]

    def whitened(point: Array) -> Array:
        return root.T @ problem.whole_jacobian(point)

    step = STEP * max(np.sqrt(fit.variance.mean()), LEAST_NOISE * problem.targets.std())
    second = np.array([whitened(theta + move) - whitened(theta - move) for move in step * root.T])
    return whitened(theta), (second + second.transpose(1, 0, 2)) / (4 * step)


def inverse_hessian_power(fit: Fit, power: float) -> Array:
    """That power of the inverse of half the Hessian, in whitened parameters."""
    residuals = fit.problem.residuals(fit.members.theta).ravel()
    hessian = np.eye(fit.model.n_params) - whitened_derivatives(fit)[1] @ residuals
    eigenvalues, axes = np.linalg.eigh(hessian)
    if not eigenvalues[0] > 0:
        raise ValueError(
            "This covariance needs a fit at a minimum, and this one's Hessian is not positive "
            "definite. Use covariance='expected'."
        )
    return axes / eigenvalues**power @ axes.T
