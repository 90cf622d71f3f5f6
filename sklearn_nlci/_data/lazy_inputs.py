"""A long table's inputs, scaled a block at a time, since a whole copy would double its memory."""

from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Any, cast

from .._solver.batch import Array
from .scaling import Scaling

# Up to this many rows a copy is small, and quicker. They also settle any average over the rows.
MANY_ROWS = 2**17


@dataclass(frozen=True)
class LazyInputs:
    """Stands for `Scaling.inputs`, as far as the solver uses that array."""

    scaling: Scaling
    X: Array
    rows: Array | None = None  # those of X that it holds, if not all
    dtype: type = float

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1, len(self.scaling.x_scale), len(self.X if self.rows is None else self.rows)

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: tuple[EllipsisType, Array | slice]) -> Array:
        _, rows = index
        table = self.X[rows if self.rows is None else self.rows[rows]]
        return self.scaling.inputs(table).astype(self.dtype, copy=False)

    def take(self, rows: Array, axis: int) -> LazyInputs | Array:
        if len(rows) <= MANY_ROWS:
            return self[..., rows]
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def astype(self, dtype: type) -> LazyInputs:
        return replace(self, dtype=dtype)


def lean_inputs(scaling: Scaling, X: Array) -> Array:
    """`Scaling.inputs`, for a caller that reads them only by blocks of rows."""
    return scaling.inputs(X) if len(X) <= MANY_ROWS else cast(Any, LazyInputs(scaling, X))
