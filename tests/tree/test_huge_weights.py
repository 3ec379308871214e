"""Without penalties or floors, the weights' unit changes nothing but the rounding."""

import numpy as np
import pytest
from loss_cases import LOSSES, METHODS, estimator, random_weights, raw_scores, sample
from numpy.testing import assert_allclose
from problems import assert_same_model

from cgboost import CGBoostRanker, CGBoostRegressor
from cgboost.tree.settings import forced

SCALES = [1e8, 1e15, 1e17, 1e19, 1e40, 1e99]


@pytest.mark.parametrize("is_monotone", [False, True])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", LOSSES)
def test_huge_weights_give_what_small_ones_do(name, method, is_monotone):
    X, y = sample(name)
    model = estimator(name, method=method, l2_regularization=0, n_estimators=3)
    if is_monotone and name != "softmax":
        model.set_params(monotonic_cst=[1, 1, 0, 0])
    expected = raw_scores(model.fit(X, y, random_weights()), X)
    for scale in SCALES:
        found = raw_scores(model.fit(X, y, random_weights() * scale), X)
        assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("loss", ["lambdarank", "pairwise"])
def test_a_ranker_under_huge_weights(loss):
    X, y = sample("softmax")
    model = CGBoostRanker(loss=loss, n_estimators=3, l2_regularization=0)
    queries = np.arange(len(y)) // 20
    expected = model.fit(X, y, random_weights(), qid=queries).predict(X)
    for scale in SCALES:
        found = model.fit(X, y, random_weights() * scale, qid=queries).predict(X)
        assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("scale", SCALES)
def test_threads_change_nothing_under_huge_weights(scale):
    X, y = sample("squared_error", 13_000)
    weights = random_weights(13_000) * scale
    alone, shared = (
        CGBoostRegressor(n_estimators=5, monotonic_cst=[0, 1, 0, 0], n_jobs=n) for n in (1, 3)
    )
    with forced(task_rows=512):
        assert_same_model(alone.fit(X, y, weights), shared.fit(X, y, weights), X)


def test_the_largest_weights_on_the_largest_targets():
    X, y = sample("squared_error")
    model = estimator("squared_error", l2_regularization=0).fit(X, y, random_weights())
    expected, losses = model.predict(X), model.history_["train_loss"]
    model.fit(X, y * 1e99, random_weights() * 1e99)
    assert_allclose(model.predict(X) / 1e99, expected, rtol=0, atol=1e-9)
    assert_allclose(model.history_["train_loss"] / 1e198, losses, rtol=1e-9)
