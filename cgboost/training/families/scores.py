"""What the linear and the kernel family share: terms of many columns, and a ridge regression."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cgboost.data.table import Table
from cgboost.features.derived import loops
from cgboost.features.scores import Score
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.families import echoes
from cgboost.training.families.base import Spec
from cgboost.training.families.rows import LEAST_ROWS, LearningRows, algebra
from cgboost.training.families.survey import Survey, rounded

_N_BLOCKS = 8  # each row's score comes from seven eighths of the others
_MOST_CELLS = 3_000_000  # rows times terms or centres; further rows take no part
_STRAIGHT_UNIT, _STRAIGHT_MARGIN = 2.0**-16, 0.25  # The margin is a share of a column's range.
_SURVEYED_ROWS = 5_000
_LEAST_LEVEL_SHARE = 0.005


class RidgeRows(NamedTuple):
    """Training rows in a random order, so that the first so many are a sample."""

    targets: Floats  # (rows, targets)
    weights: Floats
    blocks: Array
    pool: Pool


class Ridge(NamedTuple):
    coefficients: Floats
    scores: Floats  # each row's, from the blocks that it is not in
    error: float


class ScoreTerms(NamedTuple):
    rows: RidgeRows
    positions: Array  # of those rows in the table
    values: Floats  # shaped (rows, terms)
    sizes: Floats  # that each term is divided by for the regression
    importances: Floats
    penalties: Floats  # for echoing other terms
    score: Callable[..., Score]  # given its weights, and any centres and coefficients


@dataclass(frozen=True)
class ScoreSpec(Spec):
    weights: tuple[float, ...] = ()  # each column's importance

    n_columns, is_score = range(1, 10_000), True
    most_columns: ClassVar[int]
    most_indicators: ClassVar[int]

    @classmethod
    def of_columns(cls, ranked: list[int], survey: Survey) -> list[Self]:
        columns = tuple(ranked[: cls.most_columns])
        weights = tuple(max(rounded(survey.gains[column]), 1e-6) for column in columns)
        return [cls(cls.name, columns, weights, order=survey.order)] if len(columns) > 1 else []

    def terms(self, learning: LearningRows, width: int, is_straight: bool = False) -> ScoreTerms:
        """`width` is about how many features the regression will have.

        Terms are squashed, to tame outliers. Straight ones are too small for that to bend them.
        """
        unit, margin = (_STRAIGHT_UNIT, _STRAIGHT_MARGIN) if is_straight else (1.0, 0.0)
        places, pool = learning.shuffled(_MOST_CELLS // width), learning.pool
        blocks = np.empty(len(learning.rows), np.intp)
        for number, block in enumerate(learning.blocks(self.order, _N_BLOCKS)):
            blocks[block] = number
        rows = RidgeRows(learning.targets.T[places], learning.weights[places], blocks[places], pool)
        table = learning.columns.take(learning.rows[places])
        sample = table.take(slice(_SURVEYED_ROWS))
        columns, origins, scales, importances = _choose_terms(self, learning, sample.values)
        scales, limits = (
            scales * unit,
            np.array(
                [
                    learning.limits(column, table.values[:, column], margin)
                    if scale
                    else [-np.inf, np.inf]
                    for column, scale in zip(columns, scales, strict=True)
                ]
            ),
        )

        def terms_of(table: Table, bands: Floats | None) -> Floats:
            step = loops.Terms(columns, origins, scales, limits, bands)
            return loops.Program([step], learning.schema.n_columns).run(table.matrix, pool).T

        penalties, bands = echoes.find(terms_of(sample, None), scales != 0, pool)
        values = terms_of(table, bands)
        sizes = np.where(scales == 0, 1.0, deviations(values))
        sizes[sizes == 0] = 1
        described = columns, learning.captions(self.name), origins, scales, limits, bands
        score = functools.partial(Score, *described)
        return ScoreTerms(rows, learning.rows[places], values, sizes, importances, penalties, score)


def _choose_terms(
    spec: ScoreSpec, learning: LearningRows, sample: Floats
) -> tuple[tuple[int, ...], Floats, Floats, Floats]:
    """Each term's column, origin, scale and importance. Only the common levels get a term."""
    numbers, levels = [], []
    for column, weight in zip(spec.columns, spec.weights or [1.0] * len(spec.columns), strict=True):
        values = np.sort(sample[:, column][np.isfinite(sample[:, column])]).astype(np.float64)
        if learning.schema.n_levels[column]:
            codes, counts = np.unique(values, return_counts=True)
            shares = zip(codes.tolist(), (counts / len(sample)).tolist(), strict=True)
            levels += [
                (-weight * p * (1 - p), column, code, 0.0, weight)
                for code, p in shares
                if p > max(_LEAST_LEVEL_SHARE, (LEAST_ROWS - 0.5) / len(sample))
            ]
        elif len(values):
            low, middle, high = values[np.arange(1, 4) * len(values) // 4].tolist()
            # A column that sets only one or two rows apart would store their targets.
            if np.count_nonzero(values != middle) < LEAST_ROWS:
                continue
            if 1e-100 < (spread := high - low or float(values[-1] - values[0]) / 2) < 1e100:
                numbers.append((column, middle, 1 / spread, weight))
    chosen = numbers + [each[1:] for each in sorted(levels)[: spec.most_indicators]]
    columns, origins, scales, weights = zip(
        *chosen or [(spec.columns[0], 0.0, 0.0, 1.0)], strict=True
    )
    return columns, np.array(origins), np.array(scales), np.array(weights)


def deviations(values: Floats) -> Floats:
    return np.asarray(np.sqrt(np.square(values - values.mean(axis=0)).mean(axis=0)))


def fit_ridge(
    features: Floats, rows: RidgeRows, penalties: tuple[float, ...], own: Floats | float = 0.0
) -> Ridge:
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
    return Ridge(coefficients, scores, least)
