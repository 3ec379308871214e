"""Straight lines in a raw score, through every way of using a model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 3)), columns=[*"abc"]).assign(t=np.arange(400) * 1.25)
Y = X["a"] + 2 * X["b"] + np.sin(3 * X["c"]) + X["t"] / 100
NEW = X[:40].assign(t=np.r_[np.nan, -np.inf, np.inf, 1e9, np.linspace(-900, 900, 36)])
BLEND = [
    {"trend": "t", "derived": [], "n_estimators": 3},
    {"opening": 0, "trees": False, "weight": 2.0},
    {"opening": 0, "dropped": ["a"], "n_estimators": 2},
]
SETTINGS = {"n_estimators": 6, "derived_features": ["linear"], "blend": BLEND}
PER_TARGET = [each | {"target": target} for target in range(2) for each in BLEND]
CASES = {
    "numbers": (CGBoostRegressor(**SETTINGS), Y),
    "counts": (CGBoostRegressor(**SETTINGS, loss="poisson"), np.exp(Y / 4)),
    "targets": (CGBoostRegressor(**SETTINGS | {"blend": PER_TARGET}), np.c_[Y, X["c"] - X["t"]]),
    "two classes": (CGBoostClassifier(**SETTINGS), Y > 2),
    "three classes": (CGBoostClassifier(**SETTINGS), np.digitize(Y, [1, 3])),
}


@pytest.fixture(scope="module", params=CASES)
def model(request):
    estimator, y = CASES[request.param]
    return estimator.fit(X, y)


def raw(model, X):
    return model._model.raw(X, None, 1)


def output(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def test_a_raw_score_is_a_start_and_the_dumped_lines_and_leaves(model):
    dump = pd.DataFrame(model.dump())
    features = model._model.features
    values = pd.DataFrame(features.table(model._model.columns(NEW)).values)
    expected = np.tile(model._model.forest.start, (len(NEW), 1))
    lines, nodes = dump[dump["tree"] < 0], dump.set_index(["tree", "node"])["value"]
    for line in lines.itertuples():
        moves = values[line.feature].clip(line.low, line.high) - line.centre
        expected[:, line.output] += line.slope * moves.fillna(0)
    for tree, leaves in enumerate(model.apply(NEW).reshape(len(NEW), -1).T):
        expected[:, tree % expected.shape[1]] += nodes[tree].to_numpy()[leaves]
    assert len(lines) == 3 * expected.shape[1]
    assert_allclose(raw(model, NEW), expected, atol=1e-9)


def test_one_row_stages_files_and_replays_agree(model, tmp_path):
    expected = raw(model, NEW)
    rows = [model._model.raw_one(row, None)[0] for row in NEW.to_dict("records")]
    assert_array_equal(rows, expected)
    assert_array_equal([*model._model.staged_raw(NEW, None)][-1], expected)
    model.save(tmp_path / "model.json")
    y = next(y for estimator, y in CASES.values() if estimator is model)
    replayed = type(model)(**model.get_params() | model.settings_).fit(X, y)
    for twin in cgboost.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)), replayed:
        assert_array_equal(raw(twin, NEW), expected)


@pytest.mark.parametrize("background", [None, X[:7]])
def test_explanations_add_up(model, background):
    for interactions in False, True:
        found = model.explain(NEW, background=background, interactions=interactions)
        total = found.values.sum(axis=(1, 2)[: 1 + interactions]) + found.base_values
        assert_allclose(total, raw(model, NEW).reshape(total.shape), atol=1e-9)


def test_exports_agree(model):
    runtime, treelite = pytest.importorskip("onnxruntime"), pytest.importorskip("treelite")
    expected, session = (
        output(model, NEW),
        runtime.InferenceSession(model.to_onnx().SerializeToString()),
    )
    assert_allclose(
        session.run(None, {it: NEW[it].to_numpy() for it in NEW})[0], expected, atol=1e-9
    )
    found = treelite.gtil.predict(model.to_treelite(), model.treelite_input(NEW)).squeeze()
    assert_allclose(found, expected[:, 1] if found.ndim < expected.ndim else expected, atol=1e-9)
    assert np.isnan(treelite.gtil.predict(model.to_treelite(), NEW.to_numpy())).all()


def test_a_warm_start_keeps_the_lines():
    model = CGBoostRegressor(**SETTINGS).fit(X, Y)
    before = model.predict(NEW)
    model.set_params(warm_start=True, n_estimators=8).fit(X, Y)
    assert_array_equal([*model.staged_predict(NEW)][5], before)


def test_shards_find_the_same_line():
    pytest.importorskip("distributed")
    from shards import fit_on_shards

    model = CGBoostRegressor(n_estimators=3, derived_features=["trend"], time_column="t")
    expected = model.fit(X, Y).predict(NEW)
    assert_array_equal(fit_on_shards(model, X, Y, cuts=[0.3], n_workers=2).predict(NEW), expected)


@pytest.mark.parametrize("limit", [{}, {"max_depth": 1}, {"max_leaf_nodes": 4}, {"min_gain": 1e30}])
def test_a_noiseless_sum_is_almost_exact_whatever_limits_the_trees(limit):
    numbers = np.random.default_rng(0).normal(size=(2000, 6))
    y = numbers @ np.arange(1, 7)
    model = CGBoostRegressor(**limit).fit(numbers[:1000], y[:1000])
    assert np.abs(model.predict(numbers[1000:]) - y[1000:]).max() < 1e-3
    assert (model.dump()["left"] >= 0).any() != ("min_gain" in limit)


def test_a_forecast_of_a_line_is_straight():
    days = pd.DataFrame({"day": pd.date_range("2010", periods=6000)})
    y = 0.5 * np.arange(6000)
    assert_allclose(CGBoostRegressor().fit(days[:3000], y[:3000]).predict(days), y, atol=1e-6)
    noisy = y[:3000] + np.random.default_rng(0).normal(0, 0.1, 3000)
    assert_allclose(CGBoostRegressor().fit(days[:3000], noisy).predict(days), y, atol=0.1)


def test_a_member_without_trees_is_its_line_alone():
    blend = [{"trend": "t", "trees": False}]
    model = CGBoostRegressor(derived_features=None, blend=blend).fit(X, Y)
    assert_allclose(model.predict(X), np.polyval(np.polyfit(X["t"], Y, 1), X["t"]))
    assert_array_equal(model.feature_importances_, [0, 0, 0, 1])
    with pytest.raises(ValueError, match="without trees needs an opening or a trend"):
        CGBoostRegressor(blend=[{"trees": False}]).fit(X, Y)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_steady_growth_is_continued_under_a_log_link(loss):
    times = np.arange(400.0)[:, None]
    y = np.exp(1 + 0.02 * times[:, 0])
    model = CGBoostRegressor(loss=loss, time_column=0).fit(times[:300], y[:300])
    assert_allclose(model.predict(times), y, rtol=1e-3)


def test_a_classifiers_line_alone_is_a_logistic_regression():
    from sklearn.linear_model import LogisticRegression

    model = CGBoostClassifier(n_estimators=1, blend=[{"trend": "b", "trees": False}]).fit(X, Y > 6)
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(X[["b"]], Y > 6)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X[["b"]]), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*far from all its other times")
@pytest.mark.parametrize("stray", [np.inf, 1e5, -1e5])
@pytest.mark.parametrize("n_estimators", [50, "auto"])
def test_a_stray_time_spoils_no_forecast(stray, n_estimators):
    times = np.arange(1200.0)[:, None]
    y, typed = times[:, 0] / 10 + np.random.default_rng(0).normal(size=1200), times[:1000].copy()
    typed[500] = stray
    model = CGBoostRegressor(n_estimators=n_estimators, derived_features=["trend"], time_column=0)
    assert_allclose(model.fit(typed, y[:1000]).predict(times[1000:]), times[1000:, 0] / 10, atol=2)
