"""Reach an estimator's intervals through scikit-learn's wrappers."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._estimators.analysis import Analysis
from .._estimators.base import IntervalRegressor, analysis_of
from .._estimators.distribution import PredictiveDistribution
from .._models.calls import trials
from .._models.derived import InverseTransform
from .._solver.batch import Array
from .selectors import allowing_for_selection
from .supervision import is_supervised
from .target_transforms import MonotoneInverse, inverse_limits, inverse_values


def predict_interval(estimator: Any, X: ArrayLike, method: str = "delta", **options: Any) -> Array:
    """Give intervals from an estimator inside pipelines, searches and target transforms.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, fitted. It may be inside any nesting of
        ``Pipeline``, search estimators, ``TransformedTargetRegressor`` and
        ``FrozenEstimator``.
    X : array-like of shape (n_samples, n_features)
        Query rows, as the outermost wrapper takes them.
    method : str, default="delta"
        As in `LogisticSumRegressor.predict_interval`. ``"conformal"`` is refused after
        preprocessing that learned from y, which its folds cannot refit.
    **options
        The other arguments of that method.

    Returns
    -------
    limits : ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
        Lower and upper limits, in the units of y.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_nlci import LogisticSumRegressor, predict_interval
    >>> from sklearn_nlci.datasets import load_bean_root
    >>> model = LogisticSumRegressor(1, alpha=0, fit_intercept=False)
    >>> pipeline = make_pipeline(StandardScaler(), model).fit(*load_bean_root())
    >>> predict_interval(pipeline, [[7.5]]).round(2)
    array([[13.57, 15.26]])
    """
    parts = unwrap(estimator)
    parts.check_method(method, X)
    return parts.outer_limits(parts.core.predict_interval(parts.inner_rows(X), method, **options))


def predict_distribution(
    estimator: Any, X: ArrayLike, kind: str = "prediction", sigma: ArrayLike | None = None
) -> PredictiveDistribution:
    """Give the whole distribution from an estimator inside pipelines, searches and transforms.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, fitted; bare or wrapped as for `predict_interval`.
    X : array-like of shape (n_samples, n_features)
        Query rows, as the outermost wrapper takes them.
    kind : {"prediction", "confidence"}, default="prediction"
        The distribution of new observations, or of the mean response.
    sigma : float or array-like of shape (n_samples,), default=None
        As in `LogisticSumRegressor.predict_interval`.

    Returns
    -------
    distribution : PredictiveDistribution
        In the units of y. Its quantiles are the ``"delta"`` limits.
    """
    parts = unwrap(estimator)
    analysis, outer = parts.analysis, None
    if parts.link is not None:
        outer = MonotoneInverse.around(parts.link, analysis.fit.sample.Y)
    return PredictiveDistribution(analysis, parts.checked_rows(X), kind, sigma, outer)


@dataclass(frozen=True)
class Unwrapped:
    """A fitted estimator, and what its wrappers do to X and y, outermost first.

    A transformer may work in place, so it is only ever handed a copy.
    """

    core: IntervalRegressor
    row_transformers: list[Any]
    target_transformers: list[Any]

    @property
    def analysis(self) -> Analysis:
        return analysis_of(self.core)

    @property
    def link(self) -> InverseTransform | None:
        """`outer_values`, if it does anything, for values that may be out of its range."""
        return self._tried_values if self.target_transformers else None

    def inner_rows(self, X: Any) -> Any:
        for transformer in self.row_transformers:
            X = transformer.transform(deepcopy(X))
        return X

    def check_method(self, method: str, X: Any) -> None:
        if method == "conformal":
            self.check_unsupervised(
                X, "method='conformal' would give intervals that are too narrow"
            )

    def check_unsupervised(self, X: Any, consequence: str) -> None:
        """Refuse preprocessing that has seen the responses of rows that are to be held out."""
        for transformer in self.row_transformers:
            if is_supervised(transformer, X):
                raise ValueError(
                    f"The pipeline's {type(transformer).__name__} learned from y on every "
                    f"training row, so {consequence}. Fit that step on separate rows and wrap "
                    "it in FrozenEstimator, or use a step that ignores y."
                )
            X = transformer.transform(deepcopy(X))

    def predict(self, X: Any) -> Array:
        """``(n, n_outputs)`` predictions, in the units of y."""
        values = np.asarray(self.core.predict(self.inner_rows(X)))
        return self.outer_values(values.reshape(len(values), -1))

    def checked_rows(self, X: Any) -> Array:
        return self.analysis.rows(self.inner_rows(X))

    def inner_values(self, values: Array) -> Array:
        for transformer in self.target_transformers:
            values = np.asarray(transformer.transform(values.copy())).reshape(values.shape)
        return values

    def outer_values(self, values: Array) -> Array:
        """``(n, n_outputs)`` responses of the core, in the units of y."""
        for transformer in reversed(self.target_transformers):
            values = inverse_values(transformer, values)
        return values

    def outer_limits(self, limits: Array) -> Array:
        table = limits.reshape(len(limits), -1, 2)
        for transformer in reversed(self.target_transformers):
            table = inverse_limits(transformer, table)
        return table.reshape(limits.shape)

    def _tried_values(self, values: Array) -> Array:
        defined = np.isfinite(values).all(axis=1)
        result = np.full(values.shape, np.nan)
        if defined.any():
            with trials():
                result[defined] = self.outer_values(values[defined])
        return result


def unwrap(estimator: Any) -> Unwrapped:
    rows, targets = [], []
    while not isinstance(estimator, IntervalRegressor):
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, Pipeline):
            *steps, estimator = (step for _, step in estimator.steps)
            rows += [step for step in steps if step not in (None, "passthrough")]
        elif isinstance(estimator, TransformedTargetRegressor):
            check_is_fitted(estimator)
            targets.append(estimator.transformer_)
            estimator = estimator.regressor_
        elif is_search(estimator):
            if not estimator.refit:
                raise ValueError(
                    "This search has refit=False, so it holds no fitted estimator to give "
                    "intervals. Use refit=True."
                )
            check_is_fitted(estimator)
            if np.isnan(getattr(estimator, "best_score_", 0.0)):
                raise ValueError(
                    "This search could not score any candidate, so its best estimator is merely "
                    "the first. Fit it with error_score='raise' to see the cause."
                )
            estimator = estimator.best_estimator_
        else:
            raise ValueError(
                f"{type(estimator).__name__} has no intervals. Use LogisticSumRegressor, "
                "NetworkRegressor or CurveRegressor: bare, or inside a Pipeline, a search, "
                "a TransformedTargetRegressor or a FrozenEstimator."
            )
    check_is_fitted(estimator)
    return Unwrapped(allowing_for_selection(estimator, rows), rows, targets)


def is_search(estimator: Any) -> bool:
    # scikit-learn's base class for searches is private, and other packages have their own.
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")
