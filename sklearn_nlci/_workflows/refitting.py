"""Prepare a wrapped estimator to be fitted afresh, as studies and cross-validation do."""

from copy import deepcopy
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from .wrappers import is_search


def fit_clone(estimator: Any, X: Any, y: Any, seed: int | None, **per_row: Any) -> Any:
    """Fit a clone to copies of X and y, which its transformers are free to overwrite.

    ``seed`` goes to each estimator in it that has none. ``per_row`` holds fit parameters of
    the innermost estimator, such as ``sigma``; those that are None are left out.
    """
    fresh = clone(estimator)
    core, prefix = _innermost(fresh)
    unseeded = [
        name
        for name, value in fresh.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    fresh.set_params(**dict.fromkeys(unseeded, seed))
    given = {name: value for name, value in per_row.items() if value is not None}
    # Without routing, a search would keep the groups for its splitter.
    routing = get_config()["enable_metadata_routing"] or "groups" in given
    with config_context(enable_metadata_routing=routing):
        if core is not fresh and routing:
            params = _routed(fresh, core, given)
        else:
            params = {prefix + name: value for name, value in given.items()}
        return fresh.fit(deepcopy(X), deepcopy(y), **params)


def _innermost(estimator: Any, prefix: str = "") -> tuple[Any, str]:
    """The regressor inside unfitted wrappers, and the prefix of its fit parameters."""
    if isinstance(estimator, FrozenEstimator):
        raise ValueError(
            "The estimator has to be refitted here, so it cannot be frozen. Pass it without "
            "FrozenEstimator. A pipeline's transformers may stay frozen."
        )
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return _innermost(last, f"{prefix}{name}__")
    if isinstance(estimator, TransformedTargetRegressor):
        return _innermost(estimator.regressor, prefix)
    return _innermost(estimator.estimator, prefix) if is_search(estimator) else (estimator, prefix)


def _routed(wrapper: Any, core: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Route each parameter to the core, and to whatever else the user has made ask for it."""
    if not given:
        return {}
    # Under its own name, a parameter is an error in every step that has not declined it.
    aliases = {name: f"innermost_{name}" for name in given}
    core.set_fit_request(**aliases)
    requested = get_routing_for_object(wrapper).consumes("fit", list(given))
    return {aliases[name]: given[name] for name in given} | {
        name: given[name] for name in requested
    }
