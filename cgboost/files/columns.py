"""What a model knows about its columns."""

from __future__ import annotations

from types import NoneType
from typing import Any

from cgboost.data.column import TEXT_KINDS, Column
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
            "after_pool": column.n_after_pool,
            "ordered": column.is_ordered,
            "exact": column.is_exact,
            "gaps": column.has_gaps,
            "numbered": column.is_numbered,
            "sparse": column.is_sparse,
            "ignored": column.is_ignored,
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
    fields.require("levels", len(set(levels)) == len(levels), "be distinct")
    name, kind = fields.get("name", str, NoneType), fields.choice("kind", DESCRIPTIONS)
    column = Column(
        name,
        kind,
        levels,
        is_pooled=fields.get("pooled", bool),
        n_after_pool=fields.get("after_pool", int),
        is_ordered=fields.get("ordered", bool),
        is_exact=fields.get("exact", bool),
        has_gaps=fields.get("gaps", bool),
        is_numbered=fields.get("numbered", bool),
        is_sparse=fields.get("sparse", bool),
        is_ignored=fields.get("ignored", bool),
    )
    fields.require("levels", column.n_levels <= MAX_LEVELS, f"number at most {MAX_LEVELS:,}")
    has_levels = column.is_coded or column.is_ignored or kind not in TEXT_KINDS
    fields.require("levels", has_levels, "not be empty in a column of categories")
    most = len(levels) * column.is_pooled
    fields.require("after_pool", 0 <= column.n_after_pool <= most, f"be from 0 to {most}")
    can_be_ordered = levels and not column.is_pooled
    need = "be false in a column that is pooled or has no levels"
    fields.require("ordered", can_be_ordered or not column.is_ordered, need)
    return column
