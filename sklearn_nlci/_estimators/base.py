"""Fitting, predicting and intervals: what all the estimators share."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.sample import Sample
from .._fitting.record import Fit, Recipe
from .._inference.conformal import conformal_limits
from .._inference.covariances import COVARIANCES, with_covariance
from .._saving.saved import Saved
from .._solver.batch import Array
from .._solver.threads import numerical_work
from .._solver.workers import Workers
from . import validation as check
from .analysis import Analysis
from .bootstrap_result import BootstrapResult
from .groups import check_groups, warn_of_few_groups
from .reporting import reported, warn
from .tables import checked_training_data
from .validation import RandomState


class IntervalRegressor(Saved, RegressorMixin, BaseEstimator, ABC):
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
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Responses. Only the networks take several outputs.
        sample_weight : array-like of shape (n_samples,), default=None
            Relative precisions, the same as ``sigma = sample_weight ** -0.5``. Scaling them
            all changes nothing, and zero drops a row. For true repeats, repeat the rows.
        sigma : array-like of shape (n_samples,), default=None
            Each row's noise level, up to a common factor that is estimated.
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that depend on each other, such as those of one subject or site.
            Intervals then allow for that, and a prediction interval is for a new group.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        # Validation records the features on its estimator. Until the fit has succeeded
        # that is a stand-in, so that a failure leaves an earlier fit whole.
        stand_in = copy(self)
        rows, responses = checked_training_data(stand_in, X, y)
        recipe = stand_in._checked_recipe()
        responses = check.check_responses(responses).reshape(responses.shape)
        given = {"sample_weight": sample_weight, "sigma": sigma}
        stated_by = tuple(name for name, value in given.items() if value is not None)
        levels = check.check_noise_levels(sample_weight, sigma, len(rows))
        if recipe.absolute_sigma:
            check.check_unused(
                "with absolute_sigma, which takes rows as independent", groups=groups
            )
        labels = None if groups is None else check_groups(groups, levels)
        with numerical_work():
            sample = Sample.from_rows(rows, responses, levels, stated_by, labels)
            fit = recipe.fit(sample, self._workers)

        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({k: v for k, v in vars(stand_in).items() if k.endswith("_in_")})
        self._adopt(fit)
        if complaint := self._complaint():
            warn(complaint)
        warn_of_few_groups(fit)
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
        analysis = analysis_of(self)
        rows = analysis.rows(X)
        mean = analysis.shaped(analysis.fit.predict(rows))
        if n_missing := np.isnan(mean).sum():
            warn(
                f"{n_missing} of {mean.size} predictions are NaN. Check that the model is "
                "defined at these rows: an integrator cannot go back before its first time."
            )
        if not return_std:
            return mean
        fit = analysis.fit_with_noise()
        with numerical_work():
            deviation = fit.estimate_response(rows, fit.sample.typical_sigma).deviation
        return mean, analysis.shaped(deviation.T * fit.scaling.y_scale)

    def predict_interval(
        self,
        X: ArrayLike,
        method: str = "delta",
        *,
        confidence_level: float = 0.95,
        kind: str = "confidence",
        simultaneous: bool | str = False,
        sigma: ArrayLike | None = None,
        covariance: str = "expected",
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
            intervals after a fit with ``sigma`` or ``sample_weight``. By default, the
            root mean square of the training rows' levels.
        covariance : str, default="expected"
            For ``"delta"`` limits of a curve, or of a network with ``alpha=0``. ``"sandwich"``
            is robust to any pattern in the noise level. See `parameter_interval`.
        resampling : {"residuals", "pairs", "wild", "blocks", "parametric"}, default=None
            For the bootstrap methods. By default residuals, or wild if a network's noise varies.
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
        check.check_choice("method", method, check.METHODS)
        analysis = self._analysis_under(covariance, method)
        rows = analysis.rows(X)
        request, levels = analysis.request(
            len(rows), method, confidence_level, kind, simultaneous, sigma
        )
        if method != "conformal":
            replicates = analysis.replicates_for(request, resampling, n_resamples, random_state)
            limits = analysis.limits(rows, request, levels, replicates)
            return reported(analysis.shaped(limits), replicates)
        check.check_unused("to method='conformal'", resampling=resampling, n_resamples=n_resamples)
        if levels is None:
            raise ValueError("method='conformal' gives only kind='prediction'; pass that too.")
        seed = analysis.seed(random_state)
        limits, failed = conformal_limits(
            analysis.fit, rows, levels, 2 * request.tail, seed, analysis.workers
        )
        return reported(analysis.shaped(limits), failed)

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
        resampling : {"residuals", "pairs", "wild", "blocks", "parametric"}, default=None
            By default residuals, wild if a network's noise varies, and pairs if there are strata.
        strata : array-like of shape (n_samples,), default=None
            A label for each training row. Pairs or residuals are then drawn within
            each label.
        random_state : int, RandomState or Generator, default=None
            By default a seed fixed by `fit`.
        block_length : int, default=None
            For ``"blocks"``: how many consecutive training rows stay together. By
            default ``1.3 * n_samples ** 0.5``.

        Returns
        -------
        result : BootstrapResult
            Replicate predictions, standard errors, bias and intervals at any rows.
        """
        n_resamples = check.check_count("n_resamples", n_resamples, 2)
        analysis = analysis_of(copy(self))
        replicates = analysis.resample(n_resamples, resampling, random_state, strata, block_length)
        reported(np.zeros(0), replicates)
        return BootstrapResult(analysis, replicates)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked_recipe(self) -> Recipe:
        check.check_choice("noise", self.noise, ("auto", "constant", "varying"))
        return self._recipe(
            noise=self.noise,
            max_iter=check.check_count("max_iter", self.max_iter),
            tol=check.check_number("tol", self.tol),
            seed=check.draw_seed(self.random_state),
        )

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, bool(self.verbose))

    @numerical_work()
    def _adopt(self, fit: Fit) -> None:
        self._fit = fit
        self.n_iter_ = max(fit.members.n_iter, 1)
        self.converged_ = fit.members.converged
        self.effective_params_ = fit.effective_params
        self.dof_ = max(fit.residual_dof, 0.0)
        self.noise_varies_ = fit.noise.varies
        self.noise_std_ = fit.typical_noise()[0 if fit.sample.flat else slice(None)]
        self._describe_model(fit)

    def _complaint(self) -> str | None:
        """What the user must be warned of, after a fit."""
        if self.converged_:
            return None
        return (
            f"The fit did not converge in max_iter={self.max_iter} iterations. Raise "
            "max_iter, or try a simpler model or a better start."
        )

    def _analysis_under(self, covariance: str, method: str) -> Analysis:
        analysis = analysis_of(self)
        check.check_choice("covariance", covariance, COVARIANCES)
        if covariance == "expected":
            return analysis
        if method != "delta":
            check.check_unused(f"to method={method!r}", covariance=covariance)
        with numerical_work():
            return replace(analysis, fit=with_covariance(analysis.fit_with_noise(), covariance))


def analysis_of(estimator: IntervalRegressor) -> Analysis:
    check_is_fitted(estimator)
    return Analysis(estimator, estimator._fit, estimator._workers)
