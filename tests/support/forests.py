"""Random forests and tables, with plain Python that reads them, to test the kernels against."""

import numpy as np

from cgboost.model.forest import Forest
from cgboost.model.tree import NODE, Tree

NUMBERS = [-np.inf, -1.5, -0.0, 0.0, 0.1, float(np.float32(0.1)), 0.5, 2.0, np.inf]
CODES = [-1.0, 0.0, 1.0, 2.0, 31.0, 32.0, 63.0, 64.0, 70.0]


def random_tree(random, n_features, categorical, depth, chance):
    """A node above `depth` splits with this chance. Features repeat along paths."""
    records, depths, sets = [], [0], []
    for level in depths:
        node = np.zeros((), NODE)
        node["feature"] = node["left"] = -1
        node["value"], node["weight"] = random.normal(), random.integers(1, 20)
        if level < depth and random.random() < chance:
            node["feature"], node["left"] = random.integers(n_features), len(depths)
            node["missing_left"] = random.integers(2)
            depths += [level + 1] * 2
            if node["feature"] in categorical:
                node["set_start"], node["set_words"] = len(sets), random.integers(1, 3)
                sets += random.integers(2**32, size=node["set_words"]).tolist()
            else:
                node["threshold"] = random.choice(NUMBERS)
        records.append(node)
    return weighed(Tree(np.array(records, NODE), np.array(sets, np.uint32)))


def weighed(tree):
    weight, left = tree.nodes["weight"], tree.nodes["left"]
    for node in np.flatnonzero(left >= 0)[::-1]:
        weight[node] = weight[left[node]] + weight[left[node] + 1]
    return tree


def chain(features, random):
    """A tree with one long path: each split has a leaf on its left."""
    depth = len(features)
    nodes = np.zeros(2 * depth + 1, NODE)
    nodes["feature"] = nodes["left"] = -1
    nodes["value"], nodes["weight"] = random.normal(size=len(nodes)), 1
    splits = nodes[:-1:2]
    splits["feature"], splits["threshold"] = features, np.arange(depth)
    splits["left"] = 2 * np.arange(depth) + 1
    return weighed(Tree(nodes, np.zeros(0, np.uint32)))


def random_forest(random, n_rounds, n_outputs, *shape):
    rounds = [[random_tree(random, *shape) for _ in range(n_outputs)] for _ in range(n_rounds)]
    return Forest(random.normal(size=n_outputs), "identity", rounds)


def random_rows(random, n_rows, n_features, categorical):
    pools = [CODES if feature in categorical else NUMBERS for feature in range(n_features)]
    return np.column_stack([random.choice([*pool, np.nan], n_rows) for pool in pools])


def child_for(tree, index, row):
    node = tree.nodes[index]
    x = float(row[node["feature"]])
    if np.isnan(x):
        is_left = node["missing_left"]
    else:
        is_left = x in tree.levels_of(index) if node["set_words"] else x <= node["threshold"]
    return node["left"] + (not is_left)


def leaf_for(tree, row):
    index = 0
    while tree.nodes["left"][index] >= 0:
        index = child_for(tree, index, row)
    return index
