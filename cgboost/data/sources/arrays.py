"""Reads arrays and nested lists, copying only what the kernels cannot read in place."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from cgboost.runtime.arrays import Array

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**24
EXACT_INTEGERS = 2**53


def as_table_array(X: Any) -> Array:
    try:
        if isinstance(X, list | tuple):
            array = _from_rows(X)
        else:
            array = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must have the same number of values in every row: {error}") from error
    if not array.ndim and array.dtype.kind in "OU":
        raise TypeError(f"X must be a frame, an array or a list of rows, not {type(X).__name__}")
    if array.ndim == 1 and hasattr(X, "to_frame"):
        raise ValueError(
            "X must be a table of rows and columns, not a Series. Reshape your data with "
            "X.to_frame() for one column, or give one row to predict_one."
        )
    check_form(array.shape, array.dtype)
    if isinstance(X, list | tuple):
        # NumPy turns integers beside durations into durations, and rounds large ones beside floats.
        kind = array.dtype.kind
        if kind == "m" or (array.dtype == np.float64 and is_large(array).any()):
            return np.array(X, object)
    return array


def _from_rows(rows: Sequence[Any]) -> Array:
    """NumPy would give every cell the width of the longest text, so text is kept from it."""
    containers = set(map(type, rows))
    if all(issubclass(cls, list | tuple) for cls in containers):
        types = set(map(type, chain.from_iterable(rows)))
        has_text = any(issubclass(cls, str | bytes) for cls in types)
        if types and types <= {float, int, np.float64} and len(set(map(len, rows))) == 1:
            with suppress(OverflowError):  # this pass is quick enough to pay for the one above
                shape = len(rows), len(rows[0])
                flat = np.fromiter(chain.from_iterable(rows), np.float64, shape[0] * shape[1])
                return flat.reshape(shape)
    else:
        each = rows if containers == {np.ndarray} else map(np.asarray, rows)
        has_text = any(dtype.kind in "US" for dtype in {row.dtype for row in each})
    if not has_text:
        return np.asarray(rows)
    array = np.array(rows, object)
    if array.ndim == 1 and not all(map(np.isscalar, rows)):
        raise ValueError("the rows differ in length")
    return array


def check_form(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but it has shape {shape}. Reshape your "
            "data with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    if dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers")
    check_size(*shape)


def check_size(n_rows: int, n_columns: int) -> None:
    if n_rows > MAX_ROWS or n_columns > MAX_COLUMNS:
        raise ValueError(
            f"X has shape {n_rows, n_columns}; the limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns"
        )


def as_floats(array: Array) -> Array:
    size = array.dtype.itemsize
    fits_single = size <= 2 or (array.dtype.kind == "f" and size == 4)
    dtype = np.float32 if fits_single else np.float64
    if isinstance(array, np.ma.MaskedArray):
        return np.asarray(np.ma.filled(array.astype(dtype), np.nan))
    return array.astype(dtype, copy=not array.flags.aligned)


def has_wide_integers(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8


def is_large(numbers: Array) -> Array:
    """Where the size is reached at which float64 stops holding every integer."""
    return (numbers >= EXACT_INTEGERS) | (numbers <= -EXACT_INTEGERS)


def check_distinct_integers(values: Array, label: str) -> None:
    """Refuse a column's integers if they differ but would become the same float64."""
    if values.dtype.kind != "O" and not has_wide_integers(values.dtype):
        return
    large = np.unique(values[is_large(values)])
    floats = large.astype(np.float64)
    if np.any(floats[1:] == floats[:-1]):
        raise ValueError(
            f"{label} has distinct integers beyond 2**53 that float64 would merge; "
            "subtract an offset, or list it in categorical_features if they are identifiers"
        )
