"""An offset is never forgotten, and one in a column of X travels with its rows."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import partial_dependence
from sklearn.model_selection import KFold, cross_val_predict

import cgboost
from cgboost import CGBoostClassifier, CGBoostRanker, CGBoostRegressor, GenericBoostingRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": RNG.normal(size=600),
        "years": RNG.uniform(0.1, 1, 600),
        "town": RNG.choice(["a", "b", "c"], 600),
    }
)
REST, LOG_YEARS = X.drop(columns="years"), np.log(X["years"].to_numpy())
CLAIMS = RNG.poisson(X["years"] * np.exp(1 + X["age"] / 2 + (X["town"] == "b")))


def poisson(**parameters):
    return CGBoostRegressor(**{"loss": "poisson", "n_estimators": 20} | parameters)


def run_onnx(model, inputs):
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    return session.run(None, {name: np.asarray(values) for name, values in inputs.items()})[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.predict(REST),
        lambda model: model.predict_one(REST.iloc[0]),
        lambda model: model.staged_predict(REST),
        lambda model: model.score(REST, CLAIMS),
        lambda model: model.explain(REST),
        lambda model: model.calibrate(REST, CLAIMS),
        lambda model: model.set_params(warm_start=True, n_estimators=30).fit(REST, CLAIMS),
    ],
)
def test_a_forgotten_offset_is_an_error_also_after_loading(call, tmp_path):
    model = poisson().fit(REST, CLAIMS, offset=LOG_YEARS)
    model.save(tmp_path / "model.json")
    for each in model, cgboost.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        with pytest.raises(ValueError, match=r"fitted with an offset.*offset=0"):
            call(each)


def test_the_short_path_for_one_array_row_needs_the_offset_too():
    numbers = X[["age"]].to_numpy()
    with pytest.raises(ValueError, match="fitted with an offset"):
        poisson().fit(numbers, CLAIMS, offset=LOG_YEARS).predict(numbers[:1])


def test_an_offset_of_zero_gives_the_rate():
    model = poisson().fit(REST, CLAIMS, offset=LOG_YEARS)
    rates = model.predict(REST, offset=0)
    assert_allclose(rates * X["years"], model.predict(REST, offset=LOG_YEARS))
    assert model.predict_one(REST.iloc[3], offset=0) == rates[3]
    assert model.apply(REST).shape == (600, 20)


@pytest.mark.parametrize(
    ("estimator", "y", "keywords"),
    [
        (poisson(n_estimators="auto"), CLAIMS, {}),
        (poisson(monotonic_cst=[1, 0, 0], interaction_cst="no_interactions"), CLAIMS, {}),
        (CGBoostClassifier(n_estimators=9, max_features=0.5), CLAIMS > 1, {}),
        (CGBoostRanker(n_estimators=9), CLAIMS, {"qid": np.arange(600) // 10}),
        (GenericBoostingRegressor(n_estimators=9), CLAIMS, {}),
    ],
)
def test_an_offset_column_equals_the_argument(estimator, y, keywords, tmp_path):
    table = X.assign(years=LOG_YEARS)
    model = pickle.loads(pickle.dumps(estimator)).set_params(offset_column="years")
    model.fit(table, y, **keywords).save(tmp_path / "model.json")
    if estimator.get_params().get("monotonic_cst"):
        estimator.set_params(monotonic_cst=[1, 0])
    estimator.fit(REST, y, offset=LOG_YEARS, **keywords)
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    expected = getattr(estimator, method)(REST, offset=LOG_YEARS)
    assert_array_equal(getattr(cgboost.load(tmp_path / "model.json"), method)(table), expected)
    assert_array_equal(getattr(model, f"{method}_one")(table.iloc[5]), expected[5])
    assert_allclose(run_onnx(model, table), expected, rtol=1e-12)
    offsets = LOG_YEARS
    assert_allclose(run_onnx(estimator, dict(REST) | {"offset": offsets}), expected, rtol=1e-12)


def test_an_exposure_column_travels_with_the_rows():
    model = poisson(exposure_column="years", n_estimators="auto").fit(X, CLAIMS)
    predicted, doubled = model.predict(X), X.assign(years=2 * X["years"])
    assert_allclose(model.predict(doubled), 2 * predicted)
    assert_allclose(run_onnx(model, X), predicted, rtol=1e-12)
    assert np.all(model.predict_interval(doubled)[:, 1] >= model.predict_interval(X)[:, 1])
    explanation = model.explain(X)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, np.log(predicted))
    assert not explanation.values[:, 1].any()
    assert (model.feature_importances_ > 0).tolist() == [True, False, True]
    nodes = model.dump()
    names = {-1: None, 0: "age", 2: "town"} | dict(enumerate(model.derived_features_, 3))
    assert [names[feature] for feature in nodes["feature"]] == nodes["feature_name"].tolist()
    curve = partial_dependence(model, X, ["years"], grid_resolution=4)
    assert np.ptp(curve["average"][0] / curve["grid_values"][0]) < 1e-9


def test_cross_validation_keeps_the_total():
    predicted = cross_val_predict(poisson(exposure_column="years"), X, CLAIMS, cv=KFold(3))
    assert predicted.sum() == pytest.approx(CLAIMS.sum(), rel=0.05)
    with pytest.raises(ValueError, match="exposure_column"):
        cross_val_predict(poisson(), REST, CLAIMS, params={"offset": LOG_YEARS})


@pytest.mark.parametrize("form", [np.asarray, np.float32, scipy.sparse.csr_array])
def test_an_exposure_by_position(form):
    numbers = X[["years", "age"]].to_numpy().astype(np.float32).astype(float)
    model = poisson(exposure_column=0).fit(form(numbers), CLAIMS)
    twin = poisson().fit(numbers[:, 1:], CLAIMS, offset=np.log(numbers[:, 0]))
    expected = twin.predict(numbers[:, 1:], offset=np.log(numbers[:, 0]))
    assert_allclose(model.predict(form(numbers)), expected)
    assert_allclose(model.predict(numbers[:1]), expected[:1])
    assert_allclose(run_onnx(model, {"X": numbers}), expected)


def test_treelite_leaves_an_offset_out_only_when_asked():
    model = poisson(exposure_column="years").fit(X, CLAIMS)
    with pytest.raises(ValueError, match=r"to_treelite\(offset=0\)"):
        model.to_treelite()
    rates = treelite.gtil.predict(model.to_treelite(offset=0), model.treelite_input(X))
    assert_allclose(rates[:, 0, 0] * X["years"], model.predict(X))


@pytest.mark.parametrize(
    ("parameters", "table", "keywords", "message"),
    [
        ({}, X.assign(years=0.0), {}, "exposure in column 'years' is 0 at row 0"),
        ({}, X.assign(years=X["years"].shift()), {}, "column 'years' contains NaN at row 0"),
        ({}, X, {"offset": LOG_YEARS}, "counted twice"),
        ({}, X[["years"]], {}, "no column to learn from"),
        ({"exposure_column": "town"}, X, {}, "column 'town' holds categories"),
        ({"exposure_column": "yrs"}, X, {}, "exposure_column has 'yrs'"),
        ({"offset_column": 1}, X, {}, "the same column"),
        ({"loss": "squared_error"}, X, {}, "log link"),
    ],
)
def test_a_bad_exposure_is_refused(parameters, table, keywords, message):
    with pytest.raises(ValueError, match=message):
        poisson(**{"exposure_column": "years"} | parameters).fit(table, CLAIMS, **keywords)


def test_one_offset_column_for_many_classes_is_refused():
    with pytest.raises(ValueError, match="a column for each class"):
        CGBoostClassifier(offset_column="years").fit(X, np.minimum(CLAIMS, 2))
