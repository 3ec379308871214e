"""A first tree that carries a trend past the training period, where other trees stay level.

It is a staircase on the time column. As a tree, it needs nothing new of a model file, an
explanation or an export. It ends two training periods after the last row, and is level from there.
"""

from __future__ import annotations

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.model.tree import NODE, Tree
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.weights import Weights

_N_STEPS = 1024
_N_PERIODS = 3
_EMPTY_WEIGHT = 1e-9  # of a step that no training row is on, since a node must weigh something


def trend_trees(booster: Booster[Tree], feature: int, times: Floats) -> list[Tree] | None:
    """A tree for each of the booster's outputs, which must each have a head of their own."""
    weights, peers = booster.weights, booster.weights.peers
    is_seen = (
        ~np.isnan(times) if weights.values is None else ~np.isnan(times) & (weights.values > 0)
    )
    last = float(peers.max(times[is_seen].max(initial=-np.inf)))
    first = -float(peers.max(-times[is_seen].min(initial=np.inf)))
    if not first < last:
        return None
    width = (last - first) * _N_PERIODS / _N_STEPS
    steps = np.where(is_seen, np.floor((times - first) / width), 0).astype(np.intp)
    middle = weights.mean(steps * is_seen) / weights.mean(is_seen)
    direction = np.where(is_seen, steps - middle, 0.0)[None]
    counts = peers.sum(np.bincount(steps[is_seen], minlength=_N_STEPS))
    nodes = _staircase(feature, first, width, counts, weights)
    trees = []
    for objective, outputs in booster.heads:
        slope = objective.best_step(booster.scores[outputs], direction, weights)
        trees.append(Tree(nodes.copy(), np.empty(0, np.uint32)))
        trees[-1].nodes["value"][-_N_STEPS:] = slope * (np.arange(_N_STEPS) - middle)
    return trees


def _staircase(feature: int, first: float, width: float, counts: Array, weights: Weights) -> Array:
    levels = []
    for size in 2 ** np.arange(_N_STEPS.bit_length()):
        nodes, span = np.zeros(size, NODE), _N_STEPS // size
        is_leaf, places = span == 1, np.arange(size)
        nodes["feature"] = -1 if is_leaf else feature
        nodes["left"] = -1 if is_leaf else 2 * (size - 1 + places) + 1
        nodes["threshold"] = 0 if is_leaf else first + (places + 0.5) * span * width
        nodes["missing_left"] = (
            not is_leaf and size != 4
        )  # which leads to about the period's middle
        found = counts.reshape(size, span).sum(axis=1)
        nodes["count"] = np.maximum(found, 1)
        nodes["weight"] = found * (weights.total / counts.sum()) + _EMPTY_WEIGHT * span
        levels.append(nodes)
    return np.concatenate(levels)
