"""SHAP values of a forest's features: what the kernels need, and which of them takes each leaf."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from cgboost.data.table import Table
from cgboost.model.forest import Forest
from cgboost.model.line import Line
from cgboost.model.predict._route import add_lines
from cgboost.model.predict.layouts import layouts_of
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.dispatch import load_kernels

if TYPE_CHECKING:
    from cgboost.explain.shap import _shap as kernels
else:
    kernels = load_kernels("cgboost.explain.shap._shap")

# The most features of a tabulated leaf, without and with pairs. A table then takes under 32 MB.
_MOST_TABULATED = 16, 14


def expected_scores(forest: Forest, background: Table | None, pool: Pool) -> Floats:
    """Each output's mean raw score, with no offset, over the background or the training weight."""
    if background is not None:
        return np.asarray(forest.scores(background, None, pool).mean(axis=1))
    if (means := (layouts := layouts_of(forest)).means) is None:
        kernels.add_expected_values(layouts.flat, means := np.zeros(forest.n_outputs))
        layouts.means = means
    return forest.start + means


def shap_values(
    forest: Forest, table: Table, background: Table | None, interactions: bool, pool: Pool
) -> Floats:
    """Shaped (rows, features, outputs), or (rows, features, features, outputs)."""
    trees, n_features = layouts_of(forest).flat, table.matrix.n_columns
    values = np.zeros((table.n_rows, *[n_features] * (1 + interactions), forest.n_outputs))
    if not values.size:
        return values
    others = None if background is None else background.matrix
    job = kernels.Explaining(trees, table.matrix, others, values, pool)
    most = min(_most_tabulated(table, background), _MOST_TABULATED[interactions])
    job.tabulate(most, _coefficients())
    if background is None:
        # A group of four points is exact for a path of eight distinct features.
        depths = np.array(trees.depths, np.int64)
        job.walk_weights(*_rules((np.minimum(depths, n_features) + 7) // 8))
    else:
        job.walk_background()
    for line in forest.lines:
        _add_line(line, table, background, values[..., line.output])
    return values


def _add_line(line: Line, table: Table, background: Table | None, values: Floats) -> None:
    """A line with a period is a product of two factors, which share their joint effect equally."""

    def factors(rows: Table) -> tuple[Floats, Floats]:
        add_lines(
            [line._replace(output=0, period=None)], rows.matrix, own := np.zeros((1, rows.n_rows))
        )
        if (period := line.period) is None:
            return own[0], np.ones(rows.n_rows)
        return own[0], 1.0 * (
            (rows.values[:, period.feature] > np.float64(period.last)) == period.is_later
        )

    height, share = factors(table)
    heights, shares = (np.zeros(1), np.ones(1)) if background is None else factors(background)
    x, time, mean = line.feature, (line.period or line).feature, (heights * shares).mean()
    of_x, of_time = height * shares.mean() - mean, share * heights.mean() - mean
    half = (height * share - mean - of_x - of_time) / 2
    for one, other, effect in [(x, time, of_x), (time, x, of_time)][: 1 + bool(line.period)]:
        if values.ndim == 2:
            values[:, one] += effect + half
        else:
            values[:, one, one] += effect
            values[:, one, other] += half


def _most_tabulated(table: Table, background: Table | None) -> int:
    """Up to how many features on a leaf's path its table costs less than a walk, as measured.

    Each feature doubles a table. It also leaves fewer pairs of rows that can reach the leaf.
    """
    if background is None:
        return int(math.log2(table.n_rows)) if table.n_rows >= 64 else 0
    return int(math.log(table.n_rows * background.n_rows, 3)) + 1 if table.n_rows >= 8 else 0


@cache
def _coefficients() -> Floats:
    """The five that `fill_leaf` needs, by the numbers of features and of withheld features."""

    def weight(n_others: int, n_known: int) -> float:
        """Shapley's weight for a set of so many of the other features."""
        is_possible = 0 <= n_known <= n_others
        return 1 / ((n_others + 1) * math.comb(n_others, n_known)) if is_possible else 0.0

    size = max(_MOST_TABULATED) + 1
    result = np.zeros((size, size, 5))
    for n, n_withheld in np.transpose(np.tril_indices(size)).tolist():
        alone, joined = (weight(n - 1, n - n_withheld - k) for k in range(2))
        neither, one, both = (weight(n - 2, n - n_withheld - k) / 2 for k in range(3))
        result[n, n_withheld] = joined, alone + joined, both, one + both, neither + 2 * one + both
    return result


def _rules(counts: Array) -> tuple[Floats, Array]:
    """The groups of points of the rules needed, and each tree's first group and their number."""
    counts = np.maximum(counts, 1)
    sizes = np.flatnonzero(np.bincount(np.append(counts, 1)))
    points = np.concatenate([_gauss_legendre(size) for size in sizes.tolist()])
    firsts = (sizes.cumsum() - sizes)[sizes.searchsorted(counts)]
    return points, np.column_stack([firsts, counts]).astype(np.int64)


@cache
def _gauss_legendre(n_groups: int) -> Floats:
    """Points on [0, 1] and their weights, shaped (groups, 2, 4)."""
    points, weights = np.polynomial.legendre.leggauss(4 * n_groups)
    return np.stack([(points + 1).reshape(-1, 4), weights.reshape(-1, 4)], axis=1) / 2
