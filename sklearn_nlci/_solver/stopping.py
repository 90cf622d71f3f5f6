"""When to stop working on each problem of a batch.

A problem has converged when one of three rules holds: the next step promises too little,
ever shorter steps all fail, or many steps together have gained too little.
"""

import numpy as np

from .batch import Array
from .problem import Problem

# Slow progress is judged over this many steps.
CRAWL_STEPS = 25
# After this many failures in a row the damping has grown by 2**77, and steps are rounding.
MAX_FAILURES = 11
# A network reaches an exact fit only in the limit. It may stop at this many roundings.
NETWORK_EXACTNESS = 1e9
# Squared relative errors of an exact fit: rounding of the targets' size, and the error of
# numerical derivatives in their spread.
SIZE_ERROR, SPREAD_ERROR = 1e-28, 1e-19
# The share of the tolerance that applies before any step has been tried; in the flattest
# valley; and while the damping is still falling fast.
FIRST_PATIENCE, LEAST_PATIENCE, DAMPED_PATIENCE = 1e-3, 0.02, 0.1
# Under weight decay, each step of a refit gains about this many times what the next would.
GAIN_FALL = 3.0


class StoppingRules:
    """The rules, with what they remember about each unfinished problem."""

    def __init__(
        self, problem: Problem, cost: Array, tol: Array | float, negligible: float, rough: float
    ) -> None:
        rounding = _cost_of_rounding(problem) if problem.rounding is None else problem.rounding
        rounding = np.full(len(cost), rounding)
        self.tol, self.negligible = np.full(len(cost), tol), negligible + rounding
        self.exactness = NETWORK_EXACTNESS * rounding * problem.model.standardised
        self.patience = np.full(len(cost), FIRST_PATIENCE)
        self.earlier_cost, self.first_cost, self.rough = cost.copy(), cost.copy(), rough

    def judge(
        self, iteration: int, cost: Array, gain: Array, n_failures: Array
    ) -> tuple[Array, Array]:
        """Which problems have converged, and which can make no further step."""
        stuck = n_failures >= MAX_FAILURES
        converged = self._promises_little(cost, gain) | (stuck & np.isfinite(gain))
        if iteration % CRAWL_STEPS == 0:
            converged |= self._crawls(cost) & (iteration > CRAWL_STEPS)
            self.earlier_cost = cost.copy()
        return converged & np.isfinite(cost), stuck

    def is_last(self, cost: Array, gain: Array, n_failures: Array) -> Array:
        """Which steps would leave little enough for a rough search to end."""
        return (n_failures == 0) & (gain < GAIN_FALL * self.rough * (self.first_cost - cost))

    def observe(self, gain_ratio: Array, damped: Array) -> None:
        """Trust a small predicted gain less where the last step beat its prediction.

        A ratio near 2 means a valley much flatter than the linearisation believes. A good
        step under damping means that the next ones will be longer.
        """
        self.patience = np.minimum(np.maximum(2 - gain_ratio, LEAST_PATIENCE), 1)
        self.patience[(gain_ratio > 0.75) & damped] *= DAMPED_PATIENCE

    def keep(self, index: Array) -> None:
        self.tol, self.patience = self.tol[index], self.patience[index]
        self.earlier_cost, self.first_cost = self.earlier_cost[index], self.first_cost[index]
        self.negligible, self.exactness = self.negligible[index], self.exactness[index]

    def _promises_little(self, cost: Array, gain: Array) -> Array:
        return np.abs(gain) <= (self.tol * cost + self.negligible) * self.patience

    def _crawls(self, cost: Array) -> Array:
        """A minimum at infinity is never reached, only crept towards."""
        return self.earlier_cost - cost < CRAWL_STEPS * (self.tol * cost + self.exactness)


def _cost_of_rounding(problem: Problem) -> float:
    """The cost that an exact fit is left with. It goes by the rows' upper quartile."""
    weights = 1 if problem.weights is None else problem.weights[0].astype(float)
    targets = problem.targets[0].astype(float)
    spread = targets if problem.model.standardised else targets - np.median(targets)
    terms = np.ravel(weights**2 * (SIZE_ERROR * targets**2 + SPREAD_ERROR * spread**2))
    typical = 3 * (len(terms) - 1) // 4
    return float(len(terms) * np.partition(terms, typical)[typical])
