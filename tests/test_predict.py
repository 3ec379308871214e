"""The packed predictor against a walk in plain Python, to the bit."""

import copy
import pickle

import numpy as np
import pytest
from forests import chain, leaf_for, random_forest, random_rows, random_tree
from numpy.testing import assert_array_equal
from scipy import sparse

from cgboost import CGBoostRegressor
from cgboost.data.table import Table
from cgboost.model.forest import Forest
from cgboost.runtime._pool import Pool

FORMS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "single": lambda X: X.astype(np.float32),
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "sparse": sparse.csr_array,
}


def walked(forest, X, offset=None):
    scores = np.tile(forest.start[:, None], len(X)) + (0 if offset is None else offset)
    for index, tree in enumerate(forest.trees):
        scores[index % forest.n_outputs] += tree.nodes["value"][[leaf_for(tree, x) for x in X]]
    return scores


def scores(forest, X, offset=None):
    return forest.scores(Table(X), offset, Pool(1))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("categorical", [[], [0, 3]])
@pytest.mark.parametrize(("depth", "chance"), [(0, 1), (1, 1), (5, 0.8), (16, 0.6)])
def test_batches_and_rows_equal_the_walk(form, categorical, depth, chance):
    random = np.random.default_rng(depth)
    forest = random_forest(random, 7, 3, 5, categorical, depth, chance)
    X, offset = FORMS[form](random_rows(random, 30, 7, categorical)), random.normal(size=(3, 30))
    dense = X.toarray() if form == "sparse" else X
    expected = walked(forest, dense, offset)
    for n in (0, 1, 4, 5, 8, 9, 30):
        assert_array_equal(scores(forest, X[:n], offset[:, :n]), expected[:, :n])
    rows = [forest.row_scores(Table(dense[i : i + 1]), offset[:, i : i + 1])[0] for i in range(30)]
    assert_array_equal(rows, expected.T)


@pytest.mark.parametrize("n_features", [4, 5000])
def test_threads_and_blocks_equal_one_tree_at_a_time(n_features):
    random = np.random.default_rng(0)
    forest = random_forest(random, 40, 1, n_features, [1], 6, 0.95)
    table = Table(random_rows(random, 603, n_features, [1]))
    *_, expected = forest.staged_scores(table, None)
    with Pool(3) as pool:
        assert_array_equal(forest.scores(table, None, pool), expected)


def test_lanes_end_at_any_depth():
    random = np.random.default_rng(0)
    tree = chain(np.zeros(3000), random)
    forest = Forest(np.zeros(1), "identity", [[tree]] * 1001)
    X = np.array([[*range(20), 2999, 3000, 5, 1500]], float).T
    expected = np.cumsum([tree.nodes["value"][[leaf_for(tree, x) for x in X]]] * 1001, axis=0)[-1]
    assert_array_equal(scores(forest, X)[0], expected)
    assert forest.row_scores(Table(X[-1:]), None) == expected[-1]


def test_the_packed_copy_follows_every_change_of_rounds():
    random = np.random.default_rng(0)
    forest, X = random_forest(random, 4, 1, 3, [], 3, 1), random_rows(random, 9, 3, [])
    first, saved = scores(forest, X), copy.copy(forest)

    def fresh():
        return [random_tree(random, 3, [], 3, 1)]

    forest.rounds = forest.rounds[:3]
    assert_array_equal(scores(forest, X), walked(forest, X))
    forest.rounds.append(fresh())
    assert_array_equal(scores(forest, X), walked(forest, X))
    forest.rounds[1] = fresh()
    forest.start = forest.start + 1
    assert_array_equal(scores(forest, X), walked(forest, X))
    assert_array_equal(scores(saved, X), first)


def test_predicting_leaves_the_pickle_as_it_was():
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = CGBoostRegressor(n_estimators=3).fit(X, X[:, 0])
    before = pickle.dumps(model)
    predicted = model.predict(X)
    assert pickle.dumps(model) == before
    assert_array_equal(pickle.loads(before).predict(X), predicted)
