"""Tells the columns that bear on the target from those that could be noise."""

from __future__ import annotations

import math

import numpy as np

from cgboost.runtime._elementary import log
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.families.rows import algebra

_CLEAR = 2.8  # standard errors, which one column of noise in 200 passes
_N_RANGES, _FOR_RANGES = 8, 0.9
_MANY_WEAK = 8  # columns, that may bear on the target together though none does clearly
_USUAL_COLUMNS, _MOST_COLUMNS = 20, 256  # Among more than the first, chance goes further.


def are_linked(values: Floats, n_levels: Array, targets: Floats, pool: Pool) -> Array:
    """Whether each column predicts some target, alone or beside the others.

    `values` is shaped (rows, columns), and `targets` (targets, rows). A column may do so in a
    straight line, or by the means of its levels or ranges.
    """
    n_rows, n_columns = values.shape
    terms = np.column_stack(
        [_standard(it) * (not n) for it, n in zip(values.T, n_levels, strict=True)]
    )
    pulls = algebra.product(terms.T, targets.T, pool)
    alone = pulls * pulls / np.maximum(np.square(targets).sum(axis=1), 1e-300)
    beside, misses = alone.copy(), targets
    if n_columns <= min(_MOST_COLUMNS, n_rows / 4):
        inverse = algebra.inverse(
            algebra.gram(terms, pool) + 1e-9 * n_rows * np.eye(n_columns), pool
        )
        slopes = algebra.product(inverse, pulls, pool)
        misses = targets - algebra.product(terms, slopes, pool).T
        noise = np.maximum(np.square(misses).sum(axis=1) / (n_rows - n_columns), 1e-20)
        beside = slopes * slopes / noise / np.maximum(np.diag(inverse), 1e-300)[:, None]
    least = _CLEAR**2 + len(targets) - 1 + 2 * float(log(max(n_columns / _USUAL_COLUMNS, 1)))
    found = np.maximum(alone, beside).max(axis=1) > least
    for column in np.flatnonzero(~found):
        own = np.sort(values[:, column])
        edges = own if n_levels[column] else own[np.arange(1, _N_RANGES) * n_rows // _N_RANGES]
        codes = np.unique(np.searchsorted(edges, values[:, column]), return_inverse=True)[1]
        counts = np.bincount(codes)
        for each in targets, misses:
            sums = np.array([(np.square(np.bincount(codes, it)) / counts).sum() for it in each])
            excess = sums / np.maximum(np.square(each).mean(axis=1), 1e-300) - (len(counts) - 2)
            found[column] |= excess.max() > least * math.sqrt(max(len(counts) - 1, 1)) * _FOR_RANGES
    rest = beside[~found & (n_levels == 0)]
    if len(rest) >= _MANY_WEAK and rest.mean() > 1 + _CLEAR * math.sqrt(2 / len(rest)):
        return np.ones(n_columns, bool)
    return np.asarray(found)


def _standard(values: Floats) -> Floats:
    """With a mean of 0, which missing values get too, and a variance of 1."""
    is_seen = np.isfinite(values)
    values = np.where(is_seen, values, 0).astype(np.float64)
    values = values / (np.abs(values).max() or 1.0)
    values = (values - values.sum() / max(is_seen.sum(), 1)) * is_seen
    return np.asarray(values / (math.sqrt(np.square(values).mean()) or 1.0))
