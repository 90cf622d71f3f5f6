"""Choose a network's weight decay, and check its fit, when rows come in groups.

Along the directions that the decay half settles, dependent errors have some multiple of the
variance of independent ones: the design effect. It is near the size of a group if inputs are
constant within groups, and below one if every group spans the same inputs. The evidence counts
the rows over that effect. The effect depends on the fit, so the two are found in turn.

References
----------
Kish, L. (1965). Survey Sampling. Wiley. Section 5.4.
"""

from dataclasses import replace

import numpy as np

from .._data.sample import Sample
from .._data.scaling import Scaling
from .._models.members import Members
from .._solver.problem import Problem
from .._uncertainty.dependence import Dependence
from .._uncertainty.mean_fit import MeanFit, linearise_fit
from .structure import Misfit, find_misfit
from .training import Trainer

MAX_ROUNDS = 3
# The effect has settled when it moves by less than this factor, which barely changes a fit.
SETTLED = 1.5
# Chance beats the greatest of so many figures about one time in twenty.
N_FLIPS = 19


def worst_design_effect(sample: Sample, scaling: Scaling) -> float:
    """That of the inputs if each group had one error. A start from it cannot learn the groups."""
    if sample.groups is None:
        return 1.0
    inputs = scaling.inputs(sample.X)[0].T
    return max(sample.groups.design_effect(inputs - inputs.mean(axis=0), 1.0), 1.0)


def refine_with_groups(
    trainer: Trainer, sample: Sample, scaling: Scaling, problem: Problem, members: Members
) -> Members:
    """`Trainer.refine`, at the design effect that the fit's own residuals show."""
    if sample.groups is None:
        return trainer.refine(problem, members)
    precision = np.ones(1) if problem.weights is None else problem.weights[0] ** 2
    for step in range(MAX_ROUNDS):
        fit = linearise_fit(sample, scaling, members, precision, trainer.workers)
        effect = Dependence.of(fit).decay_effect
        if step and 1 / SETTLED < effect / trainer.design_effect < SETTLED:
            break
        trainer = replace(trainer, design_effect=effect)
        members = trainer.refine(problem, members)
    return members


def misfit_across_groups(fit: MeanFit) -> Misfit:
    """`find_misfit`, less what dependence explains.

    Random signs for the groups keep the structure within each, and destroy any that they share.
    """
    misfit, groups = find_misfit(fit), fit.sample.groups
    if groups is None:
        return misfit
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (N_FLIPS, len(groups)))[:, groups.of_row]
    flipped = [find_misfit(replace(fit, residuals=fit.residuals * row))[:-1] for row in signs]
    by_chance = (np.max(figures, axis=0).clip(0) for figures in zip(*flipped))
    figures = (np.maximum(own - chance, 0) for own, chance in zip(misfit, by_chance))
    return Misfit._make([*figures, misfit.ridge])
