"""The two forms in which trees predict. Each is made when it is first needed."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from cgboost.data.table import Table
from cgboost.model.ensemble import Ensemble
from cgboost.model.period import Period
from cgboost.model.predict._packed import PackedForest, are_same
from cgboost.model.predict._trees import Trees
from cgboost.model.tree import Tree, lone_leaf
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.runtime.dispatch import load_kernels

if TYPE_CHECKING:
    from cgboost.model.predict import _masked as masks
else:
    masks = load_kernels("cgboost.model.predict._masked")

__all__ = ["Layouts", "layouts_of", "masks", "outputs_of"]

_CELLS_AT_A_TIME = 2**20
_LEAST_TREES = 16  # at a time, to share the work of reading the table


class Layouts:
    def __init__(self, rounds: list[list[Any]]) -> None:
        self.rounds = list(rounds)
        self._periods: dict[Period, Layouts] = {}
        self.means: Floats | None = None  # of each output's trees, once an explanation needs them

    @cached_property
    def are_trees(self) -> bool:
        """Nothing else here can be used unless they are."""
        return all(isinstance(member, Tree) for members in self.rounds for member in members)

    @cached_property
    def flat(self) -> Trees:
        return Trees([tree for members in self.rounds for tree in members])

    @cached_property
    def packed(self) -> PackedForest:
        return PackedForest(self.flat)

    @cached_property
    def masked(self) -> masks.MaskedForest | None:
        return masks.MaskedForest(self.flat) if masks.are_small(self.flat) else None

    def of_period(self, period: Period) -> Layouts:
        """Without the trees of the other period, or the roots that tell the two apart."""
        if period not in self._periods:
            rounds = [list(map(period.part_of, members)) for members in self.rounds]
            rounds = [own for own in rounds if any(own)] or rounds[:1]
            self._periods[period] = Layouts([[it or lone_leaf() for it in own] for own in rounds])
        return self._periods[period]

    def add_to_rows(self, table: Table, scores: Floats, pool: Pool) -> None:
        """Both give the same bits. A lone row never waits for the masks, which need a sort."""
        if table.n_rows > 1 and self.masked is not None and self.masked.is_quicker(table.matrix):
            self.masked.add_to_rows(table.matrix, scores, pool)
        else:
            self.packed.add_to_rows(table.matrix, scores, pool)


# Kept beside the ensembles, so that no copy or pickle carries them.
_KEPT: WeakKeyDictionary[Ensemble[Any], Layouts] = WeakKeyDictionary()


def layouts_of(ensemble: Ensemble[Any]) -> Layouts:
    """Those of the rounds that it has now."""
    layouts = _KEPT.get(ensemble)
    if layouts is None or not are_same(layouts.rounds, ensemble.rounds):
        layouts = _KEPT[ensemble] = Layouts(ensemble.rounds)
    return layouts


def outputs_of(trees: list[Tree], table: Table, pool: Pool) -> Iterator[Floats]:
    """Each tree's own values for the rows, from a few trees at a time."""
    size = max(_CELLS_AT_A_TIME // table.n_rows, _LEAST_TREES)
    for start in range(0, len(trees), size):
        some = trees[start : start + size]
        outputs = np.full((len(some), table.n_rows), -0.0)  # adding to this changes no value
        Layouts([some]).add_to_rows(table, outputs, pool)
        yield from outputs
