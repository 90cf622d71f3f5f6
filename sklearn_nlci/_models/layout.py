"""How a function's arguments come from the parameters that are fitted.

An argument may be fixed, shared by all rows, or have a value for each level of a column of X.
The fit itself knows none of this: it sees an `Arranged` function of the free parameters.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._solver.batch import Array
from .calls import Anchors, Function, Rows, as_argument
from .parameters import Parameters


@dataclass(frozen=True)
class Layout:
    arguments: tuple[str, ...]
    fixed: Array  # (n_arguments,) NaN where an argument is free
    bounds: Array  # (2, n_arguments)
    by_level: Array  # (n_arguments,) flags
    column: int | None = None  # of X, which holds the codes of the levels
    levels: tuple[Any, ...] = ()

    @cached_property
    def argument_of(self) -> Array:
        """For each of the user's parameters, fixed ones too, the argument that it is for."""
        return np.repeat(
            np.arange(len(self.arguments)), np.where(self.by_level, len(self.levels), 1)
        )

    @cached_property
    def places(self) -> Array:
        """``(n_levels or 1, n_arguments)``: which of the user's parameters each call gets."""
        first = np.searchsorted(self.argument_of, np.arange(len(self.arguments)))
        return first + np.arange(len(self.levels) or 1)[:, None] * self.by_level

    @cached_property
    def free(self) -> Array:
        """Which of the user's parameters are fitted."""
        return np.flatnonzero(np.isnan(self.fixed[self.argument_of]))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(
            f"{name}[{level}]" if varies else name
            for name, varies in zip(self.arguments, self.by_level)
            for level in (self.levels if varies else [None])
        )

    @cached_property
    def free_bounds(self) -> Array | None:
        bounds = self.bounds[:, self.argument_of[self.free]]
        return bounds if np.isfinite(bounds).any() else None

    def parameters(self, fitted: Parameters) -> Parameters:
        """The user's parameters, given the map of the free ones."""
        spread = np.eye(len(self.argument_of))[:, self.free]
        origin = np.where(np.isnan(self.fixed), 0, self.fixed)[self.argument_of]
        origin += spread @ fitted.user_values(np.zeros(len(self.free)))
        bounds = self.bounds[:, self.argument_of]
        by_level = {
            name: dict(zip(self.levels, self.places[:, j].tolist()))
            for j, name in enumerate(self.arguments)
            if self.by_level[j]
        }
        return Parameters(self.names, origin, spread @ fitted.matrix, bounds, by_level)

    def spelled_out(self, free_values: tuple[Any, ...]) -> list[Any]:
        """All the user's parameters, from the free ones, each of which may be a batch."""
        values = list(self.fixed[self.argument_of])
        for place, value in zip(self.free.tolist(), free_values):
            values[place] = value
        return values

    def arrange(
        self, func: Function, anchors: tuple[Anchors | None, ...] | None = None
    ) -> Function:
        """``func`` as a function of the free parameters. See `ByLevel` for ``anchors``."""
        if self.column is not None:
            return ByLevel(func, self, anchors)
        return func if len(self.free) == len(self.arguments) else Arranged(func, self)

    def arrange_jacobian(self, jac: Function | None) -> Function | None:
        if jac is None or len(self.free) == len(self.arguments):
            return jac
        return _FreeColumns(jac, self)


@dataclass
class Arranged:
    func: Function
    layout: Layout

    def __call__(self, x: Array, *free_values: Any) -> Any:
        return self.func(x, *self.layout.spelled_out(free_values))

    def __repr__(self) -> str:
        return getattr(self.func, "__name__", repr(self.func))


class _FreeColumns(Arranged):
    def __call__(self, x: Array, *free_values: Any) -> Any:
        return np.asarray(super().__call__(x, *free_values))[:, self.layout.free]


@dataclass(repr=False)
class ByLevel(Arranged):
    """Without ``anchors``, the function works row by row, and gets each row's own parameters.

    Otherwise it is called for each level in turn, as if that level alone had been fitted.
    """

    anchors: tuple[Anchors | None, ...] | None
    # Most calls differ from the last in one level's parameters, and an integrator is slow.
    _last: dict[int, tuple[bytes, Array]] = field(default_factory=dict)

    def __call__(self, x: Array, *free_values: Any) -> Any:
        layout, values = self.layout, self.layout.spelled_out(free_values)
        codes, inputs = x[layout.column].astype(int), np.delete(x, layout.column or 0, axis=0)
        if self.anchors is None:
            arguments = [
                _for_each_row(codes, [values[place] for place in places])
                if varies
                else values[places[0]]
                for places, varies in zip(layout.places.T, layout.by_level)
            ]
            return self.func(as_argument(inputs), *arguments)
        result, table = np.empty(len(codes)), np.array(values, dtype=float)
        for code in np.unique(codes).tolist():
            rows = codes == code
            result[rows] = self._of_level(code, inputs[:, rows], table[layout.places[code]])
        return result

    def _of_level(self, code: int, inputs: Array, params: Array) -> Array:
        key, last = inputs.tobytes() + params.tobytes(), self._last.get(code)
        if last is None or last[0] != key:
            anchors = self.anchors and self.anchors[code]
            last = key, Rows(inputs, anchors or None).values(self.func, params)
            if np.isfinite(last[1]).all():  # a failure may be only a call that was cut short
                self._last[code] = last
        return last[1]


def _for_each_row(codes: Array, options: list[Any]) -> Array:
    chosen = options[0]
    for code, option in enumerate(options[1:], 1):
        chosen = np.where(codes == code, option, chosen)
    return chosen
