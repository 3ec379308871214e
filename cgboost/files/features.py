"""The derived features, each as its type and its fields."""

from __future__ import annotations

import dataclasses
from types import NoneType
from typing import Any

import numpy as np

from cgboost.data.columns.schema import Schema
from cgboost.features.derived import Derived
from cgboost.features.features import TYPES, Features
from cgboost.files.fields import Fields
from cgboost.files.values import Reader, Writer

_NAMED = {cls.name: cls for cls in TYPES}
_ANNOTATED: dict[str, tuple[type, ...]] = {
    "Floats": (np.ndarray,),
    "float": (float, int),
    "str": (str,),
    "list": (list,),
    "None": (NoneType,),
}


def write(features: Features, writer: Writer) -> dict[str, Any]:
    derived = [
        {"type": each.name, "columns": list(each.columns), "captions": list(each.captions)}
        | {name: writer.write(getattr(each, name)) for name in _own_fields(type(each))}
        for each in features.derived
    ]
    return {"dropped": list(features.dropped), "derived": derived}


def _own_fields(cls: type[Derived]) -> dict[str, str]:
    """Each one's annotation, without what a list holds."""
    own = dataclasses.fields(cls)[len(dataclasses.fields(Derived)) :]
    return {field.name: str(field.type).partition("[")[0] for field in own}


def read(fields: Fields, reader: Reader, schema: Schema, roles: list[int]) -> Features:
    last = schema.n_columns - 1
    dropped = fields.integers("dropped", 0, last).tolist()
    derived = []
    for each in fields.parts("derived"):
        cls, columns = _NAMED[each.choice("type", _NAMED)], each.integers("columns", 0, last)
        each.require("columns", len(columns), "not be empty")
        own = [_read_field(each, *field, reader) for field in _own_fields(cls).items()]
        derived.append(cls(tuple(columns.tolist()), tuple(each.list_of("captions", str)), *own))
    try:
        features = Features(schema, roles, dropped, derived)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"{fields.path('derived')} has a wrong field: {error}") from error
    fields.require("dropped", features.count and features.plain.count, "leave a feature")
    return features


def _read_field(fields: Fields, name: str, annotation: str, reader: Reader) -> Any:
    """The feature itself checks the shapes of its arrays."""
    value = reader.field(fields, name)
    types = tuple(cls for each in annotation.split(" | ") for cls in _ANNOTATED[each])
    names = " or ".join(cls.__name__ for cls in types)
    fields.require(name, isinstance(value, types), f"be of type {names}")
    if isinstance(value, np.ndarray):
        fields.require(name, value.dtype == np.float64, "have the dtype float64")
    return value
