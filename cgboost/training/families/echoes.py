"""Guards a score against one bad cell in a column that other columns nearly repeat.

Such *echoes* would get large weights of opposite signs, which a bad cell throws out of balance. So
their weights are penalised, and a term with two echoes is kept within reach of one of them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.families.rows import LEAST_ROWS, algebra

# These were set on the diamonds table, whose weight and three lengths echo each other.
_LEAST_SHARED = 0.7  # a squared correlation
_LEAST_ROWS_TO_GUARD = 300  # The band of fewer would cut into ordinary rows.
_MOST_PENALTY = 0.1  # for a term that is repeated exactly, as a multiple of its own variance
_TAIL, _MARGIN = 0.005, 0.25  # A band leaves out this share on each side, and is then widened.


class Echoes(NamedTuple):
    penalties: Floats  # for each term
    bands: Floats | None  # as `Terms` in `features/scores.pxi` takes them


def find(terms: Floats, are_numbers: Array, pool: Pool) -> Echoes:
    """`terms` is shaped (rows, terms)."""
    centred = (terms - terms.mean(axis=0)) * are_numbers
    products = algebra.gram(centred, pool)
    slopes = products / np.maximum(np.diag(products), 1e-100)
    shared = slopes * slopes.T
    np.fill_diagonal(shared, 0)
    excess = np.maximum(shared.max(axis=1) - _LEAST_SHARED, 0) / (1 - _LEAST_SHARED)
    guarded = np.flatnonzero((shared > _LEAST_SHARED).sum(axis=1) >= 2)
    n_out = max(int(_TAIL * len(terms)), LEAST_ROWS - 1)
    if not len(guarded) or len(terms) < _LEAST_ROWS_TO_GUARD:
        return Echoes(_MOST_PENALTY * excess, None)
    bands = np.array([[term, 1.0, 0.0, 0.0] * 2 for term in range(len(shared))])
    for term in guarded:
        for band, echo in zip(
            bands[term].reshape(2, 4), np.argsort(-shared[term], kind="stable"), strict=False
        ):
            misses = np.sort(terms[:, term] - slopes[term, echo] * terms[:, echo])
            low, high = misses[n_out], misses[-1 - n_out]
            margin = _MARGIN * (high - low)
            band[:] = echo, slopes[term, echo], low - margin, high + margin
    return Echoes(_MOST_PENALTY * excess, bands)
