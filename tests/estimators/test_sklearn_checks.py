"""scikit-learn's own checks of an estimator, and the tags that steer them."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

from cgboost import (
    CGBoostClassifier,
    CGBoostRegressor,
    GenericBoostingClassifier,
    GenericBoostingRegressor,
    losses,
)

QUICK = {"n_estimators": 8, "learning_rate": 0.5}
PLAIN = QUICK | {"subsample": 1.0, "max_features": 1.0, "min_samples_leaf": 1}
WEIGHTS_AS_REPEATS = {f"check_sample_weight_equivalence_on_{it}_data" for it in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        CGBoostRegressor(**PLAIN),
        CGBoostClassifier(**PLAIN),
        CGBoostClassifier(loss="exponential", **PLAIN),
        GenericBoostingRegressor(**QUICK),
        GenericBoostingClassifier(**QUICK),
    ],
    ids=["regressor", "classifier", "exponential", "generic regressor", "generic classifier"],
)
def test_every_check_passes_under_plain_settings(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert {r["check_name"] for r in results if r["status"] == "passed"} >= WEIGHTS_AS_REPEATS


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", [CGBoostRegressor, CGBoostClassifier])
def test_default_settings_fail_only_to_treat_weights_as_repeats(estimator):
    """Folds, samples and the floor on a leaf's rows all count a weighted row once."""
    results = check_estimator(estimator(), on_fail=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failures.keys() == WEIGHTS_AS_REPEATS, failures
    assert all("is not equivalent" in str(error) for error in failures.values())


@pytest.mark.parametrize(
    ("parts", "allow_nan", "sparse"),
    [
        ({}, True, True),
        ({"base_learner": Ridge()}, False, True),
        ({"base_learner": HistGradientBoostingRegressor()}, True, False),
        ({"init": Ridge()}, False, True),
    ],
)
def test_generic_tags_follow_the_parts(parts, allow_nan, sparse):
    tags = get_tags(GenericBoostingRegressor(**parts)).input_tags
    assert (tags.allow_nan, tags.sparse) == (allow_nan, sparse)


def test_target_tags_follow_the_loss():
    def target_tags(**parameters):
        return get_tags(CGBoostRegressor(**parameters)).target_tags

    assert target_tags().multi_output
    assert not target_tags().positive_only
    assert not target_tags(loss="quantile", quantile=np.array([0.1, 0.9])).multi_output
    assert target_tags(loss="poisson").positive_only
    assert target_tags(loss=losses.Gamma()).positive_only
    assert not get_tags(CGBoostClassifier(loss=losses.Exponential())).classifier_tags.multi_class
