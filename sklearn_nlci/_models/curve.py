"""A user's function ``func(x, *params)``, as `scipy.optimize.curve_fit` takes it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from inspect import Parameter, signature
from typing import Any

import numpy as np

from .._solver.batch import Array, order_for
from .._solver.model import Evaluation, Model
from .parameters import Parameters

Function = Callable[..., Any]


@dataclass(frozen=True)
class Curve(Model):
    func: Function
    jac: Function | None
    parameters: Parameters
    broadcasts: bool  # whether `func` takes a batch of parameters in one call
    steps: Array  # for central differences
    derivative_error: float = 1e-10
    central: bool = True

    @property
    def n_params(self) -> int:
        return len(self.steps)

    def evaluate(self, theta: Array, inputs: Array) -> Evaluation:
        return _CurveEvaluation(self, theta, inputs)

    def for_refits(self) -> "Curve":
        # One-sided differences take half the calls, and want a shorter step.
        shrink = max(0.01, self.derivative_error**0.25)
        jac = None if self.broadcasts else self.jac
        return replace(self, jac=jac, central=False, steps=shrink * self.steps)

    @np.errstate(all="ignore")
    def call(self, theta: Array, inputs: Array) -> Array:
        """Values of shape ``(batch, n)``."""
        params = self.parameters.user_values(theta)
        if self.broadcasts:
            return call_in_batch(self.func, params, inputs, order_for(*theta.shape))
        return call_one_by_one(self.func, params, inputs, ())


def parameter_names(func: Function, n_params: int) -> tuple[str, ...]:
    """The function's own names for its parameters, as far as it has any."""
    try:
        arguments = list(signature(func).parameters.values())[1:]
    except ValueError:  # compiled functions may have no signature
        arguments = []
    names = [a.name for a in arguments if a.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    return tuple(names[j] if j < len(names) else f"p{j}" for j in range(n_params))


def as_argument(inputs: Array) -> Array:
    """``x`` from ``(n_features, ...)`` inputs. It is a copy, since `func` may alter it."""
    return np.array(inputs[0] if len(inputs) == 1 else inputs)


def call_in_batch(func: Function, params: Array, inputs: Array, order: str) -> Array:
    if order == "F":
        values = func(as_argument(inputs.transpose(1, 2, 0)), *params.T.copy()).T
    else:
        values = func(as_argument(inputs.transpose(1, 0, 2)), *params.T[:, :, None].copy())
    return np.asarray(values, dtype=float)


def call_one_by_one(func: Function, params: Array, inputs: Array, tail: tuple[int, ...]) -> Array:
    values = np.full((len(params), inputs.shape[2], *tail), np.nan)
    place: Array | slice
    for b, row in enumerate(params):
        if b < len(inputs):
            # Integrators want their times distinct and rising.
            x, place = inputs[b], slice(None)
            if len(x) == 1:
                x, place = np.unique(x[0], return_inverse=True)
                x = x[None]
        # The `math` module raises outside its domain, where NumPy gives NaN.
        with suppress(ArithmeticError, ValueError):
            result = np.asarray(func(as_argument(x), *row))
            values[b] = result[place] if result.ndim else result
    return values


class _CurveEvaluation(Evaluation):
    def __init__(self, curve: Curve, theta: Array, inputs: Array) -> None:
        self.curve, self.theta, self.inputs = curve, theta, inputs
        self.centre = curve.call(theta, inputs)

    def values(self) -> Array:
        return self.centre[:, None]

    @np.errstate(all="ignore")
    def jacobian(self) -> Array:
        curve, (n_problems, n_params) = self.curve, self.theta.shape
        shape = (n_problems, n_params, self.inputs.shape[2])
        jacobian = np.empty(shape, order=order_for(n_problems, n_params))
        if curve.jac is not None:
            params = curve.parameters.user_values(self.theta)
            rows = call_one_by_one(curve.jac, params, self.inputs, (n_params,))
            jacobian[...] = (rows @ curve.parameters.matrix).transpose(0, 2, 1)
            return jacobian[:, :, None]
        for j, step in enumerate(curve.steps):
            above, rise = self._moved(j, step)
            below, fall = self._moved(j, -step) if curve.central else (self.centre, 0.0)
            column = np.subtract(above, below, out=jacobian[:, j])
            column *= 1 / (rise - fall)
            if curve.central and not np.isfinite(column).all():
                # At the edge of the function's domain only one side exists.
                for side, length in ((above, rise), (below, fall)):
                    np.copyto(column, (side - self.centre) / length, where=~np.isfinite(column))
        return jacobian[:, :, None]

    def _moved(self, j: int, step: float) -> tuple[Array, Array]:
        """Values a step away, and the length of that step after rounding."""
        theta = self.theta.copy(order="K")
        theta[:, j] += step
        return self.curve.call(theta, self.inputs), (theta - self.theta)[:, j, None]
