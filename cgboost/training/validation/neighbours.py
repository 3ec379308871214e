"""Finds each row's twins, which are the rows that are too close to it for chance.

A distance is a sum of gaps between ranks. Each gap is capped, so that one column that differs
cannot hide the rest. Distances are whole numbers, and so are the same on any machine.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cgboost.runtime._random import derive_key, random_words
from cgboost.runtime.arrays import Array

_NEAR, _FAR = 32, 128  # the neighbours whose distances show how densely the rows lie
_FEW = 7  # Nearer neighbours than this may well be twins that were missed.
_RANKS, _CAP = 256, 40
_BORDER = 1.25  # times the greatest distance of a twin
_CELL_ROWS = 4096  # a row is compared only with the others in a cell of up to so many
_SAMPLED_CELLS, _SAMPLED_ROWS, _AT_A_TIME = 4, 256, 64
_PASSES = 3  # that each divide a long table into other cells
_NEVER = np.iinfo(np.int16).max


class Links(NamedTuple):
    """Each array has an entry for each of `rows`, but for `pairs`."""

    rows: Array
    nearest: Array
    others: Array  # a row that is near too, but is no twin
    has_twin: Array
    n_borderline: Array  # rows that just fail to be its twins
    pairs: Array  # each row with each of its twins

    @classmethod
    def joined(cls, parts: list[Links]) -> Links:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Neighbours:
    """It goes by these `columns` of `values`, which must have well over 128 rows."""

    def __init__(self, values: Array, columns: Array) -> None:
        self.values, self.columns, self.is_long = values, columns, len(values) > _CELL_ROWS
        self.sample = np.sort(values[:: len(values) // _CELL_ROWS + 1, columns].T)
        shares = (np.unique(each, return_counts=True)[1] / len(each) for each in self.sample)
        # For each column, the chance that two rows are equal in it.
        self.chances = np.array([math.fsum((each * each).tolist()) for each in shares])

    def of_a_sample(self, is_hurried: bool) -> Links:
        """Of so few rows that a table without twins costs little."""
        n_cells = _SAMPLED_CELLS if self.is_long and not is_hurried else 1
        n_rows = _SAMPLED_ROWS // (_SAMPLED_CELLS if is_hurried else n_cells)
        return Links.joined([self._links(next(self._cells(it)), n_rows) for it in range(n_cells)])

    def all_pairs(self) -> Array:
        passes = range(_PASSES if self.is_long else 1)
        cells = (cell for key in passes for cell in self._cells(key))
        return np.concatenate([self._links(cell, len(cell)).pairs for cell in cells])

    def _cells(self, key: int, rows: Array | None = None, n_failures: int = 0) -> Iterator[Array]:
        """Halves the rows by one column after another. Each cell comes in a shuffled order."""
        rows = np.arange(len(self.values)) if rows is None else rows
        if len(rows) <= _CELL_ROWS:
            yield rows[np.argsort(random_words(key, len(rows)))]
            return
        values = self.values[rows, self.columns[derive_key(key, 0) % len(self.columns)]]
        is_low = values < np.partition(values, len(rows) // 2)[len(rows) // 2]
        if n_failures > len(self.columns):
            is_low = np.arange(len(rows)) < len(rows) // 2
        elif np.count_nonzero(is_low) < len(rows) // 8:
            yield from self._cells(derive_key(key, 1), rows, n_failures + 1)
            return
        for side in (0, 1) if derive_key(key, 2) % 2 else (1, 0):
            yield from self._cells(derive_key(key, 3 + side), rows[is_low == side])

    def _links(self, cell: Array, most_rows: int) -> Links:
        """Of the cell's first so many rows."""
        ranks, asked = self._ranks(cell), np.arange(min(most_rows, len(cell)))
        parts = np.split(asked, asked[_AT_A_TIME::_AT_A_TIME])
        return Links.joined([_links(cell, part, _distances(ranks, part)) for part in parts])

    def _ranks(self, rows: Array) -> Array:
        """Shaped (columns, rows). Equal values get the middle of the ranks that they span."""
        pairs = zip(self.sample, self.values[np.ix_(rows, self.columns)].T, strict=True)
        sums = [each.searchsorted(own) + each.searchsorted(own, "right") for each, own in pairs]
        return np.asarray(np.array(sums) * _RANKS // (2 * self.sample.shape[1]), np.int16)


def _distances(ranks: Array, asked: Array) -> Array:
    distances = np.zeros((len(asked), ranks.shape[1]), np.int16)
    gaps, caps = np.empty_like(distances), np.full(ranks.shape[1], _CAP, np.int16)
    for column in ranks:
        np.abs(np.subtract(column[asked, None], column, out=gaps), out=gaps)
        distances += np.minimum(gaps, caps, out=gaps)
    distances[np.arange(len(asked)), asked] = _NEVER
    return distances


def _links(cell: Array, asked: Array, distances: Array) -> Links:
    """The number of rows within a distance grows as a power of it, which two neighbours give.

    By that law, a twin is so close that only about one row in eight would have one by chance.
    """
    few, near, far = np.sort(distances.astype(np.int32))[:, [_FEW, _NEAR, _FAR]].T
    squares = np.square(near / np.maximum(far, 1))
    reach = (near * np.minimum(squares * squares, 0.5))[:, None]
    first, second = np.nonzero(is_twin := distances < reach)
    others = np.where(is_twin | (distances < few[:, None]), _NEVER, distances).argmin(axis=1)
    return Links(
        cell[asked],
        cell[distances.argmin(axis=1)],
        cell[others],
        is_twin.any(axis=1),
        np.count_nonzero(~is_twin & (distances < _BORDER * reach), axis=1),
        np.column_stack([cell[asked[first]], cell[second]]),
    )
