"""Tables of many series, and what dates need in order to be forecast."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgboost
from cgboost import CGBoostRegressor
from cgboost.features.derived import loops
from cgboost.training.fitting import fold
from cgboost.training.validation import panels

DAYS = pd.date_range("2023", periods=230)
SERIES = {
    "n_estimators": 1,
    "derived_features": ["series"],
    "blend": [{"opening": 0, "trees": False}],
}


def shops(wander=0.0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": np.tile(DAYS, 8), "shop": np.repeat([*"abcdefgh"], len(DAYS))})
    levels = np.geomspace(5, 5000, 8)[:, None] * np.exp(
        rng.normal(0, wander, (8, 230)).cumsum(axis=1)
    )
    mean = levels.ravel() * (1 + 0.3 * (X["day"].dt.day_of_week >= 5))
    return X, mean * rng.normal(1, 0.05, len(X)), X["day"] < DAYS[216]


def test_a_small_series_gets_its_own_level_and_width():
    X, y, past = shops()
    model, small = CGBoostRegressor().fit(X[past], y[past]), ~past & (X["shop"] == "a")
    assert model.predict(X[small]).mean() == pytest.approx(y[small].mean(), rel=0.1)
    assert np.diff(model.predict_interval(X[small])).mean() < 3
    assert model.predict_interval(X, coverage=0.99).min() >= 0


def test_wandering_series_beat_last_weeks_values():
    X, y, past = shops(wander=0.02)
    predicted = CGBoostRegressor().fit(X[past], y[past]).predict(X[~past])
    repeated = np.tile(y[past].to_numpy().reshape(8, -1)[:, -7:], 2).ravel()
    assert np.abs(predicted / y[~past] - 1).mean() < np.abs(repeated / y[~past] - 1).mean()


def test_a_row_inside_the_period_gets_the_level_of_its_own_day():
    X, y, _ = shops(wander=0.03)
    assert np.abs(CGBoostRegressor(**SERIES).fit(X, y).predict(X) / y - 1).mean() < 0.08


def test_no_training_row_sees_its_own_target_or_a_later_one(monkeypatch):
    tables, make = [], fold.learner_kind
    monkeypatch.setattr(fold, "learner_kind", lambda *it: tables.append(it[2].table) or make(*it))
    series = cgboost.training.families.base.families()["series"].__module__
    monkeypatch.setattr(f"{series}._CHANGES", [[{"slope": 1.0}]])
    monkeypatch.setattr(f"{series}.min", lambda found, key=None: [*found][-1], raising=False)
    X, y, _ = shops(wander=0.02)
    for factor in 1, 3:
        CGBoostRegressor(**SERIES).fit(X, np.where(X["day"] >= DAYS[100], factor * y, y))
    before, after = (table.values[:, -1] for table in tables)
    assert_array_equal(before[X["day"] <= DAYS[100]], after[X["day"] <= DAYS[100]])
    assert (before != after)[X["day"] > DAYS[150]].all()


def test_gaps_new_series_and_far_times_are_ordinary():
    X, y, _ = shops()
    kept = np.random.default_rng(0).random(len(X)) < 0.6
    model = CGBoostRegressor(**SERIES).fit(X[kept], y[kept])
    assert np.median(np.abs(model.predict(X[~kept]) / y[~kept] - 1)) < 0.08
    odd = pd.DataFrame({"day": pd.to_datetime(["1900-01-01", "2200-01-01", None]), "shop": "a"})
    assert_allclose(model.predict(odd[:2]), 5.5, rtol=0.5)
    assert_allclose(model.predict(odd[2:]), model.predict(X[:1].assign(shop=None)))


def test_the_columns_that_name_a_series_are_found():
    time, shop, item = np.indices((30, 4, 5)).reshape(3, -1)
    noise = np.random.default_rng(0).integers(3, size=len(time))
    values = np.column_stack([noise, item, time, shop]).astype(float)
    assert sorted(panels.find(values, 2, range(4)).columns) == [1, 3]
    assert panels.find(values, 2, [0, 3]) is None


def test_a_search_finds_the_last_day_of_a_month():
    days = pd.date_range("2021", "2024-12-31")
    y = 20.0 * days.is_month_end + np.random.default_rng(0).normal(size=len(days))
    X = pd.DataFrame({"day": days})
    model = CGBoostRegressor().fit(X[:1095], y[:1095])
    assert_allclose(model.predict(X[1095:]), 20.0 * days[1095:].is_month_end, atol=2)


def test_a_list_of_times_has_its_zone_too():
    times = pd.date_range("2023", periods=200, freq="7h", tz="Asia/Tokyo")
    tables = {"at": list(times.to_pydatetime())}, pd.DataFrame({"at": times})
    models = [CGBoostRegressor(n_estimators=5).fit(X, times.hour) for X in tables]
    assert_array_equal(*(model.treelite_input(tables[1]) for model in models))


def test_smoothing_is_an_exponential_mean_that_starts_as_a_plain_one():
    found = loops.smoothed(np.array([[np.nan, 1, 2, np.nan, 4, 3, 12.0]]), 0.5, 2)
    assert_array_equal(found, [[np.nan, 1, 2, 1, 3, 2, 7.5]])


@pytest.mark.parametrize("stray", ["2032-06-01", "1970-01-01"])
def test_a_mistyped_date_is_as_if_its_row_were_absent(stray):
    X, y = pd.DataFrame({"day": DAYS}), np.arange(230) / 5 + np.sin(np.arange(230))
    expected = CGBoostRegressor().fit(X.drop(50), np.delete(y, 50))
    typed = X.copy()
    typed.loc[50, "day"] = pd.Timestamp(stray)
    with pytest.warns(UserWarning, match="'day' is far from all its other times in 1 of"):
        model = CGBoostRegressor().fit(typed, y)
    replayed = CGBoostRegressor(**model.settings_)
    assert_array_equal(model.predict_interval(X), expected.predict_interval(X))
    with pytest.warns(UserWarning, match="far from all"):
        assert_array_equal(replayed.fit(typed, y).predict(X), model.predict(X))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "UTC+05:30"])
def test_calendar_parts_are_in_the_zone_of_the_fit(zone, tmp_path):
    times = pd.date_range("2023", periods=3000, freq="317min", tz=zone)
    X = pd.DataFrame({"at": times})
    wanted = ["calendar", {"kind": "month_end", "columns": ["at"]}]
    CGBoostRegressor(n_estimators=20, derived_features=wanted).fit(
        X, times.hour + times.is_month_end
    ).save(tmp_path / "m.cgb")
    model = cgboost.load(tmp_path / "m.cgb")
    made = model.treelite_input(pd.DataFrame({"at": times.tz_convert("Asia/Tokyo")}))
    parts = dict(zip(model.derived_features_, made.T[1:], strict=False))
    assert_allclose(parts["hour(at)"], times.hour + times.minute / 60)
    assert_array_equal(parts["month_end(at)"], times.is_month_end)
    session = pytest.importorskip("onnxruntime").InferenceSession(
        model.to_onnx().SerializeToString()
    )
    assert_allclose(session.run(None, {"at": made[:, 0].copy()})[0], model.predict(X))


def test_thousands_of_series_may_be_named_by_numbers():
    year, name = np.indices((10, 1500)).reshape(2, -1)
    y = np.random.default_rng(0).uniform(10, 99, 1500)[name]
    model = CGBoostRegressor(**SERIES, time_column=0).fit(np.c_[year, name], y)
    assert_allclose(model.predict(np.c_[year + 10, name]), y)


def test_no_target_beside_a_gap_is_stored():
    year, name = np.indices((40, 5)).reshape(2, -1)
    kept, y = (year == 0) | (year > 12), np.random.default_rng(0).uniform(10, 99, 200)
    model = CGBoostRegressor(**SERIES, time_column=0).fit(np.c_[year, name][kept], y[kept])
    [series] = model._model.features.derived
    assert not np.isclose(series.states[..., None], y, rtol=1e-7).any()


def test_an_offset_may_have_any_name():
    zone = dt.timezone(dt.timedelta(hours=2), "CEST")
    X = pd.DataFrame({"at": pd.date_range("2023", periods=500, freq="h", tz=zone)})
    y = X["at"].dt.hour == 9
    assert CGBoostRegressor(n_estimators=50).fit(X, y).score(X, y) > 0.99


def test_series_that_are_all_too_short_get_no_forecast():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(400), 2)
    year = np.repeat(rng.integers(8, size=400), 2) + np.tile([0, 1], 400)
    X = np.column_stack([year, person, rng.normal(size=800)])
    y = X[:, 2] + rng.normal(0, 0.1, 800)
    assert CGBoostRegressor(time_column=0).fit(X, y).score(X, y) > 0.9
    assert np.ptp(CGBoostRegressor(**SERIES, time_column=0).fit(X, y).predict(X)) == 0
