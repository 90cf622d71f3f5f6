"""A fitted estimator as the rest of the package sees it.

It takes a user's arguments, checks them, and gives arrays in the user's units. The estimators'
own methods, workflows and displays all go through it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._data.lazy_inputs import MANY_ROWS
from .._fitting.record import Fit
from .._inference import bootstrap
from .._inference.intervals import Request, interval_limits
from .._inference.replicates import Replicates, refit
from .._inference.resampling import SCHEMES, Resampler
from .._solver.batch import Array, blocks
from .._solver.threads import numerical_work
from .._solver.workers import Workers
from . import validation as check
from .tables import checked_rows
from .validation import RandomState

# The most parameters that a bootstrap keeps over all its refits: 8 GB of them.
MAX_KEPT = 10**9


@dataclass(frozen=True)
class Analysis:
    estimator: BaseEstimator  # it knows the features' number and names
    fit: Fit
    workers: Workers

    @property
    def stated_by(self) -> tuple[str, ...]:
        """Which of ``"sample_weight"`` and ``"sigma"`` the fit was given."""
        return self.fit.sample.stated_by

    @property
    def has_groups(self) -> bool:
        return self.fit.sample.groups is not None

    @property
    def training_rows(self) -> Array:
        return self.fit.sample.X

    @property
    def training_sigma(self) -> Array:
        """The noise levels of `training_rows`, on the scale of ``sigma``."""
        return self.fit.sample.sigma

    def rows(self, X: ArrayLike) -> Array:
        return checked_rows(self.estimator, X)

    def shaped(self, array: Array) -> Array:
        """Drop the output axis, the second, if y had none."""
        return array.squeeze(1) if self.fit.sample.flat else array

    def seed(self, random_state: RandomState) -> int:
        return self.fit.recipe.seed if random_state is None else check.draw_seed(random_state)

    def fit_with_noise(self) -> Fit:
        """The fit, if it has an estimate of the noise, as all inference needs."""
        if self.fit.dof <= 0 and (groups := self.fit.sample.groups):
            raise ValueError(
                f"There are too few groups: the model's {self.fit.model.n_params} parameters use "
                f"up the differences between these {len(groups)}, and leave nothing to tell how "
                "a new group would differ. Use more groups, or a smaller model."
            )
        if self.fit.dof <= 0:
            raise ValueError(
                f"No degrees of freedom are left to estimate the noise: the model has "
                f"{self.fit.model.n_params} parameters for {self.fit.sample.n_rows} rows. "
                "Use more rows, a smaller model or, for a network, alpha='auto'."
            )
        return self.fit

    @numerical_work()
    def noise(self, rows: Array, sigma: Array | float | None) -> Array:
        """The deviation of new observations around the mean, ``(n, n_outputs)``."""
        fit = self.fit_with_noise()
        inputs, sigma = (
            fit.scaling.inputs(rows),
            fit.sample.typical_sigma if sigma is None else sigma,
        )
        return fit.noise_at(inputs, fit.members.mean(inputs), sigma).T * fit.scaling.y_scale

    def request(
        self,
        n_rows: int,
        method: str,
        level: float,
        kind: str,
        simultaneous: bool | str,
        sigma: ArrayLike | None,
    ) -> tuple[Request, Array | float | None]:
        """The checked options, and the new rows' noise levels if they are to be included."""
        check.check_choice("kind", kind, check.KINDS)
        request = check.check_request(
            method, level, simultaneous, n_rows * self.fit.model.n_outputs
        )
        if kind == "confidence":
            check.check_unused("to kind='confidence', which holds no new noise", sigma=sigma)
            return request, None
        if not self.stated_by:
            check.check_unused("after a fit without sigma or sample_weight", sigma=sigma)
        if sigma is None:
            return request, self.fit.sample.typical_sigma
        return request, check.check_sigma(sigma, n_rows)

    def replicates_for(
        self,
        request: Request,
        resampling: str | None,
        n_resamples: int | None,
        random_state: RandomState,
    ) -> Replicates | None:
        if request.method in bootstrap.METHODS:
            n_resamples = check.check_resamples(n_resamples, request.tail)
            return self.resample(n_resamples, resampling, random_state)
        check.check_unused(
            f"to method={request.method!r}, which does not resample",
            resampling=resampling,
            n_resamples=n_resamples,
            random_state=random_state,
        )
        return None

    @numerical_work()
    def resample(
        self,
        n_resamples: int,
        resampling: str | None,
        random_state: RandomState,
        strata: ArrayLike | None = None,
        block_length: int | None = None,
        *,
        cold: bool = False,
    ) -> Replicates:
        fit = self.fit_with_noise()
        if n_resamples > (limit := MAX_KEPT // (fit.model.n_params + fit.model.n_outputs)):
            raise ValueError(
                f"n_resamples={n_resamples:,} is over the limit of {limit:,} for this model, "
                "since every refit's parameters are kept in memory. Use fewer."
            )
        if resampling is None:
            varying = fit.uncertainty.scheme_for_varying_noise if fit.noise.varies else "residuals"
            resampling = varying if strata is None else "pairs"
        check.check_choice("resampling", resampling, SCHEMES)
        if resampling not in ("pairs", "residuals"):
            check.check_unused(f"to resampling={resampling!r}", strata=strata)
        if resampling != "blocks":
            check.check_unused(f"to resampling={resampling!r}", block_length=block_length)
        if fit.sample.groups is not None:
            check.check_unused("with groups, which are the blocks", block_length=block_length)
        resampler = Resampler(
            fit,
            resampling,
            None if strata is None else check.check_strata(strata, len(fit.sample.source_row)),
            None
            if block_length is None
            else check.check_block_length(block_length, fit.sample.n_rows),
        )
        return refit(resampler, n_resamples, self.seed(random_state), self.workers, cold)

    @numerical_work()
    def limits(
        self,
        rows: Array,
        request: Request,
        sigma: Array | float | None,
        replicates: Replicates | None = None,
    ) -> Array:
        """Limits ``(n, n_outputs, 2)`` for the mean or, given their sigma, for observations."""
        fit = self.fit_with_noise()
        if len(rows) > MANY_ROWS and request.method == "delta" and not request.simultaneous:
            limits = np.empty((len(rows), fit.model.n_outputs, 2))
            for part in blocks(len(rows), MANY_ROWS):
                own = sigma[part] if isinstance(sigma, np.ndarray) else sigma
                limits[part] = self.limits(rows[part], request, own)
            return limits
        estimate = fit.estimate_response(rows, sigma)
        limits = interval_limits(fit, estimate, request, replicates, self.workers)
        return fit.confined(limits, estimate).swapaxes(0, 1)
