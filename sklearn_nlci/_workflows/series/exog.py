"""Check a forecaster's outside regressors."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from ..._estimators.reporting import warn
from ..._estimators.validation import masked_as_nan
from ..._inference.persistence import ROUNDING
from ..._solver.batch import Array


def check_exog(exog: Any, n_rows: int, each: str, index: Any) -> Array:
    """``(n_rows, k)`` numbers. A pandas table must be labelled by ``index``, if that is known."""
    if exog is None:
        return np.empty((n_rows, 0))
    table = check_array(
        masked_as_nan(exog),
        ensure_2d=False,
        dtype=np.float64,
        ensure_all_finite=False,
        input_name="exog",
    )
    if len(table) != n_rows:
        raise ValueError(f"exog must have one row for each {each}: {n_rows}; got {len(table)}.")
    table = table.reshape(n_rows, -1).copy()
    if len(missing := np.flatnonzero(~np.isfinite(table).all(axis=1))):
        raise ValueError(
            f"exog has NaN or infinite values in {len(missing)} rows, the first at position "
            f"{missing[0]}. Fill them in."
        )
    if index is not None and hasattr(exog, "iloc"):
        for found, expected in zip(exog.index, index):
            if not _same_time(found, expected):
                raise ValueError(
                    f"exog is not aligned with the series: its index has {found} where "
                    f"{expected} is due. Reindex it or, if its rows are in the right places "
                    "after all, pass exog.to_numpy()."
                )
    return table


def check_future_exog(
    exog: Any, steps: int, index: Any, n_columns: int, names: list[Any] | None
) -> Array:
    """The regressors at each step, which must be those of the fit."""
    if exog is None and n_columns:
        raise ValueError(
            f"The forecaster was fitted with exog, so it needs exog for each of the {steps} steps."
        )
    if exog is not None and not n_columns:
        raise ValueError("exog does not apply after a fit without it. Leave it out.")
    if names is not None and column_names(exog) not in (None, names):
        raise ValueError(f"exog must have the columns {names}; got {column_names(exog)}.")
    if hasattr(exog, "iloc") and list(exog.index) == list(range(len(exog))):
        index = None  # a new table's own numbering says nothing of time
    table = check_exog(exog, steps, "step", index)
    if table.shape[1] != n_columns:
        raise ValueError(f"exog must have {n_columns} columns, as in fit; got {table.shape[1]}.")
    return table


def column_names(exog: Any) -> list[Any] | None:
    if hasattr(exog, "columns"):
        return list(exog.columns)
    name = getattr(exog, "name", None)
    return [name] if isinstance(name, str) and name else None


def warn_of_unknown_effects(past: Array, future: Array, names: list[Any] | None) -> None:
    if not past.size:
        return
    rounding = ROUNDING * np.abs(past).max(axis=0)
    moved = np.abs(future - past[-1]).max(axis=0) > rounding
    if len(columns := np.flatnonzero(moved & (np.ptp(past, axis=0) <= rounding)).tolist()):
        warn(
            f"The columns {[names[k] for k in columns] if names else columns} of exog were "
            "constant in fit and now change. The series says nothing of their effect, so the "
            "forecasts cannot allow for it. Fit to a stretch in which they vary.",
            UserWarning,
        )


def _same_time(found: Any, expected: Any) -> bool:
    if isinstance(expected, float) and isinstance(found, float):
        return bool(np.isclose(found, expected, rtol=1e-9))
    if hasattr(expected, "to_pydatetime") and not hasattr(found, "to_pydatetime"):
        import pandas as pd

        found = pd.to_datetime(str(found), errors="coerce")  # forecasts continue ISO text as dates
    return bool(found == expected)
