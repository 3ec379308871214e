"""The cells into which an additive forest's splits divide each of its terms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cgboost.data.table import Table, dense
from cgboost.features.features import Features
from cgboost.model.forest import Forest
from cgboost.model.tree import joined_nodes
from cgboost.runtime.arrays import Array, Floats


class TermCells(NamedTuple):
    """The last cell is for a missing value. With levels, the one before it is for unseen ones."""

    term: int  # as `Features.terms` numbers it
    feature: int | None  # None for a column of levels
    thresholds: Floats  # ascending
    size: int

    def of_rows(self, columns: Table, table: Table) -> Array:
        source, place = (columns, self.term) if self.feature is None else (table, self.feature)
        values = dense(source.values[:, [place]])[:, 0].astype(np.float64)
        if self.feature is None:
            cells = np.where(values < 0, self.size - 2, values)
        else:
            cells = np.searchsorted(self.thresholds, values)
        return np.where(np.isnan(values), self.size - 1, cells).astype(np.intp)


def cells_of(features: Features, forest: Forest) -> Iterator[TermCells]:
    nodes, schema = joined_nodes(forest.trees), features.schema
    nodes = nodes[(nodes["left"] >= 0) & (nodes["threshold"] < np.inf)]
    for position in features.plain.inputs.tolist():
        if (column := schema.columns[position]).is_coded:
            yield TermCells(position, None, np.empty(0), len(column.by_code) + 2)
    for feature, term in enumerate(features.terms.tolist()):
        is_own = feature < len(features.inputs) and not schema.columns[term].is_coded
        if is_own or term >= schema.n_columns:
            thresholds = np.unique(nodes["threshold"][nodes["feature"] == feature])
            yield TermCells(term, feature, thresholds, len(thresholds) + 2)
