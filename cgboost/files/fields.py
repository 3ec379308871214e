"""Reads the fields of an untrusted document.

A document is JSON, except that a list of numbers may be a NumPy array with one axis.
"""

from __future__ import annotations

import reprlib
from collections.abc import Collection
from types import NoneType
from typing import Any

import numpy as np

from cgboost.runtime.arrays import Array, Floats

NOT_FINITE = ("inf", "-inf", "nan")
_TYPE_NAMES = {
    dict: "an object",
    list: "a list",
    str: "text",
    int: "an integer",
    float: "a number",
    bool: "a boolean",
    NoneType: "null",
}


class Fields:
    """`place` is the object's path in the document, for messages."""

    def __init__(self, content: Any, place: str = "") -> None:
        if type(content) is not dict:
            found = reprlib.repr(content)
            raise ValueError(f"{place or 'the content'} must be a JSON object, not {found}")
        self.content: dict[str, Any] = content
        self.place = place

    def path(self, name: str) -> str:
        return f"{self.place}.{name}" if self.place else name

    def require(self, name: str, holds: Any, need: str) -> None:
        if not holds:
            raise ValueError(f"{self.path(name)} must {need}")

    def get(self, name: str, *types: type) -> Any:
        """The field, which must be of one of `types` if there are any."""
        self.require(name, name in self.content, "be present")
        value = self.content[name]
        if types and type(value) not in types:
            self.require(name, False, f"be {_either(types)}, not {reprlib.repr(value)}")
        return value

    def choice(self, name: str, choices: Collection[str]) -> Any:
        value = self.get(name, str)
        if value not in choices:
            self.require(name, False, f"be one of {list(choices)}, not {reprlib.repr(value)}")
        return value

    def part(self, name: str) -> Fields:
        return Fields(self.get(name), self.path(name))

    def optional_part(self, name: str) -> Fields | None:
        return None if self.get(name) is None else self.part(name)

    def parts(self, name: str) -> list[Fields]:
        entries = enumerate(self.get(name, list))
        return [Fields(entry, f"{self.path(name)}[{index}]") for index, entry in entries]

    def list_of(self, name: str, *types: type, length: int | None = None) -> list[Any]:
        values: list[Any] = self.get(name, list)
        self.require(name, length in (None, len(values)), f"have {length} entries")
        self.require(name, set(map(type, values)) <= set(types), f"hold only {_either(types)}")
        return values

    def integers(
        self, name: str, low: int, high: int, length: int | None = None, dtype: type = np.int64
    ) -> Array:
        values: Any
        if (values := self._array(name, "biu", "integers", length)) is not None:
            fits = not len(values) or low <= int(values.min()) <= int(values.max()) <= high
        else:
            values = self.list_of(name, int, length=length)
            fits = not values or low <= min(values) <= max(values) <= high
        self.require(name, fits, f"hold integers from {low} to {high}")
        return np.array(values, dtype)

    def _array(self, name: str, kinds: str, what: str, length: int | None) -> Array | None:
        if type(values := self.get(name)) is not np.ndarray:
            return None
        self.require(name, length in (None, len(values)), f"have {length} entries")
        self.require(name, values.dtype.kind in kinds, f"hold {what}")
        return values

    def floats(self, name: str, length: int | None = None) -> Floats:
        if (array := self._array(name, "f", "floats", length)) is not None:
            return array.astype(np.float64)
        values = self.list_of(name, float, int, str, length=length)
        words = {value for value in values if type(value) is str}
        self.require(name, words <= set(NOT_FINITE), f"hold numbers or one of {NOT_FINITE}")
        try:
            return np.array(values, object).astype(np.float64)
        except OverflowError as error:
            raise ValueError(f"{self.path(name)} must hold numbers that fit float64") from error

    def finite_floats(self, name: str, length: int | None = None) -> Floats:
        values = self.floats(name, length)
        self.require(name, np.isfinite(values).all(), "hold finite numbers")
        return values


def _either(types: Collection[type]) -> str:
    return " or ".join(_TYPE_NAMES[each] for each in types)


def flat_floats(values: Any) -> Floats:
    return np.ravel(values).astype(np.float64, copy=False)
