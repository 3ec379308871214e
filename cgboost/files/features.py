"""The derived features, each as its type and its fields."""

from __future__ import annotations

import dataclasses
from types import NoneType
from typing import Any

import numpy as np

from cgboost.data.derived import (
    Arithmetic,
    Calendar,
    Derived,
    LevelScore,
    Score,
    Statistics,
    WordScore,
)
from cgboost.data.features import Features
from cgboost.data.schema import Schema
from cgboost.files.fields import Fields
from cgboost.files.values import Reader, Writer

_TYPES: dict[str, type[Derived]] = {
    "calendar": Calendar,
    "arithmetic": Arithmetic,
    "statistics": Statistics,
    "score": Score,
    "levels": LevelScore,
    "words": WordScore,
}
# Any other field is an array of floats.
_FIELD_TYPES: dict[str, tuple[type, ...]] = {
    "factor": (float, int),
    "separator": (str, NoneType),
    "vocabulary": (list,),
    "edges": (list,),
    "bands": (np.ndarray, NoneType),
    "centres": (np.ndarray, NoneType),
    "coefficients": (np.ndarray, NoneType),
}


def write(features: Features, writer: Writer) -> dict[str, Any]:
    names = {cls: name for name, cls in _TYPES.items()}
    derived = [
        {"type": names[type(each)], "columns": list(each.columns), "captions": list(each.captions)}
        | {name: writer.write(getattr(each, name)) for name in _own_fields(type(each))}
        for each in features.derived
    ]
    return {"dropped": list(features.dropped), "derived": derived}


def _own_fields(cls: type[Derived]) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)][len(dataclasses.fields(Derived)) :]


def read(fields: Fields, reader: Reader, schema: Schema, roles: list[int]) -> Features:
    last = schema.n_columns - 1
    dropped = fields.integers("dropped", 0, last).tolist()
    derived = []
    for each in fields.parts("derived"):
        cls, columns = _TYPES[each.choice("type", _TYPES)], each.integers("columns", 0, last)
        each.require("columns", len(columns), "not be empty")
        own = [_read_field(each, name, reader) for name in _own_fields(cls)]
        derived.append(cls(tuple(columns.tolist()), tuple(each.list_of("captions", str)), *own))
    try:
        features = Features(schema, roles, dropped, derived)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"{fields.path('derived')} has a wrong field: {error}") from error
    fields.require("dropped", features.count and features.plain.count, "leave a feature")
    return features


def _read_field(fields: Fields, name: str, reader: Reader) -> Any:
    """The feature itself checks the shapes of its arrays."""
    value, types = reader.field(fields, name), _FIELD_TYPES.get(name, (np.ndarray,))
    names = " or ".join(cls.__name__ for cls in types)
    fields.require(name, isinstance(value, types), f"be of type {names}")
    if isinstance(value, np.ndarray):
        fields.require(name, value.dtype == np.float64, "have the dtype float64")
    return value
