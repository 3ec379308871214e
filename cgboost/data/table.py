"""A table once it has been read: numbers only, with categories as their codes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from cgboost.data.columns.cells import Cells
from cgboost.data.sources.entries import EntryTable
from cgboost.runtime._matrix import Matrix
from cgboost.runtime.arrays import Array, Floats


class Table:
    """`values` is a float32 or float64 array, a canonical float64 CSR matrix, or an `EntryTable`.

    A missing value is NaN. A category is its position among the column's levels, or -1 if the
    model has never seen it. `cells` has, by position, the columns whose own values are needed too.
    """

    def __init__(self, values: Any, cells: Mapping[int, Cells] | None = None) -> None:
        self.values, self.cells = values, cells or {}
        self.matrix = Matrix(values)
        self.n_rows = self.matrix.n_rows
        self._indicated: Table | None = None

    def finite(self, position: int) -> Floats:
        """One column, with NaN in place of its infinities."""
        column = dense(self.values[:, [position]])[:, 0].astype(np.float64)
        return np.where(np.isfinite(column), column, np.nan)

    def take(self, rows: Any) -> Table:
        """`rows` are row numbers, or a slice."""
        if isinstance(rows, slice) and not isinstance(self.values, np.ndarray):
            rows = np.arange(*rows.indices(self.n_rows))
        return Table(self.values[rows], {i: each.take(rows) for i, each in self.cells.items()})

    def arrays(self) -> list[Array]:
        """Those that, with the shape, make up the values."""
        if isinstance(self.values, np.ndarray):
            return [self.values]
        fills = [self.values.fills] if isinstance(self.values, EntryTable) else []
        return [self.values.data, self.values.indices, self.values.indptr, *fills]

    def with_indicators(self, n_levels: Array) -> Table:
        """The table for other people's estimators, which know neither codes nor an `EntryTable`.

        Each categorical column becomes one of 0 and 1 for each level, since codes have no order.
        `n_levels` is that of the schema which read this table, so the result can be kept.
        """
        if not n_levels.any() and not isinstance(self.values, EntryTable):
            return self
        if self._indicated is None:
            parts = [
                column[:, None] == np.arange(count) if count else column[:, None]
                for column, count in zip(dense(self.values).T, n_levels, strict=True)
            ]
            self._indicated = Table(np.hstack(parts, dtype=np.float64))
        return self._indicated


def dense(values: Any) -> Array:
    """A table's values as an array, which is not copied if they are one."""
    return np.asarray(values if isinstance(values, np.ndarray) else values.toarray())
