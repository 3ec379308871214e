"""SHAP values of a forest's raw scores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cgboost.data.table import Table
from cgboost.model import _shap
from cgboost.model._trees import Trees
from cgboost.model.forest import Forest
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each column's part in each row's raw score: `values.sum(axis=1) + base_values` is the score.

    Attributes
    ----------
    values : array of shape (rows, columns) or (rows, columns, outputs)
        The SHAP values.
    base_values : array of shape (rows,) or (rows, outputs)
        The mean raw score of the training rows, plus each row's offset.
    data : array of shape (rows, columns)
        The rows' own values: floats, or objects if there are categories or times. Missing is NaN.
    feature_names : list of str
        The columns' names, or "x0", "x1" and so on.
    output_names : list of str or None
        With many outputs, the classes, quantile levels or targets' positions.
    """

    values: Floats
    base_values: Floats
    data: Array
    feature_names: list[str]
    output_names: list[str] | None = None

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, for that package's plots."""
        import shap

        return shap.Explanation(**vars(self) | {"data": _numbers_or_text(self.data)})


def _numbers_or_text(data: Array) -> Array:
    """shap's plots take a column of numbers or a column of strings, but no time and no mixture."""
    data = data.copy()
    if data.dtype == object:
        for column in data.T:
            if not all(isinstance(value, int | float) for value in column):
                column[:] = list(map(str, column))
    return data


def shap_values(
    forest: Forest, table: Table, offset: Floats | None, pool: Pool
) -> tuple[Floats, Floats]:
    """Values shaped (rows, features, outputs), and base values shaped (rows, outputs)."""
    trees, n_features = Trees(forest.trees), table.matrix.n_columns
    values = np.zeros((table.n_rows, n_features, forest.n_outputs))
    # n points are exact for a path of 2n distinct features.
    points, rules = _rules([(min(depth, n_features) + 1) // 2 for depth in trees.depths])
    _shap.add_shap_values(trees, table.matrix, points, rules, values, pool)
    means = np.zeros(forest.n_outputs)
    _shap.add_expected_values(trees, means)
    return values, forest.start_scores(table, offset).T + means


def _rules(counts: list[int]) -> tuple[Floats, Array]:
    """The points of each rule that is needed, and each tree's first point and number of points."""
    sizes, places = np.unique(np.maximum(counts or [1], 1), return_inverse=True)
    points = np.concatenate([_gauss_legendre(size) for size in sizes.tolist()])
    return points, np.column_stack([sizes.cumsum() - sizes, sizes])[places].astype(np.int64)


@cache
def _gauss_legendre(n_points: int) -> Floats:
    """Rows of (point, weight) on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.column_stack([points + 1, weights]) / 2
