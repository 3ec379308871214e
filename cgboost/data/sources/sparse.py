"""Brings any SciPy sparse matrix to the one form that the kernels read."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from cgboost.data.sources import arrays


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


def check_distinct_integers(matrix: Any) -> None:
    if arrays.has_wide_integers(matrix.dtype):
        large = arrays.is_large(matrix.data)
        values, columns = matrix.data[large], matrix.indices[large]
        for column in np.unique(columns):
            arrays.check_distinct_integers(values[columns == column], f"column {column}")
