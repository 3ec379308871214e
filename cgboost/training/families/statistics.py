"""The mean target, and the count, of each level or combination of levels.

A training row sees only the blocks before its own. With every other block, its value would fall
as its own block's targets rose, and trees that know the level would learn to read them from it.

The mean of one or two rows would give their targets away, so such a cell counts as never seen.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from cgboost.data.columns.cells import Cells
from cgboost.data.columns.levels import MAX_LEVELS
from cgboost.data.columns.schema import Schema
from cgboost.features.derived import loops
from cgboost.features.statistics import Statistics
from cgboost.features.text import LevelScore
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.peers import Peers
from cgboost.training.families.base import MOST_CLASSES, Spec
from cgboost.training.families.rows import LEAST_ROWS, Learned, LearningRows
from cgboost.training.families.survey import Survey

MANY_LEVELS = 16
_FEW_LEVELS, _FEW_NUMBERS = 4, 12  # Trees learn so few distinct values well enough alone.
_ROWS_FOR_A_NUMBER = 20  # that each distinct number needs on average, to count as a level
_MOST_SINGLES, _PAIRED_COLUMNS, _TRIPLED_COLUMNS, _MOST_OUTPUTS_TO_COMBINE = 16, 6, 4, 3
_N_BLOCKS = 24
_SUMS_AT_ONCE = 1 << 14  # keys times blocks
_SMOOTHING = 1.5  # rows' worth of pull towards the mean of all rows
_LEVELS_TO_COUNT = 20
_MOST_LEVELS = 1_000_000
_MOST_EDGES = 1024


class _Figures(NamedTuple):
    captions: tuple[str, ...]
    is_kept: Array  # for each key
    of_keys: Floats  # of those kept, from all the blocks; shaped (keys, features)
    of_rows: Floats  # from the earlier blocks; shaped (features, rows)


@dataclass(frozen=True)
class StatisticsSpec(Spec):
    name, kinds, n_columns = "statistics", ("statistics",), range(1, 4)
    on_cluster = is_additive = True

    @classmethod
    def propose(cls, survey: Survey) -> list[Self]:
        n_levels, sample, sizes = survey.schema.n_levels, survey.sample, dict[int, int]()
        for column in survey.ranked:
            if n_levels[column] or (len(sizes) < 2 * _MOST_SINGLES and not survey.is_additive):
                sizes[column] = n_levels[column] or len(np.unique(sample[:, column]))
        most = len(sample) / _ROWS_FOR_A_NUMBER
        keys = [i for i, n in sizes.items() if n > 1 and (n_levels[i] or 2 < n < most)]
        singles = [i for i in keys if sizes[i] > (_FEW_LEVELS if n_levels[i] else _FEW_NUMBERS)]
        groups: list[tuple[int, ...]] = [(column,) for column in singles[:_MOST_SINGLES]]
        if survey.n_outputs <= _MOST_OUTPUTS_TO_COMBINE and any(n_levels[i] for i in keys):
            groups += combinations(keys[:_PAIRED_COLUMNS], 2)
            many = [column for column in keys if n_levels[column] > MANY_LEVELS]
            groups += combinations(many[:_TRIPLED_COLUMNS], 3)
        return [cls(cls.name, group, order=survey.order) for group in groups]

    def replaced(self, schema: Schema) -> tuple[int, ...]:
        """A categorical column gives way to its statistics, which need far fewer splits."""
        return self.columns if len(self.columns) == 1 and schema.n_levels[self.columns[0]] else ()

    def learn(self, learning: LearningRows) -> Learned:
        first = learning.schema.columns[self.columns[0]]
        if len(self.columns) == 1 and first.n_levels == MAX_LEVELS and first.kind != "mixed":
            return _learn_beyond_the_pool(self, learning)
        edges = [_edges(column, learning) for column in self.columns]
        program = loops.Program([loops.Keys(self.columns, edges)], learning.schema.n_columns)
        of_rows = program.run(learning.columns.matrix)[0, learning.rows]
        own, places = np.unique(of_rows, return_inverse=True)
        keys = learning.peers.combine(own, np.union1d)
        found = _statistics(self, learning, np.searchsorted(keys, own)[places], len(keys))
        values = np.vstack([found.of_keys, np.zeros(len(found.captions))])
        derived = Statistics(self.columns, found.captions, keys[found.is_kept], values, edges)
        return Learned(derived, learning.rows, found.of_rows)


FAMILY = StatisticsSpec


def _edges(column: int, learning: LearningRows) -> Floats | None:
    """A number counts as the nearest common one, so that rounding it changes nothing."""
    if learning.schema.n_levels[column]:
        return None
    counts = learning.peers.sum(
        Cells("number", learning.columns.finite(column)[learning.rows]).counts()
    )
    halves = np.sort([value for value, count in counts.items() if count >= LEAST_ROWS]) / 2
    return np.asarray((halves[:-1] + halves[1:])[:: len(halves) // _MOST_EDGES + 1])


def _learn_beyond_the_pool(spec: Spec, learning: LearningRows) -> Learned:
    """Goes by the column's own values."""
    cells = learning.columns.cells[spec.columns[0]].take(learning.rows)
    counts = learning.peers.sum(cells.counts())
    common = [value for value, count in counts.items() if count >= LEAST_ROWS]
    levels = sorted(common, key=lambda value: (-counts[value], value))[:_MOST_LEVELS]
    index = {level: place for place, level in enumerate(levels)}
    distinct, codes = cells.coded()
    places = np.array([*(index.get(value, len(index)) for value in distinct), len(index)])[codes]
    found = _statistics(spec, learning, places, len(index) + 1)
    found.of_rows[:, places == len(index)] = 0
    kept = [level for level, is_kept in zip(levels, found.is_kept, strict=False) if is_kept]
    derived = LevelScore(spec.columns, found.captions, kept, found.of_keys[: len(kept)])
    return Learned(derived, learning.rows, found.of_rows)


def _statistics(spec: Spec, learning: LearningRows, places: Array, n_keys: int) -> _Figures:
    # Whole numbers below 2**53 add up exactly, so the sums are the same on any cluster.
    unit = 2.0 ** (48 - learning.n_rows.bit_length())
    weights = _tempered(np.rint(learning.weights * unit), places, n_keys, learning.peers)
    terms = np.rint(weights * learning.targets[:MOST_CLASSES])
    before, after = _running_sums(spec, learning, places, n_keys, np.vstack([weights, terms]))
    totals, sums, values = after[0], after[1:], before[1:] / (before[0] + _SMOOTHING * unit)
    captions = learning.captions("mean_target", MOST_CLASSES)
    table = sums / (totals + _SMOOTHING * unit)
    if len(spec.columns) == 1 and n_keys > _LEVELS_TO_COUNT and spec.order is None:
        captions, table = (*captions, "count"), np.vstack([table, totals / unit])
        # A training row does not count itself, since a new row would not.
        values = np.vstack([values, (totals[places] - weights) / unit])
    cases = places
    if learning.groups is not None:  # The rows of one person, say, count once.
        cases = np.unique(learning.groups.astype(np.int64) * n_keys + places) % n_keys
    counts = learning.peers.sum(np.bincount(cases, minlength=n_keys))
    values[:, counts[places] - 1 < LEAST_ROWS] = 0
    is_kept = counts >= LEAST_ROWS
    return _Figures(captions, is_kept, np.ascontiguousarray(table.T[is_kept]), values)


def _tempered(weights: Floats, places: Array, n_keys: int, peers: Peers) -> Floats:
    """No row outweighs the rest of its cell, since light rows would not hide its target."""
    heaviest = np.zeros(n_keys)
    np.maximum.at(heaviest, places, weights)
    rest = peers.sum(np.bincount(places, weights, n_keys).astype(np.float64)) - peers.max(heaviest)
    return np.asarray(np.minimum(weights, rest[places]))


def _running_sums(
    spec: Spec, learning: LearningRows, places: Array, n_keys: int, terms: Floats
) -> tuple[Floats, Floats]:
    """For each row, its key's sums over the earlier blocks; and each key's over all of them."""
    blocks, step = learning.blocks(spec.order, _N_BLOCKS), _SUMS_AT_ONCE // n_keys + 1
    before, sums = np.empty_like(terms), np.zeros((len(terms), n_keys))
    for first in range(0, _N_BLOCKS, step):
        group = blocks[first : first + step]
        rows, starts = np.concatenate(group), np.arange(len(group)) * n_keys
        bins = places[rows] + np.repeat(starts, list(map(len, group)))
        added = [np.bincount(bins, each[rows], len(group) * n_keys) for each in terms]
        running = np.hstack([sums, learning.peers.sum(np.array(added, np.float64))])
        for start in starts:
            running[:, start + n_keys :][:, :n_keys] += running[:, start : start + n_keys]
        before[:, rows], sums = running[:, bins], running[:, -n_keys:]
    return before, sums
