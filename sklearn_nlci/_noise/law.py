"""How the noise level differs from row to row."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from .._solver.batch import Array


class Rows(NamedTuple):
    """All that the noise level of one output can depend on, in the model's units."""

    inputs: Array  # (n_features, n)
    mean: Array  # (n,) the fitted response
    sigma: Array  # (n,) the level that the user stated, over the sample's unit


class Law(ABC):
    @abstractmethod
    def scale(self, rows: Rows) -> Array:
        """Each row's noise level, up to a common factor."""


class Stated(Law):
    """The levels that the user gave, which without ``sigma`` are all the same."""

    def scale(self, rows: Rows) -> Array:
        return rows.sigma
