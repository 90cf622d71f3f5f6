"""An average of networks under weight decay, read as a Bayesian posterior.

Each member has the Laplace covariance ``s^2 inv(J'J + L)``. No single member knows of the
other doubts: their disagreement, the drift beyond the data, and signal that stayed in the
residuals. That covers on average over x. A band must hold at the worst x too, where the
decay's bias is greatest, and so it also counts an estimate of that bias.

References
----------
MacKay, D. J. C. (1992). Neural Computation, 4, 448-472.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._models.quantity import MeanResponse, Quantity
from .._noise.law import Laws, Rows, levels_by_output
from .._solver.batch import Array, spread_rows
from .._solver.marquardt import solve
from .base import Uncertainty
from .drift import Drift
from .estimate import Estimate
from .hidden_signal import COUNTED_ROWS, HiddenSignal
from .mean_fit import MeanFit

# Near interpolation s^2 is already inflated, so its t keeps this share of the rows as freedom.
LEAST_FREEDOM = 0.1
# The decay's bias is estimated at the shrunken weights, and so understates its own worst.
WORST_BIAS = 3.0
# The share of the variance among the members that is error in their average: a third for four
# random starts, and all of it for four priors. Beside a new observation it counts in full, as it
# did when the noise's shape was learned.
OF_DISAGREEMENT = 0.5


@dataclass(frozen=True)
class Posterior(Uncertainty):
    flexibility: float  # see `Recipe.flexibility`
    misfit: Array  # (n_outputs,) the share of s^2 that is the fit's error, and not noise
    laws: Laws  # of the noise

    why_unidentified = "weight decay leaves the weights unidentified"
    counts_other_minima = True
    profile_accuracy = 1e-2
    max_jackknife_rows = 0

    def dimension(self, n_cells: int) -> int:
        return min(self.mean.covariance.rank, n_cells)

    def estimate(self, quantity: Quantity, predictive: bool = False) -> Estimate:
        estimate = super().estimate(quantity, predictive)
        # The noise was learned from the residuals, so it holds the signal that stayed in them.
        model_error = self._drift_variance if predictive else self._model_error
        return replace(
            estimate,
            disagreements=self._disagreements(estimate),
            scale=estimate.scale * self._saturation(estimate),
            drift_variance=quantity.carried_variance(model_error),
        )

    def at_worst(self, estimate: Estimate) -> Estimate:
        members, bias = self.mean.members, np.zeros(estimate.quantity.shape)
        for theta, penalty, root in zip(members.theta, members.penalty, self.roots()):
            pull = root @ (root.T @ (penalty * theta)) / len(members.theta)
            for columns, gradient in estimate.quantity.gradients(theta):
                bias[:, columns] += (pull @ gradient).reshape(len(bias), -1)
        bias *= np.sqrt(estimate.scale / self._linear_scale(estimate))
        return replace(estimate, drift_variance=estimate.drift_variance + (WORST_BIAS * bias) ** 2)

    def joint_errors(
        self, estimate: Estimate, n_draws: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        # The draws are linear, so they are divided by the deviation that does not level off.
        scale = np.broadcast_to(self.inflation * self._linear_scale(estimate), estimate.scale.shape)
        return super().joint_errors(replace(estimate, scale=scale), n_draws, rng)

    def minima(self, tol: float, max_iter: int) -> Array:
        # Gains that training left on the table would otherwise widen the profile.
        fit = self.mean
        return solve(fit.problem, fit.members.theta, tol=tol / 10, max_iter=max_iter).theta

    def residual_pool(self) -> Array:
        # Leverages alone understate how much a flexible fit has shrunk its residuals.
        pool = super().residual_pool()
        spread = np.maximum(np.mean(pool**2, axis=1), self.mean.rounding**2)
        return pool * np.sqrt(self.variance / spread)[:, None]

    def replicate_errors(self, estimate: Estimate, values: Array, seed: list[int]) -> Array:
        # The draws below stand for the shrinkage. Its estimate would count it a second time.
        values -= values.mean(axis=2, keepdims=True)
        values *= np.sqrt(estimate.scale / self._linear_scale(estimate))[..., None]
        moves, drifts = self._unseen_by_refits(values.shape[2], seed)
        for k, theta in enumerate(self.mean.members.theta):
            own = slice(k, None, len(self.mean.members.theta))
            for columns, gradient in estimate.quantity.gradients(theta):
                cells = values[:, columns, own]
                effects = (gradient.T @ moves[:, own]).reshape(cells.shape)
                cells += np.sqrt(estimate.scale[:, columns, None]) * effects
        values += np.sqrt(estimate.drift_variance)[..., None] * drifts
        return values

    def path_means(
        self, response: MeanResponse, values: Array, noise: Array, n_resamples: int, seed: list[int]
    ) -> Array:
        members, owner = self.mean.members, np.arange(values.shape[1]) % n_resamples
        # Refits shrink the curve a second time, so that paths would forget too fast.
        # Reflecting them about the fit undoes the first shrinkage instead.
        values = 2 * members.mean(response.inputs) - values
        moves, drifts = self._unseen_by_refits(n_resamples, seed)
        values += self.path_drift(response.inputs, noise) * drifts[owner]
        for k, theta in enumerate(members.theta):
            own = owner % len(members.theta) == k
            effects = np.sum(response.select(own).gradient(theta) * moves[:, owner[own]], axis=0)
            values[:, own] += np.sqrt(self.variance) * effects
        return values

    def path_drift(self, inputs: Array, noise: Array) -> Array:
        """The drift's deviation in one step. It feeds on itself, so it is held to the noise."""
        return np.minimum(np.sqrt(self._drift_variance(inputs)), noise)

    def conformal_scale(self, estimate: Estimate) -> Array:
        return estimate.deviation

    @cached_property
    def _drift(self) -> Drift:
        return Drift.around(self.mean, self._typical_variance)

    def _drift_variance(self, inputs: Array) -> Array:
        return self.flexibility**2 * self._drift.variance(inputs, self._noisiness)

    def _linear_scale(self, estimate: Estimate) -> Array:
        return estimate.quantity.by_row(self.variance)[:, None]

    def _saturation(self, estimate: Estimate) -> Array:
        """The share of the linearised variance that units which level off can really have.

        Far out it grows without bound. But the weights' doubt is at most that of the prior,
        which is about the response's own variance, or the most that a training row has.
        """
        fit, quantity = self.mean, estimate.quantity
        at_rows = self.variance * np.max(fit.leverage / fit.precision, axis=1)
        ceiling = quantity.by_row(np.maximum(at_rows, 1))[:, None] * quantity.gain**2
        excess = np.where(ceiling > 0, estimate.parameter_variance / ceiling, 0)
        return 1 / np.hypot(1, self.flexibility**2 * excess)

    def _disagreements(self, estimate: Estimate) -> Array:
        """Far out, members level off at quite different heights, so they share the drift's cap."""
        quantity, variance = estimate.quantity, np.mean(estimate.disagreements**2, axis=0)
        ceiling = quantity.by_row(self._drift.ceiling) * quantity.gain**2
        excess = self.flexibility**2 * np.where(ceiling > 0, variance / ceiling, 0)
        share = 1 if estimate.predictive else OF_DISAGREEMENT
        return estimate.disagreements * np.sqrt(share / np.hypot(1, excess))

    def _noisiness(self, inputs: Array) -> Array:
        """The learned noise's variance, over its mean in the training rows."""
        if not any(self.laws):
            return np.ones(1)
        return self._learned_variance(inputs) / self._mean_learned_variance

    def _learned_variance(self, inputs: Array) -> Array:
        """What the laws multiply each output's noise variance by."""
        means = self.mean.members.mean(inputs)
        rows = [Rows(inputs[0], mean, np.ones_like(mean)) for mean in means]
        return levels_by_output(self.laws, rows) ** 2

    @cached_property
    def _mean_learned_variance(self) -> Array:
        X = self.mean.sample.X
        inputs = self.mean.scaling.inputs(X[spread_rows(len(X), COUNTED_ROWS)])
        return np.mean(self._learned_variance(inputs), axis=1, keepdims=True)

    @cached_property
    def _typical_variance(self) -> Array:
        """Of each output's noise, on average over the rows."""
        return self.variance * np.mean(self.mean.sample.precision / self.mean.precision, axis=1)

    @cached_property
    def _hidden_signal(self) -> HiddenSignal:
        return HiddenSignal.in_fit(
            self.mean, self._typical_variance, self.misfit, self.flexibility, self.laws
        )

    def _model_error(self, inputs: Array) -> Array:
        # More signal can hide where the noise is greater.
        noise = self._typical_variance[:, None] * self._noisiness(inputs)
        return self._drift_variance(inputs) + noise * self._hidden_signal.shares(inputs)

    def _unseen_by_refits(self, n_resamples: int, seed: list[int]) -> tuple[Array, Array]:
        """For each replicate, a draw of what refitting cannot show.

        Refits of a shrunken curve vary less than the truth could. Adding the effect of
        ``s inv(A) sqrt(L) z``, whose ``(p, B)`` draws come first, raises their variance to the
        posterior's. The ``(B,)`` normal draws that follow are for the drift beyond the data.
        """
        members, rng = self.mean.members, np.random.default_rng(seed)
        moves = rng.standard_normal((members.model.n_params, n_resamples))
        for k, (penalty, root) in enumerate(zip(members.penalty, self.roots())):
            own = moves[:, k :: len(members.theta)]
            own[...] = root @ ((root.T * np.sqrt(penalty)) @ own)
        return moves, rng.standard_normal(n_resamples)


def residual_freedom(n: float, spent: Array, flexibility: float = 1.0) -> Array:
    """What divides the sum of squares: between ``n - spent`` and cross-validation's divisor."""
    # Towards interpolation it becomes cross-validation's, the only one that does not collapse.
    return n * np.maximum(1 - spent / n, 1e-6) ** (1 + flexibility * spent / n)


def posterior_freedom(mean: MeanFit, flexibility: float) -> tuple[float, Array]:
    """The residual degrees of freedom for each output: on average, and one by one."""
    n = mean.sample.n_rows
    dofs = residual_freedom(n, mean.leverage.sum(axis=1), flexibility)
    return float(max(dofs.mean(), min(n - 1, 1 + LEAST_FREEDOM * n))) * (n > 1), dofs
