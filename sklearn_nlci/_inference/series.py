"""All that a forecaster knows of its series, besides the fitted estimator."""

from dataclasses import dataclass
from math import inf

from .._solver.batch import Array
from .differencing import Differences
from .linear_paths import LinearModels


@dataclass(frozen=True)
class SeriesModel:
    values: Array  # (n,) in the user's units
    exog: Array  # (n, k)
    lags: Array  # rising
    differences: Differences  # whose remainder the estimator was fitted to
    share: float = 1.0  # of the paths that follow the estimator
    rivals: LinearModels | None = None  # which the other paths follow
    bounds: tuple[float, float] = (-inf, inf)  # such as zero, for a series of counts
    exog_changes: bool = False  # whether the estimator sees the regressors differenced too
