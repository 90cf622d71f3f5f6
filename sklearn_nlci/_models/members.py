"""Solutions from one or more starts. The fitted function is their average."""

from dataclasses import dataclass

import numpy as np

from .._solver.batch import BLOCK, Array, blocks
from .._solver.model import Model
from .quantity import MeanResponse


@dataclass(frozen=True)
class Members:
    model: Model
    theta: Array  # (members, p)
    penalty: Array  # (members, p)
    n_iter: int
    converged: bool
    rivals: Array | None = None  # (k, p) other minima of nearly the same cost, without decay

    def values(self, inputs: Array) -> Array:
        """Each member's predictions, ``(members, n_outputs, n)``."""
        return MeanResponse(self.model, inputs).values(self.theta)

    def mean(self, inputs: Array) -> Array:
        parts = blocks(inputs.shape[2], BLOCK // len(self.theta)) or [slice(0)]
        return np.hstack([self.values(inputs[..., rows]).mean(axis=0) for rows in parts])
