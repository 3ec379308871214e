"""An ensemble of trees."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cgboost.data.table import Table
from cgboost.model.ensemble import Ensemble
from cgboost.model.predict import _route
from cgboost.model.predict.layouts import layouts_of, outputs_of
from cgboost.model.tree import NODE, Tree
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats

_MANY_ROWS = 500  # they repay laying out trees for one call


class Forest(Ensemble[Tree]):
    """`rounds` may be edited or replaced at any time, but a round that is in it never changes."""

    @property
    def trees(self) -> list[Tree]:
        return [tree for members in self.rounds for tree in members]

    @property
    def outputs(self) -> Array:
        """The output that each of `trees` adds to."""
        return np.tile(np.arange(self.n_outputs), len(self.rounds))

    def renumbered(self, features: Array) -> Forest:
        rounds = [[tree.renumbered(features) for tree in members] for members in self.rounds]
        lines = [line.renumbered(features) for line in self.lines]
        return Forest(self.start, self.link, rounds, lines)

    def add_member(self, member: Tree, table: Table, scores: Floats, pool: Pool) -> None:
        _route.add_tree(member, table.matrix, scores, pool)

    def scores(self, table: Table, offset: Floats | None, pool: Pool) -> Floats:
        scores = self.start_scores(table, offset)
        layouts = layouts_of(self)
        if (later := self.later) is None:
            layouts.add_to_rows(table, scores, pool)
            return scores
        are_later = table.values[:, later.feature] > np.float64(later.last)
        for period in later._replace(is_later=False), later:
            if (is_own := are_later == period.is_later).all():
                layouts.of_period(period).add_to_rows(table, scores, pool)
            elif len(rows := np.flatnonzero(is_own)):
                own = np.ascontiguousarray(scores[:, rows])
                layouts.of_period(period).add_to_rows(table.take(rows), own, pool)
                scores[:, rows] = own
        return scores

    def row_scores(self, table: Table, offset: Floats | None) -> Floats:
        scores = self.start.copy() if offset is None else self.start + offset[:, 0]
        if self.lines:
            _route.add_lines(self.lines, table.matrix, scores[:, None])
        layouts_of(self).packed.add_to_row(table.matrix, scores)
        return scores[None]

    def staged_scores(self, table: Table, offset: Floats | None) -> Iterator[Floats]:
        if table.n_rows < _MANY_ROWS:
            yield from super().staged_scores(table, offset)
            return
        scores, outputs = self.start_scores(table, offset), outputs_of(self.trees, table, Pool(1))
        for _ in self.rounds:
            for own in scores:
                own += next(outputs)
            yield scores.copy()

    def leaves(self, table: Table, pool: Pool) -> Array:
        """The node that each row ends in, shaped (rows, trees)."""
        trees = self.trees
        leaves = np.empty((len(trees), table.n_rows), np.int32)
        if table.n_rows < _MANY_ROWS:
            for tree, column in zip(trees, leaves, strict=True):
                _route.find_leaves(tree, table.matrix, column, pool)
        else:
            for index, nodes in enumerate(outputs_of(list(map(_numbered, trees)), table, pool)):
                leaves[index] = nodes
        return leaves.T


def _numbered(tree: Tree) -> Tree:
    """A copy in which each node's value is its number."""
    nodes = tree.nodes.view(np.uint8).copy().view(NODE)  # NumPy copies records slowly
    nodes["value"] = np.arange(len(nodes))
    return Tree(nodes, tree.sets)
