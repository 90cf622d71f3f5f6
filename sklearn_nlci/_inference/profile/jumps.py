"""Find out whether a fit has ended on a jump of its curve.

``0 ** hill`` has one at ``hill = 0``, which lets a flat curve fit its zero dose apart. Refits from
there fall over the edge, so a walk that they stop has found no limit.
"""

import numpy as np

from ..._fitting.record import Fit
from ..._models.calls import trials
from ..._models.curve import Curve
from ..._solver.batch import Array
from .pinned import Point, at_wall

# Next to zero in any units, and yet its reciprocal is far from overflow.
TINY = 1e-150
# The fit is on the edge if its curve is within this share of the jump from the edge's.
ON_EDGE = 0.01


def was_stopped(distance: Array, ends: Point) -> Array:
    """Which walks ended neither at the threshold nor in the open."""
    return np.isnan(distance) | (at_wall(ends) & np.isfinite(distance))


def on_a_jump(fit: Fit) -> bool:
    if not isinstance(curve := fit.model, Curve):
        return False
    params = curve.parameters.user_values(fit.members.theta)[0]
    return jumps_at(curve, params, curve.probe, fit.rounding)


@trials()
@np.errstate(all="ignore")
def jumps_at(curve: Curve, params: Array, inputs: Array, rounding: float) -> bool:
    """Whether some parameter is as good as zero, where the curve differs with its sign."""
    each, edge = np.eye(len(params), dtype=bool), np.copysign(TINY, params)
    own, near, far = (
        curve.call(points, inputs[None])
        for points in (params[None], np.where(each, edge, params), np.where(each, -edge, params))
    )
    jump, gap = np.abs(far - near).max(axis=1), np.abs(own - near).max(axis=1)
    return bool((np.isfinite(jump) & (gap + rounding < ON_EDGE * jump)).any())
