"""An output for a response of one sign whose effects multiply: an exponential that levels off.

The network's last sums then model the logarithm of the mean, and the fit is still one of the mean
itself. A true exponential would explode at a far row. Two logistic units follow it to within 0.5%
up to the largest response, and stop at three times that.

References
----------
McCullagh, P. and Nelder, J. A. (1989). Generalized Linear Models. Chapman and Hall. Chapter 8.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._solver.batch import Array

# The height, steepness and centre of each unit, in the logarithm of the mean over the top.
UNITS = ((0.989, 1.0, -0.011), (2.011, 1.854, 0.598))


class Link(NamedTuple):
    """About ``top * exp(shift + scale * sums)``. Each field is ``(n_outputs, 1)``."""

    top: Array
    shift: Array
    scale: Array

    @classmethod
    def standardising(cls, targets: Array) -> Link:
        """One under which these ``(n_outputs, n)`` targets have standardised sums."""
        top = np.take_along_axis(targets, np.abs(targets).argmax(axis=1, keepdims=True), axis=1)
        logs = np.log(_without_zeros(targets / top))
        return cls(top, logs.mean(axis=1, keepdims=True), logs.std(axis=1, keepdims=True))

    def sums_of_targets(self, targets: Array) -> Array:
        return (np.log(_without_zeros(targets / self.top)) - self.shift) / self.scale

    def values_and_slopes(self, sums: Array) -> tuple[Array, Array]:
        top, shift, scale = (part.astype(sums.dtype) for part in self)
        logs, values, slopes = shift + scale * sums, np.zeros_like(sums), np.zeros_like(sums)
        for height, steepness, centre in UNITS:
            unit = expit(steepness * (logs - centre))
            values += height * unit
            slopes += height * steepness * unit * (1 - unit)
        return top * values, top * scale * slopes

    def as_layers(self, last: Array, logistic: bool) -> list[Array]:
        """A ``(batch, 1 + fan_in, n_outputs)`` last layer and the link, as two ordinary layers."""
        logs = last * self.scale.T
        logs[:, 0] += self.shift.T
        hidden = np.concatenate([steepness * logs for _, steepness, _ in UNITS], axis=2)
        hidden[:, 0] -= np.repeat([steep * centre for _, steep, centre in UNITS], len(self.top))
        heights = np.vstack([height * np.diag(self.top[:, 0]) for height, _, _ in UNITS])
        output = np.vstack([np.zeros(len(self.top)), heights])
        if not logistic:
            hidden, output = hidden / 2, np.vstack([heights.sum(axis=0), heights]) / 2
        return [hidden, np.tile(output, (len(last), 1, 1))]


def _without_zeros(targets: Array) -> Array:
    """A zero stands for half of the least other value, as a count's does."""
    least = np.min(targets, axis=-1, where=targets > 0, initial=np.inf, keepdims=True)
    return np.maximum(targets, least / 2)
