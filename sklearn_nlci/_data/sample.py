"""The training rows, their noise levels, and their places in the user's arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._solver.batch import Array, spread_rows
from .copies import originals
from .groups import Groups

# A row this many times noisier than nine in ten has been set aside, and is like no new row.
ALL_BUT_DROPPED = 30
ROWS_TO_SHOW_TIES = 2000
# With up to this many equally common values, a response's whole step counts.
FEW_VALUES = 4


@dataclass(frozen=True)
class Sample:
    """Rows in sorted order, so that no result depends on the order in which they came."""

    X: Array  # (n, n_features)
    Y: Array  # (n, n_outputs)
    sigma: Array  # (n,) relative noise levels, in the user's units
    source_row: Array  # for each row that the user gave, its place here, or -1
    stated_by: tuple[str, ...]  # which of "sample_weight" and "sigma" the user gave
    flat: bool  # whether y came without an axis for the outputs
    groups: Groups | None = None  # None: the rows are independent

    @classmethod
    def from_rows(
        cls,
        X: Array,
        y: Array,
        sigma: Array,
        stated_by: tuple[str, ...],
        labels: Array | None = None,
    ) -> Sample:
        """Rows of infinite ``sigma`` are left out. ``labels`` are those of their groups."""
        Y, used = y.reshape(len(y), -1), np.isfinite(sigma).nonzero()[0]
        keys = (*X.T, *Y.T, sigma, *([] if labels is None else [labels]))
        order = _sorted_rows(used, keys)
        groups = None if labels is None else Groups.numbered(labels[order])
        source_row = np.full(len(X), -1)
        source_row[order] = np.arange(len(order))
        return cls(X[order], Y[order], sigma[order], source_row, stated_by, y.ndim == 1, groups)

    def subset(self, rows: Array) -> Sample:
        """The rows that a mask picks, as if they alone had been given."""
        places = np.arange(np.count_nonzero(rows))
        X, Y, sigma = self.X[rows], self.Y[rows], self.sigma[rows]
        groups = self.groups and Groups.numbered(self.groups.of_row[rows])
        return replace(self, X=X, Y=Y, sigma=sigma, source_row=places, groups=groups)

    def with_copies_as_weights(self) -> Sample:
        """Exact copies of a row, merged into one row of their total weight.

        A copy says nothing new about the noise. Replicates that happen to tie stay apart, and so
        do rows in groups: there, copies are just another dependence.
        """
        if self.groups is not None:
            return self
        first = originals(self.X, self.Y)
        if first.all():
            return self
        place, sigma = np.cumsum(first) - 1, self.sigma[first]
        weights = np.bincount(place, (sigma[place] / self.sigma) ** 2)
        source_row = np.where(self.source_row < 0, -1, place[self.source_row])
        return replace(self.subset(first), sigma=sigma * weights**-0.5, source_row=source_row)

    @property
    def n_rows(self) -> int:
        return len(self.X)

    @property
    def units(self) -> Groups:
        """What is independent: the groups, or else the rows."""
        return self.groups or Groups(np.arange(self.n_rows))

    @property
    def source_index(self) -> Array:
        """For each row here, where it first stood in the user's arrays."""
        places, first = np.unique(self.source_row, return_index=True)
        return first[places >= 0]

    @cached_property
    def sigma_unit(self) -> float:
        """The noise level at which a row has the mean precision."""
        smallest = self.sigma.min()
        return float(smallest / np.sqrt(np.mean((smallest / self.sigma) ** 2)))

    @cached_property
    def typical_sigma(self) -> float:
        """The root mean square noise level, which new rows have unless told otherwise."""
        levels = self.sigma[
            self.sigma <= ALL_BUT_DROPPED * np.quantile(self.sigma, 0.9, method="lower")
        ]
        return float(levels.max() * np.sqrt(np.mean((levels / levels.max()) ** 2)))

    @cached_property
    def response_sizes(self) -> Array:
        """Each output's greatest magnitude."""
        return np.abs(self.Y).max(axis=0)

    @cached_property
    def response_ties(self) -> tuple[Array, Array]:
        """For each output: the chance that two rows tie, and the least step between two values."""
        chances, steps = [], []
        for y in self.Y[spread_rows(self.n_rows, ROWS_TO_SHOW_TIES)].T:
            values, counts = np.unique(y, return_counts=True)
            chances.append(counts @ (counts - 1) / len(y) ** 2)
            steps.append(np.diff(values).min() if len(values) > 1 else 0.0)
        return np.array(chances), np.array(steps)

    @property
    def response_steps(self) -> Array:
        """Each output's least step, if it has few common values, as 0/1 or ratings do.

        It shrinks with the chance that two rows tie, since runs of ties then come less by luck.
        """
        chances, steps = self.response_ties
        return steps * np.minimum(FEW_VALUES * chances, 1)

    @property
    def precision(self) -> Array:
        return (self.sigma_unit / self.sigma) ** 2


def _sorted_rows(rows: Array, keys: tuple[Array, ...]) -> Array:
    """By each key in turn, and then by number. Unlike `np.lexsort`, it stops once no rows tie."""
    rows = rows[keys[0][rows].argsort()]
    places = keys[0][rows]
    for key in (*keys[1:], None):
        if (differs := places[1:] != places[:-1]).all():
            break
        # Complex numbers sort as pairs, and the stable sort is quick if little is out of order.
        places = 1j * (rows if key is None else key[rows])
        places.real[1:] = differs.cumsum()
        order = places.argsort(kind="stable")
        rows, places = rows[order], places[order]
    return rows


def replicate_sets(X: Array) -> Array:
    """The number of each sorted row's set of equal rows."""
    return np.cumsum(np.r_[0, (X[1:] != X[:-1]).any(axis=1)])
