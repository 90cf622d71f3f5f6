"""Prepare a curve's fit to several levels at once, by fitting each level alone.

Those fits give each level its start, and show how the function must be called. They all begin
from a fit to one level, so that they agree on the roles of parameters that could trade places.
"""

from dataclasses import replace

import numpy as np

from .._data.sample import Sample
from .._models.calls import Anchors, attempt, trials
from .._models.layout import Layout
from .._solver.batch import Array
from .._solver.workers import Workers
from .curve import CurveRecipe
from .record import Fit

ROWS_PER_PARAMETER = 2


class LevelsRecipe(CurveRecipe):
    @trials()
    def fit(self, sample: Sample, workers: Workers) -> Fit:
        return CurveRecipe.fit(self if self.calling else _prepared(self, sample), sample, workers)


def _prepared(recipe: CurveRecipe, sample: Sample) -> CurveRecipe:
    layout, column = recipe.layout, recipe.layout.column or 0
    codes, rest = sample.X[:, column], np.delete(sample.X, column, axis=1)
    alone = replace(layout, by_level=np.zeros_like(layout.by_level), column=None, levels=())
    given = np.array(layout.spelled_out(tuple(recipe.p0)))[layout.places]
    # Starts that differ between levels have settled the roles already.
    if recipe.n_init != 1 and not (given > given.min(axis=0)).any():
        template = _rows(sample, rest, _template(sample, codes, alone))
        given[:] = _fitted(recipe, alone, given[0], template)[0]
    starts, anchors, table = np.empty(len(layout.argument_of)), [], given.copy()
    for code, start in enumerate(given):
        rows, own_anchors = codes == code, None
        if rows.any():
            # What is shared stays put, since one level's rows may be too few to settle it.
            held = np.where(layout.by_level | ~layout.by_level.any(), layout.fixed, start)
            own = replace(alone, fixed=np.where(np.isnan(layout.fixed), held, layout.fixed))
            table[code], own_anchors = _fitted(recipe, own, start, _rows(sample, rest, rows))
        anchors.append(own_anchors)
    starts[layout.places] = np.where(layout.by_level & (recipe.n_init != 1), table, given)
    p0 = starts[layout.free]
    by_row = not any(anchors) and _works_row_by_row(recipe, sample, p0)
    return replace(recipe, p0=p0, level_anchors=None if by_row else tuple(anchors))


def _template(sample: Sample, codes: Array, layout: Layout) -> Array:
    """The rows of the level that shows most of the curve, or all if none has enough of its own."""
    masks = [codes == code for code in np.unique(codes)]
    masks = [rows for rows in masks if rows.sum() >= ROWS_PER_PARAMETER * len(layout.free)]
    return max(masks, key=lambda rows: rows.sum() * sample.Y[rows].var(), default=codes >= 0)


def _rows(sample: Sample, inputs: Array, mask: Array) -> Sample:
    """Some rows without their codes, in the order that the user gave them."""
    given = sample.source_row[sample.source_row >= 0]
    given = given[mask[given]]
    return Sample.from_rows(inputs[given], sample.Y[given, 0], sample.sigma[given], ())


def _fitted(
    recipe: CurveRecipe, layout: Layout, start: Array, sample: Sample
) -> tuple[Array, Anchors | None]:
    """All the function's arguments after a fit, and the anchors that it needed."""
    own = replace(recipe, layout=layout, p0=start[layout.free])
    calling, descent, _ = own.examine_and_minimise(sample)
    return np.array(layout.spelled_out(tuple(descent.params))), calling.anchors


def _works_row_by_row(recipe: CurveRecipe, sample: Sample, params: Array) -> bool:
    no_anchors = (None,) * len(recipe.layout.levels)
    at_once, in_turn = (
        attempt(recipe.layout.arrange(recipe.user_func, anchors), sample.X.T, params)
        for anchors in (None, no_anchors)
    )
    return at_once is not None and in_turn is not None and np.allclose(at_once, in_turn, 1e-10, 0)
