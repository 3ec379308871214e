"""What the trees see of the user's columns."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from cgboost.data.schema import Schema
from cgboost.data.table import Table
from cgboost.runtime.arrays import Array


class Features:
    """Every column of `schema` except those `left_out`, which have another role."""

    def __init__(self, schema: Schema, left_out: Collection[int] = ()) -> None:
        self.inputs = np.delete(np.arange(schema.n_columns), list(left_out))
        self.are_the_columns = not left_out
        self.schema = Schema(schema.columns[i] for i in self.inputs) if left_out else schema
        self.n_columns = schema.n_columns

    def table(self, columns: Table) -> Table:
        return columns if self.are_the_columns else Table(columns.values[:, self.inputs])

    def row(self, values: Array) -> Array:
        return values if self.are_the_columns else values[:, self.inputs]

    def by_column(self, values: Array, axis: int) -> Array:
        """Moves a figure for each feature to its column's place. Other columns get 0."""
        if self.are_the_columns:
            return values
        result = np.zeros((*values.shape[:axis], self.n_columns, *values.shape[axis + 1 :]))
        np.moveaxis(result, axis, 0)[self.inputs] = np.moveaxis(values, axis, 0)
        return result
