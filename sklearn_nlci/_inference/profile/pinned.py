"""Refit with a quantity pinned: one point of its profile, for a batch of limits.

The pin is a pseudo-observation, ``w (m - psi)``. Whatever ``m`` and ``w`` are, the solution
lies on the profile of ``psi``, whose slope there is ``2 w^2 (m - psi)``. A new observation
is ``psi`` plus its noise, and that noise acts as a second spring in line with the pin.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._models.quantity import Quantity
from ..._solver.batch import Array, order_for, take
from ..._solver.marquardt import WARM_DAMPING, solve
from ..._solver.pin import Pin
from ..._solver.problem import Problem

# The pin's weight, relative to all that the data say about psi. More would bend the solver's
# valley; less would skip concave stretches of the profile.
STIFFNESS = 10.0
# Refits may leave this share of the accuracy wanted.
REFIT_ERROR = 0.05
# A walk that ends under this share of the critical t did not reach the threshold.
SHORT = 0.95


class Point(NamedTuple):
    """A point of each profile."""

    theta: Array
    distance: Array  # outward from the estimate
    ratio: Array  # the profile t statistic over its critical value: 1 at the limit
    slope: Array  # of the ratio, by the distance
    converged: Array

    def select(self, index: Array) -> Point:
        return Point(*(part[index] for part in self))

    def store(self, index: Array, points: Point) -> None:
        for part, new in zip(self, points):
            part[index] = new


def at_wall(ends: Point) -> Array:
    """Which walks stopped short of the threshold."""
    return ends.ratio < SHORT


@dataclass(frozen=True)
class Limits:
    """A batch of limits to find: all of one member, or each with a problem of its own."""

    problem: Problem
    theta: Array  # (batch or 1, p) the minimum
    cost: Array  # (batch or 1,) there
    quantity: Quantity  # with one column for each limit's problem
    rows: Array  # each limit's row of the quantity
    signs: Array  # which way is outward
    centre: Array  # the quantity at the minimum
    threshold: Array  # the rise in the cost at the limit
    noise: Array  # a new observation's variance over s^2, or zero
    enough: Array  # a limit known to be further than this counts as infinite
    accuracy: float
    max_iter: int
    refit_error: float = REFIT_ERROR
    least_damping: float = 0.0

    def __len__(self) -> int:
        return len(self.signs)

    def select(self, index: Array) -> Limits:
        names = ("rows", "signs", "centre", "threshold", "noise", "enough")
        arrays = {name: getattr(self, name)[index] for name in names}
        return replace(
            self,
            problem=self.problem.select(index, order_for(len(index), self.theta.shape[1])),
            theta=take(self.theta, index),
            cost=take(self.cost, index),
            quantity=self.quantity.of_problems(index),
            **arrays,
        )

    def at_minimum(self) -> Point:
        zeros = np.zeros(len(self))
        theta = self.theta + zeros[:, None]
        return Point(theta, zeros, zeros.copy(), zeros.copy(), zeros == 0)

    def distances(self, theta: Array) -> Array:
        """How far outward the quantity is at each of ``theta``."""
        values = self.quantity.evaluate(theta).values()[np.arange(len(self)), self.rows, 0]
        return self.signs * (values - self.centre)

    def outward_gradients(self, theta: Array) -> Array:
        jacobian = self.quantity.evaluate(theta).jacobian()
        return self.signs[:, None] * jacobian[np.arange(len(self)), :, self.rows, 0]

    def ratios(self, cost: Array) -> Array:
        return np.sqrt(np.maximum(cost - self.cost, 0) / self.threshold)

    def refit(
        self,
        start: Array,
        distance: Array,
        span: Array,
        slope: Array,
        max_iter: int,
        damping: Array | float = WARM_DAMPING,
    ) -> Point:
        """Aim at ``distance``, where the ratio is expected to have about this ``slope``.

        ``span`` is the distance over which the profile changes much. It sets the pin's weight.
        """
        slack = (span / STIFFNESS) ** 2 / self.threshold  # the pin's 1 / w^2
        aim = distance + slack * self.threshold * np.clip(slope, 0, 1 / span)
        shape, cells = (len(self), self.quantity.shape[0], 1), (np.arange(len(self)), self.rows, 0)
        order = order_for(*start.shape)
        targets, weights = np.zeros(shape, order=order), np.zeros(shape, order=order)
        targets[cells], weights[cells] = (
            self.centre + self.signs * aim,
            (slack + self.noise) ** -0.5,
        )
        solution = solve(
            replace(self.problem, pin=Pin(self.quantity, targets, weights)),
            start,
            tol=self.refit_error * self.accuracy * self.threshold / (self.cost + self.threshold),
            max_iter=max_iter,
            damping=np.maximum(damping, self.least_damping),
        )
        force = (aim - self.distances(solution.theta)) / (slack + self.noise)
        cost = solution.cost - slack * force**2
        # From a far start the pin can be so much of the cost that subtracting it leaves rounding.
        if (solution.cost > 1e6 * (self.cost + self.threshold)).any():
            squares = self.problem.sum_of_squares(solution.theta)
            cost = self.problem.cost(solution.theta, squares) + self.noise * force**2
        ratio = self.ratios(cost)
        # On a level stretch both the force and the ratio are only what the refit left undone.
        resolved = np.maximum(ratio, np.sqrt(self.refit_error * self.accuracy))
        slope = force / (resolved * self.threshold)
        return Point(solution.theta, aim - slack * force, ratio, slope, solution.converged)
