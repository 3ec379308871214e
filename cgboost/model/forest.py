"""An ensemble of trees."""

from __future__ import annotations

import numpy as np

from cgboost.data.table import Table
from cgboost.model import _route
from cgboost.model.ensemble import Ensemble
from cgboost.model.tree import Tree
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats


class Forest(Ensemble[Tree]):
    @property
    def trees(self) -> list[Tree]:
        return [tree for members in self.rounds for tree in members]

    def add_member(self, member: Tree, table: Table, scores: Floats, pool: Pool) -> None:
        _route.add_tree(member, table.matrix, scores, pool)

    def leaves(self, table: Table, pool: Pool) -> Array:
        """The node that each row ends in, shaped (rows, trees)."""
        trees = self.trees
        leaves = np.empty((len(trees), table.n_rows), np.int32)
        for tree, column in zip(trees, leaves, strict=True):
            _route.find_leaves(tree, table.matrix, column, pool)
        return leaves.T
