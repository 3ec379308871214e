"""Reads what comes beside the table: targets, labels, weights, offsets and groups."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from cgboost.data.columns.cells import factorised
from cgboost.data.messages import row_label
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.peers import ALONE, Peers
from cgboost.runtime.weights import Weights, exact_sum

MAX_MAGNITUDE = 1e100  # squares and weighted sums of targets must stay finite
MIN_MAGNITUDE = 1e-150  # and must not vanish, where losses are compared
MAX_CLASSES = 10_000
_FEW_LABELS = 32


def read_column(values: Any, name: str, n_rows: int | None, may_be_empty: bool = False) -> Array:
    """An array with an entry, or a row of entries, for each of `n_rows`, if that is known."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values; drop those rows or fill them")
    if hasattr(values, "to_pylist") and getattr(values, "null_count", False):
        values = values.to_pylist()  # Arrow would give NumPy a dictionary's nulls as some label
    if hasattr(values, "toarray"):
        check_width(values, name)
        values = values.toarray()
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(
            f"{name} must have as many values in each row; sets of labels go in as a matrix of 0 "
            f"and 1, as from scikit-learn's MultiLabelBinarizer ({error})"
        ) from error
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        objects = np.array(values, object)
        if not all(issubclass(cls, str) for cls in set(map(type, objects.flat))):
            array = objects  # NumPy would make labels of "nan" and "1"
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"{name} must have a value for each row, but its shape is {array.shape}")
    if n_rows not in (None, len(array)):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(array)} rows"
        )
    if not len(array) and not may_be_empty:
        raise ValueError(f"X and {name} have no rows; at least one is needed")
    return array


def column_names(values: Any) -> tuple[str, ...] | None:
    """Those of a frame whose columns have distinct texts for names."""
    names = tuple(getattr(values, "column_names", getattr(values, "columns", ())))
    are_texts = all(isinstance(name, str) for name in names)
    return names if names and are_texts and len(set(names)) == len(names) else None


def check_width(array: Any, name: str) -> None:
    if array.ndim == 2 and array.shape[1] > MAX_CLASSES:
        raise ValueError(f"{name} has {array.shape[1]:,} columns, and the limit is {MAX_CLASSES:,}")


def as_numbers(array: Array, name: str) -> Floats:
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if array.dtype.kind not in "biufOUT":
        raise ValueError(f"{name} must hold numbers, but its dtype is {array.dtype}")
    try:
        array = array.astype(object) if array.dtype.kind in "UT" else array  # as pandas holds text
        numbers = np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        cause = str(error)
        if (missing := _missing(array.reshape(-1))).any():
            cause = f"one is missing at {row_label(missing.argmax() * len(array) // array.size)}"
        raise ValueError(f"{name} must hold numbers, with none missing: {cause}") from error
    if numbers.size and not max(numbers.max(), -numbers.min()) <= MAX_MAGNITUDE:
        where = np.argwhere(~(np.abs(numbers) <= MAX_MAGNITUDE))[0]
        value = numbers[tuple(where)]
        found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
        raise ValueError(
            f"{name} contains {found} at {row_label(where[0])}; it must be finite, and at "
            f"most {MAX_MAGNITUDE:g} in size"
        )
    return numbers


def check_measurable(targets: Floats, peers: Peers) -> None:
    """`targets` is shaped (targets, rows)."""
    sizes = peers.max(np.maximum(targets.max(axis=1, initial=0), -targets.min(axis=1, initial=0)))
    if len(tiny := sizes[(sizes > 0) & (sizes < MIN_MAGNITUDE)]):
        raise ValueError(
            f"y is at most {tiny[0]:g} in size, too small for its validation loss to be measured; "
            f"scale it up to above {MIN_MAGNITUDE:g}"
        )


def as_flat(array: Array, name: str) -> Array:
    if array.ndim == 2 and array.shape[1] != 1:
        raise ValueError(f"{name} must have one value for each row, but its shape is {array.shape}")
    return array.reshape(-1)


def as_columns(array: Array) -> Array:
    return array if array.ndim == 2 else array[:, None]


def read_weights(values: Any, name: str, n_rows: int, peers: Peers = ALONE) -> Floats | None:
    if values is None:
        return None
    weights = as_numbers(as_flat(read_column(values, name, n_rows, may_be_empty=True), name), name)
    if weights.min(initial=0) < 0:
        raise ValueError(f"{name} is negative at {row_label(weights.argmin())}: {weights.min():g}")
    if peers.all(not weights.any()):
        raise ValueError(f"{name} is zero for every row; at least one weight must be positive")
    return weights


def normalised(
    weights: Floats | None, n_rows: int, peers: Peers = ALONE, always: bool = False
) -> Weights:
    """Scaled to average 1: `always`, or if they average less, so that penalties keep meaning."""
    if weights is None:
        return Weights.unit(n_rows, peers)
    all_rows = peers.sum(n_rows)
    if always or exact_sum(weights, peers) < all_rows:
        # First, so that equal weights come to exactly 1. The floor keeps every row's above 0.
        relative = np.maximum(weights / peers.max(weights.max(initial=0)), 1e-300)
        weights = np.where(weights > 0, relative * (all_rows / exact_sum(relative, peers)), 0.0)
    return Weights.of(weights, peers)


def read_offset(values: Any, name: str, n_rows: int, n_outputs: int) -> Floats | None:
    """Shaped (outputs, rows). One number stands for every row."""
    if values is None:
        return None
    if isinstance(values, Real):
        values = np.full(n_rows, values)
    offset = as_columns(as_numbers(read_column(values, name, n_rows, may_be_empty=True), name))
    if offset.shape[1] not in (1, n_outputs):
        raise ValueError(
            f"{name} has {offset.shape[1]} columns, but the model has {n_outputs} raw scores a row"
        )
    return np.broadcast_to(offset.T, (n_outputs, n_rows))


def check_aligned(X: Any, beside: dict[str, Any], table: str = "X") -> None:
    """Refuses pandas objects that have X's row labels in another order."""
    index: Any = getattr(X, "index", None)
    if not hasattr(index, "is_unique"):
        return
    for name, values in beside.items():
        other: Any = getattr(values, "index", None)
        if not hasattr(other, "is_unique") or other.nlevels != index.nlevels or other.equals(index):
            continue
        if len(other) == len(index) and _is_reordered(index, other):
            raise ValueError(
                f"{name} shares its index labels with {table}, but in another order, so it is "
                f"unclear which row each value belongs to. Pass {name}.loc[{table}.index] to pair "
                f"them by label, or {name}.to_numpy() to pair them by position"
            )


def _is_reordered(index: Any, other: Any) -> bool:
    shared, theirs = index[index.isin(other)], other[other.isin(index)]
    # A fresh numbering from 0 shares many labels with any sample of rows, and means nothing by it.
    is_fresh = any(np.array_equal(each, np.arange(len(each))) for each in (index, other))
    return len(shared) >= (0.99 if is_fresh else 0.5) * len(index) and not shared.equals(theirs)


def read_groups(values: Any, name: str, n_rows: int) -> Array | None:
    """A number for each row's group, in the order of the groups' labels."""
    if values is None:
        return None
    return distinct(as_flat(read_column(values, name, n_rows), name), name)[1]


def distinct(array: Array, name: str, peers: Peers = ALONE) -> tuple[Array, Array]:
    """The sorted distinct labels, and each row's position among them."""
    try:
        # Sorting objects is slow, so only the distinct ones are sorted.
        labels, codes = _distinct_objects(array) if array.dtype.kind == "O" else (array, ...)
        if labels.dtype.kind in "OfmM" and (missing := _missing(labels)).any():
            row = missing[codes].argmax()
            raise ValueError(f"{name} contains NaN or a missing value at {row_label(row)}")
        labels, positions = _sorted_distinct(labels)
        if peers.size > 1:
            found = [each for each in peers.gather(labels) if len(each)] or [labels]
            own, labels = labels, np.unique(np.concatenate(found))
            positions = np.searchsorted(labels, own)[positions]
    except TypeError as error:
        raise ValueError(f"{name} mixes labels of different types: {error}") from error
    return labels, positions[codes]


def _sorted_distinct(array: Array) -> tuple[Array, Array]:
    """Counting small integers, or looking rows up among few classes, is quicker than sorting."""
    if array.dtype.kind in "biu" and len(array) and 0 <= array.min() <= array.max() < len(array):
        codes = array.astype(np.intp, copy=False)
        is_present = np.bincount(codes) > 0
        return np.flatnonzero(is_present).astype(array.dtype), (np.cumsum(is_present) - 1)[codes]
    if array.dtype.kind in "biuf" and len(np.unique(array[:1000])) <= _FEW_LABELS:
        labels = np.unique(array)
        return labels, np.searchsorted(labels, array)
    return np.unique(array, return_inverse=True)


def _distinct_objects(array: Array) -> tuple[Array, Array]:
    objects, codes = factorised(array.tolist())
    return np.fromiter(objects, object, len(objects)), codes


def _missing(array: Array) -> Array:
    if array.dtype.kind != "O":
        return np.asarray(array != array)
    # pandas' NA is neither equal nor unequal to itself.
    return np.array([x is None or not isinstance(x == x, bool | np.bool_) or x != x for x in array])
