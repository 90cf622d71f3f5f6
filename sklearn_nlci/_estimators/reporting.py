"""Warn of fits that did not converge, and of limits that could not be computed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._inference.replicates import Replicates
from .._solver.batch import Array

INNER = ("sklearn_nlci.", "contextlib", "numpy.")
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


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    if (messages := _collected.get()) is None:
        warnings.warn(message, category, stacklevel=_depth_of_caller())
    else:
        messages.append(message)


def _depth_of_caller() -> int:
    """The ``stacklevel`` of the first frame outside this package and its decorators."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    return sum(1 for _ in takewhile(lambda name: name.startswith(INNER), modules))


def reported(limits: Array, refits: Replicates | Array | None = None, advice: str = "") -> Array:
    """Warn, once, of whatever failed on the way to these limits.

    ``refits`` are bootstrap replicates, or flags of which other refits failed. ``advice``
    is added if some limits are NaN.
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
            f"{'; '.join(problems)}. Check that the model is defined there. If it is, "
            "fit with a larger max_iter or a simpler model, or try another method."
            + (f" {advice}" if advice and n_missing else "")
        )
    return limits
