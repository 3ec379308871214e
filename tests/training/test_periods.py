"""A dated table serves rows inside its period and later rows, whatever order it came in."""

import functools
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import treelite
from games import over_background, solve
from numpy.testing import assert_allclose, assert_array_equal

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor, CGBoostSurvival


def table(n_rows, days, seed):
    """Later rows need its trend, and only inside rows can have its level for each week."""
    rng = np.random.default_rng(seed)
    day, x = np.sort(rng.integers(*days, n_rows)), rng.normal(size=(2, n_rows))
    X = pd.DataFrame(
        {"day": pd.Timestamp("2020") + pd.to_timedelta(day, "D"), "a": x[0], "b": x[1]}
    )
    weekly = np.random.default_rng(9).normal(0, 2, 200)[day // 7]
    return X, 0.15 * day + weekly + 2 * x[0] + rng.normal(0, 0.3, n_rows)


X, Y = table(900, (0, 350), 0)
INSIDE, LATER = table(300, (0, 350), 1), table(300, (420, 520), 2)
NEW = pd.concat([INSIDE[0][::30], LATER[0][::30]], ignore_index=True)
NEW.loc[3, "day"] = None
SHUFFLE = np.random.default_rng(0).permutation(len(Y))


@functools.cache
def fitted(is_shuffled=False, **parameters):
    rows = SHUFFLE if is_shuffled else np.arange(len(Y))
    return CGBoostRegressor(**parameters).fit(X.iloc[rows], Y[rows])


def rmse(model, rows):
    return np.sqrt(np.mean((model.predict(rows[0]) - rows[1]) ** 2))


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_both_uses_are_served_and_reported(is_shuffled):
    model, timeless = fitted(is_shuffled), fitted(time_column=None)
    level = fitted(time_column=None, derived_features=None)
    assert rmse(model, INSIDE) < 1.15 * rmse(timeless, INSIDE)
    assert rmse(model, LATER) < 0.3 * rmse(level, LATER)
    figures = model.validation_metrics_
    assert figures["use"] == ("inside" if is_shuffled else "later")
    inside, later = (figures.get(f"{use}_rmse", figures["rmse"]) for use in ("inside", "later"))
    assert inside == pytest.approx(rmse(model, INSIDE), rel=0.35)
    assert later > 2 * inside
    assert {trial["use"] for trial in model.trials_} == {"inside", "later"}


def test_every_way_to_predict_agrees(tmp_path):
    model = fitted()
    predicted = model.predict(NEW)
    assert_array_equal([model.predict_one(row) for row in NEW.to_dict("records")], predicted)
    assert_array_equal([*model.staged_predict(NEW)][-1], predicted)
    assert_array_equal(model.predict(NEW[10:]), predicted[10:])
    model.save(tmp_path / "model.json")
    for again in cgboost.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(again.predict(NEW), predicted)
        assert again.validation_metrics_ == model.validation_metrics_
    seconds = (NEW["day"] - pd.Timestamp(0)).dt.total_seconds()
    feed = {name: it.to_numpy() for name, it in NEW.assign(day=seconds).items()}
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert_allclose(session.run(None, feed)[0].ravel(), predicted, rtol=1e-9)
    by_treelite = treelite.gtil.predict(model.to_treelite(), model.treelite_input(NEW))
    assert_allclose(by_treelite.ravel(), predicted, rtol=1e-9)


@pytest.mark.parametrize("parameters", [{}, {"loss": "quantile", "quantile": 0.9}], ids=str)
def test_settings_replay_on_shuffled_rows(parameters):
    model = fitted(True, **parameters)
    assert any("after" in member for member in model.settings_["blend"])
    again = CGBoostRegressor(**model.settings_, **parameters).fit(X.iloc[SHUFFLE], Y[SHUFFLE])
    assert_array_equal(again.predict(NEW), model.predict(NEW))


def test_a_quantile_inside_the_period_does_not_pay_for_the_future():
    model = fitted(loss="quantile", quantile=0.9)
    assert np.mean(INSIDE[1] < model.predict(INSIDE[0])) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("along", [0, 1])
def test_lines_with_a_period_get_their_shapley_values(along):
    rows = np.column_stack([np.arange(len(Y)) // 2, X[["a", "b"]]])
    blend = [{"until": 0, "trend": 1}, {"after": 0, "trend": along, "learning_rate": 0.1}]
    model = CGBoostRegressor(n_estimators=20, blend=blend).fit(rows, Y)
    new, background = np.array([[5, 1, 2], [2000, -1, 0.5]]), np.vstack([rows[::200], [1500, 0, 1]])
    for interactions in False, True:
        found = model.explain(new, background=background, interactions=interactions).values
        for row, values in zip(new, found, strict=True):
            expected = solve(over_background(model.predict, row, background), 3)
            assert_allclose(values, expected[1 + interactions], atol=1e-9)
    unaided = model.explain(new)
    assert_allclose(unaided.base_values + unaided.values.sum(axis=1), model.predict(new))
    assert unaided.base_values[0] == pytest.approx(Y.mean(), abs=0.2 * Y.std())


@pytest.mark.parametrize(
    "blend", [[{"after": "day"}], [{"after": "day"}, {}], [{"after": "day"}, {"until": "a"}]]
)
def test_a_blend_must_serve_both_periods(blend):
    with pytest.raises(ValueError, match="'until' or 'after'"):
        CGBoostRegressor(n_estimators=4, blend=blend).fit(X, Y)


def test_many_targets_and_classes_keep_their_periods_apart():
    model = CGBoostRegressor(effort=0.3).fit(X, np.column_stack([Y, X["b"]]))
    assert np.abs(model.predict(LATER[0])[:, 0] - LATER[1]).mean() < 6
    assert np.abs(model.predict(LATER[0])[:, 1] - LATER[0]["b"]).mean() < 0.1
    classes = np.digitize(Y - 0.15 * (X["day"] - X["day"][0]).dt.days, [-1, 1])
    model = CGBoostClassifier(effort=0.3).fit(X, classes)
    assert_array_equal(model.predict_proba(NEW[9:10]), model.predict_proba(NEW)[9:10])


@pytest.mark.parametrize("limit", [{"max_depth": 2}, {"monotonic_cst": {"day": 1}}], ids=str)
def test_a_limit_on_the_trees_leaves_one_blend(limit):
    blend = CGBoostRegressor(effort=0.3, **limit).fit(X, Y).settings_["blend"] or []
    assert not any("after" in member for member in blend)


def test_a_late_step_is_not_given_to_the_months():
    rng, days = np.random.default_rng(0), pd.date_range("2020", periods=1800, freq="12h")
    rows = pd.DataFrame({"day": days, "x": rng.normal(size=1800)})
    y = 10.0 * (np.arange(1800) >= 1275) + rng.normal(size=1800)
    assert rmse(CGBoostRegressor().fit(rows[:1500], y[:1500]), (rows[1500:], y[1500:])) < 1.5


@pytest.mark.parametrize("share", [0.02, 0.05, 0.09])
def test_a_change_after_the_start_of_the_last_fold_is_kept(share):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"day": pd.date_range("2020", periods=2030), "x": rng.normal(size=2030)})
    y = 2 * rows["x"] + 3 * (rows.index >= 2000 * (1 - share)) + rng.normal(size=2030)
    model = CGBoostRegressor().fit(rows[:2000], y[:2000])
    assert abs(np.mean(model.predict(rows[2000:]) - y[2000:])) < 1


def test_a_given_depth_counts_the_root_on_the_time():
    model = fitted(max_depth=4)
    assert any("after" in member for member in model.settings_["blend"])
    assert model.settings_["max_depth"] == 4
    assert max(map(depth_of, model._model.forest.trees)) == 4


def depth_of(tree, node=0):
    left = tree.nodes["left"][node]
    return 0 if left < 0 else 1 + max(depth_of(tree, left), depth_of(tree, left + 1))


def test_a_signup_date_without_effect_is_not_used():
    rng = np.random.default_rng(3)
    day, x = np.sort(rng.uniform(0, 730, 1500)), rng.normal(size=1500)
    time, seen_for = 200 * np.exp(-0.5 * x) * rng.weibull(2, 1500), 730 - day
    rows = pd.DataFrame({"signup": pd.Timestamp("2022") + pd.to_timedelta(day, "D"), "x": x})
    model = CGBoostSurvival().fit(rows, np.minimum(time, seen_for), event=time <= seen_for)
    assert model.feature_importances_[0] == 0
