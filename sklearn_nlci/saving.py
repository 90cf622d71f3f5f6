"""The one function that a saved estimator names, so that every private module can move."""

from pkgutil import resolve_name
from typing import Any


def blank(public_name: str) -> Any:
    """An object of the class ``"module:Class"``, for `pickle` to fill in."""
    return object.__new__(resolve_name(public_name))
