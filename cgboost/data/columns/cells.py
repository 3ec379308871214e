"""One column's values, in a form that no longer depends on the library that held them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cgboost.data.columns import scalars
from cgboost.data.columns.scalars import Kind, Plain
from cgboost.data.columns.words import Parted
from cgboost.runtime.arrays import Array


class Cells(NamedTuple):
    """Either `values` has an entry for each row, or `codes` gives each row's place in `values`.

    `values` holds numbers, or plain Python values as objects. Missing is NaN, or the code -1.
    """

    kind: Kind
    values: Array
    codes: Array | None = None
    is_categorical: bool = False  # by its type
    order: tuple[Plain, ...] = ()  # every grade of an ordered type, whether or not a row holds it
    parted: Callable[[], Parted] | None = None  # in a fit, gives the words of `values` only once
    zone: str | None = None  # of instants, if their type names one

    def take(self, rows: Array | None) -> Cells:
        if rows is None:
            return self
        if self.codes is None:
            return self._replace(values=self.values[rows])
        return self._replace(codes=self.codes[rows])

    def coded(self) -> tuple[list[Plain], Array]:
        """Values, and each row's place among them or -1."""
        if self.codes is not None:
            return self.values.tolist(), self.codes
        values, codes = np.unique(self.values, return_inverse=True)
        n_present = np.count_nonzero(values == values)  # NaN sorts last
        return values[:n_present].tolist(), np.where(codes < n_present, codes, -1)

    def counts(self) -> Counter[Plain]:
        """How many rows hold each value. The counts of a table's parts add up to the table's."""
        values, codes = self.coded()
        found = np.bincount(codes + 1, minlength=len(values) + 1)[1:].tolist()
        counts: Counter[Plain] = Counter()
        for value, count in zip(values, found, strict=True):
            if count:
                counts[value] = counts.get(value, 0) + count
        return counts

    def used_values(self) -> Array:
        """The values that some row holds, perhaps with repeats."""
        return self.values if self.codes is None else self.values[self.are_used()]

    def are_used(self) -> Array:
        """For each of the values that `codes` point to, whether some row holds it."""
        is_used = np.zeros(len(self.values) + 1, bool)
        is_used[self.codes] = True
        return is_used[:-1]

    def is_empty(self) -> bool:
        return not self._are_present().any()

    def is_full(self) -> bool:
        return bool(self._are_present().all())

    def _are_present(self) -> Array:
        return np.asarray(self.values == self.values if self.codes is None else self.codes >= 0)

    def numbers(self) -> Array:
        if self.codes is None:
            return self.values
        return np.asarray(np.append(self.values.astype(np.float64), np.nan)[self.codes])


def from_array(array: Array, label: str) -> Cells:
    if np.ma.isMaskedArray(array):
        present = ~np.ma.getmaskarray(array)
        return scattered(from_array(np.ma.getdata(array)[present], label), present, len(array))
    if array.dtype.kind in "biuf":
        return Cells("number", array)
    if array.dtype.kind in "mM":
        return Cells(scalars.time_kind(array), scalars.seconds(array, label))
    return from_objects(array.tolist(), label)


def from_objects(objects: Sequence[Any], label: str) -> Cells:
    types = set(map(type, objects))
    if types <= {float, np.float64, bool, type(None)}:
        return Cells("number", np.array(objects, np.float64))
    if types <= {str, int, float, bool, type(None)}:
        return from_codes(*factorised(objects), label)
    # Others may be unhashable, or equal across kinds.
    read = from_codes(objects, np.arange(len(objects)), label)
    if read.kind != "instant":
        return read
    # zoneinfo names a zone by its `key`, and pytz, which pandas 2 uses, by its `zone`.
    zones = (getattr(each, "tzinfo", None) for each in objects)
    names = {getattr(it, "key", getattr(it, "zone", None)) for it in zones} - {"UTC", None}
    return read._replace(zone=names.pop() if len(names) == 1 else None)


def factorised(objects: Sequence[Any]) -> tuple[list[Any], Array]:
    """The distinct objects as they first occur, and each object's place among them."""
    places = {value: place for place, value in enumerate(dict.fromkeys(objects))}
    return list(places), np.fromiter(map(places.__getitem__, objects), np.intp, len(objects))


def from_codes(objects: Sequence[Any], codes: Array, label: str) -> Cells:
    """Each row holds the object at its code, or nothing if that is -1."""
    if set(map(type, objects)) == {str}:
        return Cells("text", np.array(objects, object), codes)
    pairs = [scalars.plain(value, label) for value in objects]
    kind = joint_kind({kind for kind, _ in pairs}, label)
    values = [value for _, value in pairs if value is not None]
    is_present = np.array([value is not None for _, value in pairs] + [False])
    places = np.where(is_present, is_present.cumsum() - 1, -1)
    return Cells(kind, np.array(values, object), places[codes])


def scattered(cells: Cells, rows: Array, n_rows: int) -> Cells:
    """A column that holds these cells in `rows`, and is missing elsewhere."""
    if cells.codes is None and cells.values.dtype.kind == "f":
        numbers = np.full(n_rows, np.nan)
        numbers[rows] = cells.values
        return Cells(cells.kind, numbers)
    values, codes = cells.coded()
    all_codes = np.full(n_rows, -1)
    all_codes[rows] = codes
    return Cells(cells.kind, np.array(values, object), all_codes)


def joint_kind(kinds: set[Kind], label: str) -> Kind:
    kinds = kinds - {"empty"}
    if len(kinds) <= 1:
        return kinds.pop() if kinds else "empty"
    if kinds <= {"text", "number", "mixed"}:
        return "mixed"
    found = " and ".join(sorted(scalars.DESCRIPTIONS[kind] for kind in kinds))
    raise TypeError(f"{label} mixes {found}; convert it to one type")
