"""The part of a model that serves only rows inside the training period, or only later ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cgboost.model.tree import NODE, Tree, lone_leaf


class Period(NamedTuple):
    """A row with no time counts as inside."""

    feature: int  # that holds the time
    last: float  # of the training rows
    is_later: bool

    def confined(self, tree: Tree) -> Tree:
        """The tree under a new root, whose other side adds nothing."""
        nodes = np.zeros(len(tree.nodes) + 2, NODE)
        nodes[:3] = lone_leaf().nodes
        nodes[1 + self.is_later], nodes[3:] = tree.nodes[0], tree.nodes[1:]
        nodes["left"] += 2 * (nodes["left"] >= 0)
        nodes[["feature", "threshold", "left", "missing_left"]][0] = self.feature, self.last, 1, 1
        for name in "count", "weight":
            nodes[name][0] = nodes[name][1] + nodes[name][2]
        return Tree(nodes, tree.sets)

    def part_of(self, tree: Tree) -> Tree | None:
        """What a tree is for this period's rows, or None if it adds nothing to them."""
        nodes, root = tree.nodes, tree.nodes[0]
        if (root["feature"], root["threshold"], root["missing_left"]) != (*self[:2], 1):
            return tree
        own, other = nodes[1 + self.is_later], nodes[2 - self.is_later]
        if own["left"] < 0 and not own["value"]:
            return None
        if other["left"] >= 0:
            return tree
        nodes = nodes[2:].copy()
        nodes[0] = own
        nodes["left"] -= 2 * (nodes["left"] >= 0)
        return Tree(nodes, tree.sets)
