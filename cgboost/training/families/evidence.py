"""Tells the columns that bear on the target from those that could be noise."""

from __future__ import annotations

import math

import numpy as np

from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.families.rows import algebra

_CLEAR = 2.8  # standard errors, which one column of noise in 200 passes
_MANY_WEAK = 8  # columns, that may bear on the target together though none does clearly
_MOST_COLUMNS = 256


def are_linked(values: Floats, n_levels: Array, targets: Floats, pool: Pool) -> Array:
    """Whether each column predicts some target in a straight line, alone or beside the others.

    `values` is shaped (rows, columns), and `targets` (targets, rows). A category counts by its
    levels' means.
    """
    n_rows, n_columns = values.shape
    if n_columns > min(_MOST_COLUMNS, n_rows / 4):  # Too few rows could tell them apart.
        return np.ones(n_columns, bool)
    terms = np.column_stack(
        [_standard(it) * (not n) for it, n in zip(values.T, n_levels, strict=True)]
    )
    inverse = algebra.inverse(algebra.gram(terms, pool) + 1e-9 * n_rows * np.eye(n_columns), pool)
    pulls = algebra.product(terms.T, targets.T, pool)
    slopes = algebra.product(inverse, pulls, pool)
    misses = targets - algebra.product(terms, slopes, pool).T
    noise = np.maximum(np.square(misses).sum(axis=1) / (n_rows - n_columns), 1e-20)
    beside = slopes * slopes / noise / np.maximum(np.diag(inverse), 1e-300)[:, None]
    alone = pulls * pulls / np.maximum(np.square(targets).sum(axis=1), 1e-300)
    for column in np.flatnonzero(n_levels):
        codes = np.unique(values[:, column], return_inverse=True)[1]
        counts = np.bincount(codes)
        for squares, each in (alone, targets), (beside, misses):
            sums = np.array([(np.square(np.bincount(codes, it)) / counts).sum() for it in each])
            excess = sums / np.maximum(np.square(each).mean(axis=1), 1e-300) - (len(counts) - 2)
            squares[column] = excess / math.sqrt(max(len(counts) - 1, 1))
    found = np.maximum(alone, beside).max(axis=1) > _CLEAR**2 + len(targets) - 1
    rest = beside[~found]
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
