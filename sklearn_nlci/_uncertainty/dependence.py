"""What a fit's residuals say about the dependence within groups.

A fit follows each group a little, so the group's residuals are too small in the directions that
it weighs most. Multiplying them by ``(I - H_g)^(-1/2)``, where ``H_g`` is the group's block of
the hat matrix, undoes that. The adjusted residuals give the noise level of a new group, and the
correlation of a working model in which each group's errors share one shift.

References
----------
Bell, R. M. and McCaffrey, D. F. (2002). Survey Methodology, 28, 169-181.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from .._data.groups import Groups
from .._solver.batch import Array
from .mean_fit import LEAST_UNEXPLAINED, MeanFit

# A direction that the data determine less than this is left to the prior.
LEAST_DETERMINED = 0.01
# Rows that agree exactly within groups must still leave the shape of a curve some noise.
MOST_CORRELATION = 0.999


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
    n_lost: float  # residuals that are zero because one group alone settles a parameter

    @classmethod
    def of(cls, fit: MeanFit) -> "Dependence":
        of_row, shape = cast(Groups, fit.sample.groups).of_row, fit.residuals.shape
        groups = Groups(np.tile(of_row, shape[0]))
        series = Groups((of_row + len(groups) * np.arange(shape[0])[:, None]).ravel())
        axes, basis = determined_directions(fit)
        residuals = (fit.residuals * np.sqrt(fit.precision)).ravel()
        adjusted, held_out, n_lost = np.column_stack([residuals, basis]), residuals.copy(), 0.0
        for cells in groups.by_size():
            own, singular, _ = np.linalg.svd(basis[cells], full_matrices=False)
            unexplained = np.maximum(1 - singular**2, LEAST_UNEXPLAINED)[..., None]
            along = own.swapaxes(1, 2) @ adjusted[cells]
            adjusted[cells] += own @ ((unexplained**-0.5 - 1) * along)
            held_out[cells] += (own @ ((1 / unexplained - 1) * along[..., :1]))[..., 0]
            n_lost += float(np.sum(unexplained == LEAST_UNEXPLAINED)) / shape[0]
        errors = adjusted[:, 0].reshape(shape), held_out.reshape(shape)
        return cls(fit, groups, series, axes, basis, adjusted[:, 1:], *errors, n_lost)

    @cached_property
    def determined(self) -> Array:
        """For each direction, the share that the data settle, and not the weight decay."""
        return np.minimum(np.sum(self.basis**2, axis=0), 1)

    @cached_property
    def kept_share(self) -> Array:
        """For each output, the share of the errors' sum of squares that the residuals keep."""
        fit, tiny = self.fit, self.fit.rounding**2
        squares = np.sum(fit.precision * fit.residuals**2, axis=1) + tiny
        seen = 1 - self.n_lost / fit.sample.n_rows
        return seen * squares / (np.sum(self.adjusted**2, axis=1) + tiny)

    @cached_property
    def correlation(self) -> float:
        """Between two rows of a group, by the analysis of variance."""
        series, errors = self.series, self.adjusted.ravel()
        n_within, squares = len(errors) - len(series), errors @ errors
        if not n_within or not squares:
            return 0.0
        within = (squares - np.sum(series.sums(errors) ** 2 / series.sizes)) / n_within
        return float(np.clip(1 - within * len(errors) / squares, 0, MOST_CORRELATION))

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
        by_model = n_rows / (1 + self.correlation**2 * (sizes @ sizes / n_rows - 1))
        squares = squares.reshape(len(self.adjusted), -1) + self.fit.rounding**2
        departures = squares / squares.sum(axis=1, keepdims=True) - sizes / n_rows
        scatter = np.sum(departures**2) / len(squares) * len(sizes) / (len(sizes) - 1)
        fewest = n_rows**2 / (sizes @ sizes)
        return float(max(2 / max(scatter, 2 / by_model), fewest))

    @cached_property
    def decay_effect(self) -> float:
        """The design effect along the directions that the weight decay half settles."""
        stakes = np.sqrt(1 - self.determined)
        effect = self.series.design_effect(self.basis * stakes, self.correlation)
        weight = self.determined @ stakes**2
        return float(1 + (effect - 1) * weight / (weight + LEAST_DETERMINED))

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
