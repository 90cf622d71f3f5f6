"""Smooth random functions of the inputs, which say how a doubt at one row bears on another.

A network's doubt beyond its weights is known only as a variance at each row. A contrast, a slope
or a drawn curve needs a covariance, so that doubt is taken as its deviation times a smooth field
of variance one. The field is a sum of waves with normal coefficients, whose frequencies are
fixed: a row's value does not depend on which other rows are asked for.

References
----------
Rahimi, A. and Recht, B. (2007). Advances in Neural Information Processing Systems, 20.
"""

import numpy as np

from .._solver.batch import Array

# Chance correlations between far rows are about the root of one over this.
N_WAVES = 64
# The distance over which the field changes, in standard deviations. What a fit has missed is no
# smoother than a cycle or two across the data.
LENGTH = 0.4


def unit_field(inputs: Array, n_outputs: int) -> Array:
    """A ``(N_WAVES, n_outputs, n)`` factor of the correlations at ``(n_inputs, n)`` inputs.

    The inputs are standardised, and distance is the root mean square over them.
    """
    rng, shape = np.random.default_rng(0), (N_WAVES // 2, n_outputs)
    frequencies = rng.standard_normal((*shape, len(inputs))) / (LENGTH * np.sqrt(len(inputs)))
    angles = frequencies @ inputs + rng.uniform(0, 2 * np.pi, (*shape, 1))
    return np.concatenate([np.cos(angles), np.sin(angles)]) / np.sqrt(N_WAVES // 2)
