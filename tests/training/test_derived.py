"""Derived features and blends: they pay, they do not leak, and the result is still one model."""

import os
import pickle
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from shards import fit_on_shards

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor
from cgboost.data.columns import levels
from cgboost.runtime._pool import Pool
from cgboost.runtime.dispatch import SUPPORTED
from cgboost.training import reading
from cgboost.training.families import scores, statistics

EVERY = ["calendar", "arithmetic", "statistics", "linear", "kernel", "words"]
WORDS = [
    "Good",
    "bad",
    "fine,",
    "Zürich",
    "tea",
    "hot",
    "cold",
    "very",
    "not",
    "so",
    "the",
    "soup!",
]


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(1, 3, (n_rows, 3)), columns=["a", "b", "c"])
    shop, kind = rng.integers(40, size=n_rows), rng.integers(6, size=n_rows)
    X["shop"], X["kind"] = [f"shop{n}" for n in shop], pd.Categorical(kind)
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(20_000, size=n_rows), "h")
    X["note"] = [" ".join(rng.choice(WORDS, rng.integers(7))) for _ in range(n_rows)]
    y = 3 * X["a"] / X["b"] + np.sin(shop * (kind + 1)) + 2 * X["note"].str.contains("Good")
    for column in "c", "shop", "day", "note":
        X[column] = X[column].mask(rng.random(n_rows) < 0.05)
    return X, (y + rng.normal(size=n_rows) / 3).to_numpy()


(X, Y), (NEW, TRUTH) = table(700, 0), table(300, 1)


@pytest.fixture(scope="module", params=["default", "every family", "classes"])
def fitted(request):
    if request.param == "default":
        return CGBoostRegressor(validation=0.3).fit(X, Y), Y, "predict"
    if request.param == "classes":
        labels = np.digitize(Y, [3, 5])
        model = CGBoostClassifier(n_estimators=10, derived_features=EVERY)
        return model.fit(X, labels), labels, "predict_proba"
    return CGBoostRegressor(n_estimators=30, derived_features=EVERY).fit(X, Y), Y, "predict"


def test_every_way_of_predicting_agrees(fitted, tmp_path):
    model, _, method = fitted
    expected = getattr(model, method)(NEW)
    model.save(tmp_path / "model.json")
    for twin in cgboost.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(getattr(twin, method)(NEW), expected)
        assert twin.derived_features_ == model.derived_features_
    rows = NEW[:40].to_dict("records")
    assert_array_equal([getattr(model, f"{method}_one")(row) for row in rows], expected[:40])
    assert_array_equal(getattr(model, method)(rows), expected[:40])
    assert_array_equal(list(getattr(model, f"staged_{method}")(NEW))[-1], expected)


def test_a_long_batch_is_made_in_parts_with_the_same_bits(monkeypatch):
    numbers = np.random.default_rng(0).normal(size=(5000, 3))
    model = CGBoostRegressor(n_estimators=5, derived_features=["kernel"])
    whole = model.fit(numbers, numbers[:, 0], offset=1).predict(numbers, offset=numbers[:, 1])
    monkeypatch.setattr("cgboost.model.fitted._CELLS_AT_A_TIME", 1)
    assert_array_equal(model.predict(numbers, offset=numbers[:, 1]), whole)


def test_the_settings_fit_the_same_model_from_any_library_with_any_threads(fitted):
    model, y, method = fitted
    twin = type(model)(**model.settings_, n_jobs=2, categorical_features=["kind"])
    twin.fit(pl.from_pandas(X.astype({"kind": int})), y)
    assert twin.trials_ == []
    assert_array_equal(getattr(twin, method)(NEW), getattr(model, method)(NEW))


def test_exports_agree(fitted):
    model, _, method = fitted
    with pytest.warns(UserWarning, match="not seen"):
        expected = getattr(model, method)(new := NEW.replace({"shop": {"shop3": "unseen"}}))
    plain = new.assign(
        day=(new["day"] - pd.Timestamp(0)).dt.total_seconds(), kind=new["kind"].astype(float)
    )
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert_allclose(
        session.run(None, {n: plain[n].to_numpy() for n in plain})[0], expected, atol=1e-9
    )
    found = treelite.gtil.predict(model.to_treelite(), model.treelite_input(NEW))
    assert_allclose(found.reshape(expected.shape), getattr(model, method)(NEW), atol=1e-6)


def test_the_raw_array_never_gives_wrong_numbers_in_treelite():
    numbers = X[["a", "b"]].to_numpy()
    exported = (
        CGBoostRegressor(n_estimators=5, derived_features=EVERY).fit(numbers, Y).to_treelite()
    )
    assert np.isnan(treelite.gtil.predict(exported, numbers)).all()


def test_explanations_speak_of_the_users_columns(fitted):
    model = fitted[0]
    raw = getattr(model, "decision_function", model.predict)(NEW)
    by_column, by_feature = model.explain(NEW), model.explain(NEW, derived=True)
    assert by_column.feature_names == list(X)
    assert by_feature.feature_names[-len(model.derived_features_) :] == model.derived_features_
    for each in by_column, by_feature:
        assert_allclose(each.values.sum(axis=1) + each.base_values, raw, atol=1e-9)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert set(model.dump()["feature_name"]) <= {*by_feature.feature_names, None}


def test_a_ratio_is_found_named_and_shared_with_each_columns_sign():
    numbers = X[["a", "b"]]
    model = CGBoostRegressor(n_estimators=30, derived_features=["arithmetic"])
    model.fit(numbers, X["a"] / X["b"])
    assert model.derived_features_[0] in ("a / b", "b / a")
    values = model.explain(numbers).values
    assert (
        np.corrcoef(values[:, 0], X["a"])[0, 1]
        > 0.8
        > -0.6
        > np.corrcoef(values[:, 1], X["b"])[0, 1]
    )


@pytest.mark.parametrize("features", ["auto", ["linear"], ["kernel"], ["arithmetic"]])
def test_columns_that_pull_against_each_other_keep_their_own_values(features):
    rng = np.random.default_rng(0)
    numbers, slopes = rng.normal(size=(1500, 4)), np.array([10, 5, 0, 0])
    model = CGBoostRegressor(derived_features=features, validation=0.2)
    model.fit(numbers, numbers @ slopes + rng.normal(size=1500))
    rows, others = numbers[:200], numbers[numbers[:, 1] > 0.5][:50]
    for background, centre in (None, numbers), (others, others):
        values = model.explain(rows, background=background).values
        assert np.abs(values - (rows - centre.mean(axis=0)) * slopes).mean(axis=0).max() < 1
        pairs = model.explain(rows, background=background, interactions=True).values
        assert_allclose(pairs.sum(axis=2), values, atol=1e-9)
        assert np.abs(pairs[:, 0, 1]).mean() < 0.7
    assert_allclose(
        model.feature_importances_, [0.8, 0.2, 0, 0], atol=0.2 if "arithmetic" in features else 0.1
    )


def test_a_default_fit_beats_one_forest_on_the_raw_columns():
    errors = [
        1 - CGBoostRegressor(validation=0.3, **settings).fit(X, Y).score(NEW, TRUTH)
        for settings in ({}, {"derived_features": None, "blend": None})
    ]
    assert errors[0] < 0.8 * errors[1]


def test_statistics_are_smoothed_means_and_counts():
    shops = X[["shop"]].fillna("none")
    model = CGBoostRegressor(n_estimators=1, derived_features=["statistics"]).fit(shops, Y)
    assert model.derived_features_ == ["mean_target(shop)", "count(shop)"]
    groups = pd.Series((Y - Y.mean()) / Y.std()).groupby(shops["shop"])
    sums, counts = groups.transform("sum"), groups.transform("count")
    found = model.explain(shops, derived=True).data[:, 1:].astype(float)
    assert_allclose(found, np.c_[sums / (counts + statistics._SMOOTHING), counts], atol=1e-9)


def test_statistics_do_not_depend_on_how_many_blocks_are_added_at_once(monkeypatch):
    models = []
    for n_sums in 1, 200, 1 << 20:
        monkeypatch.setattr(statistics, "_SUMS_AT_ONCE", n_sums)
        models.append(CGBoostRegressor(n_estimators=3, derived_features=["statistics"]).fit(X, Y))
        assert_array_equal(models[-1].predict(X), models[0].predict(X))


def test_statistics_reach_levels_that_the_trees_pool(monkeypatch):
    for module in levels, statistics, reading:
        monkeypatch.setattr(module, "MAX_LEVELS", 20)
    monkeypatch.setattr(levels.choose_levels, "__defaults__", (20,))
    rng = np.random.default_rng(0)
    ids, effects = rng.integers(300, size=6000), rng.normal(size=300)
    frame = pd.DataFrame({"id": [f"user{n}" for n in ids]})
    model = CGBoostRegressor(n_estimators=30, derived_features=["statistics"])
    with pytest.warns(UserWarning, match="rarest share one"):
        model.fit(frame, effects[ids])
    assert model.score(frame, effects[ids]) > 0.9
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert_allclose(session.run(None, {"id": frame["id"].to_numpy()})[0], model.predict(frame))


def test_words_predict_texts_that_were_never_seen():
    y, truth = (each["note"].str.contains("Good").astype(float) for each in (X, NEW))
    model = CGBoostRegressor(n_estimators=30).fit(X[["note"]], y.fillna(0))
    assert model.derived_features_ == ["words(note)"]
    assert (
        model.score(NEW[["note"]].map(lambda t: t.upper(), na_action="ignore"), truth.fillna(0))
        > 0.9
    )


def test_a_class_that_stands_apart_is_no_surer_than_the_others():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=1200)
    X = rng.normal(size=(len(y), 4)) + np.eye(4)[y] * [12, 2, 2, 2]
    blend, kernel = [{"trees": False, "opening": 0}], {"kind": "kernel", "columns": [0, 1, 2, 3]}
    model = CGBoostClassifier(n_estimators=1, derived_features=[kernel], blend=blend).fit(X, y)
    assert model.predict_proba(X).min() > 1e-9
    assert model.score(X, y) > 0.85


def test_the_final_fit_has_a_larger_kernel_than_the_trials():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1500, 5))
    model = CGBoostRegressor().fit(X, np.sin(X.sum(axis=1)) + rng.normal(0, 0.05, len(X)))
    assert [it["size"] for it in model.settings_["derived_features"] if "size" in it] == [1.0]


def test_the_algebra_is_numpys():
    rng = np.random.default_rng(0)
    for n, k, m in (1, 1, 1), (5, 300, 9), (131, 70, 67), (3, 0, 2), (20, 200, 301):
        left, right = rng.normal(size=(k, n)).T, rng.normal(size=(k, m))
        assert_allclose(scores.algebra.product(left, right, Pool(1)), left @ right, atol=1e-11)
        roots = scores.algebra.root_of_product(left, right, Pool(1))
        assert_allclose(roots**2, np.abs(left @ right), atol=1e-11)
        assert_allclose(gram := scores.algebra.gram(right, Pool(1)), right.T @ right, atol=1e-11)
        targets, gram = rng.normal(size=(m, 3)), gram + np.eye(m)
        assert_allclose(scores.algebra.inverse(gram, Pool(1)), np.linalg.inv(gram), atol=1e-10)
        assert_allclose(
            scores.algebra.solve(gram, targets, Pool(1)), np.linalg.solve(gram, targets), atol=1e-10
        )


@pytest.mark.parametrize("seed", range(2))
def test_pure_noise_leaks_nothing(seed):
    rng = np.random.default_rng(seed)
    frame = table(4000, seed)[0].join(pd.DataFrame(rng.normal(size=(4000, 100))).add_prefix("x"))
    frame["id"], y = pd.Categorical(np.arange(4000) % 400), rng.normal(size=4000)
    model = CGBoostRegressor().fit(frame[:1000], y[:1000])
    assert model.validation_metrics_["rmse"] > 0.995 * y[:1000].std()
    assert model.score(frame[1000:], y[1000:]) > -0.02


def test_constraints_hold_on_the_users_columns():
    model = CGBoostRegressor(validation=0.3, monotonic_cst={"b": 1}).fit(X, Y + 4 * X["b"])
    curves = [model.predict(NEW.assign(b=value)) for value in np.linspace(1, 3, 15)]
    assert model.derived_features_
    assert np.all(np.diff(curves, axis=0) >= 0)
    model = CGBoostRegressor(validation=0.3, interaction_cst="no_interactions").fit(X, Y)
    assert np.ptp(model.predict(NEW.assign(a=1.0)) - model.predict(NEW.assign(a=3.0))) < 1e-9


def test_an_explicit_value_wins_over_a_blends_own():
    settings = CGBoostRegressor(validation=0.3).fit(X, Y).settings_
    assert len(settings["blend"]) > 1
    model = CGBoostRegressor(**settings | {"max_depth": 1, "n_estimators": 20}).fit(X, Y)
    assert (model.dump()["node"].max(), model.n_estimators_) == (2, 20)


def test_a_warm_start_adds_rounds_that_cannot_cheat(fitted):
    model, y, method = fitted
    twin, n_rounds = pickle.loads(pickle.dumps(model)), model.n_estimators_
    twin.set_params(warm_start=True, n_estimators=n_rounds + 5).fit(X, y)
    stages = list(getattr(twin, f"staged_{method}")(NEW))
    assert len(stages) == n_rounds + 5
    assert_array_equal(stages[n_rounds - 1], getattr(model, method)(NEW))
    nodes = pd.DataFrame(twin.dump())
    names = nodes["feature_name"][nodes["tree"] > model.dump()["tree"].max()].dropna()
    assert not names.str.match("mean_target|count|linear|kernel|words").any()


@pytest.mark.parametrize("settings", [{}, {"n_estimators": 5, "derived_features": EVERY[:3]}])
def test_a_cluster_equals_a_local_fit_with_its_settings(settings):
    model = fit_on_shards(CGBoostRegressor(**settings), X, Y, cuts=[0.2, 0.7], n_workers=2)
    if settings:
        assert {"/", "weekday", "mean_target"} <= {
            *" ".join(model.derived_features_).replace("(", " ").split()
        }
    local = CGBoostRegressor(**model.settings_).fit(X, Y)
    assert_array_equal(local.predict(NEW), model.predict(NEW))


def test_every_instruction_set_derives_the_same_bits():
    script = (
        "import hashlib, pickle, test_derived as t;"
        "m = t.CGBoostRegressor(n_estimators=3, derived_features=t.EVERY).fit(t.X, t.Y);"
        "print(hashlib.sha256(pickle.dumps(m) + m.treelite_input(t.NEW).tobytes()).hexdigest())"
    )
    paths = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONPATH": paths, "CGBOOST_ISA": isa},
        )
        for isa in SUPPORTED
    }
    assert len(digests) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"derived_features": ["dates"]}, "derived_features must be"),
        ({"derived_features": [{"kind": "ratio", "columns": ["a"]}]}, "derived_features has"),
        ({"derived_features": [{"kind": "ratio", "columns": ["a", "z"]}]}, "has 'z'"),
        (
            {
                "derived_features": [{"kind": "ratio", "columns": ["a", "b"]}],
                "monotonic_cst": {"a": 1},
            },
            "would undo",
        ),
        ({"text_features": ["a"]}, "does not hold text"),
        ({"blend": [{"depth": 3}]}, "not a member"),
        ({"blend": [{"max_depth": -3}]}, "max_depth must be"),
        ({"shift": [1, 2]}, "shift has 2 entries"),
    ],
)
def test_bad_settings_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        CGBoostRegressor(n_estimators=2, **parameters).fit(X, Y)


def test_an_opening_follows_its_score_from_the_start():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 6))
    y = X @ np.arange(1, 7) + rng.normal(0, 0.1, 1000)
    settings = {"n_estimators": 1, "derived_features": ["linear"], "blend": [{"opening": 0}]}
    model = CGBoostRegressor(**settings).fit(X, y)
    assert model.score(X, X @ np.arange(1, 7)) > 0.9999


@pytest.mark.parametrize("depths", [(2, 6), (6, 2)])
def test_a_given_depth_wins_though_a_member_has_it_already(depths):
    blend = [{"max_depth": depth, "n_estimators": 3} for depth in depths]
    settings = CGBoostRegressor(n_estimators=6, blend=blend).fit(X, Y).settings_
    for given in {"n_estimators": 6, "blend": blend}, settings:
        assert CGBoostRegressor(**given | {"max_depth": 2}).fit(X, Y).dump()["node"].max() == 6
    again = CGBoostRegressor(**settings).fit(X, Y).settings_
    assert again == settings


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ({"blend": [{"max_depth": 2}, {"max_depth": 3}]}, {}),
        ({"derived_features": ["linear"]}, {}),
        ({"derived_features": None}, {"learning_rate": 0.01}),
        ({"derived_features": None, "learning_rate": 0.1}, {}),
    ],
)
def test_settings_say_when_a_warm_start_cannot_be_replayed(first, later):
    numbers = X[["a", "b"]]
    model = CGBoostRegressor(n_estimators=4, warm_start=True, **first)
    n_rows = 300 if "learning_rate" in first else None  # Only the rows change then.
    model.fit(numbers[:n_rows], Y[:n_rows])
    for n_rounds in 6, 8:
        model.set_params(n_estimators=n_rounds, **later).fit(numbers, Y)
        with pytest.raises(ValueError, match="cannot be replayed, because a warm start"):
            CGBoostRegressor(**model.settings_).fit(numbers, Y)
