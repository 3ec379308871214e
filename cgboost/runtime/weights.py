"""Row weights, and weighted sums that do not depend on the order of the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats, Rows
from cgboost.runtime.dispatch import load_kernels
from cgboost.runtime.peers import ALONE, Peers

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
    are_whole: bool  # whole weights act exactly as repeated rows
    # On a cluster, `values` covers one worker's rows, but every sum covers the whole table.
    peers: Peers = ALONE

    @classmethod
    def unit(cls, n_rows: int, peers: Peers = ALONE) -> Weights:
        return cls(None, float(peers.sum(n_rows)), True, peers)

    @classmethod
    def of(cls, values: Floats, peers: Peers = ALONE) -> Weights:
        if peers.all(np.all(values == 1)):
            return cls.unit(len(values), peers)
        total = exact_sum(values, peers)
        are_whole = total < _MAX_REPEATS and peers.all(np.all(values == np.rint(values)))
        return cls(values, total, are_whole, peers)

    def only(self, rows: Rows | None, n_rows: int) -> Weights:
        """Keep the weights of `rows`, and give every other row a weight of 0."""
        if rows is None:
            return self
        values = np.zeros(n_rows)
        values[rows] = 1.0 if self.values is None else self.values[rows]
        return self._replace(values=values, total=exact_sum(values, self.peers))

    def take(self, rows: Array) -> Weights:
        if self.values is None:
            return Weights.unit(len(rows), self.peers)
        return Weights.of(self.values[rows], self.peers)

    def mean(self, values: Array) -> float:
        terms = np.ascontiguousarray(values, np.float64)
        return float(reduce.sums(terms, self, None, Pool(1))[0]) / self.total

    def largest(self, values: Floats) -> float:
        """The greatest magnitude among `values`, including those of rows whose weight is 0."""
        return float(self.peers.max(np.abs(values).max(initial=0.0)))


def exact_sum(values: Floats, peers: Peers = ALONE) -> float:
    return float(reduce.sums(values, Weights.unit(len(values), peers), None, Pool(1))[0])
