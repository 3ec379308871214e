"""A weighted sum of distances from some centres, for a target that is smooth in many columns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cgboost.features.derived import loops
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Floats
from cgboost.training.families.metric import Metric, MetricSearch, covariance, distances
from cgboost.training.families.rows import LEAST_ROWS, Learned, LearningRows, algebra
from cgboost.training.families.scores import ScoreSpec, fit_ridge
from cgboost.training.families.survey import Survey

# At a size of 1. Each goes by the size's square root, or for steps its fourth root, so that the
# time is about in proportion to the size.
_N_STEPS, _BATCH, _N_CENTRES, _N_ROWS = 36, 360, 896, 10_000
_N_RAMPS, _RAMPED_COLUMNS = 10, 16
_N_AXES = 24  # and one more for each further target; a prediction's time goes by these
_PENALTIES = (0.03, 0.2, 1.0, 5.0)  # times the noise
_ROWS_FOR_A_CENTRE, _POWER_STEPS = 3, 4
_LEAST_SIZE, _LARGEST_SIZE = 0.02, 4.0


@dataclass(frozen=True)
class KernelSpec(ScoreSpec):
    size: float = 0.25  # how much work it takes to learn, and to compute

    name, kinds, least_rows = "kernel", ("kernel",), 150
    most_columns, most_indicators = 128, 48

    @classmethod
    def propose(cls, survey: Survey) -> list[Self]:
        return cls.of_columns([i for i in survey.ranked if survey.gains[i] > 0], survey)

    def learn(self, learning: LearningRows) -> Learned:
        root, pool = math.sqrt(min(max(self.size, _LEAST_SIZE), _LARGEST_SIZE)), learning.pool
        n_rows = round(_N_ROWS * root)
        terms = self.terms(learning, n_rows, ramps=(_RAMPED_COLUMNS, _N_RAMPS))
        # The descent would magnify the last bits of the targets, which depend on their unit.
        targets = terms.rows.targets.astype(np.float32).astype(np.float64)
        rows = terms.rows._replace(targets=targets, blocks=terms.rows.blocks // 2)
        values = (terms.values - terms.values.mean(axis=0)) / terms.sizes
        search = MetricSearch(values, terms.owners, terms.importances, learning.key, pool)
        n_steps, batch = round(_N_STEPS * math.sqrt(root)), round(_BATCH * root)
        is_held = rows.blocks == rows.blocks.min()
        if is_held.all():  # The rows are of very few groups.
            is_held = np.arange(len(is_held)) % 4 == 0
        metric = search.run(rows.targets, is_held, n_steps, batch)
        n_axes = min(_N_AXES + rows.targets.shape[1] - 1, loops.MAX_WIDTH)
        axes = _axes(metric, values, n_axes, pool) / terms.sizes[:, None]
        points = algebra.product(terms.values, axes, pool)
        centres = _centres(points, round(_N_CENTRES * root), pool)
        prior = covariance(distances(centres, centres, pool), 1e-7)
        penalties = tuple(metric.noise * each for each in _PENALTIES)
        ridge = fit_ridge(distances(points, centres, pool), rows, penalties, prior=prior)
        return Learned(
            terms.score(axes, centres, ridge.coefficients), terms.positions, ridge.scores.T
        )


FAMILY = KernelSpec


def _axes(metric: Metric, terms: Floats, most: int, pool: Pool) -> Floats:
    """Shaped (terms, axes): the few that keep most of the metric, by the power method."""
    whole = metric.points(np.eye(terms.shape[1]), pool)
    spread = algebra.gram(metric.points(terms[:2_000], pool), pool)
    widest = np.argsort(-np.diag(spread), kind="stable")[: min(most, terms.shape[1])]
    basis = np.eye(len(spread))[widest]
    spread += 1e-6 * np.diag(spread).max() * np.eye(len(spread))
    for _ in range(_POWER_STEPS):
        basis = algebra.product(basis, spread, pool)
        basis = algebra.whiten(algebra.gram(basis.T, pool), basis, pool)[:, len(basis) :]
    return algebra.product(whole, basis.T, pool)


def _centres(points: Floats, most: int, pool: Pool) -> Floats:
    """One step of k-means. A centre of too few points is left out, so that no row is stored."""
    seeds = points[: min(most, len(points) // _ROWS_FOR_A_CENTRE + 1)]
    points = points[: 8 * len(seeds)]
    nearest = distances(points, seeds, pool).argmin(axis=1)
    counts = np.bincount(nearest)
    sums = np.column_stack([np.bincount(nearest, axis) for axis in points.T])
    if not (is_kept := counts >= LEAST_ROWS).any():
        return np.zeros((1, points.shape[1]))
    return np.asarray(sums[is_kept] / counts[is_kept, None])
