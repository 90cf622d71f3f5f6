"""The profile of a prediction or a parameter."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from .._estimators import validation as check
from .._estimators.diagnostics import ProfileTrace
from .._solver.batch import Array
from .._workflows.wrappers import unwrap
from .axes import axes_or_new

MARKED_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)


class ProfileDisplay:
    """A profile, beside the one that linearisation assumes.

    Make one with `from_estimator`.

    Parameters
    ----------
    trace : ProfileTrace
        The profile.
    confidence_level : float, default=0.95
        The level whose threshold is marked.

    Attributes
    ----------
    ax_ : matplotlib Axes
        Where it was last drawn.
    figure_ : matplotlib Figure
        The figure of those axes.
    level_axis_ : matplotlib SecondaryAxis
        The confidence levels, on the right. Limits at a level are where the profile reaches it.
    """

    def __init__(self, trace: ProfileTrace, confidence_level: float = 0.95) -> None:
        self.trace = trace
        self.confidence_level = confidence_level

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        x: ArrayLike | None = None,
        *,
        parameter: int | str | None = None,
        output: int = 0,
        confidence_level: float = 0.95,
        scale: str = "t",
        ax: Any = None,
    ) -> Self:
        """Compute a profile, and draw it.

        Parameters
        ----------
        estimator : estimator
            One of this package's estimators, fitted; bare or wrapped. Under a target
            transform, the profile is of the transformed response.
        x : float or array-like of shape (n_features,) or (1, n_features), default=None
            The row whose mean response is profiled.
        parameter : int or str, default=None
            Instead of ``x``: the position or name of a parameter.
        output : int, default=0
            Which output, if there are several.
        confidence_level : float, default=0.95
            The level whose threshold is marked.
        scale : {"t", "sum_of_squares"}, default="t"
            What the vertical axis shows.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : ProfileDisplay
            The numbers, and the figure.
        """
        fitted = unwrap(estimator)
        if x is not None:
            x = fitted.inner_rows(_as_table(x))
        beyond = 1 - (1 - check.check_level(confidence_level)) / 5
        trace = fitted.core.profile(x, parameter=parameter, output=output, confidence_level=beyond)
        if x is not None and fitted.target_transformers:
            trace = replace(trace, name=f"transformed {trace.name}")
        return cls(trace, confidence_level).plot(ax, scale=scale)

    def plot(self, ax: Any = None, *, scale: str = "t") -> Self:
        """Draw the stored numbers.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        scale : {"t", "sum_of_squares"}, default="t"
            The profile t statistic, which is straight for a linear model; or the least
            sum of squares, which is then a parabola.

        Returns
        -------
        display : ProfileDisplay
            This display.
        """
        check.check_choice("scale", scale, ("t", "sum_of_squares"))
        ax, trace = axes_or_new(ax), self.trace
        heights, label = trace.tau, "profile t"
        thresholds = self._heights_at(stdtrit(trace.dof, [(1 + self.confidence_level) / 2]), scale)
        if scale == "sum_of_squares":
            heights, label = trace.sum_of_squares, "least sum of squares"
        ax.plot(trace.values, heights, label="profile")
        ax.plot(
            trace.estimate + trace.standard_error * trace.tau, heights, "--", label="linearisation"
        )
        lines = [ax.axhline(height, color="0.5", linewidth=0.8) for height in thresholds]
        lines[0].set_label(f"{100 * self.confidence_level:g}% threshold")
        ax.set(xlabel=trace.name, ylabel=label)
        scores = stdtrit(trace.dof, (1 + np.array(MARKED_LEVELS)) / 2)
        labels = [f"{100 * level:g}%" for level in MARKED_LEVELS]
        self.level_axis_ = ax.secondary_yaxis("right")
        self.level_axis_.set_ylabel("confidence level")
        marks, view = self._heights_at(scores, scale), ax.get_ylim()
        self.level_axis_.set_yticks(marks, labels * (len(marks) // len(labels)))
        ax.set_ylim(view, auto=None)  # a mark beyond the trace must not stretch the view
        ax.legend(fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _heights_at(self, scores: Array, scale: str) -> Array:
        """Where the profile t has each of these sizes, on the vertical axis."""
        if scale == "t":
            return np.r_[-scores, scores]
        squares, tau = self.trace.sum_of_squares, self.trace.tau
        rise = np.ptp(squares) / np.max(tau**2) if tau.any() else squares.min() / self.trace.dof
        return squares.min() + rise * scores**2


def _as_table(row: Any) -> Any:
    if np.ndim(row) == 2:
        return row
    # A row of a DataFrame keeps its names.
    return row.to_frame().T.infer_objects() if hasattr(row, "iloc") else np.reshape(row, (1, -1))
