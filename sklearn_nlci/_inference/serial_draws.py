"""Bootstrap errors that depend on their neighbours, in the order in which the rows were given.

Blocks of residuals alone vary too little: they lose the dependence at each joint, and the fit has
absorbed the slowest part of it. So a first-order autoregression is taken out, its innovations are
drawn in circular blocks, and it is put back. Its coefficient is judged by the marginal likelihood
of the linearised fit, which allows for what was absorbed, and each sample draws its own from the
posterior. A weight decay was chosen as if for independent errors, so it is in doubt there too.

References
----------
Davison, A. C. and Hinkley, D. V. (1997). Bootstrap Methods and Their Application. Cambridge.
Section 8.2.3.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter
from scipy.special import softmax

from .._fitting.record import Fit
from .._solver.batch import Array
from .._uncertainty.dependence import determined_directions

# The default length of a block is this many cube roots of the number of rows.
BLOCK_FACTOR = 1.5
# The coefficients considered. They are closer together where the variance changes faster.
COEFFICIENTS = np.tanh(np.linspace(-1.5, 2.3, 39))
# The multiples of the weight decay considered.
DECAY_FACTORS = np.geomspace(0.03, 100, 8)
# A direction in which the decay has less than this share is free of it.
UNDECAYED = 1e-6


@dataclass(frozen=True)
class SerialDraws:
    order: Array  # (n,) the rows, in the user's order
    chances: Array  # of each coefficient
    deviations: Array  # of the innovations, under each coefficient
    innovations: Array  # (n_outputs, n) of variance one, in the user's order
    basis: Array  # (n_outputs, n, k) a factor of the hat matrix that they are residuals of

    @classmethod
    def of(cls, fit: Fit) -> "SerialDraws":
        order, weights = np.argsort(fit.sample.source_index), fit.uncertainty.error_weights()
        axes, basis = determined_directions(fit)
        decay = 1 - np.sum(basis**2, axis=0)
        decay = np.where(decay > UNDECAYED, decay, 0)
        basis = basis.reshape(*weights.shape, -1) * (weights / np.sqrt(fit.precision))[..., None]
        responses = fit.residuals * weights
        if decay.any():
            responses += basis @ (
                axes.T @ np.linalg.solve(fit.covariance.root[0], fit.members.theta[0])
            )
        table = np.concatenate([basis, responses[..., None]], axis=2)[:, order]
        evidence, deviations, estimates = zip(*(_judge(table, decay, c) for c in COEFFICIENTS))
        chances = softmax(np.array(evidence) + np.log(np.gradient(COEFFICIENTS)))
        best = chances.argmax()
        innovations = _whitened(table, COEFFICIENTS[best]) @ np.r_[-estimates[best], 1]
        innovations -= innovations.mean(axis=1, keepdims=True)
        innovations /= innovations.std() or 1
        design = _whitened(table, COEFFICIENTS[best])[..., :-1]
        system = np.tensordot(design, design, ((0, 1), (0, 1))) + np.diag(decay)
        basis = design @ np.linalg.inv(np.linalg.cholesky(system)).T
        return cls(order, chances, np.array(deviations), innovations, basis)

    def errors(self, block_length: int | None, n_samples: int, rng: np.random.Generator) -> Array:
        """``(n_outputs, n, n_samples)``, weighted as `Uncertainty.error_weights` says."""
        n_rows = len(self.order)
        length = block_length or round(BLOCK_FACTOR * n_rows ** (1 / 3))
        starts = rng.integers(n_rows, size=(-(-n_rows // length), 1, n_samples))
        blocks = self.innovations[:, (starts + np.arange(length)[:, None]) % n_rows]
        # Only the blocks' means are restored, or studentising would undo it.
        blocks += (self._restoring_factor(length) - 1) * blocks.mean(axis=2, keepdims=True)
        errors = blocks.reshape(len(blocks), -1, n_samples)[:, :n_rows]
        drawn = rng.multinomial(1, self.chances, n_samples)
        for coefficient, deviation, own in zip(COEFFICIENTS, self.deviations, drawn.T > 0):
            if own.any():
                errors[:, 0, own] /= np.sqrt(1 - coefficient**2)
                errors[..., own] = lfilter([deviation], [1, -coefficient], errors[..., own], axis=1)
        return errors[:, np.argsort(self.order)]

    def _restoring_factor(self, length: int) -> float:
        """A smooth fit takes more from the sum of a block than from a single innovation."""
        means = uniform_filter1d(self.basis, length, axis=1, mode="wrap")
        taken = np.sum([self.basis**2, length * means**2], axis=(1, 2, 3)) / self.innovations.size
        of_row, of_block = np.maximum(1 - taken, 1 / length)
        return float(np.sqrt(of_row / of_block))


def _whitened(table: Array, coefficient: float) -> Array:
    first = table[:, :1] * np.sqrt(1 - coefficient**2)
    return np.concatenate([first, table[:, 1:] - coefficient * table[:, :-1]], axis=1)


def _judge(table: Array, decay: Array, coefficient: float) -> tuple[float, float, Array]:
    """The log marginal likelihood, the innovations' deviation, and the parameters' estimates.

    ``table`` is ``(n_outputs, n, k + 1)``: the Jacobian, and then the responses.
    """
    cells = _whitened(table, coefficient).reshape(-1, table.shape[2])
    design, responses = cells[:, :-1], cells[:, -1]
    priors = DECAY_FACTORS[:, None] * decay
    systems = design.T @ design + priors[..., None] * np.eye(len(decay))
    estimates = np.linalg.solve(systems, (design.T @ responses)[None, :, None])[..., 0]
    squares = np.sum((responses - estimates @ design.T) ** 2, axis=1)
    squares += np.sum(priors * estimates**2, axis=1) + np.finfo(float).tiny
    dof = len(responses) - np.count_nonzero(decay == 0)
    evidence = np.count_nonzero(decay) * np.log(DECAY_FACTORS) - np.linalg.slogdet(systems)[1]
    evidence += len(table) * np.log(1 - coefficient**2) - dof * np.log(squares)
    best = evidence.argmax()
    return np.logaddexp.reduce(evidence / 2), np.sqrt(squares[best] / dof), estimates[best]
