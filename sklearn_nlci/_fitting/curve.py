"""Fit a user's curve from the user's start."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from .._models.curve import Curve, Function
from .._solver.batch import Array
from .._solver.marquardt import COLD_DAMPING, solve
from .._solver.parallel import Workers
from .._solver.problem import Problem
from .assemble import assemble
from .covariance import factor_covariance
from .curve_checks import broadcasts, check_function, check_jacobian
from .differences import with_tuned_steps
from .minimise import converge, polish
from .record import Fit, Members, Recipe, training_problem
from .sample import Sample, Scaling

# Steps between retunings of the finite differences.
LEG = 25
# Beyond this condition number the normal equations lose too many digits.
MAX_CONDITION = 1e5


@dataclass(frozen=True, kw_only=True)
class CurveRecipe(Recipe):
    func: Function
    jac: Function | None
    p0: Array

    def fit(self, sample: Sample, workers: Workers) -> Fit:
        scaling = Scaling.identity(sample)
        inputs, start = scaling.inputs(sample.X), self.p0[None]
        check_function(self.func, self.p0, inputs)
        curve = Curve(self.func, self.jac, broadcasts(self.func, self.p0, inputs), self.p0)
        problem = training_problem(curve, sample, scaling, sample.precision, 0 * start)
        curve = with_tuned_steps(curve, start, problem)
        check_jacobian(curve, self.p0, inputs)

        tol = self.tolerance(sample)
        attempts: list[tuple[float, Members]] = []
        # A fit that stalls or loses a parameter often succeeds by a more careful path.
        for damping in (COLD_DAMPING, 1e2, 1e-6):
            members, rank = self._descend(curve, problem, tol, damping)
            rss = np.sum(replace(problem, model=members.model).residuals(members.theta) ** 2)
            attempts.append((rss * (1 + tol) ** len(attempts), members))
            if members.converged and rank == len(self.p0):
                break
        members = min(attempts, key=lambda attempt: attempt[0])[1]
        # A start of zero can hide what the function does with x.
        check_function(self.func, cast(Curve, members.model).user_params(members.theta)[0], inputs)
        refine = partial(converge, tol=tol, max_iter=self.max_iter)
        return assemble(self, sample, scaling, members, refine, workers)

    def _descend(
        self, curve: Curve, problem: Problem, tol: float, damping: Array | float
    ) -> tuple[Members, int]:
        theta, n_iter, converged = self.p0[None], 0, False
        while n_iter < self.max_iter and not converged:
            leg = solve(
                replace(problem, model=curve),
                theta,
                tol=tol * 1e-4,
                max_iter=min(LEG, self.max_iter - n_iter),
                damping=damping,
            )
            theta, damping = leg.theta, np.minimum(leg.damping, 1e2)
            n_iter += max(int(leg.n_iter[0]), 1)
            previous, curve = curve.steps, with_tuned_steps(curve, theta, problem)
            retuned = np.abs(np.log10(curve.steps / previous)).max() > 1
            converged = bool(leg.converged[0]) and not retuned
        problem = replace(problem, model=curve)
        covariance = factor_covariance(problem, theta)
        root, rank = covariance.root[0], covariance.root.shape[2]
        members = Members(curve, theta, problem.penalty, n_iter, converged)
        if not converged:
            return members, rank
        members = polish(problem, members)
        scaled_root = root * covariance.column_scale.T
        if rank == len(self.p0) and np.linalg.cond(scaled_root) > MAX_CONDITION:
            members = converge(
                *_whitened(curve, problem, members, root), tol=tol, max_iter=self.max_iter
            )
        return members, rank


def _whitened(
    curve: Curve, problem: Problem, members: Members, root: Array
) -> tuple[Problem, Members]:
    """Change to parameters whose estimates are uncorrelated, for the refits' sake."""
    rss = np.sum(problem.residuals(members.theta) ** 2)
    size = max(np.sqrt(rss), 1e-6 * np.linalg.norm(problem.targets))
    curve = replace(
        curve,
        origin=members.theta[0],
        axes=root * size,
        steps=np.full(curve.n_params, 1e-4),
        derivative_error=1e-8,
    )
    return replace(problem, model=curve), replace(members, model=curve, theta=0 * members.theta)
