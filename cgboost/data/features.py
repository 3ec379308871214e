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
        self.schema, self.are_the_columns = schema, not left_out
        self.inputs = np.delete(np.arange(schema.n_columns), list(left_out))  # each one's column
        self.columns = tuple(schema.columns[i] for i in self.inputs) if left_out else schema.columns
        self.n_levels: Array = schema.n_levels[self.inputs]
        self.count = len(self.columns)

    @property
    def names(self) -> list[str]:
        names = self.schema.shown_names
        return [names[position] for position in self.inputs.tolist()]

    def label(self, feature: int) -> str:
        """How messages name a feature."""
        return self.schema.label(int(self.inputs[feature]))

    def table(self, columns: Table) -> Table:
        return columns if self.are_the_columns else Table(columns.values[:, self.inputs])

    def row(self, values: Array) -> Array:
        return values if self.are_the_columns else values[:, self.inputs]

    def by_column(self, values: Array, axis: int) -> Array:
        """Moves a figure for each feature to its column's place. Other columns get 0."""
        if self.are_the_columns:
            return values
        result = np.zeros((*values.shape[:axis], self.schema.n_columns, *values.shape[axis + 1 :]))
        np.moveaxis(result, axis, 0)[self.inputs] = np.moveaxis(values, axis, 0)
        return result
