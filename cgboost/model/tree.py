"""One fitted tree, as a table of nodes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cgboost.runtime.arrays import Array

NODE = np.dtype(
    [
        ("threshold", "f8"),  # a number goes left when it is at most this
        ("value", "f8"),  # what a leaf adds to the raw score, shrinkage included
        ("gain", "f8"),
        ("weight", "f8"),  # of the training rows that came here
        ("count", "i4"),
        ("feature", "i4"),  # -1 at a leaf
        ("left", "i4"),  # the right child is the next node; -1 at a leaf
        ("missing_left", "i4"),
        ("set_start", "i4"),  # a category goes left when its bit is set in these words of `sets`
        ("set_words", "i4"),  # 0 unless the split is on categories
    ]
)


class Tree(NamedTuple):
    """Nodes in breadth-first order, and the 32-bit words of their category sets in that order."""

    nodes: Array
    sets: Array

    def renumbered(self, features: Array) -> Tree:
        """A copy that splits on `features[i]` wherever this one splits on feature i."""
        nodes = self.nodes.view(np.uint8).copy().view(NODE)  # NumPy copies records slowly
        nodes["feature"] = np.where(nodes["left"] < 0, -1, features[nodes["feature"]])
        return Tree(nodes, self.sets)

    def levels_of(self, node: int) -> Array:
        """The category codes that go left at `node`."""
        start, n_words = self.nodes[["set_start", "set_words"]][node]
        words = self.sets[start : start + n_words].astype("<u4")
        return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


def lone_leaf() -> Tree:
    """A tree that adds nothing."""
    nodes = np.zeros(1, NODE)
    nodes[["feature", "left", "weight", "count"]] = -1, -1, 1, 1
    return Tree(nodes, np.empty(0, np.uint32))


def joined_nodes(trees: list[Tree]) -> Array:
    """The nodes of one tree after another."""
    # As bytes, which are copied many times faster than records.
    parts: list[Any] = [tree.nodes for tree in trees]
    return np.frombuffer(bytearray().join(parts), NODE)
