"""The average effect of a feature, or the slope along it, with a band."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._estimators import validation as check
from .._solver.batch import Array
from .._workflows.effects import partial_dependence_interval, slope_interval
from .._workflows.feature import Feature
from .._workflows.rows import take_rows
from .._workflows.wrappers import unwrap
from .grid import Axis
from .interval import IntervalDisplay
from .levels import feature_and_curves, levels_name

LABELS = {"partial_dependence": "average response", "slope": "slope"}


class EffectDisplay:
    """The partial dependence on one feature, or the slope along it, with its confidence band.

    Make one with `from_estimator`.

    Parameters
    ----------
    grid, estimate : ndarray of shape (n_points,)
        The feature's values, and the effect at each. With ``categories``, the grid numbers them.
    limits : dict of ndarray of shape (n_points, 2)
        Limits, by label.
    effect : {"partial_dependence", "slope"}, default="partial_dependence"
        What they are of.
    feature_name : str, default="x"
        The label of the horizontal axis.
    categories, log_from : default=None
        As in `IntervalDisplay`.
    levels : dict of EffectDisplay, default=None
        Under ``by``, each level's own display, by its label. They are drawn in a colour each.
    levels_name : str, default=None
        The title of their legend.

    Attributes
    ----------
    ax_ : matplotlib Axes
        Where it was last drawn.
    figure_ : matplotlib Figure
        The figure of those axes.
    """

    def __init__(
        self,
        grid: Array,
        estimate: Array,
        limits: dict[str, Array],
        effect: str = "partial_dependence",
        feature_name: str = "x",
        *,
        categories: list[str] | None = None,
        log_from: float | None = None,
        levels: dict[str, EffectDisplay] | None = None,
        levels_name: str | None = None,
    ) -> None:
        self.grid = grid
        self.estimate = estimate
        self.limits = limits
        self.effect = effect
        self.feature_name = feature_name
        self.categories = categories
        self.log_from = log_from
        self.levels = levels
        self.levels_name = levels_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        feature: int | str | None = None,
        *,
        effect: str = "partial_dependence",
        method: str = "delta",
        output: int = 0,
        grid_resolution: int = 50,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Compute an effect over the range of one feature, and draw it.

        Parameters
        ----------
        estimator : estimator
            One of this package's estimators, fitted; bare or wrapped.
        X : array-like of shape (n_samples, n_features)
            Rows that set the feature's range.
        feature : int or str, default=None
            Its position or name: by default the first, other than ``by``, whose levels each get
            a curve from their own rows.
        effect : {"partial_dependence", "slope"}, default="partial_dependence"
            The response averaged over the rows of X, or its slope with the other features at
            their medians or commonest values.
        method : str, default="delta"
            As in `partial_dependence_interval`.
        output : int, default=0
            Which output, if there are several.
        grid_resolution : int, default=50
            How many points are computed.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **options
            Further arguments of `function_interval`, such as ``simultaneous``.

        Returns
        -------
        display : EffectDisplay
            The numbers, and the figure.
        """
        check.check_choice("effect", effect, tuple(LABELS))
        n_points = check.check_count("grid_resolution", grid_resolution, 2)
        fitted = unwrap(estimator)
        check.check_choice("output", output, range(fitted.predict(X).shape[1]))
        feature, by_level, across_levels = feature_and_curves(fitted, X, feature)
        label = f"{100 * options.get('confidence_level', 0.95):g}% confidence, {method}"

        def computed(rows: Any) -> Any:
            along, categories, log_from = Feature(rows, feature), None, None
            if across_levels or along.is_categorical(fitted):
                points = along.levels()[0]
                categories, grid = [str(point) for point in points], np.arange(len(points))
            else:
                axis = Axis.of(along.numbers)
                points = grid = axis.grid(
                    lambda x: fitted.predict(along.rows_at(x))[:, output], n_points
                )
                log_from = axis.log_from
            if effect == "slope":
                at = along.rows_at(points)
                result = slope_interval(estimator, at, feature, method, **options)[:]
            else:
                result = partial_dependence_interval(
                    estimator, rows, feature, method, grid=points, **options
                )[1:]
            table = np.reshape(result, (3, len(grid), -1))[..., output]
            limits = {label: table[1:].T}
            return cls(
                grid, table[0], limits, effect, along.name, categories=categories, log_from=log_from
            )

        if not by_level:
            return computed(X).plot(ax)
        levels = {level: computed(take_rows(X, rows)) for level, rows in by_level.items()}
        display = copy(next(iter(levels.values())))
        display.levels, display.levels_name = dict(levels), levels_name(fitted)
        return display.plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the stored numbers.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : EffectDisplay
            This display.
        """
        band = self._band().plot(ax)
        self.ax_, self.figure_ = band.ax_, band.figure_
        self.ax_.set_ylabel(LABELS[self.effect])
        if self.effect == "slope":
            self.ax_.axhline(0, color="0.5", linewidth=0.8)
        return self

    def _band(self) -> IntervalDisplay:
        return IntervalDisplay(
            self.grid,
            self.estimate,
            self.limits,
            feature_name=self.feature_name,
            categories=self.categories,
            log_from=self.log_from,
            levels={label: own._band() for label, own in (self.levels or {}).items()} or None,
            levels_name=self.levels_name,
        )
