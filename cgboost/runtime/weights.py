"""Row weights, and sums under them that do not depend on the order of the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.dispatch import load_kernels

if TYPE_CHECKING:
    from cgboost.runtime import _reduce as reduce
else:
    reduce = load_kernels("cgboost.runtime._reduce")

__all__ = ["Segments", "Weights", "exact_sum", "reduce"]

_MAX_REPEATS = 2.0**32  # beyond this, whole weights would overflow the integer sums


class Segments(NamedTuple):
    """Groups of rows: group i is `rows[bounds[i, 0] : bounds[i, 1]]`."""

    rows: Rows
    bounds: Array


class Weights(NamedTuple):
    values: Floats | None  # None means 1 for every row
    total: float
    are_whole: bool  # if so, they act exactly as repeated rows

    @classmethod
    def unit(cls, n_rows: int) -> Weights:
        return cls(None, float(n_rows), True)

    @classmethod
    def of(cls, values: Floats) -> Weights:
        if np.all(values == 1):
            return cls.unit(len(values))
        total = exact_sum(values)
        return cls(values, total, total < _MAX_REPEATS and bool(np.all(values == np.rint(values))))

    def only(self, rows: Rows | None, n_rows: int) -> Weights:
        """The same weights on `rows`, and 0 elsewhere."""
        if rows is None:
            return self
        values = np.zeros(n_rows)
        values[rows] = 1.0 if self.values is None else self.values[rows]
        return Weights(values, exact_sum(values), self.are_whole)

    def take(self, rows: Array) -> Weights:
        return Weights.unit(len(rows)) if self.values is None else Weights.of(self.values[rows])

    def mean(self, values: Array) -> float:
        terms = np.ascontiguousarray(values, np.float64)
        return float(reduce.sums(terms, self, None, Pool(1))[0]) / self.total


def exact_sum(values: Floats) -> float:
    return float(reduce.sums(values, Weights.unit(len(values)), None, Pool(1))[0])
