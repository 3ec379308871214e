"""The brute-force tree, extended to columns of category codes."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import oracle
from numpy.testing import assert_allclose
from problems import checked_derivatives

SMOOTHING, PENALTY = 20.0, 2.0
UNSEEN, MISSING = -1, -2


class LevelSplit(NamedTuple):
    gain: float
    column: int
    threshold: int  # the cut's rank, which breaks ties
    missing_left: bool
    left: np.ndarray
    right: np.ndarray
    others_left: bool = False

    def goes_left(self, X):
        codes = X[:, self.column]
        is_left = ~np.isin(codes, self.right) if self.others_left else np.isin(codes, self.left)
        return np.where(np.isnan(codes), self.missing_left, is_left)


class Tree(oracle.Tree):
    def __init__(self, categorical, X, gradient, hessian, weights, bag, key, rules):
        self.categorical, self.bag = categorical, bag
        super().__init__(X, gradient, hessian, weights, bag, key, rules)

    def grow(self, root):
        hessian = float(self.h[self.bag].sum())
        self.smoothing = SMOOTHING * hessian / math.fsum(self.weights)  # shrinks with the bag
        squares = np.ldexp(self.gradient, self.g_exponent) ** 2 * self.weights
        self.penalty = PENALTY * math.fsum(squares[self.bag]) / hessian
        return super().grow(root)

    def column_splits(self, node, column):
        if column not in self.categorical:
            yield from super().column_splits(node, column)
            return
        codes = np.nan_to_num(self.X[node.rows, column], nan=MISSING)  # missing is the first level
        levels = np.unique(codes)
        members = [node.rows[codes == level] for level in levels]
        g, h = (np.array([x[rows].sum() for rows in members]) for x in (self.g, self.h))
        keys = (g - float(g.sum()) / float(h.sum()) * h) / (h + self.smoothing)
        order = np.argsort(keys, kind="stable")
        sizes = np.array([len(rows) for rows in members])
        gains = self.gains(node, *(x[order].cumsum()[:-1] for x in (g, h, sizes)), 0)
        for cut in np.flatnonzero(gains > 0):
            gain = max(
                gains[cut] - self.penalty * (len(levels) - 2), gains[cut] / (len(levels) - 1)
            )
            left, right = np.split(levels[order], [cut + 1])
            yield LevelSplit(gain, column, cut, MISSING in left, left, right)

    def divide(self, node):
        super().divide(node)
        if isinstance(node.split, LevelSplit):
            left, right = (math.fsum(self.weights[child.rows]) for child in node.children)
            is_left = UNSEEN in node.split.left or (UNSEEN not in node.split.right and left > right)
            node.split = node.split._replace(others_left=is_left)


def assert_matches(model, problem, rules, categorical, new_rows):
    """Each round moves the problem's rows and `new_rows` as the brute-force trees do."""
    n_rows, X, nodes = len(problem.X), np.vstack([problem.X, new_rows]), model.dump()
    stages = model.staged_decision_function if problem.n_classes else model.staged_predict
    raw, n_trees = np.tile(model._model.ensemble.start, (len(X), 1)), 0
    for index, scores in enumerate(stages(X)):
        derivatives = checked_derivatives(problem, raw[:n_rows])
        grow = partial(Tree, categorical)
        trees = list(
            oracle.boost_round(problem.X, *derivatives, problem.weights, index, rules, grow)
        )
        for tree in trees:
            if problem.n_classes:
                oracle.hold_large_steps(tree, rules, raw.shape[1])
            for name in ["feature", "count"]:
                assert sorted(nodes[name][nodes["tree"] == n_trees]) == sorted(tree.dump()[name])
            n_trees += 1
        moves = np.column_stack([tree.predict(X) for tree in trees])
        slack = 1e-12 * max(np.abs(raw).max(), np.abs(moves).max())
        assert_allclose(scores.reshape(raw.shape), raw + moves, rtol=0, atol=slack)
        raw = scores.reshape(raw.shape).copy()
    assert n_trees == rules.n_estimators * raw.shape[1]
