"""Whole ONNX models: raw scores, then the link."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto

from cgboost.data.schema import Schema
from cgboost.export.graph import Graph
from cgboost.export.onnx_inputs import start_graph
from cgboost.export.onnx_trees import raw_scores
from cgboost.model.forest import Forest
from cgboost.model.links import LARGEST_LOG
from cgboost.runtime.arrays import Array


def regressor(
    forest: Forest, schema: Schema, shape: tuple[int, ...], levels: list[float] | None
) -> ModelProto:
    """`shape` is that of one row's target, and `levels` are the quantiles, if a list of them."""
    graph, values = _scored(forest, schema)
    if levels is not None:
        shape = (len(levels),)
        ascending = graph.apply("TopK", values, shape, largest=0)
        values = graph.apply("Gather", ascending, np.argsort(np.argsort(levels)), axis=1)
    elif forest.link == "log":
        values = graph.apply("Exp", graph.apply("Min", values, LARGEST_LOG))
    if not shape:
        values = graph.apply("Squeeze", values, [1])
    graph.add_output("prediction", values, np.float64, shape)
    return graph.model()


def classifier(forest: Forest, schema: Schema, classes: Array) -> ModelProto:
    graph, raw = _scored(forest, schema)
    if forest.n_outputs == 1:
        raw = graph.apply("Mul", raw, [0.0, 2.0 if forest.link == "half_logit" else 1.0])
    graph.add_output("probabilities", graph.apply("Softmax", raw), np.float64, (len(classes),))
    labels = _labels(classes)
    likeliest = graph.apply("ArgMax", raw, axis=1, keepdims=0)
    graph.add_output("label", graph.apply("Gather", labels, likeliest), labels.dtype, ())
    return graph.model()


def _scored(forest: Forest, schema: Schema) -> tuple[Graph, str]:
    graph, inputs = start_graph(schema)
    return graph, raw_scores(graph, inputs, forest, schema)


def _labels(classes: Array) -> Array:
    """Numbers and booleans stay so; any other label becomes its text."""
    plain = np.array(classes.tolist()) if classes.dtype == object else classes
    return plain if plain.dtype.kind in "biuf" else np.array(list(map(str, classes)), object)
