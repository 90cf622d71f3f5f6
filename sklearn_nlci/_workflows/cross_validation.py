"""Out-of-fold prediction intervals."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed

from .._estimators import validation as check
from .._estimators.groups import check_groups
from .._solver.batch import Array
from .options import for_new_observations, noise_levels, random_options
from .refitting import fit_clone
from .rows import take_rows
from .wrappers import predict_interval


def cross_val_interval(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Array:
    """Give each row a prediction interval from a fit that did not see it.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, bare or wrapped. It is cloned for each fold, so
        it cannot be frozen.
    X : array-like of shape (n_samples, n_features)
        Inputs.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Responses.
    cv : int, splitter or iterable, default=None
        As in `~sklearn.model_selection.cross_val_predict`: by default five folds, not
        shuffled, which keep any groups whole. Each row must be tested exactly once.
    groups : array-like of shape (n_samples,), default=None
        Passed to the splitter and to each fit, whose intervals are then for new groups.
    sample_weight, sigma : array-like of shape (n_samples,), default=None
        Passed to each fit, with or without metadata routing. A held-out row's interval is
        for its own noise level or, if its weight is zero, for a typical weight.
    n_jobs : int, default=None
        How many folds are fitted at once.
    **options
        Arguments of `predict_interval`, such as ``method`` and ``confidence_level``.
        ``random_state`` also seeds the fits that have no seed of their own.

    Returns
    -------
    limits : ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
        Lower and upper limits, in the order of the rows.
    """
    options = for_new_observations(options)
    seed = None if options.get("random_state") is None else check.draw_seed(options["random_state"])
    if "random_state" not in random_options(options.get("method", "delta")):
        options.pop("random_state", None)
    X, y, groups = indexable(X, y, groups)
    if groups is not None and (cv is None or isinstance(cv, Integral)):
        cv = GroupKFold() if cv is None else GroupKFold(cv)
    positions = np.arange(len(np.asarray(y)))
    labels = {} if groups is None else {"groups": check_groups(groups, np.ones(len(positions)))}
    splits = [
        (positions[train], positions[test]) for train, test in check_cv(cv).split(X, y, groups)
    ]
    tested = np.concatenate([test for _, test in splits])
    if not np.array_equal(np.sort(tested), positions):
        raise ValueError("cv must test each row exactly once, as KFold does.")
    if any(np.isin(test, train).any() for train, test in splits):
        raise ValueError("cv must not train on the rows that it tests.")
    if options.get("simultaneous"):
        # Each fold's band holds for its own rows. Bonferroni makes them all hold at once.
        options["confidence_level"] = 1 - (1 - options.get("confidence_level", 0.95)) / len(splits)
    per_row = {
        name: check.check_per_row(name, values, len(positions))
        for name, values in {"sample_weight": sample_weight, "sigma": sigma}.items()
        if values is not None
    }
    levels = noise_levels(len(positions), **per_row)
    fits = Parallel(n_jobs)(
        delayed(fit_clone)(
            estimator,
            take_rows(X, train),
            take_rows(y, train),
            seed,
            **{name: values[train] for name, values in (per_row | labels).items()},
        )
        for train, _ in splits
    )
    limits = [
        predict_interval(
            fit, take_rows(X, test), sigma=levels[test] if per_row else None, **options
        )
        for fit, (_, test) in zip(fits, splits)
    ]
    return np.concatenate(limits)[np.argsort(tested)]
