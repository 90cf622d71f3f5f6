"""The uncertainty of a fit to rows that depend on each other within groups.

The sandwich's filling sums the outer products of the groups' adjusted scores (CR2), and so holds
for any dependence. A working model, with one shift for each group, does two more things. It adds
the variance that the scores cannot show, as when one group alone settles a parameter. And it
gives each cell's degrees of freedom: those of a chi-squared as often small as the cell's variance.

A network's prediction leans on a few groups, whose scores say little. So it uses the scores only
as far as its inputs vary within groups. Where they do not, the working model is the whole truth.

References
----------
Bell, R. M. and McCaffrey, D. F. (2002). Survey Methodology, 28, 169-181.

Imbens, G. W. and Kolesar, M. (2016). Review of Economics and Statistics, 98, 701-712.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from .._models.quantity import MeanResponse, Quantity
from .._noise.noise import Noise
from .._solver.batch import BLOCK, Array, blocks
from .base import Uncertainty
from .bounded_scores import Ellipsoid, matching_scores
from .classical import Classical
from .dependence import Dependence
from .estimate import Estimate
from .posterior import Posterior
from .sandwich import symmetric_root, variance_ratio, whitened_directions

# For the degrees of freedom, groups are merged into this many. More would not change a t.
MOST_BINS = 100
# The squared t at which degrees of freedom are matched: that of 95% limits, where they are few.
MATCHED_AT = 10.0
# The degrees of freedom at which chi-squared quantiles are tabulated, since they are slow.
TABULATED_DOF = np.geomspace(0.5, 500, 19)


class _Moments(NamedTuple):
    """Under the working model, the scores of bins b and c along a direction g have the covariance

    ``[b == c] g' own[b] g - (fitted[b] g)' (shared[c] g) - (shared[b] g)' (fitted[c] g)``.
    """

    total: Array  # (k, k) the estimate's own covariance
    own: Array  # (bins, k, k)
    fitted: Array
    shared: Array

    def mean_of_scores(self) -> Array:
        """The expected sum of the scores' outer products."""
        cross = np.tensordot(self.fitted, self.shared, ((0, 1), (0, 1)))
        return self.own.sum(axis=0) - cross - cross.T

    def covariances(self, directions: Array) -> Array:
        """``(m, bins, bins)``, along ``(k, m)`` directions."""
        fitted, shared = (np.tensordot(directions, part, (0, 2)) for part in self[2:])
        cross, bins = fitted @ shared.swapaxes(1, 2), np.arange(len(self.own))
        result = -cross - cross.swapaxes(1, 2)
        result[:, bins, bins] += np.einsum("bkm,km->mb", self.own @ directions, directions)
        return result


@dataclass(frozen=True)
class Grouped(Uncertainty):
    """Mixed into an uncertainty for independent rows. ``dof`` is that between the groups."""

    dependence: Dependence
    levelled: Dependence  # the same, under weights that follow the learned noise

    # Leaving out single rows says nothing of groups.
    max_jackknife_rows = 0

    @property
    def independent_rows(self) -> float:
        return self.levelled.independent_rows

    @property
    def noise_dof(self) -> float:
        return noise_freedom(self.levelled, self.dof)

    def held_out_residuals(self) -> Array:
        return self.dependence.held_out / np.sqrt(self.mean.precision)

    def estimate(self, quantity: Quantity, predictive: bool = False) -> Estimate:
        estimate = super().estimate(quantity, predictive)
        estimate = replace(estimate, scale=estimate.scale * self._ratio(quantity))
        share = np.nan_to_num(estimate.parameter_variance / estimate.deviation**2)
        return replace(estimate, dof=_pooled_dof(share, self._cell_dof(quantity), self.dof))

    def estimate_new(self, response: MeanResponse, noise: Noise, sigma: Array | float) -> Estimate:
        estimate = super().estimate_new(response, noise, sigma)
        share = np.nan_to_num((estimate.noise / estimate.deviation) ** 2)
        return replace(estimate, dof=_pooled_dof(share, self.noise_dof, estimate.dof))

    def at_worst(self, estimate: Estimate) -> Estimate:
        worst = super().at_worst(self._as_if_independent(estimate))
        return replace(estimate, drift_variance=worst.drift_variance)

    def residual_pool(self) -> Array:
        return self.dependence.adjusted

    def replicate_variances(self, squares: Array) -> Array:
        # The rows' s^2 does not hold the doubt about the variance. `replicate_errors` adds that.
        return np.broadcast_to(self.variance, squares.shape)

    def replicate_errors(self, estimate: Estimate, values: Array, seed: list[int]) -> Array:
        """Resamples of few groups vary too little, and as if their variance were known."""
        errors = super().replicate_errors(self._as_if_independent(estimate), values, seed)
        bias = errors.mean(axis=2, keepdims=True)
        errors -= bias
        shortfall = (estimate.parameter_variance + estimate.drift_variance) / errors.var(axis=2)
        errors *= np.sqrt(np.where(np.isfinite(shortfall), np.maximum(shortfall, 1), 1))[..., None]
        dof = self._cell_dof(estimate.quantity)
        errors *= _t_stretches(dof, errors.shape[2], np.random.default_rng([*seed, 1]))
        return errors + bias

    @property
    def _trust_in_scores(self) -> float:
        return 1.0

    @cached_property
    def _moments(self) -> _Moments:
        """In units of ``variance``."""
        dependence, correlation = self.dependence, self.levelled.correlation
        basis, adjusted, series = dependence.basis, dependence.adjusted_basis, dependence.series
        spread = np.sqrt(self.mean.precision / self.levelled.fit.precision).reshape(-1, 1)
        spread *= np.sqrt(self.levelled.variance / self.variance.mean())

        def times_covariance(columns: Array) -> Array:
            columns = spread * columns
            shifts = series.sums(columns)[series.of_row]
            return spread * ((1 - correlation) * columns + correlation * shifts)

        of_basis, of_adjusted = times_covariance(basis), times_covariance(adjusted)
        total = basis.T @ of_basis + np.diag(1 - dependence.determined)
        bin_of_cell = dependence.groups.of_row % MOST_BINS
        bins = [np.flatnonzero(bin_of_cell == b) for b in range(bin_of_cell.max() + 1)]
        own, fitted, shared = (
            np.array([left[cells].T @ adjusted[cells] for cells in bins])
            for left in (of_adjusted, basis, of_basis)
        )
        return _Moments(total, own, fitted, shared - total @ fitted / 2)

    @cached_property
    def _unseen(self) -> Array:
        """A ``(k, k)`` factor of the covariance that the working model must supply."""
        moments = self._moments
        return symmetric_root(moments.total - self._trust_in_scores * moments.mean_of_scores())

    @cached_property
    def _filling(self) -> Array:
        """As in `Sandwich`, for the first member."""
        dependence, axes = self.dependence, self.dependence.axes
        scores = dependence.groups.sums(dependence.basis * dependence.adjusted.reshape(-1, 1))
        gram = self._trust_in_scores * scores.T @ scores / self.variance.mean()
        gram += self._unseen @ self._unseen.T
        # The model's correlation stops at zero. But the t allows for groups that agree by
        # chance, and is too wide unless the variance follows them down, as the scores do.
        gram *= 1 - (1 - self._trust_in_scores) * (1 - self.levelled.shortfall)
        return symmetric_root(np.eye(len(axes)) + axes @ (gram - np.eye(len(gram))) @ axes.T)

    def _ratio(self, quantity: Quantity) -> Array:
        """Each cell's variance, over that for independent rows."""
        return variance_ratio(self.mean, self._filling, quantity)

    def _cell_dof(self, quantity: Quantity) -> Array:
        dof, (n_bins, n_axes, _) = np.empty(quantity.shape), self._moments.own.shape
        for columns, whitened in whitened_directions(self.mean, quantity):
            parts = blocks(whitened.shape[1], 4 * BLOCK // (n_bins * (n_bins + n_axes)))
            found = [self._dof_along(whitened[:, part]) for part in parts]
            dof[:, columns] = np.concatenate(found).reshape(len(dof), -1)
        return np.where(dof > 0, dof, self.dof)

    def _dof_along(self, whitened: Array) -> Array:
        directions = self.dependence.axes.T @ whitened
        covariances = self._trust_in_scores * self._moments.covariances(directions)
        of_model = np.sum((self._unseen.T @ directions) ** 2, axis=0)
        of_model += 1 - np.sum(directions**2, axis=0)
        of_scores = np.trace(covariances, axis1=1, axis2=2)
        own = _dof_of_squares(covariances / (of_scores[:, None, None] + np.finfo(float).tiny))
        return _pooled_dof(of_scores / (of_scores + of_model), own, self.dof)

    def _as_if_independent(self, estimate: Estimate) -> Estimate:
        return replace(estimate, scale=estimate.scale / self._ratio(estimate.quantity))


@dataclass(frozen=True)
class GroupedLeastSquares(Grouped, Classical):
    def roots(self) -> Array:
        return super().roots() @ self._filling

    def profile_scores(self, estimate: Estimate, scores: Array) -> Array:
        theta, bounds = self.mean.members.theta[0], self.mean.model.bounds
        if bounds is None:
            return scores
        root, dependence = self.mean.covariance.root[0], self.dependence
        residuals = (self.mean.residuals * np.sqrt(self.mean.precision)).ravel()
        unbounded = theta + root @ dependence.axes @ (residuals @ dependence.basis)
        root = root * np.sqrt(self.variance)
        true, plain = (Ellipsoid(unbounded, own, bounds) for own in (root @ self._filling, root))
        matched, n_scores = np.empty(scores.shape), scores.shape[-1]
        for columns, gradient in estimate.quantity.gradients(theta):
            gradients = np.repeat(gradient, n_scores, axis=1)
            noise = np.repeat(estimate.noise[:, columns], n_scores)
            found = matching_scores(true, plain, gradients, noise, scores[:, columns].ravel())
            matched[:, columns] = found.reshape(len(scores), -1, n_scores)
        return matched


@dataclass(frozen=True)
class GroupedPosterior(Grouped, Posterior):
    """``variance`` is that of the independent rows that would call for the same decay."""

    def for_profile(self, estimate: Estimate) -> Estimate:
        # A shift that a whole group shares must not buy the network freedom to bend.
        scale = np.minimum(estimate.scale, self._as_if_independent(estimate).scale)
        excess = (estimate.scale - scale) * estimate.unit_variance.mean(axis=0)
        return replace(estimate, scale=scale, drift_variance=estimate.drift_variance + excess)

    @property
    def _trust_in_scores(self) -> float:
        return 1 - self.flexibility * (1 - self.dependence.within_share)


def with_groups(plain: Uncertainty, dependence: Dependence, levelled: Dependence) -> Grouped:
    """``plain`` already has the variance and the degrees of freedom that groups call for."""
    if isinstance(plain, Posterior):
        own = plain.flexibility, plain.misfit, plain.laws, dependence, levelled
        return GroupedPosterior(plain.mean, plain.variance, plain.dof, *own)
    return GroupedLeastSquares(plain.mean, plain.variance, plain.dof, dependence, levelled)


def noise_freedom(levelled: Dependence, between_dof: float) -> float:
    """The degrees of freedom of the noise level."""
    return max(levelled.independent_rows * float(levelled.kept_share.mean()), between_dof)


def _pooled_dof(share: Array, own: Array | float, rest: Array | float) -> Array:
    """Of a sum of two variances. The same groups give both, so they err together."""
    return (share / np.sqrt(own) + (1 - share) / np.sqrt(rest)) ** -2


def _dof_of_squares(covariances: Array) -> Array:
    """Of sums of squared normals, whose ``(m, bins, bins)`` covariances each have a trace of one.

    A t statistic is large when the sum is small. So the chi-squared is matched to it by the
    Laplace transform, which weighs that tail. A match of the variance goes by the other tail, and
    gives too few degrees of freedom when groups are unequal.
    """
    dof = np.geomspace(1, 2 * MOST_BINS, 1000)
    transform: Array = np.linalg.slogdet(np.eye(covariances.shape[1]) + MATCHED_AT * covariances)[1]
    return np.interp(transform, dof * np.log1p(MATCHED_AT / dof), dof)


def _t_stretches(dof: Array, n_draws: int, rng: np.random.Generator) -> Array:
    """``(*dof.shape, n_draws)`` factors that turn normal draws into Student's."""
    levels, tabulated = (rng.permutation(n_draws) + 0.5) / n_draws, TABULATED_DOF[:, None]
    table = np.log(tabulated / chdtri(tabulated, levels)) / 2
    place = np.interp(np.log(dof), np.log(TABULATED_DOF), np.arange(len(table)))
    below = np.minimum(place.astype(int), len(table) - 2)
    return np.exp(table[below] + (place - below)[..., None] * np.diff(table, axis=0)[below])
