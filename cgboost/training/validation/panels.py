"""Finds the columns that name a series, in a table that has one row for each series and time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgboost.runtime.arrays import Array, Floats

MOST_COLUMNS = 3  # that name a series together
CELLS_FOR_A_ROW = 5  # of series times periods; a sparser table is not one of series
_LEAST_PERIODS, _SURVEYED_COLUMNS = 8, 24
_DISTINCT = 0.9  # of the rows must be alone in their series and time
_WIDE_RATIO = 10
_LEAST_SIZE = 0.001  # of the mean, so that a series of zeros does not decide everything


class Panel(NamedTuple):
    columns: tuple[int, ...]
    series: Array  # a number for each row's

    def emphasis(self, y: Floats) -> Floats | None:
        """Weights for comparing models, without which only the largest series would count."""
        if y.min() < 0 or not y.any():
            return None
        sizes = np.bincount(self.series, y) / np.maximum(np.bincount(self.series), 1) / y.mean()
        weights = 1 / np.square(np.maximum(sizes, _LEAST_SIZE))[self.series]
        return np.asarray(weights / weights.mean())

    def least_size(self, y: Floats) -> float:
        """About that of the smallest series, if all are positive and their sizes differ much."""
        counts = np.bincount(self.series)
        sizes = np.bincount(self.series, y)[counts > 0] / counts[counts > 0]
        is_wide = y.min() > 0 and sizes.max() > _WIDE_RATIO * sizes.min()
        return math.ldexp(1.0, math.frexp(sizes.min())[1]) if is_wide else 0.0


def find(values: Floats, time: int, candidates: Sequence[int]) -> Panel | None:
    """Adds whichever column best tells the rows of one time apart, until nearly all are."""
    times, n_rows = _numbered(values[:, time]), len(values)
    n_apart = n_times = int(times.max()) + 1
    if not _LEAST_PERIODS <= n_times < _DISTINCT * n_rows:
        return None
    codes = {i: _numbered(values[:, i]) for i in candidates[:_SURVEYED_COLUMNS] if i != time}
    series, chosen = np.zeros(n_rows, np.int64), list[int]()
    while n_apart < _DISTINCT * n_rows:
        codes = {i: it for i, it in codes.items() if it.max() * n_times < CELLS_FOR_A_ROW * n_rows}
        codes = {i: _numbered(series * n_rows + it) for i, it in codes.items()} if chosen else codes
        options = [
            (len(np.unique(it * n_times + times)), -it.max(), -i)
            for i, it in codes.items()
            if it.max() * n_times < CELLS_FOR_A_ROW * n_rows
        ]
        if len(chosen) == MOST_COLUMNS or not options or max(options)[0] == n_apart:
            return None
        n_apart, _, column = max(options)
        chosen.append(-column)
        series = codes.pop(-column)
    return Panel(tuple(chosen), series)


def _numbered(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1].astype(np.int64)
