"""Turn a series into rows of lags, and check that it has no gaps."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from ..._estimators.validation import check_count
from ..._solver.batch import Array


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
    values = check_series(series)
    length = check_count("n_lags", n_lags) + check_count("horizon", horizon)
    if len(values) < length:
        raise ValueError(
            f"The series is too short: it has {len(values)} values, and one window with "
            f"n_lags={n_lags} and horizon={horizon} needs {length}."
        )
    windows = sliding_window_view(values, length)
    targets = windows[:, n_lags] if horizon == 1 else windows[:, n_lags:]
    return windows[:, :n_lags].copy(), targets.copy()


def check_series(series: ArrayLike) -> Array:
    values = check_array(series, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"The series must be one column of values; got shape {values.shape}.")
    if len(missing := np.flatnonzero(~np.isfinite(values))):
        raise ValueError(
            f"The series has {len(missing)} NaN or infinite values, the first at position "
            f"{missing[0]}. Fill them in, or use a stretch that has none."
        )
    index_step(series)
    return values.ravel()


def index_step(series: Any) -> tuple[Any, Any] | None:
    """A pandas series' index as times, and the step between them, if it has such."""
    if not hasattr(series, "iloc") or len(series) < 3:
        return None
    import pandas as pd

    index = series.index
    if index.inferred_type in ("date", "datetime", "string"):
        index = pd.to_datetime(index, format="ISO8601", errors="coerce")
        if index.isna().all():
            return None
    if isinstance(index, pd.DatetimeIndex):
        frequency = index.freq or pd.DatetimeIndex(index, freq="infer").freq
        # Months that are stamped in their middle have no frequency of their own.
        step = frequency or pd.DateOffset(months=max(round((index[1] - index[0]).days / 30.4), 1))
        even = frequency is not None or (index[:-1] + step == index[1:]).all()
    elif isinstance(index, pd.PeriodIndex):
        steps = np.diff(index.asi8)
        step, even = int(steps[0]) // index.freq.n, np.ptp(steps) == 0
    elif index.dtype.kind in "iufm":
        steps = np.diff(index.to_numpy())
        step, even = steps[0], np.allclose(steps / steps.max(), 1, atol=1e-3)
    else:
        return None
    if not (even and index.is_monotonic_increasing and index.is_unique):
        widest = np.argmax(np.diff(getattr(index, "asi8", index)))
        raise ValueError(
            "The series' index has a gap, or is not in even, rising steps; its longest step "
            f"is from {index[widest]} to {index[widest + 1]}. Sort it and fill the gap or, "
            "if its rows are consecutive after all, pass series.to_numpy()."
        )
    return index, step
