"""Both layouts of a forest against a walk in plain Python, to the bit."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from forests import chain, leaf_for, random_forest, random_rows, random_tree
from numpy.testing import assert_array_equal
from scipy import sparse

from cgboost import CGBoostRegressor, GenericBoostingClassifier
from cgboost.data.sources.entries import Entries, EntryTable
from cgboost.data.table import Table
from cgboost.model.ensemble import Ensemble
from cgboost.model.forest import Forest
from cgboost.model.predict.layouts import layouts_of
from cgboost.runtime._pool import Pool
from cgboost.runtime.dispatch import SUPPORTED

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
    """Whichever layout a batch gets, the other must agree."""
    table, layouts = Table(X), layouts_of(forest)
    found = forest.scores(table, offset, Pool(1))
    for layout in filter(None, [layouts.packed, layouts.masked]):
        own = forest.start_scores(table, offset)
        layout.add_to_rows(table.matrix, own, Pool(1))
        assert own.tobytes() == found.tobytes()
    return found


def routed(forest, X):
    """One tree at a time, from the trees' own tables."""
    return Ensemble.scores(forest, Table(X), None, Pool(1))


def with_distinct_cuts(forest, random):
    for tree in forest.trees:
        tree.nodes["threshold"] = random.normal(size=len(tree.nodes))
    return forest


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
    expected = routed(forest, table.values)
    assert_array_equal(scores(forest, table.values), expected)
    with Pool(3) as pool:
        assert_array_equal(forest.scores(table, None, pool), expected)


@pytest.mark.parametrize("n_leaves", [2, 7, 8, 9, 16, 17, 255, 256, 257, 513, 1400])
def test_every_leaf_is_reached_among_trees_of_other_sizes(n_leaves):
    random = np.random.default_rng(n_leaves)
    sizes = [3] * 7 + [n_leaves, 5, n_leaves, n_leaves] + [4] * 9
    forest = Forest(np.zeros(1), "identity", [[chain(np.zeros(n - 1), random)] for n in sizes])
    X = random.permutation(n_leaves + 300)[:, None] - 1.0
    expected = sum(
        tree.nodes["value"][np.minimum(2 * X[:, 0].clip(0) + 1, len(tree.nodes) - 1).astype(int)]
        for tree in forest.trees
    )
    assert layouts_of(forest).masked is not None
    assert_array_equal(scores(forest, X)[0], expected)


@pytest.mark.parametrize("fill", [None, 0.0, 2.0, np.nan])
@pytest.mark.parametrize("stored", [0.02, 1.0])
def test_blocks_whose_every_row_has_its_own_rank(fill, stored):
    random = np.random.default_rng(0)
    forest = with_distinct_cuts(random_forest(random, 30, 2, 3, [2], 9, 0.97), random)
    X = np.column_stack([random.normal(size=(745, 2)), random.integers(-1, 70, 745)])
    X[500:][random.random((245, 3)) < 0.1] = np.nan
    given = X
    if fill is not None:
        X[random.random(X.shape) > stored] = fill
        given = EntryTable.of([Entries(np.arange(len(X)), each, fill) for each in X.T], len(X))
    assert_array_equal(scores(forest, given), routed(forest, X))


def test_a_feature_may_be_both_a_number_and_a_category():
    random = np.random.default_rng(0)
    rounds = [[random_tree(random, 2, [0] * (i % 2), 4, 1)] for i in range(10)]
    forest, X = Forest(np.zeros(1), "identity", rounds), random_rows(random, 60, 2, [0])
    for given in X, sparse.csr_array(X):
        assert_array_equal(scores(forest, given), walked(forest, X))


def test_the_layout_suits_the_batch():
    random = np.random.default_rng(0)
    forest, X = random_forest(random, 50, 1, 5, [], 6, 1), random_rows(random, 500, 5, [])
    forest.scores(Table(X[:1]), None, Pool(1))
    assert "masked" not in vars(layouts_of(forest))
    masked = layouts_of(forest).masked
    assert [masked.is_quicker(Table(X[:n]).matrix) for n in (2, 500)] == [False, True]
    huge = Forest(np.zeros(1), "identity", [[chain(np.zeros(16_000), random)]])
    assert layouts_of(huge).masked is None
    assert_array_equal(scores(huge, X), routed(huge, X))


def test_stages_and_leaves_of_many_rows(monkeypatch):
    monkeypatch.setattr("cgboost.model.predict.layouts._CELLS_AT_A_TIME", 1)
    random = np.random.default_rng(0)
    forest, X = random_forest(random, 12, 3, 4, [1], 4, 0.8), random_rows(random, 520, 4, [1])
    offset = random.normal(size=(3, 520))
    assert_array_equal(
        list(forest.staged_scores(Table(X), offset)),
        list(Ensemble.staged_scores(forest, Table(X), offset)),
    )
    expected = [[leaf_for(tree, x) for tree in forest.trees] for x in X[::13]]
    assert_array_equal(forest.leaves(Table(X), Pool(1))[::13], expected)


def test_a_generic_model_of_trees_equals_its_last_stage():
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = GenericBoostingClassifier(n_estimators=10).fit(X, X.argmax(axis=1))
    *_, last = model.staged_decision_function(X)
    assert_array_equal(model.decision_function(X), last)


def varied_scores():
    random = np.random.default_rng(0)
    forest = with_distinct_cuts(random_forest(random, 10, 2, 4, [3], 9, 0.93), random)
    X = random_rows(random, 300, 4, [3])
    X[:, :2] = random.normal(size=(300, 2))
    return scores(forest, X).tobytes()


@pytest.mark.parametrize("instruction_set", SUPPORTED)
def test_every_instruction_set_gives_the_same_bits(instruction_set):
    script = "import sys, test_predict as t; sys.stdout.buffer.write(t.varied_scores())"
    paths = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    environment = os.environ | {"PYTHONPATH": paths, "CGBOOST_ISA": instruction_set}
    found = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert found == varied_scores()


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
