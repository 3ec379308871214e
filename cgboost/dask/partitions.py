"""Lines up the partitions of a fit's arguments, and joins those that one worker holds."""

from __future__ import annotations

from typing import Any

import dask
import dask.array as da
import numpy as np

from cgboost.dask.shard import Shard
from cgboost.data import arrays
from cgboost.estimators.base import Given

_NAMES = ("X", "y", "sample_weight", "offset")


def lined_up(X: Any, others: dict[str, Any], name: str = "X") -> list[Any]:
    """X, then the others or None, in partitions of whole rows that match."""
    if not is_collection(X):
        raise TypeError(
            f"{name} must be a Dask array or DataFrame, not {type(X).__name__}; for rows in "
            "memory, use CGBoostRegressor or CGBoostClassifier"
        )
    if X.ndim != 2:
        raise ValueError(f"{name} must be a table of rows and columns, but has {X.ndim} dimensions")
    if isinstance(X, da.Array):
        _check_dense(X._meta, name)
        X = _in_whole_rows(X, name)
    return [X, *(None if it is None else _beside(X, it, key) for key, it in others.items())]


def is_collection(value: Any) -> bool:
    return dask.is_dask_collection(value) and hasattr(value, "ndim")


def _check_dense(array: Any, name: str) -> None:
    if not isinstance(array, np.ndarray):
        raise TypeError(
            f"{name} has chunks of type {type(array).__name__}, but a cluster takes only NumPy "
            "arrays and frames; make sparse chunks dense"
        )


def _in_whole_rows(array: Any, name: str) -> Any:
    if np.isnan(array.shape[1:]).any():
        raise ValueError(f"{name} has an unknown number of columns; call compute_chunk_sizes()")
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def _beside(X: Any, values: Any, name: str) -> Any:
    lengths = X.chunks[0] if isinstance(X, da.Array) and not np.isnan(X.shape[0]) else None
    if not is_collection(values):
        if lengths is None:
            raise TypeError(
                f"{name} must be a Dask collection in the same partitions as X, not "
                f"{type(values).__name__}"
            )
        values = da.from_array(np.asanyarray(values))
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have a value for each row, but has {values.ndim} dimensions")
    if isinstance(values, da.Array):
        values = _in_whole_rows(values, name)
        if lengths is not None and not np.isnan(values.shape[0]):
            _check_lengths(X.shape[0], values.shape[0], name, "")
            values = values.rechunk({0: lengths})
    if values.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions and {name} has {values.npartitions}; they must "
            "match, as they do when both are taken from one frame"
        )
    return values


def _check_lengths(n_rows: int, found: int, name: str, where: str) -> None:
    if found != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples{where}: {n_rows} and {found} rows"
        )


def pieces(collection: Any) -> list[Any]:
    # Optimising a frame may fuse its partitions, and differently for X and y.
    return list(np.ravel(np.asarray(collection.to_delayed(optimize_graph=False), object)))


def split(given: Given) -> tuple[list[Any], Given]:
    """A delayed list of the arguments for each partition, and the arguments with no rows."""
    if given.X is None and given.suffix:
        return [], given
    names = [name + given.suffix for name in _NAMES]
    if given.y is None:
        raise ValueError(f"fit requires {names[1]} to be passed, but the target y is None")
    columns = lined_up(given.X, dict(zip(names[1:], given[1:4], strict=True)), names[0])
    n_parts = columns[0].npartitions
    lists = [[None] * n_parts if column is None else pieces(column) for column in columns]
    parts = [
        dask.delayed(_partition, pure=False)(index, names, *each)
        for index, each in enumerate(zip(*lists, strict=True))
    ]
    return parts, Given(*map(without_rows, columns))._replace(suffix=given.suffix)


def without_rows(collection: Any) -> Any:
    if isinstance(collection, da.Array):
        return np.empty((0, *collection.shape[1:]), collection.dtype)
    return None if collection is None else collection._meta


def _partition(index: int, names: list[str], X: Any, *others: Any) -> list[Any]:
    if not hasattr(X, "columns"):
        _check_dense(X, names[0])
        arrays.check_form(X.shape, X.dtype)
    for name, values in zip(names[1:], others, strict=True):
        if values is not None:
            _check_lengths(len(X), len(values), name, f" in partition {index}")
    return [X, *others]


def join(parts: dict[int, list[Any]], blank: Given) -> Shard:
    parts = {index: parts[index] for index in sorted(parts) if len(parts[index][0])}
    if not parts:
        return Shard(blank, {})
    given = Given(*map(_joined, zip(*parts.values(), strict=True)))._replace(suffix=blank.suffix)
    return Shard(given, {index: len(part[0]) for index, part in parts.items()})


def _joined(values: tuple[Any, ...]) -> Any:
    if values[0] is None or len(values) == 1:
        return values[0]
    if isinstance(values[0], np.ndarray):
        return (np.ma if any(map(np.ma.isMaskedArray, values)) else np).concatenate(values)
    from dask.dataframe.dispatch import concat  # unlike pandas', it unites categories

    return concat(list(values), ignore_index=True, ignore_order=True)
