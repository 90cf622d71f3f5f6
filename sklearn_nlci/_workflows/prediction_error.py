"""Bootstrap estimates of prediction error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._estimators import validation as check
from .._estimators.reporting import reported
from .._estimators.validation import RandomState
from .._solver.batch import Array
from .refitting import fit_clone
from .table import Tabular
from .wrappers import unwrap

type Loss = Callable[[Array, Array], Array]
N_SHUFFLES = 50


@dataclass(frozen=True, repr=False)
class BootstrapErrorResult(Tabular):
    """The outcome of `bootstrap_error`: four estimates of the mean loss.

    Attributes
    ----------
    apparent : float
        The fit's loss on its own rows. It is too low.
    mean_bootstrap : float
        Each refit's loss on its own resample, as Habibi and Habibi propose. Lower still.
    out_of_bag : float
        Each row's loss under the refits that did not see it. It is a little too high.
    point632_plus : float
        Efron and Tibshirani's blend of the first and the third: the one to report.
    apparent_by_row, out_of_bag_by_row : ndarray of shape (n_samples,)
        For errors by class. The second is NaN for a row that every resample held.
    """

    apparent: float
    mean_bootstrap: float
    out_of_bag: float
    point632_plus: float
    apparent_by_row: Array
    out_of_bag_by_row: Array

    def to_dict(self) -> dict[str, Any]:
        """The four estimates, as columns."""
        return {
            "estimate": ["apparent", "mean bootstrap", "out-of-bag", ".632+"],
            "error": [self.apparent, self.mean_bootstrap, self.out_of_bag, self.point632_plus],
        }


def bootstrap_error(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    n_resamples: int = 200,
    strata: ArrayLike | None = None,
    loss: Loss | None = None,
    random_state: RandomState = None,
) -> BootstrapErrorResult:
    """Estimate an estimator's error on new rows, by resampling pairs.

    A clone is fitted once. Its preprocessing, size and weight decay are then held fixed
    while the weights are refitted to each resample. So preprocessing that learns from y
    is refused.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, bare or wrapped. Its ``n_jobs`` and ``verbose``
        apply to the refits.
    X : array-like of shape (n_samples, n_features)
        Inputs.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Responses.
    n_resamples : int, default=200
        How many refits.
    strata : array-like of shape (n_samples,), default=None
        Labels within which rows are resampled.
    loss : callable, default=None
        ``loss(y, prediction)``, element by element. By default the squared error.
    random_state : int, RandomState or Generator, default=None
        Seeds the resamples, and the fit if it has no seed of its own.

    Returns
    -------
    result : BootstrapErrorResult
        The apparent, mean bootstrap, out-of-bag and .632+ errors.
    """
    seed, loss = check.draw_seed(random_state), loss or _squared_error
    n_resamples = check.check_count("n_resamples", n_resamples, 2)
    fitted = unwrap(fit_clone(estimator, X, y, seed))
    fitted.check_unsupervised(
        X, "the bootstrap's errors would be too low (cross_val_score's are not)"
    )
    responses = check.check_responses(y)
    strata = np.zeros(len(responses)) if strata is None else strata
    replicates = fitted.analysis.resample(n_resamples, "pairs", seed, strata, cold=True)
    reported(np.zeros(0), replicates)
    rows = fitted.checked_rows(X)

    own_losses, unseen_loss, unseen = [], np.zeros(len(rows)), np.zeros(len(rows))
    for values, drawn in replicates.predictions_with_counts(rows):
        values = fitted.outer_values(values.reshape(-1, responses.shape[1])).reshape(values.shape)
        losses = np.mean(loss(responses, values), axis=2)
        own_losses.append(np.average(losses, axis=1, weights=drawn))
        unseen_loss += np.sum(losses, axis=0, where=drawn == 0)
        unseen += np.sum(drawn == 0, axis=0)

    predictions = fitted.predict(X)
    apparent = np.mean(loss(responses, predictions), axis=1)
    out_of_bag = unseen_loss / np.where(unseen > 0, unseen, np.nan)
    rng = np.random.default_rng(seed)
    chance = np.mean(
        [np.mean(loss(responses, rng.permutation(predictions))) for _ in range(N_SHUFFLES)]
    )
    return BootstrapErrorResult(
        apparent=float(apparent.mean()),
        mean_bootstrap=float(np.concatenate(own_losses).mean()),
        out_of_bag=float(np.nanmean(out_of_bag)),
        point632_plus=point632_plus(apparent.mean(), float(np.nanmean(out_of_bag)), float(chance)),
        apparent_by_row=apparent,
        out_of_bag_by_row=out_of_bag,
    )


def point632_plus(apparent: float, out_of_bag: float, chance: float) -> float:
    """Efron and Tibshirani (1997). ``chance`` is the loss when y is unrelated to X."""
    capped = min(out_of_bag, chance)
    overfit = (capped - apparent) / (chance - apparent) if capped > apparent else 0.0
    return float(apparent + 0.632 / (1 - 0.368 * overfit) * (capped - apparent))


def _squared_error(y: Array, prediction: Array) -> Array:
    return (y - prediction) ** 2
