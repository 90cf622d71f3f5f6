"""One estimator's settings applied to many curves: in batches where that works, else one by one."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.curves import Curves, of_like_length
from .._data.sample import Sample
from .._fitting.curve import CurveRecipe
from .._fitting.many.minimum import Minimum, Plan, with_usable_start, working_start
from .._fitting.record import Fit
from .._solver.batch import Array, blocks, spread_rows
from .._solver.threads import numerical_work
from .._solver.workers import SERIAL
from .curve import CurveRegressor

# A few slow curves set the time, so a task pools all whose lengths are within this ratio.
POOLED_RATIO = 8
# Curves that are handled one by one share a task, up to this number.
FEW_CURVES = 8
# Something that fails on this many curves, from all over the data, is itself at fault.
N_TRIED = 30


@dataclass(frozen=True)
class Campaign:
    template: CurveRegressor  # unfitted, but it knows the features
    recipe: CurveRecipe
    plan: Plan | None  # None: the curves cannot share calls

    def regressor(self, fit: Fit) -> CurveRegressor:
        estimator = copy(self.template)
        estimator._adopt(fit)
        return estimator

    @numerical_work()
    def adopted(self, curves: Curves, curve: int, found: Minimum) -> CurveRegressor:
        assert self.plan is not None
        return self.regressor(self.plan.fit_at(curves.sample(curve), found.select(curve)))

    def fit_each(self, curves: Curves) -> list[CurveRegressor | str]:
        """Each curve's own fit, or why it has none."""
        outcomes: list[CurveRegressor | str] = []
        for curve in range(len(curves)):
            try:
                recipe = with_usable_start(self.recipe, sample := curves.sample(curve))
                outcomes.append(self.regressor(recipe.fit(sample, SERIAL)))
            except (ValueError, ArithmeticError) as error:
                outcomes.append(str(error))
        return outcomes


class Tasks[Item](Sequence[Item]):
    """Parts of the curves. Each task is made when it is needed, so few copies exist at once."""

    def __init__(self, parts: list[Array], make: Callable[[Array], Item]) -> None:
        self.parts, self.make = parts, make

    @classmethod
    def in_batches(
        cls, curves: Curves, index: Array, most_rows: int, make: Callable[[Array], Item]
    ) -> Tasks[Item]:
        parts = of_like_length(curves.n_rows[index], POOLED_RATIO, most_rows)
        return cls([index[part] for part in parts], make)

    @classmethod
    def one_by_one(cls, index: Array, make: Callable[[Array], Item]) -> Tasks[Item]:
        return cls([index[part] for part in blocks(len(index), FEW_CURVES)], make)

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, position: Any) -> Any:
        return self.make(self.parts[position])

    def __iter__(self) -> Iterator[Item]:
        return map(self.make, self.parts)


@numerical_work()
def plan_for(recipe: CurveRecipe, curves: Curves, usable: Array) -> Plan | None:
    """Try the function on the curves that show most of it: in distinct rows, and in range.

    A curve at whose rows it fails is passed over. Any other refusal holds for all the curves.
    """

    def working(curve: int) -> tuple[int, Sample]:
        sample = curves.sample(curve)
        working_start(with_usable_start(recipe, sample), sample)
        return curve, sample

    with np.errstate(invalid="ignore", over="ignore"):
        spans = curves.spans()[usable]
    n_varying = np.count_nonzero(spans, axis=1)
    varied = np.flatnonzero(n_varying == n_varying.max())
    # The others, from all over the data, stand in if the function fails at the extremes.
    extremes = [curves.n_rows[usable[varied]].argmax(), *spans[varied].argmax(axis=0)]
    tried = varied[np.union1d(extremes, spread_rows(len(varied), N_TRIED))]
    tried = np.union1d(tried, spread_rows(len(usable), N_TRIED // 3))
    runs = zip(curves.first[usable[tried]], curves.n_rows[usable[tried]])
    n_distinct = [len(set(map(tuple, curves.X[k : k + n].tolist()))) for k, n in runs]
    richness = spans[tried, 0], n_distinct
    candidates, n_varying = usable[tried], n_varying[tried]
    orders = [np.lexsort((*keys, n_varying))[::-1] for keys in (richness, richness[::-1])]
    samples = dict(first_success(working, candidates[order]) for order in orders)
    plans = [Plan.of(recipe, sample) for sample in samples.values()]
    return None if any(plan is None for plan in plans) else plans[-1]


def first_success[Item](attempt: Callable[[int], Item], curves: Array) -> Item:
    """The result on the first of the curves for which it works, or else the first error."""
    errors = []
    for curve in curves.tolist():
        try:
            return attempt(curve)
        except ValueError as error:
            errors.append(error)
    raise errors[0]
