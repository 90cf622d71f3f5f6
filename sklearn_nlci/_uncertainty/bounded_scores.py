"""The profile t at which a limit lies where another covariance, within the same bounds, puts it.

A profile follows the sum of squares, and so the covariance of independent rows. Without bounds,
scaling its threshold gives the limits of any other covariance. With them it does not: the path
meets bounds that the true errors never reach, and misses others. So the linearised problem is
solved under both covariances, and the threshold is the rise that takes one to the other's limit.

References
----------
Hildreth, C. (1957). Naval Research Logistics Quarterly, 4, 79-85.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._solver.batch import Array

# The pull is sought within this factor of the one that would do without bounds.
PULL_RANGE, HALVINGS = 1e3, 24
# One sweep over the bounds is exact if only one is active, and each goes on from the last.
SWEEPS = 20


@dataclass(frozen=True)
class Ellipsoid:
    """Parameters ``centre + root @ z`` within ``(2, p)`` bounds, at a cost of ``z'z``."""

    centre: Array
    root: Array
    bounds: Array

    def path(self, gradients: Array, noise: Array) -> Callable[[Array], tuple[Array, Array]]:
        """For ``(p, m)`` gradients, a map from a pull on each to its move and the rise in cost.

        A new observation's ``noise`` is a deviation, which yields to the pull as well.
        """
        slopes = self.root.T @ gradients
        deviations = np.sqrt(np.sum(slopes**2, axis=0) + noise**2)
        least = np.sum(self._nearest(0 * slopes[:, :1], np.zeros((len(self.root), 1))) ** 2)
        forces = np.zeros(gradients.shape)

        def at(pulls: Array) -> tuple[Array, Array]:
            z = self._nearest(slopes * pulls / deviations, forces)
            own = noise * pulls / deviations
            rise = np.sum(z**2, axis=0) + own**2 - least
            return np.sum(slopes * z, axis=0) + noise * own, rise

        return at

    def _nearest(self, points: Array, forces: Array) -> Array:
        """Within the bounds. Each bound's force is improved in place."""
        z, lengths = points + self.root.T @ forces, np.sum(self.root**2, axis=1)
        bounded = np.flatnonzero(np.isfinite(self.bounds).any(axis=0) & (lengths > 0))
        for j in np.tile(bounded, SWEEPS if len(bounded) > 1 else 1):
            free = self.centre[j] + self.root[j] @ z - lengths[j] * forces[j]
            force = (np.clip(free, *self.bounds[:, j]) - free) / lengths[j]
            z += np.outer(self.root[j], force - forces[j])
            forces[j] = force
        return z


def matching_scores(
    true: Ellipsoid, plain: Ellipsoid, gradients: Array, noise: Array, scores: Array
) -> Array:
    """``(m,)`` scores for a profile of ``plain``, whose variance is scaled to the true one."""
    gradients, wanted = gradients * np.sign(scores), np.abs(scores)
    true_variance, plain_variance = (
        np.sum((region.root.T @ gradients) ** 2, axis=0) for region in (true, plain)
    )
    ratio = true_variance / plain_variance
    true_path, plain_path = true.path(gradients, noise), plain.path(gradients, noise / ratio**0.5)
    move, rise = true_path(_solved(lambda pulls: true_path(pulls)[1] < wanted**2, wanted))
    near = move - 1e-6 * np.sqrt(true_variance)  # at a bound, any greater pull would do as well
    pulls = _solved(lambda pulls: plain_path(pulls)[0] < near, wanted * ratio**0.5)
    found = np.sqrt(plain_path(pulls)[1] / ratio)
    # Where the bounds themselves are the limit, the profile must not stop just short of them.
    found = np.where(rise < 0.99 * wanted**2, found + wanted, found)
    return np.where(found > 0, np.copysign(found, scores), scores)


def _solved(falls_short: Callable[[Array], Array], guess: Array) -> Array:
    pulls = guess
    for halving in range(1, HALVINGS + 1):
        pulls = pulls * PULL_RANGE ** (np.where(falls_short(pulls), 1, -1) / 2**halving)
    return pulls
