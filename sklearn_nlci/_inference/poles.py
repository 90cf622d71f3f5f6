"""Find the functions whose bootstrap replicates lie on both sides of a pole.

A ratio whose denominator has changed sign has moved against its own derivative. So has a function
that has passed a turning point. Bisection between the estimate and such a replicate tells them
apart: it ends where the function is back at its estimate, or where it grows without bound.
"""

from collections.abc import Callable

import numpy as np

from .._models.derived import FunctionValues
from .._solver.batch import Array
from .replicates import Replicates

# So many replicates settle a share of 2.5% to within 0.005.
MOST_REPLICATES = 1000
# The share of the way to a replicate at which the function's direction is read.
FIRST_STEP = 1e-4
# Of the replicates that have turned, so many are followed, and the majority decides.
N_FOLLOWED = 3
# These halvings come within 1e-9 of a pole, where a function has grown far more than this.
N_HALVINGS, GROWTH = 30, 1e4


def straddles_a_pole(quantity: FunctionValues, replicates: Replicates, tail: float) -> Array:
    """Which results have more than a share ``tail`` of their replicates beyond a pole."""
    centre = quantity.points(quantity.average)
    moves = quantity.points(quantity.inner.values(replicates.theta[:MOST_REPLICATES])) - centre
    estimate = quantity.func(centre)

    def change(moves: Array) -> Array:
        return quantity.func(centre + moves) - estimate

    changes = change(moves)
    turned = changes * change(FIRST_STEP * moves) < 0
    found = np.zeros(quantity.shape, dtype=bool)
    if len(results := np.flatnonzero(turned.mean(axis=0) > tail)):
        sizes = np.nanmedian(np.abs(changes[:, results]), axis=0)
        votes = []
        for rows in np.argsort(~turned[:, results], axis=0, kind="stable")[:N_FOLLOWED]:
            ends = changes[rows, results]
            at_turn = _change_at_turn(change, moves[rows], results, np.sign(ends))
            votes.append(np.abs(at_turn) >= GROWTH * np.maximum(np.abs(ends), sizes))
        found[0, results] = np.mean(votes, axis=0) > 0.5
    return found


def _change_at_turn(
    change: Callable[[Array], Array], moves: Array, results: Array, last_signs: Array
) -> Array:
    """Each result's change, where along its own move that takes the sign that it ends with."""
    share = np.full(len(moves), 0.5)
    for halving in range(N_HALVINGS):
        own = change(share[:, None] * moves)[np.arange(len(moves)), results]
        share += np.where(np.sign(own) == last_signs, -0.25, 0.25) / 2**halving
    return own
