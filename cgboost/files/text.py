"""A document as strict JSON in UTF-8."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from cgboost.runtime.arrays import Array

MAX_NESTING = 64
MAX_EXPANSION, FREE_EXPANSION = (
    20,
    2**20,
)  # what compressed text may unpack to: a factor, plus bytes

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # in depth, as signed bytes


def as_list(array: Array) -> list[Any]:
    """Booleans become 0 and 1, and floats that JSON has no number for become words."""
    listed: list[Any] = (array.view(np.uint8) if array.dtype == bool else array).tolist()
    for index in np.flatnonzero(~np.isfinite(array)):
        listed[index] = repr(listed[index])
    return listed


def write(document: dict[str, Any], write_array: Callable[[Array], Any] = as_list) -> bytes:
    text = json.dumps(
        document, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=write_array
    )
    # A lone surrogate has no UTF-8, and this gives JSON's own escape for it.
    return f"{text}\n".encode(errors="backslashreplace")


def read(content: bytes, read_object: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    _check_nesting(content)
    try:
        text = content.decode("utf-8-sig")
        return json.loads(text, parse_constant=_refuse_constant, object_hook=read_object)
    except ValueError as error:
        raise ValueError(f"it is cut short or is not JSON ({error})") from error


def most_unpacked(file_size: int) -> int:
    return MAX_EXPANSION * file_size + FREE_EXPANSION


def _check_nesting(content: bytes) -> None:
    """The parser recurses, and would overrun the stack under a raised recursion limit."""
    steps = np.frombuffer(_STRING.sub(b"", content).translate(_STEPS, _NOT_BRACKETS), np.int8)
    if steps.cumsum(dtype=np.int32).max(initial=0) > MAX_NESTING:
        raise ValueError(f"it is nested more than {MAX_NESTING} deep")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")
