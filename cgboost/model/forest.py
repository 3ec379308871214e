"""An ensemble of trees."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from cgboost.data.table import Table
from cgboost.model import _route
from cgboost.model._packed import PackedForest
from cgboost.model.ensemble import Ensemble
from cgboost.model.tree import Tree
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats

# Kept beside the forests, so that no copy or pickle carries one.
_PACKED: WeakKeyDictionary[Forest, PackedForest] = WeakKeyDictionary()


class Forest(Ensemble[Tree]):
    """`rounds` may be edited or replaced at any time, but a round that is in it never changes."""

    @property
    def trees(self) -> list[Tree]:
        return [tree for members in self.rounds for tree in members]

    def renumbered(self, features: Array) -> Forest:
        rounds = [[tree.renumbered(features) for tree in members] for members in self.rounds]
        return Forest(self.start, self.link, rounds)

    def add_member(self, member: Tree, table: Table, scores: Floats, pool: Pool) -> None:
        _route.add_tree(member, table.matrix, scores, pool)

    def _packed(self) -> PackedForest:
        packed = _PACKED.get(self)
        if packed is None or not packed.holds(self.rounds):
            packed = _PACKED[self] = PackedForest(self.rounds)
        return packed

    def scores(self, table: Table, offset: Floats | None, pool: Pool) -> Floats:
        scores = self.start_scores(table, offset)
        self._packed().add_to_rows(table.matrix, scores, pool)
        return scores

    def row_scores(self, table: Table, offset: Floats | None) -> Floats:
        scores = self.start.copy() if offset is None else self.start + offset[:, 0]
        self._packed().add_to_row(table.matrix, scores)
        return scores[None]

    def leaves(self, table: Table, pool: Pool) -> Array:
        """The node that each row ends in, shaped (rows, trees)."""
        trees = self.trees
        leaves = np.empty((len(trees), table.n_rows), np.int32)
        for tree, column in zip(trees, leaves, strict=True):
            _route.find_leaves(tree, table.matrix, column, pool)
        return leaves.T
