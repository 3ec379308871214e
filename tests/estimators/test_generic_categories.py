"""A user's learner must not take the codes of categories for quantities."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression

from cgboost import GenericBoostingClassifier, GenericBoostingRegressor

FRAME = pd.DataFrame({"shop": ["a", "b", "c", None] * 10, "size": np.arange(40.0) % 7})
Y = np.tile([0.0, 10.0, 1.0, 5.0], 10) + FRAME["size"].to_numpy()


@pytest.mark.parametrize("role", ["base_learner", "init"])
def test_a_linear_model_learns_each_level_and_the_missing_one(role):
    model = GenericBoostingRegressor(n_estimators=1, learning_rate=1, **{role: LinearRegression()})
    model.fit(FRAME, Y)
    for fitted in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(fitted.predict(FRAME), Y, atol=1e-9)
        assert_allclose(fitted.predict_one({"shop": "b", "size": 2}), 12)
    with pytest.warns(UserWarning, match="not seen"):
        assert_allclose(model.predict_one({"shop": "z", "size": 2}), 7)


def test_a_linear_classifier_finds_a_middle_level_under_validation():
    model = GenericBoostingClassifier(
        base_learner=LinearRegression(), init=LogisticRegression(), validation=2, callbacks=_third
    )
    labels = FRAME["shop"] == "b"
    assert model.fit(FRAME, labels).score(FRAME, labels) == 1


def _third(progress):
    return progress.round == 3


def test_too_many_indicators_are_refused():
    frame = pd.DataFrame({"user": pd.Categorical(np.arange(17_000))})
    with pytest.raises(ValueError, match=r"base_learner gets a column for each level.*'user'"):
        GenericBoostingRegressor(base_learner=LinearRegression()).fit(frame, np.arange(17_000))
