"""The fitted mean, and its linearisation at the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._data.lazy_inputs import lean_inputs
from .._data.sample import Sample
from .._data.scaling import Scaling
from .._models.members import Members
from .._models.quantity import MeanResponse
from .._noise.law import Rows
from .._solver.batch import Array, spread_rows
from .._solver.model import Model
from .._solver.problem import Problem, step_work
from .._solver.workers import Workers
from .covariance import Covariance, assess_jacobian, assess_members

# A row that the fit passes through still leaves this share of its error in its residual.
LEAST_UNEXPLAINED = 1e-3
# So many rows show how the fit's slopes are spread.
SLOPE_ROWS = 256


@dataclass(frozen=True)
class MeanFit:
    """Everything is in the model's units."""

    sample: Sample
    scaling: Scaling
    members: Members
    precision: Array  # (n_outputs, n) each row's weight in the sum of squares
    covariance: Covariance  # of the parameters, once multiplied by s^2
    residuals: Array  # (n_outputs, n) of the members' average, unweighted
    leverage: Array  # (n_outputs, n)

    @property
    def model(self) -> Model:
        return self.members.model

    @property
    def problem(self) -> Problem:
        """The problem that each member solves."""
        return training_problem(
            self.model, self.sample, self.scaling, self.precision, self.members.penalty
        )

    @property
    def refit_problem(self) -> Problem:
        """The same, with derivatives that may trade digits for speed."""
        return replace(self.problem, model=self.model.for_refits())

    @property
    def step_work(self) -> float:
        """That of `problem`, without its copy of the data."""
        return step_work(self.residuals.size, self.model.n_params)

    @property
    def fitted_values(self) -> Array:
        return self.scaling.targets(self.sample.Y)[0] - self.residuals

    @property
    def effective_params(self) -> float:
        return float(self.leverage.sum())

    @property
    def rounding(self) -> float:
        """The error that even an exact fit has, and so the least noise ever reported."""
        return 1e-15 * float((self.sample.response_sizes / self.scaling.y_scale).max() or 1)

    @property
    def unexplained_share(self) -> Array:
        """The variance of each residual, over that of its error."""
        return np.maximum(1 - self.leverage, LEAST_UNEXPLAINED)

    @property
    def standardised_residuals(self) -> Array:
        """Residuals that each have about the variance s^2."""
        return self.residuals * np.sqrt(self.precision / self.unexplained_share)

    def typical_inputs(self) -> Array:
        return self.scaling.inputs(self.sample.X[spread_rows(self.sample.n_rows, SLOPE_ROWS)])

    def typical_slopes(self) -> Array:
        """`Members.slopes` along each input, at some of the training rows."""
        inputs = self.typical_inputs()
        return self.members.slopes(inputs, np.eye(inputs.shape[1]))

    def whitened_jacobians(self) -> Iterator[tuple[slice, Array]]:
        """Blocks of rows with the first member's ``root' J'``, ``(rank, n_outputs, rows)``."""
        for rows, jacobian in self.problem.weighted_jacobians(self.members.theta[:1]):
            yield rows, np.tensordot(self.covariance.root[0], jacobian[0], axes=(0, 0))

    def reweighted(self, precision: Array) -> MeanFit:
        """The residuals and leverages that other weights would give a linear model's fit."""
        precision, members = np.full(self.residuals.shape, precision), self.members
        problem = training_problem(
            self.model, self.sample, self.scaling, precision, members.penalty
        )
        jacobian = problem.whole_jacobian(members.theta)
        covariance, leverage = assess_jacobian(problem, jacobian)
        weights, whitened = np.sqrt(precision), covariance.root[0].T @ jacobian
        change = whitened @ (weights * self.residuals).ravel() @ whitened
        residuals = self.residuals - change.reshape(weights.shape) / weights
        return MeanFit(
            self.sample, self.scaling, members, precision, covariance, residuals, leverage
        )

    def thinned(self, at_most: int) -> MeanFit:
        """The same fit, seen at the rows that `spread_rows` picks."""
        kept = np.zeros(self.sample.n_rows, dtype=bool)
        kept[spread_rows(len(kept), at_most)] = True
        sample = self.sample.subset(kept)
        vars(sample)["sigma_unit"] = self.sample.sigma_unit  # levels stay on the whole's scale
        cells = {
            name: getattr(self, name)[:, kept] for name in ("precision", "residuals", "leverage")
        }
        return replace(self, sample=sample, **cells)

    def noise_rows(self) -> list[Rows]:
        """The training rows, as each output's noise law sees them."""
        inputs, sigma = self.scaling.inputs(self.sample.X)[0], self.sample.precision**-0.5
        return [Rows(inputs, mean, sigma) for mean in self.fitted_values]

    def response(self, X: Array) -> MeanResponse:
        """The mean response at rows in the user's units."""
        scaling = self.scaling
        return MeanResponse(self.model, scaling.inputs(X), scaling.y_shift, scaling.y_scale)

    def predict(self, X: Array) -> Array:
        """``(n, n_outputs)`` predictions in the user's units."""
        return self.scaling.responses(self.members.mean(lean_inputs(self.scaling, X)).T)


def linearise_fit(
    sample: Sample,
    scaling: Scaling,
    members: Members,
    precision: Array,
    workers: Workers,
    known: tuple[Covariance, Array] | None = None,
) -> MeanFit:
    """``known`` holds the covariance and the leverages, if they have been worked out already."""
    problem = training_problem(
        members.model, sample, scaling, precision, members.penalty, lean=True
    )
    covariance, leverage = known or assess_members(problem, members.theta, workers)
    residuals = problem.targets[0] - members.mean(problem.inputs)
    precision = np.full(residuals.shape, precision)
    return MeanFit(sample, scaling, members, precision, covariance, residuals, leverage)


def training_problem(
    model: Model,
    sample: Sample,
    scaling: Scaling,
    precision: Array,
    penalty: Array,
    lean: bool = False,
) -> Problem:
    """A ``lean`` one may only be solved or thinned: see `lean_inputs`."""
    weights = (
        None if (precision == 1).all() else np.sqrt(np.full(sample.Y.T.shape, precision))[None]
    )
    return Problem(
        model,
        lean_inputs(scaling, sample.X) if lean else scaling.inputs(sample.X),
        scaling.targets(sample.Y),
        weights,
        penalty,
    )
