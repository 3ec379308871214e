"""A document as a ZIP archive: its arrays as raw bytes, and the rest as JSON.

All the arrays share one member, since a member each would cost more than the rest of a load.
"""

from __future__ import annotations

import io
import math
import zipfile
import zlib
from typing import Any, BinaryIO

import numpy as np

from cgboost.files import text
from cgboost.files.fields import Fields
from cgboost.runtime.arrays import Array

MAGIC = b"PK\x03\x04"

_DOCUMENT, _ARRAYS = "document.json", "arrays.bin"
_KEY = "$array"
_INTEGERS = {name: np.iinfo(f"<{name}") for name in ("u1", "i1", "u2", "i2", "u4", "i4", "i8")}
_TYPES = ("bit", *_INTEGERS, "f8")
# `zipfile` raises all of these on damage. A RuntimeError is for a feature that it lacks.
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError


def write(document: dict[str, Any]) -> bytes:
    parts: list[Array] = []
    content = text.write(document, lambda array: _write_array(array, parts))
    packed = _zipped(content, parts, zipfile.ZIP_DEFLATED)
    size = len(content) + sum(part.nbytes for part in parts)
    if size > text.most_unpacked(len(packed)):  # it would be taken for a ZIP bomb
        return _zipped(content, parts, zipfile.ZIP_STORED)
    return packed


def _zipped(content: bytes, parts: list[Array], method: int) -> bytes:
    # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
    document, arrays = zipfile.ZipInfo(_DOCUMENT), zipfile.ZipInfo(_ARRAYS)
    arrays.file_size = sum(part.nbytes for part in parts)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(document, content, method, compresslevel=1)
        with archive.open(arrays, "w") as member:  # it is stored, since floats hardly compress
            member.writelines(part.data for part in parts)
    return file.getvalue()


def _write_array(array: Array, parts: list[Array]) -> dict[str, Any]:
    """Adds the array's bytes to `parts`, and returns what stands for it in the JSON."""
    if array.dtype.kind != "f":
        name = _integer_type(int(array.min(initial=0)), int(array.max(initial=0)))
        is_bits = name == "bit"
        parts.append(np.packbits(array, bitorder="little") if is_bits else array.astype(f"<{name}"))
        return {_KEY: name, "length": len(array)}
    bits = np.ascontiguousarray(array, "<f8").view("<i8")  # which tell -0.0 from 0.0
    if not _repays_a_table(bits):
        parts.append(bits)
        return {_KEY: "f8", "length": len(bits)}
    distinct, places = np.unique(bits, return_inverse=True)
    written = _write_array(places, parts)
    parts.append(distinct)
    return {_KEY: "f8", "length": len(distinct), "places": written}


def _repays_a_table(bits: Array) -> bool:
    """Whether the distinct values, and a place for each entry, would save a tenth of the bytes."""
    sample = bits[:: math.isqrt(len(bits)) // 8 + 1]  # large enough to have repeats, if many do
    if _count_distinct(sample) >= len(sample):
        return False
    n_distinct = _count_distinct(bits)
    place_size = np.min_scalar_type(n_distinct - 1).itemsize
    return 8 * n_distinct + place_size * len(bits) < 0.9 * bits.nbytes


def _count_distinct(bits: Array) -> int:
    ordered = np.sort(bits)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1


def _integer_type(low: int, high: int) -> str:
    if low >= 0 and high <= 1:
        return "bit"
    return next(name for name, each in _INTEGERS.items() if each.min <= low and high <= each.max)


def read(file: BinaryIO, file_size: int) -> Any:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [archive.getinfo(name) for name in (_DOCUMENT, _ARRAYS)]
            if sum(member.file_size for member in members) > text.most_unpacked(file_size):
                raise ValueError(f"it unpacks to more than {text.MAX_EXPANSION} times its size")
            content, arrays = (_unzipped(archive, member) for member in members)
    except _ZIP_ERRORS as error:
        raise ValueError(f"its ZIP archive is cut short, damaged or no model ({error})") from error
    reader = _BytesReader(arrays)
    document = text.read(content, reader.read)
    if reader.rest:
        raise ValueError(f"{_ARRAYS} has {len(reader.rest):,} bytes that belong to no array")
    return document


def _unzipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Only these two methods, with a size to read, keep `zipfile` within the declared size."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} must be stored or deflated")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)  # to the end, where the checksum is compared


class _BytesReader:
    """Each array takes the next bytes, so no file can make many arrays of the same ones."""

    def __init__(self, content: bytes) -> None:
        self.rest = memoryview(content)

    def read(self, content: dict[str, Any]) -> Any:
        if _KEY not in content:
            return content
        fields = Fields(content, "an array")
        name, length = fields.choice(_KEY, _TYPES), fields.get("length", int)
        size = -(-length // 8) if name == "bit" else length * int(name[1])
        fields.require("length", length >= 0 and size <= len(self.rest), f"fit in {_ARRAYS}")
        own, self.rest = self.rest[:size], self.rest[size:]
        if name == "bit":
            return np.unpackbits(np.frombuffer(own, np.uint8), bitorder="little")[:length]
        array = np.frombuffer(own, f"<{name}")
        return (
            array.take(fields.integers("places", 0, length - 1)) if "places" in content else array
        )
