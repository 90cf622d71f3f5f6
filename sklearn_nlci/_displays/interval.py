"""A fitted curve with its bands."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from .._estimators import validation as check
from .._solver.batch import Array
from .._workflows.feature import Feature
from .._workflows.options import route_options
from .._workflows.rows import take_rows
from .._workflows.wrappers import Unwrapped, predict_interval, unwrap
from .axes import DENSE, axes_or_new, open_ends, point_style, set_xscale
from .grid import Axis, group_rms
from .levels import feature_and_curves, levels_name, response_name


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
    response_name : str, default="response"
        The label of the vertical axis.
    levels : dict of IntervalDisplay, default=None
        Under ``by``, each level's own display, by its label. They are drawn in a colour each,
        and the numbers above are those of the first.
    levels_name : str, default=None
        The title of the legend.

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
        response_name: str = "response",
        levels: dict[str, IntervalDisplay] | None = None,
        levels_name: str | None = None,
    ) -> None:
        self.grid = grid
        self.prediction = prediction
        self.limits = limits
        self.data = data
        self.feature_name = feature_name
        self.heights = heights
        self.categories = categories
        self.log_from = log_from
        self.response_name = response_name
        self.levels = levels
        self.levels_name = levels_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        feature: int | str | None = None,
        method: str | Sequence[str] = "delta",
        kind: str | None = None,
        sigma: ArrayLike | None = None,
        centered: bool = False,
        output: int = 0,
        grid_resolution: int = 100,
        xscale: str | None = None,
        yscale: str | None = None,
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
        feature : int or str, default=None
            Its position or name: by default the first, other than ``by``, whose levels each get
            a colour and bands of their own. A categorical feature is drawn as points with bars,
            and one that spans decades on a logarithmic axis.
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
        xscale, yscale : {"linear", "log"}, default=None
            As in `plot`.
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
        fitted = unwrap(estimator)
        at_rows = fitted.predict(X)
        check.check_choice("output", output, range(at_rows.shape[1]))
        if sigma is None and "prediction" in kinds and fitted.analysis.stated_by:
            sigma = nearest_training_sigma(fitted, X)
        noise = None if sigma is None else check.check_sigma(sigma, len(at_rows))
        observed = None if y is None else checked_responses(y, at_rows.shape)[:, output]
        feature, by_level, across_levels = feature_and_curves(fitted, X, feature)
        bands = partial(_bands, estimator, methods=methods, kinds=kinds, options=options)
        compute = partial(cls._computed, fitted, feature, output, n_points, bands)
        if by_level:
            levels = {
                label: compute(take_rows(X, rows), _part(observed, rows), _part(noise, rows))
                for label, rows in by_level.items()
            }
            display = copy(next(iter(levels.values())))
            display.levels, display.levels_name = dict(levels), levels_name(fitted)
        else:
            display = compute(X, observed, noise, across_levels)
        display.response_name = response_name(y)
        return display.plot(ax, centered=centered, xscale=xscale, yscale=yscale)

    @classmethod
    def _computed(
        cls,
        fitted: Unwrapped,
        feature: int | str,
        output: int,
        n_points: int,
        bands_at: Callable[..., dict[str, Array]],
        X: Any,
        y: Any,
        levels: Any,
        categorical: bool = False,
    ) -> Self:
        """One curve, for rows whose noise ``levels`` and responses may be None."""
        along = Feature(X, feature)

        def curve(values: Any) -> Array:
            return fitted.predict(along.rows_at(values))[:, output]

        categories, log_from = None, None
        if categorical or along.is_categorical(fitted):
            points, values = along.levels()
            categories, grid = [str(point) for point in points], np.arange(len(points))
            shown, on_curve = np.full(len(values), True), curve(points)[values]
            if levels is not None:
                levels = group_rms(levels, values)
        else:
            shown = np.isfinite(along.numbers)  # an imputer lets the others through
            values = along.numbers[shown]
            axis, on_curve = Axis.of(values), curve(values)
            points = grid = axis.grid(curve, n_points)
            log_from = axis.log_from
            if levels is not None:
                levels = axis.local_rms(values, levels[shown], grid)

        bands = bands_at(along.rows_at(points), sigma=levels)
        limits = {label: band.reshape(len(grid), -1, 2)[:, output] for label, band in bands.items()}
        data, heights = None, None
        if y is not None:
            observed, predicted = y[shown], fitted.predict(X)[shown, output]
            data, heights = (values, observed - predicted), observed + (on_curve - predicted)
        return cls(
            grid,
            curve(points),
            limits,
            data,
            along.name,
            heights=heights,
            categories=categories,
            log_from=log_from,
        )

    def plot(
        self,
        ax: Any = None,
        *,
        centered: bool = False,
        xscale: str | None = None,
        yscale: str | None = None,
    ) -> Self:
        """Draw the stored numbers.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        centered : bool, default=False
            Whether to subtract the curve, and draw the limits as lines.
        xscale, yscale : {"linear", "log"}, default=None
            By default those of ``ax``. In a new figure, x is logarithmic if it spans decades
            or is a dilution series. A logarithmic x keeps a place for zero.

        Returns
        -------
        display : IntervalDisplay
            This display.
        """
        for name, scale in (("xscale", xscale), ("yscale", yscale)):
            check.check_choice(name, scale, (None, "linear", "log"))
        if self.categories is not None:
            check.check_unused("to a categorical feature", xscale=xscale)
        if centered:
            check.check_unused("to a centred plot", yscale=yscale)
        is_new, ax, parts = ax is None, axes_or_new(ax), self.levels or {"": self}
        if xscale or (is_new and self.log_from is not None):
            x = np.concatenate([p.grid if p.data is None else p.data[0] for p in parts.values()])
            set_xscale(ax, xscale or "log", x, self.log_from or Axis(x).smallest)
        for k, (label, part) in enumerate(parts.items()):
            part._draw(ax, centered, (f"C{k}", label) if self.levels else None)
        if yscale:
            ax.set_yscale(yscale)
        ax.set(
            xlabel=self.feature_name, ylabel="limit less fit" if centered else self.response_name
        )
        if self.levels:
            for j, label in enumerate(self.limits):
                ax.plot([], [], color="0.5", label=label, **self._key(j, centered))
        ax.legend(fontsize="small", title=self.levels_name)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw(self, ax: Any, centered: bool, level: tuple[str, str] | None) -> None:
        """``level`` is a colour and a label, for one curve among several."""
        curve = 0 * self.prediction if centered else self.prediction
        bands = np.reshape(list(self.limits.values()), (-1, len(curve), 2))
        bands = bands - self.prediction[:, None] if centered else bands
        heights = self._heights(centered)
        with open_ends(ax, bands, np.r_[curve, heights]) as ends:
            if self.categories is None:
                self._draw_bands(ax, curve, ends, np.isinf(bands).any(axis=2), centered, level)
            else:
                self._draw_bars(ax, curve, ends, level)
            if self.data is not None:
                colour, label = (level[0], None) if level else ("0.3", "data")
                # Dense points would hide the bands.
                style = point_style(len(heights)) | {"zorder": 0.9 if len(heights) > DENSE else 3}
                ax.scatter(self.data[0], heights, color=colour, label=label, **style)

    def _is_shaded(self, centered: bool) -> bool:
        return not centered and len(self.limits) <= 2

    def _key(self, band: int, centered: bool) -> dict[str, Any]:
        """The style of a line that stands for a band, where colours stand for levels."""
        if self._is_shaded(centered):
            return {"linewidth": 7, "alpha": 0.2 + 0.25 * band, "solid_capstyle": "butt"}
        return {"linewidth": 1.2, "dashes": (1 + 2 * band, 2)}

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
        self,
        ax: Any,
        curve: Array,
        bands: Array,
        is_open: Array,
        centered: bool,
        level: tuple[str, str] | None,
    ) -> None:
        for k, (name, limits) in enumerate(zip(self.limits, bands)):
            colour, label = (level[0], None) if level else (f"C{k}", name)
            shading = {"color": colour, "linewidth": 0}
            if self._is_shaded(centered):
                alpha = self._key(k, centered)["alpha"]
                ax.fill_between(self.grid, *limits.T, alpha=alpha, label=label, **shading)
                continue
            style = self._key(k, centered) if level else {"linewidth": 1.2}
            ax.plot(self.grid, limits, color=colour, **style)[0].set_label(label)
            if is_open[k].any():  # no line can show an infinite limit
                ax.fill_between(self.grid, *limits.T, where=is_open[k], alpha=0.1, **shading)
        colour, label = level or ("black", "fit")
        ax.plot(self.grid, curve, color=colour, linewidth=1.4, label=label, zorder=4)

    def _draw_bars(
        self, ax: Any, curve: Array, bands: Array, level: tuple[str, str] | None
    ) -> None:
        # The bars stand side by side, next to their category's data.
        places = self.grid + np.linspace(0, 0.3, len(bands) + 1)[1:, None]
        for k, (name, limits) in enumerate(zip(self.limits, bands)):
            colour, label = (level[0], None) if level else (f"C{k}", name)
            ax.vlines(places[k], *limits.T, color=colour, linewidth=2.5, label=label)
        colour, label = level or ("black", "fit")
        heights = np.tile(curve, len(bands))
        ax.plot(places.ravel(), heights, "o", color=colour, markersize=4, label=label)
        ax.set_xticks(self.grid, self.categories)
        ax.set_xlim(self.grid[0] - 0.5, self.grid[-1] + 0.7)


def _part(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]


def checked_responses(y: ArrayLike, shape: tuple[int, ...]) -> Array:
    responses = check.check_responses(y)
    if responses.shape != shape:
        raise ValueError(
            f"y must have {shape[0]} rows and {shape[1]} outputs, as the predictions for X do; "
            f"got shape {np.shape(y)}."
        )
    return responses


def nearest_training_sigma(fitted: Unwrapped, X: Any) -> Array:
    """For each row, the root mean square level of the training rows at the nearest inputs."""
    rows, levels = fitted.analysis.training_rows, fitted.analysis.training_sigma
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
