"""Alternate between the mean and the noise, and build the fit record."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._solver.batch import Array
from .._solver.parallel import Workers
from .._solver.problem import Problem
from .covariance import assess_members
from .edges import measure_edges
from .noise import NoiseCurve, fit_noise
from .record import Fit, Members, Noise, Recipe, training_problem
from .sample import Sample, Scaling
from .tails import fit_tails

MAX_ROUNDS = 3
# Leverages miss the freedom spent on the decay and on the choice of minimum.
UNSEEN_FREEDOM = 0.3


def assemble(
    recipe: Recipe,
    sample: Sample,
    scaling: Scaling,
    members: Members,
    refine: Callable[[Problem, Members], Members],
    workers: Workers,
    *,
    provisional: bool = False,
) -> Fit:
    """Finish a fit whose ``members`` were found with the user's weights alone.

    ``refine`` adapts members to new weights. ``provisional`` ones need it in any case.
    """
    fit = _assess(recipe, sample, scaling, members, sample.precision, workers)
    for _ in range(MAX_ROUNDS):
        precision = _learned_precision(fit)
        change = np.std(np.log(precision / fit.precision)) / 2
        if not provisional and change < (0.15 if fit.decayed else 0.02):
            break
        problem = training_problem(fit.model, sample, scaling, precision, members.penalty)
        members, provisional = refine(problem, members), False
        del problem  # with a million rows, a second copy matters
        fit = _assess(recipe, sample, scaling, members, precision, workers)
    if not fit.decayed:
        return fit
    mean_error = np.sqrt(fit.variance / (fit.precision @ sample.counts))
    return replace(fit, edges=measure_edges(members.mean, scaling.inputs(sample.X), mean_error))


def _assess(
    recipe: Recipe,
    sample: Sample,
    scaling: Scaling,
    members: Members,
    precision: Array,
    workers: Workers,
) -> Fit:
    problem = training_problem(members.model, sample, scaling, precision, members.penalty)
    covariance, leverage = assess_members(problem, members.theta, workers)
    values = members.values(problem.inputs)
    residuals = problem.targets[0] - values.mean(axis=0)
    n, n_outputs = sample.n_observations, len(residuals)
    if members.penalty.any():
        spent = leverage.sum(axis=1)
        # Near interpolation the second divisor, cross-validation's, takes over.
        dofs = np.maximum(n - (1 + UNSEEN_FREEDOM) * spent, np.maximum(n - spent, 1e-6) ** 2 / n)
        dof = float(max(dofs.mean(), min(n - 1, 1 + 0.1 * n))) * (n > 1)
    else:
        dof = n - covariance.root.shape[2] / n_outputs
        # The outputs share the rank unevenly; the mean of these is exactly `dof`.
        uneven = leverage.sum(axis=1) - leverage.sum() / n_outputs
        dofs = np.maximum(dof - uneven * (n_outputs > 1), dof / n_outputs)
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
    return replace(fit, noise=_noise(fit, problem.inputs[0], values, dofs))


def _noise(fit: Fit, inputs: Array, values: Array, dofs: Array) -> Noise:
    counts, precision = fit.sample.counts, fit.sample.precision
    curves, relative, held_out_ratio = zip(
        *(_noise_curve(fit, k, inputs, mean) for k, mean in enumerate(values.mean(axis=0)))
    )
    errors = fit.residuals * np.sqrt(precision) / relative
    levels = np.maximum(np.sqrt(errors**2 @ counts / dofs), fit.rounding)
    if fit.recipe.noise == "constant" and not fit.decayed:
        return Noise(levels, curves, None)

    errors /= np.sqrt(fit.unexplained_share)
    size = np.sqrt(np.average(errors**2, axis=1, weights=counts))
    errors /= np.maximum(size, fit.rounding)[:, None] * held_out_ratio
    # Intervals add the members' disagreement, of which the residuals already hold some.
    errors /= np.sqrt(1 + values.var(axis=0) * precision / (levels[:, None] * relative) ** 2)
    return Noise(levels, curves, fit_tails(errors, counts, fit.dof))


def _noise_curve(
    fit: Fit, output: int, inputs: Array, mean: Array
) -> tuple[NoiseCurve | None, Array, Array]:
    """One output's curve, if any; its level at each row; and that without the row."""
    constant = None, np.ones_like(mean), np.ones_like(mean)
    if fit.recipe.noise == "constant" or fit.variance[output] < (1e3 * fit.rounding) ** 2:
        return constant
    residuals, share = fit.residuals[output], fit.unexplained_share[output]
    # A flexible model makes the rows that it leans on look quiet, so go most of the way
    # to leaving each one out.
    errors = residuals * np.sqrt(fit.sample.precision) / share ** (0.85 if fit.decayed else 0.5)
    held_out_mean = mean - residuals * np.minimum(1 / share - 1, 10)
    result = fit_noise([*inputs, held_out_mean], errors, fit.sample.counts)
    if fit.recipe.noise == "auto" and not result.supported:
        return constant
    return result.curve, result.curve.scale([*inputs, mean]), result.held_out_ratio


def _learned_precision(fit: Fit) -> Array:
    """Weights that follow the learned noise, on the scale of the present ones."""
    if fit.dof <= 0 or (len(fit.residuals) == 1 and not fit.noise.varies):
        return fit.sample.precision
    deviation = fit.training_noise()
    # A cell that is fitted exactly must not take all the weight.
    deviation = np.maximum(deviation, 1e-3 * deviation.max())
    return fit.sample.precision * fit.variance.mean() / deviation**2
