"""The settings of a fit, and its frozen result: all that inference needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from .._data.lazy_inputs import MANY_ROWS
from .._data.sample import Sample
from .._models.parameters import Parameters
from .._models.quantity import ParameterValues
from .._noise.noise import Noise
from .._solver.batch import Array, blocks
from .._solver.workers import Workers
from .._uncertainty.base import Uncertainty
from .._uncertainty.estimate import Estimate
from .._uncertainty.mean_fit import MeanFit

# Beyond this many observations `tol` shrinks, to stay small beside the cost of one.
TOL_OBSERVATIONS = 1000
N_FOLDS = 10
# Refits whose steps take fewer multiply-adds than this can all afford to converge.
QUICK_STEP = 1e5


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """The settings of a fit. Each kind of model adds its own, and the way to fit it."""

    noise: str
    max_iter: int
    tol: float
    seed: int
    absolute_sigma: bool = False

    @abstractmethod
    def fit(self, sample: Sample, workers: Workers) -> Fit: ...

    @abstractmethod
    def parameters(self, fit: MeanFit) -> Parameters:
        """One member's parameters, as the user knows them."""

    def other_solutions(self, fit: Fit) -> Array:
        """Where a search from many starts ends, ``(k, p)``: the same at every call."""
        return np.empty((0, fit.model.n_params))

    def remarks(self) -> dict[str, str]:
        """Lines for the summary about how the fit went. Empty ones are left out."""
        return {}

    def fresh_starts(self, fit: Fit, count: int, rng: np.random.Generator) -> Array | None:
        """Starts that owe nothing to the responses, if the fit could have memorised them."""
        return None

    def start_signs(self, names: Iterable[str]) -> Array:
        """Of these parameters, or NaN. By them the user chooses a part of a confidence region."""
        return np.array([np.nan for _ in names])

    def flexibility(self, fit: MeanFit) -> float:
        """From 0 for a model whose form is trusted, to 1 for one that only follows the data."""
        return 0.0

    def roughness(self) -> float:
        """The share of a refit's gain that it may leave, if the fit itself stops early too."""
        return 0.0

    def for_folds(self) -> tuple[int, Recipe]:
        """How many folds conformal limits have, and how each is fitted."""
        return N_FOLDS, self

    def tolerance(self, sample: Sample) -> float:
        """``tol`` for these rows."""
        return self.tol * min(1, TOL_OBSERVATIONS / sample.Y.size)


@dataclass(frozen=True)
class Fit(MeanFit):
    recipe: Recipe
    noise: Noise
    uncertainty: Uncertainty

    @classmethod
    def of(cls, recipe: Recipe, noise: Noise, uncertainty: Uncertainty) -> Fit:
        return cls(**vars(uncertainty.mean), recipe=recipe, noise=noise, uncertainty=uncertainty)

    @property
    def dof(self) -> float:
        return self.uncertainty.dof

    @property
    def residual_dof(self) -> float:
        """The residuals' degrees of freedom. If the noise is known, `dof` is infinite instead."""
        known = self.recipe.absolute_sigma
        return float(self.sample.n_rows - self.covariance.rank) if known else self.dof

    @property
    def chi_square(self) -> tuple[float, float]:
        """The residuals' chi-square against a known noise, and its p-value."""
        statistic = float(np.sum(self.precision * self.residuals**2 / self.variance[:, None]))
        return statistic, float(chdtrc(self.residual_dof, statistic))

    @property
    def variance(self) -> Array:
        return self.uncertainty.variance

    @cached_property
    def roughness(self) -> float:
        """`Recipe.roughness`, where it saves any time worth having."""
        return self.recipe.roughness() if self.step_work > QUICK_STEP else 0.0

    @cached_property
    def parameters(self) -> Parameters:
        return self.recipe.parameters(self)

    @cached_property
    def other_solutions(self) -> Array:
        return self.recipe.other_solutions(self)

    def remembered[Result](self, compute: Callable[[Fit], Result]) -> Result:
        """``compute(self)``, worked out once. It must give the same result every time."""
        memory = vars(self).setdefault("_memory", {})
        if compute not in memory:
            memory[compute] = compute(self)
        return memory[compute]

    @property
    def parameter_values(self) -> ParameterValues:
        return ParameterValues.of(self.parameters, self.model)

    def estimate_response(self, X: Array, sigma: Array | float | None = None) -> Estimate:
        """The mean response at ``X`` or, given their ``sigma``, new observations there."""
        response = self.response(X)
        if sigma is None:
            return self.uncertainty.estimate(response)
        return self.uncertainty.estimate_new(response, self.noise, sigma / self.sample.sigma_unit)

    def predict(self, X: Array) -> Array:
        return self.noise.support.means(super().predict(X))

    def confined(self, values: Array, estimate: Estimate, rounded: bool = True) -> Array:
        """`Support.confine`, for ``(n_outputs, n, k)`` values of the response in user units."""
        centre = self.scaling.responses(estimate.centre.T)
        values = self.noise.support.confine(values.T, centre, estimate.predictive)
        if rounded and estimate.predictive and self.whole_numbers.any():
            values = np.where(self.whole_numbers, np.round(values), values)
        return values.T

    @cached_property
    def whole_numbers(self) -> Array:
        """Which outputs are counts: bounded, and whole in every row."""
        return self.noise.support.bounded & ~(self.sample.Y % 1).any(axis=0)

    def noise_at(self, inputs: Array, mean: Array, sigma: Array | float) -> Array:
        """`Noise.deviation`, for a ``sigma`` in the user's units."""
        return self.noise.deviation(inputs, mean, sigma / self.sample.sigma_unit)

    def training_noise(self, means: Array | None = None) -> Array:
        """At the fitted values, unless given other ``means``."""
        X, sigma = self.sample.X, self.sample.sigma
        means = self.fitted_values if means is None else means
        noise = np.empty_like(means)
        for rows in blocks(len(X), MANY_ROWS):
            noise[:, rows] = self.noise_at(
                self.scaling.inputs(X[rows]), means[:, rows], sigma[rows]
            )
        return noise

    def typical_noise(self) -> Array:
        """Each output's root mean square noise over the training rows, in user units."""
        return np.sqrt(np.mean(self.training_noise() ** 2, axis=1)) * self.scaling.y_scale
