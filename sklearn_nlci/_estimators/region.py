"""The result of `joint_region`."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc, fdtri

from .._inference.regions import Plane
from .._solver.batch import Array
from .._solver.threads import numerical_work
from .._solver.workers import Workers
from . import validation as check


class JointRegion:
    """A confidence region for two parameters at once. `RegionDisplay` draws it.

    Make one with an estimator's ``joint_region`` method.

    Attributes
    ----------
    names : tuple of str
        The two parameters.
    estimate : ndarray of shape (2,)
        Their fitted values.
    method : {"profile", "delta"}
        The likelihood contour, or Wald's ellipse.
    confidence_level : float
        The coverage wanted.
    """

    def __init__(
        self, plane: Plane, names: tuple[str, ...], method: str, level: float, workers: Workers
    ) -> None:
        self._plane, self._workers = plane, workers
        self.names, self.estimate = names, plane.centre.copy()
        self.method, self.confidence_level = method, level

    def __repr__(self) -> str:
        return (
            f"JointRegion(names={self.names}, method={self.method!r}, "
            f"confidence_level={self.confidence_level})"
        )

    @numerical_work()
    def pvalue(self, points: ArrayLike) -> Array:
        """Of the hypothesis that the two parameters have these values, of shape ``(..., 2)``."""
        values = np.asarray(points, dtype=float)
        if values.shape[-1:] != (2,) or not values.size or not np.isfinite(values).all():
            raise ValueError(
                f"points must hold finite values of {' and '.join(self.names)} along its last "
                f"axis, of length 2; got shape {values.shape}."
            )
        statistic = self._plane.statistic(values.reshape(-1, 2), self.method)
        return fdtrc(2, self._plane.dof, statistic / 2).reshape(values.shape[:-1])[()]

    def contains(self, points: ArrayLike) -> Array:
        """Whether each pair of values, of shape ``(..., 2)``, is inside the region."""
        return self.pvalue(points) >= 1 - self.confidence_level

    @numerical_work()
    def grid(self, resolution: int = 61) -> Array:
        """Pairs of values that span the region, of shape ``(resolution, resolution, 2)``.

        The grid is slanted along the region, and cuts off one that has no end.
        """
        threshold = 2 * fdtri(2, self._plane.dof, self.confidence_level)
        size = check.check_count("resolution", resolution, 2)
        return self._plane.grid(threshold, self.method, size, self._workers)
