"""What a model knows about its columns, and how it reads a table by that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cgboost.data.column import Column
from cgboost.data.messages import column_label, listed
from cgboost.data.source import Source
from cgboost.data.table import Table
from cgboost.runtime.arrays import Array
from cgboost.runtime.peers import ALONE, Peers

__all__ = ["Schema", "Source"]


class Schema:
    """Everything here follows from `columns`."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self.columns = tuple(columns)
        self.n_columns = len(self.columns)
        self._keys = [column.name for column in self.columns if column.name is not None]
        self.names = None if _are_positions(self._keys) else self._keys
        # For each column: its number of levels, or 0 if it is not categorical.
        self.n_levels: Array = np.array([column.n_levels for column in self.columns], np.int64)
        self.is_numeric = all(map(_is_numeric, self.columns))

    @classmethod
    def learn(
        cls, source: Source, categorical_features: Any, rows: Array | None, peers: Peers = ALONE
    ) -> tuple[Schema, Table]:
        """The schema of these rows (or all) of a training table, and those rows read by it."""
        names = source.names
        numeric = cls([Column()] * source.n_columns if names is None else map(Column, names))
        categorical = numeric._listed_positions(categorical_features)
        if peers.all(source.numbers is not None) and not categorical:
            source.check_distinct_integers(rows)
            table = Table(source.floats(rows))
            return (cls(_sparse_columns(table.values)) if source.is_sparse else numeric), table
        if source.is_sparse:
            raise ValueError(
                "categorical_features cannot be used with a sparse matrix; pass an array or a frame"
            )
        columns, values = [], _empty_table(source, rows, source.n_columns)
        for position, blank in enumerate(numeric.columns):
            cells, label = source.cells(position, rows), source.label(position)
            columns.append(Column.learn(blank.name, cells, position in categorical, label, peers))
            values[:, position] = columns[-1].encode(cells, label)
        return cls(columns), Table(values)

    def read(self, source: Source, rows: Array | None, owner: str) -> Table:
        """Read a later table. `owner` is the estimator's name, for messages."""
        places = self.match(source, owner)
        if source.numbers is not None and self.is_numeric:
            return Table(source.floats(rows))
        if source.is_sparse:
            others = [self.label(i) for i, c in enumerate(self.columns) if not _is_numeric(c)]
            raise ValueError(f"X is sparse, but {others[0]} was not fitted as numbers")
        values = _empty_table(source, rows, self.n_columns)
        for position, (column, place) in enumerate(zip(self.columns, places, strict=True)):
            values[:, position] = column.encode(source.cells(place, rows), self.label(position))
        return Table(values)

    def match(self, source: Source, owner: str) -> Sequence[int]:
        """Where each of the model's columns is in `source`."""
        if source.names is not None and self._keys:
            places = {name: place for place, name in enumerate(source.names)}
            missing = [name for name in self._keys if name not in places]
            if not missing:
                return [places[name] for name in self._keys]
            is_unnamed = self.names is None or _are_positions(source.names)
            if len(missing) < self.n_columns or not is_unnamed:
                known = set(self._keys)
                extra = [name for name in source.names if name not in known]
                raise ValueError(
                    f"X is missing columns that {owner} was fitted on: {listed(missing)}"
                    + (f". It has others that were not seen: {listed(extra)}" if extra else "")
                )
        if source.n_columns != self.n_columns:
            raise ValueError(
                f"X has {source.n_columns} features, but {owner} is expecting "
                f"{self.n_columns} features as input"
                + (f": {listed(self.names)}" if self.names else "")
            )
        return range(self.n_columns)

    def label(self, position: int) -> str:
        """How messages name a column."""
        return column_label(self.columns[position].name, position)

    def position(self, column: Any, parameter: str) -> int:
        """The position of a column that `parameter` gives by name or by position."""
        if isinstance(column, str) and column in self._keys:
            return self._keys.index(column)
        is_integer = isinstance(column, int | np.integer) and not isinstance(column, bool)
        if is_integer and 0 <= column < self.n_columns:
            return int(column)
        names = "" if self.names is None else " or a column name"
        raise ValueError(
            f"{parameter} has {column!r}, which is not a position from 0 to "
            f"{self.n_columns - 1}{names}"
        )

    def _listed_positions(self, features: Any) -> set[int]:
        """`categorical_features` is "auto", names and positions, or a boolean for each column."""
        features = [] if isinstance(features, str) else list(features)
        if not features or not all(isinstance(entry, bool | np.bool_) for entry in features):
            return {self.position(entry, "categorical_features") for entry in features}
        if len(features) != self.n_columns:
            raise ValueError(
                f"categorical_features has {len(features)} booleans, but X has {self.n_columns} "
                "columns"
            )
        return set(np.flatnonzero(features).tolist())


def _sparse_columns(matrix: Any) -> list[Column]:
    whole, with_gaps = Column(layout="sparse"), Column(layout="sparse with NaN")
    gaps = set(np.unique(matrix.indices[np.isnan(matrix.data)]).tolist())
    return [with_gaps if position in gaps else whole for position in range(matrix.shape[1])]


def _are_positions(names: list[str]) -> bool:
    """pandas numbers the columns of a frame that has no names."""
    return all(name == str(position) for position, name in enumerate(names))


def _is_numeric(column: Column) -> bool:
    return column.kind in ("number", "empty") and not column.levels


def _empty_table(source: Source, rows: Array | None, n_columns: int) -> Array:
    return np.empty((source.n_rows if rows is None else len(rows), n_columns), order="F")
