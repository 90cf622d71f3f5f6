"""Simulate series from a stable model, refit to each window of them, and predict the next row.

There are thousands of windows, so they are solved in batches, from the whole fit and under its
weight decay.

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
    errors = fit.uncertainty.residual_pool()[:, rng.choice(rows, (count, len(rows)))].swapaxes(0, 1)
    stable = fit.fitted_values[:, rows] + errors / fit.uncertainty.error_weights()[:, rows]
    return np.vstack([fit.problem.targets[:, :, rows], stable])


def rolling_forecasts(
    fit: Fit, window: int, gap: int, targets: Array, workers: Workers
) -> tuple[Array, Array]:
    """Refit the first member to each window of each series, skip ``gap`` rows, and predict one.

    ``targets`` are ``(n_series, n_outputs, n)``, in the model's units. The results are the
    forecasts, ``(n_series, n - window - gap, n_outputs)``, and which refits failed.
    """
    n_series, n_windows = len(targets), targets.shape[2] - window - gap
    series, starts = np.divmod(np.arange(n_series * n_windows), n_windows)
    size = CHUNK_WORK / 4 / fit.problem.thinned(window).step_work
    tasks = [(series[part], starts[part]) for part in blocks(len(series), int(size))]
    offsets = np.r_[np.arange(window), window + gap]
    results = workers.map(partial(_refit_windows, fit, offsets, targets), tasks, "rolling refits")
    forecasts, failed = (np.concatenate(parts) for parts in zip(*results))
    return forecasts.reshape(n_series, n_windows, -1), failed


def _refit_windows(
    fit: Fit, offsets: Array, targets: Array, task: tuple[Array, Array]
) -> tuple[Array, Array]:
    series, starts = task
    times = starts[:, None] + offsets
    rows = fit.sample.source_row[times]
    inputs = fit.scaling.inputs(fit.sample.X)[0][:, rows].swapaxes(0, 1)
    problem = Problem(
        fit.model.for_refits(),
        inputs[..., :-1],
        targets[series[:, None], :, times[:, :-1]].swapaxes(1, 2),
        np.sqrt(fit.precision[:, rows[:, :-1]]).swapaxes(0, 1),
        fit.members.penalty[:1],
    )
    theta, _, converged = refit_all(fit, problem, fit.members.theta[:1])
    return fit.model.evaluate(theta, inputs[..., -1:]).values()[:, :, 0], ~converged
