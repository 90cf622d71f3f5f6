"""The covariance of each of many curves."""

from typing import NamedTuple, cast

import numpy as np

from ..._data.curves import Padded
from ..._models.curve import Curve
from ..._solver.batch import Array, dot
from ..._uncertainty.known_noise import KNOWN
from ..curve_descent import MAX_CONDITION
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
