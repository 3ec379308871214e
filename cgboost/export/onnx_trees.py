"""The middle of an ONNX graph: from numbers and level codes to raw scores.

Category splits do not use `BRANCH_MEMBER`, which takes ONNX Runtime 1.22 exponential time to load.
Each looks its answer up in a table of bits instead, and the trees read that as one more column.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from cgboost.data.schema import Schema
from cgboost.export.graph import Graph
from cgboost.export.onnx_inputs import Inputs
from cgboost.model.forest import Forest
from cgboost.model.tree import Tree
from cgboost.runtime.arrays import Array

_CATEGORY_SPLITS_AT_ONCE = 256  # each takes 8 bytes for every row of a batch
# ONNX Runtime 1.22 misreads a root whose children, a leaf and a split, have the same number.
_UNUSED_LEAVES = 2


def raw_scores(graph: Graph, inputs: Inputs, forest: Forest, schema: Schema) -> str:
    """Shaped (rows, outputs)."""
    scores: Any = forest.start
    trees = [_with_a_split(tree) for tree in forest.trees]
    for group in _groups(trees):
        columns = _replace_category_splits(graph, inputs, trees[group], schema)
        outputs = np.arange(group.start, group.stop) % forest.n_outputs
        attributes = _attributes([tree.nodes for tree in trees[group]], outputs)
        part = graph.apply("TreeEnsemble", columns, n_targets=forest.n_outputs, **attributes)
        scores = graph.apply("Add", scores, part)
    return str(scores)


def _with_a_split(tree: Tree) -> Tree:
    """A copy to edit. ONNX wants a split at the root, so a lone leaf becomes two alike."""
    if len(tree.nodes) > 1:
        return tree._replace(nodes=tree.nodes.copy())
    nodes = np.repeat(tree.nodes, 3)
    nodes["feature"][0], nodes["left"][0] = 0, 1
    return tree._replace(nodes=nodes)


def _groups(trees: list[Tree]) -> Iterator[slice]:
    start = n_splits = 0
    for stop, tree in enumerate(trees, 1):
        n_splits += int(np.count_nonzero(tree.nodes["set_words"]))
        if n_splits >= _CATEGORY_SPLITS_AT_ONCE or stop == len(trees):
            yield slice(start, stop)
            start, n_splits = stop, 0


def _replace_category_splits(
    graph: Graph, inputs: Inputs, trees: list[Tree], schema: Schema
) -> str:
    """Point each at a new column that is 0 for rows that go left. Returns all the columns."""
    splits_of = defaultdict(list)
    for tree in trees:
        for node in np.flatnonzero(tree.nodes["set_words"]).tolist():
            splits_of[int(tree.nodes["feature"][node])].append((tree, node))
    blocks, width = [inputs.numbers], schema.n_columns
    for feature, splits in splits_of.items():
        goes_right = np.ones((schema.n_levels[feature] + 2, len(splits)), bool)
        for place, (tree, node) in enumerate(splits):
            goes_right[tree.levels_of(node), place] = False
            goes_right[-1, place] = not tree.nodes["missing_left"][node]
            tree.nodes["feature"][node], tree.nodes["threshold"][node] = width + place, 0.5
        blocks.append(_looked_up(graph, goes_right, inputs.codes[feature]))
        width += len(splits)
    return graph.apply("Concat", *blocks, axis=1) if splits_of else inputs.numbers


def _looked_up(graph: Graph, table: Array, codes: str) -> str:
    """Rows of a boolean table, with a positive number for true."""
    byte, bit = np.divmod(np.arange(table.shape[1]), 8)
    packed = graph.apply("Gather", np.packbits(table, axis=1, bitorder="little"), codes)
    spread = graph.apply("Gather", packed, byte, axis=1)
    bits = graph.apply("BitwiseAnd", spread, (1 << bit).astype(np.uint8))
    return graph.apply("Cast", bits, to=graph.DOUBLE)


def _attributes(tables: list[Array], outputs: Array) -> dict[str, Any]:
    nodes, sizes = np.concatenate(tables), [len(table) for table in tables]
    roots = np.cumsum(sizes) - sizes
    is_leaf = nodes["left"] < 0
    numbers = np.where(is_leaf, is_leaf.cumsum() + _UNUSED_LEAVES, (~is_leaf).cumsum()) - 1
    splits = nodes[~is_leaf]
    left = (nodes["left"] + np.repeat(roots, sizes))[~is_leaf]
    return {
        "tree_roots": numbers[roots].tolist(),
        "nodes_modes": np.zeros(len(splits), np.uint8),  # BRANCH_LEQ
        "nodes_featureids": splits["feature"].tolist(),
        "nodes_splits": splits["threshold"],
        "nodes_missing_value_tracks_true": splits["missing_left"].tolist(),
        "nodes_truenodeids": numbers[left].tolist(),
        "nodes_trueleafs": is_leaf[left].astype(int).tolist(),
        "nodes_falsenodeids": numbers[left + 1].tolist(),
        "nodes_falseleafs": is_leaf[left + 1].astype(int).tolist(),
        "leaf_targetids": [0] * _UNUSED_LEAVES + np.repeat(outputs, sizes)[is_leaf].tolist(),
        "leaf_weights": np.pad(nodes["value"][is_leaf], (_UNUSED_LEAVES, 0)),
    }
