"""A user's function ``func(x, *params)``, as `scipy.optimize.curve_fit` takes it.

Derivatives are finite differences in the user's parameters. Their steps are tuned at one
point, and elsewhere follow the size of each problem's own parameters. That is too short
for a parameter that is only passing through zero, which shows as a difference lost in
rounding, and such a difference is taken again.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._solver.batch import Array, Order, order_for, take
from .._solver.model import Evaluation, Model
from .calls import Anchors, Function, Metered, Rows, call_in_batch, call_stacked, trials
from .parameters import Parameters

EPSILON = np.finfo(float).eps
# The best central step for a function that changes on the scale of its parameter.
RELATIVE_STEP = EPSILON ** (1 / 3)
# Below this many values, Python and not arithmetic sets the time of a call.
SMALL_CALL = 2**13
# Parameters within this factor of the tuned ones are trusted not to make a function hang.
NEARBY = 3.0
# Any other call is abandoned after this many Python calls (some hundredths of a second),
# and more for each row, or after a multiple of what it took at the tuned parameters.
LEAST_WORK, ROW_WORK, WORK_MARGIN = 20_000, 200, 30


@dataclass(frozen=True)
class Curve(Model):
    func: Function
    jac: Function | None
    parameters: Parameters
    tuned_at: Array  # the user's parameters at which the steps suit
    steps: Array  # for central differences; like `tuned_at`, (p,) or (batch, p)
    probe: Array  # (n_features, k) training rows, at which `func` is known to work
    broadcasts: bool  # whether `func` takes a batch of parameters in one call
    anchors: Anchors | None  # None if `func` computes each row by itself
    bounds: Array | None = None
    work_limit: float | None = None  # of one call on the probe; see `Metered`
    derivative_error: float = 1e-10
    central: bool = True
    stacked: tuple[int, ...] = ()  # linear parameters, if `func` bears `call_stacked` with them

    @property
    def n_params(self) -> int:
        return self.steps.shape[-1]

    def evaluate(self, theta: Array, inputs: Array) -> Evaluation:
        return _CurveEvaluation(self, self.parameters.user_values(theta), inputs)

    def of_problems(self, index: Array | slice, order: Order = "C") -> Curve:
        if self.steps.ndim == 1:
            return self
        tuned_at, steps = take(self.tuned_at, index, order), take(self.steps, index, order)
        return replace(self, tuned_at=tuned_at, steps=steps)

    def for_refits(self) -> Curve:
        jac = None if self.broadcasts else self.jac
        if self.parameters.axes is not None:  # whitening magnifies the derivatives' errors
            return replace(self, jac=jac)
        # One-sided differences take half the calls.
        return replace(self, jac=jac, central=False)

    def natural_sizes(self, theta: Array) -> Array | None:
        # Only the steps of refits were tuned at a solution, and not at a guess.
        return None if self.central else np.maximum(np.abs(theta), self.steps / RELATIVE_STEP)

    def steps_at(self, params: Array) -> Array:
        """Central steps for ``(batch, p)`` of the user's parameters."""
        if params.size == self.steps.size and (params == self.tuned_at).all():
            return self.steps.reshape(params.shape)
        size, tuned_size = np.abs(params), np.abs(self.tuned_at)
        relative = np.fmin(self.steps / tuned_size, RELATIVE_STEP)
        # Squared, so that a step that was long for its parameter does not stay so.
        shrink = np.fmin(size / tuned_size, 1) ** 2
        return np.where(size == 0, self.steps, np.maximum(shrink * self.steps, relative * size))

    @np.errstate(all="ignore")
    def call(self, params: Array, inputs: Array) -> Array:
        """Values of shape ``(batch, n)``, for the user's parameters."""
        if self.broadcasts:
            with suppress(Exception):  # it may refuse a whole batch for the sake of one value
                return call_in_batch(self.func, params, inputs, order_for(*params.shape))
        return self.call_one_by_one(self.func, params, inputs)

    @np.errstate(all="ignore")
    def call_around(
        self, params: Array, steps: Array, inputs: Array, centre: Array | None = None
    ) -> tuple[Array, Iterator[Sequence[Array]]]:
        """The values at ``params``, unless that ``centre`` is known.

        Also, for each parameter in turn and as they are needed, those at ``(k, batch, p)`` steps.
        """
        k, layers = len(steps), None
        if self.stacked:
            layers = call_stacked(self.func, params, self.stacked, params + steps, inputs)
        if centre is None:
            centre = self.call(params, inputs) if layers is None else layers[0]

        def with_step(j: int, step: Array) -> Array:
            moved = params.copy(order="K")
            moved[:, j] += step
            return self.call(moved, inputs)

        def along(j: int) -> Sequence[Array]:
            if layers is None or j not in self.stacked:
                return [with_step(j, side[:, j]) for side in steps]
            return list(layers[1 + k * self.stacked.index(j) :][:k])

        n_params = params.shape[1]
        if layers is None and len(inputs) == 1 and k * n_params * centre.size <= SMALL_CALL:
            points = params + np.eye(n_params)[:, None, None] * steps
            values = self.call(points.reshape(-1, n_params), inputs)
            return centre, iter(values.reshape(n_params, k, len(params), -1))
        return centre, map(along, range(n_params))

    def call_one_by_one(
        self, func: Function, params: Array, inputs: Array, tail: tuple[int, ...] = ()
    ) -> Array:
        values = np.full((len(params), inputs.shape[2], *tail), np.nan)
        metered = Metered(func, self.allowance * max(1, inputs.shape[2] / self.probe.shape[1]))
        ratios = params / self.tuned_at
        wild = np.any((ratios > NEARBY) | (ratios < 1 / NEARBY), axis=1)
        defined = np.all(np.isfinite(params), axis=1)
        with trials():
            for b, point in enumerate(params):
                if b < len(inputs):
                    rows = Rows(inputs[b], self.anchors)
                if defined[b]:
                    values[b] = rows.values(metered if wild[b] else func, point, tail, self.probe)
        return values

    def work_at(self, params: Array) -> int:
        """How many Python calls the function makes on the probe."""
        metered = Metered(self.func, WORK_MARGIN * self.allowance)
        with trials():
            Rows(self.probe, self.anchors).values(metered, params)
        return metered.work

    def with_work_limit(self, params: Array) -> Curve:
        """The curve, allowed ample work for parameters like these."""
        if self.broadcasts:
            return self
        least = replace(self, work_limit=None).allowance
        return replace(self, work_limit=max(least, WORK_MARGIN * self.work_at(params)))

    @property
    def allowance(self) -> float:
        return self.work_limit or LEAST_WORK + ROW_WORK * self.probe.shape[1]


class _Differences(NamedTuple):
    steps: Array
    centre: Array
    moved: Iterator[Sequence[Array]]


class _CurveEvaluation(Evaluation):
    def __init__(self, curve: Curve, params: Array, inputs: Array) -> None:
        self.curve, self.params, self.inputs = curve, params, inputs
        self.begun: _Differences | None = None
        if curve.stacked and not curve.central:  # a refit will want them, and they share a call
            self.begun = self._begin(self._share * curve.steps_at(params))
        self.centre = curve.call(params, inputs) if self.begun is None else self.begun.centre
        if not curve.broadcasts:  # a call that failed slowly would do so again at every step
            self.params = np.where(np.isnan(self.centre).all(axis=1, keepdims=True), np.nan, params)

    def values(self) -> Array:
        return self.centre[:, None]

    @np.errstate(all="ignore")
    def jacobian(self) -> Array:
        curve = self.curve
        if curve.jac is None:
            begun = self.begun or self._begin(
                self._share * curve.steps_at(self.params), self.centre
            )
            jacobian, self.begun = self._finish(begun), None
            self._retake_lost(jacobian, np.abs(begun.steps), self._share * curve.steps)
        else:
            jacobian = self._empty()
            rows = curve.call_one_by_one(curve.jac, self.params, self.inputs, (curve.n_params,))
            jacobian[...] = rows.transpose(0, 2, 1)
        if curve.parameters.axes is not None:
            jacobian[...] = curve.parameters.axes.T @ jacobian
        return jacobian[:, :, None]

    def _empty(self) -> Array:
        shape = self.params.shape
        return np.empty((*shape, self.inputs.shape[2]), order=order_for(*shape))

    @property
    def _share(self) -> float:
        """Of the central steps. One-sided differences want shorter ones."""
        return 1.0 if self.curve.central else max(0.01, self.curve.derivative_error**0.25)

    def _begin(self, steps: Array, centre: Array | None = None) -> _Differences:
        curve, size = self.curve, np.abs(self.params)
        steps = (size + np.maximum(steps, 4 * EPSILON * size)) - size  # as rounding leaves them
        if not curve.central and curve.bounds is not None:  # the function may not exist beyond them
            steps = np.where(self.params + steps > curve.bounds[1], -steps, steps)
        sides = np.array([steps, -steps]) if curve.central else steps[None]
        return _Differences(steps, *curve.call_around(self.params, sides, self.inputs, centre))

    def _finish(self, begun: _Differences) -> Array:
        jacobian, (steps, _, moved) = self._empty(), begun
        if not self.curve.central:
            for j, (above,) in enumerate(moved):
                np.subtract(above, self.centre, out=jacobian[:, j])
            jacobian *= 1 / steps[..., None]
            return jacobian
        for j, (above, below) in enumerate(moved):
            column, step = np.subtract(above, below, out=jacobian[:, j]), steps[:, j, None]
            column *= 0.5 / step
            if not np.isfinite(column).all():
                # At the edge of the function's domain only one side exists.
                for side, length in ((above, step), (below, -step)):
                    np.copyto(column, (side - self.centre) / length, where=~np.isfinite(column))
        return jacobian

    def _retake_lost(self, jacobian: Array, steps: Array, tuned: Array) -> None:
        """Lengthen, in place, the shortened steps whose differences kept too few digits."""
        shortened = steps < 0.01 * tuned
        if not shortened.any():
            return
        problems, columns = np.nonzero(shortened)
        effect = np.abs(jacobian[problems, columns]).max(axis=1) * steps[problems, columns]
        rounding = EPSILON * np.abs(self.centre[problems]).max(axis=1)
        shortfall = (1e8 if self.curve.central else 1e5) * rounding / effect
        lost = (shortfall > 1) | (effect == 0)
        if not lost.any():
            return
        problems, columns = problems[lost], columns[lost]
        steps[problems, columns] = np.fmin(
            100 * shortfall[lost] * steps[problems, columns],
            np.broadcast_to(tuned, steps.shape)[problems, columns],
        )
        again = np.unique(problems)
        curve = self.curve.of_problems(again)
        part = _CurveEvaluation(curve, self.params[again], take(self.inputs, again))
        jacobian[again] = part._finish(part._begin(steps[again], part.centre))
