"""The distribution of an observation around the mean response."""

from dataclasses import dataclass

import numpy as np

from .._solver.batch import Array
from .law import Laws, Rows, levels_by_output
from .shapes import Shape
from .support import Support


@dataclass(frozen=True)
class Noise:
    levels: Array  # (n_outputs,) the factor that the laws leave open
    laws: Laws
    shape: Shape
    support: Support

    @property
    def varies(self) -> bool:
        """Whether anything but the stated levels was learned."""
        return any(self.laws)

    def deviation(self, inputs: Array, mean: Array, sigma: Array | float) -> Array:
        """At ``(1, n_features, n)`` inputs with ``(n_outputs, n)`` predictions.

        ``sigma`` is each row's stated level, over the sample's unit.
        """
        stated = np.full(mean.shape[1:], sigma)
        rows = [Rows(inputs[0], own, stated) for own in mean]
        return self.levels[:, None] * levels_by_output(self.laws, rows)

    def doubt(self, output: int, rows: Rows) -> Array:
        """`Law.doubt`, of all of an output's laws."""
        return np.vstack([law.doubt(rows) for law in self.laws[output]])

    def draw(self, n_draws: int, rng: np.random.Generator) -> Array:
        """``(n_outputs, n_draws)`` errors in deviations: even quantiles, shuffled."""
        levels = np.tile((np.arange(n_draws) + 0.5) / n_draws, (len(self.levels), 1))
        return self.shape.quantiles(rng.permuted(levels, axis=1))
