"""Learn the noise from a fit's residuals: its laws, its level and its shape.

Laws are tried in turn, each on what the earlier ones leave: another power of the stated levels,
a power of the mean or of its distance from a bound, and a smooth function of the inputs. One is
kept only if it clearly wins.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.lazy_inputs import MANY_ROWS
from .._data.sample import Sample
from .._data.scaling import Scaling
from .._noise.far_tails import fit_far_tails
from .._noise.law import Law, Rows, levels_by_output, relative_levels
from .._noise.noise import Noise
from .._noise.powers import (
    Residuals,
    echo_the_response,
    fit_copies_or_power,
    fit_power_of_mean,
    fit_power_of_room,
    fit_power_of_sigma,
    ignoring_sigma,
    look_like_counts,
)
from .._noise.shapes import Tails, Textbook, fit_tails
from .._noise.smooth import fit_smooth_law, may_vary_smoothly, with_bend
from .._noise.support import Support, find_support
from .._solver.batch import Array, dither, spread_rows
from .._solver.workers import SERIAL
from .._uncertainty.base import Uncertainty
from .._uncertainty.mean_fit import MeanFit, linearise_fit

# Residuals below this many roundings say nothing about how the noise varies.
LEAST_VISIBLE_NOISE = 1e3
# With fewer degrees of freedom than this, a power would be fitted to one or two residuals.
LEAST_DOF = 4
# This many rows settle a power well enough.
POWER_ROWS = 2000
# A parametric model should keep the textbook's intervals, so of a smooth law it asks this much
# more log-likelihood. Constant noise then gets one about once in 500 data sets.
PARAMETRIC_SURPLUS = 3.0
# Residuals are divided by this power of 1 - leverage. Under weight decay the rows that a
# flexible model leans on look quiet, so there it goes most of the way to leaving each out.
LEVERAGE_POWER, LEVERAGE_POWER_UNDER_DECAY = 0.5, 0.85
# A prediction without its own row is at most this many residuals from that with it.
MAX_HELD_OUT_SHIFT = 10


def learn_noise(choice: str, plain: Uncertainty, dofs: Array, free: bool, hasty: bool) -> Noise:
    """``choice`` is the ``noise`` parameter, and ``dofs`` are each output's.

    Only a ``free`` model, whose form is not trusted, gets bounds and far tails. ``hasty`` noise
    only sets the weights of a next fit, so it needs no shape, and may miss a faint law.
    """
    fit = plain.mean
    visible = plain.variance >= (LEAST_VISIBLE_NOISE * fit.rounding) ** 2
    support = Support.unbounded(len(dofs))
    if free and choice != "constant":
        held_out = fit.scaling.responses(held_out_means(fit).T)
        support = find_support(fit.sample.Y, held_out, fit.sample.groups)
        del held_out
    if free and fit.sample.n_rows > MANY_ROWS:
        fit, dofs = fit.thinned(MANY_ROWS), dofs * MANY_ROWS / fit.sample.n_rows
        plain = replace(plain, mean=fit, dof=float(dofs.mean()))
    all_rows = fit.noise_rows()
    laws, held_out_ratio = zip(
        *(
            _learn_laws(
                choice if visible[output] else "constant", plain, output, rows, support, hasty
            )
            for output, rows in enumerate(all_rows)
        )
    )
    scales = levels_by_output(laws, all_rows)
    if any(laws) and is_parametric(fit):
        fit = fit.reweighted(scales**-2)
    errors = fit.residuals / scales
    unlucky = unlucky_squares(fit.sample, fit.scaling) / np.mean(scales**2, axis=1) if free else 0
    live = live_rows(fit, support) if free else np.ones(errors.shape, dtype=bool)
    squares = np.vecdot(errors**2, live) * errors.shape[1] / live.sum(axis=1)
    levels = np.maximum(np.sqrt((squares + unlucky) / dofs), fit.rounding)
    if hasty or not (any(laws) or fit.members.penalty.any()):
        return Noise(levels, laws, textbook_shape(plain), support)

    errors /= np.sqrt(fit.unexplained_share)
    size = np.sqrt(np.mean(errors**2, axis=1, where=live))
    errors /= np.maximum(size, fit.rounding)[:, None] * held_out_ratio
    # Intervals add the members' disagreement, of which the residuals already hold some.
    disagreement = fit.members.values(all_rows[0].inputs[None]).var(axis=0)
    # And where a row weighs less than its noise deserves, the weights' doubt is overstated.
    noise = (levels[:, None] * scales) ** 2
    variance = plain.variance * dilution(fit, support, noise)
    surplus = free * fit.leverage * (variance[:, None] / fit.precision - noise)
    errors /= np.sqrt(1 + (disagreement + surplus) / noise)
    shape = learn_shape([own[rows] for own, rows in zip(errors, live)], plain.dof, free)
    return Noise(levels, laws, shape, support)


def live_rows(fit: MeanFit, support: Support) -> Array:
    return support.live_rows(fit.sample.Y, held_out_means(fit).T)


def learn_shape(errors: list[Array], dof: float, free: bool) -> Tails:
    """From each output's standardised errors. Only a ``free`` model's may differ in number."""
    return fit_far_tails(errors, dof) if free else fit_tails(np.array(errors), dof)


def dilution(fit: MeanFit, support: Support, variances: Array) -> Array:
    """For each output: s^2 among the rows that show any noise, over that among all.

    Rows on a bound weigh less than their slight noise deserves, so they add nearly nothing to the
    weighted squares, whose mean is then too small for all the other rows. Only the proportions of
    the noise's ``variances`` matter.
    """
    expected = fit.precision * variances
    ratios = np.mean(expected**2, axis=1) / np.mean(expected, axis=1) ** 2
    # For a two-valued output, `unlucky_squares` already makes up for its quiet rows.
    return np.where(support.rows_on_ends(fit.sample.Y).any(axis=0) & ~support.binary, ratios, 1)


def unlucky_squares(sample: Sample, scaling: Scaling) -> Array:
    """For each output, the squared error of one more row, which is a whole step off.

    A free model can pass through every row of a 0/1 response that happens to be in order. That
    does not show that there is no noise.
    """
    return (sample.response_steps / scaling.y_scale) ** 2


def is_parametric(fit: MeanFit) -> bool:
    """Whether the residuals are one output's errors, less their part in a few directions."""
    return len(fit.residuals) == 1 and not fit.members.penalty.any()


def textbook_shape(uncertainty: Uncertainty) -> Textbook:
    return Textbook(uncertainty.residual_pool() / np.sqrt(uncertainty.variance)[:, None])


def _learn_laws(
    choice: str, plain: Uncertainty, output: int, rows: Rows, support: Support, hasty: bool
) -> tuple[tuple[Law, ...], Array]:
    """One output's laws; and each row's level without that row, over its level with it."""
    fit, unchanged = plain.mean, np.ones_like(rows.mean)
    if choice == "constant":
        return (), unchanged
    # A blank that is zero by definition, where the curve must be zero too, says nothing of noise.
    informative = (np.abs(fit.residuals[0]) > fit.rounding) | (fit.leverage[0] > 0)
    if is_parametric(fit) and not informative.all():
        sample, precision = fit.sample.subset(informative), fit.precision[:, informative]
        rest = linearise_fit(sample, fit.scaling, fit.members, precision, SERIAL)
        plain = replace(plain, mean=rest, dof=plain.dof - np.count_nonzero(~informative))
        return _learn_laws(choice, plain, 0, rest.noise_rows()[0], support, hasty)[0], unchanged
    # A flexible fit follows a large response, which would then seem to explain its own noise.
    seen = rows if is_parametric(fit) else rows._replace(mean=held_out_means(fit)[output])
    bounds = fit.scaling.targets(support.ends)[0, output]
    if fit.model.multiplicative:
        # Its noise goes with the mean. Quiet rows at a ceiling would drag down the bend below it.
        bounds = np.sort([0, np.copysign(np.inf, rows.mean[0])])
    laws = _learn_powers(fit, output, seen, bounds) if plain.dof >= LEAST_DOF else ()
    scale = relative_levels(laws, seen)
    own_ratio = scale / relative_levels(laws, rows)
    if laws and is_parametric(fit):
        fit = fit.reweighted(scale[None] ** -2)
    errors, forced = _corrected_residuals(fit, output) / scale, choice == "varying" and not laws
    if support.binary[output] and not forced:
        return laws, own_ratio  # its mean settles its variance
    rows = rows if is_parametric(fit) else _blurred(seen, plain, output)
    if (hasty or is_parametric(fit)) and not forced and not may_vary_smoothly(rows, errors):
        return laws, own_ratio
    smooth = fit_smooth_law(rows, errors)
    if forced or smooth.surplus > PARAMETRIC_SURPLUS * is_parametric(fit):
        smooth = with_bend(smooth, rows, errors)
        return (*laws, smooth.law), smooth.held_out_ratio * own_ratio
    return laws, own_ratio


def _blurred(held_out: Rows, plain: Uncertainty, output: int) -> Rows:
    """With a random error added to each mean, as large as the one that it has.

    Among rows with one true mean, held-out means differ only by their own residuals. However
    slight that is, a flexible law would find it, and then weigh down a skewed response's tail.
    """
    variances = plain.variance[output] * plain.mean.leverage[output] / plain.mean.precision[output]
    return held_out._replace(mean=held_out.mean + np.sqrt(variances) * dither(variances.shape))


def _learn_powers(fit: MeanFit, output: int, all_rows: Rows, bounds: Array) -> tuple[Law, ...]:
    used = spread_rows(len(all_rows.mean), POWER_ROWS)
    rows = Rows(*(part[..., used] for part in all_rows))
    fitters: list[Callable[[Rows, Residuals], Law | None]]

    def design(scale: Array) -> Array:
        if not is_parametric(fit):
            return np.empty((len(used), 0))
        gradient = fit.response(fit.sample.X[used]).gradient(fit.members.theta[0])
        return gradient.T @ fit.covariance.root[0] / scale[:, None]

    if is_parametric(fit):
        values, dof = fit.residuals[0, used], fit.sample.n_rows - fit.covariance.rank
        Y, fitted = fit.sample.Y[:, 0], fit.scaling.responses(all_rows.mean)
        counts = not fit.sample.stated_by and look_like_counts(Y, fitted, dof)
        fitters = [fit_power_of_sigma, partial(fit_power_of_mean, counts=counts)]
    else:
        values = _corrected_residuals(fit, output)[used]
        # Such levels would weigh up the rows that came out low. The laws of the mean replace them.
        echo = echo_the_response(rows.sigma, fit.sample.Y[used, output])
        fitters = [ignoring_sigma if echo else fit_copies_or_power]
        if np.isfinite(bounds).any():
            fitters.append(
                partial(fit_power_of_room, bounds=bounds, strays=not fit.model.multiplicative)
            )
    laws: tuple[Law, ...] = ()
    for fitter in fitters:
        scale = relative_levels(laws, rows)
        if law := fitter(rows, Residuals(values / scale, partial(design, scale))):
            laws = (*laws, law)
    return laws


def held_out_means(fit: MeanFit, most_shift: float = MAX_HELD_OUT_SHIFT) -> Array:
    """Each row's prediction from the other rows, to first order."""
    shifts = fit.residuals * np.minimum(1 / fit.unexplained_share - 1, most_shift)
    if fit.model.multiplicative:
        return fit.fitted_values * np.exp(-np.tanh(shifts / fit.fitted_values))
    return np.subtract(fit.fitted_values, shifts, out=shifts)


def _corrected_residuals(fit: MeanFit, output: int) -> Array:
    power = LEVERAGE_POWER_UNDER_DECAY if fit.members.penalty.any() else LEVERAGE_POWER
    return fit.residuals[output] / fit.unexplained_share[output] ** power
