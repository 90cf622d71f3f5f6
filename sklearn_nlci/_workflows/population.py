"""The true means and noise from which a coverage study draws its data."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from .._solver.batch import Array
from .wrappers import Unwrapped, unwrap


@dataclass(frozen=True)
class Population:
    """The true distribution of the responses at some rows."""

    mean: Array
    deviation: Array
    fitted: Unwrapped | None  # if given, both are in its core's units

    @classmethod
    def at(cls, X: Any, sigma: Any, estimator: Any, truth: Any, noise_std: Any) -> Population:
        try:
            mean = np.asarray((truth or estimator.predict)(deepcopy(X)), dtype=float)
            fitted = unwrap(estimator) if noise_std is None else None
        except NotFittedError as error:
            raise NotFittedError(
                "simulate_coverage takes its truth and noise from the estimator. Fit it "
                "first, or give both truth and noise_std."
            ) from error
        if mean.shape[:1] != np.shape(X)[:1] or not np.isfinite(mean).all():
            raise ValueError("truth must return a finite mean for each row.")
        if fitted is None:
            deviation = _noise_at(X, noise_std, mean.shape).T
            return cls(mean, (deviation if sigma is None else deviation * sigma).T, None)
        if fitted.analysis.has_groups:
            raise ValueError(
                "simulate_coverage draws independent rows, so it cannot check a fit with groups. "
                "Use cross_val_interval with the groups instead."
            )
        if sigma is None and np.ptp(fitted.analysis.training_sigma):
            raise ValueError(
                "The estimator was fitted with sigma or sample_weight. Pass the design's "
                "sigma (for weights, weights ** -0.5), so that the simulated fits have it too."
            )
        deviation = fitted.analysis.noise(fitted.checked_rows(X), sigma).reshape(mean.shape)
        inner = fitted.inner_values(mean.reshape(len(mean), -1))
        return cls(inner.reshape(mean.shape), deviation, fitted)

    def draw(self, rng: np.random.Generator, noisy: bool) -> Array:
        values = self.mean + noisy * self.deviation * rng.standard_normal(self.mean.shape)
        if self.fitted is None:
            return values
        return self.fitted.outer_values(values.reshape(len(values), -1)).reshape(values.shape)


def _noise_at(X: Any, noise_std: Any, shape: tuple[int, ...]) -> Array:
    deviation = np.asarray(
        noise_std(deepcopy(X)) if callable(noise_std) else noise_std, dtype=float
    )
    if callable(noise_std) and deviation.size == shape[0]:
        deviation = deviation.reshape(-1, *(1 for _ in shape[1:]))
    elif deviation.shape not in ((), shape[1:], *[shape] * callable(noise_std)):
        raise ValueError(
            "noise_std must be a number, one for each output, or a function that gives one for "
            "each row. For the design rows' own levels, use sigma."
        )
    if not (np.isfinite(deviation) & (deviation >= 0)).all():
        raise ValueError("noise_std must be finite, and not negative.")
    return np.broadcast_to(deviation, shape)
