"""Trees grown on rows that lack most of the model's levels, and hold some that it lacks."""

import pickle

import category_oracle
import numpy as np
import pytest
from category_oracle import UNSEEN
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Rules

from cgboost import CGBoostRegressor
from cgboost.data.table import Table
from cgboost.model.forest import Forest
from cgboost.runtime._pool import Pool
from cgboost.runtime.weights import Weights
from cgboost.tree import kernels
from cgboost.tree.settings import TreeSettings

pytestmark = pytest.mark.filterwarnings("ignore:.*levels not seen")


@pytest.mark.parametrize("effect", [-3, 3])
@pytest.mark.parametrize("n_levels", [1, 2, 31, 32, 64, 1500])
def test_unseen_rows_are_one_more_level(n_levels, effect):
    rng = np.random.default_rng(n_levels)
    codes = np.where(rng.random((400, 2)) < 0.2, UNSEEN, rng.integers(n_levels, size=(400, 2)))
    gradient = rng.normal(size=n_levels)[codes[:, 0]] + effect * (codes == UNSEEN).sum(axis=1)
    gradient += rng.normal(size=400)
    X = np.where(rng.random(codes.shape) < 0.05, np.nan, codes)
    ones, bag = np.ones(400), np.flatnonzero(rng.random(400) < 0.8).astype(np.uint32)
    columns = kernels.SortedTable(Table(X).matrix, np.array([n_levels] * 2), Pool(1))
    grower = kernels.Grower(columns, TreeSettings(5, None, 1), Weights.unit(400), Pool(1))
    tree = grower.grow(gradient, None, bag, 0)

    expected = category_oracle.Tree([0, 1], X, gradient, ones, ones, bag, 0, Rules(max_depth=5))
    every_level = np.arange(UNSEEN, n_levels, dtype=float)
    rows = np.vstack([X, np.column_stack([every_level, rng.permutation(every_level)])])
    found = Forest(np.zeros(1), "identity", [[tree]]).scores(Table(rows), None, Pool(1))[0]
    assert_allclose(found, expected.predict(rows), rtol=0, atol=1e-12)
    scores, others = np.zeros(400), np.setdiff1d(np.arange(400), bag).astype(np.uint32)
    grower.add_leaf_values(tree.nodes["value"], others, scores)
    assert_array_equal(scores, found[:400])


@pytest.mark.parametrize("code", [-2, 0.5, 3, np.inf])
def test_a_code_that_is_no_level_is_refused(code):
    with pytest.raises(ValueError, match="column 0 has 3 levels"):
        kernels.SortedTable(Table(np.array([[0.0], [code]])).matrix, np.array([3]), Pool(1))


def test_validation_rows_with_fewer_rows_than_levels():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(n, size=2000) for n in (1500, 300, 5)])
    y = X[:, 2] + rng.normal(size=2000) * (1 + X[:, 1] % 3)
    model = CGBoostRegressor(n_estimators=30, categorical_features=[0, 1, 2])
    model.fit(X[:1600], y[:1600], X_val=X[1600:], y_val=y[1600:])
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize("noise", [0.1, 10])
def test_intervals_learn_how_far_new_levels_miss(noise):
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(9000, 1))
    y = rng.normal(size=9000) * np.where(X[:, 0] == 5, noise, 1)
    is_known = X[:3000, 0] < 5
    model = CGBoostRegressor(n_estimators=1, categorical_features=[0])
    model.fit(X[:3000][is_known], y[:3000][is_known]).calibrate(X[3000:6000], y[3000:6000])
    low, high = model.predict_interval(X[6000:], 0.8).T
    is_covered = (low <= y[6000:]) & (y[6000:] <= high)
    assert_allclose([is_covered[X[6000:, 0] == level].mean() for level in range(6)], 0.8, atol=0.08)
