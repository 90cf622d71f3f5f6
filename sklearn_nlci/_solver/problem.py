"""A batch of penalised least-squares problems, and their linearisation.

Problem ``b`` minimises ``F = |w * (y - f(x, theta))|^2 + theta' L theta`` with a diagonal
``L``. Any of x, y, w and L may be shared by the batch or differ across it. A `Pin` adds
one more squared residual to ``F``.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import isqrt
from typing import NamedTuple

import numpy as np

from .batch import BLOCK, Array, Order, apply, blocks, dot, gram, order_for, spread_rows, take
from .model import Evaluation, Model
from .normal_equations import factorise
from .pin import Pin

# So many rows take as long to linearise as the Python around them does.
PART_CELLS = 8000


class Linearisation(NamedTuple):
    """The data's part of ``F`` near ``theta``; the penalty is added by the solver."""

    theta: Array
    rss: Array
    gradient: Array  # J'e
    system: Array  # J'J, or J' when that is smaller


class _Block(NamedTuple):
    """Some of the residuals of a batch: a run of rows, or the pin."""

    evaluation: Evaluation
    targets: Array
    weights: Array | None

    def weighted(self, cells: Array) -> Array:
        return cells if self.weights is None else cells * self.weights

    def errors(self, order: Order) -> Array:
        cells = np.subtract(self.targets, self.evaluation.values(), order=order)
        return self.weighted(cells).reshape(len(cells), -1)

    def jacobian(self) -> Array:
        jacobian = self.evaluation.jacobian()
        if self.weights is not None:
            jacobian *= self.weights[:, None]
        return jacobian


def single_precision_suffices(least_eigenvalue: float, noise: float) -> bool:
    """Whether seven digits resolve both the normal equations and a gain in the cost.

    The eigenvalue is that of ``J'J + L`` scaled to a unit diagonal, and the noise is
    relative to the targets.
    """
    return bool(least_eigenvalue > 5e-6 and noise > 5e-3)


def step_work(n_cells: int, n_params: int) -> float:
    """Rough cost of one step of one problem, in multiply-adds at BLAS speed."""
    return n_cells * n_params * (min(n_params, n_cells) + 60.0)


@dataclass(frozen=True)
class Problem:
    model: Model
    inputs: Array  # (batch or 1, n_features, n)
    targets: Array  # (batch or 1, n_outputs, n)
    weights: Array | None  # (batch or 1, n_outputs, n); they multiply the residuals
    penalty: Array  # (batch or 1, p)
    pin: Pin | None = None
    # (batch,) the cost of an exact fit, for unrelated data. Otherwise the first speaks for all.
    rounding: Array | None = None
    # (batch,) later rows are padding, of no weight. A selection drops those that none of it uses.
    n_rows: Array | None = None

    def select(self, index: Array | slice, order: Order = "C") -> Problem:
        n_rows = None if self.n_rows is None else take(self.n_rows, index)
        rows = slice(None if n_rows is None else n_rows.max(initial=1))
        return Problem(
            self.model.of_problems(index, order),
            take(self.inputs[..., rows], index, order),
            take(self.targets[..., rows], index, order),
            None if self.weights is None else take(self.weights[..., rows], index, order),
            take(self.penalty, index, order),
            None if self.pin is None else self.pin.select(index, order),
            None if self.rounding is None else take(self.rounding, index),
            n_rows,
        )

    def thinned(self, at_most: int) -> Problem:
        """The same problems on the rows that `spread_rows` picks."""
        if self.inputs.shape[2] <= at_most:
            return self
        rows = spread_rows(self.inputs.shape[2], at_most)
        inputs, targets = self.inputs.take(rows, axis=2), self.targets.take(rows, axis=2)
        weights = None if self.weights is None else self.weights.take(rows, axis=2)
        return replace(self, inputs=inputs, targets=targets, weights=weights)

    def in_single_precision(self) -> Problem:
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
        return step_work(self.n_cells, self.model.n_params)

    @property
    def n_cells(self) -> int:
        return self.targets.shape[1] * self.targets.shape[2]

    @property
    def n_problems(self) -> int:
        parts = (self.inputs, self.targets, self.weights, self.penalty)
        n_pinned = 1 if self.pin is None else len(self.pin.targets)
        return max(n_pinned, *(len(part) for part in parts if part is not None))

    @property
    def differs_only_in_targets(self) -> bool:
        same_weights = self.weights is None or len(self.weights) == 1
        return len(self.inputs) == 1 and same_weights and self.pin is None

    def sum_of_squares(self, theta: Array) -> Array:
        """The weighted residual sum of squares of each problem, without its pin."""
        return np.sum(self.residuals(theta) ** 2, axis=(1, 2))

    def cost(self, theta: Array, rss: Array) -> Array:
        return rss + dot(self.penalty * theta, theta)

    def residuals(self, theta: Array) -> Array:
        """Weighted residuals, shape ``(batch, n_outputs, n)``."""
        residuals = np.zeros_like(self.targets, float, shape=(len(theta), *self.targets.shape[1:]))
        for part in self._parts(len(theta)):
            for rows, block in self.select(part)._data_blocks(theta[part]):
                residuals[part, :, rows] = block.weighted(block.targets - block.evaluation.values())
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
            np.empty((n_problems, n_params, self._system_width), self.targets.dtype, order)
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
        for rows, block in self._data_blocks(theta):
            yield rows, block.jacobian()

    @property
    def _system_width(self) -> int:
        n_pinned = 0 if self.pin is None else self.pin.targets.shape[1]
        return min(self.model.n_params, self.n_cells + n_pinned)

    def _parts(self, n_problems: int) -> list[slice]:
        size = BLOCK // (self.model.n_params * self.n_cells)
        if self.n_rows is not None and n_problems * self.n_cells > PART_CELLS:
            # In order of length, k parts leave a k-th of the padding, at the price of k calls.
            padding = len(self.n_rows) * self.n_cells - self.n_rows.sum()
            size = min(size, -(-n_problems // max(isqrt(padding // PART_CELLS), 1)))
        return blocks(n_problems, size)

    def _data_blocks(self, theta: Array) -> Iterator[tuple[slice, _Block]]:
        n_params, (n_outputs, n_rows) = self.model.n_params, self.targets.shape[1:]
        for rows in blocks(n_rows, max(BLOCK // n_params, 2 * n_params) // n_outputs):
            evaluation = self.model.evaluate(theta, self.inputs[..., rows])
            weights = None if self.weights is None else self.weights[..., rows]
            yield rows, _Block(evaluation, self.targets[..., rows], weights)

    def _blocks(self, theta: Array) -> Iterator[_Block]:
        for _, block in self._data_blocks(theta):
            yield block
        if self.pin is not None:
            yield _Block(self.pin.quantity.evaluate(theta), self.pin.targets, self.pin.weights)

    def _linearise_part(
        self, theta: Array, ceiling: Array | None, system: Array | None
    ) -> Linearisation:
        n_problems, n_params = max(len(theta), len(self.targets)), theta.shape[1]
        order = order_for(n_problems, n_params)
        # Evaluations are kept between passes unless that would take much memory.
        kept = list(self._blocks(theta)) if n_params * self.n_cells <= 16 * BLOCK else None
        if ceiling is not None and system is None and self.model.n_linear:
            self._solve_linear(theta, kept or self._blocks(theta), order)

        errors, rss = [], np.zeros(n_problems)
        for block in kept or self._blocks(theta):
            errors.append(block.errors(order))
            rss += dot(errors[-1], errors[-1])
        if ceiling is not None and not (self.cost(theta, rss) < ceiling).any():
            shape = (n_problems, n_params, self._system_width)
            return Linearisation(
                theta, rss, np.zeros_like(theta), np.zeros(shape, self.targets.dtype)
            )

        gradients, systems = [], [] if system is None else [system]
        for block, error in zip(kept or self._blocks(theta), errors):
            if system is None and self._system_width < n_params:
                jacobian = block.jacobian().reshape(len(theta), n_params, -1)
                gradients.append(apply(jacobian, error, order))
                systems = [np.concatenate([*systems, jacobian], axis=2) if systems else jacobian]
                continue
            gradient, products = block.evaluation.moments(
                error, block.weights, order, with_gram=system is None
            )
            gradients.append(gradient)
            systems = systems if products is None else [sum(systems, products)]
        return Linearisation(theta, rss, sum(gradients[1:], gradients[0]), systems[0])

    def _solve_linear(self, theta: Array, sweep: Iterable[_Block], order: Order) -> None:
        """Variable projection: it straightens the valleys that units make together."""
        linear = slice(-self.model.n_linear, None)
        products: list[Array] = []
        moments = []
        for block in sweep:
            basis = block.weighted(block.evaluation.basis())
            products = [sum(products, gram(basis, order))]
            moments.append(apply(basis, block.errors(order), order))
        factor = factorise(products[0], self.penalty[:, linear])
        # As a correction, it cannot make things worse when the basis is near collinear.
        slope = sum(moments[1:], moments[0]) - self.penalty[:, linear] * theta[:, linear]
        theta[:, linear] += factor.solve(slope)
