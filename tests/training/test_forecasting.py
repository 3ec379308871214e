"""Tables in time order: forward validation, trends and intervals for later rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shards import fit_on_shards
from sklearn.model_selection import TimeSeriesSplit

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor

QUICK = {"derived_features": ["calendar", "trend"], "learning_rate": 0.2, "max_features": 1.0}


def series(slope=0.0, wander=0.0, n_days=1000, seed=0):
    rng = np.random.default_rng(seed)
    days = pd.date_range("2021-01-01", periods=n_days)
    X = pd.DataFrame({"day": days, "price": rng.normal(size=n_days)})
    level = slope * np.arange(n_days) + wander * rng.normal(size=n_days).cumsum()
    return X, (
        level + 5 * (days.day_of_week == 5) - X["price"] + rng.normal(size=n_days)
    ).to_numpy()


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_an_integer_count_gets_the_calendar_parts_that_can_repeat():
    X, y = series()
    model = CGBoostRegressor(n_estimators=50).fit(X[:300], y[:300])
    assert model.derived_features_ == ["weekday(day)", "day(day)"]
    assert rmse(model, X[300:], y[300:]) < 1.4
    assert CGBoostRegressor(n_estimators=1, derived_features=None).fit(X, y).derived_features_ == []


def test_calendar_parts_are_pandas():
    times = pd.Series(pd.date_range("1890", "2110", freq="331h"))
    X = pd.DataFrame({"t": times.mask(times.index == 3)})
    model = CGBoostRegressor(n_estimators=1).fit(X, np.zeros(len(X)))
    parts = X["t"].dt
    leap_year_day = parts.day_of_year + (~parts.is_leap_year & (parts.month > 2))
    expected = np.c_[parts.hour, parts.day_of_week, parts.day, parts.month, leap_year_day]
    assert_array_equal(model.explain(X, derived=True).data[:, 1:].astype(float), expected)


@pytest.mark.parametrize("order", ["ascending", "descending", "by place"])
def test_rows_in_time_order_are_validated_forward(order):
    X, y = series(n_days=400)
    X["place"] = np.arange(400) % 4
    rows = {"ascending": X.index, "descending": X.index[::-1]}.get(
        order, X["place"].argsort(kind="stable")
    )
    model = CGBoostRegressor(**QUICK, max_depth=2).fit(X.iloc[rows], y[rows])
    assert model.validation_metrics_["method"] == "3 forward folds by 'day'"
    shuffling = CGBoostRegressor(**QUICK, max_depth=2, time_column=None).fit(X.iloc[rows], y[rows])
    assert shuffling.validation_metrics_["method"] == "5 shuffled folds"


def test_shuffled_rows_go_forward_only_when_asked():
    X, y = series(n_days=400)
    rows = np.random.default_rng(0).permutation(400)
    X, y, settings = X.iloc[rows].assign(week=rows // 7), y[rows] > 1, QUICK | {"max_depth": 2}
    assert "shuffled" in CGBoostClassifier(**settings).fit(X, y).validation_metrics_["method"]
    model = CGBoostClassifier(**settings, time_column="week", validation=0.25).fit(X, y)
    assert model.validation_metrics_["method"] == "1 forward fold by 'week'"
    assert model.validation_metrics_["rows"] == (X["week"] >= 300 // 7).sum()


def test_a_time_series_splitter_follows_the_time_column():
    X, y = series(wander=0.3, n_days=400)
    settings = QUICK | {"validation": TimeSeriesSplit(3), "subsample": 1.0, "max_depth": 2}
    rows = np.argsort(np.arange(400) % 5, kind="stable")
    by_date, by_place = (CGBoostRegressor(**settings).fit(X.iloc[r], y[r]) for r in (X.index, rows))
    assert by_place.trials_ == by_date.trials_


def test_a_trend_continues_where_validation_supports_it(tmp_path):
    X, y = series(slope=0.05)
    model = CGBoostRegressor(**QUICK).fit(X[:750], y[:750])
    assert rmse(model, X[750:], y[750:]) < 1.5
    model.save(tmp_path / "model.json")
    again = CGBoostRegressor(**model.settings_).fit(X[:750], y[:750])
    for each in again, cgboost.load(tmp_path / "model.json"):
        assert_array_equal(each.predict(X), model.predict(X))
    explanation = model.explain(X[750:])
    assert_allclose(
        explanation.values.sum(axis=1) + explanation.base_values, model.predict(X[750:])
    )
    X, y = series()
    assert rmse(CGBoostRegressor(**QUICK).fit(X[:750], y[:750]), X[750:], y[750:]) < 1.2


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_later_rows_get_their_intervals_from_forward_errors(is_shuffled, tmp_path):
    X, y = series(wander=0.4)
    rows = np.random.default_rng(0).permutation(750) if is_shuffled else np.arange(750)
    model = CGBoostRegressor(**QUICK).fit(X.iloc[rows], y[rows])
    widths = np.diff(model.predict_interval(X))[:, 0]
    assert widths[750:].mean() > 1.5 * widths[:750].mean()
    model.save(tmp_path / "model.json")
    assert_array_equal(
        cgboost.load(tmp_path / "model.json").predict_interval(X), model.predict_interval(X)
    )


def test_a_cluster_validates_forward_and_equals_a_local_fit():
    X, y = series(slope=0.05, n_days=400)
    model = fit_on_shards(CGBoostRegressor(**QUICK), X, y, cuts=[0.3, 0.7], n_workers=2)
    assert "forward" in model.validation_metrics_["method"]
    assert_array_equal(CGBoostRegressor(**model.settings_).fit(X, y).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("column", "message"),
    [("town", "unordered categories"), ("one", "no earlier rows"), ("x", "not a position")],
)
def test_a_bad_time_column_is_named(column, message):
    X, y = series(n_days=50)
    with pytest.raises(ValueError, match=f"time_column has .*{column}.*{message}"):
        CGBoostRegressor(time_column=column).fit(X.assign(town="Oslo", one=1), y)


@pytest.mark.parametrize(("wander", "least", "most"), [(0.0, 1.0, 1.15), (0.4, 1.5, 10)])
def test_intervals_widen_with_the_distance_as_far_as_the_errors_drift(wander, least, most):
    X, y = series(wander=wander)
    model = CGBoostRegressor(**QUICK).fit(X[:750], y[:750])
    [time] = X.select_dtypes("datetime")
    later = X[750:].assign(**{time: X[time][750:] + pd.Timedelta(days=364)})
    near, far = (np.diff(model.predict_interval(each[:50])).mean() for each in (X[750:], later))
    assert least * 0.95 < far / near < most


def test_a_trend_counts_towards_the_times_importance():
    noise = np.random.default_rng(0).normal(size=1000)
    X = pd.DataFrame({"day": pd.date_range("2020", periods=1000), "noise": noise})
    assert CGBoostRegressor().fit(X, np.arange(1000) + noise).feature_importances_[0] > 0.99


def test_groups_that_all_last_to_the_end_cannot_be_validated_forward():
    X = pd.DataFrame({"day": np.repeat(np.arange(50), 4), "shop": np.tile(np.arange(4), 50)})
    with pytest.raises(ValueError, match=r"groups stay whole.*leave out groups"):
        CGBoostRegressor(time_column="day", group_column="shop").fit(X, np.arange(200.0))


@pytest.mark.parametrize("features", [None, ["trend"]])
def test_a_replayed_trend_cannot_undo_a_constraint(features):
    X = pd.DataFrame({"t": np.arange(200.0), "x": np.arange(200) % 7})
    settings = {"n_estimators": 5, "blend": [{"trend": "t"}], "derived_features": features}
    model = CGBoostRegressor(**settings, time_column="t", monotonic_cst={"t": -1})
    assert (np.diff(model.fit(X, X["t"]).predict(X.assign(x=0))) <= 0).all()
    assert (np.diff(model.fit(X, -X["t"]).predict(X.assign(t=X["t"] + 200, x=0))) < -0.9).all()
