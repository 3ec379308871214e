"""Offsets, class weights, many targets and many quantile levels."""

import numpy as np
import pytest
from loss_cases import (
    LEVEL,
    METHODS,
    RESIDUAL,
    estimator,
    formula,
    random_weights,
    raw_scores,
    sample,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import r2_score
from sklearn.utils.class_weight import compute_sample_weight


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", RESIDUAL)
def test_an_offset_is_taken_off_the_target(name, method):
    X, y = sample(name)
    offset, weights = 3 * X[:, 3], random_weights()
    model = estimator(name, method=method).fit(X, y + offset, weights, offset=offset)
    expected = estimator(name, method=method).fit(X, y, weights).predict(X)
    assert_allclose(model.predict(X, offset=0), expected, atol=1e-9)
    assert_allclose(model.predict(X, offset=offset), expected + offset, atol=1e-9)
    assert model.score(X, y, offset=offset) == pytest.approx(r2_score(y, expected + offset))


def test_log_exposure_equals_weighted_rates():
    X, y = sample("poisson")
    exposure, model = random_weights(), estimator("poisson", l2_regularization=0)
    rates = model.fit(X, y / exposure, exposure).predict(X)
    model.fit(X, y, offset=np.log(exposure))
    assert_allclose(model.predict(X, offset=np.log(exposure)), rates * exposure)


@pytest.mark.parametrize("name", ["log_loss", "softmax"])
def test_a_prior_model_as_offset_continues_it(name):
    X, y = sample(name)
    prior = estimator(name).fit(X, y).decision_function(X)
    rest = estimator(name, init="zero").fit(X, y, offset=prior)
    whole = estimator(name, n_estimators=10).fit(X, y)
    assert_array_equal(rest.predict_proba(X, offset=prior), whole.predict_proba(X))


def test_bad_offsets_are_named():
    X, y = sample("poisson")
    for keywords in (
        {"offset": y[1:]},
        {"offset": np.full(len(y), -np.inf)},
        {"offset": X},
        {"offset": y, "X_val": X, "y_val": y},
    ):
        with pytest.raises(ValueError, match="offset"):
            estimator("poisson").fit(X, y, **keywords)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3, "c": 0.7}])
def test_class_weights_are_row_weights(class_weight):
    X, y = sample("softmax")
    labels = np.array(list("abc"))[y.astype(int)]
    model = estimator("softmax", class_weight=class_weight).fit(X, labels)
    expected = estimator("softmax").fit(X, labels, compute_sample_weight(class_weight, labels))
    assert_allclose(raw_scores(model, X), raw_scores(expected, X), atol=1e-9)


def test_balanced_evens_out_the_sample_weights_too():
    X, y = sample("softmax")
    model = estimator("softmax", class_weight="balanced").fit(0 * X, y, random_weights() + 5 * y)
    assert_allclose(model.predict_proba(X), 1 / 3)


@pytest.mark.parametrize("class_weight", [{7: 2}, {0: -1}, {0: np.nan}, "balance"])
def test_bad_class_weights_are_named(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        estimator("log_loss", class_weight=class_weight).fit(*sample("log_loss"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["squared_error", "huber", "poisson"])
def test_many_targets_are_separate_fits(name, method):
    X, y = sample(name)
    Y, model = np.c_[y, 1e6 * y[::-1]], estimator(name, method=method, l2_regularization=1)
    separate = np.transpose([model.fit(X, column).predict(X) for column in Y.T])
    assert_array_equal(model.fit(X, Y).predict(X), separate)
    assert model.step_sizes_.shape == (5, 2)
    assert model.score(X, Y) == pytest.approx(r2_score(Y, separate))


@pytest.mark.parametrize("name", ["poisson", "tweedie"])
def test_a_small_target_beside_a_large_one_is_learned(name):
    X, y = sample(name)
    together = estimator(name).fit(X, np.c_[1e6 * y, y]).predict(X)
    assert_array_equal(together[:, 1], estimator(name).fit(X, y).predict(X))


@pytest.mark.parametrize("method", METHODS)
def test_quantile_levels_never_cross(method):
    X, y = sample("quantile", n=600)
    levels = [0.9, 0.1, 0.5]
    model = estimator("quantile", quantile=levels, method=method, n_estimators=20).fit(X, y)
    assert_allclose((y[:, None] <= model.predict(X)).mean(axis=0), levels, atol=0.06)
    levels = [0.9, 0.1, 0.52, 0.5]  # close enough for separate fits to cross
    for stage in model.set_params(quantile=levels).fit(X, y).staged_predict(3 * X):
        assert np.diff(stage[:, np.argsort(levels)]).min() >= 0


@pytest.mark.parametrize("name", ["absolute_error", "quantile"])
def test_a_target_full_of_ties_is_learned_as_well_as_by_scikit_learn(name):
    X, _ = sample(name, n=600)
    y = 5.0 * (X[:, 0] > 0.3) + 3.0 * (X[:, 1] > 1)
    shared = {"n_estimators": 30, "learning_rate": 0.3, "min_samples_leaf": 10}
    peer = GradientBoostingRegressor(loss=name, alpha=LEVEL, random_state=0, **shared)
    ours, theirs = (
        formula(name, y, model.fit(X, y).predict(X)).mean()
        for model in (estimator(name, **shared), peer)
    )
    assert ours <= theirs
