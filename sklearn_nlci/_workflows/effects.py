"""Intervals for functions of the mean response, slopes and average effects, through wrappers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._estimators import validation as check
from .._estimators.functions import FunctionResult, Options, function_limits, sum_limits
from .._models.calls import Function
from .._solver.batch import Array
from .feature import Feature
from .stencil import slope_stencil
from .wrappers import Unwrapped, unwrap

# An automatic grid leaves out the tails, where few rows support the average.
GRID_QUANTILES = 0.05, 0.95


class PartialDependenceResult(NamedTuple):
    """The values of a feature, and the average response at each, with its limits."""

    grid: Array
    estimate: Array
    lower: Array
    upper: Array


def function_interval(
    estimator: Any,
    func: Function,
    X: ArrayLike | None = None,
    method: str = "delta",
    **options: Any,
) -> FunctionResult:
    """Give limits for any function of a wrapped estimator's mean response, or of its parameters.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, fitted; bare or wrapped as for `predict_interval`.
    func : callable
        With X, it takes an array like ``estimator.predict(X)``, in the units of y. Without, it
        takes the innermost estimator's parameters by name.
    X : array-like of shape (n_samples, n_features), default=None
        Rows, as the outermost wrapper takes them.
    method : str, default="delta"
        As in `CurveRegressor.function_interval`.
    **options
        The other arguments of that method.

    Returns
    -------
    result : FunctionResult
        ``estimate``, ``lower`` and ``upper``, each of the shape that ``func`` returns.
    """
    fitted = unwrap(estimator)
    rows = None if X is None else fitted.checked_rows(X)
    return function_limits(fitted.analysis, func, rows, fitted.link, Options.of(method, options))


def slope_interval(
    estimator: Any, X: ArrayLike, feature: int | str = 0, method: str = "delta", **options: Any
) -> FunctionResult:
    """Give limits for the slope of the mean response along one feature, at each row.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, fitted; bare or wrapped.
    X : array-like of shape (n_samples, n_features)
        Rows, as the outermost wrapper takes them.
    feature : int or str, default=0
        The position or name of a numerical feature.
    method : str, default="delta"
        As in `CurveRegressor.function_interval`.
    **options
        The other arguments of that method.

    Returns
    -------
    result : FunctionResult
        ``estimate``, ``lower`` and ``upper``, each of the shape of ``predict(X)``, in units of y
        for each unit of the feature.
    """
    fitted, request = unwrap(estimator), Options.of(method, options)
    fitted.checked_rows(X)
    rows, weights = slope_stencil(fitted, Feature(X, feature))
    return sum_limits(fitted.analysis, rows, weights, fitted.link, request)


def partial_dependence_interval(
    estimator: Any,
    X: ArrayLike,
    feature: int | str,
    method: str = "delta",
    *,
    grid: ArrayLike | None = None,
    grid_resolution: int | None = None,
    **options: Any,
) -> PartialDependenceResult:
    """Give limits for the average response of some rows, as one feature is set to each value.

    The rows are taken as fixed: the limits hold the doubt about the fit, and not that of having
    drawn these rows from a population.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, fitted; bare or wrapped.
    X : array-like of shape (n_samples, n_features)
        The rows to average over. The time is in proportion to their number.
    feature : int or str
        The position or name of the feature.
    method : str, default="delta"
        As in `CurveRegressor.function_interval`.
    grid : array-like of shape (n_points,), default=None
        The feature's values. By default, its distinct values in X if it is categorical or has
        few, and otherwise even steps from its 5th percentile to its 95th.
    grid_resolution : int, default=None
        The most points of a default grid: 30 unless given.
    **options
        The other arguments of `CurveRegressor.function_interval`.

    Returns
    -------
    result : PartialDependenceResult
        ``grid``, and at each of its points ``estimate``, ``lower`` and ``upper``. With several
        outputs those three have a column for each.
    """
    fitted, along, request = unwrap(estimator), Feature(X, feature), Options.of(method, options)
    n_rows = len(fitted.checked_rows(X))
    if grid is None:
        n_points = 30 if grid_resolution is None else grid_resolution
        points = _default_grid(along, check.check_count("grid_resolution", n_points, 2), fitted)
    else:
        check.check_unused("when grid is given", grid_resolution=grid_resolution)
        if np.ndim(points := grid) != 1 or not np.size(grid):
            raise ValueError(f"grid must be a list of the feature's values; got {grid!r}.")
    rows = fitted.checked_rows(along.every_row_at(points)).reshape(np.size(points), n_rows, -1)
    # Rows that differ only in this feature have become copies.
    _, first, counts = np.unique(rows, axis=1, return_index=True, return_counts=True)
    weights = np.tile(counts / n_rows, (len(rows), 1))
    result = sum_limits(fitted.analysis, rows[:, first], weights, fitted.link, request)
    return PartialDependenceResult(np.asarray(points), *result)


def _default_grid(along: Feature, n_points: int, fitted: Unwrapped) -> Any:
    numbers = along.numbers[np.isfinite(along.numbers)]
    if along.is_categorical(fitted):
        return along.levels()[0]
    if len(distinct := np.unique(numbers)) <= n_points:
        return distinct
    low, high = np.quantile(numbers, GRID_QUANTILES)
    if low == high:
        low, high = distinct[[0, -1]]
    return np.linspace(low, high, n_points)
