"""A forest's nodes as plain columns."""

from __future__ import annotations

import numpy as np

from cgboost.data.columns.column import Column
from cgboost.data.columns.scalars import Plain
from cgboost.features.features import Features
from cgboost.model.forest import Forest
from cgboost.model.tree import joined_nodes
from cgboost.runtime.arrays import Array, Floats


def node_columns(forest: Forest, features: Features) -> dict[str, Array]:
    trees = forest.trees
    nodes = joined_nodes(trees)
    sizes = [len(tree.nodes) for tree in trees]
    tree_numbers = np.repeat(np.arange(len(trees)), sizes)
    node_numbers = np.concatenate([np.arange(size) for size in sizes])
    is_split = nodes["left"] >= 0
    left_levels = np.full(len(nodes), None, object)
    for place in np.flatnonzero(nodes["set_words"]):
        codes = trees[tree_numbers[place]].levels_of(node_numbers[place]).tolist()
        levels = features.columns[nodes["feature"][place]].by_code
        left_levels[place] = tuple(levels[code] for code in codes)
    are_ordered = np.array([column.is_ordered for column in features.columns])
    for place in np.flatnonzero(is_split & are_ordered[nodes["feature"]]):
        column = features.columns[nodes["feature"][place]]
        left_levels[place] = grades_up_to(column, nodes["threshold"][place])
    derived = features.schema.n_columns + np.arange(features.n_derived)
    return {
        "tree": tree_numbers,
        "output": tree_numbers % forest.n_outputs,
        "node": node_numbers,
        "feature": np.array([*features.inputs, *derived, -1], np.int32)[nodes["feature"]],
        "feature_name": np.array([*features.names, None], object)[nodes["feature"]],
        "threshold": np.where(is_split & (nodes["set_words"] == 0), nodes["threshold"], np.nan),
        "left_levels": left_levels,
        "missing_left": nodes["missing_left"].astype(bool),
        "left": nodes["left"],
        "right": nodes["left"] + is_split,
        "value": nodes["value"],
        "gain": nodes["gain"],
        "count": nodes["count"],
        "weight": nodes["weight"],
    }


def grades_up_to(column: Column, threshold: float) -> tuple[Plain, ...]:
    """The levels of an ordered column that a split sends left."""
    return column.levels[: int(np.clip(np.floor(threshold) + 1, 0, len(column.levels)))]


def gain_shares(forest: Forest, n_features: int) -> Floats:
    """Each feature's share of all the splits' gain; zeros if there is no split."""
    nodes = joined_nodes(forest.trees)
    is_split = nodes["left"] >= 0
    gains = np.bincount(nodes["feature"][is_split], nodes["gain"][is_split], n_features)
    return np.asarray(gains / (gains.sum() or 1.0), np.float64)
