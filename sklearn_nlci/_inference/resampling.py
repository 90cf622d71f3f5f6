"""Draw bootstrap samples, as batches of problems for the solver.

References
----------
Davison, A. C. and Hinkley, D. V. (1997). Bootstrap Methods and Their Application. Cambridge.
Sections 6.2 and 8.2.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import Array, order_for
from .._solver.problem import Problem
from .group_draws import GroupDraws
from .serial_draws import SerialDraws

SCHEMES = ("residuals", "pairs", "wild", "blocks", "parametric")


@dataclass(frozen=True)
class Resampler:
    """Draws samples of one scheme. The same seed always gives the same samples."""

    fit: Fit
    scheme: str
    strata: Array | None = None  # a whole number for each row that the user gave
    block_length: int | None = None

    @property
    def reweights(self) -> bool:
        """Whether samples differ in their weights, and not in their targets."""
        return self.scheme == "pairs" or (self.scheme == "blocks" and bool(self.fit.sample.groups))

    @property
    def is_serial(self) -> bool:
        return self.scheme == "blocks" and not self.reweights

    def draw(self, members: Array, seed: np.random.SeedSequence) -> Problem:
        """One problem for each entry of ``members``, which says whose refit it is."""
        fit, problem = self.fit, self.template(members)
        order = order_for(len(members), fit.model.n_params)
        if self.reweights:
            weights = np.sqrt(self.counts(len(members), seed)[:, None] * fit.precision)
            return replace(problem, weights=np.asarray(weights, order=order))
        errors = self._errors(len(members), np.random.default_rng(seed)).transpose(2, 0, 1)
        weights = fit.uncertainty.error_weights()
        if (weights != 1).any():
            errors /= weights
        fitted = fit.members.values(problem.inputs)
        errors += fitted if len(fitted) == 1 else fitted[members]
        return replace(problem, targets=np.asarray(errors, order=order))

    def template(self, members: Array) -> Problem:
        """What the samples have in common."""
        problem = self.fit.refit_problem
        if len(problem.penalty) == 1:
            return problem
        return replace(problem, penalty=problem.penalty[members])

    def counts(self, n_samples: int, seed: np.random.SeedSequence) -> Array:
        """How often each sample of pairs holds each row, ``(n_samples, n)``."""
        rng, counts = np.random.default_rng(seed), np.empty((n_samples, self.fit.sample.n_rows))
        if self._group_draws is not None:
            return self._group_draws.counts(n_samples, rng)
        for rows in self._strata_rows:
            n_rows = len(rows)
            counts[:, rows] = rng.multinomial(n_rows, np.ones(n_rows) / n_rows, n_samples)
        return counts

    def _errors(self, n_samples: int, rng: np.random.Generator) -> Array:
        """``(n_outputs, n, n_samples)`` errors of variance s^2."""
        pool = self.fit.uncertainty.residual_pool()
        if self._group_draws is not None:
            return self._group_draws.errors(self.scheme, pool, n_samples, rng)
        if self.scheme == "blocks":
            errors = self.fit.remembered(SerialDraws.of).errors(self.block_length, n_samples, rng)
            return errors * self.fit.uncertainty.error_weights()[..., None]
        if self.scheme == "wild":
            return pool[:, :, None] * rng.choice([-1.0, 1.0], (pool.shape[1], n_samples))
        if self.scheme == "parametric":
            root = self.fit.uncertainty.output_correlation_root()
            draws = rng.standard_normal((root.shape[1], pool.shape[1], n_samples))
            return np.tensordot(np.sqrt(self.fit.variance)[:, None] * root, draws, 1)
        if self.strata is None:
            return _draw_residuals(pool, n_samples, rng)
        errors = np.empty((*pool.shape, n_samples))
        for rows in self._strata_rows:
            errors[:, rows] = _draw_residuals(pool[:, rows], n_samples, rng)
        return errors

    @cached_property
    def _group_draws(self) -> GroupDraws | None:
        sample = self.fit.sample
        if sample.groups is None:
            return None
        strata = np.zeros_like(sample.source_row) if self.strata is None else self.strata
        return GroupDraws(sample.groups, sample.X, strata[sample.source_index])

    @cached_property
    def _strata_rows(self) -> list[Array]:
        """The rows of each stratum. With strata they are in the user's order."""
        sample = self.fit.sample
        if self.strata is None:
            return [np.arange(sample.n_rows)]
        source = sample.source_index
        rows = np.argsort(source)
        labels = self.strata[source[rows]]
        return [rows[labels == label] for label in np.unique(labels)]


def _draw_residuals(pool: Array, n_samples: int, rng: np.random.Generator) -> Array:
    """``(n_outputs, n, n_samples)`` draws from the pool, centred on its own mean."""
    chosen = rng.choice(pool.shape[1], (pool.shape[1], n_samples))
    return (pool - pool.mean(axis=1, keepdims=True)).take(chosen, axis=1)
