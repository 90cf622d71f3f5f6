"""Simulate a series' future under the linear candidates that `persistence` has weighed."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri, softmax

from .._solver.batch import Array
from .autocorrelation import filtered
from .differencing import Differences, lagged
from .persistence import Evidence, unit_of

# The posterior is kept as this many equally likely picks, each of which leads some paths.
N_PICKS = 100
# Prior probabilities of the share of its memory that the noise's variance keeps at each step.
DISCOUNTS = {1.0: 0.6, 0.99: 0.1, 0.97: 0.1, 0.94: 0.1, 0.9: 0.1}
# The whole series' variance counts as this many of the recent errors.
ANCHOR = 3.0
# With fewer degrees of freedom, the paths would have no variance and their mean no meaning.
FEWEST_DOF = 3.0
# Errors are smoothed by normal ones of this deviation, times n^(-1/5): wider than suits a
# density, because the tails matter and have the fewest points.
SMOOTHING = 1.5
# An explosive autoregression has its roots shrunk by this factor until it is not.
ROOT_SHRINKAGE = 0.98


class LinearModels(NamedTuple):
    """Equally likely picks. Coefficients are the regressors' and then the lags'."""

    differences: list[Differences]
    coefficients: Array  # (n_picks, p)
    spreads: Array  # (n_picks, p, p) factors of their covariances
    deviations: Array  # (n_picks,) of the noise, as it is now
    dofs: Array  # (n_picks,) of those
    errors: Array  # (n,) past errors, each over the deviation at its time


def pick_models(evidence: Evidence, series: Array, exog: Array, lags: Array) -> LinearModels:
    series, probabilities, n_rows = (
        series / unit_of(series),
        evidence.probabilities,
        evidence.n_rows,
    )
    chosen, orders = np.divmod(_even_picks(probabilities.ravel()), probabilities.shape[1])
    roots = evidence.roots[chosen]
    used = np.arange(roots.shape[1] - 1) < exog.shape[1] + orders[:, None]
    inverses = np.linalg.inv(roots[:, :-1, :-1]).swapaxes(1, 2) * used[:, None]
    coefficients = np.einsum("kpq,kq->kp", inverses, roots[:, -1, :-1])
    differences = [evidence.candidates[k] for k in chosen]
    tables = {own: _design(own, series, exog, lags)[:, -n_rows:] for own in set(differences)}
    errors = np.array(
        [
            tables[own][-1] - weights @ tables[own][:-1]
            for own, weights in zip(differences, coefficients)
        ]
    )
    dofs = np.maximum(n_rows - used.sum(axis=1), n_rows / 2)
    deviations = np.sqrt(np.sum(errors**2, axis=1) / dofs)
    # Of mean square one, or the recent level would undo the allowance for the coefficients.
    standardised = (
        errors / np.where(deviations > 0, deviations * np.sqrt(dofs / n_rows), 1)[:, None]
    )
    levels, recent_dofs, pool = _recent_noise(standardised)
    dofs = np.minimum(dofs, recent_dofs).clip(FEWEST_DOF)
    spreads = inverses * deviations[:, None, None]
    return LinearModels(differences, coefficients, spreads, deviations * levels, dofs, pool)


def linear_paths(
    models: LinearModels,
    series: Array,
    exog: Array,
    lags: Array,
    n_paths: int,
    rng: np.random.Generator,
) -> Array:
    """``(steps, n_paths)`` values. ``exog`` has a row for each past value and then each step."""
    steps, n_exog, depth = len(exog) - len(series), exog.shape[1], lags[-1]
    unit = unit_of(series)
    series = series / unit
    picks = ((np.arange(n_paths) + 0.5) * len(models.dofs) / n_paths).astype(int)
    scales = np.sqrt(models.dofs[picks] / rng.chisquare(models.dofs[picks]))
    draws = scales * rng.standard_normal((models.coefficients.shape[1], n_paths))
    coefficients = np.empty_like(draws)
    edges = np.searchsorted(picks, np.arange(len(models.dofs) + 1)).tolist()
    for k, own in enumerate(map(slice, edges, edges[1:])):
        coefficients[:, own] = models.coefficients[k, :, None] + models.spreads[k] @ draws[:, own]
    effects, feedback = coefficients[:n_exog], _stationary(coefficients[n_exog:], lags)

    # Picks of one candidate are neighbours, so each candidate leads a run of paths.
    ends = {own: edges[k + 1] for k, own in enumerate(models.differences)}
    runs = dict(zip(ends, map(slice, [0, *ends.values()], ends.values())))
    remainders = np.zeros((depth + steps, n_paths))
    for candidate, own in runs.items():
        known = candidate.remainder(candidate.scaled(series)[:, None])[-depth:]
        remainders[depth - len(known) : depth, own] = known
        if n_exog:
            remainders[depth:, own] = candidate.remainder(exog)[-steps:] @ effects[:, own]
    shocks, scales = _shocks(models.errors, n_paths, rng), scales * models.deviations[picks]
    for time in range(depth, depth + steps):
        remainders[time] += np.sum(feedback * remainders[time - lags], axis=0)
        remainders[time] += scales * rng.permutation(shocks)
    return unit * np.hstack(
        [own.restore(series, remainders[depth:, run]) for own, run in runs.items()]
    )


def _even_picks(probabilities: Array) -> Array:
    return np.searchsorted(np.cumsum(probabilities), (np.arange(N_PICKS) + 0.5) / N_PICKS)


def _design(differences: Differences, series: Array, exog: Array, lags: Array) -> Array:
    """The remainders of the regressors, the lags and the series, as rows."""
    table = differences.remainder(np.column_stack([exog, differences.scaled(series)])).T
    return np.vstack([table[:-1], lagged(table[-1], lags), table[-1:]])


def _recent_noise(errors: Array) -> tuple[Array, Array, Array]:
    """From each pick's standardised errors: its present deviation, the degrees of freedom of
    that, and one pick's errors over the deviations at their times."""
    squares, typical = errors**2, len(errors) // 2
    sums, counts = (
        np.array([filtered([0, 1], [1, -discount], terms) for discount in DISCOUNTS]) + ANCHOR
        for terms in (np.pad(squares, ((0, 0), (0, 1))), np.ones((1, squares.shape[1] + 1)))
    )
    # Each error's density under Student's t, given only those before it.
    before, dofs = sums[..., :-1], counts[..., :-1]
    constants = gammaln((dofs + 1) / 2) - gammaln(dofs / 2)
    densities = constants - np.log(before) / 2 - (dofs + 1) / 2 * np.log1p(squares / before)
    weights = softmax(densities.sum(axis=2).mean(axis=1) + np.log(list(DISCOUNTS.values())))
    discounts = np.random.default_rng(0).permutation(_even_picks(weights))
    variances = sums / counts
    # Each error takes part in its own variance, or the doubt about that would count twice.
    pool = errors[typical] / np.sqrt(weights @ variances[:, typical, 1:])
    return np.sqrt(variances[discounts, np.arange(N_PICKS), -1]), counts[discounts, 0, -1], pool


def _shocks(errors: Array, count: int, rng: np.random.Generator) -> Array:
    """So many errors like these, of mean zero and variance one."""
    normal = ndtri((rng.permutation(count) + 0.5) / count)
    shocks = np.resize(rng.permutation(errors), count) + SMOOTHING * len(errors) ** -0.2 * normal
    return (shocks - shocks.mean()) / shocks.std() if count > 1 else shocks


def _stationary(feedback: Array, lags: Array) -> Array:
    """Shrink each column of coefficients that would explode. Trends belong to the differences."""
    suspects = np.flatnonzero(np.abs(feedback).sum(axis=0) >= 1)
    while len(suspects := suspects[explodes(feedback[:, suspects], lags)]):
        feedback[:, suspects] *= ROOT_SHRINKAGE ** lags[:, None]
    return feedback


def explodes(feedback: Array, lags: Array) -> Array:
    """For ``(n_lags, k)`` coefficients: whether any partial autocorrelation exceeds one."""
    full = np.zeros((lags.max(), feedback.shape[1]))
    full[lags - 1] = feedback
    exploding = np.zeros(feedback.shape[1], dtype=bool)
    while len(full):
        exploding |= np.abs(full[-1]) >= 1
        partial = np.where(exploding, 0, full[-1])
        full = (full[:-1] + partial * full[-2::-1][: len(full) - 1]) / (1 - partial**2)
    return exploding
