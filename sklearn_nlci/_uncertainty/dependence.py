"""What a fit's residuals say about the dependence within groups.

A fit follows each group a little, so the group's residuals are too small in the directions that
it weighs most. Multiplying them by ``(I - H_g)^(-1/2)``, where ``H_g`` is the group's block of
the hat matrix, undoes that.

In a working model, each group's errors share one shift. Its variances come from pooled sums of
squares, and not from the adjusted residuals: where a fit nearly passes through a group, what is
left is mostly the fit's bias, which the adjustment would magnify.

References
----------
Bell, R. M. and McCaffrey, D. F. (2002). Survey Methodology, 28, 169-181.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import chdtri

from .._data.groups import Groups
from .._solver.batch import Array
from .mean_fit import LEAST_UNEXPLAINED, MeanFit

# A direction that the data determine less than this is left to the prior.
LEAST_DETERMINED = 0.01
# Rows that agree exactly within groups must still leave the shape of a curve some noise.
MOST_CORRELATION = 0.999
# Small groups' own planes fit well by chance, so only what is sure at this level counts.
SURE_LEVEL = 0.95


@dataclass(frozen=True)
class Dependence:
    """A cell is one output of one row. Residuals are weighted, and outputs come in turn."""

    fit: MeanFit
    groups: Groups  # of the cells
    series: Groups  # the cells of one output in one group, which share a shift
    axes: Array  # (rank, k) the directions that the data determine, in whitened parameters
    basis: Array  # (cells, k) the Jacobian along them: the hat matrix is ``basis @ basis.T``
    adjusted_basis: Array
    adjusted: Array  # (n_outputs, n) residuals
    held_out: Array  # (n_outputs, n) residuals of a fit without the group, to first order

    @classmethod
    def of(cls, fit: MeanFit) -> Dependence:
        of_row, shape = cast(Groups, fit.sample.groups).of_row, fit.residuals.shape
        groups = Groups(np.tile(of_row, shape[0]))
        series = Groups((of_row + len(groups) * np.arange(shape[0])[:, None]).ravel())
        axes, basis = determined_directions(fit)
        residuals = (fit.residuals * np.sqrt(fit.precision)).ravel()
        adjusted, held_out = np.column_stack([residuals, basis]), residuals.copy()
        for cells in groups.by_size():
            own, singular, _ = np.linalg.svd(basis[cells], full_matrices=False)
            unexplained = np.maximum(1 - singular**2, LEAST_UNEXPLAINED)[..., None]
            along = own.swapaxes(1, 2) @ adjusted[cells]
            adjusted[cells] += own @ ((unexplained**-0.5 - 1) * along)
            held_out[cells] += (own @ ((1 / unexplained - 1) * along[..., :1]))[..., 0]
        errors = adjusted[:, 0].reshape(shape), held_out.reshape(shape)
        return cls(fit, groups, series, axes, basis, adjusted[:, 1:], *errors)

    @cached_property
    def determined(self) -> Array:
        """For each direction, the share that the data settle, and not the weight decay."""
        return np.minimum(np.sum(self.basis**2, axis=0), 1)

    @cached_property
    def kept_share(self) -> Array:
        """For each output, the share of the errors' sum of squares that the residuals keep."""
        of_rows, of_shifts = self._freedoms
        kept = (1 - self.correlation) * of_rows + self.correlation * of_shifts
        return np.maximum(kept / self.fit.sample.n_rows, LEAST_UNEXPLAINED)

    @cached_property
    def variance(self) -> float:
        """Of one weighted error, the shift included."""
        return float(np.mean(self._residuals**2 / self.kept_share[:, None]))

    @cached_property
    def correlation(self) -> float:
        """Between two rows of a group, by the analysis of variance."""
        of_rows, of_shifts = np.sum(self._freedoms, axis=1)
        within = self._mean_squares[0]
        shift = np.sum(self._residuals**2) - of_rows * within
        if not min(shift, of_shifts) > 0:
            return 0.0
        return float(min(shift / (shift + of_shifts * within), MOST_CORRELATION))

    @cached_property
    def shortfall(self) -> float:
        """How far the groups' means vary less than those of independent rows: one, if not."""
        within, between = self._mean_squares
        return between / within if between < within else 1.0

    @cached_property
    def between_dof(self) -> float:
        """The groups, less the parameters that were spent on their means."""
        return (len(self.series) - self._leverage_between.sum()) / len(self.adjusted)

    @cached_property
    def within_share(self) -> float:
        """Of the fitted directions other than the level, the share that varies within groups."""
        shapes = self.determined.sum() - len(self.adjusted)
        within = self.determined.sum() - self._leverage_between.sum()
        return float(np.clip(within / max(shapes, LEAST_DETERMINED), 0, 1))

    @cached_property
    def independent_rows(self) -> float:
        """How many independent rows would tell the noise level as well.

        The working model gives one figure. The scatter among the groups' own sums of squares
        gives another, which also sees groups that differ in shape.
        """
        sizes = cast(Groups, self.fit.sample.groups).sizes
        n_rows, squares = sizes.sum(), self.series.sums(self.adjusted.ravel() ** 2)
        by_model = n_rows / (1 + self._shared**2 * (sizes @ sizes / n_rows - 1))
        squares = squares.reshape(len(self.adjusted), -1) + self.fit.rounding**2
        departures = squares / squares.sum(axis=1, keepdims=True) - sizes / n_rows
        scatter = np.sum(departures**2) / len(squares) * len(sizes) / (len(sizes) - 1)
        fewest = n_rows**2 / (sizes @ sizes)
        return float(max(2 / max(scatter, 2 / by_model), fewest))

    @property
    def row_worth(self) -> Array:
        """What each row tells of the noise level. One of many in its group mostly repeats them."""
        groups = cast(Groups, self.fit.sample.groups)
        return 1 / (1 + self._shared**2 * (groups.sizes[groups.of_row] - 1))

    @cached_property
    def decay_effect(self) -> float:
        """The design effect along the directions that the weight decay half settles."""
        stakes = np.sqrt(1 - self.determined)
        effect = self.series.design_effect(self.basis * stakes, self.correlation)
        weight = self.determined @ stakes**2
        return float(1 + (effect - 1) * weight / (weight + LEAST_DETERMINED))

    @property
    def _residuals(self) -> Array:
        return self.fit.residuals * np.sqrt(self.fit.precision)

    @cached_property
    def _shared(self) -> float:
        """The share of the errors' variance that lies in a shift, or a plane, for each group."""
        inputs = self.fit.scaling.inputs(self.fit.sample.X)[0, : self.fit.sample.X.shape[1]]
        planes = np.vstack([np.ones(inputs.shape[1]), inputs]).T
        total, n_total, left, n_left = 0.0, 0, 0.0, 0
        for rows in cast(Groups, self.fit.sample.groups).by_size():
            if (spare := rows.shape[1] - planes.shape[1]) > 0:
                errors, axes = self.adjusted[:, rows], np.linalg.qr(planes[rows]).Q
                total, n_total = total + np.sum(errors**2), n_total + rows.size
                left += np.sum(errors**2) - np.sum(np.einsum("ogn,gnk->ogk", errors, axes) ** 2)
                n_left += spare * len(rows)
        if not total > 0:
            return self.correlation
        most_left = left / chdtri(n_left, SURE_LEVEL)
        return max(1 - most_left * n_total / total, self.correlation)

    @cached_property
    def _mean_squares(self) -> tuple[float, float]:
        """Within groups and between them, or NaN if the rows do not tell the two apart."""
        series, residuals = self.series, self._residuals.ravel()
        n_between = len(self.adjusted) * self.between_dof
        n_within = self._freedoms[0].sum() - n_between
        if len(series) == len(residuals) or min(n_within, n_between) <= 0:
            return np.nan, np.nan
        means = series.sums(residuals) / series.sizes
        within = np.sum((residuals - means[series.of_row]) ** 2)
        return float(within / n_within), float(series.sizes @ means**2 / n_between)

    @cached_property
    def _freedoms(self) -> tuple[Array, Array]:
        """Each output's expected sum of squares, for unit variance of the rows or of the shifts."""
        n_outputs, n_rows = self.adjusted.shape
        spent = self.basis**2, self.series.sums(self.basis) ** 2
        of_rows, of_shifts = (n_rows - part.reshape(n_outputs, -1).sum(axis=1) for part in spent)
        return of_rows, of_shifts

    @cached_property
    def _leverage_between(self) -> Array:
        return np.sum(self.series.sums(self.basis) ** 2, axis=1) / self.series.sizes


def determined_directions(fit: MeanFit) -> tuple[Array, Array]:
    """`Dependence.axes` and `Dependence.basis`, for the first member."""
    gram = sum(np.tensordot(part, part, ((1, 2), (1, 2))) for _, part in fit.whitened_jacobians())
    determined, axes = np.linalg.eigh(gram)
    axes = axes[:, determined > LEAST_DETERMINED]
    parts = [np.tensordot(part, axes, (0, 0)) for _, part in fit.whitened_jacobians()]
    return axes, np.concatenate(parts, axis=1).reshape(fit.residuals.size, -1)
