"""Joint confidence regions for two parameters: Wald's ellipse, and the likelihood contour.

A pair of values is inside if its statistic is at most ``2 F(2, dof)``. Wald's statistic is the
squared distance from the estimate, in the metric of the covariance. The likelihood's is the rise
in the sum of squares over s^2, with the pair pinned and the other parameters refitted. Where the
covariance is a sandwich, that rise is scaled as the sandwich scales Wald's statistic.

References
----------
Brittain, S. (2000). Nonlinear Models for Neural Networks. MSc thesis, University of Natal.
Section 3.2 and equation (3.6), with two parameters in place of all.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._fitting.record import Fit
from .._models.quantity import ParameterValues
from .._solver.batch import Array
from .._solver.marquardt import solve
from .._solver.pin import Pin
from .._solver.workers import Workers
from .profile.limits import LEAST_NOISE, profile_deviations

# The pin's weight, over all that the data say. The statistic falls short by its inverse square.
STIFFNESS = 300.0
# A pair is approached in this many steps, so that each refit starts near its minimum.
N_STAGES = 3
# A grid goes this far past the region, and at most so many times as far as the ellipse.
MARGIN, FARTHEST = 1.15, 8.0


@dataclass(frozen=True)
class Plane:
    """Two parameters, in coordinates in which least squares has the covariance s^2 I."""

    fit: Fit
    centre: Array  # (2,) the estimates, in the user's units
    axes: Array  # (2, 2) the user's values are ``centre + coordinates @ axes``
    coordinates: ParameterValues
    dof: float
    pair: ParameterValues

    @classmethod
    def of(cls, fit: Fit, pair: ParameterValues) -> Plane:
        estimate, theta = fit.uncertainty.estimate(pair), fit.members.theta[0]
        axes = np.linalg.qr(fit.covariance.root[0].T @ pair.gradient(theta)).R
        slopes = pair.slopes @ np.linalg.inv(axes)
        coordinates = replace(pair, offsets=-theta @ slopes, slopes=slopes, bounds=None)
        return cls(fit, estimate.centre[0], axes, coordinates, float(estimate.dof.min()), pair)

    def statistic(self, points: Array, method: str) -> Array:
        """At ``(n, 2)`` values of the parameters. It is infinite outside their bounds or domain."""
        fit, places = self.fit, (points - self.centre) @ np.linalg.inv(self.axes)
        factor = fit.uncertainty.roots()[0].T @ self.coordinates.slopes[0]
        covariance = fit.variance.mean() * factor.T @ factor
        wald = np.sum(places * np.linalg.solve(covariance, places.T).T, axis=1)
        wald[(points != self.pair.confined(points.T[None])[0].T).any(axis=1)] = np.inf
        if method == "delta" or np.sqrt(fit.variance.mean()) < LEAST_NOISE * fit.rounding:
            return wald
        return np.where(wald > 0, wald * self._rise(places) / np.sum(places**2, axis=1), 0)

    def grid(self, threshold: float, method: str, size: int, workers: Workers) -> Array:
        """``(size, size, 2)`` values of the parameters, which span the region."""
        estimate = self.fit.uncertainty.estimate(self.coordinates)
        scores = np.sqrt(threshold) * np.tile([-1.0, 1.0], (1, 2, 1))
        deviations = estimate.deviation[..., None]
        if method == "profile":
            profiled = profile_deviations(self.fit, estimate, scores, workers)
            deviations = np.fmin(profiled, FARTHEST * deviations)
        sides = [np.linspace(low, high, size) for low, high in (MARGIN * scores * deviations)[0]]
        return self.centre + np.stack(np.meshgrid(*sides), axis=-1) @ self.axes

    def _rise(self, places: Array) -> Array:
        """In the least sum of squares, when the coordinates are pinned at each place."""
        fit, root = self.fit, self.fit.covariance.root[0]
        moves = places @ (self.coordinates.slopes[0].T @ root) @ root.T / N_STAGES
        theta = np.tile(fit.members.theta, (len(places), 1))
        weights = np.full((1, 1, 2), STIFFNESS)
        for stage in range(1, N_STAGES + 1):
            pin = Pin(self.coordinates, places[:, None] * stage / N_STAGES, weights)
            problem = replace(fit.refit_problem, pin=pin)
            # A straight step can leave the model's domain, and then the pin must do the moving.
            defined = np.isfinite(problem.sum_of_squares(theta + moves))
            start = np.where(defined[:, None], theta + moves, theta)
            tol = 1e-5 / (fit.residual_dof + 1)  # of the cost, which is about dof times s^2
            theta, cost, *_ = solve(problem, start, tol=tol, max_iter=fit.recipe.max_iter)
        rise = np.maximum(cost - fit.problem.sum_of_squares(fit.members.theta), 0)
        return np.where(np.isnan(rise), np.inf, rise)
