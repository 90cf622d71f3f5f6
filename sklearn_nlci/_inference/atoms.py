"""The chance that a new observation lies exactly on a bound.

All rows share one shape of errors, which smears the zeros of a count, or of a mostly zero amount,
over small values on both sides of zero. So their chance has a model of its own, as in a hurdle
model. A response whose mean is ``m`` from a bound leaves it with a chance of
``c (1 - exp(-(m / s)^b))``, which holds Poisson counts, compound Poisson amounts and inflated
zeros. Markov's inequality limits it on both sides, and for a 0/1 response leaves only ``m``. The
chance is averaged over the doubt about ``m``, and fitted by likelihood to held-out predictions.

References
----------
Cragg, J. G. (1971). Econometrica, 39, 829-844.
Duan, N. (1983). Journal of the American Statistical Association, 78, 605-610.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri, softmax, stdtr, stdtrit

from .._fitting.record import Fit
from .._noise.support import ROWS_ON_A_BOUND
from .._solver.batch import BLOCK, Array, blocks
from .._uncertainty.estimate import Estimate

# The normal scores over which the doubt is averaged. None is zero, as the doubt may be infinite.
NODES = np.linspace(-3.75, 3.75, 16)
WEIGHTS = softmax(-(NODES**2) / 2)
# Of c, log s and b, with s in units of the mean distance from the bound.
RANGES = ((0.0, 1.0), (-12.0, 12.0), (0.05, 2.0))
# So many rows settle a chance to about 0.01.
MOST_ROWS = 2000
# No one row may count for more in the likelihood than a chance of this size.
LEAST_CHANCE = 1e-6
# Counts are rounded afterwards, so one that leaves a bound must go more than half a unit.
ROUNDS_TO_ONE = 0.51
# Silverman's rule for a kernel over ranks, which are uniform from zero to one.
BANDWIDTH = 0.3
# Knots are closer than that kernel is wide. Fewer rows off a bound than this do not show a spread.
N_KNOTS, FEWEST_OTHERS = 21, 10
# The deviations over which the chances of Laplace's law fall by a factor of e.
LAPLACE_TAIL = 0.5**0.5
# A chance of exactly zero or one has no t score.
EPSILON = np.finfo(float).eps


@dataclass(frozen=True)
class Atom:
    """One output's bound on which observations lie. Distances are in the model's units."""

    output: int
    inward: int  # 1 from a lower bound, and -1 from an upper one
    bound: float
    least: float  # the least distance of an observation that is not on it
    most: float
    typical: float
    others: Array  # (3, k) the rows off it: held-out means, which rise; responses; noise levels
    law: tuple[float, ...] = ()

    def room(self, mean: Array) -> Array:
        return np.maximum(self.inward * (mean - self.bound), 0)

    def chance_of_leaving(self, mean: Array, error: Array) -> Array:
        """For estimated means with these standard errors."""
        ceiling, log_scale, power = self.law
        room = np.maximum(self.room(mean)[:, None] + error[:, None] * NODES, 0)
        chance = -ceiling * np.expm1(-((room / self.typical / np.exp(log_scale)) ** power))
        chance = np.clip(chance, room / self.most, room / self.least)
        return np.clip(np.minimum(chance, 1) @ WEIGHTS, EPSILON, 1 - EPSILON)

    def outcomes(self, mean: Array, error: Array) -> tuple[Array, Array]:
        """``(n, 1 + k)`` values and their chances: the bound, and then `_alike`."""
        distances, weights = self._alike(mean)
        leaving = self.chance_of_leaving(mean, error)[:, None]
        values = self.bound + self.inward * np.insert(distances, 0, 0, axis=1)
        return values, np.hstack([1 - leaving, leaving * weights])

    def farthest(self, mean: Array, error: Array, noise: Array, shares: Array) -> Array:
        """Distances that at most ``(n, k)`` shares of the responses off the bound can pass.

        Cantelli's inequality holds for any shape. Far out it would make an exponential of the
        response explode, so past the greatest distance seen, chances fall off exponentially.
        """
        knots, middles, variances, noises, greatest = self._moments
        # Beyond the means that were seen, the other rows say ever less.
        unseen = np.abs(mean - np.clip(mean, *knots[[0, -1]]))
        noisier = np.maximum(noise**2 / np.interp(mean, knots, noises), 1)
        variance = noisier * np.interp(mean, knots, variances) + error**2 + unseen**2
        middle = np.interp(mean, knots, middles) + unseen
        top = np.interp(mean, knots, (greatest - middles) / np.sqrt(variances + EPSILON))
        top = np.maximum(top, ndtri(self.others.shape[1] / (self.others.shape[1] + 1)))
        # No symmetric log-concave law has a longer tail than Laplace's. A skewed response can.
        centred = self.inward * (self.others[1] - self.others[1].mean())
        skewness = np.mean(centred**3) / (np.mean(centred**2) ** 1.5 + EPSILON)
        tail = LAPLACE_TAIL + max(skewness, 0)
        beyond = tail * np.maximum(-np.log(shares * self.others.shape[1]), 0)
        odds: Array = np.maximum(1 / shares - 1, 0)
        farthest: Array = top[:, None] + beyond
        n_deviations = np.minimum(np.sqrt(odds), farthest)
        return middle[:, None] + np.sqrt(variance[:, None]) * n_deviations

    @cached_property
    def _moments(self) -> tuple[Array, ...]:
        """Knots; at each, a new distance's mean and variance, the noise's, and the greatest."""
        knots = np.quantile(self.others[0], np.linspace(0, 1, N_KNOTS))
        distances, weights = self._alike(knots)
        middles, overlap = np.sum(weights * distances, axis=1), np.sum(weights**2, axis=1)
        variances = np.sum(weights * (distances - middles[:, None]) ** 2, axis=1)
        variances *= (1 + overlap) / (1 - overlap)
        return knots, middles, variances, weights @ self.others[2] ** 2, distances.max(axis=1)

    def _alike(self, mean: Array) -> tuple[Array, Array]:
        """``(n, k)`` distances of the `others`, and weights that favour those of like mean.

        They are moved along their trend to each mean, as in Duan's (1983) smearing estimate.
        """
        means, responses, _ = self.others
        centred, ranks = means - means.mean(), np.linspace(0, 1, len(means))
        slope = np.clip(centred @ responses / (centred @ centred + EPSILON), 0, 1)
        gaps = (np.interp(mean, means, ranks)[:, None] - ranks) / (BANDWIDTH * len(means) ** -0.2)
        distances = self.room(responses + slope * (mean[:, None] - means))
        return distances, softmax(-(gaps**2) / 2, axis=1)


def hurdle_outcomes(fit: Fit, estimate: Estimate) -> Iterator[tuple[int, slice, Array, Array]]:
    """For each output with one atom, and each block of rows: `Atom.outcomes`, in user units."""
    atoms = fit.remembered(_find_atoms) if estimate.predictive else []
    errors, outputs = _doubt_about_mean(estimate), [atom.output for atom in atoms]
    for atom in atoms:
        if outputs.count(k := atom.output) == 1 and atom.others.size:
            for rows in blocks(errors.shape[1], BLOCK // atom.others.size):
                values, chances = atom.outcomes(estimate.centre[k, rows], errors[k, rows])
                yield k, rows, fit.scaling.y_shift[k] + fit.scaling.y_scale[k] * values, chances


def with_atoms(fit: Fit, estimate: Estimate, scores: Array, values: Array) -> Array:
    """Move the quantiles at these t scores onto the bounds, or off them, as their chances say.

    Those that belong on a bound become infinite, and `Fit.confined` puts them exactly there.
    """
    atoms = fit.remembered(_find_atoms)
    if not atoms:
        return values
    errors = _doubt_about_mean(estimate)
    moved, on_bounds = values.copy(), []
    for atom in atoms:
        k, inward = atom.output, atom.inward
        centre = estimate.centre[k]
        step = ROUNDS_TO_ONE / fit.scaling.y_scale[k] if fit.whole_numbers[k] else 2 * fit.rounding
        nearest = (inward * centre - atom.room(centre) + step)[:, None]
        chance, inwards = atom.chance_of_leaving(centre, errors[k]), inward * moved[k]
        # The rows on the bound widen the shape, which can then reach far past all the others.
        if len(atom.others[0]) >= FEWEST_OTHERS:
            shares = stdtr(estimate.dof[k, :, None], -inward * scores[k]) / chance[:, None]
            most = inward * atom.bound + atom.farthest(centre, errors[k], estimate.noise[k], shares)
            inwards = np.fmin(inwards, most)
        moved[k] = inward * np.maximum(inwards, nearest)
        on_bounds.append(inward * scores[k] <= -stdtrit(estimate.dof[k], chance)[:, None])
    for atom, on_bound in zip(atoms, on_bounds):
        moved[atom.output][on_bound] = -atom.inward * np.inf
    return np.where(np.isnan(values), np.nan, moved)


def _doubt_about_mean(estimate: Estimate) -> Array:
    return replace(estimate, noise=np.zeros_like(estimate.noise)).deviation


def _find_atoms(fit: Fit) -> list[Atom]:
    support, Y = fit.noise.support, fit.sample.Y
    bounds, found = support.ends, support.rows_on_ends(Y) >= ROWS_ON_A_BOUND
    found[:, support.binary] = [[True], [False]]  # what leaves one bound is on the other
    if not found.any():
        return []
    used = np.random.default_rng(0).permutation(len(Y))[:MOST_ROWS]
    targets, edges = fit.scaling.targets(Y)[0], fit.scaling.targets(bounds)[0]
    held_out = (targets - fit.uncertainty.held_out_residuals())[:, used]
    estimate = fit.estimate_response(fit.sample.X[used], fit.sample.sigma[used])
    errors = _doubt_about_mean(estimate)
    atoms = []
    for side, k in np.argwhere(found).tolist():
        left, distances = Y[:, k] != bounds[side, k], np.abs(targets[k] - edges[k, side])
        sizes = distances[left].min(), distances.max(), distances.mean()
        others = np.array([held_out[k], targets[k, used], estimate.noise[k]])[:, left[used]]
        atom = Atom(k, 1 - 2 * side, edges[k, side], *sizes, others[:, others[0].argsort()])
        atoms.append(_fitted(atom, held_out[k], errors[k], left[used]))
    return atoms


def _fitted(atom: Atom, means: Array, errors: Array, left: Array) -> Atom:
    def cost(law: Array) -> float:
        chance = replace(atom, law=tuple(law)).chance_of_leaving(means, errors)
        return -float(np.mean(np.log(np.where(left, chance, 1 - chance) + LEAST_CHANCE)))

    # From a poor start, one step can reach the plateau on which Markov's limits settle everything.
    share = (left.sum() + 0.5) / (len(left) + 1)
    start = 1, -np.log(-np.log1p(-share)), 1
    return replace(atom, law=tuple(minimize(cost, start, bounds=RANGES).x))
