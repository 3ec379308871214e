"""Trees as parallel arrays. The kernels check nothing, so all that they rely on is checked here."""

from __future__ import annotations

from itertools import chain
from types import NoneType
from typing import Any

import numpy as np

from cgboost.files.fields import Fields, float_list
from cgboost.model.tree import NODE, Tree
from cgboost.runtime.arrays import Array

MAX_SET_BYTES = 2**29
_INT32_MAX = 2**31 - 1


def write(trees: list[Tree]) -> dict[str, Any]:
    nodes = np.concatenate([np.empty(0, NODE), *(tree.nodes for tree in trees)])
    # A pickle that could never be loaded must fail now, while the model still exists.
    _check_numbers(Fields({}, "the model's trees"), nodes)
    return {
        "sizes": [len(tree.nodes) for tree in trees],
        "feature": nodes["feature"].tolist(),
        "left": nodes["left"].tolist(),
        "threshold": float_list(nodes["threshold"]),
        "levels": list(chain.from_iterable(map(_left_levels, trees))),
        "missing_left": nodes["missing_left"].tolist(),
        "value": float_list(nodes["value"]),
        "gain": float_list(nodes["gain"]),
        "weight": float_list(nodes["weight"]),
        "count": nodes["count"].tolist(),
    }


def _left_levels(tree: Tree) -> list[list[int] | None]:
    levels: list[list[int] | None] = [None] * len(tree.nodes)
    for node in np.flatnonzero(tree.nodes["set_words"]).tolist():
        levels[node] = tree.levels_of(node).tolist()
    return levels


def read(fields: Fields, n_levels: Array) -> list[Tree]:
    """`n_levels` has each column's number of levels, or 0 if it is not categorical."""
    sizes = fields.integers("sizes", 1, _INT32_MAX)
    n_nodes = int(sizes.sum())
    # The lists are measured before anything is allocated on the word of `sizes`.
    feature = fields.integers("feature", -1, len(n_levels) - 1, n_nodes)
    nodes = np.zeros(n_nodes, NODE)
    nodes["feature"] = feature
    nodes["left"] = fields.integers("left", -1, _INT32_MAX, n_nodes)
    nodes["missing_left"] = fields.integers("missing_left", 0, 1, n_nodes)
    nodes["count"] = fields.integers("count", 1, _INT32_MAX, n_nodes)
    for name in "threshold", "value", "gain", "weight":
        nodes[name] = fields.floats(name, n_nodes)
    nodes["set_words"] = np.where(feature < 0, 0, -(-n_levels[feature] // 32))
    roots = np.cumsum(sizes) - sizes
    _check_shape(fields, nodes, sizes, roots)
    _check_numbers(fields, nodes)
    set_starts = np.append(0, np.cumsum(nodes["set_words"], dtype=np.int64))
    sets = _read_sets(fields, nodes, set_starts, n_levels)
    starts_in_tree = set_starts[:-1] - np.repeat(set_starts[roots], sizes)
    nodes["set_start"] = np.where(nodes["set_words"] > 0, starts_in_tree, 0)
    return [
        Tree(nodes[root:end], sets[set_starts[root] : set_starts[end]])
        for root, end in zip(roots.tolist(), (roots + sizes).tolist(), strict=True)
    ]


def _check_shape(fields: Fields, nodes: Array, sizes: Array, roots: Array) -> None:
    """In breadth-first order, split k of a tree has nodes 2k + 1 and 2k + 2 as its children."""
    is_split = nodes["feature"] >= 0
    n_splits = np.append(0, np.cumsum(is_split))
    rank = n_splits[:-1] - np.repeat(n_splits[roots], sizes)
    position = np.arange(len(nodes)) - np.repeat(roots, sizes)
    are_whole = np.array_equal(sizes, 2 * (n_splits[roots + sizes] - n_splits[roots]) + 1)
    fields.require("sizes", are_whole, "count a root, and two children for each split")
    is_ordered = np.array_equal(nodes["left"], np.where(is_split, 2 * rank + 1, -1))
    fields.require("left", is_ordered, "number the children breadth first, and be -1 at a leaf")
    fields.require("left", np.all((nodes["left"] > position)[is_split]), "come after its parent")


def _check_numbers(fields: Fields, nodes: Array) -> None:
    weight = nodes["weight"]
    fields.require("threshold", not np.isnan(nodes["threshold"]).any(), "not be NaN")
    fields.require("value", np.isfinite(nodes["value"]).all(), "be finite")
    fields.require("gain", np.all(nodes["gain"] >= 0), "be at least 0")
    fields.require("weight", np.all((weight > 0) & (weight < np.inf)), "be positive and finite")
    set_bytes = 4 * nodes["set_words"].sum(dtype=np.int64)
    need = f"take at most {MAX_SET_BYTES:,} bytes, at a bit for each level of each split's column"
    fields.require("levels", set_bytes <= MAX_SET_BYTES, need)


def _read_sets(fields: Fields, nodes: Array, set_starts: Array, n_levels: Array) -> Array:
    entries = fields.list_of("levels", list, NoneType, length=len(nodes))
    has_set = np.array([entry is not None for entry in entries], bool)
    need = "be a list at each split on a categorical column, and null elsewhere"
    fields.require("levels", np.array_equal(has_set, nodes["set_words"] > 0), need)
    splits = np.flatnonzero(has_set)
    lists = [entries[split] for split in splits.tolist()]
    joined = Fields({"levels": list(chain.from_iterable(lists))}, fields.place)
    levels = joined.integers("levels", 0, _INT32_MAX)
    owners = np.repeat(splits, list(map(len, lists)))
    fit = np.all(levels < n_levels[nodes["feature"][owners]])
    fields.require("levels", fit, "be below the number of levels in their column")
    sets = np.zeros(set_starts[-1], np.uint32)
    np.bitwise_or.at(sets, set_starts[owners] + levels // 32, (1 << levels % 32).astype(np.uint32))
    return sets
