"""The things that an interval can be wanted for.

A quantity is a table of functions of the parameters, with a row for each output that it
concerns and any number of columns. Every interval method works on any quantity.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .._solver.batch import BLOCK, Array, Order, blocks, take
from .._solver.model import Evaluation, Model
from .parameters import Parameters


class Quantity(ABC):
    #: Whether it means the same at every minimum. Parameters can swap roles.
    same_at_every_minimum: ClassVar[bool]

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def evaluate(self, theta: Array) -> Evaluation:
        """Start work at ``(batch, p)`` parameters. Values are ``(batch, *shape)``."""

    @abstractmethod
    def select(self, columns: Array | slice) -> Self: ...

    @abstractmethod
    def one_per_problem(self, columns: Array) -> Self:
        """A quantity of one column, which for problem ``b`` of a batch is ``columns[b]``."""

    @abstractmethod
    def of_problems(self, index: Array | slice, order: Order = "C") -> Self:
        """The part that belongs to some problems of a batch."""

    @abstractmethod
    def in_user_units(self, values: Array) -> Array:
        """Convert values of shape ``(*shape, k)``."""

    @property
    def gain(self) -> Array:
        """The most that each cell moves if the mean response moves by one, in the model's units.

        It turns the spread and the rounding of y into the quantity's own. It is zero for a
        quantity that is no function of the response.
        """
        return np.zeros(self.shape)

    def confined(self, limits: Array) -> Array:
        """Limits of shape ``(*shape, k)``, cut back to the values that it can take."""
        return limits

    def fails_at(self, theta: Array) -> Array:
        """Where a user's function has no value though the model has, ``(batch, *shape)``."""
        return np.zeros((len(theta), *self.shape), dtype=bool)

    def for_refits(self) -> Self:
        """The same quantity, with gradients that may trade digits for speed."""
        return self

    def by_row(self, per_output: Array) -> Array:
        """An array whose first axis runs over the model's outputs, for each row of the table."""
        return per_output.mean(axis=0, keepdims=True)

    def carried_variance(self, of_response: Callable[[Array], Array]) -> Array:
        """The variance that it inherits from doubt about the response at given inputs."""
        return np.zeros(self.shape)

    def values(self, theta: Array) -> Array:
        """Shape ``(batch, *shape)``, worked out in blocks."""
        values = np.empty((len(theta), *self.shape))
        for columns in blocks(self.shape[1], 4 * BLOCK // theta.size):
            values[..., columns] = self.select(columns).evaluate(theta).values()
        return values

    def member_values(self, theta: Array) -> Array:
        """`values` for the members of a fit. Their mean is the estimate."""
        return self.values(theta)

    def gradient(self, theta: Array) -> Array:
        """At one member's ``(p,)`` point, with the cells flattened: ``(p, n_cells)``."""
        return self.evaluate(theta[None]).jacobian().reshape(len(theta), -1)

    def gradients(self, theta: Array) -> Iterator[tuple[slice, Array]]:
        """Blocks of columns, each with its `gradient`."""
        for columns in blocks(self.shape[1], BLOCK // (len(theta) * self.shape[0])):
            yield columns, self.select(columns).gradient(theta)


@dataclass(frozen=True)
class MeanResponse(Quantity):
    """Each output of the model at some inputs."""

    model: Model
    inputs: Array  # (batch or 1, n_features, m)
    shift: Array | float = 0.0  # (n_outputs,)
    scale: Array | float = 1.0

    same_at_every_minimum = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.model.n_outputs, self.inputs.shape[2]

    @property
    def gain(self) -> Array:
        return np.broadcast_to(1.0, self.shape)

    def evaluate(self, theta: Array) -> Evaluation:
        return self.model.evaluate(theta, self.inputs)

    def select(self, columns: Array | slice) -> Self:
        return self._at(self.inputs[..., columns])

    def one_per_problem(self, columns: Array) -> Self:
        return self._at(self.inputs.T[columns])

    def of_problems(self, index: Array | slice, order: Order = "C") -> Self:
        return self._at(take(self.inputs, index, order))

    def in_user_units(self, values: Array) -> Array:
        return (self.shift + self.scale * values.T).T

    def for_refits(self) -> Self:
        return replace(self, model=self.model.for_refits())

    def by_row(self, per_output: Array) -> Array:
        return per_output

    def carried_variance(self, of_response: Callable[[Array], Array]) -> Array:
        return of_response(self.inputs)

    def _at(self, inputs: Array) -> Self:
        return type(self)(self.model, inputs, self.shift, self.scale)


@dataclass(frozen=True)
class ParameterValues(Quantity):
    """The user's parameters, each of which is linear in the solver's."""

    offsets: Array  # (batch or 1, m)
    slopes: Array  # (batch or 1, p, m)
    n_linear: int  # as the model's
    bounds: Array | None = None  # (2, m)

    same_at_every_minimum = False

    @classmethod
    def of(cls, parameters: Parameters, model: Model) -> Self:
        offsets = parameters.user_values(np.zeros((1, model.n_params)))
        return cls(offsets, parameters.matrix.T[None], model.n_linear, parameters.bounds)

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.offsets.shape[1]

    def evaluate(self, theta: Array) -> Evaluation:
        return _LinearEvaluation(self, theta)

    def select(self, columns: Array | slice) -> Self:
        offsets, slopes = self.offsets[:, columns], self.slopes[..., columns]
        bounds = None if self.bounds is None else self.bounds[:, columns]
        return replace(self, offsets=offsets, slopes=slopes, bounds=bounds)

    def one_per_problem(self, columns: Array) -> Self:
        offsets, slopes = self.offsets.T[columns], self.slopes.T[columns]
        return replace(self, offsets=offsets, slopes=slopes, bounds=None)

    def of_problems(self, index: Array | slice, order: Order = "C") -> Self:
        offsets, slopes = take(self.offsets, index, order), take(self.slopes, index, order)
        return replace(self, offsets=offsets, slopes=slopes)

    def in_user_units(self, values: Array) -> Array:
        return values

    def confined(self, limits: Array) -> Array:
        return limits if self.bounds is None else np.clip(limits, *self.bounds[..., None])


class _LinearEvaluation(Evaluation):
    def __init__(self, quantity: ParameterValues, theta: Array) -> None:
        self.quantity, self.theta = quantity, theta
        self.slopes = np.broadcast_to(quantity.slopes, (*theta.shape, quantity.shape[1]))

    def values(self) -> Array:
        return (self.quantity.offsets + np.einsum("bp,bpm->bm", self.theta, self.slopes))[:, None]

    def jacobian(self) -> Array:
        return self.slopes[:, :, None].copy()

    def basis(self) -> Array:
        return self.slopes[:, -self.quantity.n_linear :]
