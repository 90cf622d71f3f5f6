"""Results that print as tables and convert to data frames."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike


class Tabular(ABC):
    """A study's result."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The result as columns of equal length, for any data frame's constructor."""

    def to_frame(self) -> Any:
        """The result as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.to_dict())

    def _printed_columns(self) -> Mapping[str, ArrayLike]:
        return self.to_dict()

    def __repr__(self) -> str:
        return format_table(self._printed_columns())


def format_table(columns: Mapping[str, Any]) -> str:
    """Text to the left and numbers to the right, under their headings."""
    formatted = []
    for heading, values in columns.items():
        is_text = isinstance(values[0], str)
        cells = [heading, *(value if is_text else f"{value:.4g}" for value in values)]
        width = max(map(len, cells))
        formatted.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*formatted))
