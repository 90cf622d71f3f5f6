"""Profile-likelihood intervals: the thesis's equation (3.8), for any model.

A limit is the extreme of ``psi(theta)`` subject to ``F(theta) <= F_min + s^2 t^2``. To
find it, append a pseudo-observation ``w (m - psi)`` to the data and refit. Whatever ``m``
and ``w`` are, the solution lies on the profile, whose slope there is ``2 w^2 (m - psi)``.
So Newton's method can move ``m`` until ``tau = sqrt(F - F_min) / s`` equals ``t``.

For a new observation the appended row has that observation's weight and counts in ``F``,
and the limit is ``m`` itself.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from .._fitting.covariance import factor_covariance
from .._fitting.record import Fit
from .._solver.batch import Array, blocks, order_for
from .._solver.marquardt import solve
from .._solver.parallel import Workers
from .._solver.problem import Problem
from .delta import limits_from_deviations
from .query import Query, gradient, linearised_query

# The pseudo-observation's weight, relative to all that the data say about psi. More
# would bend the solver's valley; less would skip concave stretches of the profile.
STIFFNESS = 10.0
MAX_ROUNDS = 80
MAX_STALLS = 5
TASK_WORK = 3e8


def profile_limits(fit: Fit, query: Query, critical: float, workers: Workers) -> Array:
    """Limits of shape ``(n_outputs, m, 2)``."""
    distances = profile_distances(fit, query, np.array([-critical, critical]), workers)
    # In another minimum the units have other roles, so only predictions compare.
    if fit.members.rivals is not None and query.model is fit.model:
        for theta in fit.members.rivals[:, None]:
            rival = _rival_distances(fit, query, theta, critical, workers)
            distances = np.where(rival > distances, rival, distances)
    return limits_from_deviations(fit, query, critical, distances / critical)


def _rival_distances(
    fit: Fit, query: Query, theta: Array, critical: float, workers: Workers
) -> Array:
    """How far the part of the confidence region around another minimum reaches."""
    problem = fit.problem
    least, other = (np.sum(problem.residuals(point) ** 2) for point in (fit.members.theta, theta))
    room = critical**2 - (other - least) / fit.variance.mean()
    if room < 0.1:
        return np.zeros(1)
    rival = replace(
        fit, members=replace(fit.members, theta=theta), covariance=factor_covariance(problem, theta)
    )
    there = linearised_query(rival, fit.model, query.inputs, query.variance)
    # The variances only set the first guess, and a rival's are often wild.
    guess = np.minimum(there.unit_variance, 100 * query.unit_variance)
    there = replace(query, values=there.values, unit_variance=guess)
    distances = profile_distances(rival, there, np.sqrt(room) * np.array([-1, 1]), workers)
    return distances + (there.centre - query.centre)[..., None] * [-1, 1]


def profile_distances(fit: Fit, query: Query, scores: Array, workers: Workers) -> Array:
    """How far from the estimate the profile t statistic equals each score.

    The shape is ``(n_outputs, m, len(scores))``.
    """
    mean_variance = query.variance * query.unit_variance
    # Noise this slight would make its row too stiff to refit, and can be added afterwards.
    with_noise = query.noise**2 > 1e-3 * mean_variance
    deviation = np.sqrt(mean_variance + with_noise * query.noise**2)
    distances = np.minimum(deviation, 1e300)[..., None] * np.abs(scores)
    distances[distances > 1e250] = np.inf
    # Where the noise is near rounding, the profile is its linearisation.
    searched = np.isfinite(distances) & (distances > 0)
    searched &= (np.sqrt(query.variance) > (1e8 if fit.decayed else 1e5) * fit.rounding)[..., None]
    problem = fit.problem
    horizons = 1e4 * distances
    if query.model is fit.model:  # predictions, unlike parameters, have a natural scale
        horizons = np.maximum(10 * distances, 1e3 * np.ptp(problem.targets))
    size = int(np.clip(TASK_WORK / problem.step_work, 2, 2000))
    tasks, places = [], []
    bases = _bases(fit, query, problem)
    for member, noisy in product(range(len(bases)), (False, True)):
        found = np.nonzero(searched[member] & (with_noise[member] == noisy)[..., None])
        for part in blocks(len(found[0]), size):
            outputs, rows, columns = (index[part] for index in found)
            places.append((member, outputs, rows, columns))
            cell = (outputs, rows)
            tasks.append(
                _Limits(
                    base=bases[member],
                    inputs=query.inputs[0, :, rows],
                    outputs=outputs,
                    signs=np.sign(scores[columns]),
                    threshold=query.variance[outputs, 0] * scores[columns] ** 2,
                    guess=distances[places[-1]],
                    horizon=horizons[places[-1]],
                    weight=np.sqrt(query.variance[outputs, 0]) / query.noise[cell]
                    if noisy
                    else None,
                )
            )
    accuracy = 1e-2 if fit.decayed else 1e-3
    search = partial(_search, accuracy=accuracy, max_iter=fit.recipe.max_iter)
    workers = workers.for_work(20 * searched.sum() * problem.step_work)
    for place, result in zip(places, workers.map(search, tasks, "profile")):
        distances[place] = result
    # Members combine as their variances do in the delta method.
    added = query.model_variance + np.mean(~with_noise, axis=0) * query.noise**2
    return np.sqrt(np.mean(distances**2, axis=0) + added[..., None] * scores**2)


class _Base(NamedTuple):
    """One member at its minimum."""

    problem: Problem
    theta: Array
    cost: float
    root: Array


def _bases(fit: Fit, query: Query, problem: Problem) -> list[_Base]:
    theta = fit.members.theta
    if fit.decayed:
        # Gains that the fit left on the table would otherwise widen the interval.
        tol = fit.recipe.tolerance(fit.sample)
        theta = solve(problem, theta, tol=tol / 10, max_iter=fit.recipe.max_iter).theta
    cost = problem.cost(theta, np.sum(problem.residuals(theta) ** 2, axis=(1, 2)))
    missing = query.inputs.shape[1] - problem.inputs.shape[1]
    inputs = np.pad(problem.inputs, [(0, 0), (0, missing), (0, 0)])
    problem = replace(problem, model=query.model.for_refits(), inputs=inputs)
    return [
        _Base(problem.select(slice(k, k + 1)), theta[k], cost[k], root)
        for k, root in enumerate(fit.covariance.root)
    ]


@dataclass(frozen=True)
class _Limits:
    """A batch of limits to find, all of one member."""

    base: _Base
    inputs: Array  # (batch, n_features)
    outputs: Array
    signs: Array
    threshold: Array  # the rise in F at the limit
    guess: Array  # the distance by linearisation
    horizon: Array  # a profile still inside the threshold here counts as unbounded
    weight: Array | None  # of a new observation; None for the mean

    def linearised(self) -> tuple[Array, Array]:
        """Each estimate, and the move in theta per unit of distance."""
        model, theta, root = self.base.problem.model, self.base.theta, self.base.root
        inputs, cells = self.inputs.T[None], np.arange(len(self.inputs))
        centre = model.evaluate(theta[None], inputs).values()[0, self.outputs, cells]
        whitened = gradient(model, theta, inputs)[:, self.outputs * len(cells) + cells].T @ root
        total = np.sum(whitened**2, axis=1) + (0 if self.weight is None else self.weight**-2)
        return centre, whitened @ root.T * (self.signs / total)[:, None]

    def refit(
        self, active: Array, start: Array, target: Array, weight: Array, tol: float, max_iter: int
    ) -> tuple[Array, Array, Array, Array]:
        """Solutions, their psi, their rise in total cost, and whether they converged."""
        data, cells, outputs = (self.base.problem, np.arange(len(active)), self.outputs[active])
        order = order_for(*start.shape)

        def extended(rows: Array | float, size: int) -> Array:
            array = np.zeros((len(active), size, data.inputs.shape[2] + 1), order=order)
            array[..., :-1] = rows
            return array

        inputs = extended(data.inputs, data.inputs.shape[1])
        targets = extended(data.targets, data.model.n_outputs)
        weights = extended(1.0 if data.weights is None else data.weights, data.model.n_outputs)
        inputs[..., -1] = self.inputs[active]
        targets[cells, outputs, -1], weights[cells, outputs, -1] = target, weight
        problem = Problem(data.model, inputs, targets, weights, data.penalty)
        solution = solve(problem, start, tol=tol, max_iter=max_iter)
        psi = data.model.evaluate(solution.theta, inputs[..., -1:]).values()[cells, outputs, 0]
        return solution.theta, psi, solution.cost - self.base.cost, solution.converged


@np.errstate(all="ignore")
def _search(limits: _Limits, *, accuracy: float, max_iter: int) -> Array:
    """Safeguarded Newton on ``tau / t = 1``. Unverified limits are NaN."""
    base, n_limits = limits.base, len(limits.guess)
    centre, direction = limits.linearised()
    tol = 0.05 * accuracy * limits.threshold.min() / (base.cost + limits.threshold.max())
    result = np.full(n_limits, np.nan)
    # The farthest point known to be inside the threshold, and the nearest outside it.
    inside, outside = np.zeros(n_limits), np.full(n_limits, np.inf)
    stalls = np.zeros(n_limits, dtype=int)  # rounds since psi last moved outward
    inside_theta = np.tile(base.theta, (n_limits, 1))
    active, wanted = np.arange(n_limits), limits.guess
    start = base.theta + direction * wanted[:, None]
    lag = np.ones(n_limits)  # psi's shortfall from its target, over a linear model's
    for attempt in range(MAX_ROUNDS):
        sign, threshold = limits.signs[active], limits.threshold[active]
        if limits.weight is None:
            weight = STIFFNESS * np.sqrt(threshold) / wanted
            aim = wanted * (1 + lag / STIFFNESS**2)
        else:
            weight, aim = limits.weight[active], wanted
        target = centre[active] + sign * aim
        # The first target is only a guess, so slow refits need not finish at it.
        steps = max_iter if attempt else min(max_iter, 6)
        theta, psi, rise, converged = limits.refit(active, start, target, weight, tol, steps)
        gap, distance = sign * (target - psi), aim
        if limits.weight is None:
            distance, rise = aim - gap, rise - (weight * gap) ** 2
        ratio = np.sqrt(np.maximum(rise, 0) / threshold)
        slope = weight**2 * gap / (ratio * threshold)  # of the ratio
        newton = distance + (1 - ratio) / slope

        # A first guess that lands on a falling profile has leapt a ridge, as past a pole.
        leapt = (attempt == 0) & (gap < 0) & (ratio < 1)
        is_inside, low = (ratio < 1) & ~leapt, inside[active]
        advanced = is_inside & (distance > low * (1 + accuracy / 10))
        cornered = is_inside | (outside[active] < low * (1 + 3 * accuracy))
        stalls[active] = np.where(advanced, 0, stalls[active] + (cornered & converged))
        inside[active[advanced]] = distance[advanced]
        inside_theta[active[advanced]] = theta[advanced]
        crossed = ~is_inside & (converged | leapt | (attempt > 0))
        outside[active[crossed]] = np.fmin(np.abs(distance), aim)[crossed]
        low, high = inside[active], outside[active]

        verified = converged & (np.abs(ratio - 1) < 3 * accuracy) & (distance > 0)
        corrected = np.where(np.abs(newton / distance - 1) < 0.05, newton, distance)
        # The model itself can stop psi short of the threshold, as an asymptote does.
        bounded = stalls[active] >= MAX_STALLS
        result[active] = np.select(
            [verified, bounded, low > limits.horizon[active]], [corrected, low, np.inf], np.nan
        )

        # A bracket that closes without a crossing may have a poor local minimum for its end.
        reopened = (high < low * (1 + accuracy)) & (stalls[active] < 2)
        high = outside[active] = np.where(reopened, np.inf, high)
        halved = np.where(np.isfinite(high), (low + high) / 2, 3 * np.where(low > 0, low, wanted))
        usable = ~leapt & (newton > low) & (newton < np.minimum(high, 3 * wanted))
        usable &= attempt < 4 or attempt % 2 == 1  # by now Newton's method is in trouble
        wanted = np.where(usable, newton, halved)
        lag = np.where(usable, np.minimum(slope * wanted, STIFFNESS**2), 1)
        near = usable & (ratio < 1.2)
        start = np.where(near[:, None], theta, inside_theta[active])

        going = np.isnan(result[active])
        if not going.any():
            break
        active, wanted, lag, start = (active[going], wanted[going], lag[going], start[going])
    return result
