"""Targets and weights on which a textbook step or penalty goes wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cgboost import CGBoostClassifier, CGBoostRegressor, losses


def test_an_automatic_fit_ignores_the_unit_of_the_weights():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500), "noise": rng.integers(500, size=1500)})
    X["noise"], y = X["noise"].astype("category"), X["x"] + rng.normal(size=1500)
    plain, heavy = (CGBoostRegressor().fit(X, y, w) for w in (None, np.full(1500, 1000)))
    assert_array_equal(heavy.predict_interval(X), plain.predict_interval(X))
    uneven = rng.integers(1, 5, 1500)
    model = CGBoostRegressor().fit(X, y, 1000 * uneven)
    assert_array_equal(CGBoostRegressor().fit(X, y, uneven).predict(X), model.predict(X))
    again = CGBoostRegressor(**model.settings_).fit(X, y, 1000 * uneven)
    assert_array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize("n_estimators", ["auto", 100, 300])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
@pytest.mark.parametrize("shares", [(1, 1, 1, 1), (1, 1, 1, 12)])
def test_groups_of_very_unequal_rates(n_estimators, loss, shares):
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat(range(4), np.multiply(shares, 300)))
    y = rng.poisson(np.array([1, 10, 1e3, 1e6])[group]) + 0.5 * (loss == "gamma")
    model = CGBoostRegressor(loss=loss, n_estimators=n_estimators).fit(group[:, None], y)
    means = [y[group == k].mean() for k in range(4)]
    assert_allclose(model.predict(np.arange(4)[:, None]), means, rtol=0.05)


def test_ordinary_counts_keep_their_mean_as_the_penalty():
    y = np.random.default_rng(0).negative_binomial(2, 0.1, 500)
    model = CGBoostRegressor(loss="poisson", n_estimators=1).fit(y[:, None], y)
    assert model.settings_["l2_regularization"] == pytest.approx(y.mean())


@pytest.mark.parametrize("parameters", [{"method": "friedman"}, {"l2_regularization": 0}])
@pytest.mark.parametrize("n_classes", [2, 6])
def test_rare_classes_do_not_make_an_unpenalised_fit_diverge(parameters, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 6))
    y = (X[:, 0] > 0) * (n_classes > 2) * 1
    for k in range(2 if n_classes > 2 else 1, n_classes):
        y[rng.choice(np.argsort(X[:, k])[:12], 4, replace=False)] = k
    model = CGBoostClassifier(n_estimators=40, **parameters).fit(X, y)
    curve = model.history_["train_loss"]
    assert curve[-1] < curve[0] / 5
    assert np.abs(model.decision_function(X)).max() < 100


class Cox(losses.Loss):
    """Every time is an event, and the rows come latest first."""

    def value(self, y, raw):
        return np.logaddexp.accumulate(raw) - raw

    def gradient(self, y, raw):
        risk = np.exp(raw - raw.max())
        return risk * np.cumsum(1 / np.cumsum(risk)[::-1])[::-1] - 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_loss_that_ignores_shifts_starts_from_zero(seed, is_weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 2))
    time = rng.exponential(np.exp(-X[:, 0]))
    X, weights = X[np.argsort(-time)], rng.uniform(1, 2, 300) if is_weighted else None
    model = CGBoostRegressor(loss=Cox(), n_estimators=10, max_depth=2)
    risk = model.fit(X, np.sort(time)[::-1], weights).predict(X)
    assert np.abs(risk).max() < 20
    assert np.corrcoef(risk, X[:, 0])[0, 1] > 0.7


@pytest.mark.parametrize("shape", [0.3, 2])
def test_skewed_noise_is_not_taken_for_groups_of_unequal_sizes(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 4)), (rng.random(2000) < 0.3) * rng.gamma(shape, 1000, 2000)
    y[0] = 1e-9
    model = CGBoostRegressor(loss="poisson", n_estimators=1).fit(X, y)
    assert model.settings_["l2_regularization"] == pytest.approx(y.mean())
