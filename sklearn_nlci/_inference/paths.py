"""One step of many simulated futures, each at its own row."""

from dataclasses import replace

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import Array
from .replicates import Replicates, Stream

# A sample that looked very quiet would otherwise stand for noise without bound.
LEAST_VARIANCE_RATIO = 0.01


def step_from_fit(fit: Fit, rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The mean at each row and a new observation there, ``(n, 1)``, in user units."""
    inputs = fit.scaling.inputs(rows)
    mean = fit.members.mean(inputs)
    noise = fit.noise_at(inputs, mean, fit.sample.typical_sigma) * fit.noise.draw(len(rows), rng)
    return fit.noise.support.means(fit.scaling.responses(mean.T)), _observed(fit, mean, noise)


def step_from_replicates(replicates: Replicates, rows: Array, rng: np.random.Generator) -> Array:
    """A new observation at row ``i`` from replicate ``i % B``, in user units."""
    fit, n_resamples = replicates.fit, len(replicates.theta)
    response = fit.response(rows)
    inputs = response.inputs
    own_inputs = inputs[0].reshape(rows.shape[1], -1, n_resamples).transpose(2, 0, 1)
    values = replicates.values(replace(response, inputs=own_inputs)).reshape(1, -1)
    noise = fit.noise_at(inputs, fit.members.mean(inputs), fit.sample.typical_sigma)
    seed = replicates.seed_of(Stream.UNSEEN)
    means = fit.uncertainty.path_means(response, values, noise, n_resamples, seed)
    # A sample that looked quiet stands for a world in which the noise is really larger.
    ratio = np.tile(replicates.noise_ratio, len(rows) // n_resamples)
    noise /= np.sqrt(np.maximum(ratio, LEAST_VARIANCE_RATIO))
    return _observed(fit, means, noise * fit.noise.draw(len(rows), rng))


def _observed(fit: Fit, means: Array, errors: Array) -> Array:
    values, centre = fit.scaling.responses((means + errors).T), fit.scaling.responses(means.T)
    return fit.noise.support.confine(values, centre, observed=True)
