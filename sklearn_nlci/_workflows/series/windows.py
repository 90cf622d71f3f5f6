"""Turn a series into rows of lags."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from ..._estimators.validation import check_count, masked_as_nan
from ..._solver.batch import Array
from .times import index_step


def make_windows(series: ArrayLike, n_lags: int, horizon: int = 1) -> tuple[Array, Array]:
    """Cut a series into windows of past values, and the values that follow each.

    Parameters
    ----------
    series : array-like of shape (n_times,)
        Evenly spaced values, oldest first. A pandas index is checked for gaps.
    n_lags : int
        How many values each row of X holds, oldest first.
    horizon : int, default=1
        How many values follow each row. More than one gives y a column for each.

    Returns
    -------
    X : ndarray of shape (n_times - n_lags - horizon + 1, n_lags)
        The windows. Row ``i`` starts at time ``i``.
    y : ndarray of shape (n_windows,) or (n_windows, horizon)
        What follows them. Row ``i`` starts at time ``i + n_lags``.

    Examples
    --------
    >>> from sklearn_nlci.timeseries import make_windows
    >>> make_windows([1, 2, 3, 4], n_lags=2)
    (array([[1., 2.],
           [2., 3.]]), array([3., 4.]))
    """
    values = check_values(series)
    index_step(series)  # refuses a gap
    length = check_count("n_lags", n_lags) + check_count("horizon", horizon)
    if len(values) < length:
        raise ValueError(
            f"The series is too short: it has {len(values)} values, and one window with "
            f"n_lags={n_lags} and horizon={horizon} needs {length}."
        )
    windows = sliding_window_view(values, length)
    targets = windows[:, n_lags] if horizon == 1 else windows[:, n_lags:]
    return windows[:, :n_lags].copy(), targets.copy()


def check_lags(n_lags: Any) -> Array:
    """The lags, rising, from their number or a list of them."""
    if np.ndim(n_lags) == 0:
        return np.arange(1, check_count("n_lags", n_lags, alternative="a list of lags, or ") + 1)
    lags = [check_count("Each lag in n_lags", lag) for lag in n_lags]
    if not lags or len(set(lags)) < len(lags):
        raise ValueError(f"n_lags must list at least one lag, and none twice; got {n_lags!r}.")
    return np.sort(lags)


def check_values(series: ArrayLike, one_column: bool = True) -> Array:
    series = masked_as_nan(series)
    values = check_array(series, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
    flat = values.shape[1:] in ((), (1,))
    if one_column and not flat:
        raise ValueError(f"The series must be one column of values; got shape {values.shape}.")
    if len(missing := np.nonzero(~np.isfinite(values))[0]):
        raise ValueError(
            f"The series has {len(missing)} NaN or infinite values, the first at position "
            f"{missing[0]}. Fill them in, or use a stretch that has none."
        )
    return values.ravel() if flat else values
