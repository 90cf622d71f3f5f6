"""Score prediction intervals, and cross-validate them."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv, cross_validate
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest

from .._estimators import validation as check
from .._solver.batch import Array
from .wrappers import fit_parameter_name, predict_interval, seeded_clone, unwrap

METRICS = ("coverage", "width", "interval_score")


def make_interval_scorer(metric: str, **options: Any) -> "IntervalScorer":
    """Make a scorer of prediction intervals, for ``cross_validate`` and searches.

    Parameters
    ----------
    metric : {"coverage", "width", "interval_score"}
        The share of rows inside their intervals; the mean width; or the width plus
        ``2 / (1 - level)`` times the distance of each miss. The last two are negated, so
        that greater is better. Tune on ``"interval_score"``: the others can be gamed.
    **options
        Arguments of `predict_interval`, such as ``method`` and ``confidence_level``.

    Returns
    -------
    scorer : callable
        ``scorer(estimator, X, y, sample_weight=None, sigma=None)``. Under metadata
        routing, ask for those two with its ``set_score_request``.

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
    return IntervalScorer(metric, _for_new_observations(options))


class IntervalScorer:
    """What `make_interval_scorer` returns."""

    def __init__(self, metric: str, options: dict[str, Any]) -> None:
        self.metric, self.options = metric, options
        self._requests: dict[str, bool | str | None] = {"sample_weight": None, "sigma": True}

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
        y = check.check_responses(np.asarray(y))
        if sample_weight is not None and unwrap(estimator).core._has_sigma:
            # Read the weights as the fit did: fractional ones are precisions.
            sample_weight, levels, has_sigma = check.counts_and_sigma(sample_weight, sigma, len(y))
            sigma = levels if has_sigma else None
        options = self.options if sigma is None else {**self.options, "sigma": sigma}
        limits = predict_interval(estimator, X, **options)
        lower, upper = np.moveaxis(limits.reshape(*y.shape, 2), -1, 0)
        miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
        price = 2 / (1 - self.options.get("confidence_level", 0.95))
        scores = {
            "coverage": miss == 0,
            "width": lower - upper,
            "interval_score": lower - upper - price * miss,
        }
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(np.average(scores[self.metric].mean(axis=1), weights=weights))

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


def cross_val_interval(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Array:
    """Give each row a prediction interval from a fit that did not see it.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, bare or wrapped. It is cloned for each fold.
    X : array-like of shape (n_samples, n_features)
        Inputs.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Responses.
    cv : int, splitter or iterable, default=None
        As in `~sklearn.model_selection.cross_val_predict`: by default five folds, not
        shuffled. Each row must be tested exactly once.
    groups : array-like of shape (n_samples,), default=None
        For splitters that take groups.
    sample_weight, sigma : array-like of shape (n_samples,), default=None
        Passed to each fit. A held-out row's interval is for its own noise level.
    n_jobs : int, default=None
        How many folds are fitted at once.
    **options
        Arguments of `predict_interval`, such as ``method`` and ``confidence_level``.

    Returns
    -------
    limits : ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
        Lower and upper limits, in the order of the rows.
    """
    options = _for_new_observations(options)
    if options.get("random_state") is not None:
        estimator = seeded_clone(estimator, check.draw_seed(options["random_state"]))
    n_rows = len(np.asarray(y))
    splits = list(check_cv(cv).split(X, y, groups))
    tested = np.concatenate([np.arange(n_rows)[test] for _, test in splits])
    if not np.array_equal(np.sort(tested), np.arange(n_rows)):
        raise ValueError("cv must test each row exactly once, as KFold does.")
    if sample_weight is not None:
        sample_weight = check.check_per_row("sample_weight", sample_weight, n_rows)
        # Rescaling precisions is harmless, and no fold can then mistake them for counts.
        sample_weight /= np.pi if (sample_weight % 1).any() else 1
    _, levels, has_sigma = check.counts_and_sigma(sample_weight, sigma, n_rows)
    given = {"sigma": sigma, "sample_weight": sample_weight}
    params = {
        fit_parameter_name(estimator, name): value
        for name, value in given.items()
        if value is not None
    }
    fits = cross_validate(
        estimator,
        X,
        y,
        cv=splits,
        scoring=_no_score,
        params=params,
        n_jobs=n_jobs,
        return_estimator=True,
        error_score="raise",
    )["estimator"]
    limits = [
        predict_interval(
            fit, _safe_indexing(X, test), sigma=levels[test] if has_sigma else None, **options
        )
        for fit, (_, test) in zip(fits, splits)
    ]
    return np.concatenate(limits)[np.argsort(tested)]


def _no_score(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    return 0.0


def _for_new_observations(options: dict[str, Any]) -> dict[str, Any]:
    check.check_choice(
        "To compare intervals with y, kind", options.get("kind", "prediction"), ["prediction"]
    )
    check.check_choice("method", options.get("method", "delta"), check.METHODS)
    check.check_level(options.get("confidence_level", 0.95))
    return {**options, "kind": "prediction"}
