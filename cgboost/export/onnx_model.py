"""Whole ONNX models: raw scores, then the link."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from cgboost.export.forest import exported_forest
from cgboost.export.graph import Graph
from cgboost.export.onnx_features import feature_inputs
from cgboost.export.onnx_inputs import start_graph
from cgboost.export.onnx_trees import raw_scores
from cgboost.features.features import Features
from cgboost.model.fitted import Model
from cgboost.model.forest import Forest
from cgboost.model.links import LARGEST_LOG
from cgboost.model.offsets import Offsets
from cgboost.model.tasks import ClassTask, LabelTask, RegressionTask
from cgboost.runtime.arrays import Array


def build(model: Model[Any]) -> ModelProto:
    forest, task = exported_forest(model, "to_onnx"), model.task
    graph, raw = _scored(forest, model.features, model.offsets)
    if isinstance(task, LabelTask):
        return _labeller(graph, raw, forest)
    if isinstance(task, ClassTask):
        return _classifier(graph, raw, forest, task.classes)
    return _regressor(
        graph, raw, forest, task if isinstance(task, RegressionTask) else RegressionTask()
    )


def _regressor(graph: Graph, values: str, forest: Forest, task: RegressionTask) -> ModelProto:
    shape, levels = task.shape, task.levels
    if levels is not None:
        shape = (len(levels),)
        ascending = graph.apply("TopK", values, shape, largest=0)
        values = graph.apply("Gather", ascending, np.argsort(np.argsort(levels)), axis=1)
    elif forest.link == "log":
        values = graph.apply("Exp", graph.apply("Min", values, LARGEST_LOG))
    elif forest.link == "logit":
        values = _sigmoid(graph, values, forest)
    if not shape:
        values = graph.apply("Squeeze", values, [1])
    graph.add_output("prediction", values, np.float64, shape)
    return graph.model()


def _classifier(graph: Graph, raw: str, forest: Forest, classes: Array) -> ModelProto:
    if forest.n_outputs == 1:
        raw = graph.apply("Mul", raw, [0.0, 2.0 if forest.link == "half_logit" else 1.0])
    graph.add_output("probabilities", graph.apply("Softmax", raw), np.float64, (len(classes),))
    labels = _labels(classes)
    likeliest = graph.apply("ArgMax", raw, axis=1, keepdims=0)
    graph.add_output("label", graph.apply("Gather", labels, likeliest), labels.dtype, ())
    return graph.model()


def _labeller(graph: Graph, raw: str, forest: Forest) -> ModelProto:
    shape = (forest.n_outputs,)
    graph.add_output("probabilities", _sigmoid(graph, raw, forest), np.float64, shape)
    labels = graph.apply("Cast", graph.apply("Greater", raw, 0.0), to=TensorProto.INT64)
    graph.add_output("label", labels, np.int64, shape)
    return graph.model()


def _sigmoid(graph: Graph, raw: str, forest: Forest) -> str:
    """It is spelled out, since ONNX Runtime's own loses the digits of small probabilities."""
    against = graph.apply("Mul", raw, -2.0 if forest.link == "half_logit" else -1.0)
    odds = graph.apply("Exp", graph.apply("Min", against, LARGEST_LOG))
    return graph.apply("Div", 1.0, graph.apply("Add", odds, 1.0))


def _scored(forest: Forest, features: Features, offsets: Offsets) -> tuple[Graph, str]:
    graph, columns = start_graph(features.schema)
    raw = raw_scores(graph, feature_inputs(graph, columns, features), forest, features)
    for position in offsets.columns:
        offset = graph.apply("Gather", columns.numbers, [position], axis=1)
        is_exposure = position == offsets.exposure_column
        raw = graph.apply("Add", raw, graph.apply("Log", offset) if is_exposure else offset)
    if offsets.needs_argument:
        shape = (forest.n_outputs,) if forest.n_outputs > 1 else ()
        given = graph.add_input(graph.unused("offset"), np.float64, shape)
        raw = graph.apply("Add", raw, given if shape else graph.apply("Unsqueeze", given, [1]))
    return graph, raw


def _labels(classes: Array) -> Array:
    """Numbers and booleans stay so; any other label becomes its text."""
    plain = np.array(classes.tolist()) if classes.dtype == object else classes
    return plain if plain.dtype.kind in "biuf" else np.array(list(map(str, classes)), object)
