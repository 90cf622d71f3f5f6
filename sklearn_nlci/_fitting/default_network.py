"""The default network: decay chosen by the evidence, in a fit that checks itself.

Gentle starts suit most data, but from them the evidence can settle on too smooth a curve and
call the rest noise. So while the residuals show structure, the fit is made again: first with the
phase of any cycle as inputs, and then with more units, which start steep along the inputs or the
direction where the structure lies. A retry is kept only if it predicts left-out rows better.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from .._data.sample import Sample
from .._data.scaling import Scaling
from .._models.network import Network
from .._solver.batch import Array
from .._uncertainty.posterior import Posterior
from .cycles import find_cycle
from .evidence import ROWS_PER_INPUT
from .grouped_network import misfit_across_groups
from .linked_network import link_wins, with_link
from .record import Fit
from .structure import SUSPECT, Misfit

# Units for each root of the number of rows, and the fewest that leave the decay a choice.
UNITS_PER_ROOT, FEWEST_UNITS = 0.85, 7
# More seldom help a first fit: this many for a constant, and so many more for each input.
BASE_UNITS, UNITS_PER_INPUT, MOST_UNITS = 8, 3, 20
# A step costs the square of the number of weights, so the automatic size keeps to this many.
WEIGHT_BUDGET = 600
# The units of each retry: enough for about 6, 12 and 25 cycles along an input.
RETRY_UNITS = (20, 40, 80)
# Starts are stretched so that each unit turns within the space between its neighbours.
STRETCH_PER_UNIT = 0.4
# A unit that turns between fewer rows than this only follows their noise.
ROWS_PER_UNIT = 2
# Suspect structure prompts a retry. After one has lost, another takes this score.
CLEAR = 3.5
# As for the days, weeks and years of one clock, and a harmonic that was found before its cycle.
MOST_PERIODS = 4
# Exact data always leave structure. Below this share of the response's variance it can stay.
NEGLIGIBLE = 1e-4
# A retry with up to this many weights is quick. One as large as the last is worth its time if
# the misfit is this share of the residuals' variance, and a larger one in proportion.
FEW_WEIGHTS, WORTHWHILE_SHARE = 130, 0.15
# What a retry must gain in the log-likelihood of left-out rows, for having been picked.
WINNING_MARGIN = 2.0
# Real tables nearly always leave some structure. It is gross if it is this share of
# the residuals' variance, and also this share of the response's.
GROSS_OF_RESIDUALS, GROSS_OF_RESPONSE = 0.4, 0.01
# Who fixes the size, as a grid search does, expects some misfit: then it takes this share.
GROSS_AT_A_FIXED_SIZE = 0.25


# It fits a network from starts that are stretched along each of its inputs.
type Attempt = Callable[[Scaling, Network, Array], Fit]


def ample_units(sample: Sample, scaling: Scaling) -> int:
    """Enough units that weight decay, and not their number, limits the fit."""
    most = min(MOST_UNITS, BASE_UNITS + UNITS_PER_INPUT * sample.X.shape[1])
    wanted = np.clip(UNITS_PER_ROOT * np.sqrt(sample.n_rows), FEWEST_UNITS, most)
    # Each further output can need a direction of its own.
    return _within_budget(wanted + sample.Y.shape[1] - 1, scaling)


def fit_with_retries(
    attempt: Attempt, scaling: Scaling, network: Network, n_starts: int, may_grow: bool
) -> Fit:
    best = _on_better_scale(attempt, _gently(attempt, scaling, network))
    best, misfit = _with_cycles(attempt, best)
    network, (n_rows, n_features) = cast(Network, best.model), best.sample.X.shape
    threshold = SUSPECT
    kept = np.zeros(network.sizes[0], dtype=bool)  # the steep inputs of the best fit
    stakes = misfit.shares.max() / WORTHWHILE_SHARE
    for detail in RETRY_UNITS:
        # A size at which half of the starts fail is barely enough for the others. With few rows,
        # they differ only in how nearly they pass through them all.
        strained = may_grow and 2 * len(best.members.theta) <= n_starts
        strained &= n_rows >= ROWS_PER_INPUT * n_features
        if (misfit.score < threshold and not strained) or _unexplained(best).max() < NEGLIGIBLE:
            break
        # While retries gain, a clear misfit is worth one if it rivals the error of estimation.
        rivals = misfit.shares.max() > best.effective_params / best.sample.Y.size
        pressing = rivals and threshold == SUSPECT and misfit.score > CLEAR
        affordable = np.inf if pressing else max(FEW_WEIGHTS, stakes * network.n_params)
        network, steep = _steepened(cast(Network, best.model), misfit, best.scaling, kept)
        if may_grow:
            wanted = min(detail, n_rows // ROWS_PER_UNIT)
            n_units = max(network.sizes[1], _within_budget(wanted, best.scaling))
            network = replace(network, sizes=(network.sizes[0], n_units, network.n_outputs))
        if network.n_params > affordable:
            break
        stretch = STRETCH_PER_UNIT * detail / np.sqrt(steep.mean())
        retry = attempt(best.scaling, network, np.where(steep, stretch, 1.0))
        if _wins(retry, best):
            best, misfit, threshold = retry, misfit_across_groups(retry), SUSPECT
            kept = steep
        else:
            threshold = CLEAR
    # In a few rows chance alone can give a large share, which is no cause for a warning.
    shares = np.minimum(
        misfit.sure_shares, np.inf if misfit.score > SUSPECT else GROSS_OF_RESIDUALS
    )
    posterior = replace(cast(Posterior, best.uncertainty), misfit=shares)
    return replace(best, uncertainty=posterior)


def _gently(attempt: Attempt, scaling: Scaling, network: Network) -> Fit:
    return attempt(scaling, network, np.ones(network.sizes[0]))


def _on_better_scale(attempt: Attempt, plain: Fit) -> Fit:
    if (design := with_link(plain)) is None:
        return plain
    linked = _gently(attempt, *design)
    return linked if link_wins(linked, plain) else plain


def _with_cycles(attempt: Attempt, best: Fit) -> tuple[Fit, Misfit]:
    """Add the phase of each cycle that the residuals show, and say what is left."""
    misfit = misfit_across_groups(best)
    for _ in range(MOST_PERIODS):
        outputs = np.flatnonzero(_unexplained(best) > NEGLIGIBLE)
        wavy = np.flatnonzero(misfit.by_feature > CLEAR)
        if not len(outputs) or (cycle := find_cycle(best, outputs, wavy)) is None:
            break
        network = cast(Network, best.model).with_more_inputs(2)
        retry = _gently(attempt, best.scaling.with_cycle(cycle), network)
        if not _wins(retry, best):
            break
        best = _on_better_scale(attempt, retry)
        misfit = misfit_across_groups(best)
    return best, misfit


def _wins(retry: Fit, best: Fit) -> bool:
    gain = _held_out_likelihood(retry, best) - _held_out_likelihood(best, best)
    return best.uncertainty.independent_rows * gain > WINNING_MARGIN


def gross_misfit(fit: Fit, may_grow: bool) -> float:
    """The share of the residuals' variance that is misfit, or zero unless it is gross."""
    if not isinstance(fit.uncertainty, Posterior):
        return 0.0
    shares = fit.uncertainty.misfit
    least = GROSS_OF_RESPONSE if may_grow else GROSS_AT_A_FIXED_SIZE
    visible = shares * _unexplained(fit) > least
    return float(np.max(shares, where=visible & (shares > GROSS_OF_RESIDUALS), initial=0))


def _unexplained(fit: Fit) -> Array:
    """One less R^2, for each output. Without an intercept that is about zero, as usual."""
    squares = np.sum(fit.scaling.targets(fit.sample.Y)[0] ** 2, axis=1)
    return np.sum(fit.residuals**2, axis=1) / np.where(squares > 0, squares, np.inf)


def _within_budget(n_units: float, scaling: Scaling) -> int:
    weights_per_unit = len(scaling.x_scale) + 1 + len(scaling.y_scale)
    return int(min(n_units, max(2, WEIGHT_BUDGET // weights_per_unit)))


def _steepened(
    network: Network, misfit: Misfit, scaling: Scaling, steep: Array
) -> tuple[Network, Array]:
    """Add to the ``steep`` inputs a ridge or the inputs that stand out, or all if none does."""
    scores = misfit.by_feature[scaling.features]
    if misfit.of_ridge > SUSPECT and misfit.of_ridge >= scores.max():
        return network.with_ridge(misfit.ridge), np.append(steep, True)
    chosen = (scores > max(SUSPECT, scores.max() / 2)) | (scores.max() <= SUSPECT)
    return network, steep | np.pad(chosen, (0, len(network.ridges)))


def _held_out_likelihood(fit: Fit, judge: Fit) -> float:
    """The logarithm, for each row. Under a link, errors count as the ``judge`` weighs them."""
    precision = judge.precision if judge.model.multiplicative else judge.sample.precision
    squares = np.vecdot(fit.uncertainty.held_out_residuals() ** 2, precision)
    # The errors of an output that is as good as exact differ by orders of magnitude, and by chance.
    return -np.log(squares + fit.rounding**2)[_unexplained(judge) > NEGLIGIBLE].sum() / 2
