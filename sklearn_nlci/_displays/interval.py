"""A fitted curve with its bands."""

from collections.abc import Sequence
from itertools import product
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._estimators import validation as check
from .._solver.batch import Array
from .._workflows.options import route_options
from .._workflows.wrappers import predict_interval, unwrap
from .axes import axes_or_new


class IntervalDisplay:
    """A fitted curve along one feature, with its intervals and the data.

    Make one with `from_estimator`.

    Parameters
    ----------
    grid, prediction : ndarray of shape (n_points,)
        The feature's values, and the curve.
    limits : dict of ndarray of shape (n_points, 2)
        Limits, by label.
    data : tuple of ndarray, default=None
        The feature's value and the residual of each row.
    feature_name : str, default="x"
        The label of the horizontal axis.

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
    ) -> None:
        self.grid = grid
        self.prediction = prediction
        self.limits = limits
        self.data = data
        self.feature_name = feature_name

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
            The position or name of the feature.
        method : str or sequence of str, default="delta"
            One method, or several to compare.
        kind : {"confidence", "prediction"}, default=None
            By default both for one method, and confidence for several.
        centered : bool, default=False
            Whether to subtract the curve, which shows small differences between methods.
        output : int, default=0
            Which output, if there are several.
        grid_resolution : int, default=100
            How many points are computed.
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
        name, values, grid, rows = _along_feature(X, feature, grid_resolution)
        prediction = unwrap(estimator).predict(rows)
        check.check_choice("output", output, range(prediction.shape[1]))
        level = f"{100 * options.get('confidence_level', 0.95):g}%"
        # A lone method gets every option, and refuses those that it cannot use.
        requests = (
            route_options(methods, options)
            if len(methods) > 1
            else {methods[0]: {"method": methods[0], **options}}
        )
        limits = {}
        for (label, request), one_kind in product(requests.items(), kinds):
            found = predict_interval(estimator, rows, kind=one_kind, **request)
            limits[f"{level} {one_kind}, {label}"] = found.reshape(len(grid), -1, 2)[:, output]
        data = None
        if y is not None:
            responses = check.check_responses(np.asarray(y))
            residuals = responses - unwrap(estimator).predict(X)
            data = values, residuals[:, output]
        return cls(grid, prediction[:, output], limits, data, name).plot(ax, centered=centered)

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
        ax = axes_or_new(ax)
        curve = 0 * self.prediction if centered else self.prediction
        for k, (label, limits) in enumerate(self.limits.items()):
            shifted = limits + (curve - self.prediction)[:, None]
            if centered or len(self.limits) > 2:
                ax.plot(self.grid, shifted, color=f"C{k}", linewidth=1.2)[0].set_label(label)
            else:
                alpha = 0.2 + 0.25 * k
                ax.fill_between(
                    self.grid, *shifted.T, color=f"C{k}", alpha=alpha, linewidth=0, label=label
                )
        ax.plot(self.grid, curve, color="black", linewidth=1.2, label="fit")
        if self.data is not None:
            values, residuals = self.data
            heights = np.interp(values, self.grid, curve) + residuals
            ax.scatter(values, heights, s=12, color="0.3", linewidth=0, label="data", zorder=3)
        ax.set(xlabel=self.feature_name, ylabel="limit less fit" if centered else "response")
        ax.legend(fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _along_feature(X: Any, feature: int | str, n_points: int) -> tuple[str, Array, Array, Any]:
    """The feature's name, values and grid; and rows like X's that follow the grid."""
    is_frame = hasattr(X, "columns")
    columns: dict[Any, Array] = (
        {name: np.asarray(X[name]) for name in X.columns}
        if is_frame
        else dict(enumerate(np.asarray(X).T))
    )
    if isinstance(feature, Integral):
        check.check_choice("feature", int(feature), range(len(columns)))
        feature = list(columns)[feature]
    check.check_choice("feature", feature, list(columns))
    values = check.check_per_row(f"feature {feature!r}", columns[feature], len(X))
    grid = np.linspace(
        values.min(), values.max(), check.check_count("grid_resolution", n_points, 2)
    )
    held = {name: np.repeat(_typical(column), n_points) for name, column in columns.items()}
    held[feature] = grid
    rows = type(X)(held) if is_frame else np.column_stack(list(held.values()))
    name = str(feature) if is_frame else "x" if len(columns) == 1 else f"feature {feature}"
    return name, values, grid, rows


def _typical(column: Array) -> Array:
    if column.dtype.kind in "iuf":
        # A value that occurs, in case the numbers are codes.
        return np.nanquantile(column, [0.5], method="nearest")
    _, first, counts = np.unique(column.astype(str), return_index=True, return_counts=True)
    return column[[first[counts.argmax()]]]
