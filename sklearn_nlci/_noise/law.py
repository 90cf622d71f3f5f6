"""How the noise level differs from row to row.

The level starts as the one that the user stated. Each law that is learned then multiplies it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._solver.batch import Array


class Rows(NamedTuple):
    """All that the noise level of one output can depend on, in the model's units."""

    inputs: Array  # (n_features, n)
    mean: Array  # (n,) the fitted response
    sigma: Array  # (n,) the level that the user stated, over the sample's unit


class Law(ABC):
    @abstractmethod
    def log_factor(self, rows: Rows) -> Array:
        """The logarithm of what it multiplies each row's level by."""

    def doubt(self, rows: Rows) -> Array:
        """A ``(k, n)`` factor of the covariance of `log_factor`, as far as that is known."""
        return np.empty((0, len(rows.mean)))


type Laws = tuple[tuple[Law, ...], ...]  # each output's


def relative_levels(laws: Sequence[Law], rows: Rows) -> Array:
    """Each row's noise level, up to a common factor."""
    if not laws:
        return rows.sigma
    return rows.sigma * np.exp(sum(law.log_factor(rows) for law in laws))


def levels_by_output(laws: Laws, rows: Sequence[Rows]) -> Array:
    """`relative_levels` for each output, ``(n_outputs, n)``."""
    return np.array([relative_levels(*pair) for pair in zip(laws, rows)])
