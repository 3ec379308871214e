"""A brute-force twin of the tree grower. It scores every threshold of every column of every node.

It shares no code with the package: no blocks, no bound, no subtraction. It does use the same
integer units and the same expression for the gain, because those define which split is best.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

ROUNDING = 2.0**-48


class Rules(NamedTuple):
    """The estimators' parameters of the same names, at their plainest."""

    n_estimators: int = 1
    learning_rate: float = 1.0
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: int = 1
    min_hessian_leaf: float = 0.0
    min_gain: float = 0.0
    l2_regularization: float = 0.0
    l1_regularization: float = 0.0
    subsample: float = 1.0
    max_features: float = 1.0
    monotonic_cst: list | None = None
    interaction_cst: list | None = None
    random_state: int = 0


class Split(NamedTuple):
    gain: float
    column: int
    threshold: float
    missing_left: bool

    def goes_left(self, X):
        values = X[:, self.column]
        return np.where(np.isnan(values), self.missing_left, values <= self.threshold)


@dataclass(eq=False)
class Node:
    rows: np.ndarray
    key: int
    path: tuple = ()  # the columns split on above it
    lower: float = -math.inf
    upper: float = math.inf
    split: Split | None = None
    children: list = field(default_factory=list)
    value: float = 0.0
    slack: float = 0.0  # how far rounding may move a value that comes from sums of floats


def draw(key, *counters):
    """SplitMix64, once for each counter."""
    for counter in counters:
        x = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        key = x ^ x >> 31
    return key


def draw_bag(key, share, n_rows):
    rows = [row for row in range(n_rows) if share == 1 or draw(key, row) >> 11 < share * 2**53]
    return np.array(rows or range(n_rows))


def midpoint(below, above):
    middle = float(below) / 2 + float(above) / 2
    return middle if below <= middle < above else float(below)


def shrunk(g, l1):
    return np.sign(g) * np.maximum(np.abs(g) - l1, 0)


def are_whole(weights):
    return weights.sum() < 2**32 and np.all(weights % 1 == 0)


def in_units(values, weights, max_exponent, least=-math.inf):
    """The weighted values as integers, and the power of two that they were multiplied by."""
    weight_bits = max(math.frexp(math.fsum(weights))[1], 11)
    exponent = min(61 - weight_bits - math.frexp(np.abs(values).max())[1], max_exponent)
    scaled = np.ldexp(values, exponent)
    if weight_bits <= 32:
        scaled = np.maximum(scaled, least)
    if are_whole(weights):
        return np.rint(scaled).astype(np.int64) * weights.astype(np.int64), exponent
    return np.maximum(np.rint(scaled * weights), least).astype(np.int64), exponent


class Tree:
    """The best tree for the rows in `bag`. `nodes` is in breadth-first order."""

    def __init__(self, X, gradient, hessian, weights, bag, key, rules):
        self.X, self.weights, self.rules = X, weights, rules
        self.gradient, self.hessian = gradient, hessian
        self.g, self.g_exponent = in_units(gradient, weights, 1000)
        self.h, self.h_exponent = in_units(hessian, weights, 600, least=1)
        self.l1 = math.ldexp(rules.l1_regularization, self.g_exponent)
        self.l2 = math.ldexp(rules.l2_regularization, self.h_exponent)
        self.min_hessian = max(math.ldexp(rules.min_hessian_leaf, self.h_exponent), 1)
        self.gain_exponent = 2 * self.g_exponent - self.h_exponent
        self.directions = rules.monotonic_cst or [0] * X.shape[1]
        self.nodes = [self.grow(Node(bag, key))]
        for node in self.nodes:
            self.nodes.extend(node.children)

    def grow(self, root):
        root.split = self.best_split(root)
        leaves = [root]  # oldest first, and `max` keeps the first of equals
        while len(leaves) < (self.rules.max_leaf_nodes or math.inf):
            if not (candidates := [leaf for leaf in leaves if leaf.split]):
                break
            node = max(candidates, key=lambda leaf: leaf.split.gain)
            self.divide(node)
            leaves.remove(node)
            leaves += node.children
        for leaf in leaves:
            leaf.split, leaf.value = None, self.newton_step(leaf)
        return root

    def divide(self, node):
        goes_left = node.split.goes_left(self.X[node.rows])
        path = (*node.path, node.split.column)
        left, right = node.children = [
            Node(node.rows[side], draw(node.key, i), path, node.lower, node.upper)
            for i, side in enumerate([goes_left, ~goes_left])
        ]
        if direction := self.directions[node.split.column] * (node.split.threshold < math.inf):
            middle = sum(self.value(node, *self.sums(child)) / 2 for child in node.children)
            low, high = (left, right) if direction > 0 else (right, left)
            low.upper = high.lower = middle
        if not np.isnan(self.X[node.rows, node.split.column]).any():
            is_heavier = math.fsum(self.weights[left.rows]) > math.fsum(self.weights[right.rows])
            node.split = node.split._replace(missing_left=is_heavier)
        left.split, right.split = self.best_split(left), self.best_split(right)

    def sums(self, node):
        return self.g[node.rows].sum(), self.h[node.rows].sum()

    def value(self, node, g, h):
        return np.minimum(np.maximum(-shrunk(g, self.l1) / (h + self.l2), node.lower), node.upper)

    def score(self, node, g, h):
        pull, value = shrunk(g, self.l1), self.value(node, g, h)
        limited = -(2.0 * g * value + (h + self.l2) * value * value + 2 * self.l1 * np.abs(value))
        is_limited = (value == node.lower) | (value == node.upper)
        return np.where(is_limited, limited, pull * pull / (h + self.l2))

    def newton_step(self, leaf):
        if are_whole(self.weights) or any(self.directions):
            return math.ldexp(self.value(leaf, *self.sums(leaf)), self.h_exponent - self.g_exponent)
        # A leaf of very light rows has few units, so its value comes from the rows themselves.
        g, h = (math.fsum((x * self.weights)[leaf.rows]) for x in (self.gradient, self.hessian))
        h += self.rules.l2_regularization
        if h <= 1e-150:
            return 0.0
        leaf.slack = 1e-15 * np.abs(self.gradient * self.weights)[leaf.rows].sum() / h
        return -shrunk(g, self.rules.l1_regularization) / h

    def allowed_columns(self, node):
        columns = list(range(self.X.shape[1]))
        if self.rules.interaction_cst is not None:
            groups = [set(group) for group in self.rules.interaction_cst]
            groups.append(set(columns).difference(*groups))
            columns = [c for c in columns if any(group >= {c, *node.path} for group in groups)]
        n_kept = max(1, int(self.rules.max_features * len(columns) + 0.5))
        for i in range(n_kept):
            pick = i + ((draw(node.key, i + 2) >> 32) * (len(columns) - i) >> 32)
            columns[i], columns[pick] = columns[pick], columns[i]
        return columns[:n_kept]

    def best_split(self, node):
        if len(node.path) == self.rules.max_depth:
            return None
        splits = [s for c in self.allowed_columns(node) for s in self.column_splits(node, c)]
        floor = math.ldexp(self.rules.min_gain, self.gain_exponent)
        return min(
            (split for split in splits if split.gain > floor),
            key=lambda split: (-split.gain, split.column, split.threshold, split.missing_left),
            default=None,
        )

    def column_splits(self, node, column):
        """The column's best split with NaN on the right, and its best with NaN on the left."""
        is_missing = np.isnan(self.X[node.rows, column])
        missing, present = node.rows[is_missing], node.rows[~is_missing]
        present = present[np.argsort(self.X[present, column])]
        values = self.X[present, column]
        cuts = np.flatnonzero(values[:-1] != values[1:])
        sides = [(False, cuts)]
        if len(missing) and len(present):  # the last cut parts the numbers from NaN
            sides = [(False, np.append(cuts, len(present) - 1)), (True, cuts)]
        for missing_left, ends in sides:
            if not len(ends):
                continue
            extra = missing if missing_left else missing[:0]
            g, h = (x[present].cumsum()[ends] + x[extra].sum() for x in (self.g, self.h))
            direction = self.directions[column] * (ends + 1 < len(values))  # NaN has no order
            gains = self.gains(node, g, h, ends + 1 + len(extra), direction)
            end = ends[gains.argmax()]
            threshold = midpoint(*values[end : end + 2]) if end + 1 < len(values) else math.inf
            yield Split(gains.max(), column, threshold, missing_left)

    def gains(self, node, g_left, h_left, n_left, direction):
        """The gain of each candidate, or -1 where it is not allowed."""
        g, h = self.sums(node)
        left, right = (g_left, h_left), (g - g_left, h - h_left)
        left_score, right_score = self.score(node, *left), self.score(node, *right)
        gains = left_score + right_score - self.score(node, g, h)
        is_allowed = (
            (np.minimum(n_left, len(node.rows) - n_left) >= self.rules.min_samples_leaf)
            & (np.minimum(h_left, h - h_left) >= self.min_hessian)
            & (direction * (self.value(node, *right) - self.value(node, *left)) >= 0)
            & (gains > ROUNDING * (np.abs(left_score) + np.abs(right_score)))
        )
        return np.where(is_allowed, gains, -1)

    def predict(self, X):
        values, rows_of = np.zeros(len(X)), {self.nodes[0]: np.arange(len(X))}
        for node in self.nodes:
            rows = rows_of[node]
            values[rows] = node.value
            if node.split:
                goes_left = node.split.goes_left(X[rows])
                rows_of |= zip(node.children, [rows[goes_left], rows[~goes_left]], strict=True)
        return values

    def dump(self):
        """The columns of `model.dump()` that describe this tree's splits."""
        splits = [node.split or Split(0.0, -1, math.nan, False) for node in self.nodes]
        position = {node: index for index, node in enumerate(self.nodes)}
        return {
            "feature": [split.column for split in splits],
            "threshold": [split.threshold for split in splits],
            "missing_left": [split.missing_left for split in splits],
            "left": [position[node.children[0]] if node.split else -1 for node in self.nodes],
            "count": [len(node.rows) for node in self.nodes],
            "gain": [math.ldexp(split.gain, -self.gain_exponent) for split in splits],
        }


def best_start(y, weights, n_classes):
    """The constants that minimise the loss. No classes means squared error."""
    if not n_classes:
        return np.array([np.average(y, weights=weights)])
    logs = np.log(np.bincount(y, weights))
    return np.diff(logs) if n_classes == 2 else logs - logs.mean()


def derivatives(y, raw, n_classes):
    """Gradients and hessians, shaped (rows, outputs) as `raw` is."""
    if not n_classes:
        return raw - y[:, None], np.ones_like(raw)
    scores = np.column_stack([np.zeros(len(y)), raw]) if n_classes == 2 else raw
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    p = (odds / odds.sum(axis=1, keepdims=True))[:, -raw.shape[1] :]
    return p - np.eye(n_classes)[y, -raw.shape[1] :], p * (1 - p)


def boost_round(X, gradient, hessian, weights, index, rules, grow=Tree):
    """Round `index`: a tree for each output, with its leaves shrunk."""
    n_outputs = gradient.shape[1]
    rate = rules.learning_rate
    if n_outputs > 1:
        rate = rate * (n_outputs - 1) / n_outputs
    bag = draw_bag(draw(rules.random_state, 0, index), rules.subsample, len(X))
    for k in range(n_outputs):
        key = draw(rules.random_state, 1, index, k)
        tree = grow(X, gradient[:, k], hessian[:, k], weights, bag, key, rules)
        for node in tree.nodes:
            node.value *= rate
        yield tree


def hold_large_steps(tree, rules, n_outputs):
    """A leaf of a classifier adds at most 4 more than the log of its Newton step."""
    rate = rules.learning_rate * ((n_outputs - 1) / n_outputs if n_outputs > 1 else 1)
    for node in tree.nodes:
        limit = 4 + math.log(1 + abs(node.value) / rate)
        node.value = min(max(node.value, -limit), limit)
