"""What the linear and the kernel family share: terms of many columns, and a ridge regression."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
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
_STRAIGHT_UNIT = 2.0**-16
_ROWS_FOR_A_RAMP = 25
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
    penalty: Floats  # the matrix that was added


class ScoreTerms(NamedTuple):
    rows: RidgeRows
    places: Array  # of those rows among the learning rows
    positions: Array  # and in the table
    values: Floats  # shaped (rows, terms)
    sizes: Floats  # that each term is divided by for the regression
    importances: Floats  # of the first terms, which are no ramps
    owners: Array  # for each term, the first one that it is a ramp of, or itself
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
        return [cls(cls.name, columns, weights, order=survey.order)] if columns else []

    def terms(
        self,
        learning: LearningRows,
        n_rows: int,
        is_straight: bool = False,
        margin: float = 0.0,
        ramps: tuple[int, int] = (0, 0),
    ) -> ScoreTerms:
        """Terms are squashed, to tame outliers. Straight ones are too small for that to bend them.

        They go on beyond a column's range for a `margin`, which is a share of that range.
        `ramps` says how many numbers also get how many terms that each rise over a part of them.
        """
        unit = _STRAIGHT_UNIT if is_straight else 1.0
        places, pool = learning.shuffled(n_rows), learning.pool
        blocks = learning.block_numbers(self.order, _N_BLOCKS)[places]
        rows = RidgeRows(learning.targets.T[places], learning.weights[places], blocks, pool)
        table = learning.columns.take(learning.rows[places])
        sample = table.take(slice(_SURVEYED_ROWS))
        terms, importances = _choose_terms(self, learning, sample.values)
        for index, (column, origin, scale, *_) in enumerate(terms):
            if scale:
                ends = learning.limits(column, table.values[:, column], self.columns, margin)
                terms[index] = _Term(column, origin, scale * unit, *ends)
        are_numbers = np.array([term.scale != 0 for term in terms])
        penalties, bands = echoes.find(_values(terms, None, sample, pool), are_numbers, pool)
        owners = list(range(width := len(terms)))
        # A ramp would pass on the bad cell that a band is there to stop.
        is_plain = are_numbers & (bands is None or bands[:, 0] == owners)
        for owner in np.flatnonzero(is_plain)[: ramps[0]].tolist():
            terms += (own := _ramps(terms[owner].column, sample.values, ramps[1]))
            owners += [owner] * len(own)
        if bands is not None:
            bands = np.vstack([bands, *([it, 1, 0, 0] * 2 for it in range(width, len(terms)))])
        values, sizes = _values(terms, bands, table, pool), np.ones(len(terms))
        deviations = np.sqrt(
            np.square(values[:, :width] - values[:, :width].mean(axis=0)).mean(axis=0)
        )
        sizes[:width] = np.where(are_numbers & (deviations > 0), deviations, 1.0)
        columns, origins, scales, limits = _fields(terms)
        fields = origins, scales, limits
        score = functools.partial(Score, columns, learning.captions(self.name), *fields, bands)
        positions = learning.rows[places]
        return ScoreTerms(
            rows, places, positions, values, sizes, importances, np.array(owners), penalties, score
        )


class _Term(NamedTuple):
    column: int
    origin: float
    scale: float  # 0 for a level's indicator
    low: float = -math.inf
    high: float = math.inf


def _fields(terms: list[_Term]) -> tuple[tuple[int, ...], Floats, Floats, Floats]:
    columns, origins, scales, *ends = zip(*terms, strict=True)
    return columns, np.array(origins), np.array(scales), np.column_stack(ends)


def _values(terms: list[_Term], bands: Floats | None, table: Table, pool: Pool) -> Floats:
    program = loops.Program([loops.Terms(*_fields(terms), bands)], table.matrix.n_columns)
    return program.run(table.matrix, pool).T


def _ramps(column: int, sample: Floats, n_wanted: int) -> list[_Term]:
    """Each is 0 at the median, as it is for a missing value. No end is an extreme row's value."""
    values = np.sort(sample[:, column][np.isfinite(sample[:, column])]).astype(np.float64)
    inner = values[LEAST_ROWS - 1 : 1 - LEAST_ROWS]
    if len(inner) < _ROWS_FOR_A_RAMP * 2:
        return []
    n_wanted = min(n_wanted, len(inner) // _ROWS_FOR_A_RAMP)
    edges = np.unique(inner[np.arange(n_wanted + 1) * (len(inner) - 1) // n_wanted]).tolist()
    middle = float(values[len(values) // 2])
    return [
        _Term(column, min(max(middle, low), high), 1 / (high - low), low, high)
        for low, high in pairwise(edges if len(edges) > 2 else ())
        if 1e-100 < high - low < 1e100
    ]


def _choose_terms(
    spec: ScoreSpec, learning: LearningRows, sample: Floats
) -> tuple[list[_Term], Floats]:
    """The terms, and their importances. Only the common levels get a term."""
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
    chosen = chosen or [(spec.columns[0], 0.0, 0.0, 1.0)]
    return [_Term(*each[:3]) for each in chosen], np.array([max(each[3], 1e-9) for each in chosen])


def fit_ridge(
    features: Floats,
    rows: RidgeRows,
    penalties: tuple[float, ...],
    own: Floats | float = 0.0,
    prior: Floats | None = None,
) -> Ridge:
    """The penalty is the multiple of the mean diagonal entry that does best on held-out blocks.

    Each feature bears its `own` multiple besides. A `prior` takes the place of that entry.
    """
    pool, width = rows.pool, features.shape[1]
    means = algebra.product(rows.weights[None], features, pool) / rows.weights.sum()
    members = [np.flatnonzero(rows.blocks == block) for block in np.unique(rows.blocks)]
    parts = [np.empty((len(each), width + rows.targets.shape[1])) for each in members]
    for part, each in zip(parts, members, strict=True):
        np.subtract(features[each], means, out=part[:, :width])
        part[:, width:] = rows.targets[each]
    are_equal = (rows.weights == 1).all()
    grams = [
        algebra.gram(part if are_equal else part * np.sqrt(rows.weights[each, None]), pool)
        for part, each in zip(parts, members, strict=True)
    ]
    total = sum(grams[1:], grams[0])
    ridge = np.eye(width) * (np.diag(total)[:width].mean() or 1.0) if prior is None else prior

    def solved(gram: Floats, penalty: float) -> Floats:
        return algebra.solve(
            gram[:width, :width] + (penalty + own) * ridge, gram[:width, width:], pool
        )

    def error(penalty: float) -> float:
        found = 0.0
        for gram in grams[:: 1 if width < 64 and prior is None else 4]:
            misses = np.vstack([solved(total - gram, penalty), -np.eye(len(gram) - width)])
            found += float((misses * algebra.product(gram, misses, pool)).sum())
        return found

    penalty = min(penalties, key=error)
    coefficients = solved(total, penalty)
    scores = np.repeat(algebra.product(means, coefficients, pool), len(features), axis=0)
    for each, part, gram in zip(members, parts, grams, strict=True):
        scores[each] += algebra.product(part[:, :width], solved(total - gram, penalty), pool)
    return Ridge(coefficients, scores, (penalty + own) * ridge)
