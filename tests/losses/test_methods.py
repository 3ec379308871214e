"""The start, the steps and the leaves, against SciPy and scikit-learn."""

import numpy as np
import pytest
from loss_cases import (
    LOSSES,
    METHODS,
    best_move,
    estimator,
    formula,
    huber_delta,
    random_weights,
    raw_scores,
    sample,
    staged_raw,
    weighted_quantile,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

WEIGHTS = random_weights()


@pytest.mark.parametrize("method", METHODS)
def test_squared_error_fits_residuals(method):
    X, y = sample("squared_error")
    model = estimator("squared_error", method=method, l2_regularization=0).fit(X, y)
    expected = np.full(len(y), y.mean())
    for stage in model.staged_predict(X):
        tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=10).fit(X, y - expected)
        expected += 0.5 * tree.predict(X)
        assert_allclose(stage, expected, atol=1e-12)
    assert_allclose(model.step_sizes_, np.ones(5))


@pytest.mark.parametrize("name", LOSSES)
def test_each_step_is_scipys_minimiser(name):
    X, y = sample(name)
    model = estimator(name, method="line_search").fit(X, y, WEIGHTS)
    stages = staged_raw(model, X)
    for before, after, step in zip(stages, stages[1:], model.step_sizes_[1:], strict=False):
        delta = huber_delta(y - before, WEIGHTS) if name == "huber" else None
        direction = (after - before) / (0.5 * step)
        assert step == pytest.approx(best_move(name, y, before, direction, WEIGHTS, delta), 1e-6)


@pytest.mark.parametrize("name", LOSSES)
def test_line_search_never_raises_the_training_loss(name):
    X, y = sample(name)
    model = estimator(name, method="line_search", n_estimators=25, learning_rate=1).fit(X, y)
    stages = staged_raw(model, X)
    for index in range(24):
        delta = huber_delta(y - stages[index]) if name == "huber" else None
        before, after = (formula(name, y, raw, delta).mean() for raw in stages[index : index + 2])
        assert after <= before + 1e-13
        assert model.history_["train_loss"][index] == pytest.approx(before, 1e-9)
    assert model.history_["train_loss"][-1] < model.history_["train_loss"][0] - 0.01


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["log_loss", "exponential", "softmax"])
def test_separable_data_gets_finite_steps(name, method):
    y = np.repeat(np.arange(3 if name == "softmax" else 2), 20)
    X = y[:, None].astype(float)
    model = estimator(name, method=method, n_estimators=60, learning_rate=1).fit(X, y)
    assert np.isfinite(model.step_sizes_).all()
    assert np.isfinite(model.decision_function(X)).all()
    assert model.predict_proba(X)[np.arange(len(y)), y].min() > 0.99


@pytest.mark.parametrize("name", ["squared_error", "log_loss", "exponential", "softmax"])
def test_friedman_is_scikit_learns_gradient_boosting(name):
    X, y = sample(name)
    X = X.astype(np.float32)
    shared = {"n_estimators": 20, "learning_rate": 0.2, "max_depth": 3, "min_samples_leaf": 5}
    ours = estimator(name, method="friedman", l2_regularization=0, **shared).fit(X, y, WEIGHTS)
    if name == "squared_error":
        expected = GradientBoostingRegressor(**shared).fit(X, y, WEIGHTS).predict(X)
    else:
        peer = GradientBoostingClassifier(loss=ours.loss, **shared).fit(X, y, WEIGHTS)
        expected = peer.decision_function(X)
    assert_allclose(raw_scores(ours, X), expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("name", LOSSES)
def test_the_start_minimises_the_loss(name, has_offset):
    X, y = sample(name)
    offset = has_offset * (X[:, :3] if name == "softmax" else X[:, 0] + 1)
    model = estimator(name, n_estimators=1, learning_rate=1e-300)
    start = raw_scores(model.fit(X, y, WEIGHTS, offset=offset if has_offset else None), X)[0]
    if name == "softmax":
        best = minimize(lambda c: WEIGHTS @ formula(name, y, offset + c), np.zeros(3), tol=1e-9).x
        assert_allclose(softmax(start), softmax(best), atol=1e-6)
        return
    median = weighted_quantile(y - offset, 0.5, WEIGHTS)
    delta = huber_delta(y - offset - median, WEIGHTS)
    assert start == pytest.approx(best_move(name, y, offset, 1.0, WEIGHTS, delta), abs=1e-6)


@pytest.mark.parametrize("method", ["newton", "friedman"])
@pytest.mark.parametrize("name", ["absolute_error", "huber", "quantile"])
def test_leaves_without_curvature_are_exact_minimisers(name, method):
    X, y = sample(name)
    model = estimator(name, method=method, n_estimators=2).fit(X, y, WEIGHTS)
    (before, after), leaves = staged_raw(model, X), model.apply(X)[:, 1]
    delta = huber_delta(y - before, WEIGHTS)
    assert len(np.unique(leaves)) > 3
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        best = best_move(name, y[rows], before[rows], 1.0, WEIGHTS[rows], delta)
        assert_allclose((after - before)[rows], 0.5 * best, atol=1e-6)


def test_newton_leaves_carry_the_penalty_and_the_multiclass_factor():
    X, y = sample("softmax")
    model = estimator("softmax", n_estimators=1, init="zero", l2_regularization=2.0).fit(X, y)
    for k, leaves in enumerate(model.apply(X)[:, 0].T):
        g = np.bincount(leaves, 1 / 3 - (y == k))[leaves]
        h = np.bincount(leaves)[leaves] * 2 / 9
        assert_allclose(model.decision_function(X)[:, k], 0.5 * (2 / 3) * -g / (h + 2), atol=1e-12)


def test_a_rare_large_count_does_not_overflow():
    y = np.r_[np.zeros(4999), 1e6]
    X = (y > 0)[:, None].astype(float)
    model = estimator("poisson", n_estimators=20, learning_rate=1, min_samples_leaf=1).fit(X, y)
    assert model.predict(X)[-1] == pytest.approx(1e6, 1e-3)


@pytest.mark.parametrize("name", ["poisson", "log_loss", "softmax"])
def test_stages_are_the_shorter_fits(name):
    X, y = sample(name)
    model, shorter = estimator(name).fit(X, y), estimator(name, n_estimators=3).fit(X, y)
    of_classes = ["predict_proba", "predict_log_proba", "decision_function"]
    for method in ["predict"] + of_classes * (name != "poisson"):
        stages = list(getattr(model, f"staged_{method}")(X))
        assert len(stages) == model.n_estimators_ == 5
        assert_array_equal(stages[2], getattr(shorter, method)(X))
        assert_array_equal(stages[4], getattr(model, method)(X))
