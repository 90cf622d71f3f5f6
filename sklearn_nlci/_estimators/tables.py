"""Turn the user's X into dense rows of floats, refusing what has no such meaning."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_X_y, get_tags
from sklearn.utils.validation import validate_data

from .._solver.batch import Array
from .levels import columns_of, find_levels, with_codes
from .validation import is_plain, masked_as_nan

# How NumPy, pandas and polars begin the names of their types for times.
TEMPORAL = ("date", "time", "duration", "period")
# No model here can use more inputs, and a wider sparse table could fill the memory.
MAX_SPARSE_FEATURES = 5_000


def checked_rows(estimator: BaseEstimator, X: Any) -> Array:
    X, column = _dense_numbers(X), getattr(estimator, "by_in_", None)
    if column is None:
        unnamed = not hasattr(estimator, "feature_names_in_")
        if unnamed and is_plain(X, 2) and X.shape[1] == getattr(estimator, "n_features_in_", None):
            return X
        return validate_data(estimator, X, dtype=np.float64, reset=False)
    columns_of(X)  # refuses what is no table
    validate_data(estimator, X, reset=False, skip_check_array=True)
    return check_array(with_codes(X, column, estimator.levels_in_), input_name="X")


def checked_training_data(estimator: BaseEstimator, X: Any, y: Any) -> tuple[Array, Array]:
    """It records the features on the estimator."""
    _refuse_times("y", y := masked_as_nan(y))
    if hasattr(estimator, "by"):
        estimator.by_in_, estimator.levels_in_ = None, None
        if estimator.by is not None:
            estimator.by_in_, estimator.levels_in_ = find_levels(
                X := _dense_numbers(X), estimator.by
            )
            validate_data(estimator, X, y, skip_check_array=True)
            return check_X_y(checked_rows(estimator, X), y, y_numeric=True)
    if is_plain(X, 2) and is_plain(y, 1) and len(X) == len(y):
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
        return X, y
    multi_output = get_tags(estimator).target_tags.multi_output
    return validate_data(
        estimator, _dense_numbers(X), y, dtype=np.float64, y_numeric=True, multi_output=multi_output
    )


def rows_with_gaps(estimator: BaseEstimator, X: Any, y: Any) -> tuple[Array, Array]:
    """`checked_training_data` for one output, but values may be missing or infinite."""
    _refuse_times("y", y := masked_as_nan(y))
    options = {"dtype": np.float64, "ensure_all_finite": False}
    rows = validate_data(estimator, _dense_numbers(X), **options)
    return rows, check_array(y, ensure_2d=False, input_name="y", **options)


def _dense_numbers(X: Any) -> Any:
    if not issparse(X):
        _refuse_times("X", X)
        return masked_as_nan(X)
    if X.shape[-1] > MAX_SPARSE_FEATURES:
        raise ValueError(
            f"This sparse X has {X.shape[-1]:,} features, and the limit is "
            f"{MAX_SPARSE_FEATURES:,}. Use fewer (for example, after TruncatedSVD)."
        )
    return X.toarray()


def _refuse_times(name: str, table: Any) -> None:
    """As numbers, times depend on their unit, and a missing one is a huge negative."""
    if type(table) is np.ndarray and table.dtype.kind == "f":
        return
    if hasattr(table, "columns") and hasattr(table, "dtypes"):
        types = table.dtypes
    else:
        types = [table.dtype if hasattr(table, "dtype") else np.asarray(table).dtype]
    for dtype in set(types):
        if getattr(dtype, "kind", "M") in "MmO" and str(dtype).lower().startswith(TEMPORAL):
            raise ValueError(
                f"{name} holds dates or times ({dtype}), which have no fixed meaning as numbers. "
                "Convert them first, with one origin and unit for all rows: for example, "
                "(dates - pd.Timestamp('2020-01-01')) / pd.Timedelta(days=1)."
            )
