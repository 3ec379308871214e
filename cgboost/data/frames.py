"""Reads the columns of pandas, Polars and Arrow tables. Imported on the first frame."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from cgboost.data import cells, scalars
from cgboost.data.arrays import EXACT_INTEGERS
from cgboost.data.cells import Cells
from cgboost.data.entries import Entries
from cgboost.data.messages import check_unique
from cgboost.runtime.arrays import Array


class Frame:
    def __init__(self, X: Any) -> None:
        self.is_pandas = nw.dependencies.is_pandas_like_dataframe(X)
        # Before narwhals sees the frame, since it refuses repeated names in words of its own.
        if self.is_pandas or hasattr(X, "column_names"):
            check_unique([str(name) for name in (X.columns if self.is_pandas else X.column_names)])
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        elif not isinstance(frame, nw.DataFrame):
            frame = nw.from_arrow(X, backend="pyarrow")
        self.frame: nw.DataFrame[Any] = frame
        self.keys = frame.columns
        self.n_rows = len(frame)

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
        native = self.frame.to_native()
        return {
            position: native.iloc[:, position].array
            for position, dtype in enumerate(native.dtypes if self.is_pandas else ())
            if hasattr(dtype, "fill_value") and dtype.kind in "biuf"
        }

    def cells(self, position: int, label: str) -> Cells:
        series = self.frame.get_column(self.keys[position])
        native = series.to_native()
        if self.is_pandas and isinstance(native.dtype, np.dtype):
            return cells.from_array(native.to_numpy(), label)
        return _read_series(series.alias("x"), label)  # Polars takes a name like ^a$ for a pattern


def _read_series(series: nw.Series[Any], label: str) -> Cells:
    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(
            f"{label} has the nested type {dtype}; drop the column, or spread it over several"
        )
    if series.null_count() == len(series):
        return Cells("empty", np.full(len(series), np.nan))
    if dtype.is_float() or dtype == nw.Boolean or (dtype.is_integer() and _fits_float(series)):
        return cells.from_array(series.cast(nw.Float64).to_numpy(), label)
    if dtype in (nw.Datetime, nw.Duration):
        read = cells.from_array(series.to_numpy(), label)
        return read._replace(kind="instant") if getattr(dtype, "time_zone", None) else read
    if dtype == nw.Object or (dtype == nw.Unknown and not series.implementation.is_pandas_like()):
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
        codes, values = native.factorize()
        return values.tolist(), codes
    if series.implementation.is_polars():
        values = native.drop_nulls().unique()
        if series.dtype == nw.String:
            coded = native.cast(nw.get_native_namespace(series).Enum(values)).to_physical()
        else:
            coded = native.to_physical().replace_strict(
                values.to_physical(), np.arange(len(values)), default=None
            )
        return values.to_list(), coded.cast(int).fill_null(-1).to_numpy()
    coded = native.dictionary_encode().combine_chunks()
    return coded.dictionary.to_pylist(), coded.indices.cast("int64").fill_null(-1).to_numpy()
