"""Bootstrap samples that keep each group's rows together.

Residuals are those that `Dependence` adjusted, so that refits vary as the sandwich says.

References
----------
Cameron, A. C., Gelbach, J. B. and Miller, D. L. (2008). Review of Economics and Statistics, 90,
414-427.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.groups import Groups
from .._solver.batch import Array


@dataclass(frozen=True)
class GroupDraws:
    groups: Groups
    X: Array
    strata: Array  # (n,) a whole number for each row

    def __post_init__(self) -> None:
        if (self._stratum_of_group[self.groups.of_row] != self.strata).any():
            raise ValueError(
                "Whole groups are resampled, so all the rows of a group must be in one stratum. "
                "Change strata, or leave it out."
            )

    def counts(self, n_samples: int, rng: np.random.Generator) -> Array:
        """How often each sample holds each row, ``(n_samples, n)``."""
        counts = np.empty((n_samples, len(self.groups)))
        for stratum in np.unique(self._stratum_of_group):
            size = np.count_nonzero(own := self._stratum_of_group == stratum)
            counts[:, own] = rng.multinomial(size, np.ones(size) / size, n_samples)
        return counts[:, self.groups.of_row]

    def errors(self, scheme: str, pool: Array, n_samples: int, rng: np.random.Generator) -> Array:
        """``(n_outputs, n, n_samples)``: each group has some group's residuals, times a factor."""
        shape, of_row = (len(self.groups), n_samples), self.groups.of_row
        if scheme == "parametric":
            return pool[..., None] * rng.standard_normal(shape)[of_row]
        signs = rng.choice([-1.0, 1.0], shape)[of_row]
        if scheme == "wild":
            return pool[..., None] * signs
        donors = np.empty(signs.shape, dtype=int)
        for rows in self._alike:
            chosen = rng.integers(len(rows), size=(len(rows), n_samples))
            donors[rows] = rows[chosen].swapaxes(1, 2)
        return pool[:, donors] * signs

    @cached_property
    def _stratum_of_group(self) -> Array:
        return self.strata[np.unique(self.groups.of_row, return_index=True)[1]]

    @cached_property
    def _alike(self) -> list[Array]:
        """``(groups, size)`` rows of groups that can exchange residuals: their inputs agree."""
        keys, sets = np.column_stack([self.X, self.strata]), []
        for rows in self.groups.by_size():
            designs = Groups.numbered(
                np.unique(keys[rows].reshape(len(rows), -1), axis=0, return_inverse=True)[1]
            )
            sets += [rows[own] for same_size in designs.by_size() for own in same_size]
        return sets
