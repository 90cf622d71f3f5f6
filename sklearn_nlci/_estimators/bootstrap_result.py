"""The reusable result of `bootstrap`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._inference import bootstrap
from .._inference.replicates import Replicates
from .._models.calls import Function
from .._solver.batch import BLOCK, Array, blocks
from .._solver.threads import numerical_work
from . import validation as check
from .analysis import Analysis
from .functions import FunctionResult, Options, function_limits, identified_fit
from .reporting import reported


class BootstrapResult:
    """Bootstrap refits of an estimator, to be asked about any rows without refitting.

    Make one with an estimator's ``bootstrap`` method. Results have the shape of
    ``predict(X)``, and later changes to the estimator do not affect them.

    Attributes
    ----------
    n_resamples : int
        The number of refits.
    n_failed : int
        How many of them did not converge, even when retried. They are kept, as they
        stood at their last step.
    resampling : str
        The scheme that drew the samples.

    Examples
    --------
    >>> from sklearn_nlci import LogisticSumRegressor
    >>> from sklearn_nlci.datasets import load_bean_root
    >>> model = LogisticSumRegressor(1, alpha=0, fit_intercept=False, random_state=0)
    >>> result = model.fit(*load_bean_root()).bootstrap(5000)
    >>> result.standard_error([[7.5]]).round(1)
    array([0.4])
    >>> result.predict_interval([[7.5]], "bca", confidence_level=0.9).round()
    array([[14., 15.]])
    """

    def __init__(self, analysis: Analysis, replicates: Replicates) -> None:
        self._analysis, self._replicates = analysis, replicates
        self.n_resamples = len(replicates.theta)
        self.n_failed = int(replicates.failed.sum())
        self.resampling = replicates.resampler.scheme

    def __repr__(self) -> str:
        return (
            f"BootstrapResult(n_resamples={self.n_resamples}, "
            f"resampling={self.resampling!r}, n_failed={self.n_failed})"
        )

    @property
    def params(self) -> Array:
        """Each refit's parameters, of shape ``(n_resamples, n_params)``, ordered as ``params_``.

        Only for a curve, or a network with ``alpha=0``.
        """
        fit = identified_fit(self._analysis, "BootstrapResult.params")
        return self._replicates.values(fit.parameter_values)[0].T

    def predictions(self, X: ArrayLike) -> Array:
        """Replicates of the predictions, along a new first axis.

        Their quantiles are the ``"percentile"`` limits. Without weight decay they are the
        refits' own predictions. With it, refits vary too little and shrink the curve a second
        time, so they are centred on the fit and given the doubt that they lack.
        """
        values = self._draws(self._analysis.rows(X))
        return np.moveaxis(self._analysis.shaped(values), -1, 0)

    def standard_error(self, X: ArrayLike) -> Array:
        """The standard deviation of `predictions`."""
        return self._by_blocks(X, lambda rows: self._draws(rows).std(axis=-1, ddof=1))

    def bias(self, X: ArrayLike) -> Array:
        """The mean of the refits' own predictions, less the estimator's prediction."""
        means = self._by_blocks(X, lambda rows: self._values(rows).mean(axis=-1))
        return means - self._analysis.estimator.predict(X)

    def bias_corrected(self, X: ArrayLike) -> Array:
        """The estimator's prediction, less its bias. This adds some variance."""
        return self._analysis.estimator.predict(X) - self.bias(X)

    def predict_interval(
        self,
        X: ArrayLike,
        method: str = "bootstrap",
        *,
        confidence_level: float = 0.95,
        kind: str = "confidence",
        simultaneous: bool | str = False,
        sigma: ArrayLike | None = None,
    ) -> Array:
        """Limits by ``"bootstrap"``, ``"percentile"``, ``"bca"`` or ``"basic"``.

        The arguments and the result are those of the estimator's ``predict_interval``.
        """
        rows = self._analysis.rows(X)
        check.check_choice("method", method, bootstrap.METHODS)
        request, levels = self._analysis.request(
            len(rows), method, confidence_level, kind, simultaneous, sigma
        )
        check.check_resamples(self.n_resamples, request.tail)
        limits = self._analysis.shaped(
            self._analysis.limits(rows, request, levels, self._replicates)
        )
        return reported(limits, self._replicates)

    def function_interval(
        self,
        func: Function,
        X: ArrayLike | None = None,
        method: str = "bootstrap",
        *,
        confidence_level: float = 0.95,
        simultaneous: bool | str = False,
    ) -> FunctionResult:
        """Limits for a function of the parameters, or of the mean response at X.

        The arguments and the result are those of the estimator's ``function_interval``.
        """
        rows = None if X is None else self._analysis.rows(X)
        options = Options(method, confidence_level, simultaneous)
        return function_limits(self._analysis, func, rows, None, options, self._replicates)

    @numerical_work()
    def _values(self, rows: Array) -> Array:
        """Shape ``(n_rows, n_outputs, n_resamples)``, in the user's units."""
        fit = self._replicates.fit
        values = fit.scaling.responses(self._replicates.values(fit.response(rows)).T)
        return np.moveaxis(fit.noise.support.means(values), 0, -1)

    @numerical_work()
    def _draws(self, rows: Array) -> Array:
        """`_values`, with all the doubt that the intervals count."""
        fit = self._replicates.fit
        estimate = fit.estimate_response(rows)
        draws = estimate.centre[..., None] + self._replicates.errors(estimate)
        return fit.confined(estimate.quantity.in_user_units(draws), estimate).swapaxes(0, 1)

    def _by_blocks(self, X: ArrayLike, statistic: Callable[[Array], Array]) -> Array:
        rows = self._analysis.rows(X)
        size = 8 * BLOCK // (self.n_resamples * self._replicates.fit.model.n_outputs)
        parts = [statistic(rows[part]) for part in blocks(len(rows), size)]
        return self._analysis.shaped(np.concatenate(parts))
