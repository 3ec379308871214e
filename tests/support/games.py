"""Shapley values and interaction values by their definitions, from the worth of every set."""

from itertools import combinations
from math import comb

import numpy as np
from forests import child_for


def expectation(tree, row, known, index=0):
    """What the tree gives if it averages by training weight wherever a feature is not known."""
    node = tree.nodes[index]
    if node["left"] < 0:
        return node["value"]
    if node["feature"] in known:
        return expectation(tree, row, known, child_for(tree, index, row))
    return sum(
        tree.nodes["weight"][child] / node["weight"] * expectation(tree, row, known, child)
        for child in (node["left"], node["left"] + 1)
    )


def over_weights(forest, row):
    def worth(known):
        each = [[expectation(tree, row, known) for tree in trees] for trees in forest.rounds]
        return forest.start + np.sum(each, axis=0)

    return worth


def over_background(predict, row, background):
    return lambda known: predict(
        np.where([i in known for i in range(len(row))], row, background)
    ).mean(axis=0)


def solve(worth, n):
    """The base value, the n Shapley values, and the n by n interaction values."""
    sets = [frozenset(each) for size in range(n + 1) for each in combinations(range(n), size)]
    v = {known: worth(known) for known in sets}
    base = v[frozenset()]
    values, pairs = np.zeros((n, *base.shape)), np.zeros((n, n, *base.shape))
    for s in sets:
        for i in set(range(n)) - s:
            values[i] += (v[s | {i}] - v[s]) / (n * comb(n - 1, len(s)))
            for j in set(range(n)) - s - {i}:
                change = v[s | {i, j}] - v[s | {i}] - v[s | {j}] + v[s]
                pairs[i, j] += change / (2 * (n - 1) * comb(n - 2, len(s)))
    pairs[range(n), range(n)] = values - pairs.sum(axis=1)
    return base, values, pairs
