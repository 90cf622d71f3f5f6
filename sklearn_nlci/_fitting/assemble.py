"""Alternate between the mean and the noise, and build the fit record."""

from collections.abc import Callable

import numpy as np

from .._data.lazy_inputs import MANY_ROWS
from .._data.sample import Sample
from .._data.scaling import Scaling
from .._models.members import Members
from .._noise.noise import Noise
from .._noise.shapes import Textbook
from .._noise.support import Support
from .._solver.batch import Array, spread_rows
from .._solver.problem import Problem
from .._solver.workers import Workers
from .._uncertainty.classical import Classical, classical_freedom
from .._uncertainty.covariance import Covariance
from .._uncertainty.known_noise import KnownNoise
from .._uncertainty.learned_noise import LearnedNoise
from .._uncertainty.mean_fit import MeanFit, linearise_fit, training_problem
from .._uncertainty.posterior import Posterior, posterior_freedom
from .grouped_noise import fit_for_groups, without_chance_laws
from .noise import (
    dilution,
    held_out_means,
    is_parametric,
    learn_noise,
    textbook_shape,
    unlucky_squares,
)
from .record import Fit, Recipe

MAX_ROUNDS = 3
# Reweighting ends when the noise levels move by less than this share. Training under weight
# decay never quite stops, so there they never settle.
SETTLED, SETTLED_UNDER_DECAY = 0.02, 0.15
# No row's noise counts as less than this share of the greatest, or a cell that is fitted
# exactly would take all the weight.
LEAST_RELATIVE_NOISE = 1e-3
# Leaving a row out moves its mean by at most this many residuals, beyond which it is only a guess.
MOST_SHIFT = 1.0
# The weights go half way to a new law if a fit to mostly noise has its squared errors in about so
# many rows. They are never held back by more than the second share.
DAMPING, MOST_HELD_BACK = 7.0, 0.7
# Beside a bound, rows look quiet until the rare large value comes. So in the weights, their noise
# counts as at least this share of its root mean square, for each bound that it has. Rows
# that only come near a bound still show some of their noise, so there the second share will do.
LEAST_BOUNDED_NOISE, LEAST_NEAR_A_BOUND = 1 / 3, 1 / 5


def assemble(
    recipe: Recipe,
    sample: Sample,
    scaling: Scaling,
    members: Members,
    refine: Callable[[Problem, Members], Members],
    workers: Workers,
    *,
    provisional: Array | None = None,
    known: tuple[Covariance, Array] | None = None,
) -> Fit:
    """Finish a fit whose ``members`` were found with the user's weights alone.

    ``refine`` adapts members to new weights. Members that need it in any case come with the
    ``provisional`` precision of the rows under which they were found.
    """

    def refitted(members: Members, precision: Array) -> Fit:
        lean = members.model.standardised
        problem = training_problem(members.model, sample, scaling, precision, members.penalty, lean)
        members = refine(problem, members)
        del problem
        return _assess(recipe, linearise_fit(sample, scaling, members, precision, workers))

    precision = sample.precision if provisional is None else provisional
    mean = linearise_fit(sample, scaling, members, precision, workers, known)
    fit = _assess(recipe, mean, hasty=provisional is not None)
    del mean
    settled = SETTLED_UNDER_DECAY if members.penalty.any() else SETTLED
    # Under "auto" a parametric model keeps the estimates of plain least squares.
    for _ in range(0 if recipe.noise == "auto" and is_parametric(fit) else MAX_ROUNDS):
        precision = _part_of_the_way(fit, _learned_precision(fit))
        if provisional is None and _distance(fit, precision) < settled:
            break
        del fit  # with millions of rows, each array of them matters
        fit, provisional = refitted(members, precision), None
        members = fit.members
    # Where the weights still lag behind the law, no row may be trusted more than it allows.
    may_lag = members.penalty.any() and fit.noise.varies
    if may_lag and _distance(fit, precision := _learned_precision(fit)) > settled:
        precision = np.minimum(precision, fit.precision)
        del fit
        fit = refitted(members, precision)
    return fit_for_groups(_finished(recipe, fit))


def _distance(fit: Fit, precision: Array) -> float:
    """The typical share by which these weights' noise levels differ from those of the fit's."""
    return float(np.std(np.log(precision / fit.precision))) / 2


def _finished(recipe: Recipe, fit: Fit) -> Fit:
    """With the uncertainty that suits the model and its noise, if the rows are independent."""
    if is_parametric(fit) and fit.noise.varies:
        return Fit.of(recipe, fit.noise, LearnedNoise.under(fit.uncertainty, fit.noise))
    if not fit.members.penalty.any():
        return fit
    variance = fit.variance
    if fit.noise.varies and fit.noise.support.rows_on_ends(fit.sample.Y).any():
        variance = variance * dilution(fit, fit.noise.support, fit.training_noise() ** 2)
    shared, no_misfit = (fit.uncertainty.mean, variance, fit.dof), np.zeros_like(variance)
    posterior = Posterior(*shared, recipe.flexibility(fit), no_misfit, fit.noise.laws)
    return Fit.of(recipe, fit.noise, posterior)


def _assess(recipe: Recipe, mean: MeanFit, hasty: bool = False) -> Fit:
    """Estimate the noise. The uncertainty is that of least squares, for the time being."""
    if recipe.absolute_sigma:
        known = KnownNoise.of(mean)
        noise = Noise(np.sqrt(known.variance), ((),), textbook_shape(known), Support.unbounded(1))
        return Fit.of(recipe, noise, known)
    if mean.members.penalty.any():
        dof, dofs = posterior_freedom(mean, recipe.flexibility(mean))
    else:
        dof, dofs = classical_freedom(mean)
    if dof <= 0:
        unknown = np.full(len(dofs), np.inf)
        noise = Noise(
            unknown, ((),) * len(dofs), Textbook(mean.residuals), Support.unbounded(len(dofs))
        )
        return Fit.of(recipe, noise, Classical(mean, unknown, dof))
    squares = np.sum(mean.precision * mean.residuals**2, axis=1)
    free = recipe.flexibility(mean) == 1
    if free:
        squares += unlucky_squares(mean.sample, mean.scaling)
    uncertainty = Classical(mean, np.maximum(squares / dofs, mean.rounding**2), dof)
    noise = learn_noise(recipe.noise, uncertainty, dofs, free, hasty)
    if mean.sample.groups is not None and recipe.noise == "auto":
        noise = without_chance_laws(mean, noise)
    return Fit.of(recipe, noise, uncertainty)


def _learned_precision(fit: Fit) -> Array:
    """Weights that follow the learned noise, on the scale of the present ones."""
    if fit.dof <= 0 or (len(fit.residuals) == 1 and not fit.noise.varies):
        return fit.sample.precision
    # A flexible fit rises towards a large response. Its own weight must not fall for that, or
    # the mean of a skewed response would come out too low.
    relative = fit.training_noise(None if is_parametric(fit) else held_out_means(fit, MOST_SHIFT))
    relative *= np.sqrt(stated := fit.sample.precision)
    if fit.model.multiplicative:
        # A link keeps the fit off the bound, so only the noise's share of the mean needs a floor.
        means = fit.fitted_values
        least = LEAST_NEAR_A_BOUND * np.median(relative / means, axis=1, keepdims=True)
        return stated * fit.variance.mean() / np.maximum(relative, least * means) ** 2
    np.maximum(relative, LEAST_RELATIVE_NOISE * relative.max(), out=relative)
    typical = np.sqrt(np.mean(relative**2, axis=1, keepdims=True))
    support = fit.noise.support
    near = LEAST_NEAR_A_BOUND * np.isfinite(support.ends)
    shares = np.where(support.rows_on_ends(fit.sample.Y), LEAST_BOUNDED_NOISE, near)
    floor = typical * shares.sum(axis=0)[:, None]
    # So does a run of ties, which hides at least the error of rounding.
    steps = np.sqrt(unlucky_squares(fit.sample, fit.scaling))[:, None]
    of_ties = np.minimum(steps / np.sqrt(12), 2 * LEAST_BOUNDED_NOISE * typical)
    floor = np.maximum(floor, of_ties * bool(fit.members.penalty.any()))
    np.maximum(relative, floor, out=relative)
    return stated * fit.variance.mean() / relative**2


def _part_of_the_way(fit: Fit, precision: Array) -> Array:
    """Move the weights towards ``precision``, as far as the law behind it can be trusted.

    Where a few large responses carry both a faint signal and its noise, the fit and the weights
    would otherwise overshoot each other in turn.
    """
    if not (fit.members.penalty.any() and fit.noise.varies):
        return precision
    rows = spread_rows(fit.sample.n_rows, MANY_ROWS)
    new, residuals = precision[:, rows], fit.residuals[:, rows]
    squares, targets = new * residuals**2, fit.scaling.targets(fit.sample.Y[rows])[0]
    of_largest = np.sum(squares**2, axis=1) / np.sum(squares, axis=1) ** 2
    doubt = of_largest * np.sum(residuals**2, axis=1) / np.sum(targets**2, axis=1)
    held_back = np.minimum(1 - 1 / (1 + DAMPING * np.nan_to_num(doubt)), MOST_HELD_BACK)[:, None]
    factors = (fit.precision / precision) ** held_back
    return precision * factors / factors[:, rows].mean(axis=1, keepdims=True)
