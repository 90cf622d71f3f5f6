"""Pickle an estimator as its public name, its attributes and the schema of its fit."""

from inspect import Parameter, signature
from typing import Any, Self

from ..saving import blank
from . import format1, schema, series

FORMAT = 2
# Each takes a state to the next format.
MIGRATIONS = {1: format1.migrate}


class PubliclyNamed:
    """A mixin for public classes, whose pickles then name no private module."""

    _public_module = "sklearn_nlci"

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not type(self).__module__.startswith("sklearn_nlci."):
            return super().__reduce_ex__(protocol)  # a user's subclass
        return blank, (f"{self._public_module}:{type(self).__name__}",), self.__getstate__()


class Saved(PubliclyNamed):
    """A mixin for estimators."""

    def __copy__(self) -> Self:
        # The fit is frozen, so copies share it and need not rebuild it from its schema.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_format": FORMAT}
        if "_fit" in state:
            state["_fit"] = schema.save_fit(state["_fit"])
        if "_series" in state:
            state["_series"] = series.save_series(state["_series"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format")
        if version > FORMAT:
            raise ValueError(
                f"This estimator was saved in format {version}, by a newer sklearn-nlci; this "
                f"version reads formats up to {FORMAT}. Upgrade sklearn-nlci to load it."
            )
        for older in range(version, FORMAT):
            state = MIGRATIONS[older](state)
        # Parameters and attributes that are newer than the file get their defaults.
        arguments = signature(type(self)).parameters.values()
        vars(self).update(
            {a.name: a.default for a in arguments if a.default is not Parameter.empty}
        )
        if "_series" in state:
            state["_series"] = series.load_series(state["_series"])
        saved_fit = state.pop("_fit", None)
        vars(self).update(state)
        if saved_fit is not None:
            self._adopt(schema.load_fit(saved_fit))
            vars(self).update(state)

    def _adopt(self, fit: Any) -> None:
        """Keep a fit, and set the attributes that describe it."""
        raise NotImplementedError
