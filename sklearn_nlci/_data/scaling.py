"""The map between the user's units and the model's."""

from dataclasses import dataclass, replace

import numpy as np

from .._solver.batch import Array
from .sample import Sample
from .warps import Cycle, Warp, bulk_of, choose_warp

# The step between the two values of a balanced indicator, in standard deviations. No step
# between neighbouring values is longer, or a rare level would have a huge lever.
LONGEST_STEP = 2.0
# The bulk of a warped input spans at least this much, as a uniform law's does.
BULK_SPAN = 3.0


@dataclass(frozen=True)
class Scaling:
    """The inputs are the features, their warps and their cycles, each shifted and scaled."""

    x_shift: Array
    x_scale: Array
    y_shift: Array
    y_scale: Array
    warps: tuple[Warp, ...] = ()
    cycles: tuple[Cycle, ...] = ()

    @classmethod
    def identity(cls, sample: Sample) -> Scaling:
        zeros_x, zeros_y = np.zeros(sample.X.shape[1]), np.zeros(sample.Y.shape[1])
        return cls(zeros_x, zeros_x + 1, zeros_y, zeros_y + 1)

    @classmethod
    def standardising(cls, sample: Sample, *, centre_y: bool) -> Scaling:
        scaling = cls(*_moments(sample.X), *_moments(sample.Y))
        if centre_y:
            return scaling
        size = np.abs(sample.Y).max(axis=0) / 2
        return replace(scaling, y_shift=0 * size, y_scale=np.where(size > 0, size, 1))

    def adapted_to(self, X: Array) -> Scaling:
        """A standardising scaling, made to suit skewed inputs, far rows and rare levels."""
        shifts, scales, warps = list(self.x_shift), list(self.x_scale), []
        for feature, column in enumerate(X.T):
            ordered = np.sort(column)
            scales[feature] = max(scales[feature], np.diff(ordered).max(initial=0) / LONGEST_STEP)
            if warp := choose_warp(feature, ordered):
                warped = np.sort(warp(X))
                warps.append(warp)
                shifts.append(warped.mean())
                scales.append(min(warped.std(), np.ptp(bulk_of(warped)) / BULK_SPAN))
        return replace(self, x_shift=np.array(shifts), x_scale=np.array(scales), warps=tuple(warps))

    def with_cycle(self, cycle: Cycle) -> Scaling:
        x_shift, x_scale = np.r_[self.x_shift, 0, 0], np.r_[self.x_scale, [np.sqrt(0.5)] * 2]
        return replace(self, x_shift=x_shift, x_scale=x_scale, cycles=(*self.cycles, cycle))

    @property
    def features(self) -> list[int]:
        """The feature behind each of the model's inputs."""
        added = [warp.feature for warp in self.warps]
        added += [cycle.feature for cycle in self.cycles for _ in ("cosine", "sine")]
        return [*range(len(self.x_scale) - len(added)), *added]

    @property
    def evenest_inputs(self) -> Array:
        """For each feature, the input with more evenly spread rows: its warp, if any."""
        monotone = self.features[: len(self.x_scale) - 2 * len(self.cycles)]
        return np.array([*{feature: j for j, feature in enumerate(monotone)}.values()])

    def expanded(self, X: Array) -> Array:
        """Rows in the user's units, with a column added for each warp and two for each cycle."""
        added = [warp(X) for warp in self.warps] + [cycle(X) for cycle in self.cycles]
        return np.column_stack([X, *added]) if added else X

    def inputs(self, X: Array) -> Array:
        """``(n, n_features)`` rows as a shared batch, ``(1, n_inputs, n)``."""
        return _standardised(self.expanded(X), self.x_shift, self.x_scale)

    def targets(self, Y: Array) -> Array:
        return _standardised(Y, self.y_shift, self.y_scale)

    def responses(self, values: Array) -> Array:
        """``(..., n_outputs)`` values of the model, in the user's units."""
        return self.y_shift + self.y_scale * values


def _standardised(table: Array, shift: Array, scale: Array) -> Array:
    columns = np.subtract(table.T, shift[:, None], order="C")
    columns /= scale[:, None]
    return columns[None]


def _moments(table: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation. A constant one becomes exactly zero."""
    means, deviations = [], []
    for column in table.T:
        span, size = np.ptp(column), np.abs(column).max()
        if span <= 1e-15 * size:
            means.append(column[0])
            deviations.append(size or 1.0)
            continue
        means.append(column[0] + np.mean(column - column[0]))
        spread = np.mean(((column - means[-1]) / span) ** 2)
        deviations.append(span * np.sqrt(spread))
    return np.array(means), np.array(deviations)
