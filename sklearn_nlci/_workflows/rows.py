"""Rows of whatever table the user's wrappers take."""

from typing import Any

from sklearn.utils import indexable

from .._solver.batch import Array


def take_rows(table: Any, positions: Array) -> Any:
    """A new table of the same type: an array, a sparse matrix, a data frame or a list."""
    (table,) = indexable(table)
    if isinstance(table, list | tuple):
        return [table[position] for position in positions]
    if hasattr(table, "iloc") or hasattr(table, "column_names"):  # pandas and Arrow
        return table.take(positions)
    return table[positions]
