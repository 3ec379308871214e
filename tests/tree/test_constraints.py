import tracemalloc

import numpy as np
import pandas as pd
import pytest
from loss_cases import LOSSES, METHODS, estimator, random_weights, raw_scores, sample
from numpy.testing import assert_allclose, assert_array_equal

from cgboost import CGBoostRegressor


def along(X, column):
    """Each of some rows, with one column swept over a grid."""
    grid = np.repeat(X[:40, None], 50, axis=1)
    grid[:, :, column] = np.linspace(-3, 3, 50)
    return grid.reshape(-1, X.shape[1])


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", [name for name in LOSSES if name != "softmax"])
def test_every_curve_is_monotone(name, method, has_gaps):
    X, y = sample(name)
    model = estimator(name, method=method, monotonic_cst=[1, 0, -1, 0], n_estimators=8)
    model.set_params(max_depth=5, min_samples_leaf=3)
    if has_gaps:
        X[np.random.default_rng(3).random(X.shape) < 0.2] = np.nan
        model.set_params(subsample=0.7, max_leaf_nodes=12)
    model.fit(X, y, random_weights() if has_gaps else None)
    for column, direction in ((0, 1), (2, -1)):
        rises = direction * np.diff(raw_scores(model, along(X, column)).reshape(40, 50))
        assert rises.min() >= 0
        assert rises.max() > 0


def test_a_list_of_quantiles_stays_monotone():
    X, y = sample("quantile")
    model = estimator("quantile", quantile=[0.4, 0.5, 0.6], monotonic_cst={0: 1}).fit(X, y)
    assert np.diff(model.predict(along(X, 0)).reshape(40, 50, 3), axis=1).min() >= 0


def test_a_series_of_directions_goes_by_its_index():
    series = pd.Series({2: -1, 0: 1, 1: 0, 3: 0})
    X, y = sample("huber")
    expected = estimator("huber", monotonic_cst=[1, 0, -1, 0]).fit(X, y).predict(X)
    assert_array_equal(estimator("huber", monotonic_cst=series).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("groups", [[[0, 1], [2, 3]], [{0, 1}], "no_interactions", None])
def test_columns_in_different_groups_only_add_up(groups, method):
    X, y = sample("squared_error")
    predict = estimator("squared_error", method=method, interaction_cst=groups).fit(X, y).predict
    A, B = X[:100], X[100:200]
    crossed = predict(np.c_[A[:, :2], B[:, 2:]]) + predict(np.c_[B[:, :2], A[:, 2:]])
    assert np.allclose(predict(A) + predict(B), crossed, atol=1e-12) == (groups is not None)


def test_pairwise_has_no_effect_of_three_columns():
    X = np.random.default_rng(0).normal(size=(400, 3))
    model = estimator("squared_error", interaction_cst="pairwise").fit(X, (X > 0).all(axis=1))
    corners = np.array(np.meshgrid(*[[-1.0, 1.0]] * 3)).reshape(3, -1).T
    assert_allclose(model.predict(corners) @ corners.prod(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("huber", "monotonic_cst", [1, 0]),
        ("huber", "monotonic_cst", {0: 2}),
        ("huber", "monotonic_cst", {"price": 1}),
        ("softmax", "monotonic_cst", {0: 1}),
        ("huber", "interaction_cst", [[0, 9]]),
        ("huber", "interaction_cst", [0, 1]),
    ],
)
def test_bad_constraints_are_named(name, parameter, value):
    with pytest.raises(ValueError, match=parameter):
        estimator(name, **{parameter: value}).fit(*sample(name))


@pytest.mark.parametrize("direction", [-1, 1])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_a_monotone_column_may_part_its_numbers_from_nan_either_way(direction, loss):
    X, y = np.repeat([[1.0], [np.nan]], 50, axis=0), np.repeat([0.0, 1.0], 50)
    model = CGBoostRegressor(
        n_estimators=1, learning_rate=1, l2_regularization=0, loss=loss, monotonic_cst=[direction]
    )
    assert model.fit(X, y).predict([[1.0], [np.nan]]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"monotonic_cst": {1, -1}}, "is a set"),
        ({"monotonic_cst": np.eye(2)}, "must be -1, 0 or 1"),
        ({"monotonic_cst": {"a": 1, 0: -1}}, "'a' two directions"),
        ({"interaction_cst": [[False, True]]}, "has False, which is not a position"),
    ],
)
def test_an_ambiguous_constraint_is_refused(constraint, message):
    with pytest.raises(ValueError, match=message):
        estimator("squared_error", **constraint).fit({"a": [0, 1], "b": [1, 0]}, [0, 1])


def test_no_interactions_takes_memory_in_proportion_to_the_columns():
    X = np.random.default_rng(0).normal(size=(20, 20_000))
    peaks = []
    for constraint in None, "no_interactions":
        tracemalloc.start()
        model = CGBoostRegressor(n_estimators=1, interaction_cst=constraint).fit(X, X[:, -1])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 500 * X.shape[1]
    assert len(set(model.dump()["feature"]) - {-1}) == 1
