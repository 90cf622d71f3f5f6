"""Get something to draw on, and draw beyond its edges."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._solver.batch import Array

# In heights of the picture: still out of sight after zooming out, and safe for any renderer.
OUT_OF_SIGHT = 1000


def axes_or_new(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Displays need matplotlib: pip install matplotlib") from error
    return plt.subplots(layout="constrained")[1]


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
