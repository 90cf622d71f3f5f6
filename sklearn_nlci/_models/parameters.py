"""The parameters as the user knows them, and their map to the solver's vector."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._solver.batch import Array


@dataclass(frozen=True)
class Parameters:
    """The user's parameters are ``origin + axes @ theta``, or theta itself without axes."""

    names: tuple[str, ...]
    origin: Array | None = None
    axes: Array | None = None
    bounds: Array | None = None  # (2, n_names)
    # For each argument that has a parameter for each level: those parameters' positions.
    by_level: dict[str, dict[Any, int]] = field(default_factory=dict)

    @property
    def matrix(self) -> Array:
        """The derivatives of the user's parameters by theta."""
        return np.eye(len(self.names)) if self.axes is None else self.axes

    @property
    def arguments(self) -> dict[str, int | dict[Any, int]]:
        """The model function's arguments, with the positions of their parameters."""
        owners = {j: name for name, places in self.by_level.items() for j in places.values()}
        names = [owners.get(j, name) for j, name in enumerate(self.names)]
        return {name: self.by_level.get(name, j) for j, name in enumerate(names)}

    def user_values(self, theta: Array) -> Array:
        return theta if self.axes is None else self.origin + theta @ self.axes.T

    def solver_values(self, values: Array) -> Array:
        """The inverse of `user_values`."""
        if self.axes is None:
            return values
        scale = np.abs(self.axes).max(axis=1, keepdims=True)
        return np.linalg.solve(self.axes / scale, (values - self.origin).T / scale).T
