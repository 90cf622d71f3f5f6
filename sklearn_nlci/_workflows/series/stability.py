"""Test whether a model stayed the same over time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._estimators import validation as check
from ..._estimators.reporting import collecting, reported, warn
from ..._estimators.validation import RandomState
from ..._fitting.record import Fit
from ..._inference.feedback import Lag, find_lags, find_sums
from ..._inference.rolling import rolling_forecasts, stable_series
from ..._inference.stability import score_test
from ..._solver.batch import Array
from ..._solver.threads import numerical_work
from ..refitting import fit_clone
from ..rows import take_rows
from ..table import Tabular
from ..wrappers import Unwrapped, unwrap
from .times import check_time_order
from .windows import check_values

MIN_ROWS = 10
N_DRAWS, N_ROLLING_DRAWS = 999, 199
# A p-value above this raises no alarm, so it does no harm by being too small.
LARGEST_ALARM = 0.1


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
        With a window: the error at each later row, of a new fit to the rows just before, with a
        column for each output if there are several. Where y is several steps ahead of its lags
        in X, a window ends early enough to hold no value later than those lags.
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
        Columns that are earlier values of y, or their running sum, are found, and the p-value
        allows for them. If y's last value is not among them, it allows for correlated errors.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Responses. A change in any output counts.
    window : int, default=None
        By default the test compares the rows before and after each time, which is best
        for a lasting change. With a window it compares each stretch of that many rows
        with the rest, and also fits a new clone to each.
    n_resamples : int, default=None
        By default 999 for the p-value, and 199 for the rolling refits' interval.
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
    responses = check_values(y, one_column=False)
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
    n_draws = check.check_resamples(
        max(N_DRAWS, round(1 / tail)) if n_resamples is None else n_resamples, tail
    )
    seed = check.draw_seed(random_state)
    fitted = unwrap(fit_clone(estimator, X, responses, seed))
    fit, rng = fitted.analysis.fit_with_noise(), np.random.default_rng(seed)
    with numerical_work():
        outputs, lags, gap = _time_structure(fit, responses.reshape(len(responses), -1))
        positions, path, null, doubtful = score_test(fit, outputs, lags, window, n_draws, rng)
    result = StabilityResult(
        statistic=float(path.max()),
        pvalue=float(1 + np.sum(null >= path.max())) / (1 + n_draws),
        location=int(positions[path.argmax()]),
        positions=positions,
        path=path,
        critical_value=float(np.quantile(null, 0.95)),
    )
    if doubtful and result.pvalue <= LARGEST_ALARM:
        warn(
            "Even beside the likeliest change, the errors are more serially correlated than the "
            "test allows for, so the p-value may be too small. Add earlier values of y to X, or "
            "test the differences. Several changes, or a model that fits badly, also cause this.",
            UserWarning,
        )
    if window is None:
        return result
    _check_window(fit, window, gap)
    workers, starts = fitted.analysis.workers, range(len(responses) - window - gap)
    backtest = partial(_backtest_error, estimator, X, responses, window, gap, seed)
    errors, failed = map(np.array, zip(*workers.map(backtest, starts, "rolling fits")))
    n_series = n_resamples or max(N_ROLLING_DRAWS, round(1 / tail))
    batched, batch_failed = _batched_errors(fitted, window, gap, n_series, rng)
    reported(errors, np.r_[failed, batch_failed])
    # Batched refits lean on the whole fit. The real series shows how much that flatters them.
    flattery = np.abs(errors).mean(axis=0) / (np.abs(batched[0]).mean(axis=0) + 1e-300)
    largest = np.abs(batched[1:] * flattery).max(axis=(1, 2))
    lower, upper = np.quantile(largest, [tail, 1 - tail], method="weibull").tolist()
    return replace(
        result,
        rolling_errors=errors.reshape(-1, *responses.shape[1:]),
        rolling_statistic=float(np.abs(errors).max()),
        rolling_interval=(lower, upper),
    )


def _time_structure(fit: Fit, responses: Array) -> tuple[list[int], list[Lag], int]:
    """The outputs to test, the inputs that lag them, and how many rows' outputs are still to
    come when a row's inputs are known.

    An output that is another one some steps ahead holds no new values, and its errors overlap.
    """
    X, Y = fit.sample.X[fit.sample.source_row], fit.sample.Y[fit.sample.source_row]
    outputs, lead = list(range(Y.shape[1])), 0
    for output in reversed(range(Y.shape[1])):
        others = [other for other in outputs if other != output]
        if behind := find_lags(Y[:, others], Y[:, [output]]):
            outputs, lead = others, max(lead, *(lag.steps for lag in behind))
    # The inputs may follow y as it was before its transform, or as it is after.
    scales = (responses[:, outputs], Y[:, outputs])
    found = [lag for find in (find_sums, find_lags) for y in scales for lag in find(X, y)]
    lags = {lag.column: lag._replace(output=outputs[lag.output]) for lag in found}
    horizon = min((lag.steps for lag in lags.values()), default=1)
    return outputs, list(lags.values()), lead + horizon - 1


def _check_window(fit: Fit, window: int, gap: int) -> None:
    if not fit.uncertainty.why_unidentified and window * fit.model.n_outputs <= fit.model.n_params:
        raise ValueError(
            f"window={window} is too short to refit {fit.model.n_params} parameters. Use a "
            "longer one, or a network with weight decay."
        )
    if window + gap >= (n_rows := len(fit.sample.source_row)):
        raise ValueError(
            f"window must be less than {n_rows - gap}, since the outputs look {gap + 1} steps "
            f"ahead; got {window}."
        )


def _backtest_error(
    estimator: Any, X: Any, y: Array, window: int, gap: int, seed: int, start: int
) -> tuple[Array, bool]:
    """The error of a fit that has seen one window and nothing else, and whether it failed."""
    rows, later = np.arange(start, start + window), np.array([start + window + gap])
    with collecting():
        fitted = unwrap(fit_clone(estimator, take_rows(X, rows), y[rows], seed))
        error = y[later] - fitted.predict(take_rows(X, later))
    return error[0], not fitted.analysis.fit.members.converged


def _batched_errors(
    fitted: Unwrapped, window: int, gap: int, n_series: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Errors of quick refits, for the real series and then stable ones, and which refits failed."""
    fit = fitted.analysis.fit
    targets = stable_series(fit, n_series, rng)
    forecasts, failed = rolling_forecasts(fit, window, gap, targets, fitted.analysis.workers)
    actual, predicted = (
        fitted.outer_values(fit.scaling.responses(values.reshape(-1, fit.model.n_outputs)))
        for values in (targets.swapaxes(1, 2)[:, window + gap :], forecasts)
    )
    return (actual - predicted).reshape(forecasts.shape), failed
