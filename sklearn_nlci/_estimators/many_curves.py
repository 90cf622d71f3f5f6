"""Fit one curve for each label."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_array

from .._data.curves import Curves
from .._fitting.curve import CurveRecipe
from .._fitting.many.minimum import Minimum
from .._solver.batch import Array
from .campaign import Campaign, Tasks, plan_for
from .curve import CurveRegressor
from .curve_fits import MISSING, TOO_FEW, CurveFits
from .groups import is_missing
from .levels import label_order
from .reporting import warn
from .tables import rows_with_gaps
from .validation import check_unused, masked_as_nan

# The rows of one task. A few hard curves take as many steps as thousands, so tasks are large.
TASK_ROWS = 2**19
MISSING_LABELS = "by has missing labels. Drop those rows, or give each the label of its curve."


def fit_curves(
    estimator: CurveRegressor,
    X: ArrayLike,
    y: ArrayLike,
    by: ArrayLike,
    sigma: ArrayLike | None = None,
) -> CurveFits:
    """Fit the estimator's function to each label's rows, independently and all at once.

    Parameters
    ----------
    estimator : CurveRegressor
        The function and its settings, ``n_jobs`` and ``verbose`` among them. It is left unfitted.
    X : array-like of shape (n_samples, n_features)
        The inputs of all the curves. They may differ in length and in x, and come in any order.
    y : array-like of shape (n_samples,)
        The responses.
    by : array-like of shape (n_samples,)
        Each row's curve: a number, a string or a tuple of them.
    sigma : array-like of shape (n_samples,), default=None
        Each row's noise level: up to a factor for each curve, or with ``absolute_sigma`` outright.

    Returns
    -------
    result : CurveFits
        Estimates and limits, in the sorted order of the labels. A curve that cannot be fitted
        is flagged, with one warning for all, and changes no other.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_nlci import CurveRegressor, fit_curves
    >>> x = np.tile(np.arange(8.0), 2)
    >>> y = np.r_[9.1, 5.4, 3.4, 2.0, 1.2, 0.8, 0.4, 0.3, 5.0, 4.1, 3.3, 2.8, 2.2, 1.8, 1.5, 1.2]
    >>> decay = CurveRegressor(lambda x, height, rate: height * np.exp(-rate * x))
    >>> fit_curves(decay, x[:, None], y, by=np.repeat(["a", "b"], 8)).params.round(1)
    array([[9.1, 0.5],
           [5. , 0.2]])
    """
    if not isinstance(estimator, CurveRegressor):
        raise ValueError(f"fit_curves needs a CurveRegressor; got {type(estimator).__name__}.")
    check_unused("to the estimator in fit_curves, where curves share nothing", by=estimator.by)
    template = clone(estimator)
    template.by_in_, template.levels_in_ = None, None
    recipe = cast(CurveRecipe, template._checked_recipe())
    labels, curves = _checked_curves(*rows_with_gaps(template, X, y), by, sigma)

    # Unless the noise is known, one row must be left over to show it.
    enough, finite = curves.n_rows >= len(recipe.p0) + (not recipe.absolute_sigma), curves.finite()
    outcomes: dict[int, Any] = dict.fromkeys(np.flatnonzero(~enough).tolist(), TOO_FEW)
    outcomes |= dict.fromkeys(np.flatnonzero(~finite).tolist(), MISSING)
    usable, found = np.flatnonzero(enough & finite), Minimum.none(len(curves), len(recipe.p0))
    plan, workers = plan_for(recipe, curves, usable) if len(usable) else None, template._workers
    # Each curve's reweighting follows a law of its own.
    campaign = Campaign(template, recipe, None if recipe.noise == "varying" else plan)
    if campaign.plan is not None:
        tasks = Tasks.in_batches(curves, usable, TASK_ROWS, curves.select)
        for part, own in zip(tasks.parts, workers.map(campaign.plan.minimise, tasks, "curves")):
            found.store(part, own)
    if len(left := usable[np.isnan(found.params[usable, 0])]):
        tasks = Tasks.one_by_one(left, curves.select)
        for part, each in zip(tasks.parts, workers.map(campaign.fit_each, tasks, "single curves")):
            outcomes.update(zip(part.tolist(), each))

    result = CurveFits(campaign, labels, curves, found, outcomes)
    if flagged := [result.status[curve] for curve in outcomes if result.status[curve] != "ok"]:
        counts = ", ".join(f"{flagged.count(kind)} {kind!r}" for kind in sorted(set(flagged)))
        warn(
            f"{len(flagged)} of {len(labels)} curves are flagged: {counts}. The result's status "
            "says which. Check their rows, and whether the function suits them."
        )
    return result


def _checked_curves(
    X: Array, y: Array, by: ArrayLike, sigma: ArrayLike | None
) -> tuple[Array, Curves]:
    """The sorted labels, and a copy of the rows with each curve's together."""
    if isinstance(by, str):
        raise ValueError(f"by must hold each row's label, as table[{by!r}] does; got a name.")
    if isinstance(by, np.ma.MaskedArray) and by.mask.any():
        raise ValueError(MISSING_LABELS)
    if isinstance(by, list) and all(isinstance(label, tuple) for label in by):
        by = np.fromiter(by, object, len(by))
    labels, levels = np.asarray(by, dtype=None if hasattr(by, "dtype") else object), None
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if sigma is not None:
        given = np.full(len(X), sigma) if np.ndim(sigma) == 0 else masked_as_nan(sigma)
        levels = check_array(given, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
        if (levels <= 0).any():
            raise ValueError("sigma must be positive. To drop a row, leave it out.")
    for name, values in (("y", y), ("by", labels), ("sigma", levels)):
        if values is not None and values.shape != (len(X),):
            raise ValueError(
                f"{name} must have shape ({len(X)},), one value a row of X; got {values.shape}."
            )
    names = None
    if labels.dtype == object:
        names, labels = _numbered(labels)
    labels, first, n_rows, order = _runs(labels)
    labels = labels if names is None else names[labels]
    if (labels != labels).any():
        raise ValueError(MISSING_LABELS)

    def copied(values: Array) -> Array:
        return values.copy() if order is None else values[order]

    levels = None if levels is None else copied(levels)
    return labels, Curves(copied(X), copied(y), levels, first, n_rows)


def _numbered(labels: Array) -> tuple[Array, Array]:
    """The distinct labels in sorted order, and each row's place among them."""
    given = labels.tolist()
    if any(map(is_missing, distinct := set(given))):
        raise ValueError(MISSING_LABELS)
    places = {label: k for k, label in enumerate(sorted(distinct, key=label_order))}
    codes = np.fromiter(map(places.__getitem__, given), int, len(given))
    return np.fromiter(places, object, len(places)), codes


def _runs(labels: Array) -> tuple[Array, Array, Array, Array | None]:
    """The sorted labels, each one's first row and count, and the order of rows that this needs."""
    order = None
    first = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    # Most tables hold one curve after another, and then only the runs need sorting.
    heads = np.sort(labels[first]) if 2 * len(first) <= len(labels) else None
    if heads is None or (heads[1:] == heads[:-1]).any():
        del first, heads
        order = np.argsort(labels, kind="stable")
        labels = labels[order]
        first = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    ranked = np.argsort(labels[first], kind="stable")
    return labels[first[ranked]], first[ranked], np.diff(first, append=len(labels))[ranked], order
