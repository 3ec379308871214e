"""Rating tables, looked up by hand, give the model's predictions."""

import copy
import datetime as dt
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cgboost
from cgboost import CGBoostClassifier, CGBoostRanker, CGBoostRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*has levels not seen in fit")

ADDITIVE = {"interaction_cst": "no_interactions"}
GRADES = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
PARTS = {
    "hour": lambda t: (t - t.dt.normalize()).dt.total_seconds() / 3600,
    "weekday": lambda t: t.dt.day_of_week,
    "day": lambda t: t.dt.day,
    "month_end": lambda t: t.dt.is_month_end.where(t.notna()).astype(float),
    "month": lambda t: t.dt.month,
    "day_of_year": lambda t: t.dt.day_of_year + (~t.dt.is_leap_year & (t.dt.month > 2)),
}


def policies(n_rows, seed, n_towns=25, n_days=900):
    rng = np.random.default_rng(seed)
    hours, town = rng.integers(24 * n_days, size=n_rows), rng.integers(n_towns, size=n_rows)
    X = pd.DataFrame(
        {
            "age": rng.choice([*range(18, 38), np.nan], n_rows),
            "power": rng.choice([*rng.normal(size=50), np.inf, -np.inf], n_rows),
            "town": np.where(rng.random(n_rows) < 0.05, None, [f"t{each}" for each in town]),
            "grade": pd.Categorical.from_codes(rng.integers(-1, 4, n_rows), dtype=GRADES),
            "start": pd.Timestamp("2021") + pd.to_timedelta(hours, "h"),
            "wait": pd.to_timedelta(rng.integers(1000, size=n_rows), "ms"),
            "same": 1.0,
        }
    )
    y = X.age.fillna(50) % 7 / 4 + X.power.clip(-3, 3) / 2 + town % 3 + X.grade.cat.codes / 2
    y += (
        (X.start.dt.day_of_week > 4) * (1 + (hours > 9000)) + X.start.dt.month % 2 + hours % 24 / 12
    )
    X.loc[::31, "start"] = pd.NaT
    return X, (y + X.wait.dt.total_seconds() + rng.normal(size=n_rows) / 3).to_numpy()


X, Y = policies(600, 0)
NEW = pd.concat([X, policies(400, 1, n_towns=30, n_days=2000)[0]], ignore_index=True)
NEW.loc[600:700, "age"] += 0.25
NEW.loc[::17, ["wait", "same"]] = None


def row_of(table, value):
    """By the manual's rules alone."""
    kinds = list(table["kind"])
    if pd.isna(value):
        return kinds.index("missing")
    if "level" in table:
        levels = list(table["level"])
        return levels.index(value) if value in levels else kinds.index("other")
    [row] = [
        row
        for row, (lower, upper) in enumerate(zip(table["lower"], table["upper"], strict=True))
        if kinds[row] == "range"
        and (row == 0 or lower < value)
        and (upper is None or value <= upper)
    ]
    return row


def looked_up(effects, rows, field="effect"):
    """Shaped (tables, rows)."""
    found = []
    for name, table in effects.items():
        part, _, column = name.removesuffix(")").partition("(")
        values = rows[name] if name in rows else PARTS[part](rows[column])
        found.append([table[field][row_of(table, value)] for value in values])
    return np.array(found)


def check(model, rows, raw=None):
    effects = model.effects()
    raw = model.predict(rows) if raw is None else raw
    fields = [f"effect[{name}]" for name in effects.output_names or ()] or ["effect"]
    sums = np.transpose([looked_up(effects, rows, field).sum(axis=0) for field in fields])
    assert sums + effects.base_value == pytest.approx(raw.reshape(sums.shape), abs=1e-11)
    return effects


@pytest.fixture(scope="module")
def model():
    return CGBoostRegressor(n_estimators=80, learning_rate=0.3, max_depth=3, **ADDITIVE).fit(X, Y)


def test_tables_give_the_predictions(model):
    effects = check(model, NEW)
    assert [name for name in effects if "(" not in name] == list(X)
    assert {"weekday(start)", "month(start)", "hour(start)"} <= effects.keys()
    assert "Saturday" in " ".join(effects["weekday(start)"]["label"])
    assert list(effects["same"]["label"]) == ["(any value)", "(missing)"]
    assert list(effects["grade"]["level"][:4]) == list(GRADES.categories)


def test_effects_average_zero_and_neighbours_differ(model):
    effects = model.effects()
    assert looked_up(effects, X).mean(axis=1) == pytest.approx(0, abs=1e-9)
    assert effects.base_value == pytest.approx(model.predict(X).mean())
    for table in effects.values():
        assert np.diff(table["effect"][table["kind"] == "range"]).all()


def test_equal_neighbours_are_merged():
    rows = np.arange(40.0)[:, None]
    model = CGBoostRegressor(n_estimators=1, min_samples_leaf=1, max_depth=2).fit(rows, rows[:, 0])
    nodes = model._model.forest.trees[0].nodes
    nodes["value"][4] = nodes["value"][5]
    assert len(model.effects()["x0"]["label"]) == 4


def test_a_value_on_a_bound_and_the_next_one(model):
    effects, tick = model.effects(), dt.timedelta(microseconds=1)
    for name in "age", "power", "start", "wait":
        bounds = list(effects[name]["upper"][:-2])
        after = [
            each + tick if name in ("start", "wait") else np.nextafter(each, np.inf)
            for each in bounds
        ]
        assert bounds
        check(model, X.iloc[[1] * 2 * len(bounds)].assign(**{name: bounds + after}))


def test_times_with_a_zone_and_times_of_day():
    times = X.start.fillna(X.start[1])
    rows = pd.DataFrame({"at": times.dt.tz_localize("Etc/GMT+5"), "clock": times.dt.time})
    model = CGBoostRegressor(n_estimators=20, derived_features=None, **ADDITIVE).fit(rows, Y)
    effects = check(model, rows)
    assert effects["at"]["upper"][0].tzinfo == dt.UTC
    assert isinstance(effects["clock"]["upper"][0], dt.time)


def test_a_default_fit():
    model = CGBoostRegressor(learning_rate=0.3, **ADDITIVE).fit(X, Y)
    check(model, NEW)
    assert "mean_target(age)" not in model.derived_features_


def test_a_trend():
    days = pd.DataFrame({"day": pd.date_range("2020", periods=300)})
    model = CGBoostRegressor(
        n_estimators=9, derived_features=["trend"], time_column="day", **ADDITIVE
    )
    effects = model.fit(days[:150], np.arange(150) + Y[:150]).effects()
    trend, steps = effects["trend(day)"], effects["day"]
    assert list(trend["kind"]) == ["range", "line", "range", "missing"]
    low, high = trend["upper"][:2]
    line = np.interp((days.day - low) / (high - low), [0, 1], trend["effect"][:2])
    rest = [steps["effect"][row_of(steps, day)] for day in days.day]
    assert effects.base_value + line + rest == pytest.approx(model.predict(days))
    assert "straight line" in str(effects)


@pytest.mark.parametrize("column", ["town", "grade", "age", "power", "wait"])
def test_a_statistic_is_folded_into_its_column(column):
    given = [{"kind": "statistics", "columns": [column]}]
    model = CGBoostRegressor(n_estimators=20, derived_features=given, **ADDITIVE)
    assert f"mean_target({column})" in model.fit(X[[column]], Y).dump()["feature_name"]
    assert list(check(model, NEW[[column]])) == [column]


def test_more_levels_than_the_trees_tell_apart():
    ids = np.arange(136_000) % 34_000
    rows, given = pd.DataFrame({"id": ids}), [{"kind": "statistics", "columns": ["id"]}]
    model = CGBoostRegressor(
        n_estimators=2, categorical_features=["id"], derived_features=given, **ADDITIVE
    )
    with pytest.warns(UserWarning, match="rarest"):
        model.fit(rows, ids % 5)
    effects = check(model, pd.DataFrame({"id": [0, 4, 33_996, 33_999, 50_000, None]}))
    assert len(effects["id"]["level"]) == 34_002


def test_a_level_that_stands_for_a_gap():
    rows = pd.DataFrame({"region": ["NA", "EU", "AS"] * 30})
    model = CGBoostRegressor(n_estimators=5).fit(rows, np.arange(90) % 3)
    check(model, pd.DataFrame({"region": ["NA", None, "EU", "SA"]}))


def test_factors_with_an_offset_and_an_exposure():
    rows = NEW.assign(years=np.linspace(0.1, 2, len(NEW)), known=np.sin(np.arange(len(NEW))))
    model = CGBoostRegressor(
        loss="poisson", n_estimators=20, exposure_column="years", offset_column="known", **ADDITIVE
    )
    effects = model.fit(rows[:600], np.exp(Y / 3)).effects()
    product = effects.base_factor * looked_up(effects, rows, "factor").prod(axis=0)
    product *= (rows.years * np.exp(rows.known)).to_numpy()
    assert product == pytest.approx(model.predict(rows), 1e-12)
    assert (effects.offset_column, effects.exposure_column) == ("known", "years")
    assert "times exp(known), times years." in str(effects)
    assert list(effects.to_frame()["kind"][:3]) == ["base", "offset", "exposure"]


def test_an_offset_argument_is_left_to_add():
    model = CGBoostRegressor(n_estimators=5, **ADDITIVE).fit(X, Y, offset=Y / 2)
    assert "plus the offset" in str(check(model, X, model.predict(X, offset=0)))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes(n_classes):
    labels = np.array(list("abc"))[pd.qcut(Y, n_classes, labels=False)]
    model = CGBoostClassifier(n_estimators=15, **ADDITIVE).fit(X, labels)
    effects = check(model, NEW, model.decision_function(NEW))
    assert effects.output_names == (None if n_classes == 2 else list("abc"))


def test_targets_quantiles_and_rankers():
    settings = {"n_estimators": 8, **ADDITIVE}
    check(CGBoostRegressor(**settings).fit(X, np.c_[Y, -(Y**2)]), X)
    check(CGBoostRegressor(loss="quantile", quantile=[0.1, 0.9], **settings).fit(X, Y), X)
    check(CGBoostRanker(**settings).fit(X, Y > 5, qid=np.arange(600) // 10), X)


def test_stumps_on_a_sparse_matrix():
    rows = sparse.random(300, 6, 0.3, "csr", random_state=0)
    model = CGBoostRegressor(n_estimators=30, max_depth=1).fit(rows, rows @ np.arange(6))
    check(model, pd.DataFrame(rows.toarray()).add_prefix("x"), model.predict(rows))


def test_a_model_without_splits():
    effects = check(CGBoostRegressor(n_estimators=2).fit(X, np.full(600, 3.0)), NEW)
    assert effects.base_value == 3


def test_words_are_read_only_on_request():
    words = np.random.default_rng(0).choice(list("abcdefghijklmnop"), (600, 5))
    rows, y = pd.DataFrame({"note": list(map(" ".join, words))}), (words == "a").sum(axis=1)
    model = CGBoostRegressor(n_estimators=5, **ADDITIVE)
    check(model.fit(rows, y), rows)
    with pytest.raises(ValueError, match=r"'words\(note\)'.*text_features at 'auto'"):
        model.set_params(text_features=["note"]).fit(rows, y).effects()


def test_a_column_with_the_name_of_a_calendar_part():
    rows = X.assign(**{"weekday(start)": 0})
    effects = CGBoostRegressor(n_estimators=30, **ADDITIVE).fit(rows, Y).effects()
    assert {"weekday(start)", "weekday(start) (derived)"} <= effects.keys()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_depth": 3}, "splits on both"),
        ({"max_depth": 1, "derived_features": ["linear"]}, "combines columns"),
    ],
)
def test_a_model_that_is_not_additive(settings, cause):
    with pytest.raises(ValueError, match=f"{cause}.*interaction_cst='no_interactions'"):
        CGBoostRegressor(n_estimators=30, **settings).fit(X, Y).effects()


@pytest.mark.parametrize("name", ["model.json", "model.cgb"])
def test_a_loaded_model_has_the_same_tables(model, tmp_path, name):
    model.save(tmp_path / name)
    loaded = cgboost.load(tmp_path / name).effects().to_frame()
    pd.testing.assert_frame_equal(loaded, model.effects().to_frame(), check_exact=True)


def test_frames_text_and_copies(model):
    effects = model.effects()
    text = effects.to_frame().to_csv(index=False)
    read = pd.read_csv(io.StringIO(text), converters={"effect": float})  # pandas 2 rounds
    assert list(read) == ["column", "label", "kind", "lower", "upper", "level", "effect", "weight"]
    assert read.effect[0] == effects.base_value
    for name, table in effects.items():
        assert list(read.effect[read.column == name]) == list(pd.DataFrame(table).effect)
        assert all(label in str(effects) for label in table["label"])
    assert list(map(float, read.upper[read.column == "power"][:-1])) == list(
        effects["power"]["upper"][:-1]
    )
    assert str(pickle.loads(pickle.dumps(effects))) == str(copy.deepcopy(effects)) == str(effects)
    assert not hasattr(effects, "base_factor")
