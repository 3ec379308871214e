"""Integer labels, the warnings about a whole table, and the memory that reading one takes."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from tables import memorise

from cgboost import plot
from cgboost.data.columns.schema import Declared, Schema, Source

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.integers(0, 4, (200, 3)), RANDOM.normal(size=200)
NUMBERED, NAMED = pd.DataFrame(X, columns=[1, 2, 3]), pd.DataFrame(X, columns=list("abc"))


@pytest.mark.parametrize(
    "settings",
    [{"categorical_features": [1]}, {"monotonic_cst": {1: 1}}, {"interaction_cst": [[1]]}],
)
def test_an_integer_that_is_a_label_and_a_position_is_refused(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} has 1, .*ambiguous.*'1'.*'2'"):
        memorise(NUMBERED, Y, **settings)


@pytest.mark.parametrize(
    ("labels", "listed", "position"),
    [
        ([1, 2, 3], "1", 0),
        ([1, 2, 3], 0, 0),
        ([2020, 2021, 2022], 2021, 1),
        ([2, 1, 0], 1, 1),
        (["1", "2", "3"], 1, 1),
    ],
)
def test_an_integer_with_one_meaning_is_taken(labels, listed, position):
    model = memorise(
        pd.DataFrame(X, columns=labels), Y, categorical_features=[listed], monotonic_cst=[0, 0, 1]
    )
    assert np.flatnonzero(model._model.schema.n_levels).tolist() == [position]


def test_a_plot_refuses_an_ambiguous_integer():
    explanation = memorise(NUMBERED, Y).explain(NUMBERED)
    with pytest.raises(ValueError, match="feature=1 is ambiguous"):
        plot.effect(explanation, 1)
    assert plot.effect(explanation, 3, ax=Figure().add_subplot()).get_xlabel() == "3"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.arange(200)),
        ("n", RANDOM.permutation(200) + 1001.0),
        ("Unnamed: 0", RANDOM.permutation(300)[:200]),
    ],
)
def test_a_column_that_numbers_the_rows_is_named(name, values):
    with pytest.warns(UserWarning, match=f"column '{name}' seems only to number the rows"):
        memorise(NAMED.assign(**{name: values}), Y)


def test_other_integers_are_not_taken_for_row_numbers():
    table = NAMED.assign(price=RANDOM.permutation(300)[:200], id=np.arange(200) % 150)
    assert memorise(table, Y).n_features_in_ == 5


@pytest.mark.parametrize("held", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
def test_a_column_that_arrives_empty_is_named_if_it_had_no_gaps(held):
    fitted, later = X.astype(float), X.astype(float)
    fitted[0, 0] = later[:, 0] = later[1:, 1] = np.nan
    model = pickle.loads(pickle.dumps(memorise(held(fitted), Y)))
    model.predict(held(later))
    later[0, 1] = np.nan
    model.predict(held(later[:1]))
    with pytest.warns(UserWarning, match=r"no values in columns that had no gaps in fit: 1\."):
        model.predict(held(later))


@pytest.mark.parametrize("later", [X, X[:1].astype(float), X.tolist(), pd.DataFrame(X)])
def test_a_table_without_names_after_one_with_them_is_warned_of(later):
    model = memorise(NAMED, Y)
    with pytest.warns(UserWarning, match="no column names.*'a', 'b', 'c'"):
        assert_array_equal(model.predict(later), model.predict(NAMED[: len(later)]))


def peak_bytes(table):
    tracemalloc.start()
    try:
        Schema.learn(Source(table), Declared("auto"), None)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_sparse_columns_of_pandas_stay_sparse():
    levels = RANDOM.integers(0, 200, 5000)
    table = pd.get_dummies(levels, prefix="is", sparse=True).assign(size=RANDOM.random(5000))
    y, weights = levels % 7 + table["size"].to_numpy(), RANDOM.integers(0, 2, 5000)
    dense = {name: np.asarray(table[name], float) for name in table}
    model, oracle = (memorise(each, y, weights, max_depth=6) for each in (table, dense))
    assert_array_equal(model.predict(table.iloc[:, ::-1]), oracle.predict(dense))
    assert_array_equal(model.explain(table[:3]).data, table[:3].to_numpy(float))
    assert peak_bytes(table) < 8 * table.size / 4


def test_dicts_with_many_keys_stay_sparse():
    records = [
        {f"n{i % 300}": i / 2, f"i{i % 7}": i % 5, f"t{i % 11}": "ab"[i % 2]} for i in range(2000)
    ]
    found, expected = (
        Schema.learn(Source(each), Declared("auto"), None)
        for each in (records, pd.DataFrame(records))
    )
    assert found[0].columns == expected[0].columns
    assert_array_equal(found[1].values.toarray(), expected[1].values)
    assert peak_bytes(records) < expected[1].values.nbytes / 4


@pytest.mark.parametrize("row", [list, tuple, np.array])
def test_one_long_cell_does_not_widen_the_others(row):
    rows = [row([i / 4, "a" * (5000 if i == 7 else 1)]) for i in range(1000)]
    assert peak_bytes(rows) < 1_000_000
    with pytest.raises(ValueError, match="same number of values in every row"):
        Source([*rows, row(["a"])])


def test_a_declared_time_column_may_number_the_rows():
    X = {"step": np.arange(200), "x": np.arange(200) % 7}
    model = memorise(X, X["x"], time_column="step")
    assert model.n_features_in_ == 2
    with pytest.warns(UserWarning, match="number the rows.*time_column"):
        model.set_params(time_column="auto").fit(X, X["x"])
