"""Looks over a table that has been read, for gaps and for columns that tell nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cgboost.data.columns.column import Column
from cgboost.data.sources.entries import EntryTable
from cgboost.data.table import dense
from cgboost.runtime.arrays import Array
from cgboost.runtime.peers import Peers

_NUMBERING_MIN_ROWS = 100
_FIRST_ROWS = _JOINED_ROWS = 32
_NUMBERING_NAME = re.compile(r"|id|index|row|row_?(id|nr|number|names)|unnamed: \d+", re.IGNORECASE)


def have_gaps(values: Any) -> Array:
    """For each column, whether a row is missing."""
    if not isinstance(values, np.ndarray):
        return _count_missing(values) > 0
    if not np.isnan(values.min(initial=0)):  # several times quicker than going by column
        return np.zeros(values.shape[1], bool)
    if (
        values.flags.c_contiguous
    ):  # NumPy is slow over short rows, so they are joined into long ones
        cut, n_columns = len(values) // _JOINED_ROWS * _JOINED_ROWS, values.shape[1]
        least = values[:cut].reshape(-1, _JOINED_ROWS * n_columns).min(axis=0, initial=0)
        values = np.vstack([least.reshape(-1, n_columns), values[cut:]])
    return np.asarray(np.isnan(values.min(axis=0)))


def _count_missing(sparse: Any) -> Array:
    n_rows, n_columns = sparse.shape
    counts = np.bincount(sparse.indices[np.isnan(sparse.data)], minlength=n_columns)
    if isinstance(sparse, EntryTable):
        n_absent = n_rows - np.bincount(sparse.indices, minlength=n_columns)
        counts += n_absent * np.isnan(sparse.fills)
    return counts


def empty_columns(values: Any) -> list[int]:
    """The columns in which every row is missing. One row says too little."""
    if values.shape[0] < 2:
        return []
    if not isinstance(values, np.ndarray):
        return list(np.flatnonzero(_count_missing(values) == values.shape[0]).tolist())
    suspects = np.flatnonzero(np.isnan(values[0]) & np.isnan(values[-1])).tolist()
    return [position for position in suspects if np.isnan(values[:, position]).all()]


def row_numbers(values: Any, columns: Sequence[Column], peers: Peers) -> list[int]:
    """Columns of distinct integers that leave none out, or that are named as an index is."""
    if not isinstance(values, np.ndarray | EntryTable) or len(columns) < 2:
        return []
    first = np.sort(dense(values[np.arange(min(values.shape[0], _FIRST_ROWS))]), axis=0)
    could_be = (first == np.floor(first)).all(axis=0) & (first[1:] > first[:-1]).all(axis=0)
    n_rows, n_against = peers.sum(values.shape[0]), peers.sum((~could_be).astype(np.int64))
    if n_rows < _NUMBERING_MIN_ROWS:
        return []
    suspects = [
        position
        for position in np.flatnonzero(n_against == 0).tolist()
        if columns[position].kind == "number"
        and not columns[position].is_coded
        and not columns[position].is_ignored
    ]
    return [
        i
        for i in suspects
        if _numbers_rows(dense(values[:, [i]])[:, 0], columns[i].name, n_rows, peers)
    ]


def _numbers_rows(numbers: Array, name: str | None, n_rows: int, peers: Peers) -> bool:
    if name is None or not _NUMBERING_NAME.fullmatch(name):
        ends = np.array([numbers.max(initial=-np.inf), -numbers.min(initial=np.inf)])
        if sum(peers.max(ends).tolist()) != n_rows - 1:
            return False
    return peers.all(len(np.unique(numbers[numbers == np.floor(numbers)])) == len(numbers))
