"""Score prediction intervals."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from .._estimators import validation as check
from .._estimators.analysis import Analysis
from .._saving.saved import PubliclyNamed
from .._solver.batch import Array
from .options import for_new_observations, noise_levels
from .wrappers import predict_distribution, predict_interval, unwrap

METRICS = ("coverage", "width", "interval_score", "crps")
# Noise levels within this ratio can pass for one: a 95% interval then covers at least 0.945.
ALIKE = 1.02


def make_interval_scorer(metric: str, **options: Any) -> IntervalScorer:
    """Make a scorer of prediction intervals, for ``cross_validate`` and searches.

    Parameters
    ----------
    metric : {"coverage", "width", "interval_score", "crps"}
        The share of rows inside their intervals; the mean width; the width plus
        ``2 / (1 - level)`` times the distance of each miss; or the continuous ranked
        probability score of `predict_distribution`. All but the first are negated, so that
        greater is better. Tune on one of the last two: the others can be gamed.
    **options
        Arguments of `predict_interval`, such as ``method`` and ``confidence_level``.
        ``"crps"`` takes only ``sigma``.

    Returns
    -------
    scorer : callable
        ``scorer(estimator, X, y, sample_weight=None, sigma=None)``. After a fit with
        either of those two it needs them too, so searches and ``cross_validate`` need
        metadata routing. Decline them with its ``set_score_request`` to score every row at
        the typical noise level. If the fit had no weights, they only weight the mean score.

    Examples
    --------
    >>> from sklearn.model_selection import KFold, cross_val_score
    >>> from sklearn_nlci import LogisticSumRegressor, make_interval_scorer
    >>> from sklearn_nlci.datasets import make_two_logistics
    >>> X, y = make_two_logistics(200, random_state=0)
    >>> scores = cross_val_score(
    ...     LogisticSumRegressor(2, alpha=0, random_state=0), X, y,
    ...     cv=KFold(shuffle=True, random_state=0), scoring=make_interval_scorer("width"),
    ... )
    >>> print(scores.mean().round(2))
    -0.04
    """
    check.check_choice("metric", metric, METRICS)
    if metric == "crps":
        unused = {name: value for name, value in options.items() if name not in ("kind", "sigma")}
        check.check_unused("to 'crps', which scores the whole distribution", **unused)
    return IntervalScorer(metric, for_new_observations(options))


class IntervalScorer(PubliclyNamed):
    """What `make_interval_scorer` returns."""

    def __init__(self, metric: str, options: dict[str, Any]) -> None:
        self.metric, self.options = metric, options
        self._requests: dict[str, bool | str | None] = {"sample_weight": True, "sigma": True}

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"make_interval_scorer({self.metric!r}{options})"

    def __call__(
        self,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> float:
        y, analysis = check.check_responses(y), unwrap(estimator).analysis
        weights, precisions = np.ones(len(y)), None
        if sample_weight is not None:
            weights = check.check_per_row("sample_weight", sample_weight, len(y))
            if "sample_weight" in analysis.stated_by:
                # They act through the intervals, as sigma does. Each row then counts once.
                weights, precisions = np.sign(weights), weights
        sigma = self.options.get("sigma") if sigma is None else sigma
        scores = self._scores(estimator, X, y, self._levels(analysis, len(y), precisions, sigma))
        used = weights != 0
        return float(np.average(scores[used].mean(axis=1), weights=weights[used]))

    def _scores(self, estimator: Any, X: ArrayLike, y: Array, sigma: Array | None) -> Array:
        """One for each row and output."""
        if self.metric == "crps":
            distribution = predict_distribution(estimator, X, sigma=sigma)
            return -distribution.crps(y.reshape(distribution.shape)).reshape(y.shape)
        limits = predict_interval(estimator, X, **{**self.options, "sigma": sigma})
        lower, upper = np.moveaxis(limits.reshape(*y.shape, 2), -1, 0)
        miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
        price = 2 / (1 - self.options.get("confidence_level", 0.95))
        scores = {
            "coverage": miss == 0,
            "width": lower - upper,
            "interval_score": lower - upper - price * miss,
        }
        return scores[self.metric]

    def _levels(
        self, analysis: Analysis, n_rows: int, precisions: Array | None, sigma: ArrayLike | None
    ) -> Array | None:
        """The scored rows' noise levels, or None if the fit's typical level will do."""
        n_received = (precisions is not None) + (sigma is not None)
        if n_received >= len(analysis.stated_by):
            return noise_levels(n_rows, precisions, sigma) if n_received else None
        levels = analysis.training_sigma
        declined = all(self._requests[name] is False for name in analysis.stated_by)
        if declined or levels.max() <= ALIKE * levels.min():
            return None
        requests = ", ".join(f"{name}=True" for name in analysis.stated_by)
        raise ValueError(
            f"The estimator was fitted with {' and '.join(analysis.stated_by)}, but the scorer "
            "was not given the same for the rows that it scores, so their intervals would be "
            "wrong. Call sklearn.set_config(enable_metadata_routing=True), and "
            f"set_fit_request({requests}) on the estimator; or use cross_val_interval."
        )

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Say whether ``sample_weight`` and ``sigma`` are routed to this scorer."""
        for name in requests:
            check.check_choice("Each request", name, tuple(self._requests))
        self._requests.update(requests)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        routing = MetadataRequest(owner=repr(self))
        for name, alias in self._requests.items():
            routing.score.add_request(param=name, alias=alias)
        return routing

    def _accept_sample_weight(self) -> bool:
        return True  # searches ask this of every scorer in a dict
