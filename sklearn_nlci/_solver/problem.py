"""A batch of penalised least-squares problems, and their linearisation.

Problem ``b`` minimises ``F = |w * (y - f(x, theta))|^2 + theta' L theta`` with a diagonal
``L``. Any of x, y, w and L may be shared by the batch or differ across it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .batch import BLOCK, Array, Order, apply, blocks, dot, gram, order_for, spread_rows, take
from .model import Evaluation, Model
from .normal_equations import factorise


class Linearisation(NamedTuple):
    """The data's part of ``F`` near ``theta``; the penalty is added by the solver."""

    theta: Array
    rss: Array
    gradient: Array  # J'e
    system: Array  # J'J, or J' when that is smaller


def single_precision_suffices(least_eigenvalue: float, noise: float) -> bool:
    """Whether seven digits resolve both the normal equations and a gain in the cost.

    The eigenvalue is that of ``J'J + L`` scaled to a unit diagonal, and the noise is
    relative to the targets.
    """
    return bool(least_eigenvalue > 5e-6 and noise > 5e-3)


@dataclass(frozen=True)
class Problem:
    model: Model
    inputs: Array  # (batch or 1, n_features, n)
    targets: Array  # (batch or 1, n_outputs, n)
    weights: Array | None  # (batch or 1, n_outputs, n); they multiply the residuals
    penalty: Array  # (batch or 1, p)

    def select(self, index: Array | slice, order: Order = "C") -> "Problem":
        return Problem(
            self.model,
            take(self.inputs, index, order),
            take(self.targets, index, order),
            None if self.weights is None else take(self.weights, index, order),
            take(self.penalty, index, order),
        )

    def thinned(self, at_most: int) -> "Problem":
        """The same problems on the rows that `spread_rows` picks."""
        if self.inputs.shape[2] <= at_most:
            return self
        rows = spread_rows(self.inputs.shape[2], at_most)
        inputs, targets = self.inputs.take(rows, axis=2), self.targets.take(rows, axis=2)
        weights = None if self.weights is None else self.weights.take(rows, axis=2)
        return Problem(self.model, inputs, targets, weights, self.penalty)

    def in_single_precision(self) -> "Problem":
        """The same problems, at about half the cost. See `single_precision_suffices`."""
        inputs, targets = self.inputs.astype(np.float32), self.targets.astype(np.float32)
        weights = None if self.weights is None else self.weights.astype(np.float32)
        return replace(self, inputs=inputs, targets=targets, weights=weights)

    @property
    def is_large(self) -> bool:
        """Whether arithmetic, and not Python, sets the time of a step of one problem."""
        return self.step_work > 2e6

    @property
    def step_work(self) -> float:
        """Rough cost of one step of one problem, in multiply-adds at BLAS speed."""
        n_params = self.model.n_params
        return self.n_cells * n_params * (min(n_params, self.n_cells) + 60.0)

    @property
    def n_cells(self) -> int:
        return self.targets.shape[1] * self.targets.shape[2]

    @property
    def n_problems(self) -> int:
        parts = (self.inputs, self.targets, self.weights, self.penalty)
        return max(len(part) for part in parts if part is not None)

    def cost(self, theta: Array, rss: Array) -> Array:
        return rss + dot(self.penalty * theta, theta)

    def residuals(self, theta: Array) -> Array:
        """Weighted residuals, shape ``(batch, n_outputs, n)``."""
        residuals = np.empty((len(theta), *self.targets.shape[1:]))
        for part in self._parts(len(theta)):
            problem = self.select(part)
            for rows, evaluation in problem._sweep(theta[part]):
                errors = problem.targets[..., rows] - evaluation.values()
                residuals[part, :, rows] = problem._weigh(errors, rows)
        return residuals

    def linearise(
        self, theta: Array, ceiling: Array | None = None, system: Array | None = None
    ) -> Linearisation:
        """Linearise at ``theta``.

        With a ``ceiling``, theta is a trial point: its linear parameters are solved for
        in place, and derivatives may be skipped where the cost is above the ceiling. Given the
        ``system`` of a point close by, only the cost and its gradient are computed.
        """
        n_problems, n_params = theta.shape
        parts = self._parts(n_problems)
        if len(parts) == 1:
            return self._linearise_part(theta, ceiling, system)
        order = order_for(n_problems, n_params)
        whole = Linearisation(
            theta,
            np.empty(n_problems),
            np.empty_like(theta, order=order),
            np.empty((n_problems, n_params, min(n_params, self.n_cells)), self.targets.dtype, order)
            if system is None
            else system,
        )
        for part in parts:
            limit = None if ceiling is None else ceiling[part]
            piece = self.select(part)._linearise_part(theta[part], limit, system)
            whole.rss[part], whole.gradient[part] = piece.rss, piece.gradient
            if system is None:
                whole.system[part] = piece.system
        return whole

    def whole_jacobian(self, theta: Array) -> Array:
        """The weighted Jacobian at one ``(1, p)`` point, as ``(p, n_cells)``."""
        parts = [jacobian[0] for _, jacobian in self.weighted_jacobians(theta)]
        return np.concatenate(parts, axis=2).reshape(theta.shape[1], -1)

    def weighted_jacobians(self, theta: Array) -> Iterator[tuple[slice, Array]]:
        """Blocks of rows, each with its ``(batch, p, n_outputs, rows)`` Jacobian."""
        for rows, evaluation in self._sweep(theta):
            yield rows, self._weighted_jacobian(evaluation, rows)

    def _parts(self, n_problems: int) -> list[slice]:
        return blocks(n_problems, BLOCK // (self.model.n_params * self.n_cells))

    def _row_blocks(self) -> list[slice]:
        n_params, (n_outputs, n_rows) = self.model.n_params, self.targets.shape[1:]
        size = max(BLOCK // n_params, 2 * n_params) // n_outputs
        return blocks(n_rows, size)

    def _sweep(self, theta: Array) -> Iterator[tuple[slice, Evaluation]]:
        for rows in self._row_blocks():
            yield rows, self.model.evaluate(theta, self.inputs[..., rows])

    def _weigh(self, cells: Array, rows: slice) -> Array:
        return cells if self.weights is None else cells * self.weights[..., rows]

    def _errors(self, evaluation: Evaluation, rows: slice, order: Order) -> Array:
        cells = np.subtract(self.targets[..., rows], evaluation.values(), order=order)
        return self._weigh(cells, rows).reshape(len(cells), -1)

    def _weighted_jacobian(self, evaluation: Evaluation, rows: slice) -> Array:
        jacobian = evaluation.jacobian()
        if self.weights is not None:
            jacobian *= self.weights[:, None, :, rows]
        return jacobian

    def _linearise_part(
        self, theta: Array, ceiling: Array | None, system: Array | None
    ) -> Linearisation:
        n_problems, n_params = max(len(theta), len(self.targets)), theta.shape[1]
        order = order_for(n_problems, n_params)
        # Evaluations are kept between passes unless that would take much memory.
        small = n_params * self.n_cells <= 16 * BLOCK
        kept = list(self._sweep(theta)) if small else None
        if ceiling is not None and system is None and self.model.n_linear:
            self._solve_linear(theta, kept or self._sweep(theta), order)

        errors, rss = [], np.zeros(n_problems)
        for rows, evaluation in kept or self._sweep(theta):
            errors.append(self._errors(evaluation, rows, order))
            rss += dot(errors[-1], errors[-1])
        if ceiling is not None and not (self.cost(theta, rss) < ceiling).any():
            shape = (n_problems, n_params, min(n_params, self.n_cells))
            return Linearisation(
                theta, rss, np.zeros_like(theta), np.zeros(shape, self.targets.dtype)
            )

        gradients, systems = [], [] if system is None else [system]
        for (rows, evaluation), error in zip(kept or self._sweep(theta), errors):
            jacobian = self._weighted_jacobian(evaluation, rows)
            jacobian = jacobian.reshape(len(theta), n_params, -1)
            gradients.append(apply(jacobian, error, order))
            if system is None:
                part = jacobian if self.n_cells < n_params else gram(jacobian, order)
                systems = [systems[0] + part if systems else part]
        return Linearisation(theta, rss, sum(gradients[1:], gradients[0]), systems[0])

    def _solve_linear(
        self, theta: Array, sweep: Iterable[tuple[slice, Evaluation]], order: Order
    ) -> None:
        """Variable projection: it straightens the valleys that units make together."""
        linear = slice(-self.model.n_linear, None)
        products, moments = [], []
        for rows, evaluation in sweep:
            basis = self._weigh(evaluation.basis(), rows)
            products.append(gram(basis, order))
            moments.append(apply(basis, self._errors(evaluation, rows, order), order))
        factor = factorise(sum(products[1:], products[0]), self.penalty[:, linear])
        # As a correction, it cannot make things worse when the basis is near collinear.
        slope = sum(moments[1:], moments[0]) - self.penalty[:, linear] * theta[:, linear]
        theta[:, linear] += factor.solve(slope)
