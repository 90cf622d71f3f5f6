"""The ``groups`` argument: its check, its warning and its line in the summary."""

import numpy as np
from numpy.typing import ArrayLike

from .._fitting.record import Fit
from .._solver.batch import Array
from .._uncertainty.grouped import Grouped
from .reporting import warn

# With fewer groups, their spread is known only to within a factor of about two.
FEW_GROUPS = 7


def check_groups(groups: ArrayLike, levels: Array) -> Array:
    """A whole number for each row's label. Rows whose noise ``levels`` are infinite are unused."""
    labels = np.asarray(groups, dtype=object)
    if labels.shape != levels.shape:
        raise ValueError(
            f"groups must have shape {levels.shape}, one label a row; got {labels.shape}."
        )
    numbers: dict[object, int] = {}
    numbered = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    if missing := [number for label, number in numbers.items() if is_missing(label)]:
        raise ValueError(
            f"groups has {np.isin(numbered, missing).sum()} missing labels. Drop those rows, or "
            "give each the label of its group: a row that stands alone needs a label of its own."
        )
    if len(np.unique(numbered[np.isfinite(levels)])) < 2:
        raise ValueError(
            "There are too few groups: one alone cannot show how groups differ. For intervals "
            "about this group only, leave groups out."
        )
    return numbered


def warn_of_few_groups(fit: Fit) -> None:
    if (groups := fit.sample.groups) and (len(groups) < FEW_GROUPS or fit.dof <= 0):
        outcome = "wide and rough" if fit.dof > 0 else "unavailable"
        warn(
            f"There are too few groups, only {len(groups)}, to tell well how groups differ, so "
            f"the intervals are {outcome}. More groups help, and more rows in each do not.",
        )


def describe_groups(fit: Fit) -> str | None:
    if (groups := fit.sample.groups) is None:
        return None
    sizes = " to ".join(map(str, np.unique([groups.sizes.min(), groups.sizes.max()])))
    text = f"{len(groups)}, of {sizes} rows"
    if isinstance(fit.uncertainty, Grouped):
        text += f"; correlation {fit.uncertainty.levelled.correlation:.2f} within them"
    return text + " (TOO FEW)" * bool(len(groups) < FEW_GROUPS or fit.dof <= 0)


def is_missing(label: object) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA will not say whether it does.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)
