"""Fit a user's curve from the user's start."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .._data.sample import Sample
from .._data.scaling import Scaling
from .._models.curve import Curve, Function, parameter_names
from .._models.members import Members
from .._models.parameters import Parameters
from .._solver.batch import Array
from .._solver.marquardt import COLD_DAMPING, solve
from .._solver.problem import Problem
from .._solver.workers import Workers
from .._uncertainty.covariance import factor_covariance
from .._uncertainty.mean_fit import MeanFit, training_problem
from .assemble import assemble
from .curve_checks import broadcasts, check_function, check_jacobian
from .differences import with_tuned_steps
from .minimise import converge, polish
from .record import Fit, Recipe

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
        parameters = Parameters(parameter_names(self.func, len(self.p0)))
        curve = Curve(
            self.func, self.jac, parameters, broadcasts(self.func, self.p0, inputs), self.p0
        )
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
        parameters = cast(Curve, members.model).parameters
        check_function(self.func, parameters.user_values(members.theta)[0], inputs)

        def prepared(members: Members) -> Members:
            return replace(members, model=self.curve_at(parameters, members.theta, sample))

        def refine(problem: Problem, members: Members) -> Members:
            return prepared(converge(problem, members, tol=tol, max_iter=self.max_iter))

        return assemble(self, sample, scaling, prepared(members), refine, workers)

    def parameters(self, fit: MeanFit) -> Parameters:
        return cast(Curve, fit.model).parameters

    def curve_at(self, parameters: Parameters, theta: Array, sample: Sample) -> Curve:
        """The model for work near a solution. A fit and its saved copy both get theirs here."""
        scaling, values = Scaling.identity(sample), parameters.user_values(theta)[0]
        batched = broadcasts(self.func, values, scaling.inputs(sample.X))
        curve = Curve(self.func, self.jac, parameters, batched, np.full(len(values), 1e-4), 1e-8)
        if parameters.axes is not None:
            return curve
        problem = training_problem(curve, sample, scaling, sample.precision, 0 * theta)
        return with_tuned_steps(curve, theta, problem)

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
        parameters=replace(curve.parameters, origin=members.theta[0], axes=root * size),
        steps=np.full(curve.n_params, 1e-4),
        derivative_error=1e-8,
    )
    return replace(problem, model=curve), replace(members, model=curve, theta=0 * members.theta)
