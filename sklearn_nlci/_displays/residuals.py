"""Residuals, for a check of the model's form and of its noise."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._estimators import validation as check
from .._solver.batch import Array
from .._workflows.feature import Feature
from .._workflows.wrappers import unwrap
from .axes import axes_or_new, point_style, set_xscale
from .grid import Axis
from .interval import checked_responses, nearest_training_sigma
from .levels import response_name, rows_by_level


class ResidualDisplay:
    """Residuals over the noise's standard deviation, against the fit or one feature.

    Make one with `from_estimator`. A bend speaks against the model's form, and a funnel against
    its noise. About 95% of the points should lie between the dotted lines.

    Parameters
    ----------
    positions, residuals : ndarray of shape (n_samples,)
        The points.
    position_name : str, default="fitted response"
        The label of the horizontal axis.
    levels : dict of ndarray, default=None
        The rows of each level of ``by``, by its label. Each gets a colour.
    log_from : float, default=None
        If given, the horizontal axis of a new figure is logarithmic above this value.

    Attributes
    ----------
    ax_ : matplotlib Axes
        Where it was last drawn.
    figure_ : matplotlib Figure
        The figure of those axes.
    """

    def __init__(
        self,
        positions: Array,
        residuals: Array,
        position_name: str = "fitted response",
        *,
        levels: dict[str, Array] | None = None,
        log_from: float | None = None,
    ) -> None:
        self.positions = positions
        self.residuals = residuals
        self.position_name = position_name
        self.levels = levels
        self.log_from = log_from

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        feature: int | str | None = None,
        sigma: ArrayLike | None = None,
        output: int = 0,
        ax: Any = None,
    ) -> Self:
        """Compute the residuals, and draw them.

        Parameters
        ----------
        estimator : estimator
            One of this package's estimators, fitted; bare or wrapped. Under a target
            transform the residuals are those of the transformed response.
        X : array-like of shape (n_samples, n_features)
            Training rows, or new ones.
        y : array-like
            Their responses.
        feature : int or str, default=None
            The numerical feature on the horizontal axis. By default, the fitted response.
        sigma : float or array-like of shape (n_samples,), default=None
            As in `IntervalDisplay.from_estimator`.
        output : int, default=0
            Which output, if there are several.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : ResidualDisplay
            The numbers, and the figure.
        """
        fitted = unwrap(estimator)
        analysis, rows = fitted.analysis, fitted.checked_rows(X)
        means = analysis.fit.predict(rows)
        check.check_choice("output", output, range(means.shape[1]))
        if sigma is None and analysis.stated_by:
            sigma = nearest_training_sigma(fitted, X)
        stated = analysis.request(len(rows), "delta", 0.95, "prediction", False, sigma)[1]
        errors = fitted.inner_values(checked_responses(y, means.shape)) - means
        residuals = (errors / analysis.noise(rows, stated))[:, output]
        positions, name = fitted.outer_values(means)[:, output], f"fitted {response_name(y)}"
        log_from = None
        if feature is not None:
            along = Feature(X, feature)
            positions, name = along.numbers, along.name
            if np.isnan(positions).all():
                raise ValueError(f"feature must hold numbers, and {feature!r} does not.")
            log_from = Axis.of(positions).log_from
        levels = rows_by_level(fitted, X) or None
        return cls(positions, residuals, name, levels=levels, log_from=log_from).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the stored numbers.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : ResidualDisplay
            This display.
        """
        is_new, ax = ax is None, axes_or_new(ax)
        if is_new and self.log_from is not None:
            set_xscale(ax, "log", self.positions, self.log_from)
        style = point_style(len(self.residuals))
        for k, (label, rows) in enumerate(
            (self.levels or {"": np.arange(len(self.residuals))}).items()
        ):
            points = self.positions[rows], self.residuals[rows]
            ax.scatter(*points, color=f"C{k}", label=label, **style)
        for height, dashes in ((0, "-"), (-1.96, ":"), (1.96, ":")):
            ax.axhline(height, color="black", linestyle=dashes, linewidth=0.8, zorder=4)
        ax.set(xlabel=self.position_name, ylabel="residual / noise")
        if self.levels:
            ax.legend(fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self
