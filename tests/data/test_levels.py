"""Ordered types, identifiers, levels that a warm start adds, and the exports of all three."""

import io
import pickle
import unicodedata
import zipfile

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import treelite
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from tables import assert_predicts, memorise

from cgboost import CGBoostRegressor, GenericBoostingRegressor, plot

GRADES = ["poor", "fair", "good", "fine", "best"]
EMAILS = [f"user{i}@example.org" for i in range(300)]


def graded(values, grades=GRADES):
    return pd.DataFrame({"x": pd.Categorical(values, grades, ordered=True)})


def assert_travels(model, X):
    """The pickle and both exports predict as the model does."""
    expected = model.predict(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert_allclose(session.run(None, {"x": X["x"].to_numpy()})[0], expected, atol=1e-12)
    found = treelite.gtil.predict(model.to_treelite(), model.treelite_input(X))
    assert_allclose(found.ravel(), expected, atol=1e-12)
    assert_allclose([model.predict_one([value]) for value in X["x"]], expected, atol=1e-12)


@pytest.mark.parametrize(
    "held",
    [
        lambda X: X,
        lambda X: pl.DataFrame({"x": X["x"].tolist()}, {"x": pl.Enum(GRADES)}),
        pa.Table.from_pandas,
        lambda X: pa.Table.from_pandas(X).to_pandas(types_mapper=pd.ArrowDtype),
        lambda X: {"x": X["x"]},
    ],
)
def test_an_ordered_type_is_split_as_its_ranks(held):
    ranks = np.random.default_rng(0).choice([0, 1, 3, 4], 200)
    y = np.array([0, 5, 0, 3, 9])[ranks]
    for direction in 0, 1:
        model = memorise(held(graded(np.take(GRADES, ranks))), y, monotonic_cst={"x": direction})
        oracle = memorise({"x": ranks}, y, monotonic_cst={"x": direction})
        assert_array_equal(model.predict({"x": GRADES}), oracle.predict({"x": np.arange(5)}))
    assert np.all(np.diff(model.predict(graded(GRADES, GRADES[::-1]))) >= 0)


def test_an_ordered_split_is_shown_by_its_grades():
    model = memorise(graded(GRADES), [0, 0, 1, 1, 1])
    assert model.dump()["left_levels"][0] == ("poor", "fair")
    assert model.explain({"x": ["good"]}).data[0, 0] == "good"
    texts = plot.tree(model, ax=Figure().add_subplot()).texts
    assert "x\n≤ fair" in [text.get_text() for text in texts]


def test_listing_an_ordered_column_ignores_its_order():
    X, y = graded(GRADES), [0, 1, 0, 1, 0]
    assert_predicts(memorise(X, y, max_depth=1, categorical_features=["x"]), X, y)


@pytest.mark.parametrize(("grades", "other"), [(GRADES, "odd"), ([9.0, 2.0, 7.0, 1.0, 4.0], 3.0)])
def test_a_value_outside_the_order_is_missing(grades, other):
    model = memorise(graded([*grades, None], grades), [0, 1, 2, 3, 4, 9])
    X = pd.DataFrame({"x": [*grades, None, other]})
    with pytest.warns(UserWarning, match="not seen .*read as missing"):
        assert_predicts(model, X, [0, 1, 2, 3, 4, 9, 9])
    with pytest.warns(UserWarning, match="not seen"):
        assert_travels(model, X)


def test_exports_find_other_spellings():
    model = memorise({"x": ["Zürich", "new york ", "", "Bern", "Bern", None]}, [1, 2, 3, 4, 4, 5])
    texts = [" ZÜRICH  ", unicodedata.normalize("NFD", "zürich"), "New York", " ", "bern", None]
    assert_predicts(model, {"x": texts}, [1, 1, 2, 3, 4, 5])
    for part in texts, [" "], ["", ""]:
        assert_travels(model, pd.DataFrame({"x": part}))


@pytest.mark.parametrize("repeated", [[], ["shared@example.org"] * 9])
def test_values_that_an_identifier_holds_once_are_never_stored(repeated, tmp_path):
    X, y = pd.DataFrame({"x": [*EMAILS, None, *repeated]}), [0] * 300 + [5] + [9] * len(repeated)
    with pytest.warns(UserWarning, match="'x' .* like an identifier"):
        model = memorise(X, y)
    for each in model, memorise(X, y, categorical_features=["x"]):
        each.save(path := tmp_path / "model.json")
        pickled = zipfile.ZipFile(io.BytesIO(each.__getstate__()["archive"])).read("document.json")
        exported = each.to_onnx().SerializeToString()
        for kept in path.read_bytes(), pickle.dumps(each), pickled, exported:
            assert b"user1" not in kept
    assert_predicts(model, X, y)
    assert_predicts(model, {"x": ["new@example.org"]}, [0])
    assert_travels(model, X[298:])


def resumed(model, X, y):
    return model.set_params(warm_start=True, n_estimators=model.n_estimators_ + 1).fit(X, y)


@pytest.mark.parametrize("levels", [["a", "b", "c"], ["m", "z", "a"], [5.0, 7.0, 6.0]])
def test_a_warm_start_learns_new_levels(levels):
    X = pd.DataFrame({"x": levels})
    model = memorise(X[:2], [0, 10], categorical_features=["x"])
    assert_predicts(resumed(model, X, [0, 10, 50]), X, [0, 10, 50])
    assert_allclose(next(model.staged_predict(X[:2])), [0, 10])
    assert_travels(model, X)


def test_new_levels_may_outnumber_the_bits_of_the_earlier_sets():
    X, y = pd.DataFrame({"x": [f"c{i}" for i in range(100)] * 2}), np.tile(np.arange(100.0), 2)
    model = resumed(memorise(X[:3], y[:3]), X, y)
    assert_predicts(model, X, y)
    assert_travels(model, X)
    explanation = model.explain(X)
    assert_allclose(explanation.values[:, 0] + explanation.base_values, y, atol=1e-9)


def test_a_pool_keeps_its_code_through_a_warm_start():
    first = {"x": [*EMAILS, *["a"] * 301]}
    model = memorise({"x": [*EMAILS, "a", "a"]}, [1] * 300 + [7, 7], categorical_features=["x"])
    before = model.predict(first)
    X, y = pd.DataFrame({"x": ["a", "b", "b", "once"]}), [7, 3, 3, 1]
    assert_predicts(resumed(model, X, y), X, y)
    assert model._model.schema.columns[0].levels == ("a", "b")
    assert_array_equal(next(model.staged_predict(first)), before)
    assert_travels(model, X)
    assert set().union(*filter(None, model.dump()["left_levels"])) <= {"a", "b", ...}


def test_a_warm_start_learns_a_column_that_was_empty():
    X = {"x": ["a", "b"]}
    assert_predicts(resumed(memorise({"x": [None, None]}, [1, 1]), X, [0, 4]), X, [0, 4])


def test_a_warm_start_adds_grades_only_at_the_end():
    model = memorise(graded(GRADES[:2], GRADES[:2]), [0, 1])
    with pytest.raises(ValueError, match=r"'x' has grades .*'odd'"):
        resumed(model, graded(["odd"], ["poor", "odd", "fair"]), [5])
    assert_predicts(resumed(model, graded(GRADES), np.arange(5)), {"x": GRADES}, np.arange(5))


def test_a_warm_start_keeps_the_columns_of_a_fitted_predictor():
    model = GenericBoostingRegressor(base_learner=Ridge(), n_estimators=1)
    model.fit({"x": ["a", "b"]}, [0, 10])
    with pytest.warns(UserWarning, match="not seen .*'c'"):
        resumed(model, {"x": ["a", "b", "c"]}, [0, 10, 50])
    assert model._model.schema.columns[0].levels == ("a", "b")


def test_calibrating_adds_no_level():
    X, y = {"x": ["a", "b"] * 50}, np.arange(100.0)
    model = CGBoostRegressor(n_estimators=2, warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="not seen .*'c'"):
        model.calibrate({"x": ["a", "c"] * 50}, y)
    assert model._model.schema.columns[0].levels == ("a", "b")


def test_predict_one_warns_once_for_each_column():
    model = memorise({"x": ["a", "b"], "z": ["a", "b"]}, [0, 1])
    with pytest.warns(UserWarning, match="not seen") as caught:
        assert len({model.predict_one([f"x{i}", f"z{i}"]) for i in range(100)}) == 1
    assert [str(each.message)[:10] for each in caught] == ["column 'x'", "column 'z'"]
