"""The laws that `learn_noise` finds for the noise, for each of many curves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._data.curves import Padded
from ..._noise.law import Rows
from ..._noise.powers import N_DOUBTS, ManyPowers, Residuals, look_like_counts
from ..._noise.smooth import SmoothFit, SmoothLaw, fit_smooth_law, may_vary_smoothly, with_bend
from ..._solver.batch import Array, dot
from ..._uncertainty.learned_noise import filling_grams
from ..._uncertainty.mean_fit import LEAST_UNEXPLAINED
from ..noise import LEAST_DOF, LEAST_VISIBLE_NOISE, LEVERAGE_POWER, PARAMETRIC_SURPLUS, POWER_ROWS
from .spread import Spread


class Laws(NamedTuple):
    apart: Array  # the curves that only their own fits can settle
    curves: Array  # those whose noise follows a law, to which the rest belongs
    noise_std: Array
    fillings: Array  # (len(curves), 1 + N_DOUBTS, p, p) see `filling_grams`

    @classmethod
    def none(cls, apart: Array, n_params: int) -> Laws:
        return cls(apart, apart[:0], np.empty(0), np.empty((0, 1 + N_DOUBTS, n_params, n_params)))

    def variances(self, whitened: Array) -> Array:
        """Under each of the fillings, from the whole batch's ``(batch, p, m)`` gradients."""
        own = whitened[self.curves, None]
        return np.sum(self.fillings @ own * own, axis=2)


def learn_laws(spread: Spread, rows: Padded, suspected: Array, stated: bool) -> Laws:
    """Of the ``suspected`` curves. ``stated`` is whether the user gave noise levels."""
    visible = spread.variance >= (LEAST_VISIBLE_NOISE * spread.rounding) ** 2
    tested, long = suspected & spread.determined & visible, rows.n_rows > POWER_ROWS
    parts = [Laws.none(np.flatnonzero(tested & long), spread.root.shape[1])]
    for n_rows in np.unique(rows.n_rows[tested & ~long]).tolist():
        index = np.flatnonzero(tested & (rows.n_rows == n_rows))
        parts.append(_of_one_length(spread, rows, index, n_rows, stated))
    return Laws(*map(np.concatenate, zip(*parts)))


def _of_one_length(spread: Spread, rows: Padded, index: Array, n_rows: int, stated: bool) -> Laws:
    y, sigma = rows.y[index, :n_rows], 1 / rows.weights[index, :n_rows]
    values, design = spread.residuals[index, :n_rows], spread.design[index, :n_rows]
    seen = Rows(rows.inputs[index, :, :n_rows], y - values * sigma, sigma)
    leverage, dof = np.einsum("bnp,bnp->bn", design, design), n_rows - design.shape[2]
    rounding = spread.rounding[index, None]
    # A single fit sets aside the rows that are exact by definition.
    apart = ((np.abs(values * sigma) <= rounding) & (leverage == 0)).any(axis=1)

    powers = ManyPowers(seen, Residuals(values, lambda: design))
    if dof >= LEAST_DOF:
        counts = (y == y.round()).all(axis=1) & (not stated)
        for k in np.flatnonzero(counts).tolist():
            counts[k] = look_like_counts(y[k], seen.mean[k], dof)
        if stated:
            powers.try_sigma()
        powers.try_mean(counts)
    found, log_factor, errors = powers.found & ~apart, powers.log_factor, values.copy()
    if found.any():
        errors[found], leverage[found] = _reweighted(
            values[found], design[found], log_factor[found]
        )
    errors /= np.maximum(1 - leverage, LEAST_UNEXPLAINED) ** LEVERAGE_POWER
    for k, of_smooth in _smooth_laws(seen, errors, ~apart):
        log_factor[k] += of_smooth
        found[k] = True
    if not found.any():
        return Laws.none(index[apart], design.shape[2])

    errors = _reweighted(values[found], design[found], log_factor[found])[0]
    levels = np.maximum(np.sqrt(dot(errors, errors) / dof)[:, None], rounding[found])
    deviations = levels * np.exp(log_factor[found])
    excess = deviations**2 / spread.variance[index[found], None]
    fillings = filling_grams(design[found].swapaxes(1, 2), excess, powers.doubt[found])
    noise_std = np.sqrt(np.mean((deviations * sigma[found]) ** 2, axis=1))
    return Laws(index[apart], index[found], noise_std, fillings)


def _smooth_laws(rows: Rows, errors: Array, tested: Array) -> Iterator[tuple[int, Array]]:
    """The curves on which one clearly wins, each with its `Law.log_factor`."""
    if not len(index := np.flatnonzero(tested & may_vary_smoothly(rows, errors))):
        return
    laws, surplus, ratios = fit_smooth_law(Rows(*(part[index] for part in rows)), errors[index])
    for k in np.flatnonzero(surplus > PARAMETRIC_SURPLUS):
        curve, offset = int(index[k]), np.asarray(laws.offset)[k]
        own = Rows(*(part[curve] for part in rows))
        law = SmoothLaw(laws.knots[k], laws.coefficients[k], offset, laws.bounds[k])
        bent = with_bend(SmoothFit(law, surplus[k], ratios[k]), own, errors[curve])
        yield curve, bent.law.log_factor(own)


def _reweighted(values: Array, design: Array, log_factor: Array) -> tuple[Array, Array]:
    """Weighted residuals and leverages as in `MeanFit.reweighted`, with the levels multiplied."""
    factors = np.exp(log_factor)
    basis, values = np.linalg.qr(design / factors[..., None]).Q, values / factors
    return values - np.matvec(basis, np.vecmat(values, basis)), np.vecdot(basis, basis)
