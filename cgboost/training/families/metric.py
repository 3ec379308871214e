"""Learns a space in which rows that are near each other have like targets.

A point is each term times a scale, beside a few mixes of the terms. Those and the noise descend the
leave-one-out error of a kernel fit on small batches, which has a closed form.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cgboost.features.derived import loops
from cgboost.runtime._elementary import exp, log
from cgboost.runtime._pool import Pool
from cgboost.runtime._random import derive_key, random_words
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.families.rows import algebra

_N_MIXES, _FIRST_MIX, _FIRST_RAMP, _FIRST_NOISE, _LEAST_NOISE = 8, 0.18, 0.5, 0.1, 1e-5
_FIRST_SPREAD, _IMPORTANCE_POWER = 1.3, 0.35
_RATES = {"all": 0.22, "column": 0.22, "own": 0.15, "mix": 0.07, "noise": 0.33}
_MOMENTUM, _MEMORY = 0.8, 0.95
_LEAST_GAIN = 0.02
_CLUMP = 16  # neighbours, which teach the short distances that a random batch lacks
_ROWS_FOR_A_BATCH = 11  # times its size, that batches are drawn from


class Metric(NamedTuple):
    scales: Floats  # for each term
    mixes: Floats  # shaped (first terms, mixes)
    noise: float

    def points(self, terms: Floats, pool: Pool) -> Floats:
        mixed = algebra.product(terms[:, : len(self.mixes)], self.mixes, pool)
        return np.hstack([terms * self.scales, mixed])


def distances(points: Floats, centres: Floats, pool: Pool) -> Floats:
    """As `features/scores.pxi` measures them, with a floor that rounds off the kernel's point."""
    ones = np.ones((max(len(points), len(centres)), 1))
    own, theirs = (np.square(each).sum(axis=1, keepdims=True) for each in (points, centres))
    left = np.hstack([points, own, ones[: len(points)]])
    right = np.hstack([-2 * centres, ones[: len(centres)], theirs + loops.KERNEL_FLOOR])
    return algebra.root_of_product(left, np.ascontiguousarray(right.T), pool)


def covariance(apart: Floats, noise: float) -> Floats:
    """Any large constant less the distances is positive definite, and leaves the mean free."""
    matrix = 100 * apart.max() - apart
    matrix.flat[:: len(matrix) + 1] += noise
    return np.asarray(matrix)


class MetricSearch:
    """`owners` has, for each term, the position of its column's first term. Those come first."""

    def __init__(
        self, terms: Floats, owners: Array, importances: Floats, key: int, pool: Pool
    ) -> None:
        self.terms, self.owners, self.key, self.pool = terms, owners, key, pool
        width = len(importances)
        logs = _IMPORTANCE_POWER * log(importances / importances.max() + 0.003)
        spread = math.sqrt((exp(2 * logs) * np.square(terms[:, :width]).mean(axis=0)).sum()) or 1.0
        draws = (random_words(key, width * _N_MIXES) >> 11) / 2.0**52 - 1
        self.values = {
            "all": np.zeros(1),
            "column": logs + log(_FIRST_SPREAD / spread),
            "own": log(np.where(np.arange(len(owners)) < width, 1, _FIRST_RAMP)),
            "mix": _FIRST_MIX * draws.reshape(width, _N_MIXES),
            "noise": log(np.array([_FIRST_NOISE])),
        }

    def metric(self) -> Metric:
        values = self.values
        scales, noise = exp(values["all"] + values["column"]), exp(values["noise"])[0]
        own = scales[self.owners] * exp(values["own"])
        return Metric(own, scales[:, None] * values["mix"], float(noise) + _LEAST_NOISE)

    def run(self, targets: Floats, is_held: Array, n_steps: int, size: int) -> Metric:
        """Held rows take no part in the steps, and pick the one to keep."""
        rows, held = np.flatnonzero(~is_held)[: _ROWS_FOR_A_BATCH * size], np.flatnonzero(is_held)
        by_term = np.ascontiguousarray(self.terms[rows].T)
        laid_out = by_term, np.square(by_term)
        means, squares = ({name: 0 * it for name, it in self.values.items()} for _ in range(2))
        size, decays = min(size, len(rows) * 3 // 4), np.ones(2)
        context, held = rows[: size * 4 // 3], held[: size * 8 // 3]
        tried = [(self._error(targets, context, held), self.metric())]
        for step in range(n_steps):
            is_clumped = step % 2 == 0 and 3 * step >= n_steps
            batch = rows[self._batch(*laid_out, size, step, is_clumped)]
            decays *= _MOMENTUM, _MEMORY
            for name, slope in self._slopes(self.terms[batch], targets[batch]).items():
                # This is Adam, but half of the second moment is shared by the group.
                square = (slope * slope + (slope * slope).mean()) / 2
                means[name] += (1 - _MOMENTUM) * (slope - means[name])
                squares[name] += (1 - _MEMORY) * (square - squares[name])
                move = (
                    means[name]
                    / (1 - decays[0])
                    / (np.sqrt(squares[name] / (1 - decays[1])) + 1e-100)
                )
                self.values[name] = (
                    self.values[name] - _RATES[name] * min(1, 2 - 2 * step / n_steps) * move
                )
            if step + 1 in (n_steps // 4, n_steps // 2, n_steps):
                tried.append((self._error(targets, context, held), self.metric()))
        least, error = min(tried, key=lambda each: each[0]), np.square(targets[held]).sum()
        # Steps that do not beat the mean have only learned the noise of their own rows.
        return least[1] if least[0] < (1 - _LEAST_GAIN) * error else tried[0][1]

    def _batch(
        self, terms: Floats, squares: Floats, size: int, step: int, is_clumped: bool
    ) -> Array:
        """Places among the rows, whose `terms` and their `squares` are shaped (terms, rows)."""
        drawn = np.argsort(random_words(derive_key(self.key, step), terms.shape[1]))
        if not is_clumped or size < _CLUMP:
            return drawn[:size]
        # These are the squared distances less the seeds' own squares, found without the points.
        metric, pool = self.metric(), self.pool
        weights, seeds = np.square(metric.scales)[None], drawn[: size // _CLUMP]
        mixed = algebra.product(metric.mixes.T, terms[: len(metric.mixes)], pool)
        apart = algebra.product(weights, squares, pool) + np.square(mixed).sum(axis=0)
        apart = apart - algebra.product(2 * weights * terms[:, seeds].T, terms, pool)
        apart -= algebra.product(2 * mixed[:, seeds].T, mixed, pool)
        reach = np.partition(apart, _CLUMP - 1, axis=1)[:, [_CLUMP - 1]]
        return np.asarray(drawn[(apart <= reach).any(axis=0)[drawn]][:size])

    def _slopes(self, terms: Floats, targets: Floats) -> dict[str, Floats]:
        metric, pool, width = self.metric(), self.pool, len(self.owners)
        points = metric.points(terms, pool)
        apart = distances(points, points, pool)
        inverse = algebra.inverse(covariance(apart, metric.noise), pool)
        pulls, diagonal = (
            algebra.product(inverse, targets, pool),
            np.maximum(np.diag(inverse), 1e-100)[:, None],
        )
        misses = pulls / diagonal
        others = algebra.product(inverse, misses / diagonal, pool)
        # This is the slope by the covariance, and then by the squared distances.
        slopes = algebra.gram(
            inverse * np.sqrt(np.square(misses).sum(axis=1, keepdims=True) / diagonal), pool
        )
        slopes -= algebra.product(
            np.hstack([others, pulls]), np.hstack([pulls, others]).T / 2, pool
        )
        by_noise = np.diag(slopes).sum(keepdims=True) * metric.noise
        slopes /= apart / 2
        by_point = (
            algebra.product(slopes, points, pool) - slopes.sum(axis=1, keepdims=True) * points
        )
        own = (by_point[:, :width] * points[:, :width]).sum(axis=0)
        mixes = algebra.product(terms[:, : len(metric.mixes)].T, by_point[:, width:], pool)
        column = np.bincount(self.owners, own) + (mixes * metric.mixes).sum(axis=1)
        mix = mixes * exp(self.values["all"] + self.values["column"])[:, None]
        return {
            "all": column.sum(keepdims=True),
            "column": column,
            "own": own,
            "mix": mix,
            "noise": by_noise,
        }

    def _error(self, targets: Floats, context: Array, held: Array) -> float:
        metric, pool = self.metric(), self.pool
        known, new = (metric.points(self.terms[rows], pool) for rows in (context, held))
        matrix = covariance(distances(known, known, pool), metric.noise)
        weights = algebra.solve(matrix, targets[context], pool)
        misses = targets[held] + algebra.product(distances(new, known, pool), weights, pool)
        return float(np.square(misses - misses.mean(axis=0)).sum()) if len(held) else 0.0
