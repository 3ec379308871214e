"""Rows that are ready to train or validate on."""

from __future__ import annotations

from typing import NamedTuple

from cgboost.data.table import Table
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.weights import Weights


class Dataset(NamedTuple):
    table: Table
    y: Floats  # (targets, rows); a classifier's holds positions in `classes_`
    weights: Weights
    offset: Floats | None  # (outputs, rows)
    groups: Array | None  # a number for each row's group or query
    numbers: Rows | None = None  # on a cluster: each row's place in the whole table

    def of_target(self, target: int) -> Dataset:
        one = slice(target, target + 1)
        return self._replace(
            y=self.y[one], offset=None if self.offset is None else self.offset[one]
        )

    def take(self, rows: Array) -> Dataset:
        return Dataset(
            self.table.take(rows),
            self.y.take(rows, axis=1),
            self.weights.take(rows),
            None if self.offset is None else self.offset.take(rows, axis=1),
            None if self.groups is None else self.groups[rows],
            None if self.numbers is None else self.numbers[rows],
        )
