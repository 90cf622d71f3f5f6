"""One step of many simulated futures, each at its own row."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import Array
from .._uncertainty.posterior import Posterior
from .replicates import Replicates, Stream

# A sample that looked very quiet would otherwise stand for noise without bound.
LEAST_VARIANCE_RATIO = 0.01

# From each path's row to its next value, ``(n_paths, 1)``, both in the user's units.
type Step = Callable[[Array], Array]


def step_from_fit(fit: Fit, rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The mean at each row and a new observation there, ``(n, 1)``, in user units."""
    inputs = fit.scaling.inputs(rows)
    mean = fit.members.mean(inputs)
    noise = fit.noise_at(inputs, mean, fit.sample.typical_sigma)
    observed = _observed(fit, mean, noise, fit.noise.draw(len(rows), rng))
    return fit.noise.support.means(fit.scaling.responses(mean.T)), observed


def steps_from_draws(
    fit: Fit, posterior: Posterior, n_paths: int, rng: np.random.Generator
) -> Step:
    """Each path keeps one member, and one draw from that member's linearised posterior."""
    members = fit.members
    runs = np.array_split(np.arange(n_paths), min(len(members.theta), n_paths))
    moves = [
        np.sqrt(fit.variance) * root @ rng.standard_normal((root.shape[1], len(run)))
        for root, run in zip(posterior.roots(), runs)
    ]
    drifts, errors = rng.standard_normal(n_paths), fit.noise.draw(n_paths, rng)

    def step(rows: Array) -> Array:
        response = fit.response(rows)
        values = members.values(response.inputs)
        noise = fit.noise_at(response.inputs, values.mean(axis=0), fit.sample.typical_sigma)
        means = posterior.path_drift(response.inputs, noise) * drifts
        for theta, own, run, move in zip(members.theta, values, runs, moves):
            gradient = response.select(run).gradient(theta)
            means[:, run] += own[:, run] + np.einsum("pn,pn->n", gradient, move)
        return _observed(fit, means, noise, rng.permuted(errors, axis=1))

    return step


def steps_from_replicates(replicates: Replicates, n_paths: int, rng: np.random.Generator) -> Step:
    """Path ``i`` keeps replicate ``i % B``. There are as many paths for each replicate."""
    fit, n_resamples = replicates.fit, len(replicates.theta)
    seed, errors = replicates.seed_of(Stream.UNSEEN), fit.noise.draw(n_paths, rng)
    # A sample that looked quiet stands for a world in which the noise is really larger.
    ratio = np.tile(
        np.maximum(replicates.noise_ratio, LEAST_VARIANCE_RATIO), n_paths // n_resamples
    )

    def step(rows: Array) -> Array:
        response = fit.response(rows)
        inputs = response.inputs
        own_inputs = inputs[0].reshape(inputs.shape[1], -1, n_resamples).transpose(2, 0, 1)
        values = replicates.values(replace(response, inputs=own_inputs)).reshape(1, -1)
        noise = fit.noise_at(inputs, fit.members.mean(inputs), fit.sample.typical_sigma)
        means = fit.uncertainty.path_means(response, values, noise, n_resamples, seed)
        return _observed(fit, means, noise / np.sqrt(ratio), rng.permuted(errors, axis=1))

    return step


def _observed(fit: Fit, means: Array, noise: Array, errors: Array) -> Array:
    values = fit.scaling.responses((means + noise * errors).T)
    return fit.noise.support.confine(values, fit.scaling.responses(means.T), observed=True)
