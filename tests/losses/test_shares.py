"""The log loss on a regressor, for targets from 0 to 1."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit
from sklearn.linear_model import Ridge

from cgboost import CGBoostClassifier, CGBoostRegressor, GenericBoostingRegressor, losses

RANDOM = np.random.default_rng(0)
X, TRIALS = RANDOM.normal(size=(3000, 3)), RANDOM.integers(1, 30, 3000)
CHANCE = expit(X[:, 0] - X[:, 1] ** 2)
WINS = RANDOM.binomial(TRIALS, CHANCE)


def test_the_loop_matches_the_formula():
    y, raw, loss = RANDOM.random(99), RANDOM.normal(0, 9, 99), losses.LogLoss()
    assert_allclose(loss.value(y, raw), -y * log_expit(raw) - (1 - y) * log_expit(-raw))
    assert_allclose(loss.gradient(y, raw), expit(raw) - y)
    assert_allclose(loss.hessian(y, raw), expit(raw) * expit(-raw))


def test_a_weight_is_a_number_of_trials():
    settings = {"n_estimators": 10, "max_depth": 3, "min_samples_leaf": 1}
    shares = CGBoostRegressor(loss="log_loss", **settings).fit(X, WINS / TRIALS, TRIALS)
    outcomes = np.concatenate([np.arange(n) < k for n, k in zip(TRIALS, WINS, strict=True)])
    one_by_one = CGBoostClassifier(**settings).fit(X.repeat(TRIALS, axis=0), outcomes)
    assert_allclose(shares.predict(X), one_by_one.predict_proba(X)[:, 1], rtol=1e-6)
    assert_array_equal(shares.predict_one(X[0]), shares.predict(X)[0])


def test_a_default_fit_finds_the_chances_and_keeps_its_intervals_in_range():
    y = WINS / TRIALS
    model = CGBoostRegressor(loss="log_loss").fit(X[:1500], y[:1500])
    assert np.abs(model.predict(X) - CHANCE)[1500:].mean() < 0.035
    low, high = model.predict_interval(X[1500:], 0.9).T
    assert 0 <= low.min() < high.max() <= 1
    assert 0.87 < np.mean((low <= y[1500:]) & (y[1500:] <= high)) < 0.96


def test_a_regressor_as_the_start_is_read_as_a_share():
    model = GenericBoostingRegressor(
        loss="log_loss", init=Ridge(), n_estimators=1, learning_rate=1e-9
    )
    expected = Ridge().fit(X, CHANCE).predict(X).clip(1e-3, 1 - 1e-3)
    assert_allclose(model.fit(X, CHANCE).predict(X), expected, atol=1e-6)


@pytest.mark.parametrize("loss", ["log_loss", losses.LogLoss()])
@pytest.mark.parametrize("y", [WINS, -CHANCE])
def test_targets_beyond_0_and_1_are_refused(loss, y):
    with pytest.raises(ValueError, match="shares from 0 to 1"):
        CGBoostRegressor(loss=loss).fit(X, y)
