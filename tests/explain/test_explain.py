"""`explain` as users call it: what its values speak of, and what it shows beside them."""

import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from games import over_background, solve
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from cgboost import CGBoostClassifier, CGBoostRanker, CGBoostRegressor, plot
from cgboost.explain.shap import explainer


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size [m²]": np.where(random.random(300) < 0.1, np.nan, random.normal(size=300)),
            "城市": random.choice(["Oslo", "Lima", "Pune", None], 300),
            "day": pd.date_range("2024-01-01", periods=300),
            "same": 1,
        }
    )


def target(frame):
    return frame["size [m²]"].fillna(2) + 3 * (frame["城市"] == "Lima") + frame.index / 200


def test_a_frame_is_shown_in_its_own_terms(frame):
    model = CGBoostRegressor(n_estimators=10).fit(frame, target(frame))
    new = frame[:3].assign(城市=["Lima", None, "Bern"]).iloc[:, ::-1]
    with pytest.warns(UserWarning, match="Bern"):
        explanation, predicted = model.explain(new), model.predict(new)
    assert explanation.feature_names == list(frame)
    assert list(map(str, explanation.data[:, 1])) == ["Lima", "nan", "Bern"]
    assert explanation.data[1, 2] == dt.datetime(2024, 1, 2)
    assert_array_equal(explanation.data[:, 0].astype(float), frame["size [m²]"][:3])
    assert_array_equal(explanation.values[:, 3], 0)
    assert_allclose(explanation.values.sum(1) + explanation.base_values, predicted)


def test_classes_have_a_last_axis_and_offsets_join_the_base(frame):
    labels = pd.qcut(target(frame), 3, ["low", "mid", "top"]).astype(str)
    model = CGBoostClassifier(n_estimators=5).fit(frame, labels)
    offset = np.random.default_rng(0).normal(size=(300, 3))
    explanation = model.explain(frame, offset=offset)
    assert explanation.values.shape == (300, 4, 3)
    assert explanation.output_names == ["low", "mid", "top"]
    assert_array_equal(explanation.values, model.explain(frame).values)
    total = explanation.values.sum(1) + explanation.base_values
    assert_allclose(total, model.decision_function(frame, offset=offset), atol=1e-12)
    assert model.explain(frame[:0]).values.shape == (0, 4, 3)


def test_the_base_value_is_the_mean_training_score(frame):
    weights = np.random.default_rng(0).uniform(0.5, 3, 300)
    model = CGBoostRegressor(n_estimators=5, subsample=1.0).fit(frame, target(frame), weights)
    mean = np.average(model.predict(frame), weights=weights)
    assert_allclose(model.explain(frame).base_values, mean)


def test_threads_and_sparse_rows_change_no_bit():
    X = sparse.random(600, 8, density=0.4, random_state=0, format="csr")
    dense = X.toarray()
    model = CGBoostRanker(n_estimators=20, n_jobs=1)
    expected = model.fit(X, dense.sum(1).round(), qid=np.arange(600) // 20).explain(dense)
    found = model.set_params(n_jobs=3).explain(X)
    assert_array_equal(found.values, expected.values)
    assert_array_equal(found.data, dense)
    assert found.feature_names[:2] == ["x0", "x1"]
    assert_allclose(found.values.sum(1) + found.base_values, model.predict(X), atol=1e-12)


def test_a_background_gives_the_shapley_values_of_the_predictions(frame):
    labels = pd.qcut(target(frame), 3, ["low", "mid", "top"]).astype(str)
    model = CGBoostClassifier(n_estimators=5, derived_features=None).fit(frame, labels)
    background = frame[::15]

    def predict(mixed):
        return model.decision_function(pd.DataFrame(mixed, columns=frame.columns).infer_objects())

    game = over_background(predict, frame.to_numpy(object)[7], background.to_numpy(object))
    base, *expected = solve(game, 4)
    for interactions in False, True:
        found = model.explain(frame, interactions=interactions, background=background.iloc[:, ::-1])
        assert found.has_interactions == interactions
        assert_allclose(found.values[7], expected[interactions], atol=1e-12)
        assert_allclose(found.base_values, np.tile(base, (300, 1)))


@pytest.fixture(scope="module")
def derived():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(1, 3, (600, 4)), columns=["years", "a", "b", "c"])
    X["town"] = random.choice(list("pqrstuvw"), 600)
    y = random.poisson(X.years * (9 * X.a / X.b + X.c + 4 * (X.town == "p")))
    families = ["arithmetic", "linear", "statistics"]
    model = CGBoostRegressor(
        loss="poisson", n_estimators=20, exposure_column="years", derived_features=families
    )
    return model.fit(X, y), X


@pytest.mark.parametrize("n_others", [0, 40])
def test_values_of_features_and_of_columns_add_up_on_both_axes(derived, n_others, monkeypatch):
    monkeypatch.setattr(explainer, "_CELLS_AT_A_TIME", 1000)
    model, X = derived
    background = X[:n_others] if n_others else None
    exact, exact_pairs, single, pairs = (
        model.explain(X, derived=by_feature, interactions=interactions, background=background)
        for by_feature in (True, False)
        for interactions in (False, True)
    )
    assert_allclose(*(each.values.sum(axis=1) + each.base_values for each in (single, exact)))
    assert_allclose(
        model.explain(X[:3], background=background).values, single.values[:3], atol=1e-13
    )
    assert_allclose(pairs.values.sum(axis=2), single.values, atol=1e-13)
    assert not pairs.values[:, 0].any()
    for each in exact_pairs, pairs:
        assert_array_equal(each.values, each.values.swapaxes(1, 2))
        assert each.data.shape == each.values.shape[:2] == (600, len(each.feature_names))
        assert_allclose(each.values.sum(axis=(1, 2)) + each.base_values, np.log(model.predict(X)))
    assert model.explain(X[:0], interactions=True, background=background).values.shape == (0, 5, 5)


@pytest.mark.parametrize("factor", [1.0, -2.0])
def test_a_lone_sum_gives_its_columns_their_exact_values_against_one_row(factor):
    X = np.random.default_rng(0).normal(size=(400, 2))
    formula = {"kind": "sum", "columns": [0, 1], "factor": factor}
    model = CGBoostRegressor(
        n_estimators=30, derived_features=[formula], blend=[{"dropped": [0, 1]}]
    )
    model.fit(X, np.sin(X @ [1, factor]))
    other = X[:1]
    rows = X[(X - other).prod(axis=1) * factor < 0]  # where the two columns nearly cancel
    both, first, second, neither = (
        model.predict(np.where(is_own, rows, other)) for is_own in ([1, 1], [1, 0], [0, 1], [0, 0])
    )
    expected = np.column_stack([first - second, second - first]) + (both - neither)[:, None]
    assert_allclose(model.explain(rows, background=other).values, expected / 2, atol=1e-12)


def test_a_row_keeps_its_own_offset_against_a_background(derived, frame):
    model, X = derived
    mean = np.log(model.predict(X[:50].assign(years=1.0))).mean()
    assert_allclose(model.explain(X, background=X[:50]).base_values, mean + np.log(X.years))
    offset = np.linspace(0, 1, 300)
    model = CGBoostRegressor(n_estimators=3).fit(frame, target(frame), offset=offset)
    found = model.explain(frame, offset=offset, background=frame[:9])
    assert_allclose(found.base_values, model.predict(frame[:9], offset=0).mean() + offset)
    assert_allclose(found.values.sum(1) + found.base_values, model.predict(frame, offset=offset))


def test_a_sparse_background_changes_no_bit():
    X = sparse.random(300, 8, density=0.4, random_state=0, format="csr")
    model = CGBoostRegressor(n_estimators=5).fit(X, X.toarray().sum(axis=1))
    found, expected = (
        model.explain(rows, interactions=True, background=rows[:70]) for rows in (X, X.toarray())
    )
    assert_array_equal(found.values, expected.values)
    assert_array_equal(found.base_values, expected.base_values)


def test_memory_follows_the_result_and_not_the_derived_features(derived, monkeypatch):
    monkeypatch.setattr(explainer, "_CELLS_AT_A_TIME", 1000)
    monkeypatch.setattr("cgboost.explain.shap.columns._CELLS_AT_A_TIME", 10_000)
    model, X = derived
    X = pd.concat([X] * 10)
    tracemalloc.start()
    found = model.explain(X, interactions=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * found.values.nbytes + found.standard_errors.nbytes


def test_a_result_that_cannot_be_held_is_refused():
    X = sparse.eye(20_000, format="csr")
    model = CGBoostRegressor(n_estimators=1).fit(X[:50], np.arange(50.0))
    with pytest.raises(ValueError, match=r"20,000 x 20,000 x 20,000 .* fewer rows .* interactions"):
        model.explain(X, interactions=True)


def test_mistakes_are_named(derived):
    model, X = derived
    with pytest.raises(ValueError, match="background has no rows"):
        model.explain(X, background=X[:0])
    with pytest.raises(ValueError, match=r"(?s)^background .*town"):
        model.explain(X, background=X.drop(columns="town"))
    with pytest.raises((TypeError, ValueError), match=r"^background must be a table"):
        model.explain(X, background=100)
    with pytest.raises(TypeError, match="interactions must be True or False"):
        model.explain(X, interactions=["a", "b"])
    pairs = model.explain(X[:5], interactions=True)
    for draw in plot.waterfall, lambda explanation: plot.effect(explanation, "a"):
        with pytest.raises(ValueError, match="without interactions=True"):
            draw(pairs)
