"""Choose what a forecaster's estimator sees, and weigh it against the linear candidates.

A fit costs more than all the linear candidates together, so the estimator is fitted once: to the
series itself, to its plain differences, or to the remainder of the leading candidate. It then
counts as one more candidate, whose likelihood is that of the linear one for the same remainder,
times what it gains over a linear fit in predicting left-out rows.
"""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from ..._estimators.analysis import Analysis
from ..._estimators.networks import LogisticSumRegressor, NetworkRegressor
from ..._fitting.structure import leftover_structure
from ..._inference.differencing import Differences, lagged
from ..._inference.linear_paths import N_PICKS, pick_models
from ..._inference.persistence import Evidence, weigh
from ..._inference.series import SeriesModel
from ..._noise.support import natural_support
from ..._solver.batch import Array
from ..._solver.threads import numerical_work
from ..._uncertainty.mean_fit import LEAST_UNEXPLAINED
from ..wrappers import is_search, unwrap
from .windows import check_values

# These learn their own units. Anything else may count on positive values, or on a formula.
UNIT_FREE = (
    *(LogisticSumRegressor, NetworkRegressor, Pipeline, PCA),
    *(MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler),
)
# What a logarithm or a difference must gain in log-likelihood: it hides the state that a
# nonlinear model would act on.
PRICE_OF_A_STEP = 2.0
# Structure in the residuals is chance below the first normal score, and certain at the second.
STRUCTURE = (1.0, 4.0)
# The prior odds of the estimator against a linear model of the same remainder.
ODDS, ODDS_IF_WRITTEN_FOR_THE_SERIES = 3.0, 10.0
# Leaving out a row does not undo its part in a network's decay, minimum and noise. That flatters
# the log-likelihood by about this much for each effective parameter beyond a line's two.
OPTIMISM = 0.7
# Errors are scored by a t of these degrees of freedom, whose scale takes so many steps of EM.
TAIL_DOF, SCALE_STEPS = 8, 8
# Choosing among remainders needs so many rows in each.
FEWEST_ROWS = 10


def fit_with_rivals(
    estimator: Any, values: Array, exog: Array, lags: Array, season: int
) -> tuple[Any, SeriesModel]:
    """The fitted clone, and the rest of what a forecaster needs."""
    if is_unit_free(estimator):
        with numerical_work():
            evidence = weigh(values, exog, lags, season, may_log=True)
            differences = _choose_differences(evidence, values, exog, lags)
        fitted, inner, odds = fit_to(estimator, differences, values, exog, lags), values, ODDS
    else:
        differences, odds = Differences(), ODDS_IF_WRITTEN_FOR_THE_SERIES
        fitted = fit_to(estimator, differences, values, exog, lags)
        # The rivals keep to the user's scale for the target, and so to its bounds.
        parts = unwrap(fitted)
        inner = check_values(parts.inner_values(values[:, None]))
        with numerical_work():
            evidence = weigh(inner, exog, lags, season, may_log=not parts.target_transformers)
    with numerical_work():
        X, y = _training_rows(differences, inner, exog, lags)
        share = _estimator_share(evidence, differences, unwrap(fitted).analysis, X, y, odds)
        share = round(share * N_PICKS) / N_PICKS
        rivals = pick_models(evidence, inner, exog, lags) if share < 1 else None
    # Each value predicts the next well enough to show whether a bound stops them.
    support = natural_support(values[:, None], np.r_[values[1], values[:-1]][:, None])
    bounds = float(support.low[0]), float(support.high[0])
    return fitted, SeriesModel(values, exog, lags, differences, share, rivals, bounds)


def fit_to(
    estimator: Any, differences: Differences, values: Array, exog: Array, lags: Array
) -> Any:
    """A clone, fitted to the remainder that these differences leave."""
    X, y = _training_rows(differences, values, exog, lags, not is_unit_free(estimator))
    if differences.order:
        _check_target_transform(estimator, y)
    fitted = clone(estimator).fit(X.copy(), y.copy())
    unwrap(fitted)  # refuses an estimator that has no intervals
    return fitted


def is_unit_free(estimator: Any) -> bool:
    """Whether it suits logarithms and differences as well as it does the series itself."""
    return all(isinstance(part, UNIT_FREE) or is_search(part) for part in _parts(estimator))


def _parts(estimator: Any) -> list[Any]:
    parts = [estimator, *clone(estimator).get_params().values()]
    return [part for part in parts if hasattr(part, "fit")]


def _check_target_transform(estimator: Any, changes: Array) -> None:
    """Only the outermost transform of the target meets the differences themselves."""
    wrappers = [part for part in _parts(estimator) if isinstance(part, TransformedTargetRegressor)]
    for wrapper in wrappers[:1]:
        trial = clone(wrapper).set_params(regressor=DummyRegressor(), check_inverse=False)
        try:
            with np.errstate(all="ignore"):
                trial.fit(changes[:, None], changes.copy())
        except ValueError as error:
            raise ValueError(
                "The estimator's transform of the target fails on the series' differences, which "
                f"run from {changes.min():.3g} to {changes.max():.3g}. Use difference='auto', or "
                "transform the series yourself and pass the estimator without the transform."
            ) from error


def regressors(differences: Differences, exog: Array, as_changes: bool = False) -> Array:
    """The outside columns for each remainder.

    A change in g(x) needs x now, and x as it was. But a formula has one place for each regressor,
    so it gets their changes.
    """
    if not (exog.size and differences.order):
        return exog[differences.order :]
    # Without its first row, a constant leaves no rounding errors that could pass for changes.
    now, changes = exog[differences.order :], differences.remainder(exog - exog[0])
    return changes if as_changes else np.hstack([now - changes, now])


def _training_rows(
    differences: Differences, series: Array, exog: Array, lags: Array, as_changes: bool = False
) -> tuple[Array, Array]:
    """The estimator's X, with the oldest lag first and the regressors last, and its y."""
    remainder = differences.remainder(differences.scaled(series)[:, None])[:, 0]
    X = np.hstack([lagged(remainder, lags[::-1]).T, regressors(differences, exog, as_changes)])
    return X[lags[-1] :], remainder[lags[-1] :]


def _choose_differences(evidence: Evidence, series: Array, exog: Array, lags: Array) -> Differences:
    """Those of the best linear fit, allowing for the structure that it leaves to a network."""
    leader = evidence.candidates[evidence.probabilities.sum(axis=1).argmax()]
    scales = {candidate.log for candidate in evidence.candidates}
    options = [Differences(level, log=log) for level in (None, 0.0) for log in sorted(scales)]
    options.append(leader)

    def score(differences: Differences) -> float:
        if len(series) - differences.order - lags[-1] < FEWEST_ROWS:
            return -np.inf
        X, y = _training_rows(differences, series, exog, lags)
        basis = _nested_basis(X)
        structure = (
            np.clip(leftover_structure(X.T, y - basis @ (y @ basis)), *STRUCTURE) - STRUCTURE[0]
        )
        n_steps = differences.log + (differences.order > 0) + (differences is leader)
        linear = max(map(evidence.log_likelihood, _alike(evidence, differences)))
        return linear + structure**2 - PRICE_OF_A_STEP * n_steps

    return max(options, key=score)


def _estimator_share(
    evidence: Evidence,
    differences: Differences,
    analysis: Analysis,
    X: Array,
    y: Array,
    odds: float,
) -> float:
    """Its posterior probability. ``y`` is in the units of the fit's own sample."""
    sample = analysis.fit.sample
    rows = sample.source_row
    if len(rows) != len(y) or not np.allclose(sample.Y[rows, 0], y, 0, 1e-6 * np.abs(y).max()):
        return 1.0  # it was frozen after a fit to other rows, so these cannot judge it
    if sample.n_rows == 1:
        return 0.0  # an exact series left it only copies of one row
    fit = analysis.fit_with_noise()
    y = (y - fit.scaling.y_shift) / fit.scaling.y_scale
    # Linear fits to the constant, and then to one more column at a time, from the newest lag.
    basis = _nested_basis(X)
    residuals = y[:, None] - np.cumsum(basis * (y @ basis), axis=1)
    linear = residuals / np.maximum(1 - np.cumsum(basis**2, axis=1), LEAST_UNEXPLAINED)
    errors, noise = (fit.residuals / fit.unexplained_share)[0, rows], fit.training_noise()[0, rows]
    # The rivals have their own way with changing noise, so a law for it gets half the credit.
    levels = (np.ones_like(noise), noise + fit.rounding)
    own = np.mean([_t_likelihood(errors[:, None], level, fit.rounding) for level in levels])
    gain = own - _t_likelihood(linear, levels[0], fit.rounding)
    gain -= OPTIMISM * fit.recipe.flexibility(fit) * max(fit.effective_params - 2, 0)
    gain *= min(evidence.n_rows / len(y), 1)  # the rivals were judged on those rows only
    alike = np.logaddexp.reduce([*map(evidence.log_probability, _alike(evidence, differences))])
    return float(expit(alike + gain + np.log(odds)))


def _t_likelihood(errors: Array, levels: Array, rounding: float) -> float:
    """The best column's log-likelihood under Student's t, so that no few rows decide it."""
    squares = (errors**2 + rounding**2) / levels[:, None] ** 2
    scale = squares.mean(axis=0)
    for _ in range(SCALE_STEPS):
        scale = np.mean((TAIL_DOF + 1) * squares / (TAIL_DOF + squares / scale), axis=0)
    costs = np.log(scale) + (TAIL_DOF + 1) * np.log1p(squares / (TAIL_DOF * scale))
    return float(-costs.sum(axis=0).min() / 2 - np.log(levels).sum())


def _nested_basis(X: Array) -> Array:
    return np.linalg.qr(np.column_stack([np.ones(len(X)), (X - X.mean(axis=0))[:, ::-1]]))[0]


def _alike(evidence: Evidence, differences: Differences) -> list[Differences]:
    """The candidates that amount to these differences, with or without a constant."""
    own = differences._replace(season=evidence.candidates[0].season)
    if not own.order:
        return [own._replace(level=1.0)]
    return [own, own._replace(slope=1.0)] if own.slope is None else [own]
