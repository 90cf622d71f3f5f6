"""Bootstrap errors that depend on their neighbours, in the order in which the rows were given.

Blocks of residuals alone vary too little: they lose the dependence at each joint, and the fit has
absorbed the slowest part of it. So a first-order autoregression, which may be seen through white
noise, is taken out. Its innovations are drawn in circular blocks, and it is put back. Candidates
are judged by the marginal likelihood of the linearised fit, which allows for what was absorbed, and
each sample draws its own from the posterior. A weight decay was chosen as if for independent
errors, so it is in doubt there too.

The errors need not be such a process. So the blocks' means are stretched until the sum of
a block's errors varies as observed, and each sample draws its stretch with the doubt in that too.

References
----------
Davison, A. C. and Hinkley, D. V. (1997). Bootstrap Methods and Their Application. Cambridge.
Section 8.2.3.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.fft import fft
from scipy.linalg import lapack
from scipy.special import softmax

from .._fitting.record import Fit
from .._solver.batch import Array
from .._uncertainty.dependence import determined_directions
from .autocorrelation import filtered
from .differencing import whiten

# The default length of a block is this many roots of the number of rows. The cube root that gives
# the best variance is too short for coverage, which suffers more from bias than from known doubt.
BLOCK_FACTOR = 1.3
# The coefficients considered are so far apart in Fisher's z, from this one up.
SPACING, LEAST_Z = 0.1, -1.5
# The shares of the variance that may be white noise, and each one's prior odds against none.
WHITE_SHARES, WHITE_ODDS = (0.3, 0.5, 0.7), 0.2
# Beside white noise, memory is at least so many rows long, or there is none to hide. It is at most
# this share of the rows, or the fit would absorb it, and independent errors could not rule it out.
SHORTEST_HIDDEN, LONGEST_HIDDEN = 2, 0.15
# The multiples of the weight decay considered.
DECAY_FACTORS = np.geomspace(0.03, 100, 8)
# A direction in which the decay has less than this share is free of it.
UNDECAYED = 1e-6


class _Process(NamedTuple):
    """An autoregression plus white noise, of variance one. Time is the second axis of arrays."""

    coefficient: float
    white_share: float

    def whitened(self, table: Array) -> Array:
        changes = table.copy()
        changes[:, 1:] -= self.coefficient * table[:, :-1]
        factor = self.factor(table.shape[1])
        return np.array([whiten(own, factor) for own in changes])

    def coloured(self, innovations: Array) -> Array:
        """The inverse of `whitened`."""
        main, below = self.factor(innovations.shape[1])[..., None]
        changes = main * innovations
        changes[:, 1:] += below[:-1] * innovations[:, :-1]
        return filtered([1], [1, -self.coefficient], changes, axis=1)

    def factor(self, n_rows: int) -> Array:
        """The banded Cholesky factor for ``e[t] - coefficient * e[t - 1]``."""
        coefficient, white = self
        band = np.tile([[1 + (2 * white - 1) * coefficient**2], [-white * coefficient]], n_rows)
        band[0, 0] = 1
        return lapack.dpbtrf(band, lower=1)[0]

    def power(self, cosines: Array) -> Array:
        """Its spectrum, at the frequencies with these cosines."""
        coefficient, white = self
        slow = (1 - coefficient**2) / (1 - 2 * coefficient * cosines + coefficient**2)
        return white + (1 - white) * slow


@dataclass(frozen=True)
class SerialDraws:
    order: Array  # (n,) the rows, in the user's order
    processes: Sequence[_Process]
    chances: Array  # of each process
    deviations: Array  # of the errors, under each process
    innovations: Array  # (n_outputs, n) of variance one, in the user's order
    basis: Array  # (n_outputs, n, k) a factor of the hat matrix that they are residuals of
    weights: Array  # (n_outputs, n) what brings the errors to one level
    evidence: float  # for those weights

    @classmethod
    def of(cls, fit: Fit) -> SerialDraws:
        """Slow errors pass for a noise that varies, so a learned law must win again here."""
        learned, stated = fit.uncertainty.error_weights(), np.sqrt(fit.sample.precision)
        # With the same geometric mean, the two likelihoods have the same Jacobian.
        stated = stated * np.exp(np.log(learned / stated).mean(axis=1, keepdims=True))
        options = [learned, stated] if fit.noise.varies else [learned]
        return max((cls._under(fit, weights) for weights in options), key=lambda own: own.evidence)

    @classmethod
    def _under(cls, fit: Fit, weights: Array) -> SerialDraws:
        order = np.argsort(fit.sample.source_index)
        axes, basis = determined_directions(fit)
        decay = 1 - np.sum(basis**2, axis=0)
        decay = np.where((decay > UNDECAYED) & fit.members.penalty.any(), decay, 0)
        basis = basis.reshape(*weights.shape, -1) * (weights / np.sqrt(fit.precision))[..., None]
        responses = fit.residuals * weights
        if decay.any():
            responses += basis @ (
                axes.T @ np.linalg.solve(fit.covariance.root[0], fit.members.theta[0])
            )
        table = np.concatenate([basis, responses[..., None]], axis=2)[:, order]
        processes, log_priors = zip(*_candidates(len(order)))
        evidence, deviations, estimates = zip(*(_judge(table, decay, own) for own in processes))
        posterior = np.add(evidence, log_priors)
        chances, total = softmax(posterior), float(np.logaddexp.reduce(posterior))
        best = chances.argmax()
        whitened = processes[best].whitened(table)
        innovations, design = whitened @ np.r_[-estimates[best], 1], whitened[..., :-1]
        innovations -= innovations.mean(axis=1, keepdims=True)
        innovations /= innovations.std() or 1
        system = np.tensordot(design, design, ((0, 1), (0, 1))) + np.diag(decay)
        basis = design @ np.linalg.inv(np.linalg.cholesky(system)).T
        return cls(
            order, processes, chances, np.array(deviations), innovations, basis, weights, total
        )

    def errors(self, block_length: int | None, n_samples: int, rng: np.random.Generator) -> Array:
        """``(n_outputs, n, n_samples)``, in the model's units."""
        n_rows = len(self.order)
        length = block_length or round(BLOCK_FACTOR * np.sqrt(n_rows))
        starts = rng.integers(n_rows, size=(-(-n_rows // length), 1, n_samples))
        blocks = self.innovations[:, (starts + np.arange(length)[:, None]) % n_rows]
        stretches = self._stretches(length, n_samples, rng)
        blocks += (stretches - 1) * blocks.mean(axis=2, keepdims=True)
        errors = blocks.reshape(len(blocks), -1, n_samples)[:, :n_rows]
        drawn = rng.choice(len(self.chances), n_samples, p=self.chances)
        for k in np.unique(drawn).tolist():
            own = drawn == k
            errors[..., own] = self.deviations[k] * self.processes[k].coloured(errors[..., own])
        return errors[:, np.argsort(self.order)] / self.weights[..., None]

    def _stretches(self, length: int, n_samples: int, rng: np.random.Generator) -> Array:
        """Factors for the blocks' means, by which the sum of a block's errors varies as observed.

        They come from the innovations' power at each frequency, weighted as in that sum.
        """
        n_rows, process = len(self.order), self.processes[int(self.chances.argmax())]
        power, absorbed = _spectrum(self.innovations), _spectrum(self.basis)
        kept, cosines = np.clip(1 - absorbed, 0, 1), np.cos(2 * np.pi * np.arange(n_rows) / n_rows)
        of_block = np.abs(fft(np.ones(length), n_rows)) ** 2
        of_model = process.power(cosines)
        weights = of_block * of_model / (kept @ (of_block * of_model))
        present = of_block @ power / of_block.sum() + np.finfo(float).tiny
        observed = weights @ power * kept.mean()
        # The doubt about the level and the process is counted already.
        slow = process._replace(white_share=0).power(cosines)
        by_coefficient = (
            (cosines - process.coefficient) * slow * (1 - process.white_share / of_model)
        )
        scores = [np.ones(n_rows), by_coefficient, *[1 / of_model] * (process.white_share > 0)]
        counted = (np.sqrt(kept) * scores).T
        weights *= np.sqrt(kept)
        rest = weights - counted @ np.linalg.lstsq(counted, weights)[0]
        doubt = 2 * rest @ rest / len(self.innovations)
        ratios = observed * rng.lognormal(0, np.sqrt(doubt), n_samples)
        # The model's share beyond a block grows with the memory's length as well as its strength.
        within = min(of_block @ of_model / (of_block.sum() * of_model[0]), 1)
        return np.sqrt(ratios * (within + (1 - within) * ratios) / present)


def _spectrum(values: Array) -> Array:
    """The periodogram along the second axis: averaged over the first, and summed over a third."""
    n_outputs, n_rows = values.shape[:2]
    squares = np.abs(fft(values.reshape(n_outputs, n_rows, -1), axis=1)) ** 2
    return squares.sum(axis=(0, 2)) / (n_outputs * n_rows)


def _candidates(n_rows: int) -> Iterator[tuple[_Process, float]]:
    """Each with the logarithm of its prior: Jeffreys's for the coefficient, on this grid."""
    # A memory longer than the series cannot be told from the fit's own level.
    for coefficient in np.tanh(np.arange(LEAST_Z, np.log(2 * n_rows) / 2, SPACING)):
        log_prior = np.log(1 - coefficient**2) / 2
        yield _Process(coefficient, 0.0), log_prior
        if SHORTEST_HIDDEN < 1 / (1 - coefficient) < LONGEST_HIDDEN * n_rows:
            for share in WHITE_SHARES:
                yield _Process(coefficient, share), log_prior + np.log(WHITE_ODDS)


def _judge(table: Array, decay: Array, process: _Process) -> tuple[float, float, Array]:
    """The log marginal likelihood, the errors' deviation, and the parameters' estimates.

    ``table`` is ``(n_outputs, n, k + 1)``: the Jacobian, and then the responses.
    """
    cells = process.whitened(table).reshape(-1, table.shape[2])
    design, responses = cells[:, :-1], cells[:, -1]
    priors = DECAY_FACTORS[:, None] * decay
    systems = design.T @ design + priors[..., None] * np.eye(len(decay))
    estimates = np.linalg.solve(systems, (design.T @ responses)[None, :, None])[..., 0]
    squares = np.sum((responses - estimates @ design.T) ** 2, axis=1)
    squares += np.sum(priors * estimates**2, axis=1) + np.finfo(float).tiny
    dof = len(responses) - np.count_nonzero(decay == 0)
    evidence = np.count_nonzero(decay) * np.log(DECAY_FACTORS) - np.linalg.slogdet(systems)[1]
    log_determinant = 2 * len(table) * np.log(process.factor(table.shape[1])[0]).sum()
    evidence -= log_determinant + dof * np.log(squares)
    best = evidence.argmax()
    return np.logaddexp.reduce(evidence / 2), np.sqrt(squares[best] / dof), estimates[best]
