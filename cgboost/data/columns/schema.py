"""What a model knows about its columns, and how it reads a table by that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from cgboost.data.columns import gaps, learning
from cgboost.data.columns.column import Column
from cgboost.data.columns.learning import Listing
from cgboost.data.columns.plain import PlainColumns
from cgboost.data.columns.spelling import Spellings, warn_of_twins
from cgboost.data.messages import column_label, listed, warn
from cgboost.data.sources.entries import TableWriter
from cgboost.data.sources.source import Source
from cgboost.data.table import Table
from cgboost.runtime.arrays import Array
from cgboost.runtime.peers import ALONE, Peers

__all__ = ["Declared", "Schema", "Source"]


class Declared(NamedTuple):
    """The parameters that say how columns are to be read."""

    categorical_features: Any = "auto"
    text_features: Any = "auto"
    group_column: Any = None
    time_column: Any = None
    word_columns: Any = ()  # those whose words the model can read, or "auto" for any


class Schema:
    """Everything here follows from `columns`."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self.columns = tuple(columns)
        self.n_columns = len(self.columns)
        # A sparse table may have millions of columns that are all alike.
        runs = [(column, len(list(same))) for column, same in groupby(self.columns)]
        self._keys = [c.name for c, length in runs if c.name is not None for _ in range(length)]
        self.names = None if _are_positions(self._keys) else self._keys
        # For each column: its number of levels, or 0 if the trees read it as a number.
        self.n_levels: Array = np.repeat(
            np.array([column.n_levels for column, _ in runs], np.int64), [n for _, n in runs]
        )
        self.is_numeric = all(_is_numeric(column) for column, _ in runs)

    @classmethod
    def learn(
        cls, source: Source, declared: Declared, rows: Array | None, peers: Peers = ALONE
    ) -> tuple[Schema, Table]:
        """The schema of these rows (or all) of a training table, and those rows read by it."""
        columns, values = cls._blank(source)._learn(source, declared, rows, peers)
        schema = cls(_with_gaps(columns, values, peers))
        time = declared.time_column
        time = None if time in (None, "auto") else schema.position(time, "time_column")
        for position in sorted({*gaps.row_numbers(values, columns, peers)} - {time}):
            warn(
                f"{schema.label(position)} seems only to number the rows. If their order follows "
                "the target, the model learns that, and new rows will not share it. Drop the "
                "column or, if it stands for time, name it as time_column."
            )
        return schema, Table(values)

    @classmethod
    def _blank(cls, source: Source) -> Schema:
        if source.names is None:
            return cls([Column(is_sparse=source.is_sparse)] * source.n_columns)
        warn_of_twins(source.names, "X has column names", "Drop or rename one of each.")
        return cls(Column(str(key), is_numbered=_is_integer(key)) for key in source.keys)

    def _learn(
        self, source: Source, declared: Declared, rows: Array | None, peers: Peers
    ) -> tuple[Sequence[Column], Any]:
        categorical = self.listed_positions(declared.categorical_features, "categorical_features")
        texts = self.listed_positions(
            [] if declared.text_features is None else declared.text_features, "text_features"
        )
        worded = self.listed_positions(declared.word_columns, "derived_features")
        groups = declared.group_column
        groups = None if groups is None else self.position(groups, "group_column")
        if peers.all(source.numbers is not None) and not (categorical or texts or worded):
            if groups is not None:
                columns = list(self.columns)
                columns[groups] = replace(columns[groups], is_ignored=True, has_gaps=True)
                return columns, source.floats(rows)
            source.check_distinct_integers(rows)
            return self.columns, source.floats(rows)
        if source.is_sparse:
            raise ValueError(
                "categorical_features cannot be used with a sparse matrix; pass an array or a frame"
            )
        columns, table = [], _writer(source, range(self.n_columns), rows, peers)
        for position, blank in enumerate(self.columns):
            is_listed = position in categorical or position in texts
            if position == groups:
                kind = peers.gather(source.cells(position, rows).kind)[0]
                column = replace(blank, kind=kind, is_ignored=True, has_gaps=True)
                table.write(position, np.array(np.nan))
            elif table.is_sparse and not is_listed and (entries := source.entries(position, rows)):
                column = replace(blank, kind="empty") if entries.is_empty(table.n_rows) else blank
                table.write(position, entries)
            else:
                cells, label = source.cells(position, rows), source.label(position)
                has_words = None if isinstance(declared.word_columns, str) else position in worded
                listing = Listing(
                    position in categorical, position in texts, not table.is_sparse and has_words
                )
                column, cells = learning.learn(blank, cells, listing, label, peers)
                table.write(position, column.encode(cells, label))
            if position in texts | worded and column.kind != "text":
                name = "text_features" if position in texts else "derived_features"
                raise ValueError(f"{name} has {source.label(position)}, which does not hold text")
            columns.append(column)
        return columns, table.values()

    def extend(
        self,
        source: Source,
        categorical_features: Any,
        rows: Array | None,
        owner: str,
        peers: Peers = ALONE,
    ) -> tuple[Schema, Table]:
        """As `learn`, for a warm start. Every value that has a code keeps it."""
        columns, places = list(self.columns), self.match(source, owner)
        categorical = self.listed_positions(categorical_features, "categorical_features")
        for position, column in enumerate(() if source.is_sparse else self.columns):
            # A model that matches text exactly may have split on a column that it calls empty.
            is_new = column.kind == "empty" and not (column.is_exact or column.is_ignored)
            if not (is_new or column.is_coded):
                continue
            cells, label = source.cells(places[position], rows), self.label(position)
            columns[position] = (
                learning.learn(column, cells, Listing(position in categorical), label, peers)[0]
                if is_new
                else learning.extend(column, cells, label, peers)
            )
        table = Schema(columns).read(source, rows, owner, peers)
        return Schema(_with_gaps(columns, table.values, peers)), table

    def read(self, source: Source, rows: Array | None, owner: str, peers: Peers = ALONE) -> Table:
        """Read a later table. `owner` is the estimator's name, for messages."""
        table = self.read_quietly(source, rows, owner, peers)
        if self.names and table.n_rows and _are_positions(source.names or []):
            warn(
                f"X has no column names, but {owner} was fitted with them, so its columns are "
                f"taken in this order: {listed(self.names)}. Pass a table with names to have "
                "them matched."
            )
        empty = [i for i in gaps.empty_columns(table.values) if not self.columns[i].has_gaps]
        if empty:
            names = [i if self.names is None else self.names[i] for i in empty]
            warn(
                f"X has no values in columns that had no gaps in fit: {listed(names)}. The model "
                "has not learned what a gap there means; check how they were loaded or joined."
            )
        return table

    def read_quietly(
        self, source: Source, rows: Array | None, owner: str, peers: Peers = ALONE
    ) -> Table:
        """As `read`, without the warnings about the table as a whole."""
        places = self.match(source, owner)
        if source.numbers is not None and self.is_numeric:
            return Table(source.floats(rows))
        if source.is_sparse:
            others = [self.label(i) for i, c in enumerate(self.columns) if not _is_numeric(c)]
            raise ValueError(f"X is sparse, but {others[0]} was not fitted as numbers")
        table = _writer(source, places, rows, peers)
        written: set[int] = set()
        if source.frame is not None and rows is None:
            written = self._plain.write(source.frame, places, table)
        for position in [i for i in range(self.n_columns) if i not in written]:
            column, place = self.columns[position], places[position]
            if column.is_ignored:
                table.write(position, np.array(np.nan))
            elif (
                table.is_sparse and _is_numeric(column) and (entries := source.entries(place, rows))
            ):
                table.write(position, entries)
            else:
                cells = source.cells(place, rows)
                table.write(position, column.encode(cells, self.label(position)))
        return Table(table.values())

    def with_cells(
        self, table: Table, source: Source, rows: Array | None, positions: list[int], owner: str
    ) -> Table:
        """`table`, which was read from `source`, with the own values of some of its columns."""
        if not positions:
            return table
        places = self.match(source, owner)
        cells = {
            i: self.columns[i].own_values(source.cells(places[i], rows), self.label(i))
            for i in positions
        }
        return Table(table.values, cells)

    def match(self, source: Source, owner: str) -> Sequence[int]:
        """Where each of the model's columns is in `source`."""
        if source.names is not None and self._keys and source.names != self._keys:
            places = {name: place for place, name in enumerate(source.names)}
            if any(name not in places for name in self._keys):
                ignored = {str(c.name): 0 for c in self.columns if c.is_ignored}  # may be left out
                places = ignored | self._respelled(source.names) | places
            missing = [name for name in self._keys if name not in places]
            if not missing:
                return [places[name] for name in self._keys]
            is_unnamed = self.names is None or _are_positions(source.names)
            if len(missing) < self.n_columns or not is_unnamed:
                taken = {places.get(name) for name in self._keys}
                extra = [name for place, name in enumerate(source.names) if place not in taken]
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

    def _respelled(self, names: list[str]) -> dict[str, int]:
        """The places of the model's names that exactly one of `names` stands for."""
        found: dict[str | None, list[int]] = {}
        for place, name in enumerate(names):
            found.setdefault(self._spellings.find(name), []).append(place)
        return {key: each[0] for key, each in found.items() if key is not None and len(each) == 1}

    @cached_property
    def _plain(self) -> PlainColumns:
        return PlainColumns(self.columns)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._keys)

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return {name: position for position, name in enumerate(self._keys)}

    @property
    def shown_names(self) -> list[str]:
        """The columns' names, or "x0", "x1" and so on."""
        return list(self.names or (f"x{position}" for position in range(self.n_columns)))

    def label(self, position: int) -> str:
        """How messages name a column."""
        return column_label(self.columns[position].name, position)

    def position(self, column: Any, parameter: str) -> int:
        """The position of a column that `parameter` gives by name or by position."""
        if isinstance(column, str):
            name = column if column in self._positions else self._spellings.find(column)
            if name is not None:
                return self._positions[name]
        elif _is_integer(column):
            is_position, labelled = 0 <= column < self.n_columns, self._positions.get(str(column))
            if labelled is not None and labelled != column and self.columns[labelled].is_numbered:
                if is_position:
                    raise ValueError(
                        f"{parameter} has {column}, which is ambiguous: it is the label of one "
                        f"column and the position of another. Give the label as text: "
                        f"'{column}' for the first, or {self._keys[column]!r} for the second"
                    )
                return labelled
            if is_position:
                return int(column)
        names = "" if self.names is None else " or a column name"
        raise ValueError(
            f"{parameter} has {column!r}, which is not a position from 0 to "
            f"{self.n_columns - 1}{names}"
        )

    def listed_positions(self, features: Any, parameter: str) -> set[int]:
        """`features` is "auto", names and positions, or a boolean for each column."""
        features = [] if isinstance(features, str) else list(features)
        if not features or not all(isinstance(entry, bool | np.bool_) for entry in features):
            return {self.position(entry, parameter) for entry in features}
        if len(features) != self.n_columns:
            raise ValueError(
                f"{parameter} has {len(features)} booleans, but X has {self.n_columns} columns"
            )
        return set(np.flatnonzero(features).tolist())


def _are_positions(names: list[str]) -> bool:
    """pandas numbers the columns of a frame that has no names."""
    return all(name == str(position) for position, name in enumerate(names))


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _with_gaps(columns: Sequence[Column], values: Any, peers: Peers) -> list[Column]:
    noted = list(columns)
    for position in np.flatnonzero(peers.max(gaps.have_gaps(values))).tolist():
        if not noted[position].has_gaps:
            noted[position] = replace(noted[position], has_gaps=True)
    return noted


def _is_numeric(column: Column) -> bool:
    return column.kind in ("number", "empty") and not column.is_coded


def _writer(source: Source, places: Sequence[int], rows: Array | None, peers: Peers) -> TableWriter:
    is_sparse = peers is ALONE and source.is_mostly_absent(places)  # a cluster needs dense columns
    return TableWriter(source.n_rows if rows is None else len(rows), len(places), is_sparse)
