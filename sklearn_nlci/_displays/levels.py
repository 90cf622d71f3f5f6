"""The rows of each level of ``by``, and the names for a plot's axes."""

from typing import Any

import numpy as np

from .._solver.batch import Array
from .._workflows.feature import Feature
from .._workflows.wrappers import Unwrapped


def rows_by_level(fitted: Unwrapped, X: Any) -> dict[str, Array]:
    """The positions of each level's rows, by its label. It is empty without ``by``."""
    column = getattr(fitted.core, "by_in_", None)
    if column is None:
        return {}
    codes, labels = (
        fitted.checked_rows(X)[:, column].astype(int),
        fitted.analysis.estimator.levels_in_,
    )
    return {str(labels[code]): np.flatnonzero(codes == code) for code in np.unique(codes)}


def _tells_only_the_level(feature: Feature, levels: dict[str, Array]) -> bool:
    return bool(levels) and not any(np.ptp(feature.levels()[1][rows]) for rows in levels.values())


def feature_and_curves(
    fitted: Unwrapped, X: Any, feature: int | str | None
) -> tuple[int | str, dict[str, Array], bool]:
    """The feature to draw along, the rows of each level's curve, and whether it is ``by``."""
    levels = rows_by_level(fitted, X)
    if feature is None:
        feature = int(_tells_only_the_level(Feature(X, 0), levels))
    across = _tells_only_the_level(Feature(X, feature), levels)
    return feature, {} if across else levels, across


def levels_name(fitted: Unwrapped) -> str | None:
    by = getattr(fitted.core, "by", None)
    return by if isinstance(by, str) else None


def response_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "response"
