"""Get something to draw on, and draw beyond its edges."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._solver.batch import Array

# In heights of the picture: still out of sight after zooming out, and safe for any renderer.
OUT_OF_SIGHT = 1000
# More points than this overlap, so they get smaller and fainter.
DENSE = 200


def axes_or_new(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Displays need matplotlib: pip install matplotlib") from error
    return plt.subplots(layout="constrained")[1]


def set_xscale(ax: Any, scale: str, values: Array, smallest: float) -> None:
    """A logarithmic axis keeps a place for zero, below the ``smallest`` other value."""
    if scale == "log" and np.nanmin(values) <= 0:
        # Ticks stand at powers of ten, and one inside the linear part would crowd that of zero.
        threshold = 10 ** np.floor(np.log10(smallest))
        ax.set_xscale("symlog", linthresh=threshold, linscale=0.4, subs=range(2, 10))
    else:
        ax.set_xscale(scale)


def point_style(n_points: int) -> dict[str, Any]:
    thinning = min(1, DENSE / max(n_points, 1)) ** 0.4
    size, alpha = max(14 * thinning, 3), max(thinning, 0.1)
    return {"s": size, "alpha": alpha, "linewidth": 0, "rasterized": n_points > 10 * DENSE}


@contextmanager
def open_ends(ax: Any, limits: Array, others: Array) -> Iterator[Array]:
    """Limits to draw, with the infinite ones out of sight. Only finite heights set the view."""
    heights = np.r_[limits.ravel(), others, ax.dataLim.intervaly]
    heights = heights[np.isfinite(heights)]
    if not (np.isinf(limits).any() and len(heights)):
        yield limits
        return
    low, high = heights.min(), heights.max()
    beyond = OUT_OF_SIGHT * ((high - low) or abs(high) or 1)
    yield np.nan_to_num(limits, nan=np.nan, neginf=low - beyond, posinf=high + beyond)
    ax.dataLim.intervaly = low, high
    ax.autoscale_view()
