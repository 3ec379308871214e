"""Values of the user's columns in models whose features combine them, against the definition."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from games import over_background, solve
from numpy.testing import assert_allclose, assert_array_equal

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.uniform(1, 3, (900, 9)), np.ones(900)])
Y = np.sin(X[:, 0] * X[:, 1]) * X[:, 2] + X[:, 3:9].sum(axis=1) ** 2 / 20 + RNG.normal(0, 0.1, 900)
X[::13, 1] = np.nan
FAMILIES = {"n_estimators": 25, "derived_features": ["arithmetic", "linear", "kernel"]}
ROWS, BACKGROUND = X[:3], X[10:30]


@pytest.fixture(scope="module", params=["default", "classes", "no trees"])
def case(request):
    """A model, and the true values and pairs of ROWS."""
    if request.param == "classes":
        model = CGBoostClassifier(**FAMILIES).fit(X, np.digitize(Y, [6, 8]))
    elif request.param == "default":
        model = CGBoostRegressor(validation=0.3).fit(X, Y)
    else:
        model = CGBoostRegressor(**FAMILIES | {"derived_features": ["kernel"]})
        model.set_params(blend=[{"opening": 0, "trees": False}]).fit(X, Y)
    raw = getattr(model, "decision_function", model.predict)
    truths = [solve(over_background(raw, row, BACKGROUND), X.shape[1])[1:] for row in ROWS]
    return model, *map(np.array, zip(*truths, strict=True))


@pytest.mark.parametrize("interactions", [False, True])
def test_with_no_tolerance_they_are_exact(case, interactions):
    found = case[0].explain(ROWS, background=BACKGROUND, interactions=interactions, tolerance=0)
    assert_allclose(found.values, case[1 + interactions], atol=1e-11)
    assert not found.standard_errors.any()


@pytest.mark.parametrize("interactions", [False, True])
def test_estimates_are_as_close_as_they_say(case, interactions, monkeypatch):
    monkeypatch.setattr("cgboost.explain.shap.columns._MOST_SCORES", 10_000)  # None can be exact.
    monkeypatch.setattr("cgboost.explain.shap.columns._TIMES_THE_LEAST", 0)
    model, truth = case[0], case[1 + interactions]
    found = model.explain(ROWS, background=BACKGROUND, interactions=interactions)
    misses, errors = found.values - truth, found.standard_errors
    assert 0.5 < np.abs(misses).sum() / errors.sum() < 1.2
    assert (np.abs(misses) <= 5 * errors + 1e-3).all()
    assert_allclose(
        found.values.sum(axis=1), truth.sum(axis=1), atol=1e-11 + 5 * errors.max() * interactions
    )
    assert not found.values[:, -1].any()


def test_the_default_tolerance_is_within_five_percent(case):
    found = case[0].explain(ROWS, background=BACKGROUND).values
    assert np.abs(found - case[1]).sum() < 0.05 * np.abs(case[1]).sum()


def test_a_row_does_not_depend_on_its_batch_or_the_threads(case):
    model = case[0]
    whole = model.set_params(n_jobs=2).explain(X[:80])
    alone = model.set_params(n_jobs=1).explain(X[70:67:-1])
    assert_allclose(alone.values, whole.values[70:67:-1], atol=1e-12)
    assert_allclose(alone.standard_errors, whole.standard_errors[70:67:-1], atol=1e-12)


def test_a_column_that_does_not_differ_gets_exactly_nothing(case):
    rows = np.tile(X[1], (9, 1))
    np.fill_diagonal(rows, X[2, :9])
    values = case[0].explain(rows, background=X[1:2]).values
    assert not values[~np.eye(9, 10, dtype=bool)].any()


def test_the_stored_background_survives_files_and_holds_no_row(case, tmp_path):
    model = case[0]
    model.save(tmp_path / "model.json")
    for twin in cgboost.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.explain(ROWS).values, model.explain(ROWS).values)
        assert_array_equal(twin.feature_importances_, model.feature_importances_)
    assert not np.isin(model._model.reference.background[:, :9], X).any()
    raw = getattr(model, "decision_function", model.predict)(X)
    assert_allclose(model.explain(ROWS).base_values[0], raw.mean(axis=0), atol=0.15 * raw.std())


def test_a_model_without_one_makes_do_with_its_thresholds():
    model = CGBoostRegressor(**FAMILIES).fit(X, Y)
    expected = model.explain(X[:50]).values
    vars(model)["_fitted"] = model._fitted._replace(model=replace(model._model, reference=None))
    found = model.explain(X[:50])
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X[:50]))
    assert np.corrcoef(found.values.ravel(), expected.ravel())[0, 1] > 0.85


def test_words_are_a_player_like_any_other():
    notes = [" ".join(RNG.choice(["good", "bad", "so", "tea", "hot", "cup"], 4)) for _ in Y]
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 2], "note": notes})
    y = frame["a"] / frame["b"] * frame["note"].str.count("good")
    model = CGBoostRegressor(n_estimators=20, derived_features=["arithmetic", "words"])
    model.set_params(text_features=["note"]).fit(frame, y)
    cells = frame.to_numpy()

    def predict(rows):
        return model.predict(pd.DataFrame(rows, columns=frame.columns).infer_objects())

    truth = solve(over_background(predict, cells[0], cells[1:9]), 3)[1]
    assert_allclose(model.explain(frame[:1], background=frame[1:9]).values[0], truth, atol=1e-12)
    found = model.explain(frame[:5])
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(frame[:5]))


def test_a_product_is_an_interaction():
    numbers = np.random.default_rng(0).normal(size=(2000, 3))
    model = CGBoostRegressor().fit(numbers, numbers[:, 0] * numbers[:, 1] + numbers[:, 2])
    sizes = np.abs(model.explain(numbers[:300], interactions=True).values).mean(axis=0)
    assert sizes[0, 1] > 0.25
    assert sizes[0, 2] < 0.05


def test_a_rare_level_does_not_take_the_importance():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(5000, 4)), columns=[*"abcd"])
    y = frame.sum(axis=1) + 8 * (frame.index < 5) + rng.normal(0, 0.5, 5000)
    frame["g"] = np.where(frame.index < 5, "rare", rng.choice(["u", "v"], 5000))
    model = CGBoostRegressor(validation=0.3).fit(frame, y)
    assert_allclose(model.feature_importances_, [0.246] * 4 + [0.016], atol=0.04)


@pytest.mark.parametrize("tolerance", [-1, np.nan, "close", None, True])
def test_a_bad_tolerance_is_named(tolerance):
    with pytest.raises(ValueError, match="tolerance must be a number"):
        CGBoostRegressor(n_estimators=1).fit(X, Y).explain(ROWS, tolerance=tolerance)


def test_long_work_shows_a_bar(capsys):
    model = CGBoostRegressor(**FAMILIES).fit(X, Y)
    model.set_params(verbose=True).explain(ROWS)
    assert "Explain" in capsys.readouterr().err


def test_shap_values_follow_the_frame_and_take_a_masker():
    shap = pytest.importorskip("shap")
    frame = pd.DataFrame(X[:, :3], columns=[*"abc"])
    model, shuffled = CGBoostRegressor(**FAMILIES).fit(frame, Y), frame[[*"cab"]].assign(extra=1)
    explainer = model.shap_explainer(shap.maskers.Independent(shuffled[:20]))
    expected = model.explain(frame[:4], background=frame[:20], interactions=True).values
    expected = np.pad(expected[:, [2, 0, 1]][:, :, [2, 0, 1]], [(0, 0), (0, 1), (0, 1)])
    assert_allclose(explainer.shap_interaction_values(shuffled[:4]), expected)
    assert_allclose(explainer.shap_values(shuffled[:4]), expected.sum(axis=2))


def test_a_rare_flag_that_drives_the_model_is_important():
    rng = np.random.default_rng(0)
    wide = np.column_stack([rng.normal(size=(2000, 150)), np.arange(2000) % 200 == 1])
    y = wide[:, :150].mean(axis=1) + 30 * wide[:, -1]
    model = CGBoostRegressor(n_estimators=10, derived_features=["linear"]).fit(wide, y)
    assert model.feature_importances_[-1] > 0.9


def test_the_stored_background_follows_the_weights():
    weights = np.where(np.quantile(Y, 0.9) < Y, 30, 1)
    model = CGBoostRegressor(**FAMILIES).fit(X, Y, sample_weight=weights)
    mean = np.average(model.predict(X), weights=weights)
    assert model.explain(ROWS).base_values[0] == pytest.approx(mean, abs=0.25 * Y.std())


def test_levels_do_not_spell_out_a_rare_row():
    frame = pd.DataFrame(np.random.default_rng(0).integers(6, size=(400, 4)).astype(str))
    model = CGBoostRegressor(
        n_estimators=20, derived_features=["statistics"], categorical_features=[0, 1, 2, 3]
    )
    rows = model.fit(frame, Y[:400])._model.columns(frame).values
    counts = (model._model.reference.background[:, None] == rows).all(axis=2).sum(axis=1)
    assert not np.isin(counts, [1, 2]).any()
