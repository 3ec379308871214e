"""What comes beside the table: bad values are named, and weights mean what they say."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Rules
from problems import assert_same_model, make_problem, raw_scores

from cgboost import CGBoostClassifier, CGBoostRegressor
from cgboost.data.vectors import distinct

X = np.arange(12.0)[:, None]
Y = np.arange(12) % 2 * 1.0
RULES = Rules(n_estimators=5, learning_rate=0.5, max_depth=4, l2_regularization=1.0)


def spoilt(value):
    return np.where(np.arange(12) == 3, value, Y)


@pytest.mark.parametrize("kind", [CGBoostRegressor, CGBoostClassifier])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, spoilt(np.nan)), "y contains NaN.* row 3"),
        ((X, spoilt(np.inf)), "y contains infinity"),
        ((X, spoilt(None)), "y contains NaN.* row 3"),
        ((X, Y, spoilt(-1)), "sample_weight is negative at row 3"),
        ((X, Y, spoilt(np.nan)), "sample_weight contains NaN at row 3"),
        ((X, Y, spoilt(np.inf)), "sample_weight contains infinity at row 3"),
        ((X, Y, np.zeros(12)), "sample_weight is zero for every row"),
        ((X[:0], Y[:0]), "no rows"),
        ((X, Y[1:]), "X and y .* 12 and 11"),
        ((X, Y, np.ones(13)), "X and sample_weight .* 12 and 13"),
    ],
)
def test_bad_values_are_named(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind(n_estimators=1).fit(*arguments)


def test_a_negative_count_is_refused():
    with pytest.raises(ValueError, match=r"(?i)poisson.*(negative|at least 0)"):
        CGBoostRegressor(loss="poisson", n_estimators=1).fit(X, spoilt(-1))


@pytest.mark.parametrize("arguments", [(X, np.ones(12)), (X, Y, Y)], ids=["given", "by weight"])
def test_one_class_is_refused(arguments):
    with pytest.raises(ValueError, match="one class"):
        CGBoostClassifier(n_estimators=1).fit(*arguments)


@pytest.mark.parametrize(
    "labels", [["no", "yes"], ["c", "a", "b"], [True, False], [0, 2, 5], [-1.0, 1.0]], ids=str
)
def test_labels_come_back_as_given(labels):
    y = np.repeat(labels, 12 // len(labels))
    model = CGBoostClassifier(**RULES._asdict()).fit(X, y)
    assert_array_equal(model.predict(X), y, strict=True)
    assert model.classes_.tolist() == sorted(labels)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("rules", [RULES, RULES._replace(min_samples_leaf=9, subsample=0.5)])
def test_weight_zero_is_a_dropped_row(n_classes, rules):
    problem = make_problem(400, ["smooth", "tied"], weights="fractional", n_classes=n_classes)
    is_kept = np.random.default_rng(1).random(400) < 0.3
    weighted = problem._replace(weights=problem.weights * is_kept).fit(rules)
    assert_same_model(weighted, problem.take(is_kept).fit(rules), problem.X)


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("weight", [1 / 397, 0.1, 1e-300])
def test_equal_small_weights_are_no_weights(n_classes, weight):
    problem = make_problem(397, ["smooth", "tied"], n_classes=n_classes)
    weighted = problem._replace(weights=np.full(397, weight)).fit(RULES)
    assert_same_model(weighted, problem._replace(weights=None).fit(RULES), problem.X)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("l2", [0.0, 1.0])
def test_weights_of_very_different_sizes_give_finite_scores(n_classes, l2):
    problem = make_problem(500, ["smooth", "tied"], weights="wide", n_classes=n_classes)
    model = problem.fit(RULES._replace(n_estimators=30, l2_regularization=l2))
    assert np.isfinite(raw_scores(model, problem.X)).all()


def test_light_rows_get_their_own_value():
    x = np.repeat([0.0, 1.0, 2.0], 50)
    y, weights = np.repeat([0.3, 1.7, 5.1], 50), np.repeat([1e6, 1e6, 1e-6], 50)
    model = CGBoostRegressor(**Rules()._asdict())
    assert_allclose(model.fit(x[:, None], y, weights).predict(x[:, None]), y, rtol=1e-9)


def test_a_quantity_held_as_objects_is_not_taken_for_classes():
    with pytest.raises(ValueError, match="continuous"):
        CGBoostClassifier(n_estimators=1).fit(X, (X[:, 0] / 7).astype(object))
    assert len(CGBoostClassifier(n_estimators=1).fit(X, Y.astype(object)).classes_) == 2


@pytest.mark.parametrize("weights", [None, np.arange(12) / 7])
def test_a_missed_constant_target_scores_zero(weights):
    model = CGBoostRegressor(n_estimators=1).fit(X, Y)
    assert model.score(X, np.full(12, 0.1), weights) == 0


def test_a_series_as_the_table_gets_advice_that_works_on_it():
    with pytest.raises(ValueError, match="to_frame"):
        CGBoostRegressor().fit(pd.Series(Y), Y)


@pytest.mark.parametrize("kind", [CGBoostRegressor, CGBoostClassifier])
def test_no_rows_can_be_predicted_but_not_scored(kind):
    model = kind(n_estimators=1).fit(X, Y)
    assert model.predict(X[:0], offset=Y[:0]).shape == (0,)
    with pytest.raises(ValueError, match="no rows"):
        model.score(X[:0], Y[:0])


def test_a_target_beyond_float64_is_named():
    with pytest.raises(ValueError, match="y must hold numbers"):
        CGBoostRegressor().fit(X, [10**400] * 12)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, ">i4", np.uint64, float])
@pytest.mark.parametrize("labels", [[0, 1], [1, 11, 4], [0, 12], [0, 1, 127]])
def test_labels_of_any_type_are_numbered_as_numpy_sorts_them(labels, dtype):
    y = np.resize(labels, 12).astype(dtype)
    (found, codes), expected = distinct(y, "y"), np.unique(y, return_inverse=True)
    assert_array_equal(found, expected[0], strict=True)
    assert_array_equal(codes, expected[1], strict=True)
