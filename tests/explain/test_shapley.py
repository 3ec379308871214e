"""The kernels of SHAP values against the definitions, by every method that may take a leaf."""

import numpy as np
import pytest
from forests import chain, random_forest, random_rows
from games import over_background, over_weights, solve
from numpy.testing import assert_allclose, assert_array_equal

from cgboost.data.table import Table
from cgboost.explain.shap import shapley
from cgboost.model.forest import Forest
from cgboost.runtime._pool import Pool


def scores(forest, X):
    return forest.scores(Table(X), None, Pool(1)).T


def explained(forest, X, background=None, interactions=False, n_threads=1):
    background = None if background is None else Table(background)
    with Pool(n_threads) as pool:
        values = shapley.shap_values(forest, Table(X), background, interactions, pool)
        return values, shapley.expected_scores(forest, background, pool)


@pytest.fixture
def tabulate_up_to(monkeypatch):
    return lambda most: monkeypatch.setattr(shapley, "_most_tabulated", lambda *_: most)


@pytest.mark.parametrize("n_others", [None, 1, 64, 301])
@pytest.mark.parametrize("depth", range(8))
def test_every_method_meets_the_definition(depth, n_others, tabulate_up_to):
    random = np.random.default_rng(depth)
    forest = random_forest(random, 2, 2, 5, [1], depth, 0.8)
    X = random_rows(random, 259, 5, [1])
    background = n_others and random_rows(random, n_others, 5, [1])
    rows = [0, 31, 258]
    games = [
        over_background(lambda mixed: scores(forest, mixed), row, background)
        if n_others
        else over_weights(forest, row)
        for row in X[rows]
    ]
    bases, *expected = zip(*(solve(game, 5) for game in games), strict=True)
    for most in 0, 3, 5:
        tabulate_up_to(most)
        for interactions in False, True:
            values, base = explained(forest, X, background, interactions)
            alone, _ = explained(forest, X[:1], background, interactions)
            assert_allclose(values[rows], expected[interactions], rtol=0, atol=1e-13)
            assert_allclose(alone, values[:1], rtol=0, atol=1e-13)
            assert_allclose(base, bases[0], rtol=0, atol=1e-13)
            total = values.reshape(len(X), -1, 2).sum(axis=1) + base
            assert_allclose(total, scores(forest, X), rtol=0, atol=1e-12)


@pytest.mark.parametrize("has_background", [False, True])
@pytest.mark.parametrize(("n_features", "interactions"), [(3000, False), (70, True)])
def test_tables_agree_with_walks_on_any_threads(
    n_features, interactions, has_background, tabulate_up_to
):
    """The tables fill several batches, and the features outnumber the places in the caches."""
    random = np.random.default_rng(0)
    forest = random_forest(random, 3, 1, n_features, [1, 2], 10, 0.92)
    X = random_rows(random, 70, n_features, [1, 2])
    background = X[::-7] if has_background else None
    found = []
    for most in 0, 8, 10:
        tabulate_up_to(most)
        found.append(explained(forest, X, background, interactions)[0])
        assert_array_equal(explained(forest, X, background, interactions, 3)[0], found[-1])
        assert_allclose(found[-1], found[0], rtol=0, atol=1e-12)
    assert np.count_nonzero(found[0].any(axis=0)) > 300


@pytest.mark.parametrize("interactions", [False, True])
def test_the_largest_tables_agree_with_walks(interactions, tabulate_up_to):
    random = np.random.default_rng(0)
    forest = Forest(np.zeros(1), "identity", [[chain([*range(16), 3, 16], random)]])
    X = random.uniform(-2, 90, (9, 17))
    for background in None, random.uniform(-2, 90, (9, 17)):
        tabulate_up_to(0)
        expected, _ = explained(forest, X, background, interactions)
        tabulate_up_to(99)
        assert_allclose(explained(forest, X, background, interactions)[0], expected, atol=1e-13)


@pytest.mark.parametrize("has_background", [False, True])
@pytest.mark.parametrize(
    ("depth", "n_features", "interactions"), [(20_000, 3, False), (400, 400, False), (90, 80, True)]
)
def test_very_deep_trees_keep_their_accuracy(depth, n_features, interactions, has_background):
    random = np.random.default_rng(0)
    forest = Forest(np.zeros(1), "identity", [[chain(np.arange(depth) % n_features, random)]])
    X = np.repeat(np.linspace(-1, depth, 8)[:, None], n_features, axis=1)
    values, base = explained(forest, X, X[1:] - 1 if has_background else None, interactions)
    assert_allclose(values.reshape(8, -1, 1).sum(1) + base, scores(forest, X), atol=1e-10)


def test_a_long_path_of_like_features_shares_equally():
    n = 101
    tree = chain(np.arange(n), np.random.default_rng(0))
    tree.nodes["value"] = np.arange(2 * n + 1) == 2 * n
    tree.nodes["weight"][::2] = 0.99 ** np.arange(n + 1)
    tree.nodes["weight"][1::2] = 0.01 * 0.99 ** np.arange(n)
    forest, row = Forest(np.zeros(1), "identity", [[tree]]), np.full((1, n), np.inf)
    assert_allclose(explained(forest, row)[0], (1 - 0.99**n) / n, rtol=1e-11)
    assert_allclose(explained(forest, row, -row)[0], 1 / n, rtol=1e-11)
    pairs = explained(forest, row, -row, True)[0][0, ~np.eye(n, dtype=bool)]
    assert_allclose(pairs, 1 / (2 * (n - 1)), rtol=1e-11)


def test_a_forest_that_changes_is_read_again():
    random = np.random.default_rng(0)
    forest, X = random_forest(random, 3, 1, 4, [], 3, 1), random_rows(random, 5, 4, [])
    first, second, third = forest.rounds
    for forest.rounds in [first], [second], [second, third], []:
        values, base = explained(forest, X)
        assert_allclose(values.sum(axis=1) + base, scores(forest, X), atol=1e-13)
