"""The questions about a fit that go beyond intervals for predictions."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._fitting.record import Fit
from .._inference import bootstrap, curvature
from .._inference.bands import critical_value
from .._inference.intervals import interval_limits
from .._inference.inverse import InverseResult, invert_band, wald_inverse
from .._inference.parameters import parameter_query
from .._inference.profile import profile_distances
from .._inference.query import Query, response_query
from .._solver.batch import Array
from .._solver.parallel import numerical_work
from . import validation as check
from .base import IntervalRegressor
from .reporting import reported
from .summary import Summary, summarise
from .validation import RandomState


class ParameterMap(NamedTuple):
    """The user's parameters are ``offset + matrix @ theta``."""

    offset: Array
    matrix: Array
    names: list[str]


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


class NonlinearRegressor(IntervalRegressor):
    """Adds the tools of nonlinear regression to the interval methods."""

    @abstractmethod
    def _parameter_map(self) -> ParameterMap: ...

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
        covariance : {"expected", "observed", "sandwich"}, default="expected"
            For ``"delta"``: ``s^2`` times ``inv(J'J)``, ``inv(H)`` or
            ``inv(H) J'J inv(H)``, where ``H`` is half the Hessian of the sum of squares.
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
        fit = self._identified_fit("parameter_interval")
        check.check_choice("method", method, ("delta", "profile", *bootstrap.METHODS))
        check.check_choice("covariance", covariance, curvature.COVARIANCES)
        offset, matrix, _ = self._parameter_map()
        request = check.check_request(method, confidence_level, simultaneous, len(offset))
        if covariance != "expected":
            if method != "delta":
                check.check_unused(f"to method={method!r}", covariance=covariance)
            fit = curvature.with_covariance(
                self._curved_fit(f"covariance={covariance!r}"), covariance
            )
        replicates = self._replicates_for(request, resampling, n_resamples, random_state)
        limits = interval_limits(
            fit, parameter_query(fit, matrix), request, replicates, self._workers
        )
        return reported(offset[:, None] + limits[0], replicates)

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
            The trace follows the fit's own minimum, out to the threshold for this level.

        Returns
        -------
        trace : ProfileTrace
            Values of the quantity, with the profile t statistic at each.
        """
        fit = self._inference_fit()
        if (x is None) == (parameter is None):
            raise ValueError("Give either x or parameter, and not both.")
        check.check_choice("output", output, range(fit.model.n_outputs))
        if x is None:
            name, query, shift = self._one_parameter(parameter)
            scale = 1.0
        else:
            rows = self._check_rows(x if np.ndim(x) == 2 else np.reshape(x, (1, -1)))
            if len(rows) != 1:
                raise ValueError(f"x must be one row; got {len(rows)}.")
            name = f"mean response at {', '.join(f'{value:g}' for value in rows[0])}"
            query = response_query(fit, rows)
            shift, scale = fit.scaling.y_shift[output], fit.scaling.y_scale[output]
        reach = critical_value(fit, query, check.check_level(confidence_level), False, 1)
        tau = reach * np.arange(-20, 21) / 20
        distances = profile_distances(fit, query, tau, self._workers)[output, 0]
        estimate = shift + scale * query.centre[output, 0]
        reached = np.isfinite(reported(distances))
        variance = fit.variance[output] * fit.scaling.y_scale[output] ** 2
        return ProfileTrace(
            name=name,
            values=estimate + scale * np.sign(tau[reached]) * distances[reached],
            tau=tau[reached],
            sum_of_squares=variance * (fit.dof + tau[reached] ** 2),
            estimate=float(estimate),
            standard_error=float(scale * query.deviation[output, 0]),
            dof=fit.dof,
        )

    @numerical_work()
    def inverse_interval(
        self,
        y: ArrayLike,
        method: str = "delta",
        *,
        confidence_level: float = 0.95,
        kind: str = "confidence",
        sigma: float | None = None,
    ) -> InverseResult:
        """Find the x at which a monotone curve of one input reaches ``y``, with limits.

        Parameters
        ----------
        y : float or array-like of shape (n_values,)
            The responses.
        method : {"delta", "profile", "wald"}, default="delta"
            The first two give the x at which that method's interval contains ``y``.
            ``"wald"`` gives symmetric limits from the curve's slope.
        confidence_level : float, default=0.95
            The coverage wanted.
        kind : {"confidence", "prediction"}, default="confidence"
            ``"confidence"`` takes ``y`` as a mean response, as for an ED50.
            ``"prediction"`` takes it as one new observation, as on a standard curve.
        sigma : float, default=None
            That observation's noise level, as in `predict_interval`.

        Returns
        -------
        result : InverseResult
            ``estimate``, ``lower`` and ``upper``, each of the shape of ``y``. A limit is
            infinite if the band never leaves ``y`` on that side.
        """
        fit = self._inference_fit()
        check.check_choice("method", method, ("delta", "profile", "wald"))
        if fit.sample.X.shape[1] > 1 or fit.model.n_outputs > 1:
            raise ValueError("inverse_interval needs a model with one input and one output.")
        responses = check_array(np.ravel(y), ensure_2d=False, dtype=np.float64, input_name="y")
        any_row = fit.sample.X[:1]
        request, level = self._request(any_row, method, confidence_level, kind, False, sigma)

        def band(x: Array) -> Array:
            query = response_query(fit, x[:, None], level)
            limits = interval_limits(fit, query, request, None, self._workers)[0]
            return fit.scaling.responses(limits)

        if method == "wald":
            critical = critical_value(fit, response_query(fit, any_row), request.level, False, 1)
            result = wald_inverse(fit, responses, critical, level)
        else:
            result = invert_band(fit, responses, band)
        reported(np.array(result[1:]))
        return InverseResult(*(values.reshape(np.shape(y))[()] for values in result))

    @numerical_work()
    def curvature(self, confidence_level: float = 0.95) -> curvature.Curvature:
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
        return curvature.curvature(
            self._curved_fit("curvature"), check.check_level(confidence_level)
        )

    @numerical_work()
    def summary(self) -> Summary:
        """Report on the fit, the noise, the parameters and the trust due to linearisation.

        Returns
        -------
        report : str
            Text that also shows unquoted at a prompt.
        """
        check_is_fitted(self)
        parameters = None if self._fit.decayed else self._parameter_map()
        return summarise(type(self).__name__, self._fit, parameters)

    def _identified_fit(self, purpose: str) -> Fit:
        fit = self._inference_fit()
        if fit.decayed:
            raise ValueError(
                f"{purpose} needs identified parameters, and weight decay leaves the "
                "weights unidentified. Fit with alpha=0, or use CurveRegressor."
            )
        return fit

    def _curved_fit(self, purpose: str) -> Fit:
        fit = self._inference_fit()
        if reason := curvature.obstacle(fit):
            raise ValueError(f"{purpose} is not available: {reason}.")
        return fit

    def _one_parameter(self, parameter: int | str | None) -> tuple[str, Query, float]:
        fit = self._identified_fit("A parameter's profile")
        offset, matrix, names = self._parameter_map()
        if isinstance(parameter, str):
            check.check_choice("parameter", parameter, names)
            parameter = names.index(parameter)
        index = check.check_count("parameter", parameter, 0)
        check.check_choice("parameter", index, range(len(names)))
        return names[index], parameter_query(fit, matrix[[index]]), offset[index]
