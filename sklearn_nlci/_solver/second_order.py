"""A first step for problems that start at one point, and differ only in their targets.

They share the model's second derivatives ``H`` there, so a few matrix products give every solution
to second order in its errors ``e``. In coordinates where ``J'J = I``, with ``z = J'e``,

    step = z + H'(e - Jz) z - J'H[z, z] / 2.

References
----------
Box, M. J. (1971). Journal of the Royal Statistical Society B, 33, 171-201.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .batch import Array, dot
from .problem import Problem

# Second derivatives are differences over this many standard errors.
REACH = 0.1
# A second term this many times as long as the first shows that the series has failed.
MAX_CORRECTION = 2.0


@dataclass(frozen=True)
class Expansion:
    axes: Array  # (p, p), along which J'J = I
    values: Array  # (n_cells,) of the model
    readings: Array  # (p + p * p, n_cells): they turn unweighted errors into z and H'(e - Jz)
    bends: Array  # (p, p * p) J'H / 2

    @classmethod
    def at(
        cls, problem: Problem, theta: Array, root: Array, noise: float, negligible: float = 0.0
    ) -> Self | None:
        """``root`` is a factor of ``inv(J'J)`` at the ``(1, p)`` point.

        None if the second order would gain only a ``negligible`` cost, or at a domain's edge.
        """
        n_params, length = len(root), REACH * noise
        points = theta + length * np.vstack([np.zeros(n_params), root.T, -root.T])
        jacobians = np.concatenate([part for _, part in problem.weighted_jacobians(points)], axis=3)
        jacobians = root.T @ jacobians.reshape(len(points), n_params, -1)
        tangents, (above, below) = jacobians[0], np.split(jacobians[1:], 2)
        second = (above - below).reshape(n_params**2, -1) / (2 * length)
        if not (np.isfinite(jacobians).all() and np.sum((noise**2 * second) ** 2) > negligible):
            return None
        along = second @ tangents.T
        readings = np.vstack([tangents, second - along @ tangents])
        if problem.weights is not None:
            readings *= problem.weights.ravel()
        values = problem.model.evaluate(theta, problem.inputs).values().ravel()
        return cls(root, values, readings, along.T / 2)

    def step(self, targets: Array) -> tuple[Array, Array]:
        """Each problem's step, and the gain in cost that it predicts."""
        n_params, dtype = len(self.axes), targets.dtype
        errors = targets.reshape(len(targets), -1) - self.values.astype(dtype)
        z, pulls = np.split(self.readings.astype(dtype) @ errors.T, [n_params])
        correction = np.einsum("jkb,kb->jb", pulls.reshape(n_params, n_params, -1), z)
        first, second = dot(z.T, z.T), dot(z.T, correction.T)
        correction -= self.bends.astype(dtype) @ (z[:, None] * z).reshape(n_params**2, -1)
        sound = (dot(correction.T, correction.T) < MAX_CORRECTION**2 * first) & (second > -first)
        return (self.axes @ (z + sound * correction)).T, first + sound * second
