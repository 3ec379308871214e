"""A table's values as its owner knows them, for showing beside results."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from typing import Any

import numpy as np

from cgboost.data.columns.cells import Cells
from cgboost.data.columns.schema import Schema, Source
from cgboost.data.table import Table
from cgboost.runtime.arrays import Array

_EPOCH = dt.datetime(1970, 1, 1)
_TIMES: dict[str, Callable[[dt.timedelta], Any]] = {
    "datetime": lambda span: _EPOCH + span,
    "instant": lambda span: _EPOCH.replace(tzinfo=dt.UTC) + span,
    "duration": lambda span: span,
    "time": lambda span: (_EPOCH + span).time(),
}
TIME_KINDS = tuple(_TIMES)


def shown_values(schema: Schema, source: Source, table: Table, owner: str) -> Array:
    """`table`, which was read from `source`, with levels and times in place of their numbers."""
    numbers = table.values if isinstance(table.values, np.ndarray) else table.values.toarray()
    coded = [i for i, each in enumerate(schema.columns) if each.is_coded or each.kind in _TIMES]
    shown = np.array(numbers, object if coded else np.float64)
    places = schema.match(source, owner)
    for position in (each for each in coded if not schema.columns[each].is_ignored):
        given = source.cells(places[position], None)
        cells = schema.columns[position].converted(given, schema.label(position))
        shown[:, position] = np.nan if cells is None else _objects(cells)
    return shown


def _objects(cells: Cells) -> Array:
    values, codes = cells.coded()
    if cells.kind in _TIMES:
        values = [_time(cells.kind, float(seconds)) for seconds in values]
    return np.asarray(np.array([*values, np.nan], object)[codes])


def _time(kind: str, seconds: float) -> Any:
    try:
        return _TIMES[kind](dt.timedelta(seconds=seconds))
    except OverflowError:  # NumPy's dates reach further than Python's
        return seconds


def shown_number(kind: str, value: Any) -> Any:
    """A threshold or level of a column of this kind, as a time if the column holds times."""
    return _time(kind, float(value)) if kind in _TIMES else value
