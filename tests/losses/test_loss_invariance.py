"""What must not change a model, under every loss and method."""

import numpy as np
import pytest
from loss_cases import (
    LOG_LINK,
    LOSSES,
    METHODS,
    RESIDUAL,
    estimator,
    random_weights,
    raw_scores,
    sample,
)
from numpy.testing import assert_allclose, assert_array_equal

from cgboost.training import run

pytestmark = pytest.mark.parametrize("method", METHODS)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", LOSSES)
def test_row_order_and_threads(name, method, weighted, monkeypatch):
    X, y = sample(name, n=4500)
    weights = random_weights(len(y)) if weighted else np.ones(len(y))

    def fitted(rows):
        model = estimator(name, method=method, n_estimators=3)
        return model.fit(X[rows], y[rows], weights[rows], offset=X[rows, 3] if weighted else None)

    first = fitted(slice(None))
    monkeypatch.setattr(run, "thread_count", lambda *_: 3)  # even for so small a table
    second = fitted(np.random.default_rng(0).permutation(len(y)))
    assert_array_equal(raw_scores(first, X), raw_scores(second, X))
    assert_array_equal(first.history_["train_loss"], second.history_["train_loss"])


@pytest.mark.parametrize("name", RESIDUAL + LOG_LINK)
def test_the_unit_of_y(name, method):
    X, y = sample(name)
    weights = random_weights()
    expected = estimator(name, method=method).fit(X, y, weights).predict(X)
    for scale in (1e-9, 1e20):
        predicted = estimator(name, method=method).fit(X, y * scale, weights).predict(X)
        assert_allclose(predicted / scale, expected, atol=1e-8)


@pytest.mark.parametrize("name", LOSSES)
def test_whole_weights_are_repeated_rows(name, method):
    X, y = sample(name)
    repeats = np.random.default_rng(0).integers(0, 4, len(y))
    model = estimator(name, method=method, min_samples_leaf=1, l2_regularization=1.0)
    weighted = raw_scores(model.fit(X, y, repeats), X)
    repeated = raw_scores(model.fit(X.repeat(repeats, axis=0), y.repeat(repeats)), X)
    assert_allclose(weighted, repeated, atol=1e-12)


@pytest.mark.parametrize("name", RESIDUAL + LOG_LINK)
def test_a_constant_target_is_predicted(name, method):
    X, _ = sample(name)
    assert_allclose(estimator(name, method=method).fit(X, np.full(len(X), 3.7)).predict(X), 3.7)
