"""Brings any SciPy sparse matrix to the one form that the kernels read."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from cgboost.data import arrays

_LEAST_SPARSE_COLUMNS = 16
_MOST_STORED_SHARE = 0.25


def is_sparse(X: Any) -> bool:
    module = sys.modules.get("scipy.sparse")  # whoever holds such a matrix has imported it
    return module is not None and bool(module.issparse(X))


def as_rows(X: Any) -> Any:
    """CSR with sorted indices, no duplicates and no stored zeros. It may share X's arrays."""
    arrays.check_form(X.shape, X.dtype)
    given = X.tocsr()
    parts = tuple(np.ascontiguousarray(part) for part in (given.data, given.indices, given.indptr))
    # A matrix of our own, since SciPy caches what it finds out and the cache may be stale.
    matrix = type(given)(parts, shape=given.shape)
    matrix.check_format(full_check=True)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def from_pandas(frame: Any, places: Sequence[int]) -> Any:
    """These columns as `as_rows` gives them, or None unless they are numbers and mostly left out.

    The kernels read an absent entry as 0, so a column with another fill value is stored in full.
    """
    if len(places) < _LEAST_SPARSE_COLUMNS:
        return None
    dtypes = frame.dtypes.to_numpy()[list(places)]
    are_sparse = [_leaves_out_zeros(dtype) for dtype in dtypes]
    if sum(are_sparse) < (1 - _MOST_STORED_SHARE) * len(places) or not find_spec("scipy"):
        return None
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        return None
    rows, values = [], []
    for place, is_sparse_column in zip(places, are_sparse, strict=True):
        column = frame.iloc[:, place].array
        if is_sparse_column:
            rows.append(column.sp_index.to_int_index().indices)
            values.append(column.sp_values)
        else:
            rows.append(np.arange(len(frame), dtype=np.int32))
            values.append(column.to_numpy(np.float64, na_value=np.nan))
    starts, entries = np.cumsum([0, *map(len, rows)]), np.concatenate(values, dtype=np.float64)
    if arrays.is_large(entries).any():  # they are checked a column at a time
        return None
    from scipy.sparse import csc_matrix

    return as_rows(csc_matrix((entries, np.concatenate(rows), starts), (len(frame), len(places))))


def _leaves_out_zeros(dtype: Any) -> bool:
    fill_value = getattr(dtype, "fill_value", None)
    return isinstance(fill_value, int | float | np.number | np.bool_) and bool(fill_value == 0)


def check_distinct_integers(matrix: Any) -> None:
    if arrays.has_wide_integers(matrix.dtype):
        large = arrays.is_large(matrix.data)
        values, columns = matrix.data[large], matrix.indices[large]
        for column in np.unique(columns):
            arrays.check_distinct_integers(values[columns == column], f"column {column}")
