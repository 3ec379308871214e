"""Python values in a document. What JSON has no form for becomes an object with a `type`."""

from __future__ import annotations

import datetime as dt
import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from cgboost.files import arrays
from cgboost.files.fields import Fields
from cgboost.losses import BUILT_IN

MAX_DEPTH = 12


@dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for a parameter that a file could not hold. No rule accepts it, so `fit` stops."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, which the model file could not hold: give it again with set_params>"


class OwnObjectError(TypeError):
    """Only a pickle can hold the object. The message is the name of its class."""


class _Text(NamedTuple):
    """A type whose values are written as one string."""

    cls: type
    write: Callable[[Any], str]
    read: Callable[[str], Any]


_TEXTS = {
    "float": _Text(float, repr, float),
    "bytes": _Text(bytes, bytes.hex, bytes.fromhex),
    "decimal": _Text(Decimal, str, Decimal),
    "date": _Text(dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "datetime": _Text(dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "time": _Text(dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": _Text(
        dt.timedelta,
        lambda span: str(span // dt.timedelta.resolution),
        lambda text: int(text) * dt.timedelta.resolution,
    ),
    "unsaved": _Text(Unsaved, lambda unsaved: unsaved.name, Unsaved),
}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_TEXT_TAGS = {text.cls: tag for tag, text in _TEXTS.items()}
_TAGS = (*_TEXTS, *_COLLECTIONS, "dict", "array", "scalar", "loss", "object")


class Writer:
    """A pickle's writer collects the user's own objects in `objects`. A file's has None."""

    def __init__(self, objects: list[Any] | None) -> None:
        self.objects = objects

    def write(self, value: Any, depth: int = 0) -> Any:
        cls = type(value)
        if cls in (NoneType, bool, int, str) or (cls is float and math.isfinite(value)):
            return value
        if depth >= MAX_DEPTH:
            return self.own(value)
        written = self._known(value, lambda inner: self.write(inner, depth + 1))
        if written is not None:
            return written
        if self.objects is None and (equivalent := _equivalent(value)) is not None:
            return self.write(equivalent, depth + 1)
        return self.own(value)

    def _known(self, value: Any, write: Callable[[Any], Any]) -> Any:
        cls = type(value)
        if cls is list:
            return list(map(write, value))
        if cls in _COLLECTIONS.values():
            items = value if cls is tuple else sorted(value, key=repr)  # the same file every time
            return {"type": cls.__name__, "items": list(map(write, items))}
        if cls is dict:
            return {"type": "dict", "keys": write(list(value)), "items": write([*value.values()])}
        if cls in _TEXT_TAGS and type(getattr(value, "tzinfo", None)) in (NoneType, dt.timezone):
            return {"type": _TEXT_TAGS[cls], "text": _TEXTS[_TEXT_TAGS[cls]].write(value)}
        if (cls is np.ndarray or isinstance(value, np.generic)) and arrays.can_write(value):
            tag = "array" if cls is np.ndarray else "scalar"
            return {"type": tag} | arrays.write(np.asarray(value), write)
        if cls in BUILT_IN.values():
            option = value._option and value._option.attribute
            if list(vars(value)) == [option] * bool(option):
                written = write(vars(value).get(option))
                return {"type": "loss", "name": value.name, "option": written}
        return None

    def own(self, value: Any) -> dict[str, Any]:
        if self.objects is None:
            raise OwnObjectError(type(value).__name__)
        self.objects.append(value)
        return {"type": "object", "index": len(self.objects) - 1}

    def each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.optional(value) for name, value in values.items()}

    def optional(self, value: Any) -> Any:
        """For what predictions do not need: a file notes that it was left out."""
        try:
            return self.write(value)
        except OwnObjectError as error:
            return self.write(Unsaved(str(error)))


def _equivalent(value: Any) -> Any:
    """An equal value of a type that a file can hold, or None."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "__array__") and not isinstance(value, np.generic | type):
        return np.asarray(value)
    if isinstance(value, dt.datetime) and not getattr(value, "nanosecond", 0):
        return dt.datetime.fromisoformat(value.isoformat())
    return None


class Reader:
    """`skips_trees` is for trying out a new document, whose trees were checked in writing."""

    def __init__(self, objects: list[Any], skips_trees: bool = False) -> None:
        self.objects, self.skips_trees, self.arrays = objects, skips_trees, arrays.ArrayReader()

    def field(self, fields: Fields, name: str) -> Any:
        return self.read(fields.get(name), fields.path(name))

    def each(self, fields: Fields) -> dict[str, Any]:
        return {name: self.field(fields, name) for name in fields.content}

    def read(self, content: Any, place: str) -> Any:
        if type(content) is list:
            return [self.read(entry, place) for entry in content]
        if type(content) is np.ndarray:
            raise ValueError(f"{place} must be a value, not a bare array")
        if type(content) is not dict:
            return content
        fields = Fields(content, place)
        try:
            return self._tagged(fields.choice("type", _TAGS), fields)
        except (TypeError, ArithmeticError) as error:  # such as an unhashable key
            raise ValueError(f"{place} cannot be {reprlib.repr(content)}: {error}") from error

    def _tagged(self, tag: str, fields: Fields) -> Any:
        if tag in _TEXTS:
            return _TEXTS[tag].read(fields.get("text", str))
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](self._list(fields, "items"))
        if tag == "dict":
            return dict(zip(self._list(fields, "keys"), self._list(fields, "items"), strict=True))
        if tag == "loss":
            loss: Any = BUILT_IN[fields.choice("name", BUILT_IN)]
            return loss() if loss._option is None else loss(self.field(fields, "option"))
        if tag == "object":
            return self.own(fields)
        array = self.arrays.read(fields, lambda entry: self.read(entry, fields.place))
        return array if tag == "array" else array[()]

    def own(self, fields: Fields) -> Any:
        index = fields.get("index", int)
        fields.require("index", 0 <= index < len(self.objects), "be that of a pickled object")
        return self.objects[index]

    def _list(self, fields: Fields, name: str) -> Any:
        return self.read(fields.get(name, list), fields.path(name))
