"""Fit a network: its size, its starts and its weight decay."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from .._data.lazy_inputs import MANY_ROWS
from .._data.sample import Sample
from .._data.scaling import Scaling
from .._models.members import Members
from .._models.network import Network
from .._models.parameters import Parameters
from .._solver.batch import Array
from .._solver.problem import Problem
from .._solver.workers import Workers
from .._uncertainty.mean_fit import MeanFit, training_problem
from .assemble import assemble
from .default_network import ample_units, fit_with_retries
from .evidence import independent_inputs
from .grouped_network import refine_with_groups, worst_design_effect
from .linked_network import on_link_scale
from .minimise import converge, distinct_ends, race
from .noise import unlucky_squares
from .record import Fit, Recipe
from .training import Trainer

# Each start holds a few matrices of weights by weights.
MAX_WEIGHTS = 5_000
MAX_MATRIX_ELEMENTS = 8 * MAX_WEIGHTS**2
# Starts race on at most this many rows.
RACE_ROWS = 10_000
# Starts that are averaged. More cost their share of time, and narrow the intervals very little.
N_MEMBERS = 4
# Conformal limits join all the folds, which is an average too, so one start does for each.
N_FOLDS, FOLD_MEMBERS = 5, 1
# The steepness of starting units when the evidence is there to sharpen them.
GENTLE = 0.6
# When it is not: with one input, where a unit should span a part of the range, and with more.
STEEP_ALONE, STEEP_AMONG_MANY = 1.5, 1.0
# Under a slight first decay, units fit the noise along idle features, and the evidence then keeps
# them so. Except in retries, it is multiplied by this for each further feature, up to a limit.
STIFFNESS_PER_FEATURE, MOST_STIFFNESS = 100.0, 1000.0
# The log deviation of the steepness among a start's units.
STEEPNESS_SPREAD = 0.5
# Plain least squares races as many starts as fit these multiply-adds in a step, up to so many.
RACE_WORK, MOST_STARTS = 2e7, 48
# The last tenth of a refit's gain takes nine tenths of its steps, in valleys that barely change a
# prediction. The default `tol` leaves it, as training does.
ROUGHNESS_PER_TOL, MOST_ROUGHNESS = 1e4, 0.1


@dataclass(frozen=True, kw_only=True)
class NetworkRecipe(Recipe):
    hidden: tuple[int, ...] | None  # None: one layer, sized from the data
    logistic: bool
    intercept: bool
    alpha: float | None  # None: chosen from the data
    n_init: int | None

    def fit(self, sample: Sample, workers: Workers) -> Fit:
        distinct = sample.with_copies_as_weights()
        scaling = Scaling.standardising(distinct, centre_y=self.intercept)
        if self.alpha is None:
            scaling = scaling.adapted_to(distinct.X)
        if self.hidden is None and self.alpha == 0:
            members = self._grow(distinct, scaling, workers)
        else:
            network = self._network(scaling, self.hidden or (ample_units(distinct, scaling),))
            if self.alpha is None:
                attempt = partial(self._fit_by_evidence, distinct, workers)
                return fit_with_retries(
                    attempt,
                    scaling,
                    network,
                    self.n_init or N_MEMBERS,
                    may_grow=self.hidden is None,
                )
            members = self._race(network, distinct, scaling, workers)
        # The textbook counts every row. Merging them only made the search cheaper.
        sample = distinct if self.alpha else sample
        refine = partial(converge, tol=self.tolerance(sample), max_iter=self.max_iter)
        return assemble(self, sample, scaling, members, refine, workers)

    def parameters(self, fit: MeanFit) -> Parameters:
        network, scaling = cast(Network, fit.model), fit.scaling
        units = scaling.x_shift, scaling.x_scale, scaling.y_scale
        at_zero = network.user_layers(np.zeros((1, network.n_params)), *units)
        at_zero[-1][0, 0] = scaling.y_shift
        axes = network.flattened(network.user_layers(np.eye(network.n_params), *units)).T
        return Parameters(network.weight_names(), network.flattened(at_zero)[0], axes)

    def flexibility(self, fit: MeanFit) -> float:
        # A fixed decay that settles no weight leaves the textbook model, and its intervals.
        settled_by_decay = fit.model.n_params - fit.effective_params
        return 1.0 if self.alpha is None else float(np.clip(settled_by_decay, 0, 1))

    def roughness(self) -> float:
        return min(ROUGHNESS_PER_TOL * self.tol, MOST_ROUGHNESS) if self.alpha is None else 0.0

    def for_folds(self) -> tuple[int, Recipe]:
        if self.alpha is not None:
            return super().for_folds()
        return N_FOLDS, replace(self, n_init=self.n_init or FOLD_MEMBERS)

    def other_solutions(self, fit: Fit) -> Array:
        network, course = cast(Network, fit.model), fit.problem.thinned(RACE_ROWS)
        count = min(_affordable_starts(course, 2), MOST_STARTS // 2)
        rng = np.random.default_rng(1)
        fresh = _starts(network, course, count, STEEP_ALONE, rng)
        varied = network.with_one_unit_from(
            fit.members.theta[0], _starts(network, course, count, 2 * STEEP_ALONE, rng)
        )
        ends = distinct_ends(course, np.vstack([fresh, varied]), count)
        # Two units that nearly cancel make a bump, which a pinned prediction can hide in.
        steep = _starts(network, course, count, 4 * STEEP_ALONE, rng)
        bumps = network.with_twin_units(fit.members.theta[0], steep)
        rivals = [] if fit.members.rivals is None else [fit.members.rivals]
        return np.vstack([*rivals, ends, bumps])

    def fresh_starts(self, fit: Fit, count: int, rng: np.random.Generator) -> Array | None:
        if self.alpha == 0:
            return None
        # The fit's own steepness is a setting, like its decay, and no memory of single rows.
        network = cast(Network, fit.model)
        slopes = network.layers(fit.members.theta)[0][:, 1:]
        stretches = np.maximum(np.sqrt(np.mean(slopes**2, axis=(0, 2))), 1)
        return _starts(network, fit.problem, count, GENTLE, rng, stretches)

    def _network(self, scaling: Scaling, hidden: tuple[int, ...]) -> Network:
        sizes = (len(scaling.x_scale), *hidden, len(scaling.y_scale))
        network = Network(sizes, self.logistic, self.intercept)
        n_weights = network.n_params
        if n_weights > MAX_WEIGHTS:
            raise ValueError(
                f"This network has {n_weights:,} weights, and the limit is {MAX_WEIGHTS:,}: "
                "fitting and intervals need matrices of weights by weights. Use fewer "
                "units, or fewer features (for example, after PCA)."
            )
        if (self.n_init or 1) * n_weights**2 > MAX_MATRIX_ELEMENTS:
            raise ValueError(
                f"With {n_weights:,} weights the limit on n_init is "
                f"{MAX_MATRIX_ELEMENTS // n_weights**2}, for reasons of memory. Use fewer "
                "starts or a smaller network."
            )
        return network

    def _problem(self, network: Network, sample: Sample, scaling: Scaling) -> Problem:
        penalty = (self.alpha or 0.0) * (network.decay_groups >= 0)[None]
        return training_problem(network, sample, scaling, sample.precision, penalty, lean=True)

    def _fit_by_evidence(
        self, sample: Sample, workers: Workers, scaling: Scaling, network: Network, stretches: Array
    ) -> Fit:
        problem = self._problem(network, sample, scaling)
        problem = problem if network.link is None else on_link_scale(problem)
        effect, unlucky = worst_design_effect(sample, scaling), unlucky_squares(sample, scaling)
        stiffness = _first_stiffness(problem, scaling) if stretches.max() == 1 else 1.0
        trainer = Trainer(
            network, self.max_iter, workers, stretches, effect, unlucky.sum(), stiffness
        )
        starts = _starts(network, problem, self.n_init or N_MEMBERS, GENTLE, self.seed, stretches)
        members = trainer.explore(problem, starts)
        precision = sample.precision
        if network.link is not None:
            weights = 1.0 if problem.weights is None else problem.weights[0]
            precision = (weights / (network.link.scale * members.mean(problem.inputs))) ** 2
        del problem  # with a million rows, a second copy matters
        refine = partial(refine_with_groups, trainer, sample, scaling)
        return assemble(self, sample, scaling, members, refine, workers, provisional=precision)

    def _race(
        self, network: Network, sample: Sample, scaling: Scaling, workers: Workers
    ) -> Members:
        problem = self._problem(network, sample, scaling)
        course = problem.thinned(RACE_ROWS)
        # Plain least squares has many poor minima; decay smooths most of them away.
        count = N_MEMBERS if self.alpha else _affordable_starts(course, N_MEMBERS)
        steepness = STEEP_ALONE if network.sizes[0] == 1 else STEEP_AMONG_MANY
        # The least-squares fit is one thing, so by default no seed may change it.
        rng = np.random.default_rng(self.seed if self.alpha or self.n_init else 0)
        starts = _starts(network, problem, self.n_init or count, steepness, rng)

        def with_one_new_unit(leader: Array) -> Array:
            fresh = _starts(network, problem, count // 2, 2 * steepness, rng)
            return network.with_one_unit_from(leader, fresh)

        thorough = (
            count > N_MEMBERS
            and not self.n_init
            and len(network.sizes) == 3
            and network.sizes[1] > 1
        )
        tol, max_iter = self.tolerance(sample), self.max_iter
        variations = with_one_new_unit if thorough else None
        members = race(course, starts, workers, tol=tol, max_iter=max_iter, variations=variations)
        if course is not problem:
            members = converge(problem, members, tol=tol, max_iter=max_iter)
        theta = np.array([network.in_standard_form(row) for row in members.theta])
        return replace(members, theta=theta)

    def _grow(self, sample: Sample, scaling: Scaling, workers: Workers) -> Members:
        """Add units until two in a row fail to lower the BIC."""
        n = sample.Y.size / worst_design_effect(sample, scaling)
        candidates: list[tuple[float, Members]] = []
        for n_units in range(1, ample_units(sample, scaling) + 1):
            network = self._network(scaling, (n_units,))
            n_params = network.n_params
            if candidates and 2 * n_params > n:
                break
            members = self._race(network, sample, scaling, workers)
            rss = self._problem(network, sample, scaling).sum_of_squares(members.theta)[0]
            # The usual small-sample factor stops growth towards interpolation.
            price = n_params * np.log(n) * n / max(n - n_params - 1, 1)
            candidates.append((n * np.log(rss / n + 1e-20) + price, members))
            if len(candidates) > 2 + np.argmin([score for score, _ in candidates]):
                break
        return min(candidates, key=lambda candidate: candidate[0])[1]


def _first_stiffness(problem: Problem, scaling: Scaling) -> float:
    features = problem.thinned(MANY_ROWS).inputs[0, scaling.evenest_inputs]
    further = max(independent_inputs(features) - 1, 0)
    return min(1 + STIFFNESS_PER_FEATURE * further, MOST_STIFFNESS)


def _affordable_starts(problem: Problem, fewest: int) -> int:
    return int(np.clip(RACE_WORK // problem.step_work, fewest, MOST_STARTS))


def _starts(
    network: Network,
    problem: Problem,
    count: int,
    steepness: float,
    seed: int | np.random.Generator,
    stretches: Array | float = 1.0,
) -> Array:
    rng = np.random.default_rng(seed)
    lengths = rng.lognormal(np.log(steepness), STEEPNESS_SPREAD, (count, network.sizes[1]))
    inputs = problem.thinned(MANY_ROWS).inputs[0]
    return network.starts(inputs, lengths, stretches * np.ones(network.sizes[0]), rng)
