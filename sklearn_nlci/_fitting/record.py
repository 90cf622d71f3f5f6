"""The frozen result of a fit: all that inference needs, in the model's units."""

from dataclasses import dataclass

import numpy as np

from .._solver.batch import BLOCK, Array, blocks
from .._solver.model import Model
from .._solver.parallel import Workers
from .._solver.problem import Problem, single_precision_suffices
from .covariance import Covariance
from .edges import Edges
from .noise import NoiseCurve
from .sample import Sample, Scaling
from .tails import Tails


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a fit. Each kind of model adds its own, and the way to fit it."""

    noise: str
    max_iter: int
    tol: float
    seed: int

    def fit(self, sample: Sample, workers: Workers) -> "Fit":
        raise NotImplementedError

    def fresh_starts(self, fit: "Fit", count: int, rng: np.random.Generator) -> Array | None:
        """Starts that owe nothing to the responses, if the fit could have memorised them."""
        return None

    def tolerance(self, sample: Sample) -> float:
        """``tol`` for these rows: with very many, it must stay small beside one's cost."""
        return self.tol * min(1, 1000 / (sample.n_observations * sample.Y.shape[1]))


@dataclass(frozen=True)
class Members:
    """Solutions from one or more starts. The fitted function is their average."""

    model: Model
    theta: Array  # (members, p)
    penalty: Array  # (members, p)
    n_iter: int
    converged: bool
    rivals: Array | None = None  # (k, p) other minima of nearly the same cost, without decay

    def values(self, inputs: Array) -> Array:
        """Each member's predictions, ``(members, n_outputs, n)``."""
        values = np.empty((len(self.theta), self.model.n_outputs, inputs.shape[2]))
        for rows in blocks(inputs.shape[2], 4 * BLOCK // self.theta.size):
            values[..., rows] = self.model.evaluate(self.theta, inputs[..., rows]).values()
        return values

    def mean(self, inputs: Array) -> Array:
        return self.values(inputs).mean(axis=0)


@dataclass(frozen=True)
class Noise:
    """The standard deviation of an observation whose ``sigma`` is the sample's unit."""

    levels: Array  # (n_outputs,)
    curves: tuple[NoiseCurve | None, ...]  # how each output's level varies, if it does
    tails: Tails | None  # None for normal errors

    @property
    def varies(self) -> bool:
        return any(curve is not None for curve in self.curves)

    def deviation(self, inputs: Array, mean: Array) -> Array:
        """At ``(1, n_features, n)`` inputs with ``(n_outputs, n)`` predictions."""
        deviation = np.repeat(self.levels[:, None], mean.shape[1], axis=1)
        for output, curve in enumerate(self.curves):
            if curve is not None:
                deviation[output] *= curve.scale([*inputs[0], mean[output]])
        return deviation


@dataclass(frozen=True)
class Fit:
    recipe: Recipe
    sample: Sample
    scaling: Scaling
    members: Members
    covariance: Covariance  # of the parameters, once multiplied by `variance`
    precision: Array  # (n_outputs, n) weight of one observation in the sum of squares
    residuals: Array  # (n_outputs, n) of the average, unweighted
    leverage: Array  # (n_outputs, n) of one observation
    variance: Array  # (n_outputs,) s^2: that of an observation of precision one
    dof: float  # for each output
    noise: Noise
    edges: Edges | None  # None where the model is trusted beyond the data

    @property
    def model(self) -> Model:
        return self.members.model

    @property
    def decayed(self) -> bool:
        return bool(self.members.penalty.any())

    @property
    def effective_params(self) -> float:
        return float(np.sum(self.leverage * self.sample.counts))

    @property
    def rounding(self) -> float:
        """The error that even an exact fit has, and so the least noise ever reported."""
        return 1e-15 * float((np.abs(self.sample.Y).max(axis=0) / self.scaling.y_scale).max() or 1)

    @property
    def coarse(self) -> bool:
        """Whether refits may start in single precision."""
        noise = np.sqrt(self.variance.min() / self.precision.max())
        return self.model.standardised and single_precision_suffices(
            self.covariance.least_eigenvalue, noise
        )

    @property
    def problem(self) -> Problem:
        """The problem that each member solves."""
        return training_problem(
            self.model, self.sample, self.scaling, self.precision, self.members.penalty
        )

    @property
    def unexplained_share(self) -> Array:
        """The variance of each residual, over that of its error."""
        return np.maximum(1 - self.leverage, 1e-3)

    @property
    def standardised_residuals(self) -> Array:
        """Residuals that each have about the variance `variance`."""
        return self.residuals * np.sqrt(self.precision / self.unexplained_share)

    def training_noise(self) -> Array:
        """`Noise.deviation` at the training rows."""
        mean = self.scaling.targets(self.sample.Y)[0] - self.residuals
        return self.noise.deviation(self.scaling.inputs(self.sample.X), mean)

    def typical_noise(self) -> Array:
        """Each output's root mean square noise over the training rows, in user units."""
        variances = self.training_noise() ** 2 / self.sample.precision
        mean = np.average(variances, axis=1, weights=self.sample.counts)
        return np.sqrt(mean) * self.scaling.y_scale

    def predict(self, X: Array) -> Array:
        """``(n, n_outputs)`` predictions in the user's units."""
        mean = self.members.mean(self.scaling.inputs(X))
        return self.scaling.responses(mean.T)


def training_problem(
    model: Model, sample: Sample, scaling: Scaling, precision: Array, penalty: Array
) -> Problem:
    weights = np.sqrt(sample.counts * precision * np.ones(sample.Y.T.shape))[None]
    return Problem(
        model,
        scaling.inputs(sample.X),
        scaling.targets(sample.Y),
        None if (weights == 1).all() else weights,
        penalty,
    )
