"""Choose among the interval methods, for predictions and parameters alike."""

from dataclasses import dataclass

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import Array
from .._solver.parallel import Workers
from .bands import critical_value
from .bootstrap import bootstrap_limits
from .delta import delta_limits
from .profile import profile_limits
from .query import Query
from .replicates import Replicates


@dataclass(frozen=True)
class Request:
    method: str
    level: float
    simultaneous: bool | str
    n_cells: int  # how many intervals a simultaneous statement is about

    @property
    def tail(self) -> float:
        """The share of misses allowed on each side of each interval."""
        return (1 - self.level) / (2 * self.n_cells if self.simultaneous == "bonferroni" else 2)


@np.errstate(invalid="ignore")
def interval_limits(
    fit: Fit, query: Query, request: Request, replicates: Replicates | None, workers: Workers
) -> Array:
    """Limits of shape ``(n_outputs, m, 2)``, in the model's units."""
    if replicates is not None:
        max_t = request.simultaneous is True and request.n_cells > 1
        limits = bootstrap_limits(replicates, query, request.method, request.tail, max_t, workers)
        # So few rows can give so few distinct resamples that both limits are the same one.
        scale = np.minimum(query.deviation, np.sqrt(query.variance))
        tied = limits[..., 1] - limits[..., 0] < 1e-9 * scale
        limits[tied & (scale > 1e9 * fit.rounding)] = np.nan
        if replicates.spoiled(request.tail):
            limits[...] = np.nan
    else:
        critical = critical_value(fit, query, request.level, request.simultaneous, request.n_cells)
        if request.method == "delta":
            limits = delta_limits(fit, query, critical)
        else:
            limits = profile_limits(fit, query, critical, workers)
    if query.model is fit.model:
        limits += [-fit.rounding, fit.rounding]  # where a unit saturates, nothing else is left
    limits[np.isinf(query.deviation)] = -np.inf, np.inf
    return limits
