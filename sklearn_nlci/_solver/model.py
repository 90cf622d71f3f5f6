"""What the solver, and so every interval method, needs from a model."""

from abc import ABC, abstractmethod

import numpy as np

from .batch import Array, Order, apply, gram


class Evaluation(ABC):
    """A model part-way through its work at ``(batch, p)`` parameters.

    The solver may change the linear parameters in place before it asks for values.
    """

    @abstractmethod
    def values(self) -> Array:
        """Shape ``(batch, n_outputs, n)``."""

    @abstractmethod
    def jacobian(self) -> Array:
        """Shape ``(batch, p, n_outputs, n)``. The caller may overwrite it."""

    def scaled_jacobian(self) -> tuple[Array, Array | None]:
        """The Jacobian and, if that spares a pass over it, ``(batch, p)`` factors that it lacks."""
        return self.jacobian(), None

    def moments(
        self, errors: Array, weights: Array | None, order: Order, with_gram: bool
    ) -> tuple[Array, Array | None]:
        """``J'e`` and ``J'J``. The ``(batch, n_cells)`` errors are already weighted."""
        jacobian, scale = self.scaled_jacobian()
        if weights is not None:
            jacobian *= weights[:, None]
        jacobian = jacobian.reshape(*jacobian.shape[:2], -1)
        gradient = apply(jacobian, errors, order)
        system = gram(jacobian, order) if with_gram else None
        if scale is not None:
            gradient *= scale
            if system is not None:
                system *= scale[:, None] * scale[..., None]
        return gradient, system

    def basis(self) -> Array:
        """What the linear parameters multiply, ``(batch, n_linear, n)``."""
        raise NotImplementedError


class Model(ABC):
    """A regression function of a batch of parameter vectors."""

    #: Whether all parameters have a like scale, so that one damping suits them all.
    standardised = False
    #: Relative error of the Jacobian's columns, which decides its rank.
    derivative_error = 1e-15
    #: The least and the greatest value of each parameter, ``(2, p)``, if any is finite.
    bounds: Array | None = None

    @property
    @abstractmethod
    def n_params(self) -> int: ...

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def multiplicative(self) -> bool:
        """Whether its values are positive, and its effects in proportion to them."""
        return False

    @property
    def n_linear(self) -> int:
        """How many of the last parameters the solver should solve for exactly."""
        return 0

    @abstractmethod
    def evaluate(self, theta: Array, inputs: Array) -> Evaluation:
        """Start work on inputs of shape ``(batch or 1, n_features, n)``."""

    def natural_sizes(self, theta: Array) -> Array | None:
        """A long step for each parameter, if the model knows its scales."""
        return None

    def confined(self, theta: Array) -> Array:
        """The nearest parameters within the bounds."""
        return theta if self.bounds is None else np.clip(theta, *self.bounds)

    def of_problems(self, index: Array | slice, order: Order = "C") -> Model:
        """The model for some problems of a batch, if it holds anything that is their own."""
        return self

    def for_refits(self) -> Model:
        """The same model, with derivatives that may trade digits for speed."""
        return self
