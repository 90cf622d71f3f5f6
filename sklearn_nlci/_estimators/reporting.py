"""Warn of fits that did not converge, and of limits that could not be computed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._inference.replicates import Replicates
from .._solver.batch import Array

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Gather these warnings instead. Unlike `warnings.catch_warnings`, it is thread-safe."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def warn(message: str, stacklevel: int = 3) -> None:
    if (messages := _collected.get()) is None:
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
    else:
        messages.append(message)


def reported(limits: Array, refits: Replicates | Array | None = None) -> Array:
    """Warn, once, of whatever failed on the way to these limits.

    ``refits`` are bootstrap replicates, or flags of which other refits failed.
    """
    problems, kind = [], "refits"
    if isinstance(refits, Replicates):
        refits, kind = refits.failed, "bootstrap refits"
    if refits is not None and refits.any():
        problems.append(
            f"{refits.sum()} of {len(refits)} {kind} failed to converge, and count as they "
            "stood at their last step"
        )
    if n_missing := np.isnan(limits).sum():
        problems.append(f"{n_missing} of {limits.size} limits could not be computed, and are NaN")
    if problems:
        warn(
            f"{'; '.join(problems)}. Check that the model is defined at these rows. If it is, "
            "fit with a larger max_iter or a simpler model, or try another method.",
            stacklevel=4,
        )
    return limits
