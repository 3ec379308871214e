"""The start of an ONNX graph: from the user's columns to numbers and level codes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cgboost.data.columns.column import Column
from cgboost.data.columns.schema import Schema
from cgboost.data.columns.words import BLANK_TEXTS
from cgboost.data.messages import listed
from cgboost.export import onnx_text
from cgboost.export.graph import Graph


class Inputs(NamedTuple):
    numbers: str  # (rows, columns)
    codes: dict[int, str]  # (rows,) by column: a level's code, `n_levels` if unseen, then missing
    given: Mapping[int, str] = {}  # (rows,) by column of categories: its values as they came


def start_graph(schema: Schema) -> tuple[Graph, Inputs]:
    for position, column in enumerate(schema.columns):
        _check(column, schema.label(position))
    if schema.names is None and not any(c.kind == "text" or c.is_ordered for c in schema.columns):
        graph = Graph(["X"])
        return graph, _from_matrix(graph, schema)
    graph = Graph(schema.shown_names)
    return graph, _from_columns(graph, schema)


def _check(column: Column, label: str) -> None:
    if column.name == "":
        problem = "is nameless, and an ONNX input needs a name; rename it"
    elif column.kind == "mixed":
        problem = "mixes text and numbers, and an ONNX input has one type; convert it to strings"
    elif any(isinstance(level, int) and float(level) != level for level in column.levels):
        problem = "has integer levels that float64 cannot hold; convert it to strings"
    elif set(BLANK_TEXTS) <= set(column.levels):
        problem = f"has all of {listed(BLANK_TEXTS)}, so no text can mean missing; replace one"
    else:
        return
    raise ValueError(f"to_onnx cannot export this model: {label} {problem} and fit again")


def _from_matrix(graph: Graph, schema: Schema) -> Inputs:
    matrix = graph.add_input("X", np.float64, (schema.n_columns,))
    coded = [position for position, column in enumerate(schema.columns) if column.is_coded]
    given = {position: graph.apply("Gather", matrix, position, axis=1) for position in coded}
    codes = {i: _codes(graph, schema.columns[i], values) for i, values in given.items()}
    return Inputs(matrix, codes, given)


def _from_columns(graph: Graph, schema: Schema) -> Inputs:
    numbers, codes, given = [], {}, {}
    for position, name in enumerate(schema.shown_names):
        column = schema.columns[position]
        values = graph.add_input(name, object if column.kind == "text" else np.float64)
        given[position] = values
        if column.is_ignored:
            values = graph.apply("Expand", 0.0, graph.apply("Shape", values))
        elif column.is_ordered:
            ranks = np.append(np.arange(len(column.levels)), [np.nan, np.nan])
            values = graph.apply("Gather", ranks, _codes(graph, column, values))
        elif column.is_coded:
            codes[position] = _codes(graph, column, values)
            values = graph.apply("Cast", codes[position], to=graph.DOUBLE)
        numbers.append(graph.apply("Unsqueeze", values, [1]))
    return Inputs(graph.apply("Concat", *numbers, axis=1), codes, given)


def _codes(graph: Graph, column: Column, values: str) -> str:
    missing = len(column.by_code) + 1 if np.isnan(column.gap_code) else int(column.gap_code)
    other = column.pool_code  # without a pool, this is the code after the last
    code_of = {level: code for code, level in enumerate(column.by_code) if level is not ...}
    if column.kind != "text":
        codes = graph.looked_up(values, code_of, np.float64, -1)
        singles = graph.apply("Cast", graph.apply("Cast", values, to=graph.FLOAT), to=graph.DOUBLE)
        rounded = graph.looked_up(singles, column.by_single, np.float64, other)
        codes = graph.apply("Where", graph.apply("Less", codes, 0), rounded, codes)
        return graph.apply("Where", graph.apply("IsNaN", values), missing, codes)
    code_of = dict.fromkeys(BLANK_TEXTS, missing) | code_of
    if column.is_exact or not column.levels:
        return graph.looked_up(values, code_of, object, other)
    return onnx_text.level_codes(graph, values, code_of, column)
