"""The start of an ONNX graph: from the user's columns to numbers and level codes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from cgboost.data.column import Column
from cgboost.data.messages import listed
from cgboost.data.schema import Schema
from cgboost.data.spelling import tidy
from cgboost.export.graph import Graph

# ONNX has no null string. ONNX Runtime turns Python's nulls into the last three.
_MISSING_TEXTS = ("", "nan", "None", "<NA>")
_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")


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
    elif set(_MISSING_TEXTS) <= set(column.levels):
        problem = f"has all of {listed(_MISSING_TEXTS)}, so no text can mean missing; replace one"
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
        codes = looked_up(graph, values, code_of, np.float64, other)
        return graph.apply("Where", graph.apply("IsNaN", values), missing, codes)
    code_of = dict.fromkeys(_MISSING_TEXTS, missing) | code_of
    if column.is_exact or not column.levels:
        return looked_up(graph, values, code_of, object, other)
    exact = looked_up(graph, values, code_of, object, -1)
    loose = looked_up(graph, _stripped(graph, values), _spellings(column), object, other)
    return graph.apply("Where", graph.apply("Less", exact, 0), loose, exact)


def looked_up(graph: Graph, values: str, code_of: Mapping[Any, int], dtype: Any, other: int) -> str:
    return graph.apply(
        "LabelEncoder",
        values,
        keys_tensor=np.array(list(code_of), dtype),
        values_tensor=np.array(list(code_of.values()), np.int64),
        default_tensor=np.array([other], np.int64),
    )


def _spellings(column: Column) -> dict[str, int]:
    """ONNX cannot fold case or normalise text, so the usual ways to write each level are listed."""
    texts = [tidy(level) for level in column.levels if isinstance(level, str)]
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    spellings = dict.fromkeys(
        normalize(form, case(text)) for text in texts for case in cases for form in _FORMS
    )
    found = {text: int(code) for text in spellings if (code := column.find(text)) is not None}
    return found or {"": column.pool_code}


def _stripped(graph: Graph, texts: str) -> str:
    """Splitting at no space trims both ends. It gives no column if every text is blank."""
    words = graph.apply("StringSplit", texts, maxsplit=0)
    blanks = graph.apply("Expand", np.array([""], object), graph.apply("Shape", texts))
    padded = graph.apply("Concat", words, graph.apply("Unsqueeze", blanks, [1]), axis=1)
    return graph.apply("Gather", padded, 0, axis=1)
