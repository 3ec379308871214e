"""What a model keeps of each column's distribution, to tell when new rows differ."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cgboost.data.columns.column import Column
from cgboost.data.columns.scalars import DATE_KINDS
from cgboost.data.columns.schema import Schema
from cgboost.data.table import Table, dense
from cgboost.model.reference import mixed_neighbours
from cgboost.runtime._elementary import log
from cgboost.runtime.arrays import Array, Floats

N_BINS = 10
N_MARKS, N_COUNTS = N_BINS + 1, N_BINS + 3
LEAST_ROWS, MOST_ROWS, MOST_COLUMNS = 30, 4_096, 2_000
_LEAST_SHARERS = 3  # rows at or beyond a range's end, so that it is nobody's own value
_LARGE_INDEX, _CHANCE = 0.2, 4  # The second counts standard errors.
_STRAY_ROWS = 2  # So many may be odd in any batch, however small.
# The least rise that counts. The share of unseen levels to expect is only an estimate.
_SHARES = {"missing": 0.02, "unseen": 0.05, "out_of_range": 0.02}


class Profile(NamedTuple):
    """Each array has a row for each column, and comes from a sample of the training rows."""

    marks: Floats  # the range and the edges of the bins within it, or the commonest levels' codes
    counts: Floats  # of the rows in each bin, and of those that are each of `_SHARES`

    @classmethod
    def of(cls, schema: Schema, sample: Table) -> Profile:
        columns = np.sort(dense(sample.values).T.astype(np.float64))
        marks = np.array([_marks(*it) for it in zip(columns, schema.columns, strict=True)])
        return cls(marks, _counts(schema, columns, marks))

    def drift(self, schema: Schema, new: Table) -> dict[str, Array]:
        counts = _counts(schema, np.sort(dense(new.values).T.astype(np.float64)), self.marks)
        sizes = [it[:, : N_BINS + 1].sum(axis=1) for it in (counts, self.counts)]
        found, has_risen = dict[str, Array](), []
        for place, name in enumerate(_SHARES, N_BINS):
            now, then = counts[:, place] / sizes[0], self.counts[:, place] / sizes[1]
            if name == "unseen":  # No level is new to the rows that it was learned from.
                then = np.maximum(then, [column.unseen_share for column in schema.columns])
            both = (now * sizes[0] + then * sizes[1]) / (sizes[0] + sizes[1])
            error = np.sqrt(both * (1 - both) * (1 / sizes[0] + 1 / sizes[1]))
            by_chance = _CHANCE * error + _STRAY_ROWS / sizes[0]
            has_risen.append(now - then > np.maximum(_SHARES[name], by_chance))
            found |= {name: now, f"{name}_in_fit": then}
        bins = [it[:, : N_BINS + 1] for it in (counts, self.counts)]
        pooled = (bins[0] + bins[1]) / (sizes[0] + sizes[1])[:, None]
        # One row, spread as all the rows are, keeps an empty bin's log finite.
        now, then = ((it + pooled) / (n + 1)[:, None] for it, n in zip(bins, sizes, strict=True))
        index = ((now - then) * (log(now) - log(then))).sum(axis=1)
        by_chance = _CHANCE * N_BINS * (1 / sizes[0] + 1 / sizes[1])
        # Later rows have later dates, which is no fault.
        may_move = np.array([it.kind in DATE_KINDS and not it.is_coded for it in schema.columns])
        has_moved = (index > _LARGE_INDEX + by_chance) | has_risen[2]
        return found | {
            "psi": index,
            "is_drifted": has_risen[0] | has_risen[1] | (has_moved & ~may_move),
        }


def _marks(ordered: Floats, column: Column) -> Floats:
    if column.is_coded:
        codes, counts = np.unique(ordered[ordered >= 0], return_counts=True)
        commonest = codes[np.argsort(-counts, kind="stable")[: N_BINS - 1]]
        return np.pad(commonest, (0, N_MARKS - len(commonest)), constant_values=np.nan)
    if len(values := ordered[np.isfinite(ordered)]) < 2 * _LEAST_SHARERS:
        return np.full(N_MARKS, np.nan)
    places = np.arange(N_MARKS) * len(values) // N_BINS
    places = places.clip(_LEAST_SHARERS - 2, len(values) + 1 - _LEAST_SHARERS)
    return np.sort(mixed_neighbours(values, places))


def _counts(schema: Schema, columns: Floats, marks: Floats) -> Floats:
    """`columns` has each one's values in ascending order."""
    counts = np.zeros((len(columns), N_COUNTS))
    for own, values, edges, column in zip(counts, columns, marks, schema.columns, strict=True):
        n_present = int(np.searchsorted(values, np.nan))
        own[N_BINS], values = len(values) - n_present, values[:n_present]
        if column.is_coded:
            listed = edges[: N_BINS - 1]
            own[: N_BINS - 1] = np.searchsorted(values, listed, "right") - np.searchsorted(
                values, listed
            )
            own[N_BINS - 1] = n_present - own[: N_BINS - 1].sum()
            own[N_BINS + 1] = np.count_nonzero(
                (values < 0) | (column.is_pooled & (values == column.pool_code))
            )
        else:
            # A value that was stored in single precision stays in its bin.
            slack = 1e-6 * np.abs(edges) * (column.kind not in DATE_KINDS)
            ends = np.searchsorted(values, edges + slack, "right")
            own[:N_BINS] = np.diff(ends[1:-1], prepend=0, append=n_present)
            n_below = np.searchsorted(values, edges[0] - slack[0]) * (edges[0] == edges[0])
            own[N_BINS + 2] = n_below + n_present - ends[-1]
    return counts
