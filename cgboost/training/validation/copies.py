"""Finds rows that were copied, as by a bootstrap, a join or the balancing of classes.

A copy in a validation fold is predicted by memory, so the fit would overfit and its intervals would
be far too narrow. Rows that are alike by chance are different: new rows will be like them too.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cgboost.data.columns.schema import Schema
from cgboost.data.dataset import Dataset
from cgboost.data.table import Table
from cgboost.runtime._random import mixed
from cgboost.runtime.arrays import Array, Floats

_LEAST_ROWS, _LEAST_IN_A_CLASS = 20, 5
_LEAST_SHARE = 0.25  # of the distinct rows; a bootstrap sample repeats 42% of its own
_MOST_BY_CHANCE = 0.2  # expected twins of a row, if its columns were independent
_MOST_MIXED = 0.2  # of the repeated rows of X, the share whose targets may differ
_MOST_IN_A_CLASS = 0.5  # the same share, among one class's rows
_MOST_COPIES = 12  # of a typical row; with more, the table lists all the cases that there are


def row_hashes(table: Table, data: Dataset) -> tuple[Array, Array]:
    """A word for each row's columns, and one for these with its target and its offset."""
    hashes = np.zeros(table.n_rows, np.uint64)
    if isinstance(values := table.values, np.ndarray):
        for column in [*values.T, *(_own_codes(table, data))]:
            mixed(hashes, column.astype(np.float64, copy=False))
    else:
        words, owners = _entry_words(values)
        np.add.at(hashes, owners, words)
    whole = hashes.copy()
    for column in [*data.y, *(() if data.offset is None else data.offset)]:
        mixed(whole, column)
    return hashes, whole


def _entry_words(sparse: Any) -> tuple[Array, Array]:
    """A word for each entry's column and value, and the entry's row."""
    words = sparse.indices.astype(np.uint64)
    mixed(words, sparse.data)
    return words, np.repeat(np.arange(sparse.shape[0]), np.diff(sparse.indptr))


def _own_codes(table: Table, data: Dataset) -> list[Array]:
    """Pooled texts differ even though their codes do not. Shards number them differently."""
    return [] if data.numbers is not None else [each.coded()[1] for each in table.cells.values()]


def without_identifiers(table: Table, schema: Schema) -> Table | None:
    """The other columns, if some only name or number the rows, as is usual after a join."""
    values, n_rows = table.values, table.n_rows
    if not isinstance(values, np.ndarray):
        return None
    names = [i for i, each in table.cells.items() if len(each.used_values()) == n_rows]
    with np.errstate(all="ignore"):
        are_counted = values.max(axis=0) - values.min(axis=0) == n_rows - 1
    numbers = [
        i
        for i in np.flatnonzero(are_counted).tolist()
        if schema.columns[i].kind != "text" and (np.diff(np.sort(values[:, i])) == 1).all()
    ]
    if not 0 < len({*names, *numbers}) < schema.n_columns:
        return None
    cells = {i: each for i, each in table.cells.items() if i not in names}
    return Table(np.delete(values, names + numbers, axis=1), cells)


def find(table: Table, data: Dataset, classes: Array | None, n_rows: int) -> Array | None:
    """For each row, the first row that it is a copy of, or itself. None if few are copies.

    `n_rows` is that of the whole table, of which these rows may be a sample by their hashes.
    """
    of_columns, whole = row_hashes(table, data)
    ordered = np.sort(whole)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) < _LEAST_ROWS // 2:
        return None
    _, first, places, counts = np.unique(whole, True, True, True)
    are_copied = (counts > 1) & (n_rows * _chances(table, first) < _MOST_BY_CHANCE)
    _, alike, n_targets = np.unique(of_columns[first], return_inverse=True, return_counts=True)
    if not are_copied.any() or (n_targets[alike] > 1)[are_copied].mean() > _MOST_MIXED:
        return None
    is_common = are_copied.mean() > _LEAST_SHARE and np.median(counts) <= _MOST_COPIES
    if classes is not None:
        labels, is_mixed = classes[first].astype(np.intp), n_targets[alike] > 1
        # Chance repeats of a common class agree with each other anyway, so each class is asked.
        repeats = (counts > 1) | is_mixed
        is_common &= _shares(is_mixed[repeats], labels[repeats]).max(initial=0) < _MOST_IN_A_CLASS
        is_common |= _is_balancing(are_copied, labels)
    if not is_common:
        return None
    return np.where(are_copied[places], first[places], np.arange(len(places)))


def _chances(table: Table, rows: Array) -> Floats:
    """Of drawing each of these rows, if the columns were independent. They may fix the target."""
    chances, values = np.ones(len(rows)), table.values
    if not isinstance(values, np.ndarray):  # only its entries are counted, which errs upwards
        values = values[rows]
        words, owners = _entry_words(values)
        _, places, counts = np.unique(words, return_inverse=True, return_counts=True)
        np.multiply.at(chances, owners, counts[places] / len(rows))
    for column in values.T if isinstance(values, np.ndarray) else ():
        _, places, counts = np.unique(column[rows], return_inverse=True, return_counts=True)
        chances *= counts[places] / len(rows)
    return chances


def _shares(is_so: Array, labels: Array) -> Floats:
    """Of the rows of each class that has enough of them, from the rarest class up."""
    counts = np.bincount(labels)
    order = np.argsort(counts, kind="stable")
    order = order[counts[order] >= _LEAST_IN_A_CLASS]
    return np.asarray(np.bincount(labels, is_so)[order] / counts[order])


def _is_balancing(are_copied: Array, labels: Array) -> bool:
    """Whether some class is mostly copied while the commonest is not."""
    shares = _shares(are_copied, labels)
    return bool(len(shares) and shares.max() > 2 * _LEAST_SHARE > 2 * shares[-1])
