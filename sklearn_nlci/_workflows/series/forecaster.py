"""Forecasts several steps ahead, by simulating paths."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils.validation import check_is_fitted

from ..._estimators import validation as check
from ..._estimators.reporting import reported
from ..._estimators.validation import RandomState
from ..._inference.paths import step_from_fit, step_from_replicates
from ..._inference.replicates import Stream
from ..._saving.saved import Saved
from ..._solver.batch import Array
from ..wrappers import Unwrapped, unwrap
from .times import index_step
from .windows import check_values, make_windows

N_PATHS = 4000


class Forecaster(Saved, MetaEstimatorMixin, BaseEstimator):
    """Forecast a series from its own last values, with intervals.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, bare or wrapped. A clone is fitted to predict
        one step ahead. Its ``random_state``, ``n_jobs`` and ``verbose`` apply here too.
    n_lags : int
        How many past values it sees, oldest first.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.
    last_window_ : ndarray of shape (n_lags,)
        The values from which forecasts start.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_nlci import LogisticSumRegressor
    >>> from sklearn_nlci.timeseries import Forecaster
    >>> series = np.sin(np.arange(100)) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> forecaster = Forecaster(LogisticSumRegressor(random_state=0), n_lags=3).fit(series)
    >>> forecaster.predict_interval(5, confidence_level=0.9).shape
    (5, 2)
    """

    _public_module = "sklearn_nlci.timeseries"

    def __init__(self, estimator: Any, n_lags: int) -> None:
        self.estimator = estimator
        self.n_lags = n_lags

    def fit(self, series: ArrayLike, y: None = None) -> Self:
        """Fit the estimator to the series' windows.

        Parameters
        ----------
        series : array-like of shape (n_times,)
            Evenly spaced values, oldest first. A pandas index is checked for gaps, and
            continued in the forecasts.
        y : None
            Not used.

        Returns
        -------
        self : object
            The fitted forecaster.
        """
        check.check_unused("to a forecaster, which takes its targets from the series", y=y)
        X, targets = make_windows(series, self.n_lags)
        if len(X) < 3:
            raise ValueError(
                f"The series is too short: n_lags={self.n_lags} needs at least "
                f"{self.n_lags + 3} values."
            )
        fitted = clone(self.estimator).fit(X, targets)
        unwrap(fitted)  # refuses an estimator that has no intervals
        self.estimator_ = fitted
        self.last_window_ = check_values(series)[-self.n_lags :].copy()
        clock = index_step(series)
        self._clock = None if clock is None else (clock[0][-1:], clock[1])
        self._name = getattr(series, "name", None)
        return self

    def predict(self, steps: int) -> Any:
        """Forecast the mean of each of the next values.

        It is the mean over simulated paths, since iterating a nonlinear prediction is
        biased beyond the first step.

        Parameters
        ----------
        steps : int
            How far ahead.

        Returns
        -------
        forecast : ndarray or Series of shape (steps,)
            A Series if the forecaster was fitted to one with an index of times.
        """
        fitted = self._unwrapped(steps)
        fit = fitted.analysis.fit_with_noise()
        rng, means = np.random.default_rng(fit.recipe.seed), []

        def advance(rows: Array) -> Array:
            mean, observed = step_from_fit(fit, rows, rng)
            # The mean given the past is less noisy, but a transform does not preserve it.
            means.append(
                fitted.outer_values(observed if fitted.target_transformers else mean).mean()
            )
            return observed

        for _ in self._paths(fitted, advance, N_PATHS, steps):
            pass
        return self._labelled(np.array(means))

    def predict_interval(
        self,
        steps: int,
        *,
        confidence_level: float = 0.95,
        n_resamples: int = 499,
        resampling: str | None = None,
        random_state: RandomState = None,
    ) -> Any:
        """Give limits for each of the next values, for both noise and uncertain weights.

        Parameters
        ----------
        steps : int
            How far ahead.
        confidence_level : float, default=0.95
            The coverage wanted at each step.
        n_resamples : int, default=499
            How many bootstrap refits share the simulated paths.
        resampling : {"residuals", "pairs", "wild", "blocks"}, default=None
            As in `~sklearn_nlci.LogisticSumRegressor.predict_interval`.
        random_state : int, RandomState or Generator, default=None
            By default a seed fixed by `fit`.

        Returns
        -------
        limits : ndarray or DataFrame of shape (steps, 2)
            Lower and upper limits. A DataFrame if `predict` gives a Series.
        """
        fitted = self._unwrapped(steps)
        tail = (1 - check.check_level(confidence_level)) / 2
        n_resamples = check.check_resamples(n_resamples, tail)
        replicates = fitted.analysis.resample(n_resamples, resampling, random_state)
        rng = replicates.rng(Stream.PATHS)
        paths = self._paths(
            fitted,
            lambda rows: step_from_replicates(replicates, rows, rng),
            n_resamples * -(-N_PATHS // n_resamples),
            steps,
        )
        limits = np.array([np.quantile(step, [tail, 1 - tail], method="weibull") for step in paths])
        if replicates.spoiled(tail):
            limits[...] = np.nan
        return self._labelled(reported(limits, replicates))

    def _unwrapped(self, steps: int) -> Unwrapped:
        check_is_fitted(self)
        check.check_count("steps", steps)
        return unwrap(self.estimator_)

    def _paths(
        self, fitted: Unwrapped, advance: Callable[[Array], Array], n_paths: int, steps: int
    ) -> Iterator[Array]:
        """Each step's values along all paths. Every path starts from the real last lags."""
        windows = np.tile(self.last_window_, (n_paths, 1))
        for step in range(steps):
            values = fitted.outer_values(advance(fitted.checked_rows(windows)))
            if not np.isfinite(values).all():
                raise ValueError(
                    f"Some simulated paths blow up, or leave the model's domain, at step "
                    f"{step + 1}. Forecast fewer steps, or use a bounded model such as a network."
                )
            windows = np.hstack([windows[:, 1:], values])
            yield values[:, 0]

    def _labelled(self, values: Array) -> Any:
        if self._clock is None:
            return values
        import pandas as pd

        last, step = self._clock
        index = pd.Index([last[0] + step * k for k in range(1, len(values) + 1)], name=last.name)
        if values.ndim == 1:
            return pd.Series(values, index=index, name=self._name)
        return pd.DataFrame(values, index=index, columns=["lower", "upper"])
