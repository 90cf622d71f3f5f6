"""Alternate between the mean and the noise, and build the fit record."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._solver.batch import Array
from .._solver.problem import Problem
from .covariance import factor_covariance, leverages
from .edges import measure_edges
from .noise import fit_noise
from .record import Fit, Members, Noise, Recipe, training_problem
from .sample import Sample, Scaling
from .tails import fit_tails
from .tuning import K


def assemble(
    recipe: Recipe,
    sample: Sample,
    scaling: Scaling,
    members: Members,
    refine: Callable[[Problem, Members], Members],
    *,
    provisional: bool = False,
) -> Fit:
    """Finish a fit whose ``members`` were found with the user's weights alone.

    ``refine`` adapts members to new weights. ``provisional`` ones need it in any case.
    """
    fit = _assess(recipe, sample, scaling, members, sample.precision)
    for _ in range(K["rounds"]):
        precision = _learned_precision(fit)
        change = np.std(np.log(precision / fit.precision)) / 2
        if not provisional and change < (K["settle"] if fit.decayed else 0.02):
            break
        problem = training_problem(
            fit.model, sample, scaling, precision, members.penalty
        )
        members, provisional = refine(problem, members), False
        fit = _assess(recipe, sample, scaling, members, precision)
    if not fit.decayed:
        return fit
    return replace(fit, edges=measure_edges(members.mean, scaling.inputs(sample.X)))


def _assess(
    recipe: Recipe, sample: Sample, scaling: Scaling, members: Members, precision: Array
) -> Fit:
    problem = training_problem(
        members.model, sample, scaling, precision, members.penalty
    )
    covariance = factor_covariance(problem, members.theta)
    leverage = leverages(problem, members.theta, covariance).mean(axis=0)
    residuals = problem.targets[0] - members.mean(problem.inputs)
    n, n_outputs = sample.n_observations, len(residuals)
    if members.penalty.any():
        # Leverages miss the freedom spent on the decay and on the choice of minimum.
        dofs = np.maximum(
            n - (1 + K["infl"]) * leverage.sum(axis=1), min(n - 1, 1 + 0.1 * n)
        )
        dof = float(dofs.mean())
    else:
        dof = n - covariance.root.shape[2] / n_outputs
        dofs = (
            np.full(n_outputs, dof)
            if n_outputs == 1
            else np.maximum(n - leverage.sum(axis=1), dof / n_outputs)
        )
    unknown = np.full(n_outputs, np.inf)
    fit = Fit(
        recipe=recipe,
        sample=sample,
        scaling=scaling,
        members=members,
        covariance=covariance,
        precision=np.broadcast_to(precision, residuals.shape).copy(),
        residuals=residuals,
        leverage=leverage / sample.counts,
        variance=unknown,
        dof=dof,
        noise=Noise(unknown, (None,) * n_outputs, None),
        edges=None,
    )
    if dof <= 0:
        return fit
    squares = (precision * residuals**2) @ sample.counts
    fit = replace(fit, variance=np.maximum(squares / dofs, fit.rounding**2))
    return replace(fit, noise=_noise(fit, problem, dofs))


def _noise(fit: Fit, problem: Problem, dofs: Array) -> Noise:
    counts, choice = fit.sample.counts, fit.recipe.noise
    errors = fit.residuals * np.sqrt(fit.sample.precision)
    spare = np.maximum(1 - fit.leverage, 1e-3)
    relative, held_out_ratio = np.ones_like(errors), np.ones_like(errors)
    curves = []
    for k, mean in enumerate(problem.targets[0] - fit.residuals):
        curve = None
        if choice != "constant" and fit.variance[k] > (1e3 * fit.rounding) ** 2:
            variables = [*problem.inputs[0], mean]
            # A flexible model makes its worst rows look quiet, so leave each one out.
            result = fit_noise(
                variables,
                errors[k] / spare[k] ** (K["hp"] if fit.decayed else 0.5),
                counts,
            )
            if choice == "varying" or result.gain > K["gain"]:
                curve, held_out_ratio[k] = result.curve, result.held_out_ratio
                relative[k] = curve.scale(variables)
        curves.append(curve)
    errors /= relative
    levels = np.maximum(np.sqrt(errors**2 @ counts / dofs), fit.rounding)
    if choice == "constant" and not fit.decayed:
        return Noise(levels, tuple(curves), None)
    errors /= np.sqrt(spare)
    size = np.sqrt(np.average(errors**2, axis=1, weights=counts))
    errors /= np.maximum(size, fit.rounding)[:, None] * held_out_ratio
    # Intervals add the members' disagreement, of which the residuals already hold some.
    disagreement = fit.members.values(problem.inputs).var(axis=0) * fit.sample.precision
    errors /= np.sqrt(
        1
        + K["bw"]
        * max(1 - K["bg"] * fit.effective_params / counts.sum(), 0)
        * disagreement
        / (levels[:, None] * relative) ** 2
    )
    return Noise(levels, tuple(curves), fit_tails(errors, counts, fit.dof))


def _learned_precision(fit: Fit) -> Array:
    """Weights that follow the learned noise, on the scale of the present ones."""
    if fit.dof <= 0 or (len(fit.residuals) == 1 and not fit.noise.varies):
        return fit.sample.precision
    problem = fit.problem
    deviation = fit.noise.deviation(problem.inputs, problem.targets[0] - fit.residuals)
    # A cell that is fitted exactly must not take all the weight.
    deviation = np.maximum(deviation, 1e-3 * deviation.max())
    return fit.sample.precision * fit.variance.mean() / deviation**2
