"""The brute-force tree, extended to columns of category codes."""

import math
from typing import NamedTuple

import numpy as np
import oracle

SMOOTHING, PENALTY = 20.0, 2.0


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
        codes = np.nan_to_num(self.X[node.rows, column], nan=-1)  # missing is the first level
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
            yield LevelSplit(gain, column, cut, -1 in left, left[left >= 0], right[right >= 0])

    def divide(self, node):
        super().divide(node)
        if isinstance(node.split, LevelSplit):
            left, right = (math.fsum(self.weights[child.rows]) for child in node.children)
            node.split = node.split._replace(others_left=left > right)
