"""Forecasts several steps ahead, by simulating paths."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils.validation import check_is_fitted

from ..._estimators import validation as check
from ..._estimators.reporting import reported
from ..._estimators.validation import RandomState
from ..._inference.differencing import Differences
from ..._inference.series import SeriesModel
from ..._saving.saved import Saved
from ..._solver.batch import Array
from ..wrappers import Unwrapped, unwrap
from . import contest
from .exog import check_exog, check_future_exog, column_names, warn_of_unknown_effects
from .seasons import FEWEST_CYCLES, find_season
from .simulation import N_PATHS, PATHS_IN_A_TAIL, estimator_means, simulate_paths, winsorised_means
from .times import index_step
from .windows import check_lags, check_values

# Extreme limits get more paths, up to this many.
MAX_PATHS = 1_000_000
# The estimator needs so many rows, beyond those that the lags and the differences use up.
FEWEST_ROWS = 3
# Each regressor needs so many more. With fewer, some candidate fits the noise by chance.
ROWS_PER_REGRESSOR = 3


class Forecaster(Saved, MetaEstimatorMixin, BaseEstimator):
    """Forecast a series that may trend, wander and have seasons, with intervals.

    The forecasts summarise simulated paths. Some follow the estimator. The others follow linear
    autoregressions, under the logarithms and differences that the series leaves in doubt. Each
    model leads as many paths as the evidence for it warrants.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, bare or wrapped. A clone is fitted to predict
        one step ahead. Its ``random_state``, ``n_jobs`` and ``verbose`` apply here too.
    n_lags : int or sequence of int
        How many past values it sees, or which: ``[1, 2, 12]``. They come oldest first.
    season : "auto", int or None, default="auto"
        How many steps a season has, or None for no season. ``"auto"`` reads it from an index of
        dates, and otherwise looks for 4, 7, 12 or 24 in the values.
    difference : "auto", 0, 1 or 2, default="auto"
        ``"auto"`` weighs logarithms, differences and seasonal differences. With a number, the
        estimator alone forecasts, from exactly that many differences, and from a seasonal one if
        ``season`` is a number too.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone. With ``difference="auto"``, a network may have been fitted to logarithms
        or differences; a curve, or an estimator with transforms of its own, never is.
    transforms_ : tuple of str
        What was done to the series for it: ``"log"``, and which of its ``"level"``, ``"slope"``
        and ``"season"`` were taken out.
    estimator_share_ : float
        The share of the paths that follow it.
    season_ : int or None
        The season that was allowed for.
    last_window_ : ndarray of shape (longest lag,)
        The series' last values.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_nlci import LogisticSumRegressor
    >>> from sklearn_nlci.timeseries import Forecaster
    >>> series = np.random.default_rng(0).normal(0.5, 1, 100).cumsum()
    >>> forecaster = Forecaster(LogisticSumRegressor(random_state=0), n_lags=3).fit(series)
    >>> forecaster.predict_interval(5, confidence_level=0.9).shape
    (5, 2)
    """

    _public_module = "sklearn_nlci.timeseries"

    def __init__(
        self,
        estimator: Any,
        n_lags: int | Sequence[int],
        *,
        season: int | str | None = "auto",
        difference: int | str = "auto",
    ) -> None:
        self.estimator = estimator
        self.n_lags = n_lags
        self.season = season
        self.difference = difference

    def fit(self, series: ArrayLike, exog: ArrayLike | None = None) -> Self:
        """Fit the estimator to the series' past, and weigh it against the linear models.

        Parameters
        ----------
        series : array-like of shape (n_times,)
            Evenly spaced values, oldest first. A pandas index is checked for gaps, and
            continued in the forecasts.
        exog : array-like of shape (n_times,) or (n_times, n_regressors), default=None
            Outside regressors. Each row acts on the value at its own time, and follows the lags
            in the estimator's X. A pandas index must be that of the series.

        Returns
        -------
        self : object
            The fitted forecaster.
        """
        values, clock, lags = (
            check_values(series).copy(),
            index_step(series),
            check_lags(self.n_lags),
        )
        index = series.index if hasattr(series, "iloc") else None  # type: ignore[union-attr]
        table = check_exog(exog, len(values), "value of the series", index)
        season, differences = self._stated_season(), self._stated_differences()
        needed = lags[-1] + FEWEST_ROWS + (differences.order if differences else 0)
        needed += ROWS_PER_REGRESSOR * table.shape[1]
        if len(values) < (needed := max(needed, FEWEST_CYCLES * season)):
            columns = f", with {table.shape[1]} columns of exog," if table.size else ""
            raise ValueError(
                f"The series is too short: it has {len(values)} values, and n_lags={self.n_lags}, "
                f"season={self.season!r} and difference={self.difference!r}{columns} need at "
                f"least {needed}."
            )
        if differences is None:
            if self.season == "auto":
                season = find_season(values, clock and clock[0])
            fitted, model = contest.fit_with_rivals(self.estimator, values, table, lags, season)
        else:
            fitted = contest.fit_to(self.estimator, differences, values, table, lags)
            as_changes = not contest.is_unit_free(self.estimator)
            model = SeriesModel(values, table, lags, differences, exog_changes=as_changes)
        self.estimator_, self._series = fitted, model
        self.season_ = season if season > 1 else None
        self.last_window_ = values[-lags[-1] :].copy()
        self._clock = None if clock is None else (clock[0][-1:], clock[1])
        self._name, self._exog_names = getattr(series, "name", None), column_names(exog)
        return self

    @property
    def transforms_(self) -> tuple[str, ...]:
        return self._series.differences.names

    @property
    def estimator_share_(self) -> float:
        return self._series.share

    def predict(self, steps: int, exog: ArrayLike | None = None) -> Any:
        """Forecast the mean of each of the next values.

        It is the mean over simulated paths, since iterating a nonlinear prediction is
        biased beyond the first step. So that no few paths decide it, the outer 0.5% on each
        side are drawn in, where they lie beyond all past values.

        Parameters
        ----------
        steps : int
            How far ahead.
        exog : array-like of shape (steps,) or (steps, n_regressors), default=None
            The regressors at each step, if `fit` had any.

        Returns
        -------
        forecast : ndarray or Series of shape (steps,)
            A Series if the forecaster was fitted to one with an index of times.
        """
        table = self._whole_exog(steps, exog)
        if self._series.rivals is None:
            means = estimator_means(*self._parts, table)
        else:
            paths, replicates = simulate_paths(*self._parts, table, N_PATHS)
            means = reported(winsorised_means(paths, self._series.values), replicates)
        if self._clock is None:
            return means
        import pandas as pd

        return pd.Series(means, index=self._future_index(steps), name=self._name)

    def predict_interval(
        self,
        steps: int,
        exog: ArrayLike | None = None,
        *,
        confidence_level: float = 0.95,
        n_resamples: int | None = None,
        resampling: str | None = None,
        random_state: RandomState = None,
    ) -> Any:
        """Give limits for each of the next values: the quantiles of `sample_paths`.

        Parameters
        ----------
        steps : int
            How far ahead.
        exog : array-like of shape (steps,) or (steps, n_regressors), default=None
            The regressors at each step, if `fit` had any. They are taken as certain.
        confidence_level : float, default=0.95
            The coverage wanted at each step.
        n_resamples, resampling, random_state
            As in `sample_paths`.

        Returns
        -------
        limits : ndarray or DataFrame of shape (steps, 2)
            Lower and upper limits. A DataFrame if `predict` gives a Series.
        """
        table, tail = self._whole_exog(steps, exog), (1 - check.check_level(confidence_level)) / 2
        if n_resamples is not None:
            check.check_resamples(n_resamples, tail)
        if (n_paths := max(N_PATHS, round(PATHS_IN_A_TAIL / tail))) > MAX_PATHS:
            raise ValueError(
                f"confidence_level={confidence_level} would need {n_paths:,} paths, and the limit "
                f"is {MAX_PATHS:,}. Use a lower level."
            )
        paths, replicates = simulate_paths(
            *self._parts, table, n_paths, n_resamples, resampling, random_state
        )
        limits = np.quantile(paths, [tail, 1 - tail], axis=1, method="weibull").T
        if replicates is not None and replicates.spoiled(tail / self._series.share):
            limits[...] = np.nan
        limits = reported(limits, replicates)
        if self._clock is None:
            return limits
        import pandas as pd

        return pd.DataFrame(limits, index=self._future_index(steps), columns=["lower", "upper"])

    def sample_paths(
        self,
        steps: int,
        exog: ArrayLike | None = None,
        *,
        n_paths: int = N_PATHS,
        n_resamples: int | None = None,
        resampling: str | None = None,
        random_state: RandomState = None,
    ) -> Any:
        """Simulate whole futures, for questions about totals, peaks or first crossings.

        Each path has its own model, its own parameters and its own noise.

        Parameters
        ----------
        steps : int
            How far ahead. The first steps of the paths do not depend on it.
        exog : array-like of shape (steps,) or (steps, n_regressors), default=None
            The regressors at each step, if `fit` had any.
        n_paths : int, default=4000
            How many paths.
        n_resamples : int, default=None
            How many bootstrap refits share the estimator's paths; by default 499. A network under
            weight decay draws from its posterior instead, unless this or ``resampling`` is given.
        resampling : {"residuals", "pairs", "wild", "blocks", "parametric"}, default=None
            As in `~sklearn_nlci.LogisticSumRegressor.predict_interval`.
        random_state : int, RandomState or Generator, default=None
            By default a seed fixed by `fit`.

        Returns
        -------
        paths : ndarray or DataFrame of shape (n_paths, steps)
            In random order. A DataFrame, with a column for each time, if `predict` gives a Series.
        """
        table, n_paths = self._whole_exog(steps, exog), check.check_count("n_paths", n_paths)
        if n_resamples is not None:
            check.check_count("n_resamples", n_resamples, 2)
        # A handful of paths must still be a fair sample of the models and of the noise.
        count = max(n_paths, N_PATHS)
        paths, replicates = simulate_paths(
            *self._parts, table, count, n_resamples, resampling, random_state
        )
        paths = reported(paths.T[:n_paths], replicates)
        if self._clock is None:
            return paths
        import pandas as pd

        return pd.DataFrame(paths, columns=self._future_index(steps))

    @property
    def _parts(self) -> tuple[Unwrapped, SeriesModel]:
        return unwrap(self.estimator_), self._series

    def _stated_season(self) -> int:
        if self.season is None or (isinstance(self.season, str) and self.season == "auto"):
            return 1
        return check.check_count("season", self.season, alternative="'auto', None or ")

    def _stated_differences(self) -> Differences | None:
        if isinstance(self.difference, str) and self.difference == "auto":
            return None
        season = self._stated_season()
        if self.difference not in (0, 1, 2)[: 3 - (season > 1)]:
            raise ValueError(
                f"difference must be 'auto', 0, 1 or, without a season, 2; got {self.difference!r}."
            )
        return Differences.plain(int(self.difference), season)

    def _whole_exog(self, steps: int, exog: Any) -> Array:
        """A row of regressors for each past value and then each step. It may have no columns."""
        check_is_fitted(self)
        steps, past = check.check_count("steps", steps), self._series.exog
        index = None if exog is None or self._clock is None else self._future_index(steps)
        future = check_future_exog(exog, steps, index, past.shape[1], self._exog_names)
        warn_of_unknown_effects(past, future, self._exog_names)
        return np.vstack([past, future])

    def _future_index(self, steps: int) -> Any:
        import pandas as pd

        last, step = self._clock  # type: ignore[misc]
        return pd.Index([last[0] + step * k for k in range(1, steps + 1)], name=last.name)
