"""The mean target, and the count, of each level or combination of levels.

A training row sees only the blocks before its own. With every other block, its value would fall
as its own block's targets rose, and trees that know the level would learn to read them from it.
"""

from __future__ import annotations

import numpy as np

from cgboost.data.derived import Statistics, TextScore, loops
from cgboost.data.levels import MAX_LEVELS
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.derivation.material import Learned, Material
from cgboost.training.derivation.specs import Spec

MOST_CLASSES = 4  # that get a mean of their own
_N_BLOCKS = 24
_SUMS_AT_ONCE = 1 << 14  # keys times blocks
_SMOOTHING = 1.5  # rows' worth of pull towards the mean of all rows
_LEVELS_TO_COUNT = 20
_MOST_LEVELS = 1_000_000


def learn(spec: Spec, material: Material) -> Learned:
    first = material.schema.columns[spec.columns[0]]
    if len(spec.columns) == 1 and first.n_levels == MAX_LEVELS and first.kind != "mixed":
        return _learn_beyond_the_pool(spec, material)
    program = loops.Program([loops.Keys(spec.columns)], material.schema.n_columns)
    own, places = np.unique(
        program.run(material.columns.matrix)[0, material.rows], return_inverse=True
    )
    keys = material.peers.combine(own, np.union1d)
    places = np.searchsorted(keys, own)[places]
    captions, table, values = _statistics(spec, material, places, len(keys))
    derived = Statistics(spec.columns, captions, keys, np.vstack([table, np.zeros(len(captions))]))
    return Learned(derived, material.rows, values)


def _learn_beyond_the_pool(spec: Spec, material: Material) -> Learned:
    """Goes by the column's own values. Those of a single row are not stored, and score 0."""
    cells = material.columns.cells[spec.columns[0]].take(material.rows)
    counts = material.peers.sum(cells.counts())
    levels = sorted((value for value, n in counts.items() if n > 1), key=lambda v: (-counts[v], v))
    index = {level: place for place, level in enumerate(levels[:_MOST_LEVELS])}
    distinct, codes = cells.coded()
    places = np.array([*(index.get(value, len(index)) for value in distinct), len(index)])[codes]
    captions, table, values = _statistics(spec, material, places, len(index) + 1)
    values[:, places == len(index)] = 0
    derived = TextScore(spec.columns, captions, None, list(index), table[:-1])
    return Learned(derived, material.rows, values)


def _statistics(
    spec: Spec, material: Material, places: Array, n_keys: int
) -> tuple[tuple[str, ...], Floats, Floats]:
    """The captions, each key's figures from all blocks, and each row's from the earlier ones."""
    # Whole numbers below 2**53 add up exactly, so the sums are the same on any cluster.
    unit = 2.0 ** (48 - material.n_rows.bit_length())
    terms = np.rint(material.weights * unit * material.targets[:MOST_CLASSES])
    weights = np.rint(material.weights * unit)
    before, after = _running_sums(spec, material, places, n_keys, np.vstack([weights, terms]))
    totals, sums, values = after[0], after[1:], before[1:] / (before[0] + _SMOOTHING * unit)
    captions, table = (
        material.captions("mean_target", MOST_CLASSES),
        sums / (totals + _SMOOTHING * unit),
    )
    if len(spec.columns) == 1 and n_keys > _LEVELS_TO_COUNT and spec.order is None:
        # A training row does not count itself, since a new row would not.
        captions, table = (*captions, "count"), np.vstack([table, totals / unit])
        values = np.vstack([values, (totals[places] - weights) / unit])
    return captions, np.ascontiguousarray(table.T), values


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
