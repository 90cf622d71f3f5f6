"""Does a fit leave structure in its residuals?

Where a fit misses the truth, residuals at nearby inputs agree. The statistic sums the
products of each residual's normal score with those of its nearest neighbours, in the ranks
of the inputs, and divides by that sum's deviation under independence. A good fit makes
neighbours disagree a little, so its statistic is at or below a standard normal one.
Dependent errors raise it too, so a fit that it prompts must still win on its merits.

Among many inputs the nearest neighbours are far apart. So a network's check also orders the
scores along each input, and tests the energy in each octave of their cosine transform. A single
wave is far clearer at the inputs' own spacing than in their ranks, so it looks for that too.
It takes both looks along the direction in which the fit changes most as well, where fine detail
often lies, and along the differences of inputs that nearly agree. `interactions` has the looks at
several features at once.

References
----------
Fan, J. and Huang, L.-S. (2001). Goodness-of-fit tests for parametric regression models.
Journal of the American Statistical Association, 96, 640-652.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import chdtrc, chdtri, log_ndtr, ndtr, ndtri
from scipy.stats import rankdata

from .._data.neighbours import MAX_ROWS, Neighbours, normal_scores, of_size_one, steady_scores
from .._data.sample import replicate_sets
from .._solver.batch import Array, spread_rows
from .._uncertainty.mean_fit import MeanFit
from .interactions import Wave, clearest_cells, strongest_plane_wave
from .periodogram import strongest_waves

N_NEIGHBOURS = 3
# With more rows, intervals are narrower and a fainter misfit matters. So the looks along lines,
# which are cheap, take rows up to this many numbers.
MOST_NUMBERS = 500_000
# The structure, as a normal score, that is more than chance.
SUSPECT = 2.0
# A share of misfit is sure as far as it exceeds this many standard errors.
SURE = 2.0
# One that would be sure only if no other had been tried is at most this many errors of estimation.
MOST_UNSURE = 2.0
# Neighbours see only a part of fine structure, and much structure that outlasts steep units is
# fine. So a sure share is raised by this multiple of its square.
UNSEEN_DETAIL = 3.0
# Two inputs that share all but this much of their variance, such as a start and an end date, hide
# their difference from the other looks. Below the second share, the difference is rounding.
THIN, SAME = 0.05, 1e-12
# A look at several features has one cell for so many multiply-adds in a step of all the members, up
# to so many cells.
WORK_PER_CELL, MOST_CELLS = 120, 2e6


class Misfit(NamedTuple):
    score: float  # at or below a standard normal one, under a good fit
    by_feature: Array  # (n_features,) scores of the structure along each
    of_ridge: float  # the score along the direction below
    shares: Array  # (n_outputs,) of the residuals' variance
    sure_shares: Array  # the same, without what chance could give
    ridge: Array  # (n_inputs,) the clearest direction across them. Rows vary by one along it.


class _Look(NamedTuple):
    """One way to look at ``(k, n)`` residuals, of which the first few are scored."""

    scores: Array  # one for each line that it looks along
    shares: Callable[[float], Array]  # (k,) of their variance, less so many standard errors


def leftover_structure(inputs: Array, residuals: Array) -> float:
    """The statistic, for ``(n_features, n)`` inputs and ``(n,)`` weighted residuals."""
    if len(residuals) <= N_NEIGHBOURS + 1:
        return 0.0
    rows, places = _sampled(inputs)
    correlations, error = _neighbour_correlations(places, normal_scores(residuals[None, rows]))
    return float(correlations[0] / error)


def structure_scores(inputs: Array, residuals: Array) -> Array:
    """The clearest structure in ranks, for each of ``(k, n)`` weighted residuals."""
    rows, places = _sampled(inputs)
    scores = normal_scores(residuals[:, rows])
    correlations, error = _neighbour_correlations(places, scores)
    along = _octave_scores(*_octave_energies(places, scores))
    return np.maximum(correlations / error, along.max(axis=1))


def find_misfit(fit: MeanFit) -> Misfit:
    """The clearest structure: among neighbours, along one feature, or across several."""
    (n_outputs, n_rows), n_features = fit.residuals.shape, fit.sample.X.shape[1]
    if n_rows <= N_NEIGHBOURS + 1:
        no_share = np.zeros(n_outputs)
        return Misfit(0.0, np.zeros(n_features), 0.0, no_share, no_share, np.empty(0))
    residuals = fit.standardised_residuals
    rows, places = _sampled(fit.sample.X.T, max(MAX_ROWS, MOST_NUMBERS // (n_features + n_outputs)))
    inputs = fit.scaling.inputs(fit.sample.X[rows])[0]
    main = _main_direction(fit)[None] if n_features > 1 else np.empty((0, len(inputs)))
    directions = np.vstack([main, _thin_directions(inputs, fit.scaling.features)])
    lines = np.vstack([fit.sample.X[rows].T, directions @ inputs])
    # The noise helped to choose the main direction, and the decay leaves a trend along it.
    trend = of_size_one(main @ (inputs - inputs.mean(axis=1, keepdims=True)))
    seen = residuals[:, rows] - residuals[:, rows] @ trend.T @ trend / len(rows)
    # The residuals themselves, which are less steady than their scores, must bear out a sure share.
    both = np.vstack([steady_scores(seen, fit.sample.response_ties[0]), of_size_one(seen)])
    budget = min(len(fit.members.theta) * fit.step_work / WORK_PER_CELL, MOST_CELLS)
    plane = strongest_plane_wave(inputs, fit.scaling.evenest_inputs, both, n_outputs, budget)
    few = places[:MAX_ROWS] * min(1, MAX_ROWS / len(rows))
    looks = _, cells, octaves, waves = (
        _among_neighbours(few, both[:, :MAX_ROWS], n_outputs),
        _within_cells(few, both[:, :MAX_ROWS], n_outputs, budget),
        _in_octaves(
            np.hstack([places, lines[n_features:].T]),
            both,
            n_outputs,
            fit.leverage.mean() * len(rows),
        ),
        _in_waves(lines, plane, both, n_outputs),
    )
    along = np.maximum(waves.scores, np.append(octaves.scores, [0] * bool(plane)))
    by_feature, across = np.maximum(along[:n_features], cells.scores), along[n_features:]
    directions = np.vstack([directions, plane.frequencies]) if plane else directions
    ridge = directions[across.argmax()] if len(across) else np.zeros(len(inputs))

    def shares(n_errors: float) -> Array:
        return np.reshape([look.shares(n_errors) for look in looks], (len(looks), 2, -1))

    of_ranks = shares(SURE)[:, 0].clip(0) * _normal_share(residuals)
    sure = np.minimum(of_ranks, shares(SURE / 2)[:, 1])
    sure = sure.max(axis=0).clip(0)
    return Misfit(
        max(look.scores.max() for look in looks),
        by_feature,
        across.max(initial=0),
        shares(0)[:, 0].max(axis=0),
        np.minimum(
            sure + UNSEEN_DETAIL * sure**2, _share_between_settings(fit.sample.X, residuals)
        ),
        ridge / (np.std(ridge @ inputs) or 1),
    )


def _among_neighbours(places: Array, residuals: Array, n_scored: int) -> _Look:
    correlations, error = _neighbour_correlations(places, residuals)
    return _Look(correlations[:n_scored] / error, lambda n_errors: correlations - n_errors * error)


def _within_cells(places: Array, residuals: Array, n_scored: int, budget: float) -> _Look:
    scores, cells = np.zeros(places.shape[1]), clearest_cells(places, residuals, n_scored, budget)
    if cells is None:
        return _Look(scores, lambda _: np.full(len(residuals), -np.inf))
    scores[cells.features] = _normal_score(cells.chance()[:n_scored].min())
    return _Look(scores, lambda n_errors: cells.shares(ndtr(-n_errors)))


def _in_octaves(places: Array, residuals: Array, n_scored: int, n_params: float) -> _Look:
    energies, sizes = _octave_energies(places, residuals)

    def shares(n_errors: float) -> Array:
        alone = np.max(energies - sizes - n_errors * np.sqrt(2 * sizes), axis=(1, 2))
        if not n_errors:
            return alone / len(places)
        among_all = np.max(energies - chdtri(sizes, ndtr(-n_errors) / energies[0].size), (1, 2))
        # One of many octaves is often high by chance. With many rows, that would dwarf the error of
        # estimation, which is the effective number of parameters in these units.
        unsure = np.minimum(alone, MOST_UNSURE * n_params)
        return np.maximum(among_all, unsure) / len(places)

    return _Look(_octave_scores(energies[:n_scored], sizes, n_scored).max(axis=0), shares)


def _in_waves(lines: Array, plane: Wave | None, residuals: Array, n_scored: int) -> _Look:
    energies, n_looks = strongest_waves(lines, residuals)
    n_looks *= len(lines) * n_scored
    if plane:
        # Its search took more looks than the others, so chance gives it more energy.
        energies = np.column_stack(
            [energies, plane.energies - 2 * np.log(max(plane.n_looks / n_looks, 1))]
        )
    strongest = energies.max(axis=1)

    def shares(n_errors: float) -> Array:
        by_chance = 2 * (np.log(n_looks) - log_ndtr(-n_errors))
        # A wave that is twice what chance gives is no chance one, and counts in full.
        return np.minimum(strongest, 2 * (strongest - by_chance)) / lines.shape[1]

    return _Look(_normal_score(np.exp(-energies[:n_scored].max(axis=0) / 2) * n_looks), shares)


def _main_direction(fit: MeanFit) -> Array:
    """In the model's inputs: the one along which the fit changes most."""
    slopes = fit.typical_slopes().reshape(len(fit.scaling.x_scale), -1)
    return np.linalg.eigh(slopes @ slopes.T)[1][:, -1]


def _thin_directions(inputs: Array, features: list[int]) -> Array:
    """What sets each input apart from its closest match, if that is only a sliver of its range."""
    centred = inputs - inputs.mean(axis=1, keepdims=True)
    sizes = np.maximum(centred.std(axis=1), np.finfo(float).tiny)
    scaled = centred / sizes[:, None]
    earlier = np.greater.outer(features, features)
    correlations = earlier * (scaled @ scaled.T) / inputs.shape[1]
    own, match = np.arange(len(inputs)), np.abs(correlations).argmax(axis=1)
    left = 1 - correlations[own, match] ** 2
    axes = np.eye(len(inputs)) * sizes.max() / sizes.clip(sizes.max() * SAME)
    return (axes - correlations[own, match, None] * axes[match])[(left > SAME) & (left < THIN)]


def _share_between_settings(X: Array, residuals: Array) -> Array:
    """The most that can be misfit, since scatter among rows with the same inputs is noise."""
    sets = replicate_sets(X)
    between = np.array([np.bincount(sets, row) for row in residuals]) ** 2 / np.bincount(sets)
    return between.sum(axis=1) / (np.sum(residuals**2, axis=1) + np.finfo(float).tiny)


def _sampled(inputs: Array, at_most: int = MAX_ROWS) -> tuple[Array, Array]:
    """Some rows in a random order, and their ``(n, n_features)`` ranks."""
    rng = np.random.default_rng(0)
    # Tied rows are stored in the order of y, which must not decide who their neighbours are.
    rows = rng.permutation(spread_rows(inputs.shape[1], at_most))
    places = rankdata(inputs[:, rows].T, axis=0)
    places += 1e-3 * rng.random(places.shape)
    return rows, places


def _neighbour_correlations(places: Array, scores: Array) -> tuple[Array, float]:
    """For each output; and their standard error under independence."""
    neighbours = Neighbours.of(places, N_NEIGHBOURS)
    return neighbours.correlations(scores), neighbours.error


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
