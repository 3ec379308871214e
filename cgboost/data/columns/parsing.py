"""Reads plain decimals, and ISO dates and times, that arrive as text."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from cgboost.data.columns import scalars
from cgboost.data.columns.cells import Cells
from cgboost.data.columns.scalars import Kind, Plain
from cgboost.data.columns.spelling import tidy
from cgboost.data.sources.arrays import EXACT_INTEGERS

# The parsers accept more than this, such as "1_000", or "10-12" as a time with a zone.
_SHAPES = re.compile(
    r"(?P<missing>|nan|nat|<na>)"
    r"|(?P<integer>[-+]?\d{1,300})"
    r"|(?P<decimal>[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf|infinity))"
    r"|(?P<date>\d{4}-(?:\d\d-\d\d|W\d\d(?:-\d)?)(?:[T ]\d.*)?|\d{8}T\d.*)"
    r"|(?P<month>\d{4}-\d\d)"
    r"|(?P<time>\d\d:\d\d.*)",
    re.ASCII | re.IGNORECASE,
)
_PARSERS: dict[str | None, Callable[[str], Any]] = {
    "missing": lambda text: None,
    "date": dt.datetime.fromisoformat,
    "month": lambda text: dt.datetime.strptime(text, "%Y-%m"),
    "time": dt.time.fromisoformat,
}
_CODE = re.compile(r"0\d+|\+?\d{16,}")
_MOST_CHECKED = 10


def parse(value: Plain) -> tuple[Kind, Plain | None]:
    """What a value spells, as `scalars.plain` gives it. Any other text comes back as it is."""
    if not isinstance(value, str):
        return "number", value
    if (shape := _SHAPES.fullmatch(text := tidy(value))) is None:
        return "text", value
    if shape.lastgroup == "decimal":
        return "number", float(text)
    if shape.lastgroup == "integer":
        return "number", int(text)
    try:
        return scalars.plain(_PARSERS[shape.lastgroup](text), "")
    except ValueError:
        return "text", value


def is_code(value: Plain) -> bool:
    """Whether these are digits that a number would not keep: a leading zero, or too many."""
    if not isinstance(value, str) or not _CODE.fullmatch(text := value.strip()):
        return False
    return text[0] == "0" or float(text) >= EXACT_INTEGERS


def parsed(cells: Cells, keeps_codes: bool = False) -> Cells | None:
    """A column of text as numbers or as times, if all that is not blank spells the same kind."""
    assert cells.codes is not None
    kind: Kind = "empty"
    values: list[Plain] = []
    used, places = np.flatnonzero(cells.are_used()), []
    for text in cells.values[used]:
        found, value = parse(text)
        if value is not None:
            if found == "text" or kind not in ("empty", found) or (keeps_codes and is_code(text)):
                return None
            kind = found
            values.append(value)
        places.append(-1 if value is None else len(values) - 1)
    new_codes = np.full(len(cells.values) + 1, -1)
    new_codes[used] = places
    return Cells(kind, np.array(values, object), new_codes[cells.codes])


def spellings_of_one_number(texts: Cells, numbers: Cells) -> list[str]:
    """Texts such as the versions "3.1" and "3.10", which `parsed` has made the same number."""
    if numbers.kind != "number" or texts.codes is None or numbers.codes is None:
        return []
    values, counts = np.unique(numbers.values.astype(np.float64), return_counts=True)
    for value in values[counts > 1][:_MOST_CHECKED]:
        found = texts.values[np.unique(texts.codes[numbers.numbers() == value])]
        if len(spellings := {tidy(each) for each in found if isinstance(each, str)}) > 1:
            return sorted(spellings)
    return []
