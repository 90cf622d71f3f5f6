"""Turn a workflow's arguments into those of `predict_interval`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._estimators import validation as check
from .._inference import bootstrap
from .._solver.batch import Array

RESAMPLING_OPTIONS = ("n_resamples", "resampling", "random_state")


def route_options(
    methods: Sequence[str] | Mapping[str, Mapping[str, Any]], shared: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """Each label's arguments for `predict_interval`. A method gets the options it can use."""
    if not isinstance(methods, Mapping):
        methods = {name: {"method": name} for name in np.ravel(methods).tolist()}
    if not methods:
        raise ValueError("methods must name at least one method.")
    resampling = {name: shared[name] for name in RESAMPLING_OPTIONS if name in shared}
    plain = {name: value for name, value in shared.items() if name not in resampling}
    requests = {}
    for label, own in methods.items():
        method = own.get("method", "delta")
        check.check_choice("method", method, check.METHODS)
        check.check_unused("to a single method of a study", kind=own.get("kind"))
        usable = {name: resampling[name] for name in random_options(method) if name in resampling}
        requests[label] = {**plain, **usable, **own, "method": method}
    used = {name for request in requests.values() for name in random_options(request["method"])}
    unused = {name: value for name, value in resampling.items() if name not in used}
    check.check_unused("without a bootstrap method", **unused)
    return requests


def random_options(method: str) -> tuple[str, ...]:
    """Which of the resampling options ``method`` takes."""
    if method in bootstrap.METHODS:
        return RESAMPLING_OPTIONS
    return ("random_state",) if method == "conformal" else ()


def for_new_observations(options: dict[str, Any]) -> dict[str, Any]:
    check.check_choice(
        "To compare intervals with y, kind", options.get("kind", "prediction"), ["prediction"]
    )
    check.check_choice("method", options.get("method", "delta"), check.METHODS)
    check.check_level(options.get("confidence_level", 0.95))
    return {**options, "kind": "prediction"}


def noise_levels(
    n_rows: int, sample_weight: ArrayLike | None = None, sigma: ArrayLike | None = None
) -> Array:
    """The ``sigma`` that gives held-out rows the noise that `fit` would have read in these."""
    of_weights = check.check_noise_levels(sample_weight, None, n_rows)
    unused = np.isinf(of_weights)
    of_weights[unused] = np.sqrt(np.mean(of_weights[~unused] ** 2))
    return of_weights * check.check_noise_levels(None, sigma, n_rows)
