"""Matching columns, the shapes that tables come in, and what comes beside them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from tables import PLAIN, assert_predicts, memorise

from cgboost import CGBoostClassifier
from cgboost.data import vectors

NAMES = ["len [cm]", "a<b", "价格", "^unit price$"]
ROWS = [[1.5, "x", 0, "p"], [1.5, "y", 0, "p"], [2.5, "x", 1, "q"], [2.5, "x", 2, "q"]]
FRAME = pd.DataFrame(ROWS, columns=NAMES, index=["d", "c", "b", "a"])
Y = [0, 1, 2, 3]
LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "arrow": lambda frame: pa.table(frame.to_dict("list")),
    "columns": lambda frame: dict(frame.items()),
    "records": lambda frame: frame.to_dict("records"),
}


@pytest.fixture(params=LIBRARIES)
def held(request):
    return LIBRARIES[request.param]


def test_columns_are_matched_by_name(held):
    later = held(FRAME[NAMES[::-1]].assign(extra=[[1], [2], [], [3]]))
    model = memorise(held(FRAME), Y)
    assert model.feature_names_in_.tolist() == NAMES
    assert_predicts(model, later, Y)
    model.fit(FRAME, Y, X_val=later, y_val=Y)
    assert all(past[-1] < 1e-18 for past in model.history_.values())


def test_missing_and_renamed_columns_are_listed(held):
    model = memorise(FRAME, Y)
    with pytest.raises(ValueError, match=r"missing .*'a<b', '价格'.* not seen: 'price'"):
        model.predict(held(FRAME.drop(columns="a<b").rename(columns={"价格": "price"})))
    with pytest.raises(ValueError, match=r"missing .*'a<b'"):
        model.predict(held(FRAME.set_axis(list("abcd"), axis=1)))


def test_duplicate_names_are_listed():
    for X in [pd.DataFrame(ROWS, columns=list("abab")), pa.table([Y] * 4, names=list("abab"))]:
        with pytest.raises(ValueError, match="duplicate column names: 'a', 'b'"):
            memorise(X, Y)


@pytest.mark.filterwarnings("ignore:X has no column names")
def test_tables_without_names_go_by_position():
    forms = [FRAME, ROWS, FRAME.to_numpy(), pd.DataFrame(ROWS)]
    for fitted in forms:
        model = memorise(fitted, Y)
        assert hasattr(model, "feature_names_in_") == (fitted is FRAME)
        for X in forms:
            assert_predicts(model, X, Y)
    with pytest.raises(ValueError, match=r"X has 3 features, .* expecting 4 .*'a<b'"):
        memorise(FRAME, Y).predict(np.zeros((2, 3)))


@pytest.mark.parametrize(
    "labels", [range(4), [2020, 2021, "x", 1.5], pd.MultiIndex.from_product([[1, 2], [3, 4]])]
)
def test_labels_that_are_not_strings_are_matched_too(labels):
    X = FRAME.set_axis(labels, axis=1)
    assert_predicts(memorise(X, Y), X.iloc[:, ::-1], Y)


def test_no_rows_give_no_predictions():
    model = memorise(FRAME, Y)
    assert model.predict(FRAME[:0]).shape == model.predict(pl.from_pandas(FRAME)[:0]).shape == (0,)


@pytest.mark.parametrize("listed", [["价格"], [2], np.array([False, False, True, False])])
def test_categorical_features_adds_to_the_text_columns(listed):
    assert memorise(FRAME, Y, categorical_features=listed)._model.schema.n_levels.tolist() == [
        0,
        2,
        3,
        2,
    ]


@pytest.mark.parametrize("listed", [["price"], [4], [True, False]])
def test_categorical_features_must_fit_the_table(listed):
    with pytest.raises(ValueError, match="categorical_features has"):
        memorise(FRAME, Y, categorical_features=listed)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "2"] * 29 + ["3 or more", "n/a"], "looks like numbers"),
        ([f"$1,{i % 9}00" for i in range(60)], "looks like numbers"),
        ([f"{i % 9 + 1}.1.2024" for i in range(60)], "looks like dates"),
        ([f"user {i}" for i in range(60)], "60 distinct values in 60 rows"),
    ],
)
def test_doubtful_text_gets_a_warning_unless_declared(values, message):
    X, y = pd.DataFrame({"note": values}), np.arange(60)
    with pytest.warns(UserWarning, match=f"column 'note' .*{message}"):
        memorise(X, y)
    memorise(X, y, categorical_features=["note"])
    memorise(X.astype("category"), y)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME["a<b"], "Reshape your data"),
        (pl.Series(Y), "Reshape your data"),
        ({"a": 1.0}, "put it in a list"),
        ({"a": [1], "b": [1, 2]}, "equally long"),
        (FRAME[[]], r"0 feature\(s\)"),
        (pd.DataFrame({"z": [1j] * 4}), "Complex data not supported: column 'z'"),
    ],
)
def test_what_is_no_table_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        memorise(X, Y)


def test_a_path_is_no_table():
    with pytest.raises(TypeError, match="a list of rows, not str"):
        memorise("sales.csv", Y)


def columns_of(values):
    return [
        values,
        pd.Series(values).convert_dtypes(),
        pd.Series(values, dtype="category"),
        pd.Series(values).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame({"y": values}).convert_dtypes(),
        pl.Series(values),
        pl.DataFrame({"y": values}),
        pa.array(values),
        pa.array(values).dictionary_encode(),
        pa.chunked_array([values]).dictionary_encode(),
        *([pl.Series(values, dtype=pl.Categorical)] if isinstance(values[0], str) else []),
    ]


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("labels", [list("baab"), [5, 0, 0, 5], [True, False, False, True]])
def test_labels_come_back_as_given(labels):
    for y in columns_of(labels):
        model = CGBoostClassifier(**PLAIN).fit(FRAME, y)
        predicted = model.predict(FRAME).tolist()
        assert (predicted, type(predicted[0])) == (labels, type(labels[0]))
        assert model.score(FRAME, y) == 1
        assert_array_equal(vectors.read_groups(y, "groups", 4), [1, 0, 0, 1])
    for y in [*columns_of([*labels[:2], None, labels[3]]), [*labels[:2], np.nan, labels[3]]]:
        with pytest.raises(ValueError, match=r"y contains NaN .*at row 2"):
            CGBoostClassifier(**PLAIN).fit(FRAME, y)


@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_targets_and_weights_come_from_any_library():
    for y, weights in zip(columns_of([0, 4, 8, 9]), columns_of([3, 1, 0, 0]), strict=True):
        assert memorise(np.zeros((4, 1)), y, weights).predict([[0]]).item() == 1
    for y in columns_of([0, 4, None, 9]):
        with pytest.raises(ValueError, match=r"y .*(NaN|missing)"):
            memorise(FRAME, y)


def test_arrays_and_lists_load_no_frame_library():
    code = (
        "import sys, cgboost\n"
        "for X in [[[0.0], [1.0]], [['a'], ['b']]]:\n"
        "    cgboost.CGBoostRegressor(n_estimators=1).fit(X, [0, 1]).predict(X)\n"
        "assert not {'narwhals', 'pandas', 'polars', 'pyarrow', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
