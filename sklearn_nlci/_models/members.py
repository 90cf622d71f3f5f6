"""Solutions from one or more starts. The fitted function is their average."""

from dataclasses import dataclass, replace

import numpy as np

from .._solver.batch import BLOCK, Array, blocks
from .._solver.model import Model
from .quantity import MeanResponse

# Slopes are differences over this many standard deviations of an input.
STEP = 0.01


@dataclass(frozen=True)
class Members:
    model: Model
    theta: Array  # (members, p)
    penalty: Array  # (members, p)
    n_iter: int
    converged: bool
    rivals: Array | None = None  # (k, p) other minima of nearly the same cost, without decay
    leanings: Array | None = None  # (members,) of each one's prior, while the evidence trains it

    def subset(self, chosen: Array | slice) -> Members:
        leanings = None if self.leanings is None else self.leanings[chosen]
        return replace(
            self, theta=self.theta[chosen], penalty=self.penalty[chosen], leanings=leanings
        )

    def values(self, inputs: Array) -> Array:
        """Each member's predictions, ``(members, n_outputs, n)``."""
        return MeanResponse(self.model, inputs).values(self.theta)

    def mean(self, inputs: Array) -> Array:
        parts = blocks(inputs.shape[2], BLOCK // len(self.theta)) or [slice(0)]
        totals = [self.values(inputs[..., rows]).sum(axis=0) for rows in parts]
        return np.concatenate(totals, axis=1) / len(self.theta)

    def slopes(self, inputs: Array, directions: Array) -> Array:
        """The average's slopes along ``(n_inputs, k)`` unit vectors, ``(k, n_outputs, n)``."""
        (n_inputs, count), n_rows = directions.shape, inputs.shape[2]
        moved = inputs[:, :, None] + STEP * np.insert(directions, 0, 0, axis=1)[..., None]
        values = self.mean(moved.reshape(1, n_inputs, -1)).reshape(-1, 1 + count, n_rows)
        return (values[:, 1:] - values[:, :1]).swapaxes(0, 1) / STEP
