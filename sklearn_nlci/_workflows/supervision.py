"""Find preprocessing that learned from y.

Conformal folds and out-of-bag errors rest on rows that the model has not seen. They refit
only the last step of a pipeline, and a step such as ``SelectKBest`` has already seen every
response (Ambroise and McLachlan, 2002). For other intervals, see `selectors`.

scikit-learn's tags do not settle which steps those are: ``SelectKBest``, ``SelectFromModel``,
every composite and most users' own transformers declare no need of y. So
a step also counts as supervised if a clone of it can be fitted with a y, and not without.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from .rows import take_rows

# Enough for a step's own cross-validation, and quick to fit.
N_TRIAL_ROWS = 100


def is_supervised(step: Any, X: Any) -> bool:
    """Whether fitting ``step`` uses y. ``X`` holds any rows that it can transform."""
    if isinstance(step, FrozenEstimator):
        return False
    if hasattr(step, "__sklearn_tags__") and get_tags(step).target_tags.required:
        return True
    if _can_fit(step, X, None):
        return False
    # Zeros and ones will do both as classes and as numbers.
    if _can_fit(step, X, np.arange(N_TRIAL_ROWS) % 2):
        return True
    # The rows are too few or too alike for some part of it, so try each part on others.
    parts = step.get_params().values() if hasattr(step, "get_params") else ()
    distinct = np.eye(N_TRIAL_ROWS)
    return any(is_supervised(part, distinct) for part in parts if hasattr(part, "transform"))


def _can_fit(step: Any, X: Any, y: Any) -> bool:
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    rows = take_rows(X, np.arange(N_TRIAL_ROWS) % n_rows)
    with warnings.catch_warnings(action="ignore"):
        try:
            clone(step, safe=False).fit(rows, y)
        except Exception:  # a missing y can surface as any error
            return False
    return True
