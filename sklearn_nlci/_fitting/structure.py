"""Does a fit leave structure in its residuals?

Where a fit misses the truth, residuals at nearby inputs agree. The statistic sums the
products of each residual's normal score with those of its nearest neighbours, in the ranks
of the inputs, and divides by that sum's deviation under independence. A good fit makes
neighbours disagree a little, so its statistic is at or below a standard normal one.
Dependent errors raise it too, so a fit that it prompts must still win on its merits.

Among many inputs the nearest neighbours are far apart. So a network's check also orders the
scores along each input, and tests the energy in each octave of their cosine transform. A single
wave is far clearer at the inputs' own spacing than in their ranks, so it looks for that too.

References
----------
Cliff, A. D. and Ord, J. K. (1981). Spatial Processes: Models and Applications. Pion.

Fan, J. and Huang, L.-S. (2001). Goodness-of-fit tests for parametric regression models.
Journal of the American Statistical Association, 96, 640-652.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.spatial import KDTree
from scipy.special import chdtrc, log_ndtr, ndtri
from scipy.stats import rankdata

from .._solver.batch import Array, spread_rows
from .._uncertainty.mean_fit import MeanFit
from .periodogram import strongest_waves

N_NEIGHBOURS = 3
# The search for neighbours is quadratic when there are many inputs.
MAX_ROWS = 2000
# The structure, as a normal score, that is more than chance.
SUSPECT = 2.0
# A share of misfit is sure as far as it exceeds this many standard errors.
SURE = 2.0
# Neighbours see only a part of fine structure, and much structure that outlasts steep units is
# fine. So a sure share is raised by this multiple of its square.
UNSEEN_DETAIL = 3.0


class Misfit(NamedTuple):
    score: float  # at or below a standard normal one, under a good fit
    by_feature: Array  # (n_features,) scores of the structure along each
    shares: Array  # (n_outputs,) of the residuals' variance
    sure_shares: Array  # the same, without what chance could give


def leftover_structure(inputs: Array, residuals: Array) -> float:
    """The statistic, for ``(n_features, n)`` inputs and ``(n,)`` weighted residuals."""
    if len(residuals) <= N_NEIGHBOURS + 1:
        return 0.0
    _, places, sampled = _sampled(inputs, residuals[None])
    correlations, error = _neighbour_correlations(places, _normal_scores(sampled))
    return float(correlations[0] / error)


def structure_scores(inputs: Array, residuals: Array) -> Array:
    """The clearest structure in ranks, for each of ``(k, n)`` weighted residuals."""
    _, places, sampled = _sampled(inputs, residuals)
    scores = _normal_scores(sampled)
    correlations, error = _neighbour_correlations(places, scores)
    along = _octave_scores(*_octave_energies(places, scores))
    return np.maximum(correlations / error, along.max(axis=1))


def find_misfit(fit: MeanFit) -> Misfit:
    """The clearest structure, among neighbours or along one feature."""
    n_outputs, n_rows = fit.residuals.shape
    if n_rows <= N_NEIGHBOURS + 1:
        return Misfit(0.0, np.zeros(fit.sample.X.shape[1]), *np.zeros((2, n_outputs)))
    residuals = fit.standardised_residuals
    inputs, places, sampled = _sampled(fit.sample.X.T, residuals)
    # Ranks magnify the small, smooth differences among the residuals of tied responses, such as
    # zeros. So the residuals themselves, which are less steady, must bear out a sure share.
    both = np.vstack([_normal_scores(sampled), _of_size_one(sampled)])
    correlations, error = _neighbour_correlations(places, both)
    energies, sizes = _octave_energies(places, both)
    waves, n_looks = strongest_waves(inputs, both)
    n_looks *= len(inputs) * n_outputs

    def shares(n_errors: float) -> Array:
        excess = np.max(energies - sizes - n_errors * np.sqrt(2 * sizes), axis=(1, 2))
        by_chance = 2 * (np.log(n_looks) - log_ndtr(-n_errors))
        # A wave that is twice what chance gives is no chance one, and counts in full.
        strongest = waves.max(axis=1)
        excess = np.maximum(excess, np.minimum(strongest, 2 * (strongest - by_chance)))
        return np.maximum(correlations - n_errors * error, excess / len(places)).reshape(2, -1)

    sure = np.minimum(shares(SURE)[0] * _normal_share(residuals), shares(SURE / 2)[1]).clip(0)
    by_feature = _octave_scores(energies[:n_outputs], sizes, n_outputs).max(axis=0)
    of_waves = _normal_score(np.exp(-waves[:n_outputs].max(axis=0) / 2) * n_looks)
    by_feature = np.maximum(by_feature, of_waves)
    return Misfit(
        max(correlations[:n_outputs].max() / error, by_feature.max()),
        by_feature,
        shares(0)[0],
        np.minimum(
            sure + UNSEEN_DETAIL * sure**2, _share_between_settings(fit.sample.X, residuals)
        ),
    )


def _share_between_settings(X: Array, residuals: Array) -> Array:
    """The most that can be misfit, since scatter among rows with the same inputs is noise."""
    first = np.flatnonzero(np.r_[True, (X[1:] != X[:-1]).any(axis=1)])
    between = np.add.reduceat(residuals, first, axis=1) ** 2 / np.diff(first, append=len(X))
    return between.sum(axis=1) / (np.sum(residuals**2, axis=1) + np.finfo(float).tiny)


def _sampled(inputs: Array, residuals: Array) -> tuple[Array, Array, Array]:
    """Some rows' inputs, their ``(n, n_features)`` ranks, and their residuals."""
    rng = np.random.default_rng(0)
    # Tied rows are stored in the order of y, which must not decide who their neighbours are.
    rows = rng.permutation(spread_rows(inputs.shape[1], MAX_ROWS))
    places = rankdata(inputs[:, rows].T, axis=0)
    places += 1e-3 * rng.random(places.shape)
    return inputs[:, rows], places, residuals[:, rows]


def _normal_scores(residuals: Array) -> Array:
    return _of_size_one(ndtri(rankdata(residuals, axis=1) / (residuals.shape[1] + 1)))


def _of_size_one(rows: Array) -> Array:
    size = np.sqrt(np.mean(rows**2, axis=1, keepdims=True))
    return rows / np.where(size > 0, size, 1)


def _neighbour_correlations(places: Array, scores: Array) -> tuple[Array, float]:
    """For each output; and their standard error under independence."""
    neighbours = KDTree(places).query(places, N_NEIGHBOURS + 1)[1][:, 1:]
    # Two rows that choose each other give the same product twice.
    n_mutual = np.count_nonzero(neighbours[neighbours] == np.arange(len(places))[:, None, None])
    correlations = np.mean(scores[..., None] * scores[:, neighbours], axis=(1, 2))
    return correlations, np.sqrt(neighbours.size + n_mutual) / neighbours.size


def _octave_energies(places: Array, scores: Array) -> tuple[Array, Array]:
    """``(n_outputs, n_features, n_octaves)`` sums of squares, and how many terms each has."""
    waves = dct(scores[:, np.argsort(places.T, axis=1)], norm="ortho")
    edges = np.r_[0, 2 ** np.arange(1, int(np.log2(len(places))))] + 1
    return np.add.reduceat(waves[..., : edges[-1]] ** 2, edges[:-1], axis=2), np.diff(edges)


def _octave_scores(energies: Array, sizes: Array, n_looks: int = 1) -> Array:
    """Each feature's clearest octave as a normal score, allowing for how many were tried."""
    return _normal_score(chdtrc(sizes, energies).min(axis=2) * energies[0].size * n_looks)


def _normal_score(chances: Array) -> Array:
    return -ndtri(np.clip(chances, np.finfo(float).tiny, 0.5))


def _normal_share(residuals: Array) -> Array:
    """How much of the variance normal scores account for. Outliers hold the rest."""
    n_rows = residuals.shape[1]
    scores = ndtri(np.arange(1, n_rows + 1) / (n_rows + 1))
    squares = np.sum(residuals**2, axis=1) + np.finfo(float).tiny
    return (np.sort(residuals) @ scores) ** 2 / (scores @ scores * squares)
