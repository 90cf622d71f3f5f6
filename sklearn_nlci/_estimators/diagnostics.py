"""The questions about a fit that go beyond intervals for predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from .._inference.bands import critical_values
from .._inference.curvature import Curvature, curvature
from .._inference.information import obstacle
from .._inference.intervals import interval_limits
from .._inference.profile.limits import profile_deviations
from .._inference.profile.region import regions_apart
from .._inference.regions import Plane
from .._models.quantity import Quantity
from .._solver.batch import Array
from .._solver.threads import numerical_work
from . import validation as check
from .analysis import Analysis
from .base import analysis_of
from .calibration import CalibratingRegressor
from .checks import CheckedRegressor
from .functions import identified_fit
from .quantities import QuantityRegressor
from .region import JointRegion
from .reporting import reported, warn
from .validation import RandomState

# Points of a trace on each side of the estimate.
TRACE_POINTS = 20


@dataclass(frozen=True)
class ProfileTrace:
    """The profile of one prediction or parameter.

    Attributes
    ----------
    name : str
        What was profiled.
    values : ndarray
        Values of that quantity, rising. Those that the profile never reaches are left out.
    tau : ndarray
        The profile t statistic at each: ``sqrt(S - S_min) / s``, signed.
    sum_of_squares : ndarray
        The least residual sum of squares at each. Under weight decay, ``S_min`` plus
        the rise in the penalised sum.
    estimate, standard_error : float
        A linear model has ``tau = (values - estimate) / standard_error``.
    dof : float
        The degrees of freedom of t.
    """

    name: str
    values: Array
    tau: Array
    sum_of_squares: Array
    estimate: float
    standard_error: float
    dof: float


class NonlinearRegressor(QuantityRegressor, CalibratingRegressor, CheckedRegressor):
    """Adds the tools of nonlinear regression to the interval methods."""

    @numerical_work()
    def parameter_interval(
        self,
        method: str = "delta",
        *,
        confidence_level: float = 0.95,
        simultaneous: bool | str = False,
        covariance: str = "expected",
        resampling: str | None = None,
        n_resamples: int | None = None,
        random_state: RandomState = None,
    ) -> Array:
        """Give limits for the parameters of a curve, or of a network with ``alpha=0``.

        Parameters
        ----------
        method : str, default="delta"
            Any method of `predict_interval` but ``"conformal"``.
        confidence_level : float, default=0.95
            The coverage wanted.
        simultaneous : {False, True, "bonferroni", "scheffe"}, default=False
            Whether the limits hold for all parameters at once.
        covariance : {"expected", "sandwich", "observed", "hessian_sandwich"}, default="expected"
            For ``"delta"``. ``"expected"`` is the fit's own: ``s^2 inv(J'J)`` under constant
            noise. ``"sandwich"`` is White's robust covariance with the small-sample correction
            HC3. The last two are ``s^2`` times ``inv(H)`` and ``inv(H) J'J inv(H)``, where
            ``H`` is half the Hessian of the sum of squares.
        resampling : str, default=None
            As in `predict_interval`.
        n_resamples : int, default=None
            As in `predict_interval`.
        random_state : int, RandomState or Generator, default=None
            As in `predict_interval`.

        Returns
        -------
        limits : ndarray of shape (n_params, 2)
            In the order of ``params_``. They are infinite for a parameter that the data
            cannot determine.
        """
        check.check_choice("method", method, check.ANY_QUANTITY_METHODS)
        analysis = self._analysis_under(covariance, method)
        fit = identified_fit(analysis, "parameter_interval")
        request = check.check_request(
            method, confidence_level, simultaneous, len(fit.parameters.names)
        )
        replicates = analysis.replicates_for(request, resampling, n_resamples, random_state)
        estimate = fit.uncertainty.estimate(fit.parameter_values)
        limits = interval_limits(fit, estimate, request, replicates, analysis.workers)
        apart = regions_apart(fit, limits[0], request.level) if method == "profile" else []
        sided = fit.recipe.start_signs(fit.parameters.names) * estimate.centre[0] >= 0
        if names := [name for name in apart if not sided[fit.parameters.names.index(name)]]:
            warn(
                f"The confidence region of {', '.join(names)} has two parts: values beyond a gap, "
                "outside these limits, fit the data too. If they are impossible, exclude them "
                "with bounds.",
                UserWarning,
            )
        return reported(limits[0], replicates)

    @numerical_work()
    def profile(
        self,
        x: ArrayLike | None = None,
        *,
        parameter: int | str | None = None,
        output: int = 0,
        confidence_level: float = 0.99,
    ) -> ProfileTrace:
        """Trace the profile of the mean response at one row, or of one parameter.

        Parameters
        ----------
        x : float or array-like of shape (n_features,) or (1, n_features), default=None
            The row whose mean response is profiled.
        parameter : int or str, default=None
            Instead of ``x``: the position or name of a parameter.
        output : int, default=0
            Which output, if there are several.
        confidence_level : float, default=0.99
            The trace goes out to the threshold for this level.

        Returns
        -------
        trace : ProfileTrace
            Values of the quantity, with the profile t statistic at each.
        """
        analysis = analysis_of(self)
        fit = analysis.fit_with_noise()
        if (x is None) == (parameter is None):
            raise ValueError("Give either x or parameter, and not both.")
        check.check_choice("output", output, range(fit.model.n_outputs))
        name, quantity = _one_parameter(analysis, parameter) if x is None else _one_row(analysis, x)
        estimate, row = fit.uncertainty.estimate(quantity), 0 if x is None else output
        reach = critical_values(fit, estimate, check.check_level(confidence_level))
        scores = reach[..., None] * np.arange(-TRACE_POINTS, TRACE_POINTS + 1) / TRACE_POINTS
        deviations = profile_deviations(fit, estimate, scores, analysis.workers)
        offsets = reported(np.where(scores == 0, 0, scores * deviations)[row, 0])
        # What is inside one threshold is inside every higher one.
        for side in (offsets[TRACE_POINTS:], offsets[TRACE_POINTS::-1]):
            side[...] = np.sign(side) * np.fmax.accumulate(np.abs(side))
        reached = np.isfinite(offsets)
        steps = np.r_[0, estimate.deviation[row, 0], offsets[reached]]
        centre, one_error_out, *values = quantity.in_user_units(estimate.centre[..., None] + steps)[
            row, 0
        ]
        tau, variance = (
            scores[row, 0, reached],
            fit.variance[output] * fit.scaling.y_scale[output] ** 2,
        )
        least = np.sum(fit.precision[output] * fit.residuals[output] ** 2) / fit.variance[output]
        inflation = (estimate.scale / quantity.by_row(fit.variance)[:, None])[row, 0]
        return ProfileTrace(
            name=name,
            values=np.array(values),
            tau=tau,
            sum_of_squares=variance * (least + inflation * tau**2),
            estimate=float(centre),
            standard_error=float(one_error_out - centre),
            dof=float(estimate.dof[row, 0]),
        )

    @numerical_work()
    def joint_region(
        self,
        parameters: Sequence[int | str] = (0, 1),
        method: str = "profile",
        *,
        confidence_level: float = 0.95,
    ) -> JointRegion:
        """Give a confidence region for two parameters of a curve, or of a network with ``alpha=0``.

        Parameters
        ----------
        parameters : pair of int or str, default=(0, 1)
            Their positions or names. Any other parameters are left free.
        method : {"profile", "delta"}, default="profile"
            The contour of the likelihood, or Wald's ellipse.
        confidence_level : float, default=0.95
            How often the region is to hold both true values.

        Returns
        -------
        region : JointRegion
            It says which pairs of values it ``contains``, and gives their ``pvalue``.
        """
        analysis = analysis_of(self)
        fit = identified_fit(analysis, "joint_region")
        check.check_choice("method", method, ("profile", "delta"))
        given = [parameters] if isinstance(parameters, str | Integral) else parameters
        positions = [_position(fit.parameters.names, parameter) for parameter in given]
        if len(positions) != 2 or positions[0] == positions[1]:
            raise ValueError(f"parameters must be two different parameters; got {parameters!r}.")
        names = tuple(fit.parameters.names[position] for position in positions)
        pair = fit.parameter_values.select(np.array(positions))
        if not pair.slopes[0].any(axis=0).all():
            raise ValueError(f"One of {names[0]} and {names[1]} is fixed, so they have no region.")
        if not np.isfinite(fit.uncertainty.estimate(pair).deviation).all():
            raise ValueError(
                f"The data cannot determine both {names[0]} and {names[1]}, so their region has "
                "no end. Choose other parameters, or a simpler model."
            )
        level = check.check_level(confidence_level)
        return JointRegion(Plane.of(fit, pair), names, method, level, analysis.workers)

    @numerical_work()
    def curvature(self, confidence_level: float = 0.95) -> Curvature:
        """Measure how far the model is from linear, near the fit.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The level at which the cut-off is set.

        Returns
        -------
        curvature : Curvature
            Bates and Watts's intrinsic and parameter-effects curvatures, maximum and
            root mean square, with the cut-off.
        """
        fit = analysis_of(self).fit_with_noise()
        if reason := obstacle(fit):
            raise ValueError(f"curvature is not available: {reason}.")
        return curvature(fit, check.check_level(confidence_level))


def _one_parameter(analysis: Analysis, parameter: int | str | None) -> tuple[str, Quantity]:
    fit = identified_fit(analysis, "A parameter's profile")
    index = _position(fit.parameters.names, parameter)
    if not fit.parameters.matrix[index].any():
        raise ValueError(f"{fit.parameters.names[index]} is fixed, so it has no profile.")
    return fit.parameters.names[index], fit.parameter_values.select(slice(index, index + 1))


def _position(names: tuple[str, ...], parameter: object) -> int:
    if isinstance(parameter, str):
        check.check_choice("parameter", parameter, names)
        parameter = names.index(parameter)
    index = check.check_count("parameter", parameter, 0)
    check.check_choice("parameter", index, range(len(names)))
    return index


def _one_row(analysis: Analysis, x: ArrayLike) -> tuple[str, Quantity]:
    rows = analysis.rows(x if np.ndim(x) == 2 else np.reshape(x, (1, -1)))
    if len(rows) != 1:
        raise ValueError(f"x must be one row; got {len(rows)}.")
    name = f"mean response at {', '.join(f'{value:g}' for value in rows[0])}"
    return name, analysis.fit.response(rows)
