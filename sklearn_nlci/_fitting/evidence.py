"""Weight decay chosen by MacKay's evidence.

Each group of weights has a prior variance ``tau``, and the decay ``s^2 / tau``. MacKay's
update is ``tau = |theta|^2 / gamma``, where ``gamma`` counts the group's weights that the
data determine. Left alone it overfits small tables, so each constant below leans on it.
They are one rule for all data, set by factorial experiments on simulated and real tables.
"""

import numpy as np

from .._solver.batch import Array
from .._solver.normal_equations import factorise
from .._solver.problem import Linearisation

# MacKay ignores that larger weights make those in earlier layers more sensitive, which
# lowers the evidence. Without this share of their gamma, units pair up and cancel.
HIDDEN_SHARE = 0.5
# A nonlinear fit spends more freedom than gamma says.
EXTRA_FREEDOM = 0.25
# The share of the cross-validated variance below which s^2 may not fall. Otherwise the
# updates can spiral down to interpolation.
VALIDATED_SHARE = 0.25
# Pseudo-weights that keep a group from dying for good: each input's towards all the
# inputs' variance, and the others' towards one.
INPUT_PRIOR, SHARED_PRIOR = 0.12, 0.35
# With several inputs, units find directions in the noise. So their weights get extra
# decay, and the more so the less signal there is.
EXTRA_DECAY, NOISY_EXTRA_DECAY = 0.15, 0.8
# A wider prior for the biases lets units turn anywhere in the data.
BIAS_TILT = 1.4
MAX_CHANGE = 4.0


def updated_decay(
    point: Linearisation, penalty: Array, labels: Array, n_inputs: int, n_observations: float
) -> Array:
    """One update of ``(members, p)`` decays. ``labels`` are `Network.decay_groups`."""
    inverse = factorise(point.system, penalty).inverse_diagonal()
    determined = np.clip(1 - penalty * inverse, 0, 1)
    variance = _noise_variance(point.rss, determined.sum(axis=1), n_observations)

    membership = (labels[:, None] == np.arange(labels.max() + 1)).astype(float)
    gamma, squares = determined @ membership, point.theta**2 @ membership
    gamma[:, n_inputs + 1 :] += HIDDEN_SHARE * gamma.cumsum(axis=1)[:, n_inputs:-1]
    tau = (squares + SHARED_PRIOR) / (gamma + SHARED_PRIOR)
    tau[:, n_inputs] *= BIAS_TILT
    gamma, squares = gamma[:, :n_inputs], squares[:, :n_inputs]
    pooled = (squares.sum(axis=1) + SHARED_PRIOR / n_inputs) / (gamma.sum(axis=1) + SHARED_PRIOR)
    tau[:, :n_inputs] = (squares + INPUT_PRIOR * pooled[:, None]) / (gamma + INPUT_PRIOR)
    extra = EXTRA_DECAY + NOISY_EXTRA_DECAY * np.minimum(variance, 1)[:, None]
    tau[:, :n_inputs] /= 1 + extra * (1 - 1 / n_inputs)

    decay = (variance[:, None] / tau) @ membership.T
    decay = np.clip(decay, penalty / MAX_CHANGE, penalty * MAX_CHANGE)
    return np.where(np.isfinite(decay), decay, penalty)


def _noise_variance(rss: Array, gamma: Array, n: float) -> Array:
    plain = rss / np.maximum(n - (1 + EXTRA_FREEDOM) * gamma, 0.1 * n)
    validated = n * rss / np.maximum(n - gamma, 1e-3) ** 2
    return np.maximum(np.maximum(plain, VALIDATED_SHARE * validated), 1e-12)
