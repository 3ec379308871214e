"""What a model knows about its columns, and how it reads a table by that."""

from __future__ import annotations

from typing import Any

import numpy as np

from cgboost.data import arrays
from cgboost.data.table import Table
from cgboost.runtime.arrays import Array


class Source:
    """A user's table, opened far enough to know its shape."""

    def __init__(self, X: Any) -> None:
        self.array = arrays.as_table_array(X)
        self.n_rows, self.n_columns = self.array.shape


class Schema:
    def __init__(self, n_columns: int) -> None:
        self.n_columns = n_columns
        self.names: list[str] | None = None

    @property
    def n_levels(self) -> Array:
        """For each column: its number of levels, or 0 if it is not categorical."""
        return np.zeros(self.n_columns, np.int64)

    @classmethod
    def learn(
        cls, source: Source, categorical_features: Any, rows: Array | None
    ) -> tuple[Schema, Table]:
        """The schema of these rows (or all) of a training table, and those rows read by it."""
        array = source.array if rows is None else source.array[rows]
        arrays.check_distinct_integers(array)
        return cls(source.n_columns), Table(arrays.as_floats(array))

    def read(self, source: Source, rows: Array | None, owner: str) -> Table:
        """Read a later table. `owner` is the estimator's name, for messages."""
        if source.n_columns != self.n_columns:
            raise ValueError(
                f"X has {source.n_columns} features, but {owner} is expecting "
                f"{self.n_columns} features as input"
            )
        return Table(arrays.as_floats(source.array if rows is None else source.array[rows]))

    def position(self, column: Any, parameter: str) -> int:
        """The position of a column that `parameter` gives by name or by position."""
        if isinstance(column, str) and self.names is not None and column in self.names:
            return self.names.index(column)
        if isinstance(column, int | np.integer) and 0 <= column < self.n_columns:
            return int(column)
        names = "" if self.names is None else " or a column name"
        raise ValueError(
            f"{parameter} has {column!r}, which is not a position from 0 to "
            f"{self.n_columns - 1}{names}"
        )
