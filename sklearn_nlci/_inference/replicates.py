"""Refit the bootstrap samples, and evaluate the refits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .._fitting.record import Fit
from .._solver.batch import BLOCK, Array, blocks, dot
from .._solver.model import Model
from .._solver.normal_equations import factorise, gram_diagonal
from .._solver.parallel import Workers
from .query import Query
from .refitting import refit_all, seek_better_minima
from .resampling import Resampler, residual_pool

# The work of one step of a chunk. Smaller chunks spend their time on the last few refits.
CHUNK_WORK = 4e8
MAX_CHUNK = 10_000


class Chunk(NamedTuple):
    part: slice
    seed: np.random.SeedSequence


@dataclass(frozen=True)
class Replicates:
    """Only parameters are kept: samples and predictions can be made again from them."""

    resampler: Resampler
    chunks: list[Chunk]
    seed: int
    theta: Array  # (B, p); replicate b refits member b % n_members
    variance_ratio: Array  # (B, n_outputs): each replicate's s^2 over the fit's
    failed: Array  # (B,)
    systems: Array | None = None

    @property
    def fit(self) -> Fit:
        return self.resampler.fit

    @property
    def members(self) -> Array:
        return _members(self.fit, slice(0, len(self.theta)))

    @property
    def noise_ratio(self) -> Array:
        """`variance_ratio` for new observations. Calibrated tails already allow for it."""
        return self.variance_ratio ** (self.fit.noise.tails is None)

    def spoiled(self, tail: float) -> bool:
        """Whether the failed refits could make up both tails of an interval."""
        return bool(self.failed.mean() > 2 * tail)

    def rng(self, *purpose: int) -> np.random.Generator:
        """A stream apart from the chunks', and the same at every call."""
        return np.random.default_rng([self.seed, 1, *purpose])

    def values(self, model: Model, inputs: Array) -> Array:
        """Predictions ``(n_outputs, m, B)``, at shared inputs or at each replicate's own."""
        values = np.empty((model.n_outputs, inputs.shape[2], len(self.theta)))
        for part in self._parts(slice(0, len(self.theta)), inputs.shape[2] // 2):
            own = inputs if len(inputs) == 1 else inputs[part]
            values[..., part] = model.evaluate(self.theta[part], own).values().transpose(1, 2, 0)
        return values

    def with_systems(self) -> "Replicates":
        """Keep each replicate's ``J'J`` for repeated use, if that takes little memory."""
        if self.theta.size * self.theta.shape[1] > 32 * BLOCK:
            return self
        return replace(self, systems=np.concatenate([part for _, part in self._systems()]))

    def unit_variances(self, query: Query) -> Array:
        """``g' inv(A) g`` from each replicate's own Jacobians, ``(n_outputs, m, B)``."""
        model, penalties = query.model.for_refits(), self.fit.members.penalty
        variances = np.empty((query.noise.size, len(self.theta)))
        for whole, systems in self._systems():
            for part in self._parts(whole, query.noise.size):
                theta = self.theta[part]
                system = systems[part.start - whole.start : part.stop - whole.start]
                ridge = penalties[_members(self.fit, part)] + 1e-12 * gram_diagonal(system)
                columns = model.evaluate(theta, query.inputs).jacobian().reshape(*theta.shape, -1)
                variances[:, part] = factorise(system, ridge).quadratic(columns).T
        return variances.reshape(*query.noise.shape, -1)

    def _systems(self) -> Iterator[tuple[slice, Array]]:
        if self.systems is not None:
            yield slice(0, len(self.theta)), self.systems
            return
        for chunk in self.chunks:
            members, first = _members(self.fit, chunk.part), chunk.part.start
            if self.resampler.reweights:
                problem = self.resampler.draw(members, chunk.seed)
            else:
                problem = self.resampler.template(members)
            for part in self._parts(chunk.part, problem.n_cells):
                own = problem.select(slice(part.start - first, part.stop - first))
                yield part, own.linearise(self.theta[part]).system

    def noise(self, rng: np.random.Generator) -> Array:
        """A new observation's error for each replicate, in noise deviations."""
        return draw_errors(self.fit, len(self.theta), rng)

    def _parts(self, whole: slice, n_cells: int) -> list[slice]:
        size = BLOCK // (self.theta.shape[1] * max(n_cells, 1))
        return [
            slice(whole.start + part.start, whole.start + part.stop)
            for part in blocks(whole.stop - whole.start, size)
        ]


def draw_errors(fit: Fit, n_draws: int, rng: np.random.Generator) -> Array:
    """``(n_outputs, n_draws)`` errors in noise deviations: even quantiles, shuffled."""
    levels = rng.permuted(
        np.tile((np.arange(n_draws) + 0.5) / n_draws, (len(fit.variance), 1)), axis=1
    )
    if fit.noise.tails is not None:
        return fit.noise.tails(stdtrit(fit.dof, levels))
    pool = residual_pool(fit) / np.sqrt(fit.variance)[:, None]
    errors = []
    for residuals, row in zip(pool, levels):
        order = np.argsort(residuals)
        shares = np.cumsum(fit.sample.counts[order]) / fit.sample.n_observations
        errors.append(residuals[order[np.searchsorted(shares, row)]])
    return np.array(errors)


def shrinkage_draws(replicates: Replicates) -> tuple[Array, Array]:
    """For each replicate under weight decay, a draw of what refitting cannot show.

    Refits of a shrunken curve vary less than the truth could. Adding the effect of
    ``s inv(A) sqrt(L) z``, whose ``(p, B)`` draws come first, raises their variance to the
    posterior's. The ``(B,)`` normal draws that follow are for the drift beyond the data.
    """
    fit, rng = replicates.fit, replicates.rng(1)
    draws = rng.standard_normal(replicates.theta.shape[::-1])
    for k, (penalty, root) in enumerate(zip(fit.members.penalty, fit.covariance.root)):
        own = draws[:, k :: len(fit.members.theta)]
        own[...] = root @ ((root.T * np.sqrt(penalty)) @ own)
    return draws, rng.standard_normal(len(replicates.theta))


def refit(
    resampler: Resampler, n_resamples: int, seed: int, workers: Workers, cold: bool = False
) -> Replicates:
    """``cold`` refits forget the fit's weights, for judging them on rows they lack."""
    fit = resampler.fit
    problem = resampler.template(np.zeros(1, dtype=int))
    size = min(
        CHUNK_WORK / problem.step_work,
        8 * BLOCK / max(problem.n_cells, resampler.n_units),
        MAX_CHUNK,
    )
    parts = blocks(n_resamples, int(size))
    seeds = np.random.SeedSequence(seed).spawn(len(parts))
    chunks = [Chunk(*pair) for pair in zip(parts, seeds)]
    results = workers.map(partial(_refit_chunk, resampler, cold), chunks, "bootstrap")
    theta, squares, failed = (np.concatenate(arrays) for arrays in zip(*results))
    if fit.decayed or problem.n_cells != len(fit.sample.X):
        # No formula gives these samples' degrees of freedom, but their mean does.
        pool = np.average(residual_pool(fit) ** 2, axis=1, weights=fit.sample.counts)
        variances = squares * pool / (squares.mean(axis=0) + 1e-300)
    else:
        variances = squares / fit.dof
    ratio = np.maximum(variances / fit.variance, 1e-6)  # a tiny sample can be fitted exactly
    return Replicates(resampler, chunks, seed, np.asfortranarray(theta), ratio, failed)


def _members(fit: Fit, part: slice) -> Array:
    return np.arange(part.start, part.stop) % len(fit.members.theta)


def _refit_chunk(resampler: Resampler, cold: bool, chunk: Chunk) -> tuple[Array, Array, Array]:
    fit, members = resampler.fit, _members(resampler.fit, chunk.part)
    problem = resampler.draw(members, chunk.seed)
    start = fit.members.theta if len(fit.members.theta) == 1 else fit.members.theta[members]
    if cold:
        fresh = fit.recipe.fresh_starts(fit, len(members), np.random.default_rng(chunk.seed))
        start = start if fresh is None else fresh
    theta, cost, converged = refit_all(fit, problem, start)
    if not (fit.decayed or resampler.reweights):
        seek_better_minima(fit, problem, theta, cost, converged)
    if fit.model.n_outputs == 1:
        squares = (cost - dot(problem.penalty * theta, theta))[:, None]
    else:
        squares = np.sum(problem.residuals(theta) ** 2, axis=2)
    return theta, squares, ~converged
