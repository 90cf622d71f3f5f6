"""Steps that keep parameters within their bounds.

A parameter at a bound that the slope presses against is held there. One that the step would
carry past a bound is moved onto it, and the others are solved for again. Both are done by a
ridge so stiff that the parameter goes where it is told.

References
----------
Bertsekas, D. P. (1982). SIAM Journal on Control and Optimization, 20, 221-246.
"""

import numpy as np

from .batch import Array, diagonal, dot
from .normal_equations import factorise, gram_diagonal

# Large enough to outweigh the data, and small enough to square.
STIFF = 1e20


def bounded_step(
    system: Array, ridge: Array, slope: Array, theta: Array, bounds: Array
) -> tuple[Array, Array]:
    """The damped step, and the gain in cost that it predicts."""
    below, above = bounds[0] - theta, bounds[1] - theta
    held = ((below >= 0) & (slope < 0)) | ((above <= 0) & (slope > 0))
    stiffness = STIFF * gram_diagonal(system) + 1e-300
    step = np.where(held, 0, factorise(system, ridge + held * stiffness).solve(slope))
    crossing = (step < below) | (step > above)
    if not crossing.any():
        return step, dot(step, slope + ridge * step)

    rows = np.flatnonzero(crossing.any(axis=1))
    system, slope_here, ends = system[rows], slope[rows], (below[rows], above[rows])
    gain = dot(step, slope + ridge * step)
    forced = (held | crossing)[rows] * stiffness[rows]
    onto = np.clip(step[rows], *ends)
    again = factorise(system, ridge[rows] + forced).solve(slope_here + forced * onto)
    again = np.where(forced > 0, onto, np.clip(again, *ends))
    step[rows] = again
    # Clipping can leave a step that gains nothing. It then fails, and the damping shortens it.
    predicted = 2 * dot(again, slope_here) - _quadratic(system, again)
    gain[rows] = np.where(predicted > 0, predicted, gain[rows])
    return step, gain


def _quadratic(system: Array, vectors: Array) -> Array:
    """``v' J'J v``, from either form of the system."""
    if system.shape[2] < system.shape[1]:
        return np.sum(np.einsum("bp,bpn->bn", vectors, system) ** 2, axis=1)
    lower = np.einsum("bi,bij,bj->b", vectors, np.tril(system), vectors)
    return 2 * lower - dot(diagonal(system) * vectors, vectors)
