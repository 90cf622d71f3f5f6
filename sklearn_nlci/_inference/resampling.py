"""Draw bootstrap samples, as batches of problems for the solver."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import Array, order_for
from .._solver.problem import Problem

SCHEMES = ("residuals", "pairs", "wild", "blocks")
# A row is spelled out at most this often. Further repeats act through weights.
MAX_COPIES = 30


def residual_pool(fit: Fit) -> Array:
    """Centred, leverage-corrected residuals, ``(n_outputs, n)``."""
    pool, counts = fit.standardised_residuals, fit.sample.counts
    pool = pool - np.average(pool, axis=1, weights=counts)[:, None]
    if not fit.decayed:
        return pool
    # Leverages alone understate how much a flexible fit has shrunk its residuals.
    spread = np.maximum(np.average(pool**2, axis=1, weights=counts), fit.rounding**2)
    return pool * np.sqrt(fit.variance / spread)[:, None]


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
        return self.scheme in ("pairs", "blocks")

    def draw(self, members: Array, seed: np.random.SeedSequence) -> Problem:
        """One problem for each entry of ``members``, which says whose refit it is."""
        fit, rng = self.fit, np.random.default_rng(seed)
        problem = self.template(members)
        order = order_for(len(members), fit.model.n_params)
        if self.reweights:
            drawn = self.unit_counts(len(members), rng)
            counts = _tally(np.broadcast_to(self._units[0], drawn.shape), len(fit.sample.X), drawn)
            weights = np.sqrt(counts[:, None] * fit.precision)
            return replace(problem, weights=np.asarray(weights, order=order))

        rows, shares, strata = self._copies
        pool = residual_pool(fit)[:, rows]
        if self.scheme == "wild":
            errors = pool[:, :, None] * rng.choice([-1.0, 1.0], (len(rows), len(members)))
        elif strata is None:
            errors = _draw_residuals(pool, shares, len(members), rng)
        else:
            errors = np.empty((*pool.shape, len(members)))
            for stratum in np.unique(strata):
                own = strata == stratum
                errors[:, own] = _draw_residuals(pool[:, own], shares[own], len(members), rng)
        errors = errors.transpose(2, 0, 1)
        if problem.weights is not None:
            errors /= problem.weights
        fitted = fit.members.values(problem.inputs)
        errors += fitted if len(fitted) == 1 else fitted[members]
        return replace(problem, targets=np.asarray(errors, order=order))

    def template(self, members: Array) -> Problem:
        """What the samples have in common."""
        fit = self.fit
        problem = replace(fit.problem, model=fit.model.for_refits())
        if len(problem.penalty) > 1:
            problem = replace(problem, penalty=problem.penalty[members])
        rows, shares, _ = self._copies
        if self.reweights or (len(rows) == len(fit.sample.X) and self.strata is None):
            return problem
        return replace(
            problem,
            inputs=problem.inputs[..., rows],
            targets=problem.targets[..., rows],
            weights=np.sqrt(shares * fit.precision[:, rows])[None],
        )

    @property
    def n_units(self) -> int:
        return len(self._units[0])

    def unit_counts(self, n_samples: int, rng: np.random.Generator) -> Array:
        """How often each sample holds each unit, ``(n_samples, n_units)``."""
        rows, sizes, strata = self._units
        if self.scheme == "blocks":
            drawn = self._block_counts(len(rows), n_samples, rng) * sizes
        else:
            drawn = np.empty((n_samples, len(rows)))
            for stratum in [None] if strata is None else np.unique(strata):
                places = slice(None) if strata is None else strata == stratum
                total = sizes[places].sum()
                drawn[:, places] = rng.multinomial(int(total), sizes[places] / total, n_samples)
        return drawn

    def _block_counts(self, n_rows: int, n_samples: int, rng: np.random.Generator) -> Array:
        """Circular blocks, so that every row is equally likely."""
        length = self.block_length or round(1.5 * n_rows ** (1 / 3))
        starts = rng.integers(n_rows, size=(n_samples, -(-n_rows // length), 1))
        chosen = (starts + np.arange(length)).reshape(n_samples, -1)[:, :n_rows]
        return _tally(chosen % n_rows, n_rows, np.ones(chosen.shape))

    @cached_property
    def _units(self) -> tuple[Array, Array, Array | None]:
        """Each unit's distinct row, count and stratum. Order and strata need the user's rows."""
        sample = self.fit.sample
        if self.strata is None and self.scheme != "blocks":
            return np.arange(len(sample.X)), sample.counts, None
        used = sample.source_row >= 0
        strata = None if self.strata is None else self.strata[used]
        return sample.source_row[used], sample.source_counts[used], strata

    @cached_property
    def _copies(self) -> tuple[Array, Array, Array | None]:
        """The units with their repeats spelled out, so each gets an error of its own."""
        rows, sizes, strata = self._units
        copies = np.minimum(sizes, MAX_COPIES).astype(int)
        unit = np.repeat(np.arange(len(rows)), copies)
        return (rows[unit], (sizes / copies)[unit], None if strata is None else strata[unit])


def _draw_residuals(pool: Array, shares: Array, n_samples: int, rng: np.random.Generator) -> Array:
    """``(n_outputs, n, n_samples)`` draws from the pool, centred on its own mean."""
    chances = None if (shares == 1).all() else shares / shares.sum()
    chosen = rng.choice(len(shares), (len(shares), n_samples), p=chances)
    return (pool - np.average(pool, axis=1, weights=shares)[:, None]).take(chosen, axis=1)


def _tally(labels: Array, n_labels: int, amounts: Array) -> Array:
    """Sum ``amounts`` by label, within each row."""
    flat = labels + n_labels * np.arange(len(labels))[:, None]
    return np.bincount(flat.ravel(), amounts.ravel(), n_labels * len(labels)).reshape(-1, n_labels)
