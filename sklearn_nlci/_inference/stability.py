"""Look for a change over time in a fit whose rows came in order.

The statistic is the largest standardised sum of scores ``z_t e_t``, over stretches of
time, outputs, and a few directions ``z``. Each sum is divided by its deviation *after* the fit,
``|(I - H) z|``, which restores the part of a break that a flexible model absorbs. The null
distribution comes from ``(I - H)(r * v)`` with random signs ``v``, so it survives a
change in the noise. Where inputs are earlier responses, each draw's errors also make its
inputs, and so its ``z`` and ``H``.

An output whose last value is no input may have serially correlated errors. Its sums are then also
divided by what that correlation adds to their deviation, as estimated beside the likeliest breaks,
which would otherwise pass for correlation. The draws share the correlation, and each estimates it
again, so the doubt about it is in the null distribution.

A network can follow a large shift in a series entirely, as two states of one stable process. So
its bends count only if they are still needed once the likeliest shift is allowed for.

References
----------
Diebold, F. X. and Chen, C. (1996). Testing structural stability with endogenous breakpoint.
Journal of Econometrics, 70, 221-241.

Goncalves, S. and Kilian, L. (2004). Bootstrapping autoregressions with conditional
heteroskedasticity of unknown form. Journal of Econometrics, 123, 89-120.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import BLOCK, Array, blocks
from .autocorrelation import (
    MOST_CORRELATION,
    correlation,
    innovations,
    recent_sums,
    signed_errors,
)
from .feedback import N_FOR_BIAS, Feedback, Lag, has_rows_for_lines

# Splits this near either end are left out: a few rows would decide them.
TRIM = 0.15
# A change of level is the usual kind. The inputs' directions must be this much stronger.
INPUT_HANDICAP = 1.15
# A direction counts as fitted if weight decay lets the fit follow this share of it.
FOLLOWED_SHARE = 0.3
# What a bend must gain in twice the log-likelihood: more than Akaike's 2, as the fit chose it.
PRICE_OF_A_BEND = 3.0
# The test is in doubt if the errors' correlation exceeds this, as that of a short random walk
# mostly does, or if what it leaves of them is correlated by this normal score.
TRUSTED_CORRELATION, TRUSTED_SCORE = 0.7, 2.5
# Correlation is estimated beside so many breaks: a change that passes has two.
N_BREAKS = 2


def score_test(
    fit: Fit,
    outputs: list[int],
    lags: list[Lag],
    window: int | None,
    n_resamples: int,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array, bool]:
    """Row positions, the statistic's path over them, null draws of its maximum, and whether the
    errors are more correlated than those allow for."""
    rows = fit.sample.source_row
    X, weights, n_rows = fit.sample.X[rows], np.sqrt(fit.precision[:, rows]), len(rows)
    if window is None:
        margin = max(int(TRIM * n_rows), 2)
        positions = stops = np.arange(margin, n_rows - margin + 1)
        starts = np.zeros_like(stops)
    else:
        positions = starts = np.arange(n_rows - window + 1)
        stops = starts + window
    scores = _Scores(fit, weights, _fitted_moves(fit, X, weights, outputs), starts, stops)
    targets = weights * fit.residuals[:, rows]
    if fit.recipe.flexibility(fit) == 1 and has_rows_for_lines(X):
        straight = replace(scores, moves=dict.fromkeys(outputs))
        responses = weights * fit.scaling.targets(fit.sample.Y[rows])[0]
        if not _needs_bends(scores, straight, X, responses):
            scores, targets = straight, responses
    pool = fit.standardised_residuals[:, rows]
    scores = replace(scores, serial=set(outputs) - {lag.output for lag in lags if lag.steps == 1})
    coefficients, doubtful = _serial_correlation(scores, X, targets, pool, rng)
    feedback = Feedback.of(fit, lags, rng) if lags else None
    null = []
    for part in blocks(n_resamples, 16 * BLOCK // (X.size + pool.size)):
        signs = rng.choice([-1.0, 1.0], (part.stop - part.start, 1, n_rows))
        draws = signed_errors(pool, signs, coefficients)
        if feedback is None:
            null.append(scores.paths(X[None], draws).max(axis=1))
            continue
        errors = signed_errors(feedback.errors.T, signs, coefficients).swapaxes(1, 2)
        inputs = _in_units_of(X, feedback.inputs(errors))
        for own in blocks(len(signs), BLOCK // (pool.size * fit.model.n_params)):
            null.append(scores.paths(inputs[own], draws[own]).max(axis=1))
    observed = scores.paths(X[None], targets[None])[0]
    return positions, observed, np.concatenate(null), doubtful


@dataclass(frozen=True)
class _Scores:
    fit: Fit
    weights: Array  # (n_outputs, n)
    moves: dict[int, Array | None]  # for each output that is tested: `_fitted_moves`, or none
    starts: Array
    stops: Array
    serial: Collection[int] = ()  # the outputs whose errors may be correlated

    def paths(self, X: Array, errors: Array) -> Array:
        """``(B, n_stretches)``, for ``(B or 1, n, d)`` inputs and ``(B, n_outputs, n)`` errors."""
        paths = []
        for output, basis, z in self.spaces(X):
            ratios = self._ratios(basis, z, errors[:, output])
            if output in self.serial:
                own = self.error_correlation(basis, z, errors[:, output])
                shared = own.clip(0, MOST_CORRELATION)[:, None] * correlation(z).clip(0)
                ratios *= np.sqrt((1 - shared) / (1 + shared))[..., None]
            paths.append(ratios.max(axis=1))
        return np.max(paths, axis=0)

    def spaces(self, X: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each output, orthonormal rows that span what its fit could follow, and the ``z``."""
        fit, (n_series, n_rows, _) = self.fit, X.shape
        response = fit.response(X.reshape(n_series * n_rows, -1))
        inputs = response.inputs[0].reshape(-1, n_series, n_rows).swapaxes(0, 1)
        varying = inputs[:, np.ptp(inputs[0], axis=1) > 0]
        linear = np.insert(varying - varying.mean(axis=2, keepdims=True), 0, 1, axis=1)
        gradient = None
        for output, moves in self.moves.items():
            space, weights = linear, self.weights[output]
            if moves is not None:
                if gradient is None:
                    # A simulated input may have left a curve's domain.
                    gradient = response.gradient(fit.members.theta[0])
                    gradient[~np.isfinite(gradient)] = 0
                space = moves.T @ gradient.reshape(len(moves), len(self.weights), -1)[:, output]
                space = space.reshape(-1, n_series, n_rows).swapaxes(0, 1)
                if fit.members.penalty.any():
                    # What decay leaves behind would look like autocorrelation, and so a break.
                    lines = linear if has_rows_for_lines(X[0]) else linear[:, :1]
                    space = np.hstack([lines, space[:, : n_rows // 2]])
            yield output, _orthonormal(space * weights), linear * weights

    def _ratios(self, basis: Array, directions: Array, errors: Array) -> Array:
        """``(B, n_directions, n_stretches)`` sums, over their deviations for independent errors."""
        errors = _residuals(basis, errors)
        dof = np.maximum(errors.shape[1] - np.einsum("bkn,bkn->b", basis, basis), 1)
        size = np.sqrt(np.sum(errors**2, axis=1) / dof) + self.fit.rounding
        ratios = np.empty((len(errors), directions.shape[1], len(self.starts)))
        for k, z in enumerate(directions.swapaxes(0, 1)):
            overlaps = self._sums(z[:, None], basis)
            absorbed = np.einsum("bks,bks->bs", overlaps, overlaps)
            floor = 1e-6 * np.sum(z * z, axis=1, keepdims=True) + np.finfo(float).tiny
            scale = np.sqrt(np.maximum(self._sums(z, z) - absorbed, floor))
            ratios[:, k] = np.abs(self._sums(z, errors)) / scale / (INPUT_HANDICAP if k else 1)
        return ratios / size[:, None, None]

    def beside_breaks(self, basis: Array, directions: Array, errors: Array, count: int) -> Array:
        """The basis, with a row for each of so many of the likeliest breaks."""
        times = np.arange(errors.shape[1])
        for _ in range(count):
            ratios = self._ratios(basis, directions, errors).reshape(len(errors), -1)
            which, peak = np.divmod(ratios.argmax(axis=1), len(self.starts))
            inside = (self.starts[peak, None] <= times) & (times < self.stops[peak, None])
            z = np.take_along_axis(directions, which[:, None, None], axis=1)[:, 0]
            shift = _orthonormal(_residuals(basis, z * inside)[:, None])
            basis = np.hstack([np.broadcast_to(basis, (len(errors), *basis.shape[1:])), shift])
        return basis

    def error_correlation(self, basis: Array, directions: Array, errors: Array) -> Array:
        basis = self.beside_breaks(basis, directions, errors, N_BREAKS)
        return correlation(_residuals(basis, errors))

    def _sums(self, left: Array, right: Array) -> Array:
        """Of the products over each stretch. Their ends move on by one row at a time."""
        first, last = self.stops[[0, -1]]
        if not self.starts.any():
            # Rows before the first end need only their total, and those after the last nothing.
            totals = left[..., first - 1 : last] * right[..., first - 1 : last]
            totals[..., 0] = np.einsum("...n,...n->...", left[..., :first], right[..., :first])
            return np.cumsum(totals, axis=-1, out=totals)
        totals = np.cumsum(left * right, axis=-1)
        sums = totals[..., first - 1 :].copy()
        sums[..., 1:] -= totals[..., : len(self.starts) - 1]
        return sums


def _residuals(basis: Array, values: Array) -> Array:
    return values - ((basis @ values[..., None]).swapaxes(1, 2) @ basis)[:, 0]


def _serial_correlation(
    scores: _Scores, X: Array, targets: Array, pool: Array, rng: np.random.Generator
) -> tuple[Array, bool]:
    """Each output's coefficient for the null draws, and whether any is not to be trusted."""
    found, doubtful = np.zeros(len(pool)), False
    count = min(N_FOR_BIAS, max(16 * BLOCK // (X.size + pool.size), 1))
    for output, basis, z in scores.spaces(X[None]):
        own = targets[[output]]
        wider = scores.beside_breaks(basis, z, own, 1)
        if (errors := _residuals(wider, own)).std() <= scores.fit.rounding:
            continue
        if output in scores.serial:
            seen = scores.error_correlation(basis, z, own)
            # The fit and the breaks take up some of the correlation. Draws show how much.
            signs, start = (
                rng.choice([-1.0, 1.0], (count, 1, len(X))),
                seen.clip(0, MOST_CORRELATION),
            )
            draws = signed_errors(pool[[output]], signs, start)[:, 0]
            found[output] = (seen + start - scores.error_correlation(basis, z, draws).mean())[0]
            errors = innovations(errors, np.maximum(correlation(errors), 0))
        terms = errors * _residuals(wider, recent_sums(errors))
        doubtful |= terms.sum() > TRUSTED_SCORE * np.linalg.norm(terms)
    return found.clip(0, MOST_CORRELATION), bool(doubtful or found.max() > TRUSTED_CORRELATION)


def _needs_bends(bent: _Scores, straight: _Scores, X: Array, responses: Array) -> bool:
    """For any output, when both models have a shift where lines need it."""
    peak, times = straight.paths(X[None], responses[None])[0].argmax(), np.arange(len(X))
    shift = (straight.starts[peak] <= times) & (times < straight.stops[peak])

    def criteria(scores: _Scores) -> Iterator[float]:
        for output, basis, _ in scores.spaces(X[None]):
            basis = _orthonormal(np.insert(basis, 0, shift * scores.weights[output], axis=1))[0]
            errors = responses[output] - (basis @ responses[output]) @ basis
            squares = np.mean(errors**2) + scores.fit.rounding**2
            yield len(X) * np.log(squares) + PRICE_OF_A_BEND * np.sum(basis**2)

    return any(own < other - 1e-6 for own, other in zip(criteria(bent), criteria(straight)))


def _fitted_moves(
    fit: Fit, X: Array, weights: Array, outputs: list[int]
) -> dict[int, Array | None]:
    """For each output, ``(p, k)`` changes of the parameters that span what the fit could follow."""
    root = fit.covariance.root[0]
    gradient = fit.response(X).gradient(fit.members.theta[0]).reshape(-1, *weights.shape)
    moves: dict[int, Array | None] = {}
    for output in outputs:
        factor = root.T @ (gradient[:, output] * weights[output])
        axes, singular, _ = np.linalg.svd(factor, full_matrices=False)
        moves[output] = root @ axes[:, singular**2 > FOLLOWED_SHARE]
    return moves


def _orthonormal(rows: Array) -> Array:
    """For each of a batch, rows that span the same space, and zeros beyond its rank."""
    rows = rows / (np.sqrt(np.einsum("bkn,bkn->bk", rows, rows))[..., None] + np.finfo(float).tiny)
    values, vectors = np.linalg.eigh(rows @ rows.swapaxes(1, 2))
    sizes = np.sqrt(np.where(values > 1e-10, values, np.inf))
    return (vectors / sizes[:, None]).swapaxes(1, 2) @ rows


def _in_units_of(X: Array, inputs: Array) -> Array:
    """Simulated inputs with the real ones' means and spreads, as a refit would follow theirs."""
    inputs, X = np.ascontiguousarray(inputs.swapaxes(1, 2)), X.T  # time last, for speed
    moved = np.ptp(inputs - X, axis=2, keepdims=True) > 0
    inputs -= inputs.mean(axis=2, keepdims=True)
    inputs *= X.std(axis=1, keepdims=True) / np.where(moved, inputs.std(axis=2, keepdims=True), 1)
    return np.where(moved, inputs + X.mean(axis=1, keepdims=True), X).swapaxes(1, 2)
