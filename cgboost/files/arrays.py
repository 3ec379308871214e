"""A NumPy array of labels or settings, with its dtype."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from cgboost.files.fields import Fields, flat_floats
from cgboost.runtime.arrays import Array

MAX_PADDING_BYTES = 2**24  # by which fixed-width text may exceed its characters
_MAX_EMPTY_AXIS = 2**16  # the other axis of an array that has no entries
_DTYPE = re.compile(r"[<>|](b1|[iu][1248]|f[248]|[US]\d{1,7}|[Mm]8(\[[A-Za-z]{1,2}\])?|O)|T")
_ENTRY_TYPES = {"b": bool, "i": int, "u": int, "M": int, "m": int, "U": str, "S": str, "T": str}


def can_write(array: Array) -> bool:
    return bool(_DTYPE.fullmatch(_dtype_name(array.dtype))) and array.ndim <= 2


def _dtype_name(dtype: np.dtype[Any]) -> str:
    return "T" if dtype.kind == "T" else dtype.str


def write(array: Array, write_object: Callable[[Any], Any]) -> dict[str, Any]:
    flat, kind = array.ravel(), array.dtype.kind
    entries: list[Any] | Array
    if kind == "O":
        entries = [write_object(entry) for entry in flat]
    elif kind == "f":
        entries = flat_floats(flat)
    elif kind == "S":
        entries = [entry.decode("latin-1") for entry in flat.tolist()]
    else:
        entries = (flat.astype(np.int64) if kind in "Mm" else flat).tolist()
    return {"dtype": _dtype_name(array.dtype), "shape": list(array.shape), "values": entries}


class ArrayReader:
    """Keeps count of the padding, which is memory that the document's size does not pay for."""

    def __init__(self) -> None:
        self.padding = 0

    def read(self, fields: Fields, read_object: Callable[[Any], Any]) -> Array:
        dtype = _read_dtype(fields)
        entries: Any = fields.floats("values") if dtype.kind == "f" else fields.get("values", list)
        shape = fields.integers("shape", 0, len(entries) or _MAX_EMPTY_AXIS).tolist()
        fits = len(shape) <= 2 and math.prod(shape) == len(entries)
        fields.require("shape", fits, f"be that of {len(entries)} values, on at most two axes")
        if dtype.kind == "O":
            return np.fromiter(map(read_object, entries), object, len(entries)).reshape(shape)
        if dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                return np.asarray(entries, dtype).reshape(shape)
        fields.list_of("values", _ENTRY_TYPES[dtype.kind])
        if dtype.kind in "US":
            self._count_padding(fields, dtype, entries)
        elif dtype.kind in "iuMm" and entries:
            limits = np.iinfo(dtype if dtype.kind in "iu" else np.dtype(np.int64))
            fits = limits.min <= min(entries) <= max(entries) <= limits.max
            fields.require("values", fits, f"fit the dtype {dtype}")
        if dtype.kind in "Mm":
            return np.array(entries, np.int64).astype(dtype).reshape(shape)
        if dtype.kind == "S":
            entries = [entry.encode("latin-1") for entry in entries]
        return np.array(entries, dtype).reshape(shape)

    def _count_padding(self, fields: Fields, dtype: np.dtype[Any], entries: list[str]) -> None:
        unit = 4 if dtype.kind == "U" else 1
        sizes = [unit * len(entry) for entry in entries]
        fields.require("values", max(sizes, default=0) <= dtype.itemsize, f"fit the dtype {dtype}")
        self.padding += dtype.itemsize * len(sizes) - sum(sizes)
        need = f"pad text by at most {MAX_PADDING_BYTES:,} bytes; use the dtype object"
        fields.require("dtype", self.padding <= MAX_PADDING_BYTES, need)


def _read_dtype(fields: Fields) -> np.dtype[Any]:
    name = fields.get("dtype", str)
    fields.require("dtype", _DTYPE.fullmatch(name), "be that of numbers, text, times or objects")
    try:
        dtype: np.dtype[Any] = np.dtype(name)
    except TypeError as error:
        raise ValueError(f"{fields.path('dtype')} is {name}, which this NumPy lacks") from error
    return dtype
