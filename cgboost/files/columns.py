"""What a model knows about its columns."""

from __future__ import annotations

from itertools import pairwise
from types import NoneType
from typing import Any, get_args

from cgboost.data.column import Column, Layout
from cgboost.data.levels import MAX_LEVELS
from cgboost.data.scalars import DESCRIPTIONS
from cgboost.data.schema import Schema
from cgboost.files.fields import Fields
from cgboost.files.values import Reader, Writer


def write(schema: Schema, writer: Writer) -> list[dict[str, Any]]:
    return [
        {
            "name": column.name,
            "kind": column.kind,
            "levels": writer.write(list(column.levels)),
            "pooled": column.is_pooled,
            "layout": column.layout,
        }
        for column in schema.columns
    ]


def read(fitted: Fields, reader: Reader) -> Schema:
    columns = [_read_column(fields, reader) for fields in fitted.parts("columns")]
    names = {column.name for column in columns}
    fitted.require("columns", columns, "not be empty")
    are_distinct = None not in names and len(names) == len(columns)
    fitted.require("columns", names == {None} or are_distinct, "have distinct names, or none")
    return Schema(columns)


def _read_column(fields: Fields, reader: Reader) -> Column:
    levels = tuple(reader.read(fields.get("levels", list), fields.path("levels")))
    are_plain = all(type(level) in (str, int, float) and level == level for level in levels)
    fields.require("levels", are_plain, "hold text or numbers")
    keys = [(type(level) is str, level) for level in levels]
    is_sorted = all(low < high for low, high in pairwise(keys))
    fields.require("levels", is_sorted, "be distinct and in order, numbers before text")
    name, kind = fields.get("name", str, NoneType), fields.choice("kind", DESCRIPTIONS)
    layout: Layout = "dense"
    if "layout" in fields.content:
        layout = fields.choice("layout", get_args(Layout))
    column = Column(name, kind, levels, fields.get("pooled", bool), layout)
    fields.require("levels", column.n_levels <= MAX_LEVELS, f"number at most {MAX_LEVELS:,}")
    needs_levels = column.is_pooled or kind in ("text", "mixed")
    fields.require("levels", levels or not needs_levels, "not be empty in a column of categories")
    return column
