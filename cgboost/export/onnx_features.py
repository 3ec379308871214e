"""Derived features in an ONNX graph, by the same steps as the loops of `data/_derive.pyx`."""

from __future__ import annotations

from typing import Any

import numpy as np

from cgboost.data.derived import Arithmetic, Calendar, Derived, Score, Statistics, TextScore, loops
from cgboost.data.features import Features
from cgboost.data.schema import Schema
from cgboost.export.graph import Graph, Value
from cgboost.export.onnx_inputs import Inputs, looked_up


def feature_inputs(graph: Graph, columns: Inputs, features: Features) -> Inputs:
    """What the trees read, from what the user's columns hold."""
    if features.are_the_columns:
        return columns
    inputs, builder = enumerate(features.inputs.tolist()), _Builder(graph, columns, features.schema)
    codes = {feature: columns.codes[i] for feature, i in inputs if i in columns.codes}
    plain = graph.apply("Gather", columns.numbers, features.inputs, axis=1)
    derived = [builder.build(each) for each in features.derived]
    return Inputs(graph.apply("Concat", plain, *derived, axis=1), codes)


class _Builder:
    """Every value here is a matrix with a row for each of the table's."""

    def __init__(self, graph: Graph, inputs: Inputs, schema: Schema) -> None:
        self.graph, self.inputs, self.schema = graph, inputs, schema
        self.columns: dict[int, Value] = {}

    def build(self, derived: Derived) -> Value:
        if isinstance(derived, TextScore):
            return self._text(derived)
        columns = [self._column(position) for position in derived.columns]
        if isinstance(derived, Calendar):
            return _calendar_part(columns[0], derived.captions[0])
        if isinstance(derived, Arithmetic):
            operator = {"sum": "Add", "product": "Mul", "ratio": "Div"}[derived.captions[0]]
            return self.graph.apply(operator, columns[0], columns[1] * derived.factor)
        if isinstance(derived, Statistics):
            return self._statistics(derived, columns)
        assert isinstance(derived, Score)
        return self._score(derived, self.graph.apply("Concat", *columns, axis=1))

    def _column(self, position: int) -> Value:
        """As in a `Table`: a level's code, -1 if it is unseen, and NaN if it is missing."""
        if position not in self.columns:
            apply = self.graph.apply
            if position in self.inputs.codes:
                numbers = np.append(np.arange(self.schema.n_levels[position]), [-1, np.nan])
                column = apply(
                    "Unsqueeze", apply("Gather", numbers, self.inputs.codes[position]), [1]
                )
            else:
                column = apply("Gather", self.inputs.numbers, [position], axis=1)
            self.columns[position] = column
        return self.columns[position]

    def _statistics(self, derived: Statistics, columns: list[Value]) -> Value:
        apply = self.graph.apply
        key, *digits = [
            apply("Where", apply("LessOrEqual", apply("Abs", each), 1e250), each, loops.GAP_DIGIT)
            for each in columns
        ]
        for digit in digits:
            key = key * loops.RADIX + digit
        places = {each: place for place, each in enumerate(derived.keys.tolist())}
        found = looked_up(self.graph, apply("Squeeze", key, [1]), places, np.float64, len(places))
        return apply("Gather", derived.values, found)

    def _score(self, derived: Score, columns: Value) -> Value:
        apply, limit = self.graph.apply, loops.LARGEST_TERM
        scaled = (columns - derived.origins) * derived.scales
        clipped = apply("Where", apply("IsNaN", scaled), 0.0, apply("Clip", scaled, -limit, limit))
        squashed = clipped / apply("Sqrt", clipped * clipped * (1 / 9) + 1)
        indicators = apply("Cast", apply("Equal", columns, derived.origins), to=self.graph.DOUBLE)
        points = apply("MatMul", squashed + indicators * (derived.scales == 0), derived.weights)
        if (centres := derived.centres) is None:
            return points
        squares = apply("ReduceSum", points * points, [1]) + apply("MatMul", points, -2 * centres.T)
        distances = apply("Sqrt", squares + (np.square(centres).sum(axis=1) + loops.KERNEL_FLOOR))
        return apply("MatMul", distances, derived.coefficients)

    def _text(self, derived: TextScore) -> Value:
        apply, [position] = self.graph.apply, derived.columns
        column, n_known = self.schema.columns[position], len(derived.vocabulary)
        values = np.vstack([derived.values, np.zeros(len(derived.captions))])
        places: dict[Any, int] = {entry: place for place, entry in enumerate(derived.vocabulary)}
        given = self.inputs.given[position]
        if derived.separator is None:
            dtype = object if column.kind == "text" else np.float64
            return apply("Gather", values, looked_up(self.graph, given, places, dtype, n_known))
        # A word is listed with each closing mark, and without one unless it ends in a mark itself.
        forms = {
            word + mark: place for word, place in places.items() for mark in loops.CLOSING_MARKS
        }
        forms |= {
            word: place for word, place in places.items() if word[-1:] not in loops.CLOSING_MARKS
        }
        # The operators refuse a table of no rows, and give no column if every text is blank.
        padded = apply("Concat", np.array([derived.separator], object), given, axis=0)
        lowered = apply("StringNormalizer", padded, case_change_action="LOWER", locale="C")
        words = apply("StringSplit", lowered, delimiter=derived.separator)
        found = looked_up(self.graph, words, forms, object, n_known)
        known = apply("Cast", apply("Less", found, n_known), to=self.graph.DOUBLE)
        sums = apply("ReduceSum", apply("Gather", values, found), [1], keepdims=0)
        scores = sums / apply("Sqrt", apply("Max", apply("ReduceSum", known, [1]), 1.0))
        scores = apply("Slice", scores, [1], [np.iinfo(np.int64).max], [0])
        return apply("Where", apply("IsNaN", self._column(position)), 0.0, scores)


def _calendar_part(seconds: Value, part: str) -> Value:
    days = seconds // 86400
    if part == "hour":
        return (seconds - days * 86400) / 3600
    if part == "weekday":
        return (days + 3) % 7
    quarters = ((days + 719468) * 4 + 3) % 146097 // 4 * 4 + 3
    day = quarters % 1461 // 4
    if part == "day_of_year":
        return (day + 60) % 366 + 1
    month = (day * 5 + 2) // 153
    return day + 1 - (month * 153 + 2) // 5 if part == "day" else (month + 2) % 12 + 1
