"""Doubt about a network beyond the range of its data.

Units level off where the truth need not, and no variance of the weights shows that. So
past the edge the curve is allowed to drift, at a rate set by its slopes within the data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._solver.batch import Array, spread_rows

# The drift sets in over this share of the range, so rows just outside pay little.
ONSET = 0.25
SLOPE_ROWS = 256


@dataclass(frozen=True)
class Edges:
    low: Array  # (n_features,)
    span: Array  # (n_features,)
    rise: Array  # (n_outputs, n_features): the slope of the drift, times the span

    def variance(self, inputs: Array) -> Array:
        """``(n_outputs, n)``: zero within the range of every input."""
        variance = np.zeros((len(self.rise), inputs.shape[2]))
        for values, low, span, rise in zip(inputs[0], self.low, self.span, self.rise.T):
            beyond = np.maximum(np.abs((values - low) / span - 0.5) - 0.5, 0)
            variance += np.outer(rise, beyond * np.minimum(beyond / ONSET, 1) ** 2 / 2) ** 2
        return variance


def measure_edges(predict: Callable[[Array], Array], inputs: Array, mean_error: Array) -> Edges:
    """``predict`` maps ``(1, n_features, n)`` inputs to ``(n_outputs, n)`` values.

    ``mean_error`` is the standard error of each output's overall mean.
    """
    low, span = inputs[0].min(axis=1), np.ptp(inputs[0], axis=1)
    rows = inputs[..., spread_rows(inputs.shape[2], SLOPE_ROWS)]
    base, step = predict(rows), 0.01
    changes = np.array([predict(rows + step * move[:, None]) - base for move in np.diag(span)])
    # A curve whose slope changes within the data can change it more outside.
    bend = np.ptp(np.quantile(changes, [0.01, 0.99], axis=2), axis=0)
    rise = (np.sqrt(np.mean(changes**2, axis=2)) + 2 * bend).T / step
    # So can a slope too slight to be seen, which weight decay will have flattened.
    rise += 10 * mean_error[:, None]
    return Edges(low, np.where(span > 0, span, 1), rise)
