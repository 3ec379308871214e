"""A table once it has been read: numbers only, with categories as their codes."""

from __future__ import annotations

from typing import Any

from cgboost.runtime._matrix import Matrix
from cgboost.runtime.arrays import Array


class Table:
    """`values` is a float32 or float64 array, or a canonical float64 CSR matrix.

    A missing value is NaN. A category is its position among the column's levels, or -1 if the
    model has never seen it.
    """

    def __init__(self, values: Any) -> None:
        self.values = values
        self.matrix = Matrix(values)
        self.n_rows = self.matrix.n_rows

    def take(self, rows: Array) -> Table:
        return Table(self.values[rows])
