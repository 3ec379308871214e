"""A forest's nodes and lines as plain columns."""

from __future__ import annotations

import numpy as np

from cgboost.data.columns.column import Column
from cgboost.data.columns.scalars import Plain
from cgboost.features.features import Features
from cgboost.model.forest import Forest
from cgboost.model.line import Line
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
    numbers = np.array([*features.inputs, *derived, -1], np.int32)
    names = np.array([*features.names, None], object)
    columns = {
        "tree": tree_numbers,
        "output": forest.outputs[tree_numbers],
        "node": node_numbers,
        "feature": numbers[nodes["feature"]],
        "feature_name": names[nodes["feature"]],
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
    if not forest.lines:
        return columns
    fields = zip(Line._fields[:-1], zip(*forest.lines, strict=True), strict=False)
    own = {name: np.array(it) for name, it in fields}
    if forest.later:
        own["is_later"] = np.array(
            [it.period.is_later if it.period else np.nan for it in forest.lines]
        )
    own |= {"feature": numbers[own["feature"]], "feature_name": names[own["feature"]]}
    blanks = {"tree": -1, "left": -1, "right": -1, "threshold": np.nan, "left_levels": None}
    for name, column in columns.items():
        own.setdefault(name, np.full(len(forest.lines), blanks.get(name, 0), column.dtype))
    gaps = np.full(len(nodes), np.nan)
    return {name: np.append(columns.get(name, gaps), own[name]) for name in columns | own}


def grades_up_to(column: Column, threshold: float) -> tuple[Plain, ...]:
    """The levels of an ordered column that a split sends left."""
    return column.levels[: int(np.clip(np.floor(threshold) + 1, 0, len(column.levels)))]


def gain_shares(forest: Forest, n_features: int) -> Floats:
    """Each feature's share of the gain of all splits and lines; zeros if there are none."""
    nodes = joined_nodes(forest.trees)
    is_split = nodes["left"] >= 0
    gains = np.bincount(nodes["feature"][is_split], nodes["gain"][is_split], n_features)
    gains = gains.astype(np.float64)
    for line in forest.lines:
        gains[line.feature] += line.gain
    return np.asarray(gains / (gains.sum() or 1.0), np.float64)
