"""Lazy predictions, with a task for each partition."""

from __future__ import annotations

from numbers import Real
from typing import Any

import dask
import dask.array as da

from cgboost.dask import partitions


def lazily(estimator: Any, method: str, X: Any, offset: Any) -> Any:
    """An array for an array, and a Series or DataFrame with X's index for a frame.

    `estimator` is a copy that may be changed.
    """
    is_one_number = isinstance(offset, Real)
    X, in_parts = partitions.lined_up(X, {"offset": None if is_one_number else offset})
    offset = offset if is_one_number else in_parts
    # No rows give the result's form, and show at once if the columns are wrong.
    form = _predict(partitions.without_rows(X), estimator, method, None if offset is None else 0)
    # They belong to the client, and may hold what cannot be sent.
    estimator.callbacks = estimator.trial_callbacks = None
    model = dask.delayed(estimator, pure=False, traverse=False)
    if isinstance(X, da.Array):
        return da.concatenate(
            [
                da.from_delayed(result, (length, *form.shape[1:]), form.dtype)
                for result, length in zip(
                    _by_position(X, model, method, offset), X.chunks[0], strict=True
                )
            ]
        )
    if in_parts is None or _are_of_one_frame(X, offset):
        # Dask then knows that the result is in X's rows, and can assign it without a join.
        return X.map_partitions(_predict, model, method, offset, meta=form, enforce_metadata=False)
    from dask.dataframe import from_delayed

    results = _by_position(X, model, method, offset)
    return from_delayed(results, form, X.divisions, verify_meta=False)


def _are_of_one_frame(X: Any, offset: Any) -> bool:
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return not isinstance(offset, da.Array) and are_co_aligned(X.expr, offset.expr)


def _by_position(X: Any, model: Any, method: str, offset: Any) -> list[Any]:
    is_shared = not partitions.is_collection(offset)
    offsets = [offset] * X.npartitions if is_shared else partitions.pieces(offset)
    return [
        dask.delayed(_predict, pure=False)(part, model, method, part_offset)
        for part, part_offset in zip(partitions.pieces(X), offsets, strict=True)
    ]


def _predict(X: Any, model: Any, method: str, offset: Any) -> Any:
    result = getattr(model, method)(X, offset=offset)
    if not hasattr(X, "index"):
        return result
    import pandas as pd

    # pandas cannot infer that labels are text from a partition with no rows.
    is_text = result.dtype.kind in "OU" and isinstance(model.classes_[0], str)
    dtype = "string" if is_text else None
    return (pd.Series if result.ndim == 1 else pd.DataFrame)(result, index=X.index, dtype=dtype)
