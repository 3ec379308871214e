"""Finds near twins: rows that are far closer to each other than the rest of their table explains.

They come from people who return, or from copies that a join has given another column. Like copies,
they would be predicted from memory if a fold parted them. The thresholds here were set on generated
twins, on the RAND health insurance table, and on 120 public tables that should mostly have none.
"""

from __future__ import annotations

import numpy as np

from cgboost.runtime._random import mixed
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.validation.neighbours import Links, Neighbours

_LEAST_ROWS, _LEAST_COLUMNS, _MOST_COLUMNS = 150, 3, 48
_MOST_BY_CHANCE = 0.2  # expected strangers in a row's group
_LEAST_SHARE = 0.25  # of the rows, that must have a twin
_MOST_BORDERLINE = 0.45  # rows that just fail to be twins, for each twin, if every row has one
_MOST_TARGET_GAP = 0.8  # between twins, over that between a row and the next nearest
_STABLE_SHARE = 0.7  # of the twins, that agree in a column which tells who a row is
_NAMING_CHANCE = 0.001  # of a row's having a copy by chance, in columns that name it
_NEARLY_ALL = 0.9  # If so many rows share a rare target with their nearest, the target names them.
_RARE_TARGET, _ROWS_OF_A_RARE_TARGET = 0.04, 64  # at most, as a share and as a count
_MOST_IN_A_GROUP = 0.1  # as a share of the rows


def find(values: Array, target: Floats, is_hurried: bool = False) -> Array | None:
    """A number for each row's group of twins. None unless twins would flatter a fold."""
    n_rows = len(values)
    if n_rows < _LEAST_ROWS or len(columns := _varied_columns(values)) < _LEAST_COLUMNS:
        return None
    search = Neighbours(values, columns)
    if n_rows * search.chances.prod() > _NAMING_CHANCE:  # new rows will repeat these too
        return None
    links = search.of_a_sample(is_hurried)
    own, theirs = (np.nan_to_num(values[np.ix_(rows, columns)]) for rows in links[:2])
    are_equal = own == theirs
    are_named = _are_named(are_equal, search.chances, n_rows)
    if are_named.mean() >= _LEAST_SHARE and _have_like_targets(links, are_named, target):
        are_twins = are_named
    elif _stand_apart(links) and _have_like_targets(links, links.has_twin, target):
        are_twins = links.has_twin
    elif (are_copies := _have_rare_targets(links, target)).mean() >= _NEARLY_ALL:
        return np.asarray(np.unique(target, return_inverse=True)[1])
    elif (are_copies & links.has_twin).mean() >= _LEAST_SHARE:
        are_twins = are_copies & links.has_twin
    else:
        return None
    is_stable = are_equal[are_twins].mean(axis=0) >= _STABLE_SHARE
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
    return np.asarray(columns[:: len(columns) // (_MOST_COLUMNS + 1) + 1])


def _are_named(are_equal: Array, chances: Floats, n_rows: int) -> Array:
    """Whether each pair agrees in many columns, among them a few that all but name a row."""
    shared = np.flatnonzero(are_equal.mean(axis=0) >= _LEAST_SHARE)
    names = shared[np.argsort(chances[shared], kind="stable")[:3]]
    are_near = (are_equal.mean(axis=1) >= 1 / 3) & ~are_equal.all(axis=1)
    is_rare = n_rows * chances[names].prod() < _NAMING_CHANCE
    return np.asarray(are_equal[:, names].all(axis=1) & are_near & is_rare)


def _stand_apart(links: Links) -> bool:
    share, n_borderline = links.has_twin.mean(), links.n_borderline.sum()
    return bool(
        share >= _LEAST_SHARE and n_borderline <= _MOST_BORDERLINE * share * len(links.pairs)
    )


def _have_like_targets(links: Links, are_twins: Array, target: Floats) -> bool:
    """More so than near rows have anyway. It goes by ranks."""
    ordered, found = np.sort(target), target[np.array(links[:3])[:, are_twins]]
    own, twins, others = ordered.searchsorted(found).astype(np.int64) + ordered.searchsorted(
        found, "right"
    )
    return bool(np.abs(own - twins).sum() < _MOST_TARGET_GAP * np.abs(own - others).sum())


def _have_rare_targets(links: Links, target: Floats) -> Array:
    """Whether each row's nearest has the very same target, which few other rows have."""
    ordered, own = np.sort(target), target[links.rows]
    counts = ordered.searchsorted(own, "right") - ordered.searchsorted(own)
    return np.asarray(
        (own == target[links.nearest])
        & (counts <= min(_RARE_TARGET * len(target), _ROWS_OF_A_RARE_TARGET))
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
