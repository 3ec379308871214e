"""Holds a frame or a list of dicts by its entries, when it leaves most of its values out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgboost.runtime.arrays import Array, Floats


class Entries(NamedTuple):
    """One column, which holds `values` in the ascending `rows` and `fill` in every other row."""

    rows: Array
    values: Floats
    fill: float

    @classmethod
    def of(cls, numbers: Array) -> Entries:
        rows = np.flatnonzero(numbers == numbers)
        return cls(rows, numbers[rows].astype(np.float64), np.nan)

    def take(self, rows: Array | None) -> Entries:
        """The column of only these rows, which must ascend."""
        if rows is None:
            return self
        places = np.searchsorted(rows, self.rows)
        is_taken = np.searchsorted(rows, self.rows, side="right") > places
        return Entries(places[is_taken], self.values[is_taken], self.fill)

    def without_fill(self) -> Entries:
        differs = ~np.isnan(self.values) if np.isnan(self.fill) else self.values != self.fill
        return Entries(self.rows[differs], self.values[differs], self.fill)

    def is_empty(self, n_rows: int) -> bool:
        has_filled_rows = len(self.rows) < n_rows and not np.isnan(self.fill)
        return not has_filled_rows and bool(np.isnan(self.values).all())


@dataclass(frozen=True, eq=False)
class EntryTable:
    """Compressed sparse rows, in which an absent entry stands for its column's fill value.

    SciPy can only leave out zeros. The members have its names, so that one piece of code can
    select from either kind of table, or make it dense. No entry equals its column's fill value.
    """

    data: Floats
    indices: Array
    indptr: Array
    fills: Floats

    @classmethod
    def of(cls, columns: Sequence[Entries], n_rows: int) -> EntryTable:
        columns = [column.without_fill() for column in columns]
        rows = np.concatenate([column.rows for column in columns])
        by_row = np.argsort(rows, kind="stable")
        lengths = [len(column.rows) for column in columns]
        return cls(
            np.concatenate([column.values for column in columns])[by_row],
            np.repeat(np.arange(len(columns), dtype=np.int32), lengths)[by_row],
            _starts(np.bincount(rows, minlength=n_rows)),
            np.array([column.fill for column in columns], np.float64),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, len(self.fills)

    @property
    def size(self) -> int:
        """That of the dense table. Automatic settings follow it, and so choose the same model."""
        return self.shape[0] * self.shape[1]

    def __getitem__(self, key: Array | tuple[slice, Sequence[int] | Array]) -> EntryTable:
        """`table[rows]` takes any row numbers, and `table[:, columns]` ascending column numbers."""
        return self._take_columns(key[1]) if isinstance(key, tuple) else self._take_rows(key)

    def _take_rows(self, rows: Array) -> EntryTable:
        lengths = self.indptr[1:][rows] - self.indptr[rows]
        indptr = _starts(lengths)
        taken = np.repeat(self.indptr[rows] - indptr[:-1], lengths)
        taken += np.arange(len(taken), dtype=np.int64)
        return EntryTable(self.data[taken], self.indices[taken], indptr, self.fills)

    def _take_columns(self, columns: Sequence[int] | Array) -> EntryTable:
        new_numbers = np.full(len(self.fills), -1, np.int32)
        new_numbers[columns] = np.arange(len(columns))
        indices = new_numbers[self.indices]
        is_taken = indices >= 0
        indptr = _starts(is_taken)[self.indptr]
        return EntryTable(self.data[is_taken], indices[is_taken], indptr, self.fills[columns])

    def toarray(self) -> Floats:
        array = np.empty(self.shape, order="F")
        array[:] = self.fills
        array[np.repeat(np.arange(len(array)), np.diff(self.indptr)), self.indices] = self.data
        return array


def _starts(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


class TableWriter:
    """Takes columns in order, and gives a dense array or, if `is_sparse`, an `EntryTable`."""

    def __init__(self, n_rows: int, n_columns: int, is_sparse: bool) -> None:
        self.n_rows, self.is_sparse = n_rows, is_sparse
        self._array = np.empty((n_rows, 0 if is_sparse else n_columns), order="F")
        self._columns: list[Entries] = []

    def write(self, position: int, column: Array | Entries) -> None:
        """An array has a number for each row, or one for all. Only a sparse table takes entries."""
        if isinstance(column, Entries):
            self._columns.append(column)
        elif self.is_sparse:
            self._columns.append(Entries.of(np.broadcast_to(column, self.n_rows)))
        else:
            self._array[:, position] = column

    def write_many(self, positions: list[int], columns: Array) -> None:
        """A dense table takes its columns in any order."""
        self._array[:, positions] = columns

    def values(self) -> Floats | EntryTable:
        return EntryTable.of(self._columns, self.n_rows) if self.is_sparse else self._array
