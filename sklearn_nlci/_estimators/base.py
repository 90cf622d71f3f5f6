"""Fitting, predicting and intervals: what all the estimators share."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._fitting.record import Fit, Recipe
from .._fitting.sample import Sample
from .._inference import bootstrap
from .._inference.conformal import conformal_limits
from .._inference.intervals import Request, interval_limits
from .._inference.query import response_query
from .._inference.replicates import Replicates, refit
from .._inference.resampling import SCHEMES, Resampler
from .._solver.batch import Array
from .._solver.parallel import Workers, numerical_work
from . import saving
from . import validation as check
from .bootstrap_result import BootstrapResult
from .reporting import reported, warn
from .validation import RandomState


class IntervalRegressor(saving.Saved, RegressorMixin, BaseEstimator, ABC):
    """A regressor with intervals. A subclass chooses the model."""

    noise: str
    max_iter: int
    tol: float
    n_jobs: int | None
    random_state: RandomState
    verbose: bool

    @abstractmethod
    def _recipe(self, **shared: Any) -> Recipe:
        """Check the subclass's own parameters, and join them to the shared ones."""

    @abstractmethod
    def _describe_model(self, fit: Fit) -> None:
        """Set the subclass's own fitted attributes."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Responses. Only the networks take several outputs.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers count repeats of a row. If any weight is fractional, all are
            relative precisions: the same as ``sigma = sample_weight ** -0.5``.
        sigma : array-like of shape (n_samples,), default=None
            Each row's noise level, up to a common factor that is estimated.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check.check_choice("noise", self.noise, ("auto", "constant", "varying"))
        recipe = self._recipe(
            noise=self.noise,
            max_iter=check.check_count("max_iter", self.max_iter),
            tol=check.check_number("tol", self.tol),
            seed=check.draw_seed(self.random_state),
        )
        # Validation records the features on its estimator. Until the fit has succeeded
        # that is a stand-in, so that a failure leaves an earlier fit whole.
        stand_in = copy(self)
        multi_output = get_tags(self).target_tags.multi_output
        rows, responses = validate_data(
            stand_in, X, y, dtype=np.float64, y_numeric=True, multi_output=multi_output
        )
        Y = check.check_responses(responses)
        counts, levels, has_sigma = check.counts_and_sigma(sample_weight, sigma, len(Y))
        with numerical_work():
            fit = recipe.fit(Sample.merge(rows, Y, counts, levels), self._workers)

        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({k: v for k, v in vars(stand_in).items() if k.endswith("_in_")})
        self._fit, self._has_sigma, self._flat = fit, has_sigma, responses.ndim == 1
        self.n_iter_ = max(fit.members.n_iter, 1)
        self.converged_ = fit.members.converged
        self.effective_params_ = fit.effective_params
        self.dof_ = max(fit.dof, 0.0)
        self.noise_varies_ = fit.noise.varies
        self.noise_std_ = self._shaped(fit.typical_noise()[None])[0]
        with numerical_work():
            self._describe_model(fit)
        if not self.converged_:
            warn(
                f"The fit did not converge in max_iter={self.max_iter} iterations. Raise "
                "max_iter, or try a simpler model or a better start."
            )
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict the mean response.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Query rows.
        return_std : bool, default=False
            Whether to return the standard deviation of a new observation too. It
            includes both the noise and the uncertainty of the fit.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        std : ndarray of the same shape
            Only if ``return_std`` is true.
        """
        rows = self._check_rows(X)
        mean = self._shaped(self._fit.predict(rows))
        if not return_std:
            return mean
        fit = self._inference_fit()
        with numerical_work():
            deviation = response_query(fit, rows, fit.sample.typical_sigma).deviation
        return mean, self._shaped(deviation.T * fit.scaling.y_scale)

    def predict_interval(
        self,
        X: ArrayLike,
        method: str = "delta",
        *,
        confidence_level: float = 0.95,
        kind: str = "confidence",
        simultaneous: bool | str = False,
        sigma: ArrayLike | None = None,
        resampling: str | None = None,
        n_resamples: int | None = None,
        random_state: RandomState = None,
    ) -> Array:
        """Give limits for the mean response, or for new observations.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Query rows.
        method : str, default="delta"
            ``"delta"`` (linearisation), ``"profile"`` (profile likelihood),
            ``"bootstrap"`` (studentised), ``"percentile"``, ``"bca"``, ``"basic"``, or
            ``"conformal"`` (CV+, for prediction intervals only).
        confidence_level : float, default=0.95
            The coverage wanted, between 0 and 1.
        kind : {"confidence", "prediction"}, default="confidence"
            Limits for the mean response, or for a new observation.
        simultaneous : {False, True, "bonferroni", "scheffe"}, default=False
            Whether the limits hold for all rows and outputs at once. ``True`` uses the
            largest absolute t, and is the narrowest. ``"scheffe"`` needs ``"delta"`` or
            ``"profile"``; ``"conformal"`` takes only ``"bonferroni"``.
        sigma : float or array-like of shape (n_samples,), default=None
            The new rows' noise levels, on the scale given to `fit`. For prediction
            intervals after a fit with ``sigma`` or fractional weights. By default, the
            root mean square of the training rows' levels.
        resampling : {"residuals", "pairs", "wild", "blocks"}, default=None
            For the bootstrap methods. By default residuals, or wild if the noise varies.
        n_resamples : int, default=None
            For the bootstrap methods. By default 1999, or more if the level needs it.
        random_state : int, RandomState or Generator, default=None
            For the bootstrap methods and ``"conformal"``. By default a seed fixed by
            `fit`, so that the same call gives the same answer.

        Returns
        -------
        limits : ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            Lower and upper limits. One that does not exist is infinite. One that could
            not be computed is NaN, with a warning.
        """
        rows = self._check_rows(X)
        check.check_choice("method", method, check.METHODS)
        request, levels = self._request(rows, method, confidence_level, kind, simultaneous, sigma)
        if method != "conformal":
            replicates = self._replicates_for(request, resampling, n_resamples, random_state)
            return reported(self._limits(rows, request, levels, replicates), replicates)
        check.check_unused("to method='conformal'", resampling=resampling, n_resamples=n_resamples)
        if levels is None:
            raise ValueError("method='conformal' gives only kind='prediction'; pass that too.")
        seed = self._seed(random_state)
        limits, failed = conformal_limits(
            self._fit, rows, levels, 2 * request.tail, seed, self._workers
        )
        return reported(self._shaped(limits), failed)

    def bootstrap(
        self,
        n_resamples: int = check.DEFAULT_RESAMPLES,
        resampling: str | None = None,
        strata: ArrayLike | None = None,
        random_state: RandomState = None,
        *,
        block_length: int | None = None,
    ) -> BootstrapResult:
        """Refit the model to resamples once, for any number of later questions.

        Parameters
        ----------
        n_resamples : int, default=1999
            How many refits.
        resampling : {"residuals", "pairs", "wild", "blocks"}, default=None
            By default residuals, wild if the noise varies, and pairs if there are strata.
        strata : array-like of shape (n_samples,), default=None
            A label for each training row. Pairs or residuals are then drawn within
            each label.
        random_state : int, RandomState or Generator, default=None
            By default a seed fixed by `fit`.
        block_length : int, default=None
            For ``"blocks"``: how many consecutive training rows stay together. By
            default ``1.5 * n_samples ** (1 / 3)``.

        Returns
        -------
        result : BootstrapResult
            Replicate predictions, standard errors, bias and intervals at any rows.
        """
        n_resamples = check.check_count("n_resamples", n_resamples, 2)
        replicates = self._resample(n_resamples, resampling, random_state, strata, block_length)
        reported(np.zeros(0), replicates)
        return BootstrapResult(copy(self), replicates)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, bool(self.verbose))

    def _check_rows(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _shaped(self, array: Array, axis: int = 1) -> Array:
        """Drop the output axis if y had none."""
        return array.squeeze(axis) if self._flat else array

    def _seed(self, random_state: RandomState) -> int:
        return self._fit.recipe.seed if random_state is None else check.draw_seed(random_state)

    def _inference_fit(self) -> Fit:
        check_is_fitted(self)
        fit = self._fit
        if fit.dof <= 0:
            raise ValueError(
                f"No degrees of freedom are left to estimate the noise: the model has "
                f"{fit.model.n_params} parameters for {fit.sample.n_observations:g} rows. "
                "Use more rows, a smaller model or, for a network, alpha='auto'."
            )
        return fit

    def _request(
        self,
        rows: Array,
        method: str,
        level: float,
        kind: str,
        simultaneous: bool | str,
        sigma: ArrayLike | None,
    ) -> tuple[Request, Array | float | None]:
        """The checked options, and the new rows' noise levels if they are to be included."""
        check.check_choice("kind", kind, check.KINDS)
        n_cells = len(rows) * self._fit.model.n_outputs
        request = check.check_request(method, level, simultaneous, n_cells)
        if kind == "confidence":
            check.check_unused("to kind='confidence', which holds no new noise", sigma=sigma)
            return request, None
        if not self._has_sigma:
            check.check_unused("after a fit without sigma or fractional weights", sigma=sigma)
        if sigma is None:
            return request, self._fit.sample.typical_sigma
        return request, check.check_sigma(sigma, len(rows))

    def _replicates_for(
        self,
        request: Request,
        resampling: str | None,
        n_resamples: int | None,
        random_state: RandomState,
    ) -> Replicates | None:
        if request.method in bootstrap.METHODS:
            n_resamples = check.check_resamples(n_resamples, request.tail)
            return self._resample(n_resamples, resampling, random_state)
        check.check_unused(
            f"to method={request.method!r}, which does not resample",
            resampling=resampling,
            n_resamples=n_resamples,
            random_state=random_state,
        )
        return None

    def _resample(
        self,
        n_resamples: int,
        resampling: str | None,
        random_state: RandomState,
        strata: ArrayLike | None = None,
        block_length: int | None = None,
        *,
        cold: bool = False,
    ) -> Replicates:
        fit = self._inference_fit()
        if resampling is None:
            varying = "wild" if fit.noise.varies else "residuals"
            resampling = varying if strata is None else "pairs"
        check.check_choice("resampling", resampling, SCHEMES)
        if resampling not in ("pairs", "residuals"):
            check.check_unused(f"to resampling={resampling!r}", strata=strata)
        if resampling != "blocks":
            check.check_unused(f"to resampling={resampling!r}", block_length=block_length)
        n_rows = len(fit.sample.source_row)
        resampler = Resampler(
            fit,
            resampling,
            None if strata is None else check.check_strata(strata, n_rows),
            None if block_length is None else check.check_block_length(block_length, n_rows),
        )
        return refit(resampler, n_resamples, self._seed(random_state), self._workers, cold)

    def _limits(
        self,
        rows: Array,
        request: Request,
        sigma: Array | float | None,
        replicates: Replicates | None,
    ) -> Array:
        fit = self._inference_fit()
        with numerical_work():
            query = response_query(fit, rows, sigma)
            limits = interval_limits(fit, query, request, replicates, self._workers)
        limits = fit.scaling.y_shift[:, None] + fit.scaling.y_scale[:, None] * limits.swapaxes(0, 1)
        return self._shaped(limits)
