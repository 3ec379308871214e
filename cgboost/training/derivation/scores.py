"""Ridge regressions of the target on many columns, which trees can only approach in small steps.

The linear score is a weighted sum of terms. The kernel score is a weighted sum of distances from
some centres, in a space that is stretched along the directions in which the target changes most:
the average outer product of the score's own gradients (Radhakrishnan et al., 2024).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cgboost.data.derived import Score, loops
from cgboost.data.table import Table
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.derivation import echoes
from cgboost.training.derivation.material import LEAST_ROWS, Learned, Material, algebra
from cgboost.training.derivation.specs import Spec

_N_BLOCKS = 8  # each row's score comes from seven eighths of the others
_MOST_CELLS = 3_000_000  # rows times terms or centres; further rows take no part
_LINEAR_PENALTIES = (1e-4, 1e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0, 10.0)
_KERNEL_PENALTIES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0)
_MOST_INDICATORS = {"linear": 128, "kernel": 32}
_SURVEYED_ROWS = 5_000
_N_AXES, _N_CENTRES = 16, 256
_METRIC_ROWS, _METRIC_CENTRES, _METRIC_ROUNDS = 2_500, 63, 3


class _Rows(NamedTuple):
    """Training rows in a random order, so that the first so many are a sample."""

    targets: Floats  # (rows, targets)
    weights: Floats
    blocks: Array
    pool: Pool

    def few(self, n_rows: int) -> _Rows:
        """The first so many, in half as many blocks."""
        return _Rows(
            self.targets[:n_rows], self.weights[:n_rows], self.blocks[:n_rows] // 2, self.pool
        )


class _Ridge(NamedTuple):
    coefficients: Floats
    scores: Floats  # each row's, from the blocks that it is not in
    error: float


def learn(spec: Spec, material: Material) -> Learned:
    width = _N_CENTRES if spec.kind == "kernel" else len(spec.columns) + 32
    places = material.shuffled(_MOST_CELLS // width)
    blocks = np.empty(len(material.rows), np.intp)
    for number, block in enumerate(material.blocks(spec.order, _N_BLOCKS)):
        blocks[block] = number
    rows = _Rows(
        material.targets.T[places], material.weights[places], blocks[places], material.pool
    )
    table = material.columns.take(material.rows[places])
    columns, origins, scales, importances = _choose_terms(
        spec, material, table.values[:_SURVEYED_ROWS]
    )
    limits = np.array(
        [
            material.limits(column, table.values[:, column]) if scale else [-np.inf, np.inf]
            for column, scale in zip(columns, scales, strict=True)
        ]
    )

    def terms_of(table: Table, bands: Floats | None) -> Floats:
        step = loops.Terms(columns, origins, scales, limits, bands)
        return loops.Program([step], material.schema.n_columns).run(table.matrix, rows.pool).T

    sample = terms_of(table.take(slice(_SURVEYED_ROWS)), None)
    own_penalties, bands = echoes.find(sample, scales != 0, rows.pool)
    terms = terms_of(table, bands)
    sizes = np.where(scales == 0, 1.0, _deviations(terms))
    sizes[sizes == 0] = 1
    means = algebra.product(rows.weights[None] / rows.weights.sum(), terms, rows.pool)[0].clip(
        -3, 3
    )
    described = columns, material.captions(spec.kind), origins, scales, limits, bands, means
    if spec.kind == "linear":
        ridge = _ridge(terms / sizes, rows, _LINEAR_PENALTIES, own_penalties)
        score = Score(*described, ridge.coefficients / sizes[:, None])
    else:
        axes = _learn_axes(terms / sizes, np.sqrt(np.sqrt(importances)), rows) / sizes[:, None]
        points = algebra.product(terms, axes, rows.pool)
        centres = _centres(points[: 16 * _N_CENTRES], _N_CENTRES, rows.pool)
        ridge = _ridge(_distances(points, centres, rows.pool), rows, _KERNEL_PENALTIES)
        score = Score(*described, axes, centres, ridge.coefficients)
    return Learned(score, material.rows[places], ridge.scores.T)


def _choose_terms(
    spec: Spec, material: Material, sample: Floats
) -> tuple[tuple[int, ...], Floats, Floats, Floats]:
    """Each term's column, origin, scale and importance. Only the common levels get a term."""
    numbers, levels = [], []
    for column, weight in zip(spec.columns, spec.weights or [1.0] * len(spec.columns), strict=True):
        values = np.sort(sample[:, column][np.isfinite(sample[:, column])]).astype(np.float64)
        if material.schema.n_levels[column]:
            codes, counts = np.unique(values, return_counts=True)
            shares = zip(codes.tolist(), (counts / len(sample)).tolist(), strict=True)
            levels += [
                (-weight * p * (1 - p), column, code, 0.0, weight)
                for code, p in shares
                if p > max(0.005, (LEAST_ROWS - 0.5) / len(sample))
            ]
        elif len(values):
            low, middle, high = values[
                [len(values) // 4, len(values) // 2, 3 * len(values) // 4]
            ].tolist()
            # A column that sets only one or two rows apart would store their targets.
            if np.count_nonzero(values != middle) < LEAST_ROWS:
                continue
            if 1e-100 < (spread := high - low or float(values[-1] - values[0]) / 2) < 1e100:
                numbers.append((column, middle, 1 / spread, weight))
    chosen = numbers + [each[1:] for each in sorted(levels)[: _MOST_INDICATORS[spec.kind]]]
    columns, origins, scales, weights = zip(
        *chosen or [(spec.columns[0], 0.0, 0.0, 1.0)], strict=True
    )
    return columns, np.array(origins), np.array(scales), np.array(weights)


def _deviations(values: Floats) -> Floats:
    return np.asarray(np.sqrt(np.square(values - values.mean(axis=0)).mean(axis=0)))


def _ridge(
    features: Floats, rows: _Rows, penalties: tuple[float, ...], own: Floats | float = 0.0
) -> _Ridge:
    """The penalty is the multiple of the mean diagonal entry that does best on held-out blocks.

    Each feature bears its `own` multiple besides.
    """
    pool, width = rows.pool, features.shape[1]
    means = algebra.product(rows.weights[None], features, pool) / rows.weights.sum()
    members = [np.flatnonzero(rows.blocks == block) for block in np.unique(rows.blocks)]
    parts = [np.hstack([features[each] - means, rows.targets[each]]) for each in members]
    grams = [
        algebra.gram(part * np.sqrt(rows.weights[each, None]), pool)
        for part, each in zip(parts, members, strict=True)
    ]
    total = sum(grams[1:], grams[0])
    ridge = np.eye(width) * (np.diag(total)[:width].mean() or 1.0)

    def solved(gram: Floats, penalty: float) -> Floats:
        return algebra.solve(gram[:width, :width] + (penalty + own) * ridge, gram[:width, width:])

    def error(penalty: float) -> float:
        found = 0.0
        for gram in grams[:: 1 if width < 64 else 4]:
            misses = np.vstack([solved(total - gram, penalty), -np.eye(len(gram) - width)])
            found += float((misses * algebra.product(gram, misses, pool)).sum())
        return found

    least, penalty = min((error(penalty), penalty) for penalty in penalties)
    coefficients = solved(total, penalty)
    scores = np.repeat(algebra.product(means, coefficients, pool), len(features), axis=0)
    for each, part, gram in zip(members, parts, grams, strict=True):
        scores[each] += algebra.product(part[:, :width], solved(total - gram, penalty), pool)
    return _Ridge(coefficients, scores, least)


def _learn_axes(terms: Floats, stretches: Floats, rows: _Rows) -> Floats:
    """A projection of the terms, shaped (terms, axes), whose points have a total variance of 1."""
    terms, rows, pool = terms[:_METRIC_ROWS], rows.few(_METRIC_ROWS), rows.pool
    axes, tried = np.diag(stretches), []
    for _ in range(_METRIC_ROUNDS + 1):
        points = algebra.product(terms, axes, pool)
        size = math.sqrt(np.square(_deviations(points)).sum()) or 1.0
        axes, points = axes / size, points / size
        centres = _centres(points, _METRIC_CENTRES, pool)
        distances = _distances(points, centres, pool)
        ridge = _ridge(distances, rows, _KERNEL_PENALTIES[1::2])
        if axes.shape[1] <= _N_AXES:
            tried.append((ridge.error, axes))
        outer = np.zeros((axes.shape[1],) * 2)
        for coefficients in ridge.coefficients.T[:8]:
            pulls = coefficients / distances[:1000]
            slopes = points[:1000] * pulls.sum(axis=1, keepdims=True)
            outer += algebra.gram(slopes - algebra.product(pulls, centres, pool), pool)
        metric = algebra.product(algebra.product(axes, outer, pool), axes.T, pool)
        earlier = algebra.gram(axes.T, pool)
        axes = _root(_unit_trace(metric) + 0.15 * _unit_trace(earlier))
    return min(tried, key=lambda each: each[0])[1]


def _unit_trace(matrix: Floats) -> Floats:
    return np.asarray(matrix / (np.diag(matrix).sum() or 1.0))


def _root(matrix: Floats) -> Floats:
    """The largest few columns of a Cholesky factor with pivoting."""
    axes = np.zeros((len(matrix), min(len(matrix), _N_AXES)))
    for axis in axes.T:
        pivot = np.diag(matrix).argmax()
        if matrix[pivot, pivot] > 1e-12:
            axis[:] = matrix[pivot] / math.sqrt(matrix[pivot, pivot])
            matrix = matrix - axis[:, None] * axis
    return axes


def _centres(points: Floats, most: int, pool: Pool) -> Floats:
    """One step of k-means. A centre of too few points is left out, so that no row is stored."""
    seeds = points[: min(most, len(points) // 4 + 1)]
    nearest = _distances(points, seeds, pool).argmin(axis=1)
    counts = np.bincount(nearest)
    sums = np.column_stack([np.bincount(nearest, axis) for axis in points.T])
    if not (is_kept := counts >= LEAST_ROWS).any():
        return np.zeros((1, points.shape[1]))
    return np.asarray(sums[is_kept] / counts[is_kept, None])


def _distances(points: Floats, centres: Floats, pool: Pool) -> Floats:
    ones = np.ones((max(len(points), len(centres)), 1))
    own, theirs = (np.square(each).sum(axis=1, keepdims=True) for each in (points, centres))
    left = np.hstack([points, own, ones[: len(points)]])
    right = np.hstack([-2 * centres, ones[: len(centres)], theirs + loops.KERNEL_FLOOR])
    squares = algebra.product(left, right.T, pool)
    return np.asarray(np.sqrt(np.abs(squares, out=squares), out=squares))
