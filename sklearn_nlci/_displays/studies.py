"""Displays of a coverage study and of a stability test."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._solver.batch import Array
from .._workflows.coverage import CoverageResult, simulate_coverage
from .._workflows.series.stability import StabilityResult, stability_test
from .axes import axes_or_new

N_TEXT_TICKS = 5


class CoverageDisplay:
    """Each method's coverage at each point, against the range due to chance.

    Parameters
    ----------
    result : CoverageResult
        The outcome of `simulate_coverage`.
    points : array-like of shape (n_points,), default=None
        Horizontal positions. By default the points are numbered.

    Attributes
    ----------
    ax_ : matplotlib Axes
        Where it was last drawn.
    figure_ : matplotlib Figure
        The figure of those axes.
    """

    def __init__(self, result: CoverageResult, points: ArrayLike | None = None) -> None:
        self.result = result
        self.points = points

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: ArrayLike, X_query: ArrayLike, *, ax: Any = None, **options: Any
    ) -> Self:
        """Run `simulate_coverage` with these arguments, and draw on ``ax``."""
        result = simulate_coverage(estimator, X, X_query, **options)
        one_value_each = np.size(X_query) == np.shape(X_query)[0] == result.coverage.shape[1]
        return cls(result, np.ravel(X_query) if one_value_each else None).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the stored numbers on ``ax``, or on a new figure."""
        ax, result = axes_or_new(ax), self.result
        level = result.confidence_level
        chance = 1.96 * np.sqrt(level * (1 - level) / result.n_simulations)
        ax.axhspan(level - chance, min(level + chance, 1), color="0.9", label="range due to chance")
        ax.axhline(level, color="0.4", linewidth=0.8)
        points = (
            np.arange(result.coverage.shape[1]) if self.points is None else np.asarray(self.points)
        )
        order = np.argsort(points)
        for method, coverage in zip(result.methods, result.coverage):
            ax.plot(points[order], coverage[order], marker="o", markersize=4, label=method)
        ax.set(xlabel="query point" if self.points is None else "x", ylabel="coverage")
        ax.legend(fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self


class StabilityDisplay:
    """The path of the stability statistic, with its 5% threshold.

    Parameters
    ----------
    result : StabilityResult
        The outcome of `~sklearn_nlci.timeseries.stability_test`.
    times : array-like of shape (n_samples,), default=None
        Each row's time, for the horizontal axis. By default the rows are numbered.

    Attributes
    ----------
    ax_ : matplotlib Axes
        Where it was last drawn.
    figure_ : matplotlib Figure
        The figure of those axes.
    """

    def __init__(self, result: StabilityResult, times: ArrayLike | None = None) -> None:
        self.result = result
        self.times = times

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        times: ArrayLike | None = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Run `~sklearn_nlci.timeseries.stability_test` with these arguments, and draw."""
        if times is not None and np.shape(times) != np.shape(y)[:1]:
            raise ValueError(
                f"times must have one value for each row of y; got shape {np.shape(times)}."
            )
        return cls(stability_test(estimator, X, y, **options), times).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the stored numbers on ``ax``, or on a new figure."""
        ax, result = axes_or_new(ax), self.result
        times = result.positions if self.times is None else _drawable(self.times)[result.positions]
        peak = result.path.argmax()
        ax.plot(times, result.path, label="statistic")
        if isinstance(times[0], str):  # matplotlib would label every one
            ticks = times[np.linspace(0, len(times) - 1, N_TEXT_TICKS).astype(int)]
            ax.set_xticks(ticks, ticks)
        ax.axhline(result.critical_value, color="0.5", linestyle="--", label="5% threshold")
        ax.plot(times[[peak]], [result.statistic], "o", label=f"maximum, p = {result.pvalue:.2g}")
        ax.set(
            xlabel="row" if self.times is None else "time",
            ylabel="standardised score sum",
            ylim=(0, None),
        )
        ax.legend(fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _drawable(times: ArrayLike) -> Array:
    """The times, with each of pandas' periods as its start: matplotlib knows only instants."""
    times = np.asarray(times)
    if hasattr(times[0], "start_time"):
        return np.array([period.start_time for period in times], dtype="datetime64[us]")
    return times
