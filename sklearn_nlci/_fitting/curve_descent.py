"""Take a curve from one start to the nearest minimum, and to full precision.

Levenberg-Marquardt runs in legs, between which the finite differences are tuned again.
Where the parameters are nearly collinear, as in a polynomial in calendar years, the normal
equations lose too many digits, and the solver moves to whitened coordinates. That helps
only in a straight valley: along a curved one, as on the way to a minimum at infinity, the
whitened axes point nowhere useful a short way off.
"""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import leastsq

from .._models.calls import as_argument
from .._models.curve import Curve
from .._models.members import Members
from .._solver.batch import BLOCK, Array
from .._solver.marquardt import COLD_DAMPING, solve
from .._solver.problem import Problem
from .._uncertainty.covariance import Covariance, assess_jacobian, factor_covariance
from .curve_quality import variation
from .differences import plain_steps, points_around, tuned, with_long_steps
from .minimise import gauss_newton, polish

# Steps between retunings of the finite differences.
LEG = 25
# After this many steps, a whole leg that gains less than the tolerance ends a descent.
CRAWL_AFTER = 10 * LEG
# Beyond this condition number the normal equations lose too many digits.
MAX_CONDITION = 1e5
# A valley is straight enough if, this many standard errors along each axis, the curve has
# strayed from its linearisation by less than half of its move.
STRAIGHT_REACH = 0.3
# A fit is finished once it is this many standard errors from the minimum.
FINISHED = 1e-8
MAX_FINISHING_STEPS = 8
# MINPACK goes on until rounding is about to hide its gains, unless it reports this status.
EASY_TOL, OUT_OF_STEPS = 1e-10, 5
# Of more than the second number of rows it first sees the first, which bring it near enough.
FEW_ROWS, LONG_CURVE = 1000, 4000
# Beyond this many multiply-adds a step, its QR without BLAS costs more than it saves.
EASY_WORK = 2e6
# The steps after it hold all the rows' derivatives at once, which may be so many numbers.
EASY_CELLS = 8 * BLOCK
# A Gauss-Newton step of so few standard errors leaves a small share of itself. After one of more
# than the second, the next needs only one-sided differences.
LAST_STEP, LONG_STEP = 1e-6, 0.1
# Its end stands if it is within the first of these many standard errors from the minimum, and is
# finished if within the second. The derivatives that say so must be at least this accurate.
EASILY_FINISHED, NEARLY_FINISHED, CLEAR_DERIVATIVE = 1e-7, 1e-3, 1e-7
# A descent has run off if it grew this many times, to gain fewer than this many tolerances.
RUN_OFF = 10
# On a plateau, a parameter changes the cost by less than this share, for all of the factors on
# one side of the middle one.
PLATEAU, MIDDLE = 1e-9, 80
PLATEAU_FACTORS = 10 ** np.linspace(-10, 10, 2 * MIDDLE + 1)


class Descent(NamedTuple):
    members: Members
    residuals: Array  # (n,) weighted
    determined: bool  # whether the parameters are, and not by the skin of the arithmetic
    # The covariance and the leverages, if the curve is already the one of `CurveRecipe.curve_at`.
    linearisation: tuple[Covariance, Array] | None = None

    @property
    def curve(self) -> Curve:
        return cast(Curve, self.members.model)

    @property
    def params(self) -> Array:
        return self.curve.parameters.user_values(self.members.theta)[0]

    @property
    def rss(self) -> float:
        return float(np.fmin(self.residuals @ self.residuals, np.inf))


def descend(problem: Problem, start: Array, *, tol: float, max_iter: int) -> Descent:
    """From ``(p,)`` of the user's parameters. Call it with floating-point errors ignored."""
    spread = float(problem.targets.std())
    if easy := _easy_descent(problem, start, spread, min(max_iter, LEG)):
        return easy
    curve = replace(cast(Curve, problem.model), tuned_at=start, steps=plain_steps(start))
    curve = first = tuned(curve, start, spread)[0]
    theta, n_iter, converged = start[None], 0, False
    damping: Array | float = COLD_DAMPING
    cost = np.inf
    while n_iter < max_iter and not converged:
        steps = min(LEG, max_iter - n_iter)
        leg = solve(
            replace(problem, model=curve), theta, tol=tol * 1e-4, max_iter=steps, damping=damping
        )
        theta, damping = leg.theta, np.minimum(leg.damping, 1e2)
        n_iter += max(int(leg.n_iter[0]), 1)
        used = curve.steps_at(theta[0])
        curve, errors = tuned(curve, theta[0], spread)
        # A minimum at infinity is never reached, only crept towards.
        crawls, cost = n_iter > CRAWL_AFTER and cost - leg.cost[0] < tol * cost, leg.cost[0]
        # Steps that were far off may have hidden a way down.
        converged = bool(
            (leg.converged[0] or crawls) and np.abs(np.log10(curve.steps / used)).max() < 2
        )
        problem = replace(problem, model=curve)
        if not np.isfinite(leg.cost[0]) or not np.isfinite(problem.linearise(theta).system).all():
            return _ended(problem, Members(curve, theta, problem.penalty, n_iter, False), False)
        covariance = factor_covariance(problem, theta)
        determined = covariance.least_eigenvalue > MAX_CONDITION**-2
        if not determined and (whitened := _whitened(problem, errors, tol, max_iter - n_iter)):
            problem, theta, extra = whitened
            n_iter, converged, determined = n_iter + extra, True, True
            covariance = factor_covariance(problem, theta)
    members = Members(problem.model, theta, problem.penalty, n_iter, converged)
    if converged:
        members = _finished(problem, members, covariance)
    descent = _ended(problem, members, determined)
    if converged and not determined:
        problem = replace(problem, model=first)
        descent = _short_of_infinity(descent, problem, start, tol, max_iter)
        params = off_plateau(problem, descent.params[None], np.array([descent.rss]))[0]
        return descent if (params == descent.params).all() else _moved_to(params, descent, problem)
    return descent


def _easy_descent(problem: Problem, start: Array, spread: float, max_iter: int) -> Descent | None:
    """MINPACK's descent, if our own derivatives confirm that it ended at a clear minimum.

    On one problem its steps take a tenth of the time of the batched solver's.
    """
    curve, per_step = cast(Curve, problem.model), len(start) + 1
    y, weights = problem.targets[0, 0], weights_of(problem)
    if curve.bounds is not None or not curve.broadcasts:
        return None
    if not per_step <= len(y) <= EASY_CELLS / per_step:
        return None
    try:
        found = _by_minpack(problem, FEW_ROWS, start, max_iter) if len(y) > LONG_CURVE else None
        found = found or _by_minpack(problem, len(y), start, max_iter)
    except Exception:  # the function may refuse a trial point
        return None
    if found is None:
        return None
    params, n_iter = found
    curve, errors = tuned(curve, params, spread, plain_steps(params))
    problem, theta = replace(problem, model=curve), params[None]
    evaluation = curve.evaluate(theta, problem.inputs)
    residuals = (y - evaluation.values()[0, 0]) * weights
    jacobian = evaluation.jacobian()[0, :, 0] * weights
    finite = np.isfinite(residuals).all() and np.isfinite(jacobian).all()
    if not (errors.max() < CLEAR_DERIVATIVE and finite):
        return None
    covariance, leverage = assess_jacobian(problem, jacobian)
    step = jacobian @ residuals @ covariance.root[0]
    distance = np.sqrt(step @ step / (residuals @ residuals) * len(y))  # in standard errors
    if not (covariance.least_eigenvalue > MAX_CONDITION**-2 and distance < NEARLY_FINISHED):
        return None
    members = Members(curve, theta, problem.penalty, n_iter, True)
    if distance < EASILY_FINISHED:
        return Descent(members, residuals, True, (covariance, leverage))
    return _ended(problem, _finished(problem, members, covariance), True)


def _by_minpack(
    problem: Problem, n_rows: int, start: Array, max_iter: int
) -> tuple[Array, int] | None:
    """Its end on so many rows, refined on them all; and its steps. None if it fails or is slow."""
    part = problem.thinned(n_rows)
    func, x = cast(Curve, part.model).func, as_argument(part.inputs[0])
    y, weights, per_step = part.targets[0, 0], weights_of(part), len(start) + 1
    if len(y) * per_step**2 > EASY_WORK:
        return None

    def residuals_at(params: Array) -> Array:
        errors = y - func(x.copy(), *params)
        return errors if problem.weights is None else errors * weights

    params, inverse, info, _, status = leastsq(
        residuals_at,
        start,
        full_output=True,
        ftol=EASY_TOL,
        xtol=EASY_TOL,
        maxfev=max_iter * per_step,
    )
    if status == OUT_OF_STEPS or inverse is None:
        return None
    params = _refined(problem, params, far=part is not problem)
    return None if params is None else (params, min(info["nfev"] // per_step, max_iter))


def _refined(problem: Problem, params: Array, far: bool) -> Array | None:
    """After some Gauss-Newton steps, if they end near a minimum.

    The cost hides the last digits, but a gradient by central differences does not.
    """
    curve, y, weights = cast(Curve, problem.model), problem.targets[0, 0], weights_of(problem)
    steps, last = plain_steps(params), 0.0
    moves, n_sided = points_around(0 * params, steps), len(params) + 1
    for _ in range(MAX_FINISHING_STEPS):
        values = curve.call(params + (moves[:n_sided] if far else moves), problem.inputs)
        changes = values[1:n_sided] - (values[0] if far else values[n_sided:])
        errors = y - values[0]
        if problem.weights is not None:
            changes, errors = changes * weights, errors * weights
        gradient = changes @ errors
        _, step, failed = lapack.dposv(changes @ changes.T, gradient)
        length = np.sqrt(step @ gradient / (errors @ errors) * len(y))  # in standard errors
        params = params + (1 if far else 2) * steps * step
        # Each step leaves about the share of itself that it is of the one before.
        if failed or not (far or (length > LAST_STEP and length**2 > FINISHED * last)):
            break
        last, far = length, far and length > LONG_STEP
    return None if failed or length > 1 else params


def _short_of_infinity(
    descent: Descent, problem: Problem, start: Array, tol: float, max_iter: int
) -> Descent:
    """Stop early on the way to a minimum at infinity, if that is where the descent went.

    Far along such a valley huge terms cancel, and no digits are left for derivatives.
    """
    early = solve(problem, start[None], tol=tol / 10, max_iter=max_iter, damping=COLD_DAMPING)
    ran_off = np.abs(descent.params).max() > RUN_OFF * np.abs(early.theta).max()
    if not (ran_off and early.cost[0] <= descent.rss * (1 + RUN_OFF * tol)):
        return descent
    return _moved_to(early.theta[0], descent, problem)


def off_plateau(problem: Problem, params: Array, rss: Array) -> Array:
    """Bring each parameter that has lost all effect, as a fast rate can, to where it has some.

    Far out on such a plateau every derivative is zero, and predictions would look certain.
    """
    each, n_params = np.arange(len(params)), params.shape[1]
    problem = problem.select(np.repeat(each, len(PLATEAU_FACTORS)), "F")
    for unit in np.eye(n_params):
        trials = problem.model.confined(params[:, None] * PLATEAU_FACTORS[:, None] ** unit)
        costs = problem.sum_of_squares(trials.reshape(-1, n_params)).reshape(len(each), -1)
        level = costs <= rss[:, None] * (1 + PLATEAU)
        down, up = (side.cumprod(1).sum(1) for side in (level[:, MIDDLE::-1], level[:, MIDDLE:]))
        one_sided = (np.minimum(down, up) <= MIDDLE) & (np.maximum(down, up) > MIDDLE)
        places: Array = MIDDLE + one_sided * np.where(up < down, up - 1, 1 - down)
        params = trials[each, places]
    return params


def at_minimum(
    problem: Problem, params: Array, n_iter: int, *, tol: float
) -> tuple[Members, tuple[Covariance, Array] | None]:
    """The members and the linearisation that a descent would end with, for a known minimum."""
    curve, errors = tuned(cast(Curve, problem.model), params, float(problem.targets.std()))
    problem, theta = replace(problem, model=curve), params[None]
    linearisation = assess_jacobian(problem, problem.whole_jacobian(theta))
    determined = linearisation[0].least_eigenvalue > MAX_CONDITION**-2
    if not determined and (whitened := _whitened(problem, errors, tol, LEG)):
        return Members(
            whitened[0].model, np.zeros(theta.shape), problem.penalty, n_iter, True
        ), None
    return Members(curve, theta, problem.penalty, n_iter, True), linearisation


def _moved_to(params: Array, descent: Descent, problem: Problem) -> Descent:
    curve = tuned(cast(Curve, problem.model), params, float(problem.targets.std()))[0]
    members = replace(descent.members, model=curve, theta=params[None])
    return _ended(replace(problem, model=curve), members, False)


def weights_of(problem: Problem) -> Array:
    return np.ones(problem.n_cells) if problem.weights is None else problem.weights[0, 0]


def _ended(problem: Problem, members: Members, determined: bool) -> Descent:
    descent = Descent(members, problem.residuals(members.theta)[0, 0], determined)
    y, weights = problem.targets[0, 0], weights_of(problem)
    # Where a curve is astronomically far from the data, steps fail for lack of digits.
    if descent.rss > 1e6 * (variation(y, weights) + np.sum((weights * y) ** 2)) > 0:
        return descent._replace(members=replace(members, converged=False))
    return descent


def _finished(problem: Problem, members: Members, covariance: Covariance) -> Members:
    """A few Gauss-Newton steps on a stable factor, or failing that the full `polish`."""
    theta, arrived = gauss_newton(
        problem, members.theta, covariance.root[0], MAX_FINISHING_STEPS, 0.5, FINISHED
    )
    members = replace(members, theta=theta)
    return members if arrived else polish(problem, members)


def _whitened(
    problem: Problem, errors: Array, tol: float, max_iter: int
) -> tuple[Problem, Array, int] | None:
    """The problem in uncorrelated parameters, its minimum, and the steps that took."""
    if problem.model.bounds is not None:
        return None  # bounds belong to the user's own axes
    curve, errors = with_long_steps(cast(Curve, problem.model), errors)
    exact = replace(problem, model=replace(curve, derivative_error=0.0))
    covariance = factor_covariance(exact, curve.tuned_at[None])
    root = covariance.root[0]
    # Each whitened column has unit length, and this much of it is error.
    error = np.linalg.norm(errors[:, None] * covariance.column_scale.T * root, axis=0).max(
        initial=0
    )
    if covariance.null_space.size or not error < 1e-3:
        return None
    noise = np.linalg.norm(problem.residuals(curve.tuned_at[None])) / np.sqrt(problem.n_cells)
    unit = max(noise, 1e-6 * float(problem.targets.std()))
    parameters = replace(curve.parameters, origin=curve.tuned_at, axes=root * unit)
    curve = replace(curve, parameters=parameters)
    problem, zero = replace(problem, model=curve), np.zeros((1, curve.n_params))
    moves = STRAIGHT_REACH * np.vstack([np.eye(curve.n_params), -np.eye(curve.n_params)])
    changes = (problem.residuals(zero) - problem.residuals(moves))[:, 0]
    bends = np.linalg.norm(changes - moves @ problem.whole_jacobian(zero), axis=1)
    if not bends.max() < STRAIGHT_REACH * unit / 2:
        return None
    solution = solve(problem, zero, tol=tol * 1e-4, max_iter=min(LEG, max_iter))
    if not solution.converged[0]:
        return None
    return problem, solution.theta, int(solution.n_iter[0])
