"""The middle of an ONNX graph: from numbers and level codes to raw scores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from cgboost.export.graph import Graph, Value
from cgboost.export.onnx_inputs import Inputs
from cgboost.features.features import Features
from cgboost.model.forest import Forest
from cgboost.model.tree import Tree
from cgboost.runtime.arrays import Array

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6


def raw_scores(graph: Graph, inputs: Inputs, forest: Forest, features: Features) -> str:
    """Shaped (rows, outputs)."""
    trees = [_with_a_split(tree) for tree in forest.trees]
    places = np.arange(features.count)  # of each feature among the columns that the trees read
    places[list(inputs.codes)] = features.count + np.arange(len(inputs.codes))
    attributes = _attributes([tree.nodes for tree in trees], forest.outputs, places)
    if sets := [members for tree in trees for members in _members(tree, features)]:
        attributes["membership_values"] = np.concatenate(sets)
    columns = _numbers_and_codes(graph, inputs)
    sums = graph.apply("TreeEnsemble", columns, n_targets=forest.n_outputs, **attributes)
    if forest.lines:
        sums = graph.apply("Add", _lines(graph, inputs, forest), sums)
    return graph.apply("Add", forest.start, sums)


def _lines(graph: Graph, inputs: Inputs, forest: Forest) -> Value:
    features, outputs, slopes, centres, lows, highs = map(
        np.array, zip(*(line[:6] for line in forest.lines), strict=True)
    )
    values = graph.apply("Gather", inputs.numbers, features, axis=1)
    values = graph.apply("Where", graph.apply("IsNaN", values), centres, values)
    moves = graph.apply("Min", graph.apply("Max", values, lows), highs) - centres
    if later := forest.later:
        times = graph.apply("Gather", inputs.numbers, [later.feature], axis=1)
        serve = [
            [float(line.period is None or line.period.is_later == side) for line in forest.lines]
            for side in (True, False)
        ]
        moves = moves * graph.apply("Where", graph.apply("Greater", times, later.last), *serve)
    return graph.apply("MatMul", moves, np.eye(forest.n_outputs)[outputs] * slopes[:, None])


def _with_a_split(tree: Tree) -> Tree:
    """ONNX wants a split at the root, so a lone leaf becomes two alike."""
    if len(tree.nodes) > 1:
        return tree
    nodes = np.repeat(tree.nodes, 3)
    nodes["feature"][0], nodes["left"][0] = 0, 1
    return tree._replace(nodes=nodes)


def _numbers_and_codes(graph: Graph, inputs: Inputs) -> str:
    codes = [
        graph.apply("Unsqueeze", graph.apply("Cast", each, to=graph.DOUBLE), [1])
        for each in inputs.codes.values()
    ]
    return graph.apply("Concat", inputs.numbers, *codes, axis=1) if codes else inputs.numbers


def _members(tree: Tree, features: Features) -> Iterator[Array]:
    """For each split on categories, the codes that go left, and then NaN to end them.

    Each set also has -1, which is no row's code, since a set may not be empty.
    """
    for node in np.flatnonzero(tree.nodes["set_words"]).tolist():
        feature, missing_left = tree.nodes[["feature", "missing_left"]][node]
        missing = [features.n_levels[feature] + 1] if missing_left else []
        yield np.concatenate([[-1], tree.levels_of(node), missing, [np.nan]])


def _attributes(tables: list[Array], outputs: Array, places: Array) -> dict[str, Any]:
    nodes, sizes = np.concatenate(tables), [len(table) for table in tables]
    roots = np.cumsum(sizes) - sizes
    is_leaf = nodes["left"] < 0
    numbers = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum()) - 1
    splits = nodes[~is_leaf]
    left = (nodes["left"] + np.repeat(roots, sizes))[~is_leaf]
    modes = np.where(splits["set_words"], _BRANCH_MEMBER, _BRANCH_LEQ)
    return {
        "tree_roots": numbers[roots].tolist(),
        "nodes_modes": modes.astype(np.uint8),
        "nodes_featureids": places[splits["feature"]].tolist(),
        "nodes_splits": splits["threshold"],
        "nodes_missing_value_tracks_true": splits["missing_left"].tolist(),
        "nodes_truenodeids": numbers[left].tolist(),
        "nodes_trueleafs": is_leaf[left].astype(int).tolist(),
        "nodes_falsenodeids": numbers[left + 1].tolist(),
        "nodes_falseleafs": is_leaf[left + 1].astype(int).tolist(),
        "leaf_targetids": np.repeat(outputs, sizes)[is_leaf].tolist(),
        "leaf_weights": nodes["value"][is_leaf],
    }
