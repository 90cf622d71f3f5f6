"""A curve whose linear parameters are always at their least-squares values.

Most curves are linear in some parameters, such as heights and baselines. Solving for those
exactly (variable projection) leaves fewer to guess, frees the rest from the scale of y,
and straightens the valleys that they make together. The Jacobian is Kaufman's.

References
----------
Golub, G. H. and Pereyra, V. (1973). The differentiation of pseudo-inverses and nonlinear
least squares problems whose variables separate. SIAM J. Numer. Anal. 10, 413-432.

Kaufman, L. (1975). A variable projection method for solving separable nonlinear least
squares problems. BIT 15, 49-57.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._solver.batch import Array, Order, dot, order_for, take
from .._solver.model import Evaluation, Model
from .._solver.problem import Problem
from .calls import call_stacked
from .curve import Curve

# A basis vector is dropped if no more than this share of it is new.
COLLINEAR = 1e-11
# Far from a minimum a Jacobian needs few digits, and a longer step suits an integrator.
STEP = 1e-6
# A step that moves the curve by more than this share of the data's spread is too long.
MAX_EFFECT = 1e-2


@dataclass(frozen=True)
class Separable(Model):
    """A model of the nonlinear parameters alone. Its values are weighted, like ``targets``."""

    curve: Curve
    linear: Array  # (p,) flags
    targets: Array  # (batch or 1, n) already weighted
    weights: Array  # (batch or 1, n)
    spread: Array  # (batch or 1,) the sum of squares that a constant leaves

    @property
    def n_params(self) -> int:
        return len(self.linear) - int(np.count_nonzero(self.linear))

    def __post_init__(self) -> None:
        if self.curve.bounds is not None:
            object.__setattr__(self, "bounds", self.curve.bounds[:, ~self.linear])

    def evaluate(self, theta: Array, inputs: Array) -> Projection:
        return Projection(self, theta, inputs)

    def of_problems(self, index: Array | slice, order: Order = "C") -> Separable:
        if len(self.targets) == 1:
            return self
        targets, weights = take(self.targets, index, order), take(self.weights, index, order)
        return replace(self, targets=targets, weights=weights, spread=self.spread[index])

    def problem(
        self, inputs: Array, rounding: Array | None = None, n_rows: Array | None = None
    ) -> Problem:
        penalty = np.zeros((1, self.n_params))
        return Problem(self, inputs, self.targets[:, None], None, penalty, None, rounding, n_rows)


class Projection(Evaluation):
    """Call it with floating-point errors ignored."""

    def __init__(self, model: Separable, theta: Array, inputs: Array) -> None:
        self.model, self.inputs, used = model, inputs, slice(inputs.shape[2])
        self.targets, self.weights = model.targets[:, used], model.weights[:, used]
        order = order_for(len(theta), len(model.linear))
        self.params = np.zeros((len(theta), len(model.linear)), order=order)
        self.params[:, ~model.linear] = model.confined(theta)
        columns, triangle, moments = np.flatnonzero(model.linear).tolist(), [], []
        layers = self._stacked(columns, np.ones(len(theta)))
        self.offset = offset = self._call(self.params) if layers is None else layers[0]
        self.errors = self.targets - offset
        self.directions: list[Array] = []
        # A linear parameter's effect must stand clear of the offset's rounding.
        unit = np.maximum(np.abs(offset).max(axis=1), 1) if columns else np.ones(1)
        if (unit > 1).any():
            layers = self._stacked(columns, unit)
        for k, j in enumerate(columns, 1):
            basis = (self._call(self._with(j, unit)) if layers is None else layers[k]) - offset
            size = np.sqrt(dot(basis, basis))
            overlaps = self._project_out(basis)
            length = np.sqrt(dot(basis, basis))
            length[length <= COLLINEAR * size] = np.inf
            basis /= length[:, None]
            self.directions.append(basis)
            triangle.append([*overlaps, length])
            moments.append(dot(basis, self.errors))
            self.errors -= moments[-1][:, None] * basis
        for k in reversed(range(len(columns))):
            solved = moments[k] / triangle[k][k]
            self.params[:, columns[k]] = unit * solved
            for i in range(k):
                moments[i] -= triangle[k][i] * solved

    def values(self) -> Array:
        return (self.targets - self.errors)[:, None]

    def jacobian(self) -> Array:
        model = self.model
        # A call that failed slowly would do so again at every step.
        self.params[np.isnan(self.errors[:, 0])] = np.nan
        centre = self._call(self.params) if self.directions else self.offset
        shape = (len(self.params), model.n_params)
        jacobian = np.empty((*shape, self.targets.shape[1]), order=order_for(*shape))
        too_much = MAX_EFFECT**2 * model.spread
        for k, j in enumerate(np.flatnonzero(~model.linear).tolist()):
            value = self.params[:, j]
            step = STEP * np.where(value == 0, 1, value)
            change = self._call(self._with(j, value + step)) - centre
            # A location on a clock's scale is huge beside the distance that matters.
            if len(far := np.flatnonzero(dot(change, change) > too_much)):
                step[far] *= STEP
                change[far] = self._call(self._with(j, value + step)[far], far) - centre[far]
            self._project_out(change)
            np.divide(change, ((value + step) - value)[:, None], out=jacobian[:, k])
        return jacobian[:, :, None]

    def _call(self, params: Array, problems: Array | slice = slice(None)) -> Array:
        inputs, weights = take(self.inputs, problems), take(self.weights, problems)
        return self.model.curve.call(params, inputs) * weights

    def _stacked(self, columns: list[int], unit: Array) -> Array | None:
        """The offset, and the values with each linear parameter at ``unit``, from one call."""
        if not self.model.curve.stacked:
            return None
        moved = np.broadcast_to(unit[:, None], (1, *self.params.shape))
        layers = call_stacked(self.model.curve.func, self.params, columns, moved, self.inputs)
        return None if layers is None else layers * self.weights

    def _with(self, j: int, value: Array | float) -> Array:
        params = self.params.copy(order="K")
        params[:, j] = value
        return params

    def _project_out(self, vectors: Array) -> list[Array]:
        """Modified Gram-Schmidt, in place."""
        overlaps = []
        for direction in self.directions:
            overlaps.append(dot(direction, vectors))
            vectors -= overlaps[-1][:, None] * direction
        return overlaps


@np.errstate(all="ignore")
def linear_parameters(curve: Curve, points: Array, inputs: Array) -> Array:
    """Flags for a large set of parameters in which the curve is jointly linear at ``points``."""
    n_params = points.shape[1]
    # A knot is linear for as long as it stays outside the data, so put each parameter inside.
    one = np.eye(n_params)
    inside = np.vstack(
        [np.where(one, middle, points[0]) for middle in np.median(inputs[0], axis=1)]
    )
    points = np.vstack([points, inside[np.isfinite(curve.call(inside, inputs)).all(axis=1)]])
    n_points, sizes = len(points), np.where(points == 0, 1, points)

    def scaled(factors: Array) -> Array:
        """``(len(factors), n_points, n)`` values, with the parameters times each row of factors."""
        values = curve.call((factors[:, None] * sizes).reshape(-1, n_params), inputs)
        return values.reshape(len(factors), n_points, -1)

    def vanishes(*terms: Array) -> Array:
        total, size = (np.abs(part).max(axis=-1) for part in (sum(terms), sum(map(np.abs, terms))))
        return (total <= 1e-10 * size).all(axis=-1) & np.isfinite(size).all(axis=-1)

    # Zero, because the projection evaluates there; a negative factor, to expose abs(a).
    centre, at_zero, negated = scaled(np.ones((1, n_params))), scaled(1 - one), scaled(1 - 3 * one)
    alone = vanishes(2 * centre, -3 * at_zero, negated) & ~vanishes(centre, -at_zero)
    if curve.bounds is not None:
        alone &= np.isinf(curve.bounds).all(axis=0)  # an exact solution would ignore bounds
    # Of two that multiply each other, take the one that scales more of the curve.
    reach = np.abs(centre - at_zero).sum(axis=2) / np.abs(centre).sum(axis=2)
    overall = np.isclose(reach, 1).all(axis=1)
    chosen: list[int] = []
    for j in sorted(np.flatnonzero(alone).tolist(), key=lambda j: not overall[j]):
        if chosen:
            both = scaled(1 - one[chosen] - one[j])
            if not vanishes(centre, -at_zero[chosen], -at_zero[j], both).all():
                continue
        chosen.append(j)
    return np.isin(np.arange(n_params), chosen)
