"""The coverage study of Brittain (2000), for any design and model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, get_config

from .._estimators import validation as check
from .._estimators.reporting import collecting, warn
from .._estimators.validation import RandomState
from .._inference import bootstrap
from .._solver.batch import Array, blocks
from .._solver.workers import Workers
from .options import RESAMPLING_OPTIONS, route_options
from .population import Population
from .refitting import fit_clone
from .table import Tabular
from .wrappers import Unwrapped, unwrap

SIMULATIONS_PER_TASK = 5


@dataclass(frozen=True, repr=False)
class CoverageResult(Tabular):
    """The outcome of `simulate_coverage`. It prints each method's means over the points.

    Attributes
    ----------
    methods : list of str
        The labels along the first axis of each array.
    coverage, standard_error : ndarray of shape (n_methods, n_points)
        The share of intervals that held the truth, and its Monte Carlo error. With
        several outputs, each row's outputs are consecutive points.
    miss_below, miss_above : ndarray of shape (n_methods, n_points)
        How often the truth lay below the interval, and above it. An interval with a NaN
        limit counts in neither, nor as covering.
    width : ndarray of shape (n_methods, n_points)
        The mean width.
    mean_coverage, mean_standard_error : ndarray of shape (n_methods,)
        Coverage averaged over the points, and its Monte Carlo error.
    joint_coverage : ndarray of shape (n_methods,)
        How often every point was covered at once.
    confidence_level : float
        The level asked for.
    n_simulations : int
        How many data sets were simulated.
    n_warned : int
        How many of them warned, as of a poor fit or a refit that did not converge.
    """

    methods: list[str]
    coverage: Array
    standard_error: Array
    miss_below: Array
    miss_above: Array
    width: Array
    mean_coverage: Array
    mean_standard_error: Array
    joint_coverage: Array
    confidence_level: float
    n_simulations: int
    n_warned: int

    def to_dict(self) -> dict[str, Any]:
        """The result as columns, with a row for each method and point."""
        n_methods, n_points = self.coverage.shape
        names = ("coverage", "standard_error", "miss_below", "miss_above", "width")
        return {
            "method": np.repeat(self.methods, n_points),
            "point": np.tile(np.arange(n_points), n_methods),
            **{name: getattr(self, name).ravel() for name in names},
        }

    def _printed_columns(self) -> dict[str, Any]:
        return {
            "method": self.methods,
            "coverage": self.mean_coverage.round(3),
            "std. error": self.mean_standard_error.round(3),
            "worst point": self.coverage.min(axis=1).round(3),
            "miss below": self.miss_below.mean(axis=1).round(3),
            "miss above": self.miss_above.mean(axis=1).round(3),
            "width": self.width.mean(axis=1),
        }


def simulate_coverage(
    estimator: Any,
    X: ArrayLike,
    X_query: ArrayLike,
    *,
    truth: Callable[[Any], ArrayLike] | None = None,
    noise_std: ArrayLike | Callable[[Any], ArrayLike] | None = None,
    sigma: ArrayLike | None = None,
    methods: Sequence[str] | Mapping[str, Mapping[str, Any]] = ("delta", "profile", "bootstrap"),
    n_simulations: int = 500,
    confidence_level: float = 0.95,
    kind: str = "confidence",
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
    **options: Any,
) -> CoverageResult:
    """Measure how often intervals cover, by fitting the estimator to simulated data.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, bare or wrapped. It must be fitted unless both
        ``truth`` and ``noise_std`` are given.
    X : array-like of shape (n_samples, n_features)
        The design: every simulated data set has these rows, each observed once.
    X_query : array-like of shape (n_points, n_features)
        The rows at which coverage is measured.
    truth : callable, default=None
        Maps rows to their true mean. By default, the estimator's ``predict``.
    noise_std : float, array-like of shape (n_outputs,) or callable, default=None
        The standard deviation of the normal errors, or a function of the rows that gives
        it. By default, the estimator's own noise.
    sigma : array-like of shape (n_samples,), default=None
        The design rows' relative noise levels. They multiply ``noise_std``, and each fit is
        told them. New observations have their root mean square.
    methods : sequence of str or dict, default=("delta", "profile", "bootstrap")
        The methods; or a dict from labels to arguments of `predict_interval`. Methods
        with the same resampling share their refits.
    n_simulations : int, default=500
        How many data sets.
    confidence_level : float, default=0.95
        The level asked for.
    kind : {"confidence", "prediction"}, default="confidence"
        Whether intervals must hold the true mean, or a new observation.
    n_jobs : int, default=None
        How many joblib workers share the data sets. It never changes the result.
    random_state : int, RandomState or Generator, default=None
        Seeds the errors, and the fits that have no seed of their own.
    verbose : bool, default=False
        Whether to show a progress bar.
    **options
        Further arguments of `predict_interval`. ``n_resamples`` and ``resampling`` go to
        the bootstrap methods only.

    Returns
    -------
    result : CoverageResult
        Coverage, misses and width, by method and point.

    Examples
    --------
    >>> from sklearn_nlci import LogisticSumRegressor, simulate_coverage
    >>> from sklearn_nlci.datasets import load_bean_root
    >>> X, y = load_bean_root()
    >>> model = LogisticSumRegressor(1, alpha=0, fit_intercept=False).fit(X, y)
    >>> study = simulate_coverage(
    ...     model, X, X, methods=["delta"], n_simulations=50, random_state=0
    ... )
    >>> study.coverage.shape
    (1, 15)
    """
    check.check_choice("kind", kind, check.KINDS)
    check.check_count("n_simulations", n_simulations, 2)
    shared = {"confidence_level": check.check_level(confidence_level), "kind": kind, **options}
    requests = route_options(methods, shared)
    if truth is not None and not callable(truth):
        raise ValueError("truth must be a function that maps rows to their true mean.")
    new_sigma = None
    if sigma is not None:
        sigma = check.check_sigma(sigma, np.shape(X)[0])
        new_sigma = np.sqrt(np.mean(sigma**2))
    study = _Study(
        estimator,
        X,
        X_query,
        sigma,
        Population.at(X, sigma, estimator, truth, noise_std),
        Population.at(X_query, new_sigma, estimator, truth, noise_std),
        list(requests.values()),
        kind == "prediction",
        get_config(),
    )
    seeds = np.random.SeedSequence(check.draw_seed(random_state)).spawn(n_simulations)
    tasks = [seeds[part] for part in blocks(n_simulations, SIMULATIONS_PER_TASK)]
    results = Workers(n_jobs, verbose).map(study.run, tasks, "simulations")
    gaps, warned = (np.concatenate(parts) for parts in zip(*results))
    if warned.any():
        warn(
            f"{warned.sum()} of {n_simulations} simulations had a fit or refit that was poor or "
            "did not converge; they are included. Raise max_iter, or try another model."
        )
    covered = (gaps[..., 0] <= 0) & (gaps[..., 1] >= 0)
    root_n = np.sqrt(n_simulations)
    return CoverageResult(
        methods=list(requests),
        coverage=covered.mean(axis=0),
        standard_error=covered.std(axis=0) / root_n,
        miss_below=(gaps[..., 0] > 0).mean(axis=0),
        miss_above=(gaps[..., 1] < 0).mean(axis=0),
        width=(gaps[..., 1] - gaps[..., 0]).mean(axis=0),
        mean_coverage=covered.mean(axis=(0, 2)),
        mean_standard_error=covered.mean(axis=2).std(axis=0) / root_n,
        joint_coverage=covered.all(axis=2).mean(axis=0),
        confidence_level=confidence_level,
        n_simulations=n_simulations,
        n_warned=int(warned.sum()),
    )


@dataclass(frozen=True)
class _Study:
    estimator: Any
    X: Any
    X_query: Any
    sigma: ArrayLike | None
    at_design: Population
    at_query: Population
    requests: list[dict[str, Any]]
    predictive: bool
    config: dict[str, Any]

    def run(self, seeds: list[np.random.SeedSequence]) -> tuple[Array, Array]:
        """Limits less the truth, ``(simulations, methods, points, 2)``; and who warned."""
        gaps, warned = [], []
        for rng in map(np.random.default_rng, seeds):
            y, target = (self.at_design.draw(rng, True), self.at_query.draw(rng, self.predictive))
            with config_context(**self.config), collecting() as messages:
                model = fit_clone(self.estimator, self.X, y, check.draw_seed(rng), sigma=self.sigma)
                limits = self._limits(unwrap(model))
            gaps.append((limits - target[..., None]).reshape(len(limits), -1, 2))
            warned.append(bool(messages))
        return np.array(gaps), np.array(warned)

    def _limits(self, fitted: Unwrapped) -> Array:
        rows, refits, limits = fitted.inner_rows(self.X_query), {}, []
        for request in self.requests:
            fitted.check_method(request["method"], self.X_query)
            source: Any = fitted.core
            if request["method"] in bootstrap.METHODS:
                request = dict(request)
                plan = {name: request.pop(name) for name in RESAMPLING_OPTIONS if name in request}
                n_cells = self.at_query.mean.size
                tail = check.check_request(
                    request["method"],
                    request["confidence_level"],
                    request.get("simultaneous", False),
                    n_cells,
                ).tail
                plan["n_resamples"] = check.check_resamples(plan.get("n_resamples"), tail)
                key = tuple(plan.items())
                if key not in refits:
                    refits[key] = fitted.core.bootstrap(**plan)
                source = refits[key]
            limits.append(fitted.outer_limits(source.predict_interval(rows, **request)))
        return np.array(limits)
