"""The estimators' methods for any quantity, and for the whole predictive distribution."""

from numpy.typing import ArrayLike

from .._models.calls import Function
from .base import IntervalRegressor, analysis_of
from .distribution import PredictiveDistribution
from .functions import FunctionResult, Options, function_limits
from .validation import RandomState


class QuantityRegressor(IntervalRegressor):
    """Adds inference on more than single predictions."""

    def function_interval(
        self,
        func: Function,
        X: ArrayLike | None = None,
        method: str = "delta",
        *,
        confidence_level: float = 0.95,
        simultaneous: bool | str = False,
        resampling: str | None = None,
        n_resamples: int | None = None,
        random_state: RandomState = None,
    ) -> FunctionResult:
        """Give limits for any function of the parameters, or of the mean response.

        Parameters
        ----------
        func : callable
            Returns a number or an array. Without X it takes the parameters that it names,
            as ``lambda rate: np.log(2) / rate`` does, or all of them as ``*params``. With X it
            takes an array like ``predict(X)``, as ``lambda m: m[1] - m[0]`` does.
        X : array-like of shape (n_samples, n_features), default=None
            The rows whose mean response ``func`` takes. A network under weight decay needs them.
        method : str, default="delta"
            Any method of `predict_interval` but ``"conformal"``.
        confidence_level : float, default=0.95
            The coverage wanted.
        simultaneous : {False, True, "bonferroni", "scheffe"}, default=False
            Whether the limits hold for all the results of ``func`` at once.
        resampling : str, default=None
            As in `predict_interval`.
        n_resamples : int, default=None
            As in `predict_interval`.
        random_state : int, RandomState or Generator, default=None
            As in `predict_interval`.

        Returns
        -------
        result : FunctionResult
            ``estimate``, ``lower`` and ``upper``, each of the shape that ``func`` returns.
            The limits are infinite for a quantity that the data cannot determine.
        """
        analysis = analysis_of(self)
        options = Options(
            method, confidence_level, simultaneous, resampling, n_resamples, random_state
        )
        rows = None if X is None else analysis.rows(X)
        return function_limits(analysis, func, rows, None, options)

    def predict_distribution(
        self, X: ArrayLike, kind: str = "prediction", sigma: ArrayLike | None = None
    ) -> PredictiveDistribution:
        """Give the whole distribution of new observations, or of the mean response.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Query rows.
        kind : {"prediction", "confidence"}, default="prediction"
            The distribution of new observations, or of the mean response.
        sigma : float or array-like of shape (n_samples,), default=None
            As in `predict_interval`.

        Returns
        -------
        distribution : PredictiveDistribution
            It has ``mean``, ``std``, ``cov``, ``ppf``, ``cdf``, ``sf`` and ``rvs``. Its quantiles
            are the ``"delta"`` limits.
        """
        analysis = analysis_of(self)
        return PredictiveDistribution(analysis, analysis.rows(X), kind, sigma)
