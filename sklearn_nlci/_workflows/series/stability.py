"""Test whether a model stayed the same over time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._estimators import validation as check
from ..._estimators.reporting import reported
from ..._estimators.validation import RandomState
from ..._inference.rolling import rolling_forecasts, stable_series
from ..._inference.stability import score_test
from ..._solver.batch import Array
from ..._solver.threads import numerical_work
from ..refitting import fit_clone
from ..table import Tabular
from ..wrappers import Unwrapped, unwrap
from .times import check_time_order
from .windows import check_values

MIN_ROWS = 10


@dataclass(frozen=True, repr=False)
class StabilityResult(Tabular):
    """The outcome of `stability_test`. Its data frame holds the path.

    Attributes
    ----------
    statistic : float
        The path's maximum.
    pvalue : float
        How often a stable model gives one as large.
    location : int
        Where the maximum is: the first row after the change or, with a window, the first
        row of the most unusual window. After `make_windows`, add ``n_lags`` to get a
        position in the series.
    positions, path : ndarray
        The rows that were candidates for ``location``, and the statistic at each.
    critical_value : float
        The statistic at which the p-value is 0.05.
    rolling_errors : ndarray or None
        With a window: the error at each later row, of a refit to the rows just before.
    rolling_statistic : float or None
        The largest of those in absolute value, which Habibi and Habibi propose.
    rolling_interval : tuple of float or None
        Its bootstrap interval: the range in which it falls if the model is stable.
    """

    statistic: float
    pvalue: float
    location: int
    positions: Array
    path: Array
    critical_value: float
    rolling_errors: Array | None = None
    rolling_statistic: float | None = None
    rolling_interval: tuple[float, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        """The path, as columns."""
        return {"position": self.positions, "statistic": self.path}

    def _printed_columns(self) -> dict[str, Any]:
        columns = {
            "statistic": self.statistic,
            "p-value": self.pvalue,
            "location": str(self.location),
        }
        if self.rolling_interval is not None:
            columns["largest rolling error"] = self.rolling_statistic
            columns["if stable"] = "{:.4g} to {:.4g}".format(*self.rolling_interval)
        return {name: [value] for name, value in columns.items()}


def stability_test(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    window: int | None = None,
    n_resamples: int | None = None,
    confidence_level: float | None = None,
    random_state: RandomState = None,
) -> StabilityResult:
    """Test whether one model holds for all the rows, against a change at some time.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, bare or wrapped. A clone is fitted to all rows.
    X : array-like of shape (n_samples, n_features)
        Inputs in time order, such as `make_windows` gives. They need not be evenly spaced.
    y : array-like of shape (n_samples,)
        Responses.
    window : int, default=None
        By default the test compares the rows before and after each time, which is best
        for a lasting change. With a window it compares each stretch of that many rows
        with the rest, and also refits the model to each.
    n_resamples : int, default=None
        By default 1999 for the p-value, and 199 for the rolling refits' interval.
    confidence_level : float, default=None
        For the rolling refits' interval; by default 0.95.
    random_state : int, RandomState or Generator, default=None
        Seeds the resamples, and the fit if it has no seed of its own.

    Returns
    -------
    result : StabilityResult
        The statistic, its p-value, the location of the change and the path.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_nlci import LogisticSumRegressor
    >>> from sklearn_nlci.timeseries import stability_test
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 1))
    >>> y = np.tanh(X[:, 0]) + (np.arange(100) >= 60) + rng.normal(0, 0.2, 100)
    >>> result = stability_test(LogisticSumRegressor(), X, y, random_state=0)
    >>> result.location, result.pvalue < 0.01
    (60, True)
    """
    if np.shape(y)[1:] not in ((), (1,)):
        raise ValueError("stability_test takes one output. Test each column of y in turn.")
    responses = check_values(y)
    check_time_order(X)
    check_time_order(y)
    if len(responses) < MIN_ROWS:
        raise ValueError(
            f"The series is too short: the test needs {MIN_ROWS} rows; got {len(responses)}."
        )
    if window is None:
        check.check_unused("without a window", confidence_level=confidence_level)
    elif check.check_count("window", window, 3) >= len(responses):
        raise ValueError(f"window must be less than the {len(responses)} rows; got {window}.")
    tail = (1 - check.check_level(0.95 if confidence_level is None else confidence_level)) / 2
    n_draws, seed = (check.check_resamples(n_resamples, tail), check.draw_seed(random_state))
    fitted = unwrap(fit_clone(estimator, X, responses, seed))
    fit, rng = fitted.analysis.fit_with_noise(), np.random.default_rng(seed)
    with numerical_work():
        positions, path, null = score_test(fit, window, n_draws, rng)
    result = StabilityResult(
        statistic=float(path.max()),
        pvalue=float(1 + np.sum(null >= path.max())) / (1 + n_draws),
        location=int(positions[path.argmax()]),
        positions=positions,
        path=path,
        critical_value=float(np.quantile(null, 0.95)),
    )
    if window is None:
        return result
    errors = _rolling_errors(fitted, window, n_resamples or max(199, round(1 / tail)), rng)
    largest = np.abs(errors).max(axis=1)
    lower, upper = np.quantile(largest[1:], [tail, 1 - tail], method="weibull").tolist()
    return replace(
        result,
        rolling_errors=errors[0],
        rolling_statistic=float(largest[0]),
        rolling_interval=(lower, upper),
    )


def _rolling_errors(
    fitted: Unwrapped, window: int, n_resamples: int, rng: np.random.Generator
) -> Array:
    """Errors of the rolling refits: for the real series, then for stable ones like it."""
    fit = fitted.analysis.fit
    if not fit.uncertainty.why_unidentified and window <= fit.model.n_params:
        raise ValueError(
            f"window={window} is too short to refit {fit.model.n_params} parameters. Use a "
            "longer one, or a network with weight decay."
        )
    targets = stable_series(fit, n_resamples, rng)
    forecasts, failed = rolling_forecasts(fit, window, targets, fitted.analysis.workers)
    reported(forecasts, failed)
    actual, predicted = (
        fitted.outer_values(fit.scaling.responses(values.reshape(-1, 1)))
        for values in (targets[:, window:], forecasts)
    )
    return (actual - predicted).reshape(forecasts.shape)
