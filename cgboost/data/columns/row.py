"""Reads one row of Python values as a table would be read, in a few microseconds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cgboost.data.columns import cells
from cgboost.data.columns.schema import Schema, Source
from cgboost.data.table import Table


class _RowReader:
    def __init__(self, schema: Schema) -> None:
        self.keys = [column.name for column in schema.columns]
        # For each column: the type that needs no converting, what converts others, and its label.
        self.readers: list[tuple[type | None, Callable[[Any, str], float], str]] = [
            (
                float if c.kind == "number" and not c.is_coded else None,
                c.encode_one,
                schema.label(i),
            )
            for i, c in enumerate(schema.columns)
        ]


_READERS: WeakKeyDictionary[Schema, _RowReader] = WeakKeyDictionary()


def read_row(schema: Schema, row: Any, text_columns: list[int], owner: str) -> Table:
    """A table of one row, with the cells of `text_columns`. `owner` names the estimator."""
    reader = _READERS.get(schema) or _READERS.setdefault(schema, _RowReader(schema))
    if type(row) not in (dict, list, tuple):
        row = _as_dict_or_sequence(row)
    try:
        values = [row[key] for key in reader.keys] if type(row) is dict else row
        if len(values) == schema.n_columns:
            numbers = [
                value if type(value) is ready else encode(value, label)
                for value, (ready, encode, label) in zip(values, reader.readers, strict=True)
            ]
            texts = {i: _own_value(schema, i, values[i]) for i in text_columns}
            return Table(np.array(numbers, np.float64, ndmin=2), texts)
    except (KeyError, OverflowError):
        pass
    # A table's reader matches keys of another type or spelling, and words each refusal.
    table = schema.read_quietly(source := Source([row]), None, owner)
    return schema.with_cells(table, source, None, text_columns, owner)


def _own_value(schema: Schema, position: int, value: Any) -> cells.Cells:
    label = schema.label(position)
    return schema.columns[position].own_values(cells.from_objects([value], label), label)


def _as_dict_or_sequence(row: Any) -> Any:
    if len(shape := getattr(row, "shape", ())) > 1:
        raise ValueError(f"row must be one row's values, but has shape {shape}; use predict")
    if hasattr(row, "keys"):
        return dict(row)
    if names := getattr(row, "_fields", None) or (isinstance(row, np.void) and row.dtype.names):
        return dict(zip(names, row, strict=True))
    if isinstance(row, np.ndarray) and shape:
        return row.tolist() if row.dtype.kind in "biuf" else list(row)
    if shape or (isinstance(row, Sequence) and not isinstance(row, str | bytes)):
        return list(row)
    raise TypeError(f"row must be a dict or a sequence of values, not {type(row).__name__}")
