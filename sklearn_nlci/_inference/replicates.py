"""Refit the bootstrap samples, and evaluate the refits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from .._fitting.record import Fit
from .._fitting.refitting import (
    bears_single_precision,
    member_systems,
    refit_all,
    seek_better_minima,
)
from .._models.quantity import Quantity
from .._solver.batch import BLOCK, Array, blocks, dot, take
from .._solver.normal_equations import factorise, gram_diagonal
from .._solver.problem import Problem
from .._solver.workers import Workers
from .._uncertainty.estimate import Estimate
from .resampling import Resampler

# The work of one step of a chunk. Smaller chunks spend their time on the last few refits.
CHUNK_WORK = 4e8
MAX_CHUNK = 10_000
# A tiny sample can be fitted exactly, and its s^2 must still divide.
LEAST_VARIANCE_RATIO = 1e-6


class Stream(IntEnum):
    """The uses of random numbers besides the samples. Each has a stream of its own."""

    NEW_ERRORS = 0
    UNSEEN = 1
    PATHS = 2
    BAND = 3
    LEVELS = 4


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
    variance_ratio: Array  # (n_outputs, B): each replicate's s^2 over the fit's
    failed: Array  # (B,)
    withheld: Array | None = None  # (B, p): the step that each refit's bounds denied it
    systems: Array | None = None

    @property
    def fit(self) -> Fit:
        return self.resampler.fit

    @property
    def members(self) -> Array:
        return _members(self.fit, slice(0, len(self.theta)))

    @property
    def noise_ratio(self) -> Array:
        """`variance_ratio`, as far as it applies to new observations."""
        return self.fit.noise.shape.doubt(self.variance_ratio)

    def new_errors(self, rng: np.random.Generator) -> Array:
        """A new observation's error for each replicate, in deviations, ``(n_outputs, B)``."""
        noise, size = self.fit.noise, len(self.theta)
        if self.resampler.scheme == "parametric":
            noise = replace(noise, shape=noise.shape.parametric(size))
        return noise.draw(size, rng)

    def spoiled(self, tail: float) -> bool:
        """Whether the failed refits could make up both tails of an interval."""
        return bool(self.failed.mean() > 2 * tail)

    def seed_of(self, stream: Stream, *more: int) -> list[int]:
        """A seed apart from the chunks', and the same at every call."""
        return [self.seed, 1, stream, *more]

    def rng(self, stream: Stream, *more: int) -> np.random.Generator:
        return np.random.default_rng(self.seed_of(stream, *more))

    def values(self, quantity: Quantity) -> Array:
        """Each replicate's value of the quantity, ``(*shape, B)``."""
        values = np.empty((*quantity.shape, len(self.theta)))
        for part in self._parts(slice(0, len(self.theta)), quantity.shape[1] // 2):
            evaluation = quantity.of_problems(part).evaluate(self.theta[part])
            values[..., part] = evaluation.values().transpose(1, 2, 0)
        return values

    def errors(self, estimate: Estimate) -> Array:
        """Draws of the estimate's error, ``(*shape, B)``, with all that the refits lack."""
        values = self.values(estimate.quantity)
        return self.fit.uncertainty.replicate_errors(estimate, values, self.seed_of(Stream.UNSEEN))

    def withheld_errors(self, quantity: Quantity) -> Array:
        """What bounds took from `errors`. Without it, a pivot is cut off on one side."""
        effects = quantity.gradient(self.fit.members.theta[0]).T @ cast(Array, self.withheld).T
        return effects.reshape(*quantity.shape, -1)

    def predictions_with_counts(self, X: Array) -> Iterator[tuple[Array, Array]]:
        """For runs of refits to pairs: their predictions at the rows that the user gave, as
        ``(run, n, n_outputs)`` in the user's units, and how often each drew each row."""
        response, places = self.fit.response(X), self.fit.sample.source_row
        for part, seed in self.chunks:
            values = response.values(self.theta[part]).swapaxes(1, 2)
            yield (
                self.fit.scaling.responses(values),
                self.resampler.counts(len(values), seed)[:, places],
            )

    def with_systems(self) -> Replicates:
        """Keep each replicate's ``J'J`` for repeated use, if that takes little memory."""
        if self.theta.size * self.theta.shape[1] > 32 * BLOCK:
            return self
        return replace(self, systems=np.concatenate([part for _, part in self._systems()]))

    def unit_variances(self, quantity: Quantity) -> Array:
        """``g' inv(A) g`` from each replicate's own Jacobians, ``(*shape, B)``."""
        quantity, penalties = quantity.for_refits(), self.fit.members.penalty
        variances = np.empty((quantity.shape[0] * quantity.shape[1], len(self.theta)))
        for whole, systems in self._systems():
            for part in self._parts(whole, len(variances)):
                theta = self.theta[part]
                system = systems[part.start - whole.start : part.stop - whole.start]
                ridge = penalties[_members(self.fit, part)] + 1e-12 * gram_diagonal(system)
                columns = quantity.evaluate(theta).jacobian().reshape(*theta.shape, -1)
                variances[:, part] = factorise(system, ridge).quadratic(columns).T
        return variances.reshape(*quantity.shape, -1)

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
            if self.fit.roughness and bears_single_precision(self.fit):
                problem = problem.in_single_precision()
            for part in self._parts(chunk.part, problem.n_cells):
                own = problem.select(slice(part.start - first, part.stop - first))
                yield part, own.linearise(self.theta[part]).system

    def _parts(self, whole: slice, n_cells: int) -> list[slice]:
        size = BLOCK // (self.theta.shape[1] * max(n_cells, 1))
        return [
            slice(whole.start + part.start, whole.start + part.stop)
            for part in blocks(whole.stop - whole.start, size)
        ]


def refit(
    resampler: Resampler, n_resamples: int, seed: int, workers: Workers, cold: bool = False
) -> Replicates:
    """``cold`` refits forget the fit's weights, for judging them on rows they lack."""
    fit = resampler.fit
    problem = resampler.template(np.zeros(1, dtype=int))
    size = min(CHUNK_WORK / problem.step_work, 8 * BLOCK / problem.n_cells, MAX_CHUNK)
    parts = blocks(n_resamples, int(size))
    seeds = np.random.SeedSequence(seed).spawn(len(parts))
    chunks = [Chunk(*pair) for pair in zip(parts, seeds)]
    results = workers.map(partial(_refit_chunk, resampler, cold), chunks, "bootstrap")
    theta, squares, failed, withheld = (np.concatenate(arrays) for arrays in zip(*results))
    ratio = fit.uncertainty.replicate_variances(squares) / fit.variance
    if resampler.is_serial:
        # Samples differ in their dependence on purpose, and their own s^2 would divide that out.
        rng = np.random.default_rng([seed, 1, Stream.LEVELS])
        ratio = rng.chisquare(fit.residual_dof, ratio.shape) / fit.residual_dof
    ratio = np.maximum(ratio, LEAST_VARIANCE_RATIO).T
    return Replicates(
        resampler,
        chunks,
        seed,
        np.asfortranarray(theta),
        ratio,
        failed,
        withheld if withheld.size else None,
    )


def _members(fit: Fit, part: slice) -> Array:
    return np.arange(part.start, part.stop) % len(fit.members.theta)


def _refit_chunk(resampler: Resampler, cold: bool, chunk: Chunk) -> tuple[Array, ...]:
    fit, members = resampler.fit, _members(resampler.fit, chunk.part)
    problem = resampler.draw(members, chunk.seed)
    start = fit.members.theta if len(fit.members.theta) == 1 else fit.members.theta[members]
    if cold:
        fresh = fit.recipe.fresh_starts(fit, len(members), np.random.default_rng(chunk.seed))
        start = start if fresh is None else fresh
    rough, system = 0 if cold else fit.roughness, None
    if rough and not resampler.reweights:
        system = take(fit.remembered(member_systems), members)
    theta, cost, converged = refit_all(fit, problem, start, rough, system)
    seek_better_minima(fit, problem, theta, cost, converged)
    if fit.model.n_outputs == 1:
        squares = (cost - dot(problem.penalty * theta, theta))[:, None]
    else:
        squares = np.sum(problem.residuals(theta) ** 2, axis=2)
    return theta, squares, ~converged, _withheld_steps(problem, theta)


def _withheld_steps(problem: Problem, theta: Array) -> Array:
    """The Gauss-Newton step from each solution that lies on a bound."""
    if problem.model.bounds is None:
        return np.empty((len(theta), 0))
    steps = np.zeros(theta.shape)
    if len(held := np.flatnonzero((theta[:, None] == problem.model.bounds).any(axis=(1, 2)))):
        point = problem.select(held).linearise(theta[held])
        steps[held] = factorise(point.system, 1e-12 * gram_diagonal(point.system)).solve(
            point.gradient
        )
    return np.asarray(np.nan_to_num(steps))
