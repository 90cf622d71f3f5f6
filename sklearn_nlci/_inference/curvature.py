"""Second derivatives of the fitted values: curvature, and the observed information."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtri

from .._fitting.record import Fit
from .._solver.batch import Array

MAX_ELEMENTS = 10**8
COVARIANCES = ("expected", "observed", "sandwich")


@dataclass(frozen=True)
class Curvature:
    """Bates and Watts's relative curvatures, for the radius ``s * sqrt(p)``.

    Attributes
    ----------
    max_intrinsic, rms_intrinsic : float
        How far the surface of possible fits bends. Profile intervals need it flat.
    max_parameter_effects, rms_parameter_effects : float
        How unevenly the parameters cover that surface. Delta intervals for the
        parameters need them even.
    cutoff : float
        ``1 / (2 sqrt(F))``. Curvatures below it are negligible.
    """

    max_intrinsic: float
    max_parameter_effects: float
    rms_intrinsic: float
    rms_parameter_effects: float
    cutoff: float


def obstacle(fit: Fit) -> str | None:
    """Why second derivatives are not available for this fit, if they are not."""
    if fit.decayed:
        return "weight decay leaves the weights unidentified; fit with alpha=0"
    if fit.covariance.blind.size or fit.dof <= 0:
        return "the data do not determine every parameter; use a smaller model"
    if fit.model.n_params**2 * fit.residuals.size > MAX_ELEMENTS:
        return f"rows times parameters squared is over {MAX_ELEMENTS:,}; use fewer rows"
    return None


def curvature(fit: Fit, level: float) -> Curvature:
    n_params = fit.model.n_params
    tangent, second = _derivatives(fit)
    second = second.reshape(n_params**2, -1) * np.sqrt(n_params * fit.variance.mean())
    along = second @ tangent.T
    across = np.asarray(np.linalg.qr((second - along @ tangent).T, mode="r"))
    intrinsic, effects = (faces.reshape(-1, n_params, n_params) for faces in (across, along.T))
    cutoff = 0.5 / np.sqrt(fdtri(n_params, fit.dof * len(fit.variance), level))
    return Curvature(
        _largest(intrinsic), _largest(effects), _rms(intrinsic), _rms(effects), float(cutoff)
    )


def with_covariance(fit: Fit, form: str) -> Fit:
    """The fit with one of the three covariances of the thesis's section 3.2."""
    residuals = fit.problem.residuals(fit.members.theta).ravel()
    hessian = np.eye(fit.model.n_params) - _derivatives(fit)[1] @ residuals
    eigenvalues, axes = np.linalg.eigh(hessian)
    if eigenvalues[0] <= 0:
        raise ValueError(
            f"covariance={form!r} needs a fit at a minimum, and this one's Hessian is not "
            "positive definite. Use covariance='expected'."
        )
    root = fit.covariance.root @ (axes / eigenvalues ** (0.5 if form == "observed" else 1))
    return replace(fit, covariance=replace(fit.covariance, root=root))


def _derivatives(fit: Fit) -> tuple[Array, Array]:
    """First and second, in parameters that make the Jacobian orthonormal."""
    problem, theta, root = fit.problem, fit.members.theta, fit.covariance.root[0]

    def whitened(point: Array) -> Array:
        return root.T @ problem.whole_jacobian(point)

    step = 3e-4 * max(np.sqrt(fit.variance.mean()), 1e-4 * problem.targets.std())
    second = np.array([whitened(theta + move) - whitened(theta - move) for move in step * root.T])
    return whitened(theta), (second + second.transpose(1, 0, 2)) / (4 * step)


def _rms(faces: Array) -> float:
    n_params = faces.shape[1]
    total = 2 * np.sum(faces**2) + np.sum(np.trace(faces, axis1=1, axis2=2) ** 2)
    return float(np.sqrt(total / (n_params * (n_params + 2))))


def _largest(faces: Array) -> float:
    """The maximum of ``|u' faces u|`` over unit vectors, by ascent from many starts."""
    directions = np.random.default_rng(0).standard_normal((faces.shape[1], 32))
    best = 0.0
    for _ in range(500):
        directions /= np.linalg.norm(directions, axis=0)
        turned = faces @ directions
        bends = np.einsum("fpk,pk->fk", turned, directions)
        previous, best = best, float(np.linalg.norm(bends, axis=0).max())
        if abs(best - previous) <= 1e-12 * best:
            break
        uphill = np.einsum("fpk,fk->pk", turned, bends)
        directions += 3 * uphill / (np.linalg.norm(uphill, axis=0) + 1e-300)
    return best
