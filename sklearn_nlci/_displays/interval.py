"""A fitted curve with its bands."""

from collections.abc import Sequence
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from .._estimators import validation as check
from .._solver.batch import Array
from .._workflows.feature import Feature
from .._workflows.options import route_options
from .._workflows.wrappers import Unwrapped, predict_interval, unwrap
from .axes import axes_or_new, open_ends
from .grid import Axis, group_rms


class IntervalDisplay:
    """A fitted curve along one feature, with its intervals and the data.

    Make one with `from_estimator`.

    Parameters
    ----------
    grid, prediction : ndarray of shape (n_points,)
        The feature's values, and the curve. With ``categories``, the grid numbers them.
    limits : dict of ndarray of shape (n_points, 2)
        Limits, by label.
    data : tuple of ndarray, default=None
        The feature's value and the residual of each row.
    feature_name : str, default="x"
        The label of the horizontal axis.
    heights : ndarray of shape (n_samples,), default=None
        Where each row is drawn. By default, at its residual from the interpolated curve.
    categories : list of str, default=None
        The names of a categorical feature's values, which are drawn as points with bars.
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
        grid: Array,
        prediction: Array,
        limits: dict[str, Array],
        data: tuple[Array, Array] | None = None,
        feature_name: str = "x",
        *,
        heights: Array | None = None,
        categories: list[str] | None = None,
        log_from: float | None = None,
    ) -> None:
        self.grid = grid
        self.prediction = prediction
        self.limits = limits
        self.data = data
        self.feature_name = feature_name
        self.heights = heights
        self.categories = categories
        self.log_from = log_from

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        feature: int | str = 0,
        method: str | Sequence[str] = "delta",
        kind: str | None = None,
        sigma: ArrayLike | None = None,
        centered: bool = False,
        output: int = 0,
        grid_resolution: int = 100,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Compute intervals along one feature, and draw them.

        Parameters
        ----------
        estimator : estimator
            One of this package's estimators, fitted; bare or wrapped.
        X : array-like of shape (n_samples, n_features)
            Rows that set the feature's range. Other features are held at their medians
            or, if they are not numbers, at their commonest values.
        y : array-like, default=None
            Responses, to draw the data. Each row is drawn as its residual from the curve,
            which with one feature is the row itself.
        feature : int or str, default=0
            The position or name of the feature. A categorical one is drawn as points with
            bars, and one that spans decades on a logarithmic axis.
        method : str or sequence of str, default="delta"
            One method, or several to compare.
        kind : {"confidence", "prediction"}, default=None
            By default both for one method, and confidence for several.
        sigma : float or array-like of shape (n_samples,), default=None
            The noise level of each row of X, on the scale given to ``fit``. The prediction
            band follows it along the feature. After a fit with ``sigma`` or ``sample_weight``,
            the default is the level of the nearest training row.
        centered : bool, default=False
            Whether to subtract the curve, which shows small differences between methods.
        output : int, default=0
            Which output, if there are several.
        grid_resolution : int, default=100
            How many points are computed. They are closest where the curve bends.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **options
            Further arguments of `predict_interval`.

        Returns
        -------
        display : IntervalDisplay
            The numbers, and the figure.
        """
        methods = np.ravel(method).tolist()
        kinds = [kind] if kind else ["prediction", "confidence"][len(methods) > 1 :]
        if "conformal" in methods and not kind:
            kinds = ["prediction"]
        if "prediction" not in kinds:
            check.check_unused("without a prediction band", sigma=sigma)
        n_points = check.check_count("grid_resolution", grid_resolution, 2)
        fitted, along = unwrap(estimator), Feature(X, feature)
        at_rows = fitted.predict(X)
        check.check_choice("output", output, range(at_rows.shape[1]))
        if sigma is None and "prediction" in kinds and fitted.analysis.stated_by:
            sigma = _nearest_training_sigma(fitted, X)
        levels = None if sigma is None else check.check_sigma(sigma, len(at_rows))

        def curve(values: Any) -> Array:
            return fitted.predict(along.rows_at(values))[:, output]

        categories, log_from = None, None
        if along.is_categorical(fitted):
            points, values = along.levels()
            categories, grid = [str(point) for point in points], np.arange(len(points))
            shown, on_curve = np.full(len(values), True), curve(points)[values]
            if levels is not None:
                levels = group_rms(levels, values)
        else:
            shown = np.isfinite(along.numbers)  # an imputer lets the others through
            values = along.numbers[shown]
            axis, on_curve = Axis(np.unique(values)), curve(values)
            points = grid = axis.grid(curve, n_points)
            log_from = axis.smallest if axis.is_logarithmic else None
            if levels is not None:
                levels = axis.local_rms(values, levels[shown], grid)

        bands = _bands(estimator, along.rows_at(points), methods, kinds, levels, options)
        limits = {label: band.reshape(len(grid), -1, 2)[:, output] for label, band in bands.items()}
        data, heights = None, None
        if y is not None:
            responses = check.check_responses(np.asarray(y))
            if responses.shape != at_rows.shape:
                raise ValueError(
                    f"y must have {len(at_rows)} rows and {at_rows.shape[1]} outputs, as the "
                    f"predictions for X do; got shape {np.shape(y)}."
                )
            observed, predicted = responses[shown, output], at_rows[shown, output]
            data, heights = (values, observed - predicted), observed + (on_curve - predicted)
        display = cls(
            grid,
            curve(points),
            limits,
            data,
            along.name,
            heights=heights,
            categories=categories,
            log_from=log_from,
        )
        return display.plot(ax, centered=centered)

    def plot(self, ax: Any = None, *, centered: bool = False) -> Self:
        """Draw the stored numbers.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        centered : bool, default=False
            Whether to subtract the curve, and draw the limits as lines.

        Returns
        -------
        display : IntervalDisplay
            This display.
        """
        is_new, ax = ax is None, axes_or_new(ax)
        if is_new and self.log_from is not None:
            scale = {"value": "symlog", "linthresh": self.log_from}
            ax.set_xscale(**({"value": "log"} if self.grid[0] > 0 else scale))
        curve = 0 * self.prediction if centered else self.prediction
        bands = np.reshape(list(self.limits.values()), (-1, len(curve), 2))
        bands = bands - self.prediction[:, None] if centered else bands
        heights = self._heights(centered)
        with open_ends(ax, bands, np.r_[curve, heights]) as ends:
            if self.categories is None:
                self._draw_bands(ax, curve, ends, np.isinf(bands).any(axis=2), centered)
            else:
                self._draw_bars(ax, curve, ends)
            if self.data is not None:
                style = {"s": 12, "color": "0.3", "linewidth": 0, "zorder": 3}
                ax.scatter(self.data[0], heights, label="data", **style)
        ax.set(xlabel=self.feature_name, ylabel="limit less fit" if centered else "response")
        ax.legend(fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _heights(self, centered: bool) -> Array:
        if self.data is None:
            return np.zeros(0)
        values, residuals = self.data
        if centered:
            return residuals
        if self.heights is None:
            return np.interp(values, self.grid, self.prediction) + residuals
        return self.heights

    def _draw_bands(
        self, ax: Any, curve: Array, bands: Array, is_open: Array, centered: bool
    ) -> None:
        for k, (label, limits) in enumerate(zip(self.limits, bands)):
            shading = {"color": f"C{k}", "linewidth": 0}
            if not centered and len(bands) <= 2:
                ax.fill_between(self.grid, *limits.T, alpha=0.2 + 0.25 * k, label=label, **shading)
                continue
            ax.plot(self.grid, limits, color=f"C{k}", linewidth=1.2)[0].set_label(label)
            if is_open[k].any():  # no line can show an infinite limit
                ax.fill_between(self.grid, *limits.T, where=is_open[k], alpha=0.1, **shading)
        ax.plot(self.grid, curve, color="black", linewidth=1.2, label="fit")

    def _draw_bars(self, ax: Any, curve: Array, bands: Array) -> None:
        # The bars stand side by side, next to their category's data.
        places = self.grid + np.linspace(0, 0.3, len(bands) + 1)[1:, None]
        for k, (label, limits) in enumerate(zip(self.limits, bands)):
            ax.vlines(places[k], *limits.T, color=f"C{k}", linewidth=2.5, label=label)
        heights = np.tile(curve, len(bands))
        ax.plot(places.ravel(), heights, "o", color="black", markersize=4, label="fit")
        ax.set_xticks(self.grid, self.categories)
        ax.set_xlim(self.grid[0] - 0.5, self.grid[-1] + 0.7)


def _nearest_training_sigma(fitted: Unwrapped, X: Any) -> Array:
    """For each row, the root mean square level of the training rows at the nearest inputs."""
    rows, levels = fitted.analysis.training_sigma
    distinct, group = np.unique(rows, axis=0, return_inverse=True)
    spans = np.ptp(distinct, axis=0)
    spans[spans == 0] = 1
    nearest = KDTree(distinct / spans).query(fitted.checked_rows(X) / spans)[1]
    return group_rms(levels, group.ravel())[nearest]


def _bands(
    estimator: Any,
    rows: Any,
    methods: list[str],
    kinds: list[str],
    sigma: Array | None,
    options: dict[str, Any],
) -> dict[str, Array]:
    """The limits of each method and kind, by label."""
    level = f"{100 * options.get('confidence_level', 0.95):g}%"
    # A lone method gets every option, and refuses those that it cannot use.
    requests = (
        route_options(methods, options)
        if len(methods) > 1
        else {methods[0]: {"method": methods[0], **options}}
    )
    return {
        f"{level} {kind}, {label}": predict_interval(
            estimator, rows, kind=kind, sigma=sigma if kind == "prediction" else None, **request
        )
        for (label, request), kind in product(requests.items(), kinds)
    }
