"""Signal that stayed in a network's residuals, where it passes for noise.

It is error in the mean response that the weights' covariance knows nothing of. Each output's share
of it is the greatest of three figures:

- the misfit that the fit's own check was sure of;
- what is too faint for any check, in a fit that is mostly noise;
- how much more the residuals of neighbouring rows agree than the posterior expects. A fit takes
  up what neighbours share, so under the posterior their residuals have the covariance ``-s^2 H``,
  for the hat matrix ``H``. In a flexible fit, no agreement at all is already a sign of misfit.

A jump in the truth leaves its errors in one place, where the fit is steep. So residuals that are
clearly larger there add a part that follows the slope.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data.neighbours import MAX_ROWS, Neighbours, normal_scores, of_size_one
from .._models.members import Members
from .._noise.law import Laws
from .._noise.powers import PowerOfMean
from .._solver.batch import Array, dither, spread_rows
from .mean_fit import MeanFit

# The evidence can shrink a faint signal to nothing, and its doubt with it. So a fit to mostly
# noise is never surer than one of this many parameters for each feature, which would show two
# cycles along it. But no fit worth comparing with spends more than this share of the rows.
FEWEST_PARAMS, MOST_SPENT = 5.5, 1 / 3
COUNTED_ROWS = 1000
# Rows are near if they are so along this many directions, those in which the fit changes most.
N_NEIGHBOURS, N_DIRECTIONS = 6, 6
# Neighbours are some way apart, and share about half of a fine misfit's variance.
SEEN_BY_NEIGHBOURS = 0.5
# The evidence balances misfit against the error of estimation, whose share is the mean leverage.
# So the agreement is expected to be about this share of that, and is shrunk as by such a prior.
USUAL_AGREEMENT = 0.35
# A row's squared slope counts as at most this many times the mean, or one edge would hold it all.
STEEPEST = 5.0
# The excess at steep rows counts as far as it exceeds this many standard errors, and in full at
# twice that. Noise can grow there too, so it is held to so many times the error of estimation.
SURE, MOST_AT_JUMPS = 2.0, 1.5


class _Steepness(NamedTuple):
    """One output's squared slope, over its mean in the training rows."""

    members: Members
    output: int
    axes: Array  # (n_inputs, k) the main directions, each as long as the root mean square slope

    @classmethod
    def of(cls, fit: MeanFit, output: int, slopes: Array) -> _Steepness:
        """From the output's ``(n_inputs, n)`` slopes at some training rows."""
        squares, directions = np.linalg.eigh(slopes @ slopes.T / slopes.shape[1])
        axes = directions * np.sqrt(np.maximum(squares, np.finfo(float).tiny))
        return cls(fit.members, output, axes[:, -N_DIRECTIONS:])

    def at(self, inputs: Array) -> Array:
        lengths = np.hypot.reduce(self.axes, axis=0, initial=0.0)
        slopes = self.members.slopes(inputs, self.axes / lengths)[:, self.output]
        return np.minimum(np.sum(slopes**2, axis=0) / (lengths @ lengths), STEEPEST)


@dataclass(frozen=True)
class HiddenSignal:
    everywhere: Array  # (n_outputs,) shares of the noise's variance
    at_jumps: list[tuple[float, _Steepness]]  # and further shares, for each unit of steepness

    @classmethod
    def in_fit(
        cls, fit: MeanFit, variance: Array, misfit: Array, flexibility: float, laws: Laws
    ) -> HiddenSignal:
        """``variance`` is that of each output's noise, and ``misfit`` is a share of it."""
        shares = np.maximum(misfit, _too_faint(fit, flexibility**2 * np.minimum(variance, 1)))
        # Rows of one group would agree for that reason alone.
        groups, at_jumps = fit.sample.groups, []
        rows = spread_rows(len(groups) if groups else fit.sample.n_rows, MAX_ROWS)
        rows = groups.one_row_each()[rows] if groups else rows
        if len(rows) <= N_NEIGHBOURS + 1:
            return cls(shares, [])
        response, slopes = fit.response(fit.sample.X[rows]), fit.typical_slopes()
        scales = np.sqrt(fit.precision[:, rows] / fit.unexplained_share[:, rows])
        errors, spent = of_size_one(fit.residuals[:, rows] * scales), fit.leverage.mean(axis=1)
        # One member's hat matrix is much like another's.
        gradient = response.gradient(fit.members.theta[0]).reshape(-1, *scales.shape)
        # Tied rows are stored in the order of y, which must not decide who their neighbours are.
        places = response.inputs[0].T + 1e-6 * dither(response.inputs[0].T.shape)
        for k, own in enumerate(errors):
            steepness = _Steepness.of(fit, k, slopes[:, k])
            axes = steepness.axes / np.abs(steepness.axes).max()
            hat_factor = fit.covariance.root[0].T @ gradient[:, k] * scales[k]
            seen = _among_neighbours(places @ axes, own, hat_factor, spent[k])
            shares[k] = max(shares[k], flexibility**2 * seen)
            # Noise that grows with the mean usually grows with its slope too.
            if not any(isinstance(law, PowerOfMean) for law in laws[k]):
                excess = _excess_where_steep(steepness.at(response.inputs), own**2)
                if excess := flexibility**2 * min(excess, MOST_AT_JUMPS * spent[k], 1):
                    at_jumps.append((excess, steepness))
        return cls(shares, at_jumps)

    def shares(self, inputs: Array) -> Array:
        """``(n_outputs, n)``, at ``(1, n_inputs, n)`` inputs."""
        shares = np.repeat(self.everywhere[:, None], inputs.shape[2], axis=1)
        for excess, steepness in self.at_jumps:
            shares[steepness.output] += excess * np.nan_to_num(steepness.at(inputs))
        return shares


def _too_faint(fit: MeanFit, noise_share: Array) -> Array:
    X = fit.sample.X
    # A feature with few values has room for no more effects than that.
    n_values = np.array([len(np.unique(x)) for x in X[spread_rows(len(X), COUNTED_ROWS)].T])
    fewest = min(np.minimum(n_values, FEWEST_PARAMS).sum(), MOST_SPENT * len(X))
    lacking = np.maximum(fewest - fit.leverage.sum(axis=1), 0)
    # The decay smooths most where the noise is greatest, and there the signal often varies
    # most too. So uneven weights count as up to one more parameter.
    weights = fit.precision / fit.sample.precision
    unevenness = 1 - 1 / (weights.mean(axis=1) * np.mean(1 / weights, axis=1))
    return (lacking * noise_share + np.maximum(unevenness, 0)) / len(X)


def _among_neighbours(places: Array, errors: Array, hat_factor: Array, spent: float) -> float:
    """The share that their agreement shows. It is negative where they agree less than expected."""
    neighbours = Neighbours.of(places, N_NEIGHBOURS)
    # Outliers sway the errors themselves, and ranks magnify small differences among ties.
    seen = neighbours.correlations(np.vstack([errors, normal_scores(errors[None])])).min()
    expected = -neighbours.correlations(hat_factor).sum()
    prior = (USUAL_AGREEMENT * spent) ** 2
    return float((seen - expected) * prior / (prior + neighbours.error**2) / SEEN_BY_NEIGHBOURS)


def _excess_where_steep(steepness: Array, squares: Array) -> float:
    """The slope of the squared errors on the steepness, less what chance could give."""
    centred = steepness - steepness.mean()
    weights = centred / (centred @ centred + np.finfo(float).eps)
    slope, left = weights @ squares, squares - squares.mean()
    # A few steep rows can make the sandwich's error small by luck, so the plain one is its floor.
    error = max(
        np.linalg.norm(weights * (left - slope * centred)), left.std() * np.linalg.norm(weights)
    )
    return float(max(min(slope, 2 * (slope - SURE * error)), 0))
