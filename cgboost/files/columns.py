"""What a model knows about its columns: their names, and runs of columns of the same type."""

from __future__ import annotations

from dataclasses import fields as dataclass_fields
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from cgboost.data.columns.column import TEXT_KINDS, Column
from cgboost.data.columns.levels import MAX_LEVELS
from cgboost.data.columns.scalars import DESCRIPTIONS
from cgboost.data.columns.schema import Schema
from cgboost.files.fields import Fields
from cgboost.files.values import Reader, Writer
from cgboost.runtime.arrays import Array

# A column takes memory, so beyond this many a file must pay for them with a run for every few.
FREE_COLUMNS, COLUMNS_PER_RUN = 2**22, 16

_all_but_name = attrgetter(*(each.name for each in dataclass_fields(Column)[1:]))


def write(schema: Schema, writer: Writer) -> dict[str, Any]:
    numbers: dict[Any, int] = {}
    types: list[dict[str, Any]] = []
    of_columns = np.empty(schema.n_columns, np.int64)
    start = 0
    for column, same in groupby(schema.columns):
        length = len(list(same))
        if column.is_coded:  # it keeps its own record of the levels that it has warned of
            of_columns[start : start + length] = np.arange(len(types), len(types) + length)
            types += [_write_type(column, writer)] * length
        else:
            number = numbers.setdefault(_all_but_name(column), len(types))
            of_columns[start : start + length] = number
            if number == len(types):
                types.append(_write_type(column, writer))
        start += length
    starts_run = np.append(True, of_columns[1:] != of_columns[:-1])
    if schema.n_columns > FREE_COLUMNS:
        starts_run[::COLUMNS_PER_RUN] = True
    has_names = schema.columns[0].name is not None
    return {
        "names": [column.name for column in schema.columns] if has_names else None,
        "types": types,
        "run_types": of_columns[starts_run],
        "run_lengths": np.diff(np.flatnonzero(starts_run), append=schema.n_columns),
    }


def _write_type(column: Column, writer: Writer) -> dict[str, Any]:
    return {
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
        "words": column.has_words,
        "parsed": column.is_parsed,
        "unseen": column.unseen_share,
        "zone": column.zone,
    }


def read(fields: Fields, reader: Reader) -> Schema:
    types = [_read_type(each, reader) for each in fields.parts("types")]
    columns = np.repeat(*_read_runs(fields, types)).tolist()
    if fields.get("names") is None:
        return Schema(columns)
    names = fields.list_of("names", str, length=len(columns))
    fields.require("names", len(set(names)) == len(names), "be distinct")
    pairs = zip(names, columns, strict=True)
    return Schema(Column(name, *_all_but_name(column)) for name, column in pairs)


def _read_runs(fields: Fields, types: list[Column]) -> tuple[Array, Array]:
    numbers = fields.integers("run_types", 0, len(types) - 1)
    fields.require("run_types", len(numbers), "not be empty")
    lengths = fields.integers("run_lengths", 1, FREE_COLUMNS, len(numbers))
    most = max(FREE_COLUMNS, COLUMNS_PER_RUN * len(lengths))
    fields.require("run_lengths", lengths.sum() <= most, f"total at most {most:,}")
    uses = np.bincount(numbers, lengths, len(types))[[column.is_coded for column in types]]
    fields.require("run_types", np.all(uses == 1), "give each type with levels to one column")
    return np.fromiter(types, object)[numbers], lengths


def _read_type(fields: Fields, reader: Reader) -> Column:
    levels = tuple(reader.read(fields.get("levels", list), fields.path("levels")))
    are_plain = all(type(level) in (str, int, float) and level == level for level in levels)
    fields.require("levels", are_plain, "hold text or numbers")
    fields.require("levels", len(set(levels)) == len(levels), "be distinct")
    kind = fields.choice("kind", DESCRIPTIONS)
    column = Column(
        None,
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
        has_words=fields.get("words", bool),
        is_parsed=fields.get("parsed", bool),
        unseen_share=fields.get("unseen", float, int),
        zone=fields.get("zone", str, type(None)),
    )
    fields.require("unseen", 0 <= column.unseen_share <= 1, "be a share")
    fields.require("words", kind == "text" or not column.has_words, "be false except for text")
    fields.require("levels", column.n_levels <= MAX_LEVELS, f"number at most {MAX_LEVELS:,}")
    has_levels = column.is_coded or column.is_ignored or kind not in TEXT_KINDS
    fields.require("levels", has_levels, "not be empty in a column of categories")
    most = len(levels) * column.is_pooled
    fields.require("after_pool", 0 <= column.n_after_pool <= most, f"be from 0 to {most}")
    can_be_ordered = levels and not column.is_pooled
    need = "be false in a column that is pooled or has no levels"
    fields.require("ordered", can_be_ordered or not column.is_ordered, need)
    return column
