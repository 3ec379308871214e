"""Lines up the partitions of a fit's arguments, and joins those that one worker holds."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from numbers import Real
from typing import Any

import dask
import dask.array as da
import numpy as np

from cgboost.dask.shard import Shard
from cgboost.data import vectors
from cgboost.data.messages import listed
from cgboost.data.sources import arrays
from cgboost.training.plan import Given

_NAMES = ("X", "y", "sample_weight", "offset")


def lined_up(X: Any, others: dict[str, Any], name: str = "X") -> list[Any]:
    """Return X and then the others, cut into matching partitions of whole rows. None stays None."""
    if not is_collection(X):
        raise TypeError(
            f"{name} must be a Dask array or DataFrame, not {type(X).__name__}; wrap it with "
            "from_array or from_pandas, or use CGBoostRegressor or CGBoostClassifier"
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
    # Optimising frames may fuse their partitions or shuffle their rows, differently for X and y.
    return list(np.ravel(np.asarray(collection.to_delayed(optimize_graph=False), object)))


def collected(values: list[Any], client: Any) -> list[Any]:
    """Bring the values to the client. Those that come from one frame keep their rows paired."""
    parts = [pieces(it) if _is_frame(it) else [it] for it in values]
    flat = [part for each in parts for part in each]
    results = iter(dask.compute(*flat, scheduler=client, traverse=False))
    return [_joined([next(results) for _ in each]) for each in parts]


def _is_frame(value: Any) -> bool:
    return is_collection(value) and not isinstance(value, da.Array)


def split(given: Given) -> tuple[list[Any], Given]:
    """Return a delayed list of `fit`'s arguments for each partition, and the arguments emptied.

    The empty ones stand in on a worker that holds no rows of this table.
    """
    if given.X is None and given.suffix:
        return [], given
    names = [name + given.suffix for name in _NAMES]
    if given.y is None:
        raise ValueError(f"fit requires {names[1]} to be passed, but the target y is None")
    number = given.offset if isinstance(given.offset, Real) else None  # one offset for every row
    beside = given.y, given.sample_weight, given.offset if number is None else None
    columns = lined_up(given.X, dict(zip(names[1:], beside, strict=True)), names[0])
    n_parts = columns[0].npartitions
    lists = [[None] * n_parts if column is None else pieces(column) for column in columns]
    header = list(given.X.columns) if _is_frame(given.X) else None
    parts = [
        dask.delayed(_partition, pure=False)(index, names, header, *each)
        for index, each in enumerate(zip(*lists, strict=True))
    ]
    blank = Given(*map(without_rows, columns))._replace(suffix=given.suffix)
    return parts, blank if number is None else blank._replace(offset=number)


def without_rows(collection: Any) -> Any:
    if isinstance(collection, da.Array):
        return np.empty((0, *collection.shape[1:]), collection.dtype)
    if collection is None:
        return None
    from dask.dataframe.utils import strip_unknown_categories

    # Dask marks unknown categories with a placeholder, which must not be learned as a level.
    return strip_unknown_categories(collection._meta)


def _partition(
    index: int, names: list[str], header: list[Any] | None, X: Any, *others: Any
) -> list[Any]:
    if header is None:
        _check_dense(X, names[0])
        arrays.check_form(X.shape, X.dtype)
    elif len(X) and list(X.columns) != header:  # a partition may differ from the frame's meta
        if odd := sorted(map(str, set(header) ^ set(X.columns))):
            raise ValueError(
                f"partition {index} of {names[0]} differs from the frame's meta in the columns "
                f"{listed(odd)}; every partition must have the same ones"
            )
        X = X[header]
    for name, values in zip(names[1:], others, strict=True):
        if values is not None:
            _check_lengths(len(X), len(values), name, f" in partition {index}")
    vectors.check_aligned(X, dict(zip(names[1:], others, strict=True)), names[0])
    return [X, *others]


def join(parts: dict[int, list[Any]], blank: Given) -> Shard:
    parts = {index: parts[index] for index in sorted(parts) if len(parts[index][0])}
    if not parts:
        return Shard(blank, {})
    given = Given(*map(_joined, zip(*parts.values(), strict=True)))._replace(suffix=blank.suffix)
    if isinstance(blank.offset, Real):
        given = given._replace(offset=blank.offset)
    return Shard(given, {index: len(part[0]) for index, part in parts.items()})


def _joined(values: Sequence[Any]) -> Any:
    if values[0] is None or len(values) == 1:
        return values[0]
    if isinstance(values[0], np.ndarray):
        return (np.ma if any(map(np.ma.isMaskedArray, values)) else np).concatenate(values)
    import pandas as pd

    values = [part for part in values if len(part)] or values  # an empty one may have any dtype
    return pd.concat(
        _sharing_categories(values) if values[0].ndim == 2 else values, ignore_index=True
    )


def _sharing_categories(frames: Sequence[Any]) -> list[Any]:
    """Give each categorical column one dtype across the frames, so that they can be joined.

    A partition may have categories of its own, and even another dtype if it holds only nulls.
    """
    frames = [frame.copy(deep=False) for frame in frames]
    for position, name in enumerate(frames[0].columns):
        columns = [frame.iloc[:, position] for frame in frames]
        own = [column.dtype for column in columns if column.dtype == "category"]
        if own and all(column.dtype == "category" or column.isna().all() for column in columns):
            shared = _shared_dtype([each for each in own if len(each.categories)] or own[:1], name)
            for frame, column in zip(frames, columns, strict=True):
                recoded = column.astype("category").cat.set_categories(
                    shared.categories, ordered=shared.ordered
                )
                frame.isetitem(position, recoded)
    return frames


def _shared_dtype(dtypes: list[Any], name: Any) -> Any:
    import pandas as pd

    first, *rest = [dtype.categories for dtype in dtypes]
    union = first.append(rest).unique()
    if not any(dtype.ordered for dtype in dtypes):
        return pd.CategoricalDtype(union)
    order = _only_order([union.get_indexer(each).tolist() for each in (first, *rest)])
    if order is None or not all(dtype.ordered for dtype in dtypes):
        raise ValueError(
            f"column {name!r} is ordered, but its partitions do not agree on one order of its "
            "categories; give them all the same with astype(pd.CategoricalDtype(..., ordered=True))"
        )
    return pd.CategoricalDtype(union[order], ordered=True)


def _only_order(chains: list[list[int]]) -> list[int] | None:
    """The one order that agrees with every chain, or None if there are several or none."""
    steps = {step for chain in chains for step in pairwise(chain)}
    sorter = TopologicalSorter[int]({item: () for chain in chains for item in chain})
    for before, after in steps:
        sorter.add(after, before)
    with suppress(CycleError):
        order = list(sorter.static_order())
        if steps.issuperset(pairwise(order)):
            return order
    return None
