"""A quantity's fitted value, and the parts of its variance."""

from dataclasses import dataclass, fields, replace

import numpy as np

from .._models.quantity import Quantity
from .._solver.batch import Array


@dataclass(frozen=True)
class Estimate:
    """Arrays end in the quantity's shape, and are in the model's units."""

    quantity: Quantity
    values: Array  # one for each member
    unit_variance: Array  # g' inv(A) g, for each member; inf if not estimable
    scale: Array  # what multiplies it: s^2, or what stands for s^2 at this cell
    disagreements: Array  # each member's distance from the average, as far as it is error
    drift_variance: Array  # doubt that grows away from the data
    noise: Array  # a new observation's deviation, or zero
    dof: Array  # of the reference t distribution
    predictive: bool

    @property
    def centre(self) -> Array:
        return self.values.mean(axis=0)

    @property
    def parameter_variance(self) -> Array:
        """The part that linearisation puts down to the parameters."""
        return self.scale * self.unit_variance.mean(axis=0)

    @property
    def deviation(self) -> Array:
        total = self.total_variance(self.parameter_variance[..., None], self.noise[..., None] ** 2)
        return np.sqrt(total[..., 0])

    def total_variance(self, of_parameters: Array, of_noise: Array | float) -> Array:
        """Join a method's own figures for two of the parts, ``(*shape, k)``, to the rest."""
        of_model = np.mean(self.disagreements**2, axis=0) + self.drift_variance
        return of_parameters + (of_model[..., None] + of_noise)

    def select(self, columns: Array | slice) -> Estimate:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {k: v[..., columns] for k, v in parts.items() if isinstance(v, np.ndarray)}
        return replace(self, quantity=self.quantity.select(columns), **arrays)  # type: ignore[arg-type]
