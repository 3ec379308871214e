"""Finds near twins: rows that are far closer to each other than the rest of their table explains.

They come from people who return, or from copies that a join has given another column. Like copies,
they would be predicted from memory if a fold parted them. The thresholds here were set on generated
twins, on the RAND health insurance table, and on 120 public tables that should mostly have none.
"""

from __future__ import annotations

import numpy as np

from cgboost.runtime._random import mixed
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.validation.neighbours import NEAR, Links, Neighbours

_LEAST_ROWS, _LEAST_COLUMNS, _MOST_COLUMNS = 150, 3, 48
_MOST_BY_CHANCE = 0.2  # expected copies of a row; a table with more lists the cases that there are
_LEAST_SHARE = 0.25  # of the rows, that must have a twin
_MOST_BORDERLINE = 0.45  # rows that just fail to be twins, for each twin, if every row has one
_MOST_TARGET_GAP = 0.8  # between twins, over that between a row and the next nearest
_STABLE_SHARE = 0.7  # of the twins, that agree in a column which tells who a row is
_MOST_IN_A_GROUP = 0.1  # as a share of the rows


def find(values: Array, target: Floats) -> Array | None:
    """A number for each row's group of twins. None unless twins would flatter a fold."""
    n_rows = len(values)
    if n_rows < _LEAST_ROWS or len(columns := _varied_columns(values)) < _LEAST_COLUMNS:
        return None
    search = Neighbours(values, columns)
    if n_rows * search.chances.prod() > _MOST_BY_CHANCE:
        return None
    links = search.of_a_sample()
    if len(links.rows) < _LEAST_SHARE * links.n_asked or not _share_a_target(links, target):
        return None
    own, theirs = (np.nan_to_num(values[np.ix_(rows, columns)]) for rows in links[:2])
    is_stable = (own == theirs).mean(axis=0) >= _STABLE_SHARE
    if n_rows * search.chances[is_stable].prod() < _MOST_BY_CHANCE:
        hashes = np.zeros(n_rows, np.uint64)
        for column in columns[is_stable]:
            mixed(hashes, values[:, column].astype(np.float64))
        groups = np.unique(hashes, return_inverse=True)[1]
    else:
        groups = _components(n_rows, *search.all_pairs().T)
    return groups if np.bincount(groups).max() <= _MOST_IN_A_GROUP * n_rows else None


def _varied_columns(values: Array) -> Array:
    columns = np.arange(0, values.shape[1], values.shape[1] // (4 * _MOST_COLUMNS) + 1)
    sample = np.nan_to_num(values[:: len(values) // 1000 + 1, columns], nan=np.inf)
    columns = columns[sample.min(axis=0) < sample.max(axis=0)]
    return columns[:: len(columns) // (_MOST_COLUMNS + 1) + 1]


def _share_a_target(links: Links, target: Floats) -> bool:
    """Whether twins have the very same rare target, or stand well apart and have like ones."""
    ordered = np.sort(target)
    below, up_to = (
        np.array([ordered.searchsorted(target[rows], side) for rows in links[:3]], np.int64)
        for side in ("left", "right")
    )
    are_same = (below[0] == below[1]) & (up_to[0] - below[0] <= min(NEAR, len(target) // 50))
    if np.count_nonzero(are_same) >= _LEAST_SHARE * links.n_asked:
        return True
    own, twins, others = below + up_to
    share = len(links.rows) / links.n_asked
    return bool(
        links.n_borderline <= _MOST_BORDERLINE * share * len(links.pairs)
        and np.abs(own - twins).sum() < _MOST_TARGET_GAP * np.abs(own - others).sum()
    )


def _components(n_rows: int, first: Array, second: Array) -> Array:
    """For each row, the lowest row that a chain of these pairs joins it to."""
    groups = np.arange(n_rows)
    while (groups[first] != groups[second]).any():
        ends = groups[first], groups[second]
        np.minimum.at(groups, np.maximum(*ends), np.minimum(*ends))
        while (groups[groups] != groups).any():
            groups = groups[groups]
    return groups
