"""Weight decay chosen by the evidence.

Each group of weights has a prior variance ``tau``, and the decay ``s^2 / tau``. MacKay's
update is ``tau = |theta|^2 / gamma``, where ``gamma`` counts the group's weights that the
data determine. Left alone it overfits small tables, so each constant below leans on it.
``benchmarks/constants.py`` shows what each one buys.

The evidence settles these variances only roughly, so the members of an average differ in their
prior. Each has a leaning, from -1 (all inputs act, gently) to 1 (a few act, sharply). Where the
choice matters they disagree, and the interval widens.

References
----------
MacKay, D. J. C. (1992). A practical Bayesian framework for backpropagation networks.
Neural Computation, 4, 448-472.
"""

import numpy as np

from .._models.network import Network
from .._solver.batch import Array
from .._solver.normal_equations import factorise
from .._solver.problem import Linearisation
from .._uncertainty.posterior import residual_freedom

# MacKay ignores that larger weights make those in earlier layers more sensitive, which
# lowers the evidence. Without this share of their gamma, units pair up and cancel.
HIDDEN_SHARE = 0.5
# Pseudo-weights of a usual size in each group, so that none dies for good.
PRIOR_WEIGHTS = 0.25
# With fewer rows than this for each independent input, a variance of its own fits the noise.
ROWS_PER_INPUT = 10.0
# With several inputs, units find directions in the noise. So their weights' decay is raised
# by this multiple of the noise's share of the response's deviation.
SEARCH_DECAY = 1.0
# An update trusts the linearisation, which holds for a change of decay up to this factor.
MAX_CHANGE = 4.0
# One pseudo-weight draws each input's variance towards that of them all. A leaning of one divides
# it by the first of these, and multiplies the variances of the first layer by the second.
POOLING_RANGE, SHARPNESS_RANGE = 10.0, 1.7
# Units that share a prior share a width, so a straight trend beside a bend would take several. At a
# leaning of -1, one unit for each output is this many times as wide and as tall as the others.
WIDEST = 6.0


def leanings(n_members: int) -> Array:
    """Evenly spread, with the mildest first."""
    spread = np.linspace(-1, 1, n_members) * (n_members > 1)
    return spread[np.argsort(np.abs(spread), kind="stable")]


def prior_scales(network: Network, leaning: Array, stretches: Array) -> Array:
    """``(members, p)``: each weight's prior deviation, over that of its group.

    Stretched inputs are pooled with the others only in proportion, or idle ones would be steep too.
    At a leaning of -1 each unit is steep along one of them, and at 1 along all.
    """
    scales, n_units = np.ones((len(leaning), network.n_params)), network.sizes[1]
    first, second = network.layers(scales)[:2]
    gentleness = (1 - leaning[:, None, None]) / 2
    out_of_turn = np.arange(len(stretches))[:, None] != network.turns(stretches)
    first[:, 0], first[:, 1:] = (
        stretches.max(),
        stretches[:, None] ** (1 - gentleness * out_of_turn),
    )
    # Starts have their units in order along an input, and a trend needs one from the middle.
    wide = np.arange(n_units // 2, n_units)[: min(network.n_outputs, n_units // 2)]
    first[:, :, wide] /= WIDEST**gentleness
    second[:, wide - n_units] *= WIDEST**gentleness
    return scales


def independent_inputs(inputs: Array) -> float:
    """How many of ``(n_inputs, n)`` centred inputs count: one, if they all move together."""
    products = inputs @ inputs.T
    return float(np.trace(products) ** 2 / (np.sum(products**2) or 1))


def updated_decay(
    point: Linearisation,
    rss: Array,
    penalty: Array,
    network: Network,
    n_observations: float,
    n_independent: float,
    leaning: Array,
    scales: Array,
) -> Array:
    """One update of ``(members, p)`` decays."""
    labels, n_inputs = network.decay_groups, network.sizes[0]
    inverse = factorise(point.system, penalty).inverse_diagonal()
    determined = np.clip(1 - penalty * inverse, 0, 1)
    variance = rss / residual_freedom(n_observations, determined.sum(axis=1))
    variance = np.maximum(variance, 1e-12)[:, None]

    membership = (labels[:, None] == np.arange(labels.max() + 1)).astype(float)
    gamma, squares = determined @ membership, (point.theta / scales) ** 2 @ membership
    gamma[:, n_inputs + 1 :] += HIDDEN_SHARE * gamma.cumsum(axis=1)[:, n_inputs:-1]
    tau = (squares + PRIOR_WEIGHTS) / (gamma + PRIOR_WEIGHTS)
    pooling = POOLING_RANGE ** -leaning[:, None]
    tau[:, :n_inputs] = _input_variances(
        squares[:, :n_inputs], gamma[:, :n_inputs], n_independent / n_observations, pooling
    )
    tau[:, : n_inputs + 1] *= SHARPNESS_RANGE ** leaning[:, None]
    tau[:, :n_inputs] /= 1 + SEARCH_DECAY * np.sqrt(np.minimum(variance, 1)) * (1 - 1 / n_inputs)

    decay = (variance / tau) @ membership.T / scales**2
    decay = np.clip(decay, penalty / MAX_CHANGE, penalty * MAX_CHANGE)
    return np.where(np.isfinite(decay), decay, penalty)


def _input_variances(squares: Array, gamma: Array, inputs_per_row: float, pooling: Array) -> Array:
    """Each input's prior variance, drawn towards that of them all."""
    n_inputs = squares.shape[1]
    pooled = (squares.sum(axis=1) + PRIOR_WEIGHTS / n_inputs) / (gamma.sum(axis=1) + PRIOR_WEIGHTS)
    # Weights of one variance have a kurtosis of three. A greater one shows that inputs differ.
    own = squares / (gamma + 1e-12) + 1e-12
    alike = np.minimum(3 * own.mean(axis=1) ** 2 / (own**2).mean(axis=1), 1)[:, None]
    pull = pooling + (alike * ROWS_PER_INPUT * inputs_per_row) ** 2
    return (squares + pull * pooled[:, None]) / (gamma + pull)
