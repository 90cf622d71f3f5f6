"""Call a user's function safely, whatever the parameters and whichever rows are asked for."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import ODEintWarning

from .._solver.batch import Array

type Function = Callable[..., Any]

_trying: ContextVar[bool] = ContextVar("trying", default=False)


class _WhileTrying(type):
    """As a filter, such a category matches in one thread's trials, and in no other thread."""

    def __subclasscheck__(cls, subclass: type) -> bool:
        return _trying.get() and issubclass(subclass, cls.__bases__)


class _AnyWarning(Warning, metaclass=_WhileTrying):
    pass


class _FailedIntegration(ODEintWarning, metaclass=_WhileTrying):
    """After this warning, odeint returns whatever was in memory."""


@contextmanager
def trials() -> Iterator[None]:
    """Silence a function's complaints about parameters that the user never chose."""
    if _trying.get():
        yield
        return
    token = _trying.set(True)
    try:
        with warnings.catch_warnings(action="ignore", category=_AnyWarning):
            warnings.simplefilter("error", _FailedIntegration)
            yield
    finally:
        _trying.reset(token)


@dataclass
class Metered:
    """A function that is abandoned once it has made ``limit`` Python calls.

    An explicit integrator can take hours at a wild rate. Unlike a clock, a count of calls
    gives the same results on every run.
    """

    func: Function
    limit: float
    work: int = 0  # of the last call

    def __call__(self, *arguments: Any) -> Any:
        self.work, tracer = 0, sys.gettrace()
        sys.settrace(self._count)
        try:
            return self.func(*arguments)
        finally:
            sys.settrace(tracer)

    def _count(self, *_: Any) -> None:
        self.work += 1
        if self.work > self.limit:
            raise TimeoutError("it takes too long")


class Anchors(NamedTuple):
    """Training values of x that go into every call of a function that needs all of x."""

    x: Array  # distinct and rising
    first: float | None  # what the function must find in x[0], if not simply the least value
    lowest: float  # a row below this would move the function's origin

    def same_as(self, other: Anchors | None) -> bool:
        return other is not None and (self.first, self.lowest) == (other.first, other.lowest)


def as_argument(inputs: Array) -> Array:
    """``x`` from ``(n_features, ...)`` inputs. It is a copy, since `func` may alter it."""
    return np.array(inputs[0] if len(inputs) == 1 else inputs)


def call_in_batch(func: Function, params: Array, inputs: Array, order: str) -> Array:
    if order == "F":
        values = func(as_argument(inputs.transpose(1, 2, 0)), *params.T.copy()).T
    else:
        values = func(as_argument(inputs.transpose(1, 0, 2)), *params.T[:, :, None].copy())
    return np.asarray(values, dtype=float)


def call_stacked(
    func: Function, params: Array, columns: Sequence[int], moved: Array, inputs: Array
) -> Array | None:
    """``(1 + len(columns) * k, batch, n)`` values: at ``params``, and then with each of the columns
    in turn at its ``(k, batch, p)`` moved values. None if the call fails.

    Those columns get an extra axis, and the others do not. NumPy's broadcasting then works out only
    once what the others alone decide, which is where the exponentials and powers are.
    """
    arguments, n_layers = list(params.T.copy()), 1 + len(columns) * len(moved)
    for first, j in zip(range(1, n_layers, len(moved)), columns):
        arguments[j] = arguments[j][None, None].repeat(n_layers, axis=0)
        arguments[j][first : first + len(moved), 0] = moved[..., j]
    try:
        values = np.asarray(func(as_argument(inputs.transpose(1, 2, 0)), *arguments), dtype=float)
        return values.reshape(n_layers, inputs.shape[2], len(params)).swapaxes(1, 2)
    except Exception:  # it may refuse a whole batch for the sake of one value
        return None


def attempt(func: Function, x: Array, params: Array, tail: tuple[int, ...] = ()) -> Array | None:
    """Values at ``(n_features, n)`` rows exactly as given, or None if the call fails."""
    try:
        values = np.asarray(func(as_argument(x), *params))
    except Exception:  # `math` and integrators raise where NumPy gives NaN
        return None
    shape = (x.shape[1], *tail)
    if values.dtype.kind not in "fiub" or values.shape not in (shape, ()):
        return None
    return values if values.ndim else np.full(shape, values)


class Rows:
    """``(n_features, n)`` rows, laid out once for any number of calls.

    Integrators want their times distinct and rising, and often read the ends of their span
    from them. A row's value must not depend on which other rows are asked for, so the span
    is that of the ``anchors``, or for a later row the next of a fixed ladder of horizons.
    """

    def __init__(self, x: Array, anchors: Anchors | None) -> None:
        self.anchors = anchors
        self.x, self.place = x, np.arange(x.shape[1])
        if len(x) == 1 and not (x[0, 1:] > x[0, :-1]).all():
            times = np.sort(x[0])
            self.x = times[None, np.concatenate([[True], times[1:] != times[:-1]])]
            self.place = self.x[0].searchsorted(x[0])
        self.groups = [self._laid_out(rows, horizon) for rows, horizon in self._by_horizon()]

    def values(
        self, func: Function, params: Array, tail: tuple[int, ...] = (), probe: Array | None = None
    ) -> Array:
        """NaN where the function fails.

        If it still works on the rows of ``probe``, the fault is not in the parameters, and
        the rows that cause it are found by halving.
        """
        values = np.full((self.x.shape[1], *tail), np.nan)
        pending, isolating = list(self.groups), None
        while pending:
            rows, x, place = pending.pop()
            if (found := attempt(func, x, params, tail)) is not None:
                values[rows] = found[place]
                continue
            if isolating is None:
                isolating = probe is not None and self._works_on(probe, x, func, params, tail)
            if not isolating:
                break
            if len(rows) > 1:
                pending += [self._laid_out(half, x[0, -1]) for half in np.array_split(rows, 2)]
            elif self.anchors and x[0, -1] > max(self.x[0, rows[0]], self.anchors.x[-1]):
                # The horizon itself may be beyond the function's reach.
                pending.append(self._laid_out(rows, self.anchors.x[-1]))
        return values[self.place]

    def _works_on(
        self, probe: Array, failed: Array, func: Function, params: Array, tail: tuple[int, ...]
    ) -> bool:
        x = Rows(probe, self.anchors).groups[0][1]
        return not np.array_equal(x, failed) and attempt(func, x, params, tail) is not None

    def _by_horizon(self) -> list[tuple[Array, float]]:
        if self.anchors is None:
            return [(np.arange(self.x.shape[1]), np.nan)]
        low, high = self.anchors.x[[0, -1]]
        span, times = (high - low) or 1.0, self.x[0]
        doublings = np.ceil(np.log2(np.maximum((times - high) / span, 0.25)))
        horizons = np.where(times > high, high + span * 2**doublings, high)
        known = times >= self.anchors.lowest
        return [(np.flatnonzero(known & (horizons == h)), h) for h in np.unique(horizons[known])]

    def _laid_out(self, rows: Array, horizon: float) -> tuple[Array, Array, Array | slice]:
        """Some rows, the x to call with, and their places in it."""
        if self.anchors is None:
            return rows, self.x[:, rows], slice(None)
        times = np.unique(np.concatenate([self.anchors.x, self.x[0, rows], [horizon]]))
        place = times.searchsorted(self.x[0, rows])
        if self.anchors.first is None:
            return rows, times[None], place
        return rows, np.append(self.anchors.first, times)[None], place + 1
