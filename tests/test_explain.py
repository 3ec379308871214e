"""SHAP values against their definition, and what `explain` shows beside them."""

import datetime as dt
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from forests import chain, child_for, random_forest, random_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from cgboost import CGBoostClassifier, CGBoostRanker, CGBoostRegressor
from cgboost.data.table import Table
from cgboost.model.explanation import shap_values
from cgboost.model.forest import Forest
from cgboost.runtime._pool import Pool


def expectation(tree, row, known, index=0):
    node = tree.nodes[index]
    if node["left"] < 0:
        return node["value"]
    if node["feature"] in known:
        return expectation(tree, row, known, child_for(tree, index, row))
    return sum(
        tree.nodes["weight"][child] / node["weight"] * expectation(tree, row, known, child)
        for child in (node["left"], node["left"] + 1)
    )


def shapley(trees, row):
    n = len(row)
    subsets = [frozenset(each) for size in range(n + 1) for each in combinations(range(n), size)]
    worth = {known: sum(expectation(tree, row, known) for tree in trees) for known in subsets}
    return [
        sum((worth[s | {i}] - worth[s]) / (n * comb(n - 1, len(s))) for s in subsets if i not in s)
        for i in range(n)
    ]


@pytest.mark.parametrize("depth", range(8))
def test_values_are_the_shapley_values(depth):
    random = np.random.default_rng(depth)
    forest = random_forest(random, 2, 2, 5, [1], depth, 0.8)
    X = random_rows(random, 35, 5, [1])
    values, base = shap_values(forest, Table(X), None, Pool(1))
    for row, output in [(0, 0), (17, 1), (31, 0), (34, 1)]:
        expected = shapley(forest.trees[output::2], X[row])
        assert_allclose(values[row, :, output], expected, rtol=0, atol=1e-13)
    assert_allclose(values.sum(1) + base, forest.scores(Table(X), None, Pool(1)).T, atol=1e-13)


@pytest.mark.parametrize(("depth", "n_features"), [(20_000, 3), (400, 400)])
def test_very_deep_trees_keep_their_accuracy(depth, n_features):
    random = np.random.default_rng(0)
    forest = Forest(np.zeros(1), "identity", [[chain(np.arange(depth) % n_features, random)]])
    table = Table(np.repeat([[-1.0], [depth / 2], [depth]], n_features, axis=1))
    values, base = shap_values(forest, table, None, Pool(1))
    assert_allclose(values.sum(1) + base, forest.scores(table, None, Pool(1)).T, atol=1e-10)


def test_a_long_path_of_like_features_shares_equally():
    n = 101
    tree = chain(np.arange(n), np.random.default_rng(0))
    tree.nodes["value"] = np.arange(2 * n + 1) == 2 * n
    tree.nodes["weight"][::2] = 0.99 ** np.arange(n + 1)
    tree.nodes["weight"][1::2] = 0.01 * 0.99 ** np.arange(n)
    forest = Forest(np.zeros(1), "identity", [[tree]])
    values, _ = shap_values(forest, Table(np.full((1, n), np.inf)), None, Pool(1))
    assert_allclose(values, (1 - 0.99**n) / n, rtol=1e-11)


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size [m²]": np.where(random.random(300) < 0.1, np.nan, random.normal(size=300)),
            "城市": random.choice(["Oslo", "Lima", "Pune", None], 300),
            "day": pd.date_range("2024-01-01", periods=300),
            "same": 1,
        }
    )


def target(frame):
    return frame["size [m²]"].fillna(2) + 3 * (frame["城市"] == "Lima") + frame.index / 200


def test_a_frame_is_shown_in_its_own_terms(frame):
    model = CGBoostRegressor(n_estimators=10).fit(frame, target(frame))
    new = frame[:3].assign(城市=["Lima", None, "Bern"]).iloc[:, ::-1]
    with pytest.warns(UserWarning, match="Bern"):
        explanation, predicted = model.explain(new), model.predict(new)
    assert explanation.feature_names == list(frame)
    assert list(map(str, explanation.data[:, 1])) == ["Lima", "nan", "Bern"]
    assert explanation.data[1, 2] == dt.datetime(2024, 1, 2)
    assert_array_equal(explanation.data[:, 0].astype(float), frame["size [m²]"][:3])
    assert_array_equal(explanation.values[:, 3], 0)
    assert_allclose(explanation.values.sum(1) + explanation.base_values, predicted)


def test_classes_have_a_last_axis_and_offsets_join_the_base(frame):
    labels = pd.qcut(target(frame), 3, ["low", "mid", "top"]).astype(str)
    model = CGBoostClassifier(n_estimators=5).fit(frame, labels)
    offset = np.random.default_rng(0).normal(size=(300, 3))
    explanation = model.explain(frame, offset=offset)
    assert explanation.values.shape == (300, 4, 3)
    assert explanation.output_names == ["low", "mid", "top"]
    assert_array_equal(explanation.values, model.explain(frame).values)
    total = explanation.values.sum(1) + explanation.base_values
    assert_allclose(total, model.decision_function(frame, offset=offset), atol=1e-12)
    assert model.explain(frame[:0]).values.shape == (0, 4, 3)


def test_the_base_value_is_the_mean_training_score(frame):
    weights = np.random.default_rng(0).uniform(0.5, 3, 300)
    model = CGBoostRegressor(n_estimators=5, subsample=1.0).fit(frame, target(frame), weights)
    mean = np.average(model.predict(frame), weights=weights)
    assert_allclose(model.explain(frame).base_values, mean)


def test_threads_and_sparse_rows_change_no_bit():
    X = sparse.random(600, 8, density=0.4, random_state=0, format="csr")
    dense = X.toarray()
    model = CGBoostRanker(n_estimators=20, n_jobs=1)
    expected = model.fit(X, dense.sum(1).round(), qid=np.arange(600) // 20).explain(dense)
    found = model.set_params(n_jobs=3).explain(X)
    assert_array_equal(found.values, expected.values)
    assert_array_equal(found.data, dense)
    assert found.feature_names[:2] == ["x0", "x1"]
    assert_allclose(found.values.sum(1) + found.base_values, model.predict(X), atol=1e-12)


@pytest.mark.filterwarnings("ignore")  # shap's own
def test_the_shap_package_plots_it(frame):
    import shap
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    frame = frame.set_axis(["size [m²]", "city", "day", "same"], axis=1)
    model = CGBoostRegressor(n_estimators=5).fit(frame, frame.index + (frame.city == "Lima") * 99)
    explanation = model.explain(frame).to_shap()
    row = explanation[int(np.argmax(frame.city == "Lima"))]
    for plot, shown, label in [
        (shap.plots.waterfall, row, "Lima = city"),
        (shap.plots.bar, row, "Lima = city"),
        (shap.plots.bar, explanation, "day"),
        (shap.plots.beeswarm, explanation, "day"),
    ]:
        figure = pyplot.figure()
        plot(shown, show=False)
        assert label in [text.get_text() for text in figure.axes[0].get_yticklabels()]
        pyplot.close("all")
