"""A forest's nodes as plain columns."""

from __future__ import annotations

import numpy as np

from cgboost.model.forest import Forest
from cgboost.runtime.arrays import Array


def node_columns(forest: Forest) -> dict[str, Array]:
    trees = forest.trees
    nodes = np.concatenate([tree.nodes for tree in trees])
    sizes = [len(tree.nodes) for tree in trees]
    tree_numbers = np.repeat(np.arange(len(trees)), sizes)
    is_split = nodes["left"] >= 0
    return {
        "tree": tree_numbers,
        "output": tree_numbers % forest.n_outputs,
        "node": np.concatenate([np.arange(size) for size in sizes]),
        "feature": nodes["feature"],
        "threshold": np.where(is_split & (nodes["set_words"] == 0), nodes["threshold"], np.nan),
        "missing_left": nodes["missing_left"].astype(bool),
        "left": nodes["left"],
        "right": nodes["left"] + is_split,
        "value": nodes["value"],
        "gain": nodes["gain"],
        "count": nodes["count"],
        "weight": nodes["weight"],
    }
