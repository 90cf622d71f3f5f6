"""Checks of arguments, made once where they enter."""

from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_random_state

from .._inference import bootstrap
from .._inference.intervals import Request
from .._solver.batch import Array

type RandomState = int | np.random.RandomState | np.random.Generator | None

ANY_QUANTITY_METHODS = ("delta", "profile", *bootstrap.METHODS)
METHODS = (*ANY_QUANTITY_METHODS, "conformal")
KINDS = ("confidence", "prediction")
DEFAULT_RESAMPLES = 1999
# A high level raises the default up to the first of these. The second is 8 GB of replicates.
MAX_DEFAULT_RESAMPLES, MAX_RESAMPLES = 100_000, 10**9


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    value = value.item() if isinstance(value, np.generic) else value
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: Any, minimum: int = 1, alternative: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise ValueError(
            f"{name} must be {alternative}a whole number of at least {minimum}; got {value!r}."
        )
    return int(value)


def check_number(name: str, value: Any, alternative: str = "") -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(
            f"{name} must be {alternative}a finite number of at least 0; got {value!r}."
        )
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_level(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(
            f"confidence_level must lie strictly between 0 and 1; got {level!r}. "
            "For 95%, write 0.95."
        )
    return float(level)


def check_request(method: str, level: Any, simultaneous: Any, n_cells: int) -> Request:
    if isinstance(simultaneous, np.bool_):
        simultaneous = bool(simultaneous)
    choices: list[bool | str] = [False, True, "bonferroni", "scheffe"]
    check_choice("simultaneous", simultaneous, choices)
    if method not in ("delta", "profile"):
        choices.remove("scheffe")
    if method == "conformal":
        choices.remove(True)
    check_choice(f"With method={method!r}, simultaneous", simultaneous, choices)
    return Request(method, check_level(level), simultaneous, n_cells)


def check_unused(reason: str, **options: Any) -> None:
    """Refuse options that would otherwise be ignored."""
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name} does not apply {reason}. Leave it out.")


def check_resamples(n_resamples: Any, tail: float) -> int:
    needed = bootstrap.resamples_needed(tail)
    if n_resamples is None:
        n_resamples = max(DEFAULT_RESAMPLES, min(needed, MAX_DEFAULT_RESAMPLES))
    if check_count("n_resamples", n_resamples) < needed:
        raise ValueError(
            f"n_resamples={n_resamples} is too few: limits that each miss {tail:.3g} of "
            f"the time need at least {needed}."
        )
    if n_resamples > MAX_RESAMPLES:
        raise ValueError(f"n_resamples={n_resamples:,} is over the limit of {MAX_RESAMPLES:,}.")
    return int(n_resamples)


def is_plain(values: Any, ndim: int) -> bool:
    """Whether scikit-learn's checks, which outlast a small fit, would return it unchanged."""
    if type(values) is not np.ndarray or values.dtype != np.float64 or values.ndim != ndim:
        return False
    return bool(values.size and np.isfinite(values.min()) and np.isfinite(values.max()))


def masked_as_nan(values: Any) -> Any:
    """Conversion to an array drops a mask, and would use the values under it."""
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "fiubO" and values.mask.any():
        return np.where(values.mask, np.nan, values.data)
    return values


def check_per_row(name: str, values: ArrayLike, n_rows: int) -> Array:
    """A finite float for each row, from an array or a single number."""
    if isinstance(values, Real):
        values = np.full(n_rows, values)
    if not is_plain(values, 1):
        values = masked_as_nan(values)
        values = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    array = np.array(values)
    if array.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), one value a row; got {array.shape}.")
    return array


def check_sigma(sigma: ArrayLike, n_rows: int) -> Array:
    array = check_per_row("sigma", sigma, n_rows)
    if (array <= 0).any():
        raise ValueError("sigma must be positive. To drop a row, give it a sample_weight of 0.")
    return array


def check_noise_levels(
    sample_weight: ArrayLike | None, sigma: ArrayLike | None, n_rows: int
) -> Array:
    """Each row's relative noise level, which is infinite if its weight is zero."""
    levels = np.ones(n_rows) if sigma is None else check_sigma(sigma, n_rows)
    if sample_weight is None:
        return levels
    weights = check_per_row("sample_weight", sample_weight, n_rows)
    if (weights < 0).any():
        raise ValueError("sample_weight must not be negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one weight must be positive.")
    with np.errstate(divide="ignore"):
        return levels * np.abs(weights) ** -0.5


def check_responses(y: Any) -> Array:
    """``y`` as finite floats of shape ``(n, n_outputs)``."""
    if not is_plain(y, 1):
        y = check_array(masked_as_nan(y), ensure_2d=False, dtype=np.float64, input_name="y")
    return y.reshape(len(y), -1)


def check_strata(strata: ArrayLike, n_rows: int) -> Array:
    labels = np.asarray(strata)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"strata must have shape ({n_rows},), one label a training row; got {labels.shape}."
        )
    return np.unique(labels.astype(str), return_inverse=True)[1]


def check_block_length(block_length: Any, n_rows: int) -> int:
    if check_count("block_length", block_length) > n_rows // 2:
        raise ValueError(
            f"block_length must be at most half the {n_rows} training rows; got {block_length}."
        )
    return int(block_length)


def draw_seed(random_state: RandomState) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return (_seed_from_number if isinstance(random_state, int) else _seed_from)(random_state)


def _seed_from(random_state: RandomState) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


# Seeding a RandomState takes a tenth of the time of a small fit.
_seed_from_number = lru_cache(maxsize=64)(_seed_from)
