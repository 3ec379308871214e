"""scikit-learn's tools and metadata routing, on a raw frame with strings and nulls."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingRegressor, StackingClassifier, StackingRegressor
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metadata_routing import UNCHANGED

import cgboost

N = 300
QUICK = {"n_estimators": 10, "learning_rate": 0.4}
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "city": rng.choice(["Lima", "Oslo", "Pune"], N),
        "age": rng.normal(size=N),
        "noise": rng.choice(np.array(["a", "b", None]), N),
    }
)
y = (X["age"] + 4 * (X["city"] == "Oslo")).to_numpy() + rng.normal(scale=0.1, size=N)
labels = np.where(y > 1, "high", "low")
weights, offset, groups = rng.uniform(1, 9, N), rng.normal(size=N), rng.integers(15, size=N)


def regressor():
    return cgboost.CGBoostRegressor(**QUICK)


def classifier():
    return cgboost.CGBoostClassifier(**QUICK)


def doubling():
    return FunctionTransformer(lambda frame: frame.assign(age=2 * frame["age"]))


def scores_by_hand(model, target, folds, **metadata):
    def rows(kept):
        return {"X": X.iloc[kept], "y": target[kept]} | {k: v[kept] for k, v in metadata.items()}

    return [clone(model).fit(**rows(train)).score(**rows(test)) for train, test in folds]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_clone_is_unfitted_and_fits_the_same():
    model = regressor().set_params(monotonic_cst={"age": 1}).fit(X, y)
    twin = clone(model)
    with pytest.raises(NotFittedError):
        twin.predict(X)
    assert np.array_equal(twin.fit(X, y).predict(X), model.predict(X))


def test_subclass_can_add_a_parameter():
    @dataclass(kw_only=True, repr=False, eq=False)
    class Named(cgboost.CGBoostRegressor):
        name: str = ""

    class Preset(cgboost.CGBoostRegressor):
        def __init__(self, depth=2, **rest):
            super().__init__(**{"max_depth": depth} | rest)

    assert clone(Named(name="a", **QUICK)).fit(X, y).name == "a"
    assert clone(Preset(depth=3)).max_depth == 3


def test_pipeline():
    pipeline = make_pipeline(doubling(), classifier()).fit(X, labels)
    assert np.array_equal(pipeline.predict_proba(X), classifier().fit(X, labels).predict_proba(X))
    assert list(pipeline[-1].feature_names_in_) == list(X)


def test_grid_search_in_two_processes():
    search = GridSearchCV(regressor(), {"n_estimators": [1, 10]}, cv=KFold(3), n_jobs=2).fit(X, y)
    assert search.best_params_ == {"n_estimators": 10}
    assert search.best_score_ == np.mean(scores_by_hand(regressor(), y, KFold(3).split(X)))


def test_cross_val_score():
    assert cross_val_score(classifier(), X, labels, cv=3, scoring="roc_auc").min() > 0.9


def test_calibration():
    model = CalibratedClassifierCV(classifier(), cv=3).fit(X, labels)
    assert model.predict_proba(X)[labels == "high", 0].mean() > 0.8


def test_stacking():
    generic = cgboost.GenericBoostingRegressor(**QUICK)
    stack = StackingRegressor([("trees", regressor()), ("generic", generic)], regressor(), cv=2)
    assert stack.fit(X, y).score(X, y) > 0.9
    stack = StackingClassifier([("trees", classifier())], classifier(), cv=2)
    assert stack.fit(X, labels).score(X, labels) > 0.9


def test_permutation_importance():
    result = permutation_importance(regressor().fit(X, y), X, y, n_repeats=2, random_state=0)
    city, age, noise = result.importances_mean
    assert city > age > 10 * abs(noise)


def test_partial_dependence():
    model = regressor().fit(X, y)
    result = partial_dependence(model, X, ["city"], categorical_features=["city"])
    lima, oslo, pune = result["average"][0]
    assert (oslo - lima, pune - lima) == pytest.approx((4, 0), abs=0.3)
    curve = partial_dependence(model, X, ["age"], grid_resolution=4)
    by_hand = [model.predict(X.assign(age=age)).mean() for age in curve["grid_values"][0]]
    assert curve["average"][0] == pytest.approx(by_hand)
    assert np.all(np.diff(by_hand) > 0)


def test_weights_and_offsets_are_routed(routing):
    metadata = {"sample_weight": weights, "offset": offset}
    requests = dict.fromkeys(metadata, True)
    model = regressor().set_fit_request(**requests).set_score_request(**requests)
    routed = cross_val_score(model, X, y, cv=KFold(3), params=metadata)
    assert list(routed) == scores_by_hand(model, y, KFold(3).split(X), **metadata)


def test_groups_reach_the_splitter_and_the_estimator(routing):
    seen = []

    class Spy(cgboost.CGBoostRegressor):
        def fit(self, X, y, groups=None):
            seen.append(groups)
            return super().fit(X, y, groups=groups)

    cross_val_score(Spy(**QUICK), X, y, cv=GroupKFold(3), params={"groups": groups})
    folds = GroupKFold(3).split(X, y, groups)
    assert [list(each) for each in seen] == [list(groups[train]) for train, _ in folds]


def test_query_ids_are_routed(routing):
    model, relevance = cgboost.CGBoostRanker(**QUICK), np.digitize(y, [0, 1, 4])
    metadata = {"groups": groups, "qid": groups}
    routed = cross_val_score(model, X, relevance, cv=GroupKFold(3), params=metadata)
    folds = GroupKFold(3).split(X, y, groups)
    assert list(routed) == scores_by_hand(model, relevance, folds, qid=groups)


def test_validation_rows_are_routed_through_earlier_steps(routing):
    model = regressor().set_fit_request(X_val=True, y_val=True)
    held_out = {"X_val": X[200:], "y_val": y[200:]}
    pipeline = Pipeline([("double", doubling()), ("model", model)], transform_input=["X_val"])
    routed = pipeline.fit(X[:200], y[:200], **held_out)[-1].history_["validation_loss"]
    direct = regressor().fit(X[:200], y[:200], **held_out).history_["validation_loss"]
    assert np.array_equal(routed, direct)


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
def test_aliased_request_survives_clone_fit_and_pickle(routing, method):
    model = getattr(classifier(), f"set_{method}_request")(offset="prior")
    pipeline = pickle.loads(pickle.dumps(clone(make_pipeline(model)).fit(X, labels)))
    direct = getattr(classifier().fit(X, labels), method)(X, offset=9 * offset)
    assert np.array_equal(getattr(pipeline, method)(X, prior=9 * offset), direct)


def test_requests_are_not_shared_with_clones(routing):
    model = regressor().set_fit_request(sample_weight=True)
    clone(model).set_fit_request(sample_weight=False)
    assert model.get_metadata_routing().fit.requests["sample_weight"] is True


def test_unrequested_or_unknown_metadata_is_refused(routing):
    with pytest.raises(UnsetMetadataPassedError, match=r"CGBoostRegressor\.set_fit_request"):
        make_pipeline(regressor()).fit(X, y, sample_weight=weights)
    with pytest.raises(TypeError, match=r"'weight'.*sample_weight"):
        regressor().set_fit_request(weight=True)


def test_a_request_may_be_left_unchanged(routing):
    model = cgboost.CGBoostRegressor().set_fit_request(sample_weight=True)
    model.set_fit_request(sample_weight=UNCHANGED, offset=False)
    assert model.get_metadata_routing().fit.requests["sample_weight"] is True


def test_requests_need_routing_enabled():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        regressor().set_fit_request(sample_weight=True)


def test_is_categorical_as_in_scikit_learn():
    codes = np.arange(60) % 3
    frame = pd.DataFrame(
        {"a": codes, "b": pd.Categorical(codes), "c": pd.Categorical(codes, ordered=True)}
    )
    for rows, listed in (frame, None), (frame[["a"]], None), (np.c_[codes, codes], [1]):
        ours = cgboost.CGBoostRegressor(n_estimators=1, categorical_features=listed or "auto")
        theirs = HistGradientBoostingRegressor(
            max_iter=1, categorical_features=listed or "from_dtype"
        )
        assert not hasattr(ours, "is_categorical_")
        found, expected = (each.fit(rows, codes).is_categorical_ for each in (ours, theirs))
        assert found is None if expected is None else found.tolist() == expected.tolist()
