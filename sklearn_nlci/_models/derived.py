"""Quantities that are functions of the parameters, or of the mean response at some rows.

Each is a map applied to an inner quantity, so its gradient follows by the chain rule. A fit with
several members predicts their average. The estimate is then the map of that average, and the
members' errors pass through the map's derivative there.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._solver.batch import BLOCK, Array, Order, blocks, take
from .._solver.model import Evaluation
from .fields import N_WAVES, unit_field
from .quantity import MeanResponse, Quantity
from .user_function import derivatives

#: A map of ``(n, n_outputs)`` responses, row by row: the inverse of a target transform.
type InverseTransform = Callable[[Array], Array]
type Bounds = tuple[Array | float, Array | float]

# Patterns of signs by which a function's gain is measured. They find a contrast's but for 2^-15.
N_SIGN_PATTERNS = 16
# The largest gradient that is kept for reuse: 32 MB.
MOST_KEPT = 8 * BLOCK


@dataclass(frozen=True)
class Derived(Quantity):
    """Its values are in the user's units, and the inner quantity's in the model's."""

    inner: Quantity
    members: Array  # (members, p)
    bounds: Bounds  # on the inner estimate, for each of its rows

    @abstractmethod
    def apply(self, values: Array) -> Array:
        """The map, from ``(batch, *inner.shape)`` to ``(batch, *shape)``."""

    @abstractmethod
    def carry(self, values: Array, changes: Array) -> Array:
        """Its derivative at ``values``, times ``(batch, d, *inner.shape)`` changes in them."""

    @property
    def same_at_every_minimum(self) -> bool:  # type: ignore[override]
        return self.inner.same_at_every_minimum

    @cached_property
    def average(self) -> Array:
        """The inner quantity's estimate, as a batch of one."""
        return np.clip(self.inner.values(self.members).mean(axis=0, keepdims=True), *self.bounds)

    def evaluate(self, theta: Array) -> Evaluation:
        return _ChainedEvaluation(self, theta)

    def in_user_units(self, values: Array) -> Array:
        return values

    def values(self, theta: Array) -> Array:
        return self.evaluate(theta).values()

    def member_values(self, theta: Array) -> Array:
        departures = self.inner.values(theta) - self.average
        changes = self.carry(self.average, departures[None])[0]
        return self.apply(self.average) + (changes - changes.mean(axis=0))

    def gradient(self, theta: Array) -> Array:
        jacobian = self.inner.evaluate(theta[None]).jacobian()
        return self.carry(self.average, jacobian).reshape(len(theta), -1)

    def carried_variance(self, of_response: Callable[[Array], Array]) -> Array:
        if not isinstance(self.inner, MeanResponse):
            return np.zeros(self.shape)
        deviation = np.sqrt(of_response(self.inner.inputs))
        if not deviation.any():
            return np.zeros(self.shape)
        changes, doubted = np.zeros((N_WAVES, *self.inner.shape)), deviation.any(axis=0)
        field = unit_field(self.inner.inputs[0][:, doubted], len(deviation))
        changes[..., doubted] = field * deviation[:, doubted]
        return np.sum(self.carry(self.average, changes[None])[0] ** 2, axis=0)


@dataclass(frozen=True)
class FunctionValues(Derived):
    """Some of the results of a function of all the inner quantity's cells."""

    func: Callable[[Array], Array]  # from (batch, n) cells, column by column, to (batch, k)
    errors: Array  # (n,) or (batch, n): the cells' standard errors, in the user's units
    chosen: Array  # (batch or 1, m) which results
    whole: FunctionValues | None = None  # of which this is a selection

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.chosen.shape[1]

    @cached_property
    def gain(self) -> Array:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (N_SIGN_PATTERNS, *self.inner.shape))
        signs[0] = 1
        changes = self.carry(self.average, (signs * self.inner.gain)[None])
        return np.nan_to_num(np.abs(changes[0]).max(axis=0))

    def apply(self, values: Array) -> Array:
        return self._chosen_of(self.func(self.points(values))[:, None])

    def fails_at(self, theta: Array) -> Array:
        values = self.inner.values(theta)
        return np.isnan(self.apply(values)) & np.isfinite(values).all(axis=(1, 2), keepdims=True)

    def carry(self, values: Array, changes: Array) -> Array:
        points, unit = self.points(values), _unit_of(self.inner)
        carried = np.empty((len(changes), changes.shape[1], *self.shape))
        # Many directions share one pass over a few cells. Otherwise blocks suit the cache.
        size = (
            changes.shape[1] if points.shape[1] <= changes.shape[1] else BLOCK // (8 * points.size)
        )
        for part in blocks(changes.shape[1], size):
            slopes = derivatives(
                self.func, points, _by_column(changes[:, part] * unit), self.errors
            )
            carried[:, part, 0] = self._chosen_of(slopes)
        return carried

    def gradient(self, theta: Array) -> Array:
        # A few results cost as much as all of them, and methods ask for many selections.
        if self.whole is not None:
            return self.whole.gradient(theta)[:, self.chosen[0]]
        if (key := theta.tobytes()) in self._gradients:
            return self._gradients[key]
        gradient = super().gradient(theta)
        if gradient.size <= MOST_KEPT:
            self._gradients[key] = gradient
        return gradient

    def gradients(self, theta: Array) -> Iterator[tuple[slice, Array]]:
        yield slice(0, self.shape[1]), self.gradient(theta)  # a part costs as much as the whole

    def select(self, columns: Array | slice) -> Self:
        return replace(self, chosen=self.chosen[:, columns], whole=self.whole or self)

    def one_per_problem(self, columns: Array) -> Self:
        return replace(self, chosen=self.chosen.T[columns], whole=self.whole or self)

    def of_problems(self, index: Array | slice, order: Order = "C") -> Self:
        if self.errors.ndim == 2:
            return replace(self, chosen=take(self.chosen, index), errors=take(self.errors, index))
        return self if len(self.chosen) == 1 else replace(self, chosen=take(self.chosen, index))

    @cached_property
    def _gradients(self) -> dict[bytes, Array]:
        return {}

    def points(self, values: Array) -> Array:
        """What the function takes, for ``(batch, *inner.shape)`` values."""
        return _by_column(_in_user_units(self.inner, values))

    def _chosen_of(self, results: Array) -> Array:
        return np.take_along_axis(results, self.chosen[:, None], axis=2)


@dataclass(frozen=True)
class WeightedSums(Derived):
    """Each column sums each output over rows of its own, as a slope or an average does.

    The inner quantity holds the rows of one column after another.
    """

    inner: MeanResponse
    weights: Array  # (batch or 1, m, rows)
    link: InverseTransform | None
    errors: Array  # (n_outputs,) a typical error of each output, in the user's units

    @property
    def shape(self) -> tuple[int, int]:
        return self.inner.shape[0], self.weights.shape[1]

    @cached_property
    def gain(self) -> Array:
        ones = np.ones((1, 1, *self.inner.shape))
        return np.abs(replace(self, weights=np.abs(self.weights)).carry(self.average, ones))[0, 0]

    def apply(self, values: Array) -> Array:
        responses = _in_user_units(self.inner, values)
        if self.link is not None:
            table = self.link(responses.swapaxes(1, 2).reshape(-1, self.shape[0]))
            responses = table.reshape(len(values), -1, self.shape[0]).swapaxes(1, 2)
        return self._summed(responses[:, None])[:, 0]

    def carry(self, values: Array, changes: Array) -> Array:
        if self.link is None:
            return self._summed(changes) * _unit_of(self.inner)
        table = _in_user_units(self.inner, values).swapaxes(1, 2).reshape(-1, self.shape[0])
        slopes = derivatives(self.link, table, np.diag(self.inner.scale)[None], self.errors)
        slopes = slopes.reshape(len(values), -1, *slopes.shape[1:])
        return self._summed(np.einsum("bdin,bnio->bdon", changes, slopes))

    def by_row(self, per_output: Array) -> Array:
        return per_output

    def gradients(self, theta: Array) -> Iterator[tuple[slice, Array]]:
        for columns, part in self._parts(len(theta)):
            yield columns, part.gradient(theta)

    def carried_variance(self, of_response: Callable[[Array], Array]) -> Array:
        parts = self._parts(N_WAVES)
        return np.hstack([Derived.carried_variance(part, of_response) for _, part in parts])

    def select(self, columns: Array | slice) -> Self:
        inner = self.inner.select(self._rows(columns).ravel())
        return replace(self, inner=inner, weights=self.weights[:, columns])

    def one_per_problem(self, columns: Array) -> Self:
        inputs = self.inner.inputs[0][:, self._rows(columns)].swapaxes(0, 1)
        weights = self.weights[0, columns, None]
        return replace(self, inner=replace(self.inner, inputs=inputs), weights=weights)

    def of_problems(self, index: Array | slice, order: Order = "C") -> Self:
        inner = self.inner.of_problems(index, order)
        return replace(self, inner=inner, weights=take(self.weights, index))

    def _rows(self, columns: Array | slice) -> Array:
        _, n_columns, n_rows = self.weights.shape
        return np.arange(n_columns)[columns, None] * n_rows + np.arange(n_rows)

    def _parts(self, depth: int) -> Iterator[tuple[slice, Self]]:
        """Blocks of columns, for work arrays with ``depth`` numbers for each inner cell."""
        size = BLOCK // (depth * self.shape[0] * self.weights.shape[2])
        for columns in blocks(self.shape[1], size):
            part, rows = self.select(columns), self._rows(columns).ravel()
            vars(part)["average"] = self.average[..., rows]  # spares each part a forward pass
            yield columns, part

    def _summed(self, cells: Array) -> Array:
        grouped = cells.reshape(*cells.shape[:3], *self.weights.shape[1:])
        weights = np.broadcast_to(self.weights, (len(cells), *self.weights.shape[1:]))
        return np.einsum("bdomr,bmr->bdom", grouped, weights)


class _ChainedEvaluation(Evaluation):
    """The inner quantity may be far larger than the outer, so the batch is taken in parts."""

    def __init__(self, quantity: Derived, theta: Array) -> None:
        self.quantity, self.theta = quantity, theta
        self.n_cells = max(np.prod(quantity.inner.shape), np.prod(quantity.shape))

    def values(self) -> Array:
        return np.concatenate([part.apply(inner.values()) for part, inner in self._parts(8)])

    def jacobian(self) -> Array:
        parts = self._parts(self.theta.shape[1])
        return np.concatenate([part.carry(e.values(), e.jacobian()) for part, e in parts])

    def basis(self) -> Array:
        # The map need not be linear, but the solver takes these only for a step that it checks.
        parts = self._parts(self.theta.shape[1])
        bases = [part.carry(e.values(), e.basis()[:, :, None]) for part, e in parts]
        return np.concatenate(bases)[:, :, 0]

    def _parts(self, depth: int) -> Iterator[tuple[Derived, Evaluation]]:
        for problems in blocks(len(self.theta), int(BLOCK // (depth * self.n_cells))):
            part = self.quantity.of_problems(problems)
            yield part, part.inner.evaluate(self.theta[problems])


def _unit_of(inner: Quantity) -> Array:
    """A unit of the inner quantity in the user's units, ``(rows, 1)``."""
    return np.reshape(inner.scale if isinstance(inner, MeanResponse) else 1.0, (-1, 1))


def _in_user_units(inner: Quantity, values: Array) -> Array:
    """Convert ``(batch, *inner.shape)`` values."""
    return np.moveaxis(inner.in_user_units(np.moveaxis(values, 0, -1)), -1, 0)


def _by_column(cells: Array) -> Array:
    """Flatten the last two axes in the order of a table of predictions."""
    return cells.swapaxes(-1, -2).reshape(*cells.shape[:-2], -1)
