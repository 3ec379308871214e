"""Finds out whether a target under a log link has groups of rows of very unequal sizes.

The target alone cannot tell: skewed noise has tiny values too, and there the usual penalty and
steps are right. So one tree is grown on the target's log, and its leaves are compared.
"""

from __future__ import annotations

import copy

import numpy as np

from cgboost.data.dataset import Dataset
from cgboost.losses.base import Loss
from cgboost.losses.counts import LogLinkLoss
from cgboost.runtime._elementary import log
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.weights import Segments, reduce
from cgboost.tree import kernels
from cgboost.tree.settings import TreeSettings

# Twenty positive values in a leaf keep the chance of a false alarm negligible.
_TREE = TreeSettings(max_depth=3, max_leaf_nodes=None, min_samples_leaf=1, min_hessian_leaf=20.0)
_WIDE_RATIO = 100.0


def adapted(loss: Loss, y: Floats, data: Dataset, n_levels: Array, pool: Pool) -> Loss:
    """The loss, or a copy that knows how small the smallest group is."""
    weights = data.weights
    if not isinstance(loss, LogLinkLoss) or not (total := weights.mean(y)):
        return loss
    is_positive = (y > 0).astype(np.float64)
    mean = total / weights.mean(is_positive)
    if weights.peers.all(not np.any((y > 0) & (y * _WIDE_RATIO < mean))):
        return loss
    table = kernels.SortedTable(data.table.matrix, n_levels, pool, weights.peers)
    grower = kernels.Grower(table, _TREE, weights, pool)
    grower.grow(is_positive * log(y / mean), is_positive, None, 0)
    leaves = Segments(*grower.leaves()[1:])
    sums, counts = (reduce.sums(values, weights, leaves, pool) for values in (y, is_positive))
    share = float((sums[counts > 0] / counts[counts > 0]).min() / mean)
    if share * _WIDE_RATIO >= 1:
        return loss
    loss = copy.copy(loss)
    loss._least_share = share
    return loss
