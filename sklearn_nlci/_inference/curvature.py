"""Measure how far a model is from linear, near its fit.

References
----------
Bates, D. M. and Watts, D. G. (1980). Journal of the Royal Statistical Society B, 42, 1-25.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from .._fitting.record import Fit
from .._solver.batch import Array
from .information import whitened_derivatives

# The greatest curvature is sought from this many directions, for at most this many steps.
N_DIRECTIONS, MAX_STEPS = 32, 500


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


def curvature(fit: Fit, level: float) -> Curvature:
    n_params = fit.model.n_params
    tangent, second = whitened_derivatives(fit)
    second = second.reshape(n_params**2, -1) * np.sqrt(n_params * fit.variance.mean())
    along = second @ tangent.T
    across = np.asarray(np.linalg.qr((second - along @ tangent).T, mode="r"))
    intrinsic, effects = (faces.reshape(-1, n_params, n_params) for faces in (across, along.T))
    cutoff = 0.5 / np.sqrt(fdtri(n_params, fit.dof * len(fit.variance), level))
    return Curvature(
        _largest(intrinsic), _largest(effects), _rms(intrinsic), _rms(effects), float(cutoff)
    )


def _rms(faces: Array) -> float:
    n_params = faces.shape[1]
    total = 2 * np.sum(faces**2) + np.sum(np.trace(faces, axis1=1, axis2=2) ** 2)
    return float(np.sqrt(total / (n_params * (n_params + 2))))


def _largest(faces: Array) -> float:
    """The maximum of ``|u' faces u|`` over unit vectors, by ascent from many starts."""
    directions = np.random.default_rng(0).standard_normal((faces.shape[1], N_DIRECTIONS))
    best = 0.0
    for _ in range(MAX_STEPS):
        directions /= np.linalg.norm(directions, axis=0)
        turned = faces @ directions
        bends = np.einsum("fpk,pk->fk", turned, directions)
        previous, best = best, float(np.linalg.norm(bends, axis=0).max())
        if not abs(best - previous) > 1e-12 * best:
            break
        uphill = np.einsum("fpk,fk->pk", turned, bends)
        directions += 3 * uphill / (np.linalg.norm(uphill, axis=0) + 1e-300)
    return best
