"""The covariance of each of many curves, and which of them need more than the textbook's."""

from typing import NamedTuple, cast

import numpy as np

from ..._data.curves import Padded
from ..._models.curve import Curve
from ..._noise.law import Rows
from ..._noise.powers import Residuals, follow_a_power, look_like_counts
from ..._noise.smooth import fit_smooth_law, may_vary_smoothly
from ..._solver.batch import Array, dot
from ..._uncertainty.known_noise import KNOWN
from ..._uncertainty.mean_fit import LEAST_UNEXPLAINED
from ..curve_descent import MAX_CONDITION
from ..noise import (
    LEAST_DOF,
    LEAST_VISIBLE_NOISE,
    LEVERAGE_POWER,
    PARAMETRIC_SURPLUS,
    POWER_ROWS,
)
from ..record import Fit
from .descent import tuned_to_each


class Spread(NamedTuple):
    """Each curve's linearisation at its minimum."""

    curve: Curve  # with each one's own steps
    root: Array  # (batch, p, p) with root @ root.T = inv(J'J)
    determined: Array
    usable: Array  # if not, the root means nothing
    design: Array  # (batch, n, p) J @ root, weighted
    residuals: Array  # (batch, n) weighted
    variance: Array  # of a row of weight one
    dof: Array
    rounding: Array  # of y

    @classmethod
    def at(cls, curve: Curve, rows: Padded, params: Array, absolute_sigma: bool) -> Spread:
        curve, errors = tuned_to_each(curve, rows, params)
        evaluation = curve.evaluate(params, rows.inputs)
        residuals = (rows.y - evaluation.values()[:, 0]) * rows.weights
        jacobian = evaluation.jacobian()[:, :, 0] * rows.weights[:, None]
        triangle = np.linalg.qr(jacobian.swapaxes(1, 2), mode="r")
        scale = np.hypot.reduce(triangle, axis=1, initial=0.0)[:, None]
        pivots = np.abs(np.diagonal(triangle / scale, axis1=1, axis2=2))
        determined = (pivots > 1 / MAX_CONDITION).all(axis=1) & (errors < 1e-7).all(axis=1)
        inverse = np.linalg.inv(
            np.where(determined[:, None, None], triangle / scale, np.eye(params.shape[1]))
        )
        determined &= np.sum(inverse**2, axis=(1, 2)) < MAX_CONDITION**2
        root, dof = inverse / scale.swapaxes(1, 2), rows.n_rows - float(params.shape[1])
        rounding = 1e-15 * np.where(rows.y.any(axis=1), np.abs(rows.y).max(axis=1), 1)
        variance = np.maximum(dot(residuals, residuals) / dof, rounding**2)
        if absolute_sigma:
            variance, dof = rows.sigma_unit**2, np.full(len(rows), KNOWN)
        design = np.ascontiguousarray(jacobian).swapaxes(1, 2) @ root
        return cls(curve, root, determined, determined, design, residuals, variance, dof, rounding)

    def with_roots_of(self, fits: dict[int, Fit]) -> Spread:
        """Some curves' own fits know their rank. One in whitened parameters suits no batch."""
        root, usable = self.root.copy(), self.usable.copy()
        for k, fit in fits.items():
            root[k], usable[k] = 0, cast(Curve, fit.model).parameters.axes is None
            root[k, :, : fit.covariance.rank] = fit.covariance.root[0]
        return self._replace(root=root, usable=usable)

    def noise_std(self, rows: Padded) -> Array:
        squares = np.sum(rows.weights**-2.0, axis=1, where=rows.weights > 0)
        return np.sqrt(self.variance * squares / rows.n_rows)

    def may_have_law(self, rows: Padded, stated: bool) -> Array:
        """Flags that include every curve whose own fit would learn a law for its noise."""
        flags = np.zeros(len(rows), dtype=bool)
        visible = self.determined & (self.variance >= (LEAST_VISIBLE_NOISE * self.rounding) ** 2)
        for n_rows in np.unique(rows.n_rows[visible]).tolist():
            index = np.flatnonzero(visible & (rows.n_rows == n_rows))
            flags[index] = n_rows > POWER_ROWS or self._rejects_level(rows, index, n_rows, stated)
        return flags

    def _rejects_level(self, rows: Padded, index: Array, n_rows: int, stated: bool) -> Array:
        """The tests of `learn_noise`, on curves of one length."""
        y, sigma = rows.y[index, :n_rows], 1 / rows.weights[index, :n_rows]
        values, design = self.residuals[index, :n_rows], self.design[index, :n_rows]
        seen = Rows(rows.inputs[index, :, :n_rows], y - values * sigma, sigma)
        leverage, dof = np.einsum("bnp,bnp->bn", design, design), n_rows - design.shape[2]
        # A single fit sets aside the rows that are exact by definition.
        exact = (np.abs(values * sigma) <= self.rounding[index, None]) & (leverage == 0)
        flags = exact.any(axis=1)
        if dof >= LEAST_DOF:
            counts = (np.count_nonzero(y % 1, axis=1) == 0) & (not stated)
            for k in np.flatnonzero(counts):
                counts[k] = look_like_counts(y[k], seen.mean[k], dof)
            flags |= follow_a_power(seen, Residuals(values, lambda: design), counts)
        unexplained = np.maximum(1 - leverage, LEAST_UNEXPLAINED)
        errors = values / unexplained**LEVERAGE_POWER
        if len(rest := np.flatnonzero(~flags & may_vary_smoothly(seen, errors))):
            smooth = fit_smooth_law(Rows(*(part[rest] for part in seen)), errors[rest])
            flags[rest] = smooth.surplus > PARAMETRIC_SURPLUS
        return flags
