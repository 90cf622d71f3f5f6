"""All that an interval method may ask about the doubt in a fit.

The defaults here are those of least squares, where the estimate's error is ``s root z``
for standard normal ``z``. A subclass overrides what differs for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from .._models.quantity import MeanResponse, Quantity
from .._noise.noise import Noise
from .._solver.batch import BLOCK, Array, blocks
from .estimate import Estimate
from .mean_fit import MeanFit

# A gradient with more than this share outside the rows' span is not estimable.
NULL_SHARE = 1e-5


@dataclass(frozen=True)
class Uncertainty(ABC):
    mean: MeanFit
    variance: Array  # (n_outputs,) s^2: that of an observation of precision one
    dof: float  # for each output
    # What multiplies the parameters' variance, for a choice of inputs that the fit cannot see.
    inflation: float = field(default=1.0, kw_only=True)

    #: Why the parameters themselves can have no intervals, if they cannot.
    why_unidentified: ClassVar[str | None] = None
    #: Whether it already counts other minima than a member's own.
    counts_other_minima: ClassVar[bool] = False
    #: How closely a profile limit is worth locating, as a share of its t.
    profile_accuracy: ClassVar[float] = 1e-3
    #: Up to this many rows, a jackknife refit says more than its first step does.
    max_jackknife_rows: ClassVar[int] = 200
    #: The default resampling when the noise varies.
    scheme_for_varying_noise: ClassVar[str] = "wild"

    @abstractmethod
    def dimension(self, n_cells: int) -> int:
        """In how many directions the errors of so many cells can vary."""

    @property
    def independent_rows(self) -> float:
        """How many independent rows the training rows are worth, as to the noise."""
        return self.mean.sample.n_rows

    def held_out_residuals(self) -> Array:
        """Each row's error in a fit without it, or any row that it depends on, to first order."""
        return self.mean.residuals / self.mean.unexplained_share

    def estimate(self, quantity: Quantity, predictive: bool = False) -> Estimate:
        """A ``predictive`` one still lacks the noise, which `estimate_new` adds."""
        values = quantity.member_values(self.mean.members.theta)
        unit_variance, zeros = np.empty_like(values), np.zeros(quantity.shape)
        for member, columns, gradient, whitened in self._gradients(quantity):
            squares = np.einsum("rm,rm->m", whitened, whitened)
            squares[self._outside_span(gradient)] = np.inf
            unit_variance[member, :, columns] = squares.reshape(len(zeros), -1)
        scale = self.inflation * quantity.by_row(self.variance)
        return Estimate(
            quantity=quantity,
            values=values,
            unit_variance=unit_variance,
            scale=np.broadcast_to(scale[:, None], zeros.shape),
            disagreements=values - values.mean(axis=0),
            drift_variance=zeros,
            noise=zeros,
            dof=np.broadcast_to(self.dof, zeros.shape),
            predictive=predictive,
        )

    def estimate_new(self, response: MeanResponse, noise: Noise, sigma: Array | float) -> Estimate:
        """New observations, whose stated levels over the sample's unit are ``sigma``."""
        estimate = self.estimate(response, predictive=True)
        deviation = noise.deviation(response.inputs, estimate.centre, sigma)
        return replace(estimate, noise=deviation)

    def at_worst(self, estimate: Estimate) -> Estimate:
        """The estimate for a statement about many cells at once, which fails at the worst."""
        return estimate

    def for_profile(self, estimate: Estimate) -> Estimate:
        """The same variance, with a ``scale`` that suits the threshold of a profile."""
        return estimate

    def joint_errors(
        self, estimate: Estimate, n_draws: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        """Joint normal draws of the cells' errors, each over its deviation, in blocks."""
        theta, (n_rows, n_columns) = self.mean.members.theta, estimate.quantity.shape
        moves = [root @ rng.standard_normal((root.shape[1], n_draws)) for root in self.roots()]
        scales = np.sqrt(self.inflation * estimate.quantity.by_row(self.variance))
        member_draws = rng.standard_normal((len(theta), n_draws))
        for columns in blocks(n_columns, 4 * BLOCK // (n_draws * n_rows)):
            part = estimate.select(columns)
            scale = np.repeat(scales, part.quantity.shape[1])[:, None]
            errors = part.disagreements.reshape(len(theta), -1).T @ member_draws
            for point, move in zip(theta, moves):
                errors += (scale * part.quantity.gradient(point).T) @ move
            errors /= np.sqrt(len(theta))
            own = np.sqrt(part.noise**2 + part.drift_variance).reshape(-1, 1)
            if own.any():
                errors += own * rng.standard_normal(errors.shape)
            yield errors / part.deviation.reshape(-1, 1)

    def roots(self) -> Array:
        """Each member's factor of the parameters' covariance, over s^2."""
        return self.mean.covariance.root

    def minima(self, tol: float, max_iter: int) -> Array:
        """Each member's minimum, from which a profile measures the rise in the cost."""
        return self.mean.members.theta

    def profile_scores(self, estimate: Estimate, scores: Array) -> Array:
        """The profile t that stands for each of ``(*shape, k)`` t scores."""
        return scores

    def error_weights(self) -> Array:
        """What brings each row's error to the variance s^2, ``(n_outputs, n)``."""
        return np.sqrt(self.mean.precision)

    def residual_pool(self) -> Array:
        """Centred residuals of variance s^2 to resample, ``(n_outputs, n)``."""
        pool = self.mean.standardised_residuals
        return pool - pool.mean(axis=1, keepdims=True)

    def output_correlation_root(self) -> Array:
        """A factor of the correlations between the errors of one row's outputs."""
        pool = self.residual_pool()
        sizes = np.linalg.norm(pool, axis=1, keepdims=True)
        return np.linalg.qr(np.where(sizes > 0, pool / sizes, pool.shape[1] ** -0.5).T).R.T

    def replicate_variances(self, squares: Array) -> Array:
        """Each bootstrap sample's s^2, from its ``(B, n_outputs)`` sums of squares."""
        # No formula gives these samples' degrees of freedom, but their mean does.
        pool = np.mean(self.residual_pool() ** 2, axis=1)
        return squares * pool / (squares.mean(axis=0) + 1e-300)

    def replicate_errors(self, estimate: Estimate, values: Array, seed: list[int]) -> Array:
        """Draws of the estimate's error, made in place of ``(*shape, B)`` replicates."""
        values -= estimate.centre[..., None]
        values *= np.sqrt(self.inflation)
        return values

    def path_means(
        self, response: MeanResponse, values: Array, noise: Array, n_resamples: int, seed: list[int]
    ) -> Array:
        """A draw of the true mean at each column ``i``, from replicate ``i % n_resamples``."""
        return values

    def conformal_scale(self, estimate: Estimate) -> Array:
        """What a held-out residual is divided by. An infinite one would hide a bad score."""
        return estimate.noise

    def _gradients(self, quantity: Quantity) -> Iterator[tuple[int, slice, Array, Array]]:
        """For each member and block of columns: the gradient, and that times the root."""
        for member, root in enumerate(self.mean.covariance.root):
            for columns, gradient in quantity.gradients(self.mean.members.theta[member]):
                yield member, columns, gradient, root.T @ gradient

    def _outside_span(self, gradient: Array) -> Array:
        covariance = self.mean.covariance
        if not covariance.null_space.size:
            return np.zeros(gradient.shape[1], dtype=bool)
        unseen = np.linalg.norm(covariance.null_space.T @ gradient, axis=0)
        return unseen > NULL_SHARE * np.linalg.norm(gradient / covariance.column_scale.T, axis=0)
