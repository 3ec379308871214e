"""Figures that are looked up by a row's levels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cgboost.data.columns.column import Column
from cgboost.data.columns.scalars import Plain
from cgboost.features.derived import Derived, loops
from cgboost.runtime.arrays import Floats

_LARGEST_KEY = 1e250  # Any number beyond this is read as missing.


@dataclass(frozen=True, eq=False)
class Statistics(Derived):
    """Figures of the training rows that had the same values in these columns."""

    keys: Floats
    values: Floats  # a row for each key, and a last one for any other
    edges: list[Floats | None]  # for each column of numbers, those that part it into ranges

    name = "statistics"

    def step(self) -> loops.Step:
        return loops.Lookup(self.columns, self.edges, self.keys, self.values)

    def table_rows(self, column: Column) -> Floats | list[Plain] | None:
        if column.is_coded or len(self.columns) > 1:
            return super().table_rows(column)
        if self.edges[0] is not None:
            return self.edges[0]
        # In format version 2, each number that it knows has a range of its own.
        gaps = [np.nextafter(-_LARGEST_KEY, -np.inf), _LARGEST_KEY] * (loops.GAP_DIGIT in self.keys)
        return np.concatenate([self.keys, np.nextafter(self.keys, -np.inf), gaps])
