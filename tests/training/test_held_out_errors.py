"""What a fit learns from held-out rows: shifts, intervals for counts, and metrics."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics

from cgboost import CGBoostClassifier, CGBoostRegressor

QUICK = {"derived_features": None, "blend": None, "learning_rate": 0.1, "max_features": 1.0}


def strong(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, 5 * X[:, 0] + 3 * X[:, 1] * X[:, 2] + rng.normal(size=n_rows)


@pytest.mark.parametrize("levels", [[0.05, 0.95], 0.9])
def test_quantiles_hold_their_level_on_new_rows(levels):
    (X, y), (new, truth) = strong(1000, 0), strong(10_000, 1)
    model = CGBoostRegressor(**QUICK, loss="quantile", quantile=levels, max_depth=4).fit(X, y)
    assert np.mean(truth <= model.predict(new).T, axis=-1) == pytest.approx(levels, abs=0.03)
    again = CGBoostRegressor(loss="quantile", quantile=levels, **model.settings_).fit(X, y)
    assert_array_equal(again.predict(new), model.predict(new))


@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_heavy_tailed_costs_keep_their_total(loss):
    X, y = strong(2000, 0)
    costs = np.exp(y / 6 + 1.5 * np.random.default_rng(1).normal(size=2000))
    model = CGBoostRegressor(**QUICK, loss=loss, max_depth=3).fit(X, costs)
    assert model.predict(X).sum() == pytest.approx(costs.sum())


def test_intervals_for_rare_claims_are_whole_and_cover_at_every_exposure():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(12_000, 2)), np.exp(rng.uniform(-4, 3, 12_000))]
    claims = rng.poisson(X[:, 2] * np.exp(X[:, 0] / 3 - 2))
    model = CGBoostRegressor(**QUICK, loss="poisson", exposure_column=2, max_depth=2)
    ends = model.fit(X[:4000], claims[:4000]).predict_interval(X[4000:])
    assert_array_equal(ends, np.rint(ends))
    covered = (ends[:, 0] <= claims[4000:]) & (claims[4000:] <= ends[:, 1])
    assert covered[np.argsort(X[4000:, 2])].reshape(4, -1).mean(axis=1).min() >= 0.9


def test_each_of_two_unlike_targets_is_as_good_as_alone():
    (X, y), (new, _) = strong(400, 0), strong(1000, 1)
    both = np.c_[1000 * (X[:, 0] + 3 * np.random.default_rng(2).normal(size=400)), y / 6]
    settings = {"derived_features": ["linear", "arithmetic"], "max_depth": 3, "max_features": 1.0}
    model = CGBoostRegressor(**settings).fit(X, both)
    for target, predicted in zip(both.T, model.predict(new).T, strict=True):
        alone = CGBoostRegressor(**settings).fit(X, target).predict(new)
        assert metrics.r2_score(alone, predicted) > 0.97
    again = CGBoostRegressor(**model.settings_).fit(X, both)
    assert_array_equal(again.predict(new), model.predict(new))


def test_the_metrics_are_scikit_learns_on_x_val():
    (X, y), (X_val, y_val) = strong(300, 0), strong(300, 1)
    weights = np.random.default_rng(0).uniform(1, 3, 300)
    held, by = {"X_val": X_val, "sample_weight_val": weights}, {"sample_weight": weights}
    model = CGBoostRegressor(n_estimators=20).fit(X, y, y_val=y_val, **held)
    found, predicted = model.validation_metrics_, model.predict(X_val)
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(y_val, predicted, **by))
    assert found["r2"] == pytest.approx(metrics.r2_score(y_val, predicted, **by))
    assert (found["rows"], found["method"]) == (300, "X_val")
    assert f"RMSE {found['rmse']:.4g}" in model._repr_html_()
    for edges in [0], [-3, 3]:
        labels = np.digitize(y_val, edges)
        model = CGBoostClassifier(n_estimators=5).fit(
            X, np.digitize(y, edges), y_val=labels, **held
        )
        found, chances = model.validation_metrics_, model.predict_proba(X_val)
        assert found["log_loss"] == pytest.approx(metrics.log_loss(labels, chances, **by))
        assert found["accuracy"] == pytest.approx(model.score(X_val, labels, weights))
        chances = chances if len(edges) > 1 else chances[:, 1]
        area = metrics.roc_auc_score(labels, chances, multi_class="ovr", **by)
        assert found["auc"] == pytest.approx(area, abs=1e-3)
    assert CGBoostRegressor(n_estimators=2).fit(X, y).validation_metrics_ == {}
