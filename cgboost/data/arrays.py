"""Reads arrays and nested lists of numbers, copying only what the kernels cannot read in place."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from cgboost.runtime.arrays import Array

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**24
_EXACT_INTEGERS = 2**53


def as_table_array(X: Any) -> Array:
    try:
        array: Array = X if np.ma.isMaskedArray(X) else np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must have the same number of values in every row: {error}") from error
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but it has shape {array.shape}. Reshape your "
            "data with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    if array.shape[0] > MAX_ROWS or array.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has shape {array.shape}; the limits are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns"
        )
    if isinstance(X, list | tuple) and array.dtype == np.float64 and len(_large_columns(array)):
        return np.array(X, object)  # beside floats, large integers were rounded unchecked
    return array


def as_floats(array: Array) -> Array:
    if array.dtype.kind not in "biufO":
        raise ValueError(f"X must hold real numbers, but its dtype is {array.dtype}")
    size = array.dtype.itemsize
    fits_single = size <= 2 or (array.dtype.kind == "f" and size == 4)
    dtype = np.float32 if fits_single else np.float64
    if np.ma.isMaskedArray(array):
        return np.asarray(np.ma.filled(array.astype(dtype), np.nan))
    return np.require(array, dtype, "A")


def check_distinct_integers(array: Array) -> None:
    """Refuse integers that differ but would become the same float64."""
    if array.dtype.kind == "O":
        columns = _large_columns(as_floats(array))
    elif array.dtype.kind in "iu" and array.dtype.itemsize == 8:
        columns = _large_columns(array)
    else:
        return
    for column in columns:
        values = np.ma.compressed(array[:, column])
        if values.dtype.kind == "O":
            values = np.array([int(x) for x in values if isinstance(x, Integral)], object)
        if np.any(np.diff(np.unique(values).astype(np.float64)) == 0):
            raise ValueError(
                f"column {column} has distinct integers beyond 2**53 that float64 would merge; "
                "subtract an offset, or list it in categorical_features if they are identifiers"
            )


def _large_columns(numbers: Array) -> Array:
    """The columns that reach the size where float64 stops holding every integer."""
    is_large = (numbers >= _EXACT_INTEGERS) | (numbers <= -_EXACT_INTEGERS)
    return np.flatnonzero(is_large.any(axis=0))
