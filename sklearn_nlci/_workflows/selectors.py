"""Find the steps of a pipeline that picked among the inputs by y, and allow for them."""

import warnings
from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from .._estimators.base import IntervalRegressor, analysis_of
from .._fitting.record import Fit
from .._inference.selection import Selection, after_selection
from .._solver.batch import Array
from .supervision import N_TRIAL_ROWS, is_supervised


def allowing_for_selection(core: IntervalRegressor, steps: list[Any]) -> IntervalRegressor:
    """The estimator or, if a step used y to pick its inputs, a copy with wider intervals."""
    if not steps:
        return core
    fit = wider = analysis_of(core).fit
    known, key = fit.remembered(_widened_fits), tuple(map(id, steps))
    if key not in known:
        for selection in _selections(steps, []) if fit.dof > 0 else ():
            wider = after_selection(wider, selection)
        known[key] = None if wider is fit else wider, steps
    if (found := known[key][0]) is not None:
        core = copy(core)
        core._fit = found
    return core


def _widened_fits(_: Fit) -> dict[tuple[int, ...], tuple[Fit | None, list[Any]]]:
    """Trying steps takes far longer than an interval. They are kept, so no id is used again."""
    return {}


def _selections(steps: list[Any], after: list[Any]) -> Iterator[Selection]:
    """``after`` holds the steps that follow these."""
    for k, step in enumerate(steps):
        later = [*steps[k + 1 :], *after]
        if isinstance(step, Pipeline):
            yield from _selections(_transformers(step.steps), later)
        elif isinstance(step, ColumnTransformer | FeatureUnion):
            parts = step.transformer_list if isinstance(step, FeatureUnion) else step.transformers_
            for part in _transformers(parts):
                yield from _selections([part], later)
        else:
            rows = _trial_rows(step)
            n_given, n_kept = rows.shape[1], _trial(step, rows).shape[1]
            if 0 < n_kept < n_given and is_supervised(step, rows):
                yield Selection(n_given, n_kept, _pools(step), any(map(_pools, later)))


def _transformers(entries: list[tuple[Any, ...]]) -> list[Any]:
    return [entry[1] for entry in entries if hasattr(entry[1], "transform")]


def _pools(step: Any) -> bool:
    """Whether one of its outputs follows both halves of its inputs, as a component does."""
    rows = _trial_rows(step)
    is_first = np.arange(rows.shape[1]) < rows.shape[1] // 2
    plain, *changed = (
        _trial(step, np.where(c, rows[::-1], rows)) for c in (0, is_first, ~is_first)
    )
    if not plain.shape[1]:
        return True
    first, second = (np.ravel((other != plain).sum(axis=0)) > 0 for other in changed)
    return bool((first & second).any())


def _trial_rows(step: Any) -> Array:
    return np.random.default_rng(0).random((N_TRIAL_ROWS, getattr(step, "n_features_in_", 0)))


def _trial(step: Any, rows: Array) -> Any:
    """Its output, or no columns if it takes other things than numbers."""
    with warnings.catch_warnings(action="ignore"):
        try:
            output = step.transform(rows.copy())
        except Exception:
            return rows[:, :0]
    return output if issparse(output) else np.reshape(np.asarray(output), (len(rows), -1))
