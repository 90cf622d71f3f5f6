"""Read inputs off a fitted curve: one response, or a whole plate of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from .._inference.bands import critical_values
from .._inference.intervals import Request
from .._inference.inverse import FULL_ACCURACY, Branch, InverseResult, knots_of
from .._inference.readings import estimate_readings, reading_limits
from .._solver.batch import Array
from .._solver.threads import numerical_work
from . import validation as check
from .analysis import Analysis
from .base import IntervalRegressor, analysis_of
from .held_inputs import Setting, per_reading, settings_of
from .reporting import warn

# Of a cell of the grid. The profile's own limits have only about four digits.
PROFILE_ACCURACY = 1e-5


class CalibratingRegressor(IntervalRegressor):
    """Adds inverse prediction."""

    def inverse_interval(
        self,
        y: ArrayLike,
        method: str = "delta",
        *,
        confidence_level: float = 0.95,
        kind: str = "confidence",
        sigma: ArrayLike | None = None,
        n_replicates: ArrayLike = 1,
        bracket: tuple[float, float] | None = None,
        at: Any = None,
    ) -> InverseResult:
        """Find the x at which the curve reaches ``y``, with limits.

        Parameters
        ----------
        y : float or array-like
            The responses, in any shape.
        method : {"delta", "profile", "wald"}, default="delta"
            The first two give the x at which that method's interval contains ``y``.
            ``"wald"`` gives symmetric limits from the curve's slope.
        confidence_level : float, default=0.95
            The coverage wanted.
        kind : {"confidence", "prediction"}, default="confidence"
            ``"confidence"`` takes ``y`` as a mean response, known exactly.
            ``"prediction"`` takes it as a new reading, as on a standard curve.
        sigma : float or array-like of the shape of y, default=None
            The noise level of one observation behind each reading, as in `predict_interval`.
        n_replicates : int or array-like of the shape of y, default=1
            For ``"prediction"``: of how many observations each reading is the mean. They are
            independent or, after a fit with ``groups``, from one new group.
        bracket : (float, float), default=None
            Where to seek x. The curve must be monotone there or, by default, over the data.
        at : dict, default=None
            The other inputs, by name or position, as in ``{"plate": "B"}``: one value, or
            one for each reading. The input that it leaves out is sought. A list gives the
            inputs after the first.

        Returns
        -------
        result : InverseResult
            ``estimate``, ``lower`` and ``upper``, each of the shape of ``y``. A limit is
            infinite if the band holds ``y`` for as far as the curve is monotone. A reading
            that is missing, or that the curve never reaches, gets NaN, with one warning.
        """
        options = InverseOptions(method, confidence_level, kind, sigma, n_replicates, bracket, at)
        return calibrate(Scales(self, analysis_of(self)), y, options)


class InverseOptions(NamedTuple):
    """The arguments of `inverse_interval`, not yet checked."""

    method: str = "delta"
    confidence_level: float = 0.95
    kind: str = "confidence"
    sigma: ArrayLike | None = None
    n_replicates: ArrayLike = 1
    bracket: tuple[float, float] | None = None
    at: Any = None


@dataclass(frozen=True)
class Scales:
    """How the user's x and y become the fit's. Wrappers override it."""

    estimator: Any  # the outermost, which knows the inputs' names
    analysis: Analysis

    @property
    def by(self) -> int | None:
        return getattr(self.analysis.estimator, "by_in_", None)

    def responses(self, y: Array) -> Array:
        return y

    def rows(self, setting: Setting) -> Callable[[Array], Array]:
        """The fit's rows at values of the sought input. They are NaN where there are none."""
        row = np.zeros(len(setting.held) + 1)
        for position, value in setting.held.items():
            if position == self.by:
                levels = self.analysis.estimator.levels_in_.tolist()
                if value not in levels:
                    raise ValueError(f"The level {value!r} was not seen in fit, only {levels}.")
                value = levels.index(value)
            row[position] = check.check_per_row("at", [value], 1)[0]
        return lambda x: np.where(np.arange(len(row)) == setting.sought, x[:, None], row)

    def knots(self, setting: Setting) -> Array:
        """Values of the sought input that span the training rows, if they can be told."""
        X = self.analysis.fit.sample.X
        if self.by is not None:
            X = X[X[:, self.by] == self.rows(setting)(np.zeros(1))[0, self.by]]
        return knots_of(X[:, setting.sought])


@numerical_work()
def calibrate(scales: Scales, y: ArrayLike, options: InverseOptions) -> InverseResult:
    analysis, shape = scales.analysis, np.shape(y)
    fit = analysis.fit_with_noise()
    check.check_choice("method", options.method, ("delta", "profile", "wald"))
    if fit.model.n_outputs > 1:
        raise ValueError("inverse_interval needs a model with one output. Fit each by itself.")
    given = np.asarray(y, dtype=float).ravel()
    sigma = None if options.sigma is None else _where_read("sigma", options.sigma, y)
    request, levels = analysis.request(
        len(given), options.method, options.confidence_level, options.kind, False, sigma
    )
    counts = _checked_counts(options, y)
    sigma = None if levels is None else np.broadcast_to(levels, given.shape)
    ends = _checked_bracket(options.bracket)
    responses, table = scales.responses(given), np.full((3, len(given)), np.nan)
    for setting, readings in settings_of(options.at, scales.estimator, scales.by, shape):
        rows = scales.rows(setting)
        branch = _branch(analysis, rows, _within(scales.knots(setting), ends), ends)
        x = branch.solve(responses[readings])
        reached = (ends[0] <= x) & (x <= ends[1])
        readings, x = readings[reached], x[reached]
        if len(readings):
            noise = None if sigma is None else sigma[readings]
            plate = _Readings(analysis, request, rows, noise, counts[readings])
            table[:, readings] = x, *plate.limits(branch, responses[readings], x)
    _report(given, table, options.bracket is not None)
    return InverseResult(*(values.reshape(shape)[()] for values in table))


@dataclass(frozen=True)
class _Readings:
    """Those that share a curve."""

    analysis: Analysis
    request: Request
    rows: Callable[[Array], Array]
    sigma: Array | None
    counts: Array

    def limits(self, branch: Branch, y: Array, x: Array) -> list[Array]:
        fit, method = self.analysis.fit, self.request.method
        if method != "wald":
            accuracy = PROFILE_ACCURACY if method == "profile" else FULL_ACCURACY
            return list(branch.limits(partial(self._band, y), y, x, accuracy))
        estimate = estimate_readings(fit, self.rows(x), self.sigma, self.counts)
        half_width = (critical_values(fit, estimate, self.request.level) * estimate.deviation)[0]
        reach = branch.reach(y, x, half_width * fit.scaling.y_scale)
        return [x - reach, x + reach]

    def _band(self, y: Array, x: Array, readings: Array) -> Array:
        # Readings of like noise walk over the same points.
        keys = [x, self.counts[readings], *([] if self.sigma is None else [self.sigma[readings]])]
        distinct, place = np.unique(np.column_stack(keys), axis=0, return_inverse=True)
        x, counts, *sigma = distinct.T
        fit, workers = self.analysis.fit, self.analysis.workers
        estimate = estimate_readings(fit, self.rows(x), sigma[0] if sigma else None, counts)
        place, extremes = place.ravel(), np.tile([np.inf, -np.inf], (len(x), 1))
        np.minimum.at(extremes[:, 0], place, y[readings])
        np.maximum.at(extremes[:, 1], place, y[readings])
        return reading_limits(fit, estimate, counts, extremes, self.request, workers)[place]


def _branch(
    analysis: Analysis, rows: Callable[[Array], Array], knots: Array, ends: Array
) -> Branch:
    fit = analysis.fit

    def curve(x: Array) -> Array:
        table, heights = rows(x), np.full(len(x), np.nan)
        if (defined := np.isfinite(table).all(axis=1)).any():
            heights[defined] = fit.predict(table[defined])[:, 0]
        return heights

    # A flexible curve may waver on a plateau, by less than its noise.
    branch = Branch.through(curve, knots, np.sqrt(fit.variance[0]) * fit.scaling.y_scale[0])
    if branch is None:
        raise ValueError(
            f"inverse_interval needs a curve that is monotone over the "
            f"{'bracket' if np.isfinite(ends).any() else 'data'}, from {knots[0]:g} to "
            f"{knots[-1]:g}, and this one is not. Give a bracket=(low, high) in which it only "
            "rises or only falls."
        )
    return branch


def _within(knots: Array, ends: Array) -> Array:
    knots = np.unique(np.r_[knots[(ends[0] < knots) & (knots < ends[1])], ends[np.isfinite(ends)]])
    if len(knots) < 2:
        raise ValueError(
            "The training rows give no range in which to seek this input. Give a finite "
            "bracket=(low, high)."
        )
    return knots


def _checked_bracket(bracket: Any) -> Array:
    ends = np.asarray((-np.inf, np.inf) if bracket is None else bracket, dtype=float)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(f"bracket must be two numbers, the lower one first; got {bracket!r}.")
    return ends


def _where_read(name: str, values: ArrayLike, y: ArrayLike) -> Array:
    """A value for each reading. A missing reading has no use for its own, and gets 1."""
    missing = np.isnan(np.asarray(y, dtype=float)).ravel()
    values = per_reading(name, values, np.shape(y)).copy()
    values[missing] = 1
    return values


def _checked_counts(options: InverseOptions, y: ArrayLike) -> Array:
    counts = _where_read("n_replicates", options.n_replicates, y)
    for count in np.unique(counts).tolist():
        check.check_count("n_replicates", count)
    if options.kind == "confidence" and (counts > 1).any():
        raise ValueError(
            "n_replicates does not apply to kind='confidence', which takes y as an exact mean. "
            "For measured readings, pass kind='prediction'."
        )
    return counts


def _report(y: Array, table: Array, bracketed: bool) -> None:
    problems, unread = [], np.isnan(table[0])
    if n_missing := np.isnan(y).sum():
        problems.append(f"{n_missing} of {len(y)} readings are missing, and so are their results.")
    if len(beyond := y[unread & ~np.isnan(y)]):
        problems.append(
            f"{len(beyond)} of {len(y)} readings are out of range, and their results are NaN: the "
            f"curve never reaches y={beyond[0]:g}{' within the bracket' * bracketed}. Measure "
            "them again at another dilution, or extend the standards."
        )
    if n_failed := np.isnan(table[1:, ~unread]).sum():
        problems.append(
            f"{n_failed} of {2 * len(y)} limits could not be computed, and are NaN. Try another "
            "method, or a simpler model."
        )
    if problems:
        warn(" ".join(problems), ConvergenceWarning if n_failed else UserWarning)
