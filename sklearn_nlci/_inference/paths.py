"""One step of many simulated futures, each at its own row."""

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import Array
from .query import gradient
from .replicates import Replicates, draw_errors, shrinkage_draws


def step_from_fit(fit: Fit, rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The mean at each row and a new observation there, ``(n, 1)``, in user units."""
    inputs = fit.scaling.inputs(rows)
    mean = fit.members.mean(inputs)
    noise = _deviation(fit, inputs, mean) * draw_errors(fit, len(rows), rng)
    return fit.scaling.responses(mean.T), fit.scaling.responses((mean + noise).T)


def step_from_replicates(replicates: Replicates, rows: Array, rng: np.random.Generator) -> Array:
    """A new observation at row ``i`` from replicate ``i % B``, in user units."""
    fit, n_resamples = replicates.fit, len(replicates.theta)
    inputs = fit.scaling.inputs(rows)
    own_inputs = inputs[0].reshape(rows.shape[1], -1, n_resamples).transpose(2, 0, 1)
    values = replicates.values(fit.model, own_inputs).reshape(1, -1)
    owner = np.arange(len(rows)) % n_resamples
    mean = fit.members.mean(inputs)
    deviation = _deviation(fit, inputs, mean)
    if fit.edges is not None:
        # Refits shrink the curve a second time, so that paths would forget too fast.
        # Their mirror images undo the first shrinkage instead.
        values = 2 * mean - values
        draws, drift = shrinkage_draws(replicates)
        # Drift feeds on itself along a path, so each step's is held to the noise.
        values += np.minimum(np.sqrt(fit.edges.variance(inputs)), deviation) * drift[owner]
        for member, theta in enumerate(fit.members.theta):
            own = replicates.members[owner] == member
            effects = np.sum(
                gradient(fit.model, theta, inputs[..., own]) * draws[:, owner[own]], axis=0
            )
            values[:, own] += np.sqrt(fit.variance) * effects
    # A sample that looked quiet stands for a world in which the noise is really larger.
    doubt = np.sqrt(np.maximum(replicates.noise_ratio[owner].T, 0.01))
    deviation /= doubt
    return fit.scaling.responses((values + deviation * draw_errors(fit, len(rows), rng)).T)


def _deviation(fit: Fit, inputs: Array, mean: Array) -> Array:
    return fit.noise.deviation(inputs, mean) * fit.sample.typical_sigma / fit.sample.sigma_unit
