"""A user's table, opened far enough to know its shape and to hand over a column at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cgboost.data.columns import cells
from cgboost.data.columns.cells import Cells
from cgboost.data.messages import check_unique, column_label
from cgboost.data.sources import arrays, sparse
from cgboost.data.sources.entries import Entries
from cgboost.runtime.arrays import Array

if TYPE_CHECKING:
    from cgboost.data.sources.frames import Frame

# Other tables are quicker to fit when dense, and take little more memory that way.
_LEAST_SPARSE_COLUMNS = 16
_LEAST_SPARSE_SIZE = 2**17
_MOST_STORED_SHARE = 0.25


class Source:
    """`numbers` is the whole table if it is a numeric array or a sparse matrix, and else None."""

    numbers: Any = None
    frame: Frame | None = None
    names: list[str] | None = None
    keys: Sequence[Any] = ()  # the names as they were given
    is_sparse = False
    n_rows: int
    n_columns: int
    _read: Callable[[int, str], Cells]
    _read_entries: Callable[[int, str], Entries | None]
    _count_stored: Callable[[Sequence[int]], int] | None = None

    def __init__(self, X: Any) -> None:
        if isinstance(X, np.ndarray):
            if X.dtype.names and X.ndim == 1:
                self._open_columns({name: X[name] for name in X.dtype.names})
            else:
                self._open_array(X)
        elif sparse.is_sparse(X):
            self.numbers, self.is_sparse = sparse.as_rows(X), True
            self.n_rows, self.n_columns = X.shape
        elif hasattr(type(X), "columns"):
            self._open_frame(X)
        elif isinstance(X, Mapping):
            self._open_columns(X)
        elif isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
            self._open_records(X)
        else:
            self._open_array(X)

    def _open_array(self, X: Any) -> None:
        array = arrays.as_table_array(X)
        self.n_rows, self.n_columns = array.shape
        self.numbers = array if array.dtype.kind in "biuf" else None
        self._read = lambda position, label: cells.from_array(array[:, position], label)

    def _open_frame(self, X: Any) -> None:
        from cgboost.data.sources.frames import Frame

        self.frame = frame = Frame(X)
        self._name(frame.keys, frame.n_rows)
        self._read, self._read_entries = frame.cells, frame.entries
        self._count_stored = frame.count_stored

    def _open_records(self, records: Sequence[Any]) -> None:
        columns = _columns_of_records(records)
        self._name(list(columns), len(records))
        stored = list(columns.values())

        def read(position: int, label: str) -> Cells:
            rows, values = stored[position]
            held = cells.from_objects(values, label)
            is_full = len(values) == len(records)
            return held if is_full else cells.scattered(held, np.array(rows), len(records))

        def read_entries(position: int, label: str) -> Entries | None:
            rows, values = stored[position]
            held = cells.from_objects(values, label)
            if held.kind != "number":
                return None
            return Entries(np.array(rows), held.numbers(), np.nan)

        self._read, self._read_entries = read, read_entries
        self._count_stored = lambda places: sum(len(stored[place][1]) for place in places)

    def _open_columns(self, columns: Mapping[Any, Any]) -> None:
        vectors = [_as_vector(values, name) for name, values in columns.items()]
        lengths = sorted({len(vector) for vector in vectors}) or [0]
        if len(lengths) > 1:
            raise ValueError(f"X's columns must be equally long, but their lengths are {lengths}")
        self._name(list(columns), lengths[0])
        self._read = lambda position, label: _read_vector(vectors[position], label)

    def _name(self, keys: Sequence[Any], n_rows: int) -> None:
        self.n_rows, self.n_columns = n_rows, len(keys)
        arrays.check_size(self.n_rows, self.n_columns)
        self.keys, self.names = keys, [str(key) for key in keys]
        check_unique(self.names)

    def label(self, position: int) -> str:
        return column_label(None if self.names is None else self.names[position], position)

    def cells(self, position: int, rows: Array | None) -> Cells:
        return self._read(position, self.label(position)).take(rows)

    def floats(self, rows: Array | None) -> Any:
        """`numbers` as the kernels read them."""
        numbers = self.numbers if rows is None else self.numbers[rows]
        if self.is_sparse:
            return numbers.astype(np.float64, copy=False)
        return arrays.as_floats(numbers)

    def is_mostly_absent(self, places: Sequence[int]) -> bool:
        """Whether these columns of a frame or a list of dicts are better held by their entries."""
        size = self.n_rows * len(places)
        return (
            self._count_stored is not None
            and len(places) >= _LEAST_SPARSE_COLUMNS
            and size >= _LEAST_SPARSE_SIZE
            and self._count_stored(places) <= _MOST_STORED_SHARE * size
        )

    def entries(self, position: int, rows: Array | None) -> Entries | None:
        """A column of a mostly absent table, or None if it needs the checks that cells get."""
        entries = self._read_entries(position, self.label(position))
        if entries is None or arrays.is_large(np.append(entries.values, entries.fill)).any():
            return None
        return entries.take(rows)

    def check_distinct_integers(self, rows: Array | None) -> None:
        """Refuse `numbers` if `floats` would merge values of a column."""
        if not arrays.has_wide_integers(self.numbers.dtype):
            return
        numbers = self.numbers if rows is None else self.numbers[rows]
        if self.is_sparse:
            sparse.check_distinct_integers(numbers)
            return
        for column in np.flatnonzero(arrays.is_large(numbers).any(axis=0)).tolist():
            arrays.check_distinct_integers(np.ma.compressed(numbers[:, column]), self.label(column))


def _as_vector(values: Any, name: Any) -> Any:
    if hasattr(values, "to_frame"):  # NumPy would lose a series' zone or categorical type
        return values
    if hasattr(values, "to_pylist"):
        values = values.to_pylist()
    if isinstance(values, list | tuple):
        return np.fromiter(values, object, len(values))
    vector: Array = np.asanyarray(values)
    if vector.ndim != 1:
        raise ValueError(
            f"X[{name!r}] must have a value for each row, but its shape is {vector.shape}; "
            "to pass one row as a dict, put it in a list"
        )
    return vector


def _read_vector(vector: Any, label: str) -> Cells:
    if isinstance(vector, np.ndarray):
        return cells.from_array(vector, label)
    return Source(vector.to_frame())._read(0, label)


def rows_of(X: Any, rows: Array) -> Any:
    """Some rows of a user's table, in the form that they gave it."""
    if sparse.is_sparse(X):
        return X.tocsr()[rows]
    if hasattr(type(X), "columns"):
        import narwhals

        return narwhals.from_native(X).lazy().collect()[rows].to_native()
    if isinstance(X, Mapping):
        return {name: rows_of(column, rows) for name, column in X.items()}
    return [X[row] for row in rows] if isinstance(X, list | tuple) else np.asanyarray(X)[rows]


def _columns_of_records(records: Sequence[Any]) -> Mapping[Any, tuple[Any, list[Any]]]:
    """For each key, the rows that have it and their values. It is missing in the others."""
    if not all(isinstance(record, Mapping) for record in records):
        raise TypeError("X's first row is a dict, so every row must be one")
    keys = dict.fromkeys(key for record in records for key in record)
    if len(keys) * len(records) <= 2 * sum(map(len, records)):
        return {key: (None, [record.get(key) for record in records]) for key in keys}
    columns: dict[Any, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for row, record in enumerate(records):
        for key, value in record.items():
            rows, values = columns[key]
            rows.append(row)
            values.append(value)
    return columns
