"""Refit a model to each window of a series, and predict the row that follows.

References
----------
Habibi, R. and Habibi, H. Applications of bootstrap method in neural networks.
"""

from functools import partial

import numpy as np

from .._fitting.record import Fit
from .._fitting.refitting import refit_all
from .._solver.batch import Array, blocks
from .._solver.problem import Problem
from .._solver.workers import Workers
from .replicates import CHUNK_WORK


def stable_series(fit: Fit, count: int, rng: np.random.Generator) -> Array:
    """The responses in time order, and then ``count`` series like them from a stable model."""
    rows = fit.sample.source_row
    errors = rng.choice(fit.uncertainty.residual_pool()[0, rows], (count, len(rows)))
    stable = fit.fitted_values[0, rows] + errors / fit.uncertainty.error_weights()[0, rows]
    return np.vstack([fit.problem.targets[0, 0, rows], stable])


def rolling_forecasts(
    fit: Fit, window: int, targets: Array, workers: Workers
) -> tuple[Array, Array]:
    """Refit the first member to each window of each series, and predict the next row.

    ``targets`` has a series in each row, in the model's units. The results are the
    forecasts, ``(n_series, n - window)``, and which refits failed.
    """
    n_series, n_rows = targets.shape
    series, starts = np.divmod(np.arange(n_series * (n_rows - window)), n_rows - window)
    size = CHUNK_WORK / 4 / fit.problem.thinned(window).step_work
    tasks = [(series[part], starts[part]) for part in blocks(len(series), int(size))]
    results = workers.map(partial(_refit_windows, fit, window, targets), tasks, "rolling refits")
    forecasts, failed = (np.concatenate(parts) for parts in zip(*results))
    return forecasts.reshape(n_series, -1), failed


def _refit_windows(
    fit: Fit, window: int, targets: Array, task: tuple[Array, Array]
) -> tuple[Array, Array]:
    series, starts = task
    times = starts[:, None] + np.arange(window + 1)
    rows = fit.sample.source_row[times]
    inputs = fit.scaling.inputs(fit.sample.X)[0][:, rows].swapaxes(0, 1)
    problem = Problem(
        fit.model.for_refits(),
        inputs[..., :-1],
        targets[series[:, None], times[:, :-1]][:, None],
        np.sqrt(fit.precision[0, rows[:, :-1]])[:, None],
        fit.members.penalty[:1],
    )
    theta, _, converged = refit_all(fit, problem, fit.members.theta[:1])
    return fit.model.evaluate(theta, inputs[..., -1:]).values()[:, 0, 0], ~converged
