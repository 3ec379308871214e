"""Makes an additive model's rating tables short enough to read, and weighs their rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cgboost.data.table import Table
from cgboost.model.fitted import Model
from cgboost.model.forest import Forest
from cgboost.model.terms import TermCells, cells_of
from cgboost.model.tree import Tree
from cgboost.runtime._elementary import exp
from cgboost.runtime.arrays import Floats
from cgboost.training.problem import Problem

MOST_RANGES = 40


def with_tallies(problem: Problem, model: Model[Any], total_weight: float) -> Model[Any]:
    """The weight, or the exposure, in each cell of each term, in the user's units."""
    weights = _weights(problem, model) * (total_weight / problem.data.weights.total)
    table = model.features.table(problem.columns, problem.pool)
    cells = cells_of(model.features, model.forest)
    sums = [_sums(problem, each, table, weights) for each in cells]
    return replace(model, tallies=np.concatenate([np.empty(0), *sums]))


def _weights(problem: Problem, model: Model[Any]) -> Floats:
    data = problem.data
    weights = np.ones(len(data.y[0])) if data.weights.values is None else data.weights.values
    return (
        weights * exp(data.offset[0])
        if model.link == "log" and data.offset is not None
        else weights
    )


def _sums(problem: Problem, cells: TermCells, table: Table, weights: Floats) -> Floats:
    """They are whole numbers of a small unit, so as to be the same on any cluster."""
    peers = problem.host.peers
    largest = float(peers.max(weights.max(initial=0))) or 1.0
    unit = np.ldexp(1.0, int(np.frexp(largest)[1]) + problem.size.n_rows.bit_length() - 52)
    sums = np.bincount(cells.of_rows(problem.columns, table), np.rint(weights / unit), cells.size)
    return np.asarray(peers.sum(sums.astype(np.float64)) * unit)


def coarsened(problem: Problem, model: Model[Any], most: int) -> Model[Any]:
    """Neighbouring ranges with like effects are joined, and the splits move to their ends."""
    features, forest, weights = model.features, model.forest, _weights(problem, model)
    table, rounds = features.table(problem.columns, problem.pool), forest.rounds
    for cells in cells_of(features, forest):
        if cells.feature is None or len(cells.thresholds) < most:
            continue
        own = [[tree.nodes["feature"][0] == cells.feature for tree in trees] for trees in rounds]
        values = np.zeros((len(cells.thresholds) + 1, features.count))
        values[:, cells.feature] = np.append(cells.thresholds, np.inf)
        effects = Forest(forest.start, forest.link, rounds).scores(
            Table(values), None, problem.pool
        )
        moved = _moved(
            cells.thresholds, effects.T, _sums(problem, cells, table, weights)[:-1], most
        )
        rounds = [
            [
                _snapped(tree, cells.thresholds, moved) if is_own else tree
                for tree, is_own in zip(*it, strict=True)
            ]
            for it in zip(rounds, own, strict=True)
        ]
    return replace(model, ensemble=Forest(forest.start, forest.link, rounds, forest.lines))


def _moved(thresholds: Floats, effects: Floats, weights: Floats, most: int) -> Floats:
    """Where each threshold goes, so that each joined range gets the effect of a typical cell."""
    weights = weights / weights.sum() + 1e-12
    starts, effects = np.arange(len(weights)), effects / (np.abs(effects).max() or 1.0)
    sizes, sums = weights.copy(), effects * weights[:, None]
    while len(starts) > most:  # This is Ward's rule, among neighbours.
        gaps = np.square(np.diff(sums / sizes[:, None], axis=0)).sum(axis=1)
        at = int((gaps * sizes[1:] * sizes[:-1] / (sizes[1:] + sizes[:-1])).argmin())
        sizes[at], sums[at] = sizes[at] + sizes[at + 1], sums[at] + sums[at + 1]
        starts, sizes, sums = (np.delete(each, at + 1, 0) for each in (starts, sizes, sums))
    ends, moved = np.concatenate([[-np.inf], thresholds, [np.inf]]), np.empty(len(weights))
    for start, stop, mean in zip(
        starts, [*starts[1:], len(weights)], sums / sizes[:, None], strict=True
    ):
        typical = start + int(np.square(effects[start:stop] - mean).sum(axis=1).argmin())
        moved[start:typical], moved[typical:stop] = ends[start], ends[stop]
    return moved


def _snapped(tree: Tree, thresholds: Floats, moved: Floats) -> Tree:
    """A split that no number would go left at swaps its sides, and sends every number left."""
    nodes, order = tree.nodes.copy(), [0]
    is_split = (nodes["left"] >= 0) & (nodes["threshold"] < np.inf)
    nodes["threshold"][is_split] = moved[np.searchsorted(thresholds, nodes["threshold"][is_split])]
    is_swapped = is_split & (nodes["threshold"] == -np.inf)
    nodes["threshold"][is_swapped] = np.inf
    nodes["missing_left"] ^= is_swapped
    lefts, swaps = nodes["left"].tolist(), is_swapped.tolist()
    for node in order:
        if (left := lefts[node]) >= 0:
            lefts[node] = len(order)
            order += [left + swaps[node], left + 1 - swaps[node]]
    nodes["left"] = lefts
    return Tree(nodes[order], tree.sets)
