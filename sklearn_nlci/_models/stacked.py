"""A curve whose linear parameters are all moved in one call, for quick one-sided differences."""

from dataclasses import dataclass, replace

import numpy as np

from .._solver.batch import Array, Order, order_for, take
from .._solver.model import Evaluation, Model
from .calls import call_stacked
from .curve import RELATIVE_STEP, Curve

# The best one-sided step for a function that changes on the scale of its parameter. A linear one
# has no curvature to err by, so a longer step only cuts the error of rounding.
STEP, LINEAR_STEP = 0.01 * RELATIVE_STEP, 10 * RELATIVE_STEP


@dataclass(frozen=True)
class Stacked(Model):
    curve: Curve
    linear: Array  # (p,) flags
    sizes: Array  # (batch or 1, p) of the starts; a linear parameter's step is never shorter

    def __post_init__(self) -> None:
        object.__setattr__(self, "bounds", self.curve.bounds)

    @classmethod
    def checked(cls, curve: Curve, linear: Array, points: Array, probe: Array) -> Stacked:
        """With no parameter stacked, if the extra axis changes the values at ``(k, p)`` points."""
        model = cls(curve, linear, np.abs(points))
        plain, inputs = (
            replace(model, linear=np.zeros_like(linear)),
            np.tile(probe, (len(points), 1, 1)),
        )
        ours, expected = (_StackedEvaluation(own, points, inputs) for own in (model, plain))
        expected.moved, size = ours.moved, np.abs(expected.values()).max(axis=(1, 2))
        gaps = np.abs(ours.scaled_jacobian()[0] - expected.scaled_jacobian()[0]).max(axis=(1, 2, 3))
        return plain if (gaps > 1e-13 * size).any() else model

    @property
    def n_params(self) -> int:
        return len(self.linear)

    def evaluate(self, theta: Array, inputs: Array) -> Evaluation:
        return _StackedEvaluation(self, theta, inputs)

    def of_problems(self, index: Array | slice, order: Order = "C") -> Stacked:
        return self if len(self.sizes) == 1 else replace(self, sizes=take(self.sizes, index, order))

    def steps_at(self, theta: Array) -> Array:
        steps = np.abs(theta)
        np.maximum(steps, self.sizes * self.linear, out=steps)
        np.copyto(steps, self.sizes, where=steps == 0)
        return np.where(self.linear, LINEAR_STEP, STEP) * steps


class _StackedEvaluation(Evaluation):
    def __init__(self, model: Stacked, theta: Array, inputs: Array) -> None:
        self.model, self.theta, self.inputs = model, theta, inputs
        self.moved = theta + (steps := model.steps_at(theta))
        if model.bounds is not None:  # the function may not exist beyond them
            self.moved = np.where(self.moved > model.bounds[1], theta - steps, self.moved)
        self.stacked = np.flatnonzero(model.linear).tolist()
        layers = call_stacked(model.curve.func, theta, self.stacked, self.moved[None], inputs)
        if layers is None:
            layers, self.stacked = model.curve.call(theta, inputs)[None], []
        self.layers = layers

    def values(self) -> Array:
        return self.layers[0][:, None]

    def jacobian(self) -> Array:
        changes, scale = self.scaled_jacobian()
        return changes * scale[..., None, None]

    def scaled_jacobian(self) -> tuple[Array, Array]:
        order = order_for(*self.theta.shape)
        changes = np.empty((*self.theta.shape, 1, self.inputs.shape[2]), order=order)
        for j in range(self.theta.shape[1]):
            if j in self.stacked:
                values = self.layers[1 + self.stacked.index(j)]
            else:
                params = self.theta.copy(order="K")
                params[:, j] = self.moved[:, j]
                values = self.model.curve.call(params, self.inputs)
            np.subtract(values, self.layers[0], out=changes[:, j, 0])
        return changes, 1 / (self.moved - self.theta)
