"""Trees as parallel arrays. The kernels check nothing, so all that they rely on is checked here."""

from __future__ import annotations

import base64
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np

from cgboost.files.fields import Fields, float_list
from cgboost.model.tree import NODE, Tree
from cgboost.runtime.arrays import Array

_MAX_LISTED = (
    256  # a set with more levels is written as bits, so a file stays near the model's size
)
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


def _left_levels(tree: Tree) -> list[list[int] | str | None]:
    entries: list[list[int] | str | None] = [None] * len(tree.nodes)
    for node in np.flatnonzero(tree.nodes["set_words"]).tolist():
        levels = tree.levels_of(node)
        if len(levels) <= _MAX_LISTED:
            entries[node] = levels.tolist()
        else:
            bits = np.packbits(np.bincount(levels), bitorder="little")
            entries[node] = base64.b64encode(bits.tobytes()).decode()
    return entries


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
    starts_in_tree = set_starts[:-1] - np.repeat(set_starts[roots], sizes)
    fields.require("levels", np.all(starts_in_tree <= _INT32_MAX), "take under 8 GiB in a tree")
    sets = _read_sets(fields, nodes, set_starts, n_levels)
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


def _read_sets(fields: Fields, nodes: Array, set_starts: Array, n_levels: Array) -> Array:
    """The sets can be far larger than their text, so they are made after every check."""
    entries = fields.list_of("levels", list, str, NoneType, length=len(nodes))
    has_set = np.array([entry is not None for entry in entries], bool)
    need = "be a set at each split on a categorical column, and null elsewhere"
    fields.require("levels", np.array_equal(has_set, nodes["set_words"] > 0), need)
    lists = {node: entry for node, entry in enumerate(entries) if type(entry) is list}
    joined = Fields({"levels": list(chain.from_iterable(lists.values()))}, fields.place)
    levels = joined.integers("levels", 0, _INT32_MAX)
    owners = np.repeat(np.fromiter(lists, np.intp), list(map(len, lists.values())))
    bits = {node: _bits(fields, entry) for node, entry in enumerate(entries) if type(entry) is str}
    limits = n_levels[nodes["feature"]]
    fit = np.all(levels < limits[owners]) and all(
        8 * (len(each) - 1) + each[-1].bit_length() <= limits[node] for node, each in bits.items()
    )
    fields.require("levels", fit, "be below the number of levels in their column")
    content = np.zeros(4 * set_starts[-1], np.uint8)
    places = 4 * set_starts[owners] + levels // 8
    np.bitwise_or.at(content, places, (1 << levels % 8).astype(np.uint8))
    for node, each in bits.items():
        content[4 * set_starts[node] :][: len(each)] = np.frombuffer(each, np.uint8)
    return content.view("<u4").astype(np.uint32, copy=False)


def _bits(fields: Fields, text: str) -> bytes:
    try:
        content = base64.b64decode(text, validate=True)
    except ValueError as error:
        raise ValueError(f"{fields.path('levels')} must hold lists or Base64 ({error})") from error
    fields.require("levels", content and content[-1], "end with a byte that has a bit set")
    return content
