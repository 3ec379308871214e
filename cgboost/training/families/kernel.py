"""A weighted sum of distances from some centres, for a target that is smooth in many columns.

The space is stretched along the directions in which the target changes most: the average outer
product of the score's own gradients (Radhakrishnan et al., 2024).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cgboost.features.derived import loops
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.training.families.rows import LEAST_ROWS, Learned, LearningRows, algebra
from cgboost.training.families.scores import RidgeRows, ScoreSpec, deviations, fit_ridge
from cgboost.training.families.survey import Survey

_PENALTIES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0)
_N_AXES, _N_CENTRES = 16, 256
_METRIC_ROWS, _METRIC_CENTRES, _METRIC_ROUNDS = 2_500, 63, 3
_EARLIER_SHARE = 0.15  # of the last round's metric, which steadies the next


@dataclass(frozen=True)
class KernelSpec(ScoreSpec):
    name, kinds, least_rows = "kernel", ("kernel",), 500  # Its axes would overfit fewer.
    most_columns = most_indicators = 32

    @classmethod
    def propose(cls, survey: Survey) -> list[Self]:
        return cls.of_columns([i for i in survey.ranked if survey.gains[i] > 0], survey)

    def learn(self, learning: LearningRows) -> Learned:
        terms, pool = self.terms(learning, _N_CENTRES), learning.pool
        stretches = np.sqrt(np.sqrt(terms.importances))
        axes = _learn_axes(terms.values / terms.sizes, stretches, terms.rows) / terms.sizes[:, None]
        points = algebra.product(terms.values, axes, pool)
        centres = _centres(points[: 16 * _N_CENTRES], _N_CENTRES, pool)
        ridge = fit_ridge(_distances(points, centres, pool), terms.rows, _PENALTIES)
        score = terms.score(axes, centres, ridge.coefficients)
        return Learned(score, terms.positions, ridge.scores.T)


FAMILY = KernelSpec


def _learn_axes(terms: Floats, stretches: Floats, rows: RidgeRows) -> Floats:
    """A projection of the terms, shaped (terms, axes), whose points have a total variance of 1."""
    few, pool = slice(_METRIC_ROWS), rows.pool
    terms, rows = (
        terms[few],
        RidgeRows(rows.targets[few], rows.weights[few], rows.blocks[few] // 2, pool),
    )
    axes, tried = np.diag(stretches), []
    for _ in range(_METRIC_ROUNDS + 1):
        points = algebra.product(terms, axes, pool)
        size = math.sqrt(np.square(deviations(points)).sum()) or 1.0
        axes, points = axes / size, points / size
        centres = _centres(points, _METRIC_CENTRES, pool)
        distances = _distances(points, centres, pool)
        ridge = fit_ridge(distances, rows, _PENALTIES[1::2])
        if axes.shape[1] <= _N_AXES:
            tried.append((ridge.error, axes))
        outer = np.zeros((axes.shape[1],) * 2)
        for coefficients in ridge.coefficients.T[:8]:
            pulls = coefficients / distances[:1000]
            slopes = points[:1000] * pulls.sum(axis=1, keepdims=True)
            outer += algebra.gram(slopes - algebra.product(pulls, centres, pool), pool)
        metric = algebra.product(algebra.product(axes, outer, pool), axes.T, pool)
        earlier = algebra.gram(axes.T, pool)
        axes = _root(_unit_trace(metric) + _EARLIER_SHARE * _unit_trace(earlier))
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
