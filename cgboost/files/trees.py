"""Trees as parallel lists, without what follows from the rest.

The kernels check nothing, so all that they rely on is checked here and in `_nodes`.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from cgboost.files import _nodes, sets
from cgboost.files.fields import Fields
from cgboost.model.tree import Tree, joined_nodes
from cgboost.runtime.arrays import Array

INT32_MAX = 2**31 - 1


def write(trees: list[Tree]) -> dict[str, Any]:
    # A pickle that could never be loaded must fail now, while the model still exists.
    place = "the model's trees"
    try:
        lists, lost = _nodes.take_apart(trees)
    except ValueError as error:
        raise ValueError(f"{place} {error}") from error
    if lost:
        nodes = joined_nodes(trees)
        lists |= {name: nodes[name].copy() for name in lost}
    _check_numbers(Fields({}, place), lists)
    n_words = lists.pop("set_words")
    return lists | {"weight": lists.get("weight")} | sets.write(trees, n_words[n_words > 0])


def _check_numbers(fields: Fields, lists: dict[str, Array]) -> None:
    fields.require("threshold", not np.isnan(lists["threshold"]).any(), "not be NaN")
    fields.require("value", np.isfinite(lists["value"]).all(), "be finite")
    fields.require("gain", np.all(lists["gain"] >= 0), "be at least 0")
    fields.require("count", np.all(lists["count"] > 0), "be positive")
    if (weight := lists.get("weight")) is not None:
        fields.require("weight", np.all((weight > 0) & (weight < np.inf)), "be positive and finite")


def read_sizes(fields: Fields) -> Array:
    return fields.integers("sizes", 1, INT32_MAX)


def read(fields: Fields, n_levels: Array) -> list[Tree]:
    """`n_levels` has each column's number of levels, or 0 if it is not categorical."""
    lists = _read_lists(fields, len(n_levels))
    n_levels = n_levels.take(lists["feature"])
    lists["set_words"] = sets.words_for(n_levels).astype(np.int32)
    of_every_node = _take_full_lists(fields, lists)
    try:
        nodes, set_bounds = _nodes.put_together(lists)
    except ValueError as error:
        raise ValueError(f"{fields.place} {error}") from error
    for name, values in of_every_node.items():
        nodes[name] = values
    words = sets.read(fields, n_levels[n_levels > 0])
    bounds = np.append(0, np.cumsum(lists["sizes"]))
    return list(map(Tree, _pieces(nodes, bounds), _pieces(words, set_bounds)))


def _read_lists(fields: Fields, n_features: int) -> dict[str, Array]:
    sizes = read_sizes(fields)
    # This list is measured before anything is allocated on the word of `sizes`.
    is_split = fields.integers("is_split", 0, 1, int(sizes.sum()), np.uint8)
    n_splits = int(np.count_nonzero(is_split))
    lists = {
        "sizes": sizes,
        "is_split": is_split,
        "feature": fields.integers("feature", 0, n_features - 1, n_splits, np.int32),
        "missing_left": fields.integers("missing_left", 0, 1, dtype=np.int32),
        "count": fields.integers("count", 1, INT32_MAX, dtype=np.int32),
    } | {name: fields.floats(name) for name in ("threshold", "gain", "value")}
    if fields.get("weight") is not None:
        lists["weight"] = fields.floats("weight", len(is_split))
    _check_numbers(fields, lists)
    return lists


def _take_full_lists(fields: Fields, lists: dict[str, Array]) -> dict[str, Array]:
    """Those with an entry for every node. Stand-ins for only the nodes that use them are left."""
    n_nodes, n_splits = len(lists["is_split"]), len(lists["feature"])
    lengths = {
        "threshold": n_splits - np.count_nonzero(lists["set_words"]),
        "gain": n_splits,
        "missing_left": n_splits,
        "value": n_nodes - n_splits,
        "count": n_nodes - n_splits,
    }
    full = {}
    for name, length in lengths.items():
        if len(values := lists[name]) != length:
            fields.require(name, len(values) == n_nodes, f"have {length} or {n_nodes} entries")
            full[name], lists[name] = values, np.zeros(length, values.dtype)
    if (weight := lists.get("weight", full.get("count"))) is not None:
        full["weight"] = weight
    return full


def _pieces(array: Array, bounds: Array) -> list[Array]:
    return [array[start:stop] for start, stop in pairwise(bounds.tolist())]
