"""Inverse prediction through scikit-learn's wrappers.

Transformers are only ever run forwards, since many have no inverse and ``FunctionTransformer``
claims one that it lacks. The range of the training rows, in the user's units, is found by
solving for the values that they turn into the fit's own.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._estimators import validation as check
from .._estimators.calibration import InverseOptions, Scales, calibrate
from .._estimators.held_inputs import Setting
from .._inference.inverse import Branch, InverseResult, knots_of
from .._solver.batch import Array
from .wrappers import Unwrapped, unwrap

# Sizes at which an input is tried: enough for any physical unit.
SIZES = 10.0 ** np.arange(-30, 31)
# A knot this much smaller than the next one is a zero, less the transformers' rounding.
ROUNDED_ZERO = 1e-9


def inverse_interval(
    estimator: Any, y: ArrayLike, method: str = "delta", **options: Any
) -> InverseResult:
    """Find the x at which a wrapped estimator reaches ``y``, with limits.

    Parameters
    ----------
    estimator : estimator
        One of this package's estimators, fitted; bare or wrapped as for `predict_interval`.
    y : float or array-like
        The responses, in the units of y. Under a target transform, average replicates on
        the transformed scale: for a logarithm, give their geometric mean.
    method : {"delta", "profile", "wald"}, default="delta"
        As in `CurveRegressor.inverse_interval`.
    **options
        The other arguments of that method. ``bracket`` and ``at`` are in the units, and have
        the names, that the outermost wrapper takes.

    Returns
    -------
    result : InverseResult
        ``estimate``, ``lower`` and ``upper``, in the units of X.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_nlci import LogisticSumRegressor, inverse_interval
    >>> from sklearn_nlci.datasets import load_bean_root
    >>> model = LogisticSumRegressor(1, alpha=0, fit_intercept=False)
    >>> pipeline = make_pipeline(StandardScaler(), model).fit(*load_bean_root())
    >>> np.round(inverse_interval(pipeline, 10.0), 2)
    array([6.13, 5.9 , 6.37])
    """
    parts = unwrap(estimator)
    scales = _WrappedScales(
        estimator if parts.row_transformers else parts.core, parts.analysis, parts
    )
    for name in options:
        check.check_choice("Each option", name, InverseOptions._fields)
    return calibrate(scales, y, InverseOptions(method, **options))


@dataclass(frozen=True)
class _WrappedScales(Scales):
    parts: Unwrapped

    @property
    def by(self) -> int | None:
        return None if self.parts.row_transformers else super().by

    def responses(self, y: Array) -> Array:
        return _where_defined(lambda y: self.parts.inner_values(y[:, None]), y, 1)[:, 0]

    def rows(self, setting: Setting) -> Callable[[Array], Array]:
        if not self.parts.row_transformers:
            return super().rows(setting)
        width = self.analysis.fit.sample.X.shape[1]
        return lambda x: _where_defined(lambda x: self._transformed(setting, x), x, width)

    def knots(self, setting: Setting) -> Array:
        if not self.parts.row_transformers:
            return super().knots(setting)
        rows, x = self.rows(setting), np.r_[-SIZES[::-1], 0, SIZES]
        table = rows(x)
        defined = np.isfinite(table).all(axis=1)
        if not defined.any():
            self._transformed(setting, np.ones(1))  # its error names the value at fault
        # A reciprocal is monotone only on each side of zero.
        sides = [defined, defined & (x > 0), defined & (x < 0)]
        columns = enumerate(self.analysis.fit.sample.X.T)
        ladders = [(x[side], table[side]) for side in sides if side.any()]
        for (x, table), (column, training) in product(ladders, columns):
            direction = np.sign(table[-1, column] - table[0, column])
            heights = direction * table[:, column]
            if not direction or (np.diff(heights) < 0).any():
                continue
            branch = Branch(lambda x, k=column: rows(x)[:, k], x, direction, heights)  # type: ignore[misc]
            values = knots_of(training)
            # The least value may be the edge of the domain, as zero is under a square root.
            knots = np.sort(np.where(values == table[0, column], x[0], branch.solve(values)))
            if len(knots) > 1 and np.isfinite(knots).all() and knots[0] > -SIZES[-1]:
                knots[np.abs(knots) < ROUNDED_ZERO * np.sort(np.abs(knots))[1]] = 0
                return knots
        return np.zeros(0)

    def _transformed(self, setting: Setting, x: Array) -> Array:
        columns = {k: np.full(len(x), value) for k, value in setting.held.items()}
        ordered = [columns.get(k, x) for k in range(len(columns) + 1)]
        if hasattr(self.estimator, "feature_names_in_"):
            import pandas as pd

            table = pd.DataFrame(dict(zip(self.estimator.feature_names_in_, ordered)))
        else:
            has_text = any(column.dtype.kind in "UO" for column in ordered)
            table = np.array(ordered, dtype=object if has_text else float).T
        return self.parts.checked_rows(table)


def _where_defined(transform: Callable[[Array], Array], values: Array, width: int) -> Array:
    """``(n, width)`` results, which are NaN for the values that a transformer refuses."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return transform(values)
    except ValueError:
        if len(values) <= 1:
            return np.full((len(values), width), np.nan)
    halves = np.array_split(values, 2)
    return np.vstack([_where_defined(transform, half, width) for half in halves])
