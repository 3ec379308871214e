"""Exact trees as the learner, with each method's rule for the leaves."""

from __future__ import annotations

import numpy as np

from cgboost.boosting.learner import Bag
from cgboost.boosting.recipe import Recipe
from cgboost.losses.objective import Objective
from cgboost.model.tree import Tree
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array, Floats
from cgboost.runtime.weights import Segments, Weights, reduce
from cgboost.tree import kernels
from cgboost.tree.settings import TreeSettings


class TreeLearner:
    may_reverse = False  # that would undo a monotone constraint

    def __init__(
        self,
        columns: kernels.SortedTable,
        settings: TreeSettings,
        recipe: Recipe,
        weights: Weights,
        pool: Pool,
        independent: bool = False,
    ) -> None:
        self.grower = kernels.Grower(columns, settings, weights, pool, independent)
        self.settings, self.pool = settings, pool
        self.method, self.rate = recipe.method, recipe.learning_rate

    def fit(self, objective: Objective, raw: Floats, output: int, bag: Bag, key: int) -> Tree:
        gradient = objective.gradient[output]
        hessian = None if objective.hessian is None else objective.hessian[output]
        tree = self.grower.grow(
            gradient, hessian if self.method == "newton" else None, bag.rows, key
        )
        values = tree.nodes["value"]
        if self.method == "line_search":
            return tree
        # The grower's leaves are Newton steps if it saw the hessian. Its units are the tree's,
        # though, which is too coarse for a leaf of very light rows.
        saw_hessian = objective.has_curvature and (self.method == "newton" or hessian is None)
        if not saw_hessian or not (
            objective.weights.are_whole or self.settings.monotone is not None
        ):
            self._refit_leaves(tree, objective, raw, output)
        if objective.has_curvature:
            rate = self.rate
            if objective.targets.are_classes:  # they all move at once, and so would overshoot
                rate = rate * (objective.n_outputs - 1) / objective.n_outputs
            values[:] = objective.damped(values, rate)
        else:
            values *= self.rate
        return tree

    def _refit_leaves(self, tree: Tree, objective: Objective, raw: Floats, output: int) -> None:
        nodes, rows, bounds = self.grower.leaves()
        leaves = Segments(rows, bounds)
        if objective.has_curvature:
            tree.nodes["value"][nodes] = self._newton_steps(objective, output, leaves)
        else:
            tree.nodes["value"][nodes] = objective.best_shifts(raw, output, leaves)
        if self.settings.monotone is not None:
            restore_order(tree.nodes, self.settings.monotone)

    def _newton_steps(self, objective: Objective, output: int, leaves: Segments) -> Floats:
        hessian = (
            np.ones(len(objective.y)) if objective.hessian is None else objective.hessian[output]
        )
        g = reduce.sums(objective.gradient[output], objective.weights, leaves, self.pool)
        h = reduce.sums(hessian, objective.weights, leaves, self.pool)
        pull = np.sign(-g) * np.maximum(np.abs(g) - self.settings.l1_regularization, 0)
        h += self.settings.l2_regularization
        return np.asarray(np.divide(pull, h, out=np.zeros(len(h)), where=h > 1e-150))

    def add_last(self, member: Tree, bag: Bag, scores: Floats) -> None:
        self.grower.add_leaf_values(member.nodes["value"], bag.others, scores)

    def scaled(self, member: Tree, factor: float) -> Tree:
        nodes = member.nodes.copy()
        nodes["value"] *= factor
        return Tree(nodes, member.sets)


def restore_order(nodes: Array, monotone: Array) -> None:
    """Clip refitted leaves so that each constrained split keeps its two sides in order."""
    left, weight = nodes["left"].tolist(), nodes["weight"].tolist()
    direction = (monotone[nodes["feature"]] * (nodes["threshold"] < np.inf)).tolist()
    mean = nodes["value"].tolist()
    splits = [node for node, child in enumerate(left) if child >= 0]
    for node in reversed(splits):
        a, b = left[node], left[node] + 1
        mean[node] = (weight[a] * mean[a] + weight[b] * mean[b]) / (weight[a] + weight[b])
    lower, upper = [-np.inf] * len(left), [np.inf] * len(left)
    for node in splits:
        a, b = left[node], left[node] + 1
        lower[a] = lower[b] = lower[node]
        upper[a] = upper[b] = upper[node]
        if direction[node]:
            low_side, high_side = (a, b) if direction[node] > 0 else (b, a)
            middle = min(max((mean[a] + mean[b]) / 2, lower[node]), upper[node])
            upper[low_side] = lower[high_side] = middle
    nodes["value"] = np.where(nodes["left"] < 0, np.clip(mean, lower, upper), 0.0)
