"""The distribution that the delta method's limits are quantiles of.

Each cell is an increasing function of a t score, with its own degrees of freedom. The scores of
different cells are tied as in a multivariate t: normal errors with the fit's correlations, all
divided by one draw of the doubt about the noise level. That keeps every margin exact.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, stdtr, stdtrit

from .._fitting.record import Fit
from .._models.fields import N_WAVES, unit_field
from .._solver.batch import BLOCK, Array, blocks
from .._uncertainty.estimate import Estimate
from .delta import values_at_scores

# Scores are sought up to this size, past which not even Cauchy's tail shows beside one.
LARGEST_SCORE = 1e17
N_HALVINGS = 56


@dataclass(frozen=True)
class Marginals:
    """Of the mean response or of new observations. Arrays are ``(n_outputs, n, k)``."""

    fit: Fit
    rows: Array
    estimate: Estimate

    def scores_at(self, levels: Array) -> Array:
        """The t scores of these quantiles."""
        levels = _without_repeats(levels)
        # At a level of zero, SciPy's score is infinite but positive.
        return np.where(levels == 0, -np.inf, stdtrit(self._dof, levels))

    def levels_at(self, scores: Array) -> Array:
        return stdtr(self._dof, scores)

    def values_at(self, scores: Array) -> Array:
        """In the user's units. Any axis of the scores may have length one."""
        estimate = self.estimate
        scores = np.broadcast_to(scores, (*estimate.dof.shape, scores.shape[-1]))
        # Without end, the reach would be zero times infinity at the median.
        deviation = np.where(scores == 0, 0, estimate.deviation[..., None])
        values = values_at_scores(self.fit, estimate, scores, deviation)
        values = estimate.quantity.in_user_units(values + np.sign(scores) * self.fit.rounding)
        return self.fit.confined(values, estimate)

    def correlations(self) -> Array:
        """Of the cells' errors, with the cells in the order of a table of predictions."""
        parts = [factor.swapaxes(1, 2).reshape(len(factor), -1) for _, factor in self._factors()]
        factor = np.hstack(parts)
        matrix = factor.T @ factor
        cells = np.arange(len(matrix)).reshape(len(self.rows), -1)
        shares, root = self._noise_shares.T, self.fit.uncertainty.output_correlation_root()
        matrix[cells[:, :, None], cells[:, None]] += (
            shares[:, :, None] * shares[:, None] * (root @ root.T)
        )
        return matrix

    def draw_scores(self, n_draws: int, rng: np.random.Generator) -> Array:
        """Joint draws of the t scores. Those of the mean do not depend on the other rows."""
        scores, shared = np.empty((*self.estimate.dof.shape, n_draws)), None
        dof, doubt = self._dof, rng.random(n_draws)
        for columns, factor in self._factors():
            if shared is None:
                shared = rng.standard_normal((len(factor), n_draws))
            scores[:, columns] = np.tensordot(factor, shared, (0, 0))
        if self.estimate.predictive:
            root = self.fit.uncertainty.output_correlation_root()
            own = np.tensordot(root, rng.standard_normal((root.shape[1], *scores.shape[1:])), 1)
            scores += self._noise_shares[..., None] * own
        return scores * np.where(np.isinf(dof), 1, np.sqrt(dof / chdtri(dof, doubt)))

    @property
    def _dof(self) -> Array:
        return _without_repeats(self.estimate.dof[..., None])

    @property
    def _noise_shares(self) -> Array:
        return np.nan_to_num(self.estimate.noise / self.estimate.deviation)

    def _factors(self) -> Iterator[tuple[slice, Array]]:
        """Blocks of rows with a ``(k, n_outputs, rows)`` factor of what their errors share."""
        theta, roots = self.fit.members.theta, self.fit.uncertainty.roots()
        n_outputs = self.fit.model.n_outputs
        for columns in blocks(len(self.rows), BLOCK // (n_outputs * (theta.size + N_WAVES))):
            part, inputs = (
                self.estimate.select(columns),
                self.fit.scaling.inputs(self.rows[columns]),
            )
            linear = np.vstack(
                [root.T @ part.quantity.gradient(t) for root, t in zip(roots, theta)]
            )
            linear = np.nan_to_num(linear / np.linalg.norm(linear, axis=0))
            factor = np.concatenate(
                [
                    linear.reshape(len(linear), n_outputs, -1) * np.sqrt(part.parameter_variance),
                    part.disagreements / np.sqrt(len(theta)),
                    unit_field(inputs[0], n_outputs) * np.sqrt(part.drift_variance),
                ]
            )
            unknown = np.isinf(part.deviation)
            factor[: len(linear), unknown] = linear[:, unknown.ravel()]
            yield columns, factor / np.where(unknown | (part.deviation == 0), 1, part.deviation)


def last_score_where(holds: Callable[[Array], Array], shape: tuple[int, ...]) -> Array:
    """The score up to which a condition holds, and after which it fails, by bisection."""
    middle, width = np.zeros(shape), np.arcsinh(LARGEST_SCORE)
    for _ in range(N_HALVINGS):
        width /= 2
        middle += np.where(holds(np.sinh(middle)), width, -width)
    scores = np.sinh(middle)
    return np.where(np.abs(scores) > LARGEST_SCORE / 2, scores * np.inf, scores)


def _without_repeats(array: Array) -> Array:
    """Shrink the axes along which nothing changes: quantile functions are slow."""
    for axis in (0, 1):
        first = array.take([0], axis=axis)
        array = first if (array == first).all() else array
    return array
