"""The column of X that ``by`` names: its levels, and X with their codes in its place."""

from numbers import Integral
from typing import Any

import numpy as np

from .._solver.batch import Array


def columns_of(X: Any) -> list[Array]:
    if hasattr(X, "columns"):
        return [np.asarray(X[name]) for name in X.columns]
    table = np.asarray(X, dtype=None if hasattr(X, "dtype") else object)
    if table.ndim != 2:
        raise ValueError(f"X must be a 2D table of rows and columns; got shape {table.shape}.")
    return list(table.T)


def find_levels(X: Any, by: Any) -> tuple[int, Array]:
    """The column's position, and its labels in sorted order."""
    columns, names = columns_of(X), list(getattr(X, "columns", ()))
    if isinstance(by, str) and by in names:
        position = names.index(by)
    elif (
        isinstance(by, Integral)
        and not isinstance(by, bool)
        and -len(columns) <= int(by) < len(columns)
    ):
        position = int(by) % len(columns)
    else:
        known = f"its columns are {names}" if names else f"it has {len(columns)} unnamed columns"
        raise ValueError(f"by={by!r} is not a column of X: {known}.")
    if len(columns) == 1:
        raise ValueError(f"by={by!r} is the only column of X, which leaves func no input.")
    labels = set(columns[position].tolist())
    if any(label is None or str(label) in ("nan", "<NA>", "NaT") for label in labels):
        raise ValueError(f"The column by={by!r} has missing values. Give every row a level.")
    return position, np.array(sorted(labels, key=label_order), dtype=object)


def label_order(label: Any) -> tuple[bool, Any]:
    """Numbers sort before strings."""
    return isinstance(label, str), label


def with_codes(X: Any, position: int, levels: Array) -> Array:
    columns, codes = columns_of(X), {label: code for code, label in enumerate(levels)}
    labels = columns[position].tolist()
    if unseen := set(labels) - set(codes):
        raise ValueError(
            f"The level {unseen.pop()!r} was not seen in fit, so it has no parameters. The levels "
            f"are {levels.tolist()}."
        )
    columns[position] = np.array([codes[label] for label in labels])
    return np.column_stack([np.asarray(column, dtype=float) for column in columns])
