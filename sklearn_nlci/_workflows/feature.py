"""Rows that vary one feature of the user's table, and hold the others."""

import warnings
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._estimators import validation as check
from .._solver.batch import Array
from .rows import take_rows
from .wrappers import Unwrapped


class Feature:
    """One column of an array or a data frame."""

    def __init__(self, X: Any, feature: int | str) -> None:
        self._frame = type(X) if hasattr(X, "columns") else None
        if self._frame:
            columns = {name: X[name] for name in X.columns}
        else:
            table = X.toarray() if issparse(X) else np.asarray(X)
            if table.ndim != 2:
                raise ValueError(f"X must have a column for each feature; got shape {table.shape}.")
            columns = dict(enumerate(table.T))
        if isinstance(feature, Integral):
            check.check_choice("feature", int(feature), range(len(columns)))
            feature = list(columns)[feature]
        check.check_choice("feature", feature, list(columns))
        self._key, self._columns, self._column = feature, columns, columns[feature]
        unnamed = "x" if len(columns) == 1 else f"feature {feature}"
        self.name = str(feature) if self._frame else unnamed
        self.numbers = _as_numbers(self._column)  # all NaN if the column holds something else

    def rows_at(self, values: Any) -> Any:
        """A table like the user's, with these values of the feature and the others typical."""
        places = {name: np.full(len(values), row) for name, row in self._typical.items()}
        return self._table(places, values)

    def rows_with(self, values: Array) -> Any:
        """The user's table, with these values of the feature in place of its own."""
        return self._table(dict.fromkeys(self._columns, np.arange(len(values))), values)

    def every_row_at(self, values: Any) -> Any:
        """The user's table once for each value, with the feature set to it throughout."""
        values = values if hasattr(values, "dtype") else np.asarray(values)
        points, rows = np.indices((len(values), len(self.numbers))).reshape(2, -1)
        return self._table(dict.fromkeys(self._columns, rows), _entries(values, points))

    def levels(self) -> tuple[Any, Array]:
        """The distinct values in their natural order, and the number of each row's."""
        keys = _as_text(self._column) if np.isnan(self.numbers).all() else self.numbers
        if hasattr(self._column.dtype, "categories"):
            rank = {str(level): k for k, level in enumerate(self._column.dtype.categories)}
            keys = np.array([rank.get(text, len(rank)) for text in _as_text(self._column)])
        _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
        return _entries(self._column, first), codes

    def is_categorical(self, fitted: Unwrapped) -> bool:
        """Whether the model means nothing between the values, as when an encoder reads codes."""
        values = np.unique(self.numbers[np.isfinite(self.numbers)])
        if len(values) < 2 or not fitted.row_transformers:
            return len(values) < 2
        # Irrational shares of each gap, which hit no code that these rows happen to lack.
        between = np.ravel(values[:-1] + np.sqrt([[0.2], [0.5]]) * np.diff(values))
        at_values = fitted.predict(self.rows_at(values))
        # An encoder either refuses unknown categories, or treats them all alike.
        with warnings.catch_warnings(action="ignore"):
            try:
                unknown = fitted.predict(self.rows_at(between))
            except ValueError:
                return True
        return _is_constant(unknown) and not _is_constant(at_values)

    @cached_property
    def _typical(self) -> dict[Any, int]:
        return {name: _typical_row(column) for name, column in self._columns.items()}

    def _table(self, places: dict[Any, Array], values: Any) -> Any:
        held = {name: _entries(column, places[name]) for name, column in self._columns.items()}
        held[self._key] = values
        return self._frame(held) if self._frame else np.column_stack(list(held.values()))


def _is_constant(predictions: Array) -> bool:
    return np.allclose(predictions, predictions[0], rtol=1e-14, atol=0)


def _entries(column: Any, positions: Array) -> Any:
    """Entries that keep their data type, without the labels by which pandas would align them."""
    entries = take_rows(column, positions)
    return entries.reset_index(drop=True) if hasattr(entries, "iloc") else entries


def _as_numbers(column: Any) -> Array:
    values = np.asarray(column)
    is_numeric = values.dtype.kind in "iuf" or (
        values.dtype == object and all(isinstance(value, Real) for value in values)
    )
    if is_numeric and not hasattr(column.dtype, "categories"):
        return values.astype(float)
    return np.full(len(values), np.nan)


def _as_text(column: Any) -> Array:
    return np.array([str(value) for value in column])


def _typical_row(column: Any) -> int:
    """Where the median or the commonest value is. It must occur, in case numbers are codes."""
    numbers = _as_numbers(column)
    if np.isnan(numbers).all():
        _, first, counts = np.unique(_as_text(column), return_index=True, return_counts=True)
        return int(first[counts.argmax()])
    return int(np.argmax(numbers == np.nanquantile(numbers, 0.5, method="nearest")))
