"""Small models for the tests of input, which learn a table by heart."""

import numpy as np

from cgboost import CGBoostRegressor

PLAIN = {
    "n_estimators": 1,
    "learning_rate": 1.0,
    "max_depth": None,
    "min_samples_leaf": 1,
    "l2_regularization": 0.0,
    "subsample": 1.0,
    "max_features": 1.0,
}


def memorise(X, y, sample_weight=None, **settings):
    return CGBoostRegressor(**PLAIN | settings).fit(X, y, sample_weight)


def assert_predicts(model, X, expected):
    np.testing.assert_allclose(model.predict(X), expected, rtol=0, atol=1e-9)
