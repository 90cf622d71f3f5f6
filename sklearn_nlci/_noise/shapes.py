"""The shape of the errors' distribution, for prediction intervals.

Quantiles of the standardised residuals are noisy in the tails, so `fit_tails` shrinks them
towards Student's t, and the more so the more normal the residuals look.

References
----------
Jarque, C. M. and Bera, A. K. (1987). International Statistical Review, 55, 163-172.
Shapiro, S. S. and Wilk, M. B. (1965). Biometrika, 52, 591-611.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit
from scipy.stats import shapiro

from .._solver.batch import Array, spread_rows

# So many knots follow the residuals' quantiles to well within their sampling error.
N_KNOTS = 101
# A t takes its width from the central 80% of the errors, which an outlier cannot inflate.
CENTRAL_LEVEL = 0.9
# Standardised errors with less variance than this are rounding, and have no shape.
NO_SPREAD = 1e-12
# The sample sizes at which the residuals' quantiles get half the weight: against a t of
# their own central width, and against Student's when nothing speaks against normality.
HALF_TRUST_IN_SHAPE, HALF_TRUST_IF_NORMAL = 30, 300
JARQUE_BERA_5_PERCENT = 6.0
# Normal errors lose the textbook's limits this often: about as often as constant noise gets a law.
CLEARLY_NOT_NORMAL = 0.005
# Fewer residuals show the design more than the errors, and the test's p-value fails for more.
FEWEST_TESTED, TESTED_ROWS = 10, 5000


class Shape(ABC):
    """The distribution of each output's errors, over their estimated deviation."""

    @abstractmethod
    def from_scores(self, scores: Array) -> Array:
        """The errors at the levels of ``(n_outputs, ...)`` t scores."""

    def in_doubt(self, scores: Array, dof: Array) -> Array:
        """`from_scores`, for scores of other degrees of freedom than the shape's own."""
        return self.from_scores(scores)

    @abstractmethod
    def quantiles(self, levels: Array) -> Array:
        """The errors to simulate at ``(n_outputs, n)`` levels."""

    @abstractmethod
    def doubt(self, variance_ratio: Array) -> Array:
        """The part of a bootstrap's spread in s^2 that `quantiles` does not hold already."""

    def parametric(self, n_draws: int) -> Shape:
        """The shape for so many draws from the law that the formulas assume."""
        return self


@dataclass(frozen=True)
class Textbook(Shape):
    """Normal errors in formulas, and the residuals themselves in simulations."""

    residuals: Array  # (n_outputs, n), standardised

    def from_scores(self, scores: Array) -> Array:
        return scores

    def quantiles(self, levels: Array) -> Array:
        n_rows = self.residuals.shape[1]
        ranks = np.searchsorted(np.arange(1, n_rows + 1) / n_rows, levels)
        return np.take_along_axis(np.sort(self.residuals), ranks, axis=1)

    def doubt(self, variance_ratio: Array) -> Array:
        return variance_ratio

    def is_clearly_not_normal(self) -> bool:
        """By Shapiro and Wilk's test."""
        tested = self.residuals[0, spread_rows(self.residuals.shape[1], TESTED_ROWS)]
        if len(tested) < FEWEST_TESTED or not tested.var() > NO_SPREAD:
            return False
        return bool(shapiro(tested).pvalue < CLEARLY_NOT_NORMAL)

    def parametric(self, n_draws: int) -> Textbook:
        normal = ndtri((np.arange(n_draws) + 0.5) / n_draws)
        return Textbook(np.tile(normal, (len(self.residuals), 1)))


@dataclass(frozen=True)
class Tails(Shape):
    """An increasing map from t scores to errors. Past the knots its slope is one."""

    scores: Array  # (n_knots,)
    errors: Array  # (n_outputs, n_knots)
    dof: float

    def from_scores(self, scores: Array) -> Array:
        return np.array(
            [
                row + np.interp(row, self.scores, errors - self.scores)
                for row, errors in zip(scores, self.errors)
            ]
        )

    def in_doubt(self, scores: Array, dof: Array) -> Array:
        if (dof == self.dof).all():
            return self.from_scores(scores)
        # Doubt about the variance stretches the errors. It does not move out into their tails.
        own = -np.sign(scores) * stdtrit(self.dof, stdtr(dof, -np.abs(scores)))
        stretch = np.where(np.isfinite(own) & (own != 0), scores / own, 1)
        return stretch * self.from_scores(scores / stretch)

    def quantiles(self, levels: Array) -> Array:
        return self.from_scores(stdtrit(self.dof, levels))

    def doubt(self, variance_ratio: Array) -> Array:
        return np.ones_like(variance_ratio)


def fit_tails(errors: Array, dof: float) -> Tails:
    """Fit to ``(n_outputs, n)`` errors whose variance is near one."""
    levels = ndtr(np.linspace(-1, 1, N_KNOTS) * ndtri(1 - 1 / (errors.shape[1] + 1)))
    scores = stdtrit(dof, levels)
    return Tails(scores, np.array([_quantiles(row, levels, scores) for row in errors]), dof)


def _quantiles(errors: Array, levels: Array, scores: Array) -> Array:
    n, ordered = len(errors), np.sort(errors)
    ranks = np.arange(1, n + 1) / (n + 1)
    low, high = np.interp([1 - CENTRAL_LEVEL, CENTRAL_LEVEL], ranks, ordered)
    central = (low + high) / 2 + scores * (high - low) / (2 * ndtri(CENTRAL_LEVEL))
    empirical = np.interp(levels, ranks, ordered)
    flexible = central + n / (n + HALF_TRUST_IN_SHAPE) * (empirical - central)

    if errors.var() < NO_SPREAD:
        return scores
    return scores + max(n / (n + HALF_TRUST_IF_NORMAL), abnormality(errors)) * (flexible - scores)


def abnormality(errors: Array) -> float:
    """Zero for errors that pass Jarque and Bera's test, and near one if they clearly fail it."""
    centred = errors - errors.mean()
    second, third, fourth = (np.mean(centred**k) for k in (2, 3, 4))
    jarque_bera = len(errors) / 6 * (third**2 / second**3 + (fourth / second**2 - 3) ** 2 / 4)
    return 1 - JARQUE_BERA_5_PERCENT / max(jarque_bera, JARQUE_BERA_5_PERCENT)
