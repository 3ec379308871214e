"""A first tree whose values rise in a straight line along one feature.

Along the time, it carries a trend past the training period, where other trees stay level. Along a
derived score, it takes at once what other trees would approach in many small steps. As a tree, it
needs nothing new of a model file, an explanation or an export.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cgboost.boosting.booster import Booster
from cgboost.losses.objective import Objective
from cgboost.model.tree import NODE, Tree
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.weights import Weights

_EMPTY_WEIGHT = 1e-9  # of a step that no training row is on, since a node must weigh something


class Shape(NamedTuple):
    n_steps: int  # a power of two
    n_spans: int  # its length, in spans of the training rows' values; it is level from there


TREND, SCORE = Shape(1024, 3), Shape(256, 1)


def allows_opening(parameters: Mapping[str, Any]) -> bool:
    """A staircase is deep, its leaves may be empty, and it weighs no split against a threshold."""
    return not any(parameters.get(n) for n in ("max_leaf_nodes", "min_gain", "min_hessian_leaf"))


def trees(booster: Booster[Tree], feature: int, values: Floats, shape: Shape) -> list[Tree] | None:
    """A tree for each of the booster's outputs, which must each have a head of their own."""
    weights, peers = booster.weights, booster.weights.peers
    n_steps, is_seen = shape.n_steps, np.isfinite(values)
    if weights.values is not None:
        is_seen &= weights.values > 0
    last = float(peers.max(values[is_seen].max(initial=-np.inf)))
    first = -float(peers.max(-values[is_seen].min(initial=np.inf)))
    if not first < last:
        return None
    width = (last - first) * shape.n_spans / n_steps
    steps = np.where(is_seen, (values - first) / width, 0).astype(np.intp).clip(max=n_steps - 1)
    middle = weights.mean(steps * is_seen) / weights.mean(is_seen)
    direction = np.where(is_seen, steps - middle, 0.0)[None]
    counts = peers.sum(np.bincount(steps[is_seen], minlength=n_steps))
    nodes = _nodes(feature, first, width, counts, weights)
    # Ordinary trees take a part of each step, and so count much of one gain again and again.
    made, rate = [], min(booster.recipe.learning_rate, 1)
    for objective, outputs in booster.heads:
        gain = _gain(objective, direction[0], weights) / (rate * (2 - rate))
        slope = objective.best_step(booster.scores[outputs], direction, weights)
        made.append(Tree(nodes.copy(), np.empty(0, np.uint32)))
        made[-1].nodes["gain"] *= gain
        made[-1].nodes["value"][-n_steps:] = slope * (np.arange(n_steps) - middle)
    return made


def _gain(objective: Objective, direction: Floats, weights: Weights) -> float:
    """That of one Newton step along the line, in the units of a split's."""
    hessian = 1.0 if objective.hessian is None else objective.hessian[0]
    slope = weights.mean(objective.gradient[0] * direction)
    curvature = weights.mean(hessian * direction * direction)
    return weights.total * slope * (slope / curvature) if curvature > 0 else 0.0


def _nodes(feature: int, first: float, width: float, counts: Array, weights: Weights) -> Array:
    """Each split's gain is its share of the variance of the steps."""
    levels, n_steps, above = [], len(counts), np.zeros(1)
    for size in 2 ** np.arange(n_steps.bit_length()):
        nodes, span = np.zeros(size, NODE), n_steps // size
        is_leaf, places = span == 1, np.arange(size)
        nodes["feature"] = -1 if is_leaf else feature
        nodes["left"] = -1 if is_leaf else 2 * (size - 1 + places) + 1
        nodes["threshold"] = 0 if is_leaf else first + (places + 0.5) * span * width
        # This leads a missing time to about the training period's middle.
        nodes["missing_left"] = not is_leaf and size != 4
        found = counts.reshape(size, span).sum(axis=1)
        nodes["count"] = np.maximum(found, 1)
        nodes["weight"] = found * (weights.total / counts.sum()) + _EMPTY_WEIGHT * span
        levels.append(nodes)
        sums = (counts * np.arange(n_steps)).reshape(size, span).sum(axis=1)
        scores = np.square(sums.astype(np.float64)) / nodes["count"]
        if size > 1:
            levels[-2]["gain"] = np.maximum(scores[::2] + scores[1::2] - above, 0)
        above = scores
    nodes = np.concatenate(levels)
    nodes["gain"] /= nodes["gain"].sum() or 1.0
    return nodes
