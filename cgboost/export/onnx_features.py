"""Derived features in an ONNX graph, by the same steps as the loops of `features/_derive.pyx`."""

from __future__ import annotations

from functools import singledispatchmethod

import numpy as np
from onnx import TensorProto

from cgboost.data.columns.schema import Schema
from cgboost.data.columns.words import BLANK_TEXTS
from cgboost.export import onnx_text
from cgboost.export.graph import Graph, Value
from cgboost.export.onnx_inputs import Inputs
from cgboost.features.arithmetic import Arithmetic
from cgboost.features.calendar import Calendar
from cgboost.features.derived import Derived, loops
from cgboost.features.features import Features
from cgboost.features.scores import Score
from cgboost.features.series import Series
from cgboost.features.statistics import Statistics
from cgboost.features.text import LevelScore, WordScore
from cgboost.features.tokens import TokenScore
from cgboost.runtime.arrays import Floats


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

    @singledispatchmethod
    def build(self, derived: Derived) -> Value:
        raise NotImplementedError(f"{type(derived).__name__} has no ONNX builder")

    @build.register
    def _calendar(self, derived: Calendar) -> Value:
        apply, seconds = self.graph.apply, self._column(*derived.columns)
        if derived.zone is not None:
            starts, offsets = derived.zone.T
            have_begun = apply(
                "Cast", apply("GreaterOrEqual", seconds, starts), to=self.graph.DOUBLE
            )
            changes = np.diff(offsets, prepend=offsets[0])[:, None]
            seconds = seconds + (apply("MatMul", have_begun, changes) + offsets[0])
        return _calendar_part(seconds, *derived.captions)

    @build.register
    def _arithmetic(self, derived: Arithmetic) -> Value:
        operator = {"sum": "Add", "product": "Mul", "ratio": "Div"}[derived.captions[0]]
        first, second = map(self._clipped, map(self._column, derived.columns), derived.limits)
        return self.graph.apply(operator, first, second * derived.factor)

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

    def _clipped(self, values: Value, limits: Floats) -> Value:
        """NaN stays NaN, which the operator for clipping does not promise."""
        apply, (low, high) = self.graph.apply, limits.T
        values = apply("Where", apply("Less", values, low), low, values)
        return apply("Where", apply("Greater", values, high), high, values)

    def _digit(self, column: Value, edges: Floats | None) -> Value:
        apply = self.graph.apply
        if edges is not None:
            below = apply(
                "Cast", apply("Greater", column, np.append(edges, np.inf)), to=self.graph.DOUBLE
            )
            column = apply("Where", apply("IsNaN", column), column, apply("ReduceSum", below, [1]))
        return apply(
            "Where", apply("LessOrEqual", apply("Abs", column), 1e250), column, loops.GAP_DIGIT
        )

    def _place(self, derived: Statistics | Series) -> Value:
        """Each row's among the keys, as a vector. Any other key comes after them."""
        key, *digits = map(self._digit, map(self._column, derived.columns), derived.edges)
        for digit in digits:
            key = key * loops.RADIX + digit
        places = {each: place for place, each in enumerate(derived.keys.tolist())}
        key = self.graph.apply("Squeeze", key, [1])
        return self.graph.looked_up(key, places, np.float64, len(places))

    @build.register
    def _statistics(self, derived: Statistics) -> Value:
        return self.graph.apply("Gather", derived.values, self._place(derived))

    @build.register
    def _series(self, derived: Series) -> Value:
        apply, (last, step, spacing, reach) = self.graph.apply, derived.clock.tolist()
        times = self._column(derived.columns[-1])
        is_gap, place = apply("IsNaN", times), apply("Unsqueeze", self._place(derived), [1])
        steps = apply("Clip", (apply("Where", is_gap, last, times) - last) / step, -1e9, 1e9)
        period = apply("Floor", steps + 0.5)
        back = apply("Clip", period * -1 // spacing + 1, 0.0, derived.states.shape[1] / 2 - 1)

        def pair(table: Floats, index: Value) -> list[Value]:
            table = np.pad(table, ((0, 1), (0, 0)), constant_values=np.nan)
            at = apply(
                "Add",
                apply("Mul", place, table.shape[1] // 2),
                apply("Cast", index, to=TensorProto.INT64),
            )
            return [apply("Gather", each, at) for each in table.reshape(-1, 2).T.copy()]

        level, slope = pair(derived.states, back)
        factor, addend = pair(derived.seasons, period % (derived.seasons.shape[1] // 2))
        ahead = apply("Clip", period + back * spacing, 0.0, reach)
        return apply("Where", is_gap, np.nan, (level + slope * ahead) * factor + addend)

    @build.register
    def _score(self, derived: Score) -> Value:
        apply, limit = self.graph.apply, loops.LARGEST_TERM
        columns = apply("Concat", *map(self._column, derived.columns), axis=1)
        columns = self._clipped(columns, derived.limits)
        scaled = (columns - derived.origins) * derived.scales
        clipped = apply("Where", apply("IsNaN", scaled), 0.0, apply("Clip", scaled, -limit, limit))
        squashed = clipped / apply("Sqrt", clipped * clipped * (1 / 9) + 1)
        indicators = apply("Cast", apply("Equal", columns, derived.origins), to=self.graph.DOUBLE)
        terms = squashed + indicators * (derived.scales == 0)
        if derived.bands is not None:
            lows, highs = list[Value](), list[Value]()
            for echoes, slopes, low, high in derived.bands.T.reshape(2, 4, -1):
                middle = apply("Gather", terms, echoes.astype(np.int64), axis=1) * slopes
                lows.append(middle + low)
                highs.append(middle + high)
            terms = apply("Min", apply("Max", terms, apply("Min", *lows)), apply("Max", *highs))
        points = apply("MatMul", terms, derived.weights)
        if (centres := derived.centres) is None:
            return points
        squares = apply("ReduceSum", points * points, [1]) + apply("MatMul", points, -2 * centres.T)
        distances = apply("Sqrt", squares + (np.square(centres).sum(axis=1) + loops.KERNEL_FLOOR))
        return apply("MatMul", distances, derived.coefficients)

    @build.register
    def _levels(self, derived: LevelScore) -> Value:
        [position], n_known = derived.columns, len(derived.vocabulary)
        dtype = object if self.schema.columns[position].kind == "text" else np.float64
        found = self.graph.looked_up(self.inputs.given[position], derived.places, dtype, n_known)
        return self.graph.apply("Gather", np.pad(derived.values, ((0, 1), (0, 0))), found)

    @build.register
    def _words(self, derived: WordScore) -> Value:
        [position] = derived.columns
        scores = onnx_text.word_scores(self.graph, self.inputs.given[position], derived)
        return self.graph.apply(
            "Where", self.graph.apply("IsNaN", self._column(position)), 0.0, scores
        )

    @build.register
    def _tokens(self, derived: TokenScore) -> Value:
        apply, texts = self.graph.apply, self.inputs.given[derived.columns[0]]
        blanks = self.graph.looked_up(texts, dict.fromkeys(BLANK_TEXTS, 1), object, 0)
        is_blank = apply("Unsqueeze", apply("Equal", blanks, 1), [1])
        return apply("Where", is_blank, 0.0, onnx_text.token_scores(self.graph, texts, derived))


def _calendar_part(seconds: Value, part: str) -> Value:
    days = seconds // 86400
    if part == "month_end":
        return (_calendar_part(days * 86400 + 86400, "day") * -1 + 32) // 31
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
