"""Simulate a forecaster's paths: the estimator's, through its wrappers, and the rivals'.

``exog`` has a row for each past value and then for each step, even if it has no columns.
"""

import numpy as np

from ..._estimators import validation as check
from ..._estimators.validation import RandomState
from ..._inference.linear_paths import linear_paths
from ..._inference.paths import Step, step_from_fit, steps_from_draws, steps_from_replicates
from ..._inference.replicates import Replicates, Stream
from ..._inference.resampling import SCHEMES
from ..._inference.series import SeriesModel
from ..._solver.batch import Array
from ..._solver.threads import numerical_work
from ..._uncertainty.posterior import Posterior
from ..wrappers import Unwrapped
from .contest import regressors

N_PATHS, N_REFITS = 4000, 499
# So many paths must lie beyond a quantile for it to be steady.
PATHS_IN_A_TAIL = 20


@numerical_work()
def simulate_paths(
    fitted: Unwrapped,
    model: SeriesModel,
    exog: Array,
    n_paths: int,
    n_resamples: int | None = None,
    resampling: str | None = None,
    random_state: RandomState = None,
) -> tuple[Array, Replicates | None]:
    """``(steps, n_paths)`` values, and the refits behind them if there were any."""
    seed = fitted.analysis.seed(random_state)
    own_rng, rivals_rng, order_rng = np.random.default_rng([seed, Stream.PATHS]).spawn(3)
    n_own, parts, replicates = round(model.share * n_paths), [], None
    if resampling is not None:
        check.check_choice("resampling", resampling, SCHEMES)
    if n_own:
        fit = fitted.analysis.fit_with_noise()
        if isinstance(fit.uncertainty, Posterior) and not (n_resamples or resampling):
            count, advance = n_own, steps_from_draws(fit, fit.uncertainty, n_own, own_rng)
        else:
            replicates = fitted.analysis.resample(n_resamples or N_REFITS, resampling, seed)
            count = n_own + -n_own % len(replicates.theta)
            advance = steps_from_replicates(replicates, count, own_rng)
        remainders = _follow(fitted, model, advance, exog, count)[:, :n_own]
        parts.append(model.differences.restore(model.values, remainders))
    if model.rivals is not None:
        inner = fitted.inner_values(model.values[:, None])[:, 0]
        paths = linear_paths(model.rivals, inner, exog, model.lags, n_paths - n_own, rivals_rng)
        parts.append(fitted.outer_values(paths.reshape(-1, 1)).reshape(paths.shape))
    paths = np.hstack(parts)[:, order_rng.permutation(n_paths)]
    for step, values in enumerate(paths):
        _check_finite(values, step)
    return paths.clip(*model.bounds), replicates


def winsorised_means(paths: Array, past: Array) -> Array:
    """Each step's mean, with the wildest paths drawn in, though not inside the past's range.

    The exponential of a heavy-tailed error has no mean, so one path could supply any average.
    """
    ordered = np.sort(paths, axis=1)
    lowest = np.minimum(ordered[:, [PATHS_IN_A_TAIL]], past.min())
    highest = np.maximum(ordered[:, [-1 - PATHS_IN_A_TAIL]], past.max())
    return paths.clip(lowest, highest).mean(axis=1)


@numerical_work()
def estimator_means(fitted: Unwrapped, model: SeriesModel, exog: Array) -> Array:
    """The mean of paths from the fit itself, which its doubt moves neither up nor down."""
    fit = fitted.analysis.fit_with_noise()
    rng, means = np.random.default_rng(fit.recipe.seed), []

    def advance(rows: Array) -> Array:
        mean, observed = step_from_fit(fit, rows, rng)
        means.append(mean[:, 0])
        return observed

    observed = _follow(fitted, model, advance, exog, N_PATHS)
    # The mean given the past is less noisy, but a transform does not preserve it.
    transformed = fitted.target_transformers or model.differences.log
    remainders = observed if transformed else np.array(means)
    paths = model.differences.restore(model.values, remainders)
    averages = winsorised_means(paths, model.values) if model.differences.log else paths.mean(1)
    return averages.clip(*model.bounds)


def _follow(
    fitted: Unwrapped, model: SeriesModel, advance: Step, exog: Array, n_paths: int
) -> Array:
    """``(steps, n_paths)`` remainders from the estimator. All start from the real last lags."""
    differences, depth = model.differences, model.lags[-1]
    steps = len(exog) - len(model.values)
    remainders = np.empty((depth + steps, n_paths))
    remainders[:depth] = differences.remainder(differences.scaled(model.values)[:, None])[-depth:]
    for step, row in enumerate(regressors(differences, exog, model.exog_changes)[-steps:]):
        lagged = remainders[depth + step - model.lags[::-1]].T
        X = np.hstack([lagged, np.tile(row, (n_paths, 1))])
        remainders[depth + step] = fitted.outer_values(advance(fitted.checked_rows(X)))[:, 0]
        _check_finite(remainders[depth + step], step)
    return remainders[depth:]


def _check_finite(values: Array, step: int) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            f"Some simulated paths blow up, or leave the model's domain, at step {step + 1}. "
            "Forecast fewer steps, or use a bounded model such as a network."
        )
