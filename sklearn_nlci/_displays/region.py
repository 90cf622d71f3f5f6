"""Joint confidence regions for two parameters."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from .._solver.batch import Array
from .._workflows.wrappers import unwrap
from .axes import axes_or_new

STYLES = {"profile": ("likelihood", "C0", "solid"), "delta": ("linearisation", "C1", "dashed")}


class RegionDisplay:
    """The likelihood contour for two parameters, beside the ellipse that linearisation gives.

    Make one with `from_estimator`.

    Parameters
    ----------
    names : tuple of str
        The two parameters.
    estimate : ndarray of shape (2,)
        Their fitted values.
    surfaces : dict of tuple of ndarray
        For ``"profile"`` and ``"delta"``: a ``(k, k, 2)`` grid of values, and their p-values.
    confidence_level : float, default=0.95
        The level of the contours.

    Attributes
    ----------
    ax_ : matplotlib Axes
        Where it was last drawn.
    figure_ : matplotlib Figure
        The figure of those axes.
    """

    def __init__(
        self,
        names: tuple[str, ...],
        estimate: Array,
        surfaces: dict[str, tuple[Array, Array]],
        confidence_level: float = 0.95,
    ) -> None:
        self.names = names
        self.estimate = estimate
        self.surfaces = surfaces
        self.confidence_level = confidence_level

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        parameters: Sequence[int | str] = (0, 1),
        *,
        confidence_level: float = 0.95,
        grid_resolution: int = 61,
        ax: Any = None,
    ) -> Self:
        """Compute both regions, and draw them.

        Parameters
        ----------
        estimator : estimator
            A fitted curve, or a network with ``alpha=0``; bare or wrapped.
        parameters : pair of int or str, default=(0, 1)
            The positions or names of the two parameters.
        confidence_level : float, default=0.95
            The coverage wanted.
        grid_resolution : int, default=61
            How many values are computed along each side.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : RegionDisplay
            The numbers, and the figure.
        """
        core, surfaces = unwrap(estimator).core, {}
        for method in STYLES:
            region = core.joint_region(parameters, method, confidence_level=confidence_level)
            grid = region.grid(grid_resolution)
            surfaces[method] = grid, region.pvalue(grid)
        return cls(region.names, region.estimate, surfaces, confidence_level).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the stored numbers.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : RegionDisplay
            This display.
        """
        ax, level = axes_or_new(ax), ndtri((1 + self.confidence_level) / 2)
        seen = [self.estimate[None]]
        for method, (grid, pvalues) in self.surfaces.items():
            seen.append(grid[pvalues >= 1 - self.confidence_level])
            name, colour, dashes = STYLES[method]
            # Normal scores rise nearly in straight lines, so a coarse grid gives a true contour.
            scores = -ndtri(np.maximum(pvalues, 1e-12) / 2)
            ax.contour(*grid.T, scores.T, [level], colors=colour, linestyles=dashes)
            label = f"{100 * self.confidence_level:g}% {name}"
            ax.plot([], [], color=colour, linestyle=dashes, label=label)
        ax.plot(*self.estimate, "+", color="black", label="estimate")
        # The slanted grids reach far beyond the regions.
        low, high = np.quantile(np.vstack(seen), [0, 1], axis=0)
        x_view, y_view = np.transpose([low - (high - low) / 8, high + (high - low) / 8])
        ax.set(xlabel=self.names[0], ylabel=self.names[1], xlim=x_view, ylim=y_view)
        ax.legend(fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self
