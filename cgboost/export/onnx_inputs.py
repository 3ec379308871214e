"""The start of an ONNX graph: from the user's columns to numbers and level codes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cgboost.data.column import Column
from cgboost.data.messages import listed
from cgboost.data.scalars import Plain
from cgboost.data.schema import Schema
from cgboost.export.graph import Graph
from cgboost.model.dump import feature_names

# ONNX has no null string. ONNX Runtime turns Python's nulls into the last three.
_MISSING_TEXTS = ("", "nan", "None", "<NA>")


class Inputs(NamedTuple):
    numbers: str  # (rows, columns)
    codes: dict[int, str]  # (rows,) by column: a level's code, `n_levels` if unseen, then missing


def start_graph(schema: Schema) -> tuple[Graph, Inputs]:
    for position, column in enumerate(schema.columns):
        _check(column, schema.label(position))
    if schema.names is None and all(column.kind != "text" for column in schema.columns):
        graph = Graph(["X"])
        return graph, _from_matrix(graph, schema)
    graph = Graph(feature_names(schema))
    return graph, _from_columns(graph, schema)


def _check(column: Column, label: str) -> None:
    if column.name == "":
        problem = "is nameless, and an ONNX input needs a name; rename it"
    elif column.kind == "mixed":
        problem = "mixes text and numbers, and an ONNX input has one type; convert it to strings"
    elif any(isinstance(level, int) and float(level) != level for level in column.levels):
        problem = "has integer levels that float64 cannot hold; convert it to strings"
    elif set(_MISSING_TEXTS) <= set(column.levels):
        problem = f"has all of {listed(_MISSING_TEXTS)}, so no text can mean missing; replace one"
    else:
        return
    raise ValueError(f"to_onnx cannot export this model: {label} {problem} and fit again")


def _from_matrix(graph: Graph, schema: Schema) -> Inputs:
    matrix = graph.add_input("X", np.float64, (schema.n_columns,))
    codes = {
        position: _codes(graph, column, graph.apply("Gather", matrix, position, axis=1))
        for position, column in enumerate(schema.columns)
        if column.levels
    }
    return Inputs(matrix, codes)


def _from_columns(graph: Graph, schema: Schema) -> Inputs:
    numbers, codes = [], {}
    for position, name in enumerate(feature_names(schema)):
        column = schema.columns[position]
        values = graph.add_input(name, object if column.kind == "text" else np.float64)
        if column.levels:
            codes[position] = _codes(graph, column, values)
            values = graph.apply("Cast", codes[position], to=graph.DOUBLE)
        numbers.append(graph.apply("Unsqueeze", values, [1]))
    return Inputs(graph.apply("Concat", *numbers, axis=1), codes)


def _codes(graph: Graph, column: Column, values: str) -> str:
    is_text, missing = column.kind == "text", column.n_levels + 1
    code_of: dict[Plain, int] = dict.fromkeys(_MISSING_TEXTS if is_text else (), missing)
    code_of |= {level: code for code, level in enumerate(column.levels)}
    codes = graph.apply(
        "LabelEncoder",
        values,
        keys_tensor=np.array(list(code_of), object if is_text else np.float64),
        values_tensor=np.array(list(code_of.values()), np.int64),
        default_tensor=np.array([len(column.levels)], np.int64),  # the pooled level, if any
    )
    return codes if is_text else graph.apply("Where", graph.apply("IsNaN", values), missing, codes)
