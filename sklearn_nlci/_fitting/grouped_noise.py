"""The noise of a row of a new group, and the fit record that goes with it.

Laws, levels and tails are learned as if each row were new evidence. Within a group it is not, so
here each is judged again, by as many rows as the groups are worth.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from .._data.groups import Groups
from .._noise.law import Rows, levels_by_output, relative_levels
from .._noise.noise import Noise
from .._noise.smooth import SmoothLaw, fit_smooth_law
from .._solver.batch import Array
from .._uncertainty.base import Uncertainty
from .._uncertainty.classical import Classical
from .._uncertainty.dependence import Dependence
from .._uncertainty.grouped import Grouped, noise_freedom, with_groups
from .._uncertainty.mean_fit import MeanFit
from .._uncertainty.posterior import residual_freedom
from .noise import dilution, is_parametric, learn_shape, live_rows
from .record import N_FOLDS, Fit

# The log-likelihood that chance seldom gives a law, when rows are independent. Dependence
# multiplies it, and a law must make up the difference.
CHANCE_GAIN = 8.0
# With less freedom than this, the fit has used up the differences between the groups.
LEAST_BETWEEN_DOF = 0.5


def without_chance_laws(fit: MeanFit, noise: Noise) -> Noise:
    """Drop the laws that a few unusual groups would explain. Those for ``sigma`` too."""
    if not noise.varies:
        return noise
    groups, dependence = cast(Groups, fit.sample.groups), Dependence.of(fit)
    laws, levels = list(noise.laws), noise.levels.copy()
    for output, rows in enumerate(fit.noise_rows()):
        residuals = dependence.adjusted[output] / np.sqrt(fit.precision[output])
        while own := laws[output]:
            after, before = (residuals / relative_levels(part, rows) for part in (own, own[:-1]))
            change = own[-1].log_factor(rows)
            squares_ratio = np.sum(before**2) / np.sum(after**2)
            gain = len(change) / 2 * np.log(squares_ratio) - change.sum()
            effect = groups.design_effect(change - change.mean(), dependence.correlation**2)
            if gain > CHANCE_GAIN * (effect - 1) and not (
                isinstance(own[-1], SmoothLaw) and _gain_on_new_groups(groups, rows, before) < 0
            ):
                break
            laws[output] = own[:-1]
            levels[output] *= np.sqrt(squares_ratio)
    return replace(noise, levels=levels, laws=tuple(laws))


def _gain_on_new_groups(groups: Groups, rows: Rows, errors: Array) -> float:
    """A smooth law's, by cross-validation. With several inputs it can give each group a level."""
    gain, folds = 0.0, groups.of_row % N_FOLDS
    for fold in np.unique(folds):
        seen = folds != fold
        known = Rows(*(part[..., seen] for part in rows))
        law = fit_smooth_law(known, errors[seen]).law
        for sign, log_factor in ((-1, law.log_factor(rows)), (1, np.zeros(len(errors)))):
            squares = (errors / np.exp(log_factor)) ** 2
            level = squares[seen].mean() + np.finfo(float).tiny
            gain += sign * np.sum((log_factor + (np.log(level) + squares / level) / 2)[~seen])
    return gain


def fit_for_groups(fit: Fit) -> Fit:
    """Correct a finished fit, which took its rows for independent."""
    if fit.sample.groups is None or fit.dof <= 0:
        return fit
    mean, flexibility = fit.uncertainty.mean, fit.recipe.flexibility(fit)
    dependence, levelled = _dependence(mean, fit.noise)
    dof = float(max(dependence.between_dof, flexibility))
    if dof < LEAST_BETWEEN_DOF:
        unknown = np.full(len(fit.variance), np.inf)
        noise = replace(fit.noise, levels=unknown)
        return Fit.of(fit.recipe, noise, Classical(mean, unknown, 0.0))

    n_rows, weighted = fit.sample.n_rows, levelled.fit
    divisor = residual_freedom(n_rows, n_rows * (1 - levelled.kept_share), flexibility)
    scales = _relative_levels(mean, fit.noise)
    levels = np.sqrt(np.sum((weighted.residuals / scales) ** 2, axis=1) / divisor)
    errors = levelled.adjusted / (np.sqrt(weighted.precision) * scales)
    sizes = np.sqrt(np.average(errors**2, axis=1, weights=levelled.row_worth))
    live = live_rows(fit, fit.noise.support)
    of_all, of_live = (
        np.maximum(np.sqrt(np.mean(errors**2, axis=1, where=rows)), fit.rounding)
        for rows in (True, live)
    )
    errors /= of_live[:, None]
    # Those levels allow only for the shifts that the fit absorbed, and a few large groups settle
    # them. The adjusted residuals restore slopes too, as far as inputs vary within groups.
    levels += dependence.within_share * np.maximum(sizes - levels, 0)
    levels *= of_live / of_all
    n_worth = round(levelled.independent_rows)
    quantiles = np.arange(1, n_worth + 1) / (n_worth + 1)
    typical = [
        np.quantile(own[rows], quantiles, method="weibull") for own, rows in zip(errors, live)
    ]
    shape = learn_shape(typical, noise_freedom(levelled, dof), free=flexibility == 1)
    noise = replace(fit.noise, levels=np.maximum(levels, fit.rounding), shape=shape)

    variance = np.sum(fit.precision * fit.residuals**2, axis=1) / divisor * dependence.decay_effect
    variance *= dilution(fit, noise.support, scales**2)
    plain = replace(fit.uncertainty, variance=np.maximum(variance, fit.rounding**2), dof=dof)
    return Fit.of(fit.recipe, noise, with_groups(plain, dependence, levelled))


def restored_groups(plain: Uncertainty, noise: Noise) -> Grouped:
    """The uncertainty that `fit_for_groups` gave, from what was saved of it."""
    return with_groups(plain, *_dependence(plain.mean, noise))


def _dependence(fit: MeanFit, noise: Noise) -> tuple[Dependence, Dependence]:
    """Under the fit's own weights, and under those that follow the noise."""
    dependence = Dependence.of(fit)
    if not (noise.varies and is_parametric(fit)):
        return dependence, dependence
    return dependence, Dependence.of(fit.reweighted(_relative_levels(fit, noise) ** -2))


def _relative_levels(fit: MeanFit, noise: Noise) -> Array:
    return levels_by_output(noise.laws, fit.noise_rows())
