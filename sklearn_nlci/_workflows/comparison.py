"""Compare two nested models by the extra sum of squares."""

from typing import Any

import numpy as np

from .._data.sample import Sample
from .._estimators.checks import fit_for_f_test
from .._inference import f_tests
from .._inference.f_tests import FTest
from .._solver.batch import Array
from .._solver.threads import numerical_work
from .wrappers import unwrap


@numerical_work()
def compare_curves(smaller: Any, larger: Any) -> FTest:
    """Test whether a larger model fits better than a special case of it.

    This is the extra-sum-of-squares F test of R's ``anova``. It assumes that the noise is
    constant, or follows the weights given to ``fit``. Under ``absolute_sigma`` the noise is
    known, and it is the chi-square test of the difference between the two ``chi2_``.

    Parameters
    ----------
    smaller, larger : estimator
        Curves, or networks with ``alpha=0``, fitted to the same rows with the same weights.
        The smaller may lack columns of X, such as the larger's ``by``. The larger must be able
        to reproduce the smaller's fitted values, which is checked by refitting it to them.

    Returns
    -------
    test : FTest
        ``statistic`` and ``pvalue``. A small p-value speaks for the larger model.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_nlci import CurveRegressor, compare_curves
    >>> from sklearn_nlci.datasets import load_bean_root
    >>> def growth(x, top, middle, scale):
    ...     return top / (1 + np.exp((middle - x) / scale))
    >>> def raised(x, bottom, top, middle, scale):
    ...     return bottom + growth(x, top - bottom, middle, scale)
    >>> X, y = load_bean_root()
    >>> test = compare_curves(CurveRegressor(growth).fit(X, y), CurveRegressor(raised).fit(X, y))
    >>> round(test.pvalue, 3), test.dof
    (0.169, (1, 11))
    """
    analyses = unwrap(smaller).analysis, unwrap(larger).analysis
    small, large = (fit_for_f_test(analysis, "compare_curves") for analysis in analyses)
    by_columns = [getattr(analysis.estimator, "by_in_", None) for analysis in analyses]
    places = _same_rows(small.sample, large.sample, by_columns)
    known = large.recipe.absolute_sigma
    if known != small.recipe.absolute_sigma or (
        known and not _equal(small.sample.sigma[places], large.sample.sigma)
    ):
        raise ValueError(
            "The models disagree on what is known of the noise. Give both the same "
            "absolute_sigma, and the same sigma."
        )
    small_dof, large_dof = f_tests.least_squares_dof(small), f_tests.least_squares_dof(large)
    if large_dof >= small_dof:
        raise ValueError(
            f"The models are not nested in this order: the data determine {small.covariance.rank} "
            f"parameters of the first and {large.covariance.rank} of the second, which must have "
            "more. Give the smaller model first. To compare models of one size, use aic_."
        )
    if large_dof <= 0 and not known:
        raise ValueError("The larger model has no degrees of freedom left to estimate the noise.")
    precision, residuals = large.sample.precision, f_tests.least_squares_residuals(small)[places]
    floor = large_dof * f_tests.least_variance(large)
    small_rss = precision @ residuals**2
    large_rss = max(precision @ f_tests.least_squares_residuals(large) ** 2, floor)
    least_rss = max(min(small_rss, large_rss), floor)
    variance = large.sample.sigma_unit**2 if known else least_rss / large_dof
    if not f_tests.can_reproduce(large, large.sample.Y[:, 0] - residuals, variance):
        raise ValueError(
            "The models are not nested: refitted to the smaller model's fitted values, the larger "
            "cannot reproduce them. The test does not apply, so compare their aic_."
        )
    if large_rss > small_rss + variance:
        raise ValueError(
            "The larger model fits worse than the smaller one that is nested in it, so it has "
            "stopped at a local minimum. Refit it from a p0 near the smaller's estimates."
        )
    if known:
        return f_tests.chi_square_test((small_rss - large_rss) / variance, small_dof - large_dof)
    return f_tests.f_test(small_rss, small_dof, large_rss, large_dof)


def _same_rows(small: Sample, large: Sample, by_columns: list[int | None]) -> Array:
    """For each of the larger sample's rows, its place in the smaller."""
    problem = f"they have {small.n_rows} and {large.n_rows} rows"
    if small.n_rows == large.n_rows:
        inputs, other_inputs = (
            sample.X if by is None else np.delete(sample.X, by, axis=1)
            for sample, by in zip((small, large), by_columns)
        )
        # Pair the rows in the order given or, if that differs, in the order of their values.
        for mine, theirs in (
            (np.argsort(small.source_index), np.argsort(large.source_index)),
            (_by_value(small, inputs), _by_value(large, other_inputs)),
        ):
            places = mine[np.argsort(theirs)]
            problem = _difference(small, inputs, places, large)
            if not problem:
                return places
    raise ValueError(
        f"The models were not fitted to the same rows: {problem}. Fit both to one X and y, with "
        "the same sample_weight and sigma."
    )


def _by_value(sample: Sample, inputs: Array) -> Array:
    return np.lexsort([sample.sigma, *inputs.T[::-1], sample.Y[:, 0]])


def _difference(small: Sample, inputs: Array, places: Array, large: Sample) -> str:
    if not _equal(small.Y[places], large.Y):
        return "their responses differ"
    if not all(any(_equal(column, other) for other in large.X.T) for column in inputs[places].T):
        return "their inputs differ"
    if not np.allclose(small.precision[places], large.precision, rtol=1e-9, atol=0):
        return "their weights differ"
    return ""


def _equal(one: Array, other: Array) -> bool:
    """But for a transformer's rounding."""
    return np.allclose(one, other, rtol=1e-12, atol=1e-12 * np.ptp(other))
