"""The mean target, and the count, of each level or combination of levels.

A training row sees only the blocks before its own. With every other block, its value would fall
as its own block's targets rose, and trees that know the level would learn to read them from it.

The mean of one or two rows would give their targets away, so such a cell counts as never seen.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cgboost.data.cells import Cells
from cgboost.data.derived import LevelScore, Statistics, loops
from cgboost.data.levels import MAX_LEVELS
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.peers import Peers
from cgboost.training.derivation.material import LEAST_ROWS, Learned, Material
from cgboost.training.derivation.specs import Spec

MOST_CLASSES = 4  # that get a mean of their own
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


def learn(spec: Spec, material: Material) -> Learned:
    first = material.schema.columns[spec.columns[0]]
    if len(spec.columns) == 1 and first.n_levels == MAX_LEVELS and first.kind != "mixed":
        return _learn_beyond_the_pool(spec, material)
    edges = [_edges(column, material) for column in spec.columns]
    program = loops.Program([loops.Keys(spec.columns, edges)], material.schema.n_columns)
    own, places = np.unique(
        program.run(material.columns.matrix)[0, material.rows], return_inverse=True
    )
    keys = material.peers.combine(own, np.union1d)
    found = _statistics(spec, material, np.searchsorted(keys, own)[places], len(keys))
    values = np.vstack([found.of_keys, np.zeros(len(found.captions))])
    derived = Statistics(spec.columns, found.captions, keys[found.is_kept], values, edges)
    return Learned(derived, material.rows, found.of_rows)


def _edges(column: int, material: Material) -> Floats | None:
    """A number counts as the nearest common one, so that rounding it changes nothing."""
    if material.schema.n_levels[column]:
        return None
    counts = material.peers.sum(
        Cells("number", material.columns.finite(column)[material.rows]).counts()
    )
    halves = np.sort([value for value, count in counts.items() if count >= LEAST_ROWS]) / 2
    return np.asarray((halves[:-1] + halves[1:])[:: len(halves) // _MOST_EDGES + 1])


def _learn_beyond_the_pool(spec: Spec, material: Material) -> Learned:
    """Goes by the column's own values."""
    cells = material.columns.cells[spec.columns[0]].take(material.rows)
    counts = material.peers.sum(cells.counts())
    common = [value for value, count in counts.items() if count >= LEAST_ROWS]
    levels = sorted(common, key=lambda value: (-counts[value], value))[:_MOST_LEVELS]
    index = {level: place for place, level in enumerate(levels)}
    distinct, codes = cells.coded()
    places = np.array([*(index.get(value, len(index)) for value in distinct), len(index)])[codes]
    found = _statistics(spec, material, places, len(index) + 1)
    found.of_rows[:, places == len(index)] = 0
    kept = [level for level, is_kept in zip(levels, found.is_kept, strict=False) if is_kept]
    derived = LevelScore(spec.columns, found.captions, kept, found.of_keys[: len(kept)])
    return Learned(derived, material.rows, found.of_rows)


def _statistics(spec: Spec, material: Material, places: Array, n_keys: int) -> _Figures:
    # Whole numbers below 2**53 add up exactly, so the sums are the same on any cluster.
    unit = 2.0 ** (48 - material.n_rows.bit_length())
    weights = _tempered(np.rint(material.weights * unit), places, n_keys, material.peers)
    terms = np.rint(weights * material.targets[:MOST_CLASSES])
    before, after = _running_sums(spec, material, places, n_keys, np.vstack([weights, terms]))
    totals, sums, values = after[0], after[1:], before[1:] / (before[0] + _SMOOTHING * unit)
    captions, table = (
        material.captions("mean_target", MOST_CLASSES),
        sums / (totals + _SMOOTHING * unit),
    )
    if len(spec.columns) == 1 and n_keys > _LEVELS_TO_COUNT and spec.order is None:
        captions, table = (*captions, "count"), np.vstack([table, totals / unit])
        # A training row does not count itself, since a new row would not.
        values = np.vstack([values, (totals[places] - weights) / unit])
    cases = places
    if material.groups is not None:  # The rows of one person, say, count once.
        cases = np.unique(material.groups.astype(np.int64) * n_keys + places) % n_keys
    counts = material.peers.sum(np.bincount(cases, minlength=n_keys))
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
    spec: Spec, material: Material, places: Array, n_keys: int, terms: Floats
) -> tuple[Floats, Floats]:
    """For each row, its key's sums over the earlier blocks; and each key's over all of them."""
    blocks, step = material.blocks(spec.order, _N_BLOCKS), _SUMS_AT_ONCE // n_keys + 1
    before, sums = np.empty_like(terms), np.zeros((len(terms), n_keys))
    for first in range(0, _N_BLOCKS, step):
        group = blocks[first : first + step]
        rows, starts = np.concatenate(group), np.arange(len(group)) * n_keys
        bins = places[rows] + np.repeat(starts, list(map(len, group)))
        added = [np.bincount(bins, each[rows], len(group) * n_keys) for each in terms]
        running = np.hstack([sums, material.peers.sum(np.array(added, np.float64))])
        for start in starts:
            running[:, start + n_keys :][:, :n_keys] += running[:, start : start + n_keys]
        before[:, rows], sums = running[:, bins], running[:, -n_keys:]
    return before, sums
