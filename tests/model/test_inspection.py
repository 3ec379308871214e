"""`dump`, `apply` and `feature_importances_` describe the model that predicts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor
from tables import memorise

from cgboost import CGBoostClassifier, CGBoostRegressor


def test_following_the_dump_by_name_reaches_the_leaves_of_apply():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a<b": random.choice([1, 2, 3, np.nan], 90), "价格": random.choice([*"pqrs", None], 90)}
    )
    model = memorise(frame, random.normal(size=90), n_estimators=2, max_depth=3)
    nodes = pd.DataFrame(model.dump()).set_index(["tree", "node"])
    assert nodes.left_levels.notna().any()
    for row, leaves in zip(frame.to_dict("records"), model.apply(frame), strict=True):
        for tree, leaf in enumerate(leaves):
            node = nodes.loc[tree, 0]
            while node.left >= 0:
                x = row[node.feature_name]
                if pd.isna(x):
                    is_left = node.missing_left
                else:
                    is_left = x in node.left_levels if isinstance(x, str) else x <= node.threshold
                node = nodes.loc[tree, node.left if is_left else node.right]
            assert node.name == (tree, leaf)


def test_apply_has_an_axis_for_classes():
    X = np.arange(90.0)[:, None]
    model = CGBoostClassifier(n_estimators=2).fit(X, np.arange(90) // 30)
    assert model.apply(X).shape == (90, 2, 3)
    assert model.apply(X[:0]).shape == (0, 2, 3)


def test_importances_equal_scikit_learns():
    X = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    y = (X[:, 0] * X[:, 1] + X[:, 2]).astype(float)
    settings = {"n_estimators": 5, "learning_rate": 0.5, "max_depth": 3, "min_samples_leaf": 20}
    expected = GradientBoostingRegressor(**settings, random_state=0).fit(X, y).feature_importances_
    assert_allclose(memorise(X, y, **settings).feature_importances_, expected, atol=1e-6)


def test_importances_without_a_split_or_a_fit():
    assert_array_equal(memorise(np.ones((5, 2)), np.arange(5)).feature_importances_, [0, 0])
    with pytest.raises(AttributeError, match="not fitted"):
        _ = CGBoostRegressor().feature_importances_
