"""Turn a user's function, or sums over rows, into a quantity, and find its limits."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from .._fitting.record import Fit
from .._inference import bootstrap
from .._inference.intervals import Request, interval_limits
from .._inference.poles import straddles_a_pole
from .._inference.profile.monotone import mapped_limits
from .._inference.replicates import Replicates
from .._inference.ridges import varies_along_a_ridge
from .._models.calls import Function
from .._models.derived import Bounds, FunctionValues, InverseTransform, WeightedSums
from .._models.quantity import Quantity
from .._models.user_function import Arguments, AsTable, ByName, UserFunction, describe
from .._solver.batch import Array
from .._solver.threads import numerical_work
from . import validation as check
from .analysis import Analysis
from .reach import within_reach
from .reporting import reported
from .validation import RandomState

# These need no derivative of the function, unless weight decay hides some doubt from refits.
WITHOUT_DERIVATIVES = ("percentile", "basic")
# A function is tried at this many points, each value so many standard errors from its estimate.
# The count is a prime that an axis of the function's own is unlikely to share.
N_NEARBY, NEARBY = 13, 2.0


class FunctionResult(NamedTuple):
    """An estimate with its limits. Each has the shape of the quantity."""

    estimate: Any
    lower: Any
    upper: Any


@dataclass(frozen=True)
class Options:
    """A user's choice of interval, not yet checked."""

    method: str
    confidence_level: float = 0.95
    simultaneous: bool | str = False
    resampling: str | None = None
    n_resamples: int | None = None
    random_state: RandomState = None

    @classmethod
    def of(cls, method: str, given: dict[str, Any]) -> Options:
        for name in given:
            check.check_choice("Each option", name, [field.name for field in fields(cls)])
        return cls(method, **given)


@numerical_work()
def function_limits(
    analysis: Analysis,
    func: Function,
    rows: Array | None,
    link: InverseTransform | None,
    options: Options,
    replicates: Replicates | None = None,
) -> FunctionResult:
    """For a function of the mean response at ``rows`` or, without any, of the parameters.

    ``replicates`` are refits that were made beforehand.
    """
    if not callable(func):
        raise ValueError(f"func must be a function; got {func!r}.")
    fit = analysis.fit_with_noise()
    inner, arguments = _parameters(analysis, func) if rows is None else _response(analysis, rows)
    bounds = (-np.inf, np.inf) if rows is None else _bounds(fit)
    centre, errors, nearby = _surroundings(fit, inner, bounds)
    linked = _Linked(None if rows is None else link, fit.model.n_outputs)
    user = UserFunction.checked(func, arguments, linked(centre[None])[0], linked(nearby))
    quantity = FunctionValues(
        inner,
        fit.members.theta,
        bounds,
        _Composed(user, linked),
        errors,
        np.arange(len(user.size))[None],
    )
    if fit.uncertainty.why_unidentified or options.method not in WITHOUT_DERIVATIVES:
        _check_smooth(fit, quantity, centre, nearby, func)
    advice = (
        f"{describe(func)} may raise an error, or return NaN, at values that the data allow. If it "
        "seeks a root, widen its bracket."
    )
    estimate, *limits = (p[0] for p in _limits(analysis, quantity, options, replicates, advice))
    if rows is not None:
        limits = within_reach(limits, quantity.func, centre, fit.noise.support)
    return FunctionResult(*(part.reshape(user.shape)[()] for part in (estimate, *limits)))


@numerical_work()
def sum_limits(
    analysis: Analysis, rows: Array, weights: Array, link: InverseTransform | None, options: Options
) -> FunctionResult:
    """For ``m`` sums of the mean response, over ``(m, r, n_features)`` rows."""
    fit = analysis.fit_with_noise()
    response = fit.response(rows.reshape(-1, rows.shape[2]))
    quantity = WeightedSums(
        response, fit.members.theta, _bounds(fit), weights[None], link, fit.typical_noise()
    )
    estimate, *limits = (part.T for part in _limits(analysis, quantity, options))
    if link is None and np.all(weights >= 0):  # an average stays within the response's bounds
        limits = [fit.noise.support.confine(end, estimate, observed=False) for end in limits]
    return FunctionResult(*map(analysis.shaped, (estimate, *limits)))


def identified_fit(analysis: Analysis, purpose: str) -> Fit:
    fit = analysis.fit_with_noise()
    if reason := fit.uncertainty.why_unidentified:
        raise ValueError(
            f"{purpose} needs identified parameters, and {reason}. Fit with alpha=0, or use "
            "CurveRegressor."
        )
    return fit


def _limits(
    analysis: Analysis,
    quantity: Quantity,
    options: Options,
    replicates: Replicates | None = None,
    advice: str = "",
) -> tuple[Array, ...]:
    fit = analysis.fit
    methods = bootstrap.METHODS if replicates else check.ANY_QUANTITY_METHODS
    check.check_choice("method", options.method, methods)
    request = check.check_request(
        options.method, options.confidence_level, options.simultaneous, int(np.prod(quantity.shape))
    )
    if replicates:
        check.check_resamples(len(replicates.theta), request.tail)
    else:
        replicates = analysis.replicates_for(
            request, options.resampling, options.n_resamples, options.random_state
        )
    estimate = fit.uncertainty.estimate(quantity)
    limits = _through_one_parameter(analysis, quantity, request)
    if limits is None:
        limits = interval_limits(fit, estimate, request, replicates, analysis.workers)
    limits[varies_along_a_ridge(fit, estimate)] = -np.inf, np.inf
    if replicates and isinstance(quantity, FunctionValues):
        limits[straddles_a_pole(quantity, replicates, request.tail)] = -np.inf, np.inf
    reported(limits, replicates, advice)
    return estimate.centre, limits[..., 0], limits[..., 1]


def _through_one_parameter(
    analysis: Analysis, quantity: Quantity, request: Request
) -> Array | None:
    """The profile limits of a function, if it is a monotone one of a single parameter."""
    if request.method != "profile" or request.simultaneous:
        return None
    if not isinstance(quantity, FunctionValues) or quantity.same_at_every_minimum:
        return None
    if quantity.inner.shape != (1, 1):
        return None
    fit = analysis.fit
    estimate = fit.uncertainty.estimate(quantity.inner)
    ends = interval_limits(fit, estimate, request, None, analysis.workers)
    is_it = (fit.parameters.matrix == quantity.inner.gradient(fit.members.theta[0]).T).all(axis=1)
    sign = fit.recipe.start_signs(fit.parameters.names)[is_it.argmax()]
    limits = mapped_limits(quantity.func, quantity.points(quantity.average)[0], ends[0], sign)
    return None if np.isnan(limits).any() else limits


def _bounds(fit: Fit) -> Bounds:
    """Those that ``predict`` keeps to, in the model's units. Rounding cannot cross them."""
    low, high = fit.scaling.targets(fit.noise.support.ends)[0].T
    return low[:, None] + fit.rounding, high[:, None] - fit.rounding


def _parameters(analysis: Analysis, func: Function) -> tuple[Quantity, Arguments]:
    fit = identified_fit(analysis, "Without X, function_interval")
    known = fit.parameters.arguments
    arguments = ByName.of(func, list(known))
    places = [known[name] for name in arguments.names]
    levels = tuple(tuple(place) if isinstance(place, dict) else None for place in places)
    positions = np.hstack([list(p.values()) if isinstance(p, dict) else p for p in places])
    return fit.parameter_values.select(positions), replace(arguments, levels=levels)


def _response(analysis: Analysis, rows: Array) -> tuple[Quantity, Arguments]:
    table = analysis.shaped(np.empty((len(rows), analysis.fit.model.n_outputs)))
    return analysis.fit.response(rows), AsTable(table.shape)


def _surroundings(fit: Fit, inner: Quantity, bounds: Bounds) -> tuple[Array, Array, Array]:
    """The flattened values that a function is given, their errors, and some points nearby."""
    estimate = fit.uncertainty.estimate(inner)
    inside = np.clip(estimate.centre, *bounds)
    ends = np.stack([inside, inside + estimate.deviation], axis=-1)
    centre, one_error_out = inner.in_user_units(ends).T.reshape(2, -1)
    errors = one_error_out - centre
    reach = NEARBY * np.where(np.isfinite(errors), errors, np.abs(centre) / 10)
    draws = np.random.default_rng(0).standard_normal((N_NEARBY, len(centre)))
    return centre, errors, centre + reach * draws


def _check_smooth(
    fit: Fit, quantity: FunctionValues, centre: Array, nearby: Array, func: Function
) -> None:
    """Refuse a function that moves in steps, which a derivative of zero would call certain."""
    values = quantity.func(np.vstack([centre, nearby]))
    flat = ~quantity.gradient(fit.members.theta[0]).any(axis=0)
    if not (np.abs(values[1:, flat] - values[0, flat]) > 1e-9 * np.abs(values[0, flat])).any():
        return
    remedy = (
        "take quantiles of it over predict_distribution(X, kind='confidence').rvs(2000)"
        if fit.uncertainty.why_unidentified
        else "use method='percentile'"
    )
    raise ValueError(
        f"{describe(func)} is flat at the fitted values but changes close by, as argmax or a "
        f"comparison does, so its derivative says nothing of its doubt. Make it smooth, or "
        f"{remedy}."
    )


@dataclass(frozen=True)
class _Linked:
    """Carries ``(batch, n)`` flattened responses through a link, if there is one."""

    link: InverseTransform | None
    n_outputs: int

    def __call__(self, points: Array) -> Array:
        if self.link is None:
            return points
        return self.link(points.reshape(-1, self.n_outputs)).reshape(points.shape)


@dataclass(frozen=True)
class _Composed:
    outer: UserFunction
    inner: _Linked

    def __call__(self, points: Array) -> Array:
        return self.outer(self.inner(points))
