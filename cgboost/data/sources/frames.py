"""Reads the columns of pandas, Polars and Arrow tables. Imported on the first frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from cgboost.data.columns import cells, scalars
from cgboost.data.columns.cells import Cells
from cgboost.data.messages import check_unique
from cgboost.data.sources.arrays import EXACT_INTEGERS, is_large
from cgboost.data.sources.entries import Entries
from cgboost.runtime.arrays import Array

_FEW_ROWS = 128  # Python tells so many texts apart before a library's hash table is set up
_MANY_COLUMNS = 12  # selecting columns costs about as much as reading so many one by one
_NUMBERS = (nw.Float64, nw.Float32, nw.Int64, nw.Int32, nw.Int16, nw.Int8, nw.UInt8)


class Frame:
    def __init__(self, X: Any) -> None:
        self.is_pandas = nw.dependencies.is_pandas_like_dataframe(X)
        self._given = X
        # Before narwhals sees the frame, since it refuses repeated names in words of its own.
        if not self.is_pandas and hasattr(X, "column_names"):
            check_unique([str(name) for name in X.column_names])
        self.keys: list[Any] = X.columns.tolist() if self.is_pandas else self.frame.columns
        self.n_rows = len(X if self.is_pandas else self.frame)

    @cached_property
    def frame(self) -> nw.DataFrame[Any]:
        """Most of pandas' columns are read without it, since making it is slow."""
        frame = nw.from_native(self._given, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            return frame.collect()
        if isinstance(frame, nw.DataFrame):
            return frame
        return nw.from_arrow(self._given, backend="pyarrow")

    def first_row(self) -> list[Any]:
        """Of a pandas frame."""
        return list(self._given.iloc[0].tolist())

    def numbers(self, places: list[int]) -> Iterator[tuple[list[int], Array]]:
        """Groups of these columns that hold plain numbers: where they are in `places`, and values.

        It leaves out those that are quicker to read alone.
        """
        is_all = places == list(range(len(self.keys)))
        if len(places) < _MANY_COLUMNS and not is_all:
            return
        for chosen in self._number_groups(places):
            is_whole = is_all and len(chosen) == len(places)
            if not is_whole and len(chosen) < _MANY_COLUMNS:
                continue
            taken = [] if is_whole else [places[i] for i in chosen]
            if self.is_pandas:
                part = self._given if is_whole else self._given.take(taken, axis=1)
                yield chosen, part.to_numpy(np.float64)
            else:
                yield chosen, (self.frame if is_whole else self.frame[:, taken]).to_numpy()

    def _number_groups(self, places: list[int]) -> list[list[int]]:
        """Only pandas converts each column straight to float64, so the others go type by type."""
        if self.is_pandas:
            dtypes = self._given.dtypes.tolist()
            plain = [isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes]
            return [[i for i, place in enumerate(places) if plain[place]]]
        # Translating every column's type would take longer than reading a short table.
        native, is_polars = self.frame.to_native(), self.frame.implementation.is_polars()
        types = [*map(type, native.dtypes)] if is_polars else [t.id for t in native.schema.types]
        groups: dict[Any, list[int]] = {}
        for i, place in enumerate(places):
            groups.setdefault(types[place], []).append(i)
        return [
            chosen
            for chosen in groups.values()
            if len(chosen) >= min(_MANY_COLUMNS, len(places))
            and type(self.frame.get_column(self.keys[places[chosen[0]]]).dtype) in _NUMBERS
        ]

    def count_stored(self, places: Sequence[int]) -> int:
        """How many values these columns hold. Only pandas' sparse ones leave any out."""
        arrays = [self._sparse_arrays.get(place) for place in places]
        return sum(self.n_rows if array is None else array.npoints for array in arrays)

    def entries(self, position: int, label: str) -> Entries | None:
        if (array := self._sparse_arrays.get(position)) is None:
            return None
        fill = scalars.plain(array.fill_value, label)[1]
        rows, values = array.sp_index.to_int_index().indices, array.sp_values.astype(np.float64)
        return Entries(rows, values, np.nan if fill is None else float(fill))

    @cached_property
    def _sparse_arrays(self) -> dict[int, Any]:
        """pandas' sparse columns of numbers, by position."""
        native = self._given
        return {
            position: native.iloc[:, position].array
            for position, dtype in enumerate(native.dtypes if self.is_pandas else ())
            if hasattr(dtype, "fill_value") and dtype.kind in "biuf"
        }

    def cells(self, position: int, label: str) -> Cells:
        if self.is_pandas:
            native = self._given[self.keys[position]]
            if isinstance(dtype := native.dtype, np.dtype):
                return cells.from_array(native.to_numpy(), label)
            is_categorical = dtype.name == "category"
            if (is_categorical and not dtype.ordered) or dtype.name in ("str", "string"):
                if not (coded := _pandas_factorised(native.array))[0]:
                    return _no_values(self.n_rows)
                return cells.from_codes(*coded, label)._replace(is_categorical=is_categorical)
        series = self.frame.get_column(self.keys[position])
        return _read_series(series.alias("x"), label)  # Polars takes a name like ^a$ for a pattern


def _no_values(n_rows: int) -> Cells:
    return Cells("empty", np.full(n_rows, np.nan))


def _read_series(series: nw.Series[Any], label: str) -> Cells:
    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(
            f"{label} has the nested type {dtype}; drop the column, or spread it over several"
        )
    if (n_missing := series.null_count()) == len(series):
        return _no_values(n_missing)
    if not n_missing and type(dtype) in _NUMBERS:
        numbers = series.to_numpy()
        if dtype != nw.Int64 or not is_large(numbers).any():
            return cells.from_array(numbers.astype(np.float64, copy=False), label)
    if dtype.is_float() or dtype == nw.Boolean or (dtype.is_integer() and _fits_float(series)):
        return cells.from_array(series.cast(nw.Float64).to_numpy(), label)
    if dtype in (nw.Datetime, nw.Duration):
        read = cells.from_array(series.to_numpy(), label)
        zone = getattr(dtype, "time_zone", None)
        return read._replace(kind="instant", zone=None if zone == "UTC" else zone) if zone else read
    # Early versions of narwhals do not know a zone with an underscore, such as America/New_York.
    is_coded = series.implementation.is_pandas_like() and series.to_native().dtype.kind != "M"
    if dtype == nw.Object or (dtype == nw.Unknown and not is_coded):
        return cells.from_objects(series.to_list(), label)
    read = cells.from_codes(*_factorised(series), label)
    if dtype not in (nw.Categorical, nw.Enum):
        return read
    grades = _grades(series)
    order = cells.from_codes(grades, np.arange(len(grades)), label).values.tolist()
    return read._replace(is_categorical=True, order=tuple(order))


def _grades(series: nw.Series[Any]) -> list[Any]:
    """Every category of an ordered type, in order. An unordered type gives none."""
    native = series.to_native()
    if series.implementation.is_polars():
        return list(native.dtype.categories.to_list()) if series.dtype == nw.Enum else []
    if series.implementation.is_pandas_like():
        if hasattr(native.dtype, "ordered"):
            return list(native.dtype.categories.tolist()) if native.dtype.ordered else []
        native = native.array.__arrow_array__()
    return list(native.combine_chunks().dictionary.to_pylist()) if native.type.ordered else []


def _fits_float(integers: nw.Series[Any]) -> bool:
    return max(-int(integers.min()), int(integers.max())) < EXACT_INTEGERS


def _factorised(series: nw.Series[Any]) -> tuple[list[Any], Array]:
    """Distinct values and codes, by each library's own hash table: narwhals has no such call."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        return _pandas_factorised(native.array)
    if len(series) <= _FEW_ROWS and series.dtype in (nw.String, nw.Categorical, nw.Enum):
        objects = series.to_list()
        if set(map(type, objects)) == {str}:
            return cells.factorised(objects)
    if series.implementation.is_polars():
        values = native.drop_nulls().unique()
        if series.dtype == nw.String:
            coded = native.cast(nw.get_native_namespace(series).Enum(values)).to_physical()
        elif series.dtype in (nw.Categorical, nw.Enum):
            used = values.to_physical().to_numpy()
            places = np.full(int(used.max()) + 2, -1)
            places[used] = np.arange(len(used))
            return values.to_list(), places[native.to_physical().cast(int).fill_null(-1).to_numpy()]
        else:
            coded = native.to_physical().replace_strict(
                values.to_physical(), np.arange(len(values)), default=None
            )
        return values.to_list(), coded.cast(int).fill_null(-1).to_numpy()
    coded = native.dictionary_encode().combine_chunks()
    return coded.dictionary.to_pylist(), coded.indices.cast("int64").fill_null(-1).to_numpy()


def _pandas_factorised(array: Any) -> tuple[list[Any], Array]:
    """The values that the rows hold, as they first occur."""
    if array.dtype.name == "category":
        categories = array.dtype.categories
        if len(categories) <= max(len(array), _FEW_ROWS):  # listing them is quicker than a take
            return _used(categories.tolist(), array.codes)
    elif len(array) <= _FEW_ROWS and array.dtype.name in ("str", "string"):
        objects = np.asarray(array, object).tolist()
        if set(map(type, objects)) == {str}:
            return cells.factorised(objects)
    codes, values = array.factorize()
    return values.tolist(), codes


def _used(categories: list[Any], codes: Array) -> tuple[list[Any], Array]:
    import pandas

    found = dict.fromkeys((codes if len(codes) <= _FEW_ROWS else pandas.unique(codes)).tolist())
    used = [code for code in found if code >= 0]
    places = np.full(len(categories) + 1, -1)
    places[used] = np.arange(len(used))
    return [categories[code] for code in used], places.take(codes)
