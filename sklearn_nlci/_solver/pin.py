"""One more residual for each problem of a batch, which pulls a quantity to a target."""

from dataclasses import dataclass
from typing import Protocol, Self

from .batch import Array, Order, take
from .model import Evaluation


class Pinnable(Protocol):
    """A function of the parameters that differs from problem to problem."""

    def evaluate(self, theta: Array) -> Evaluation:
        """Its values have shape ``(batch, k, 1)``."""

    def of_problems(self, index: Array | slice, order: Order) -> Self: ...


@dataclass(frozen=True)
class Pin:
    quantity: Pinnable
    targets: Array  # (batch, k, 1)
    weights: Array  # (batch, k, 1); zero for the k - 1 values that are left free

    def select(self, index: Array | slice, order: Order) -> Pin:
        return Pin(
            self.quantity.of_problems(index, order),
            take(self.targets, index, order),
            take(self.weights, index, order),
        )
