"""Dicts and pandas' sparse columns are held by their entries, and act as the dense table does."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from problems import assert_same_model, make_problem
from sklearn.tree import DecisionTreeRegressor
from tables import memorise
from test_sparse import DENSITIES, KINDS, RULES, TUNINGS

from cgboost import CGBoostRegressor, GenericBoostingRegressor
from cgboost.data.columns.schema import Declared, Schema, Source
from cgboost.data.sources import source
from cgboost.data.sources.entries import EntryTable
from cgboost.tree.settings import forced

FILLS = {"missing": [np.nan] * 9, "mixed": [np.nan, 0.3, 0, -np.inf, 1, np.nan, 0, 7, np.nan]}


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(source, "_LEAST_SPARSE_COLUMNS", 0)
    monkeypatch.setattr(source, "_LEAST_SPARSE_SIZE", 2 * len(KINDS))
    monkeypatch.setattr(source, "_MOST_STORED_SHARE", 0.7)


def as_records(frame):
    rows = frame.to_dict("records")
    return [rows[0], *({key: x for key, x in row.items() if x == x} for row in rows[1:])]


def as_sparse_columns(frame, fills):
    return frame.astype(
        {name: pd.SparseDtype(float, fill) for name, fill in zip(frame, fills, strict=True)}
    )


def absent_problem(n_rows, fills, **options):
    problem = make_problem(n_rows, KINDS, missing=0.1, **options)
    is_stored = np.random.default_rng(1).random(problem.X.shape) < DENSITIES
    X = pd.DataFrame(np.where(is_stored, problem.X, fills), columns=list("abcdefghi"))
    return problem._replace(X=X)


def is_held_by_entries(X):
    return isinstance(Schema.learn(Source(X), Declared("auto"), None)[1].values, EntryTable)


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("form", ["dicts", *FILLS])
def test_every_result_is_that_of_the_dense_table(form, rules):
    fills = FILLS.get(form, FILLS["missing"])
    problem = absent_problem(1203, fills)
    problem = problem._replace(weights=np.arange(1203) % 3)
    X = as_records(problem.X) if form == "dicts" else as_sparse_columns(problem.X, fills)
    assert is_held_by_entries(X)
    rules = RULES[rules]._replace(n_estimators=3, learning_rate=0.5)
    dense = problem.fit(rules)
    for tuning in TUNINGS:
        with forced(**tuning):
            model = problem._replace(X=X).fit(rules, n_jobs=2)
        assert_same_model(model, dense, problem.X)
    assert_array_equal(model.predict(X), dense.predict(problem.X))
    assert_array_equal(model.apply(X), dense.apply(problem.X))
    found, expected = model.explain(X), dense.explain(problem.X)
    assert_array_equal(found.values, expected.values)
    assert_array_equal(found.data, expected.data)


@pytest.fixture
def events():
    """Rows with a few of many counts, some of them 0, beside columns of every other kind."""
    rng = np.random.default_rng(0)
    records = [
        {f"n{key}": int(rng.integers(3)) for key in rng.integers(300, size=4)}
        | {f"t{row % 3}": "abc"[rng.integers(3)], f"code{row % 2}": int(rng.integers(5))}
        | {"hours": rng.uniform(1, 2), "void": None, f"wide{row % 2}": 2**60 * int(rng.integers(3))}
        for row in range(600)
    ]
    frame = pd.DataFrame(records)
    signal = (
        (frame["t0"] == "b") + (frame["code1"] == 2) + frame.filter(regex="^n").eq(0).sum(axis=1)
    )
    assert is_held_by_entries(records)
    return records, frame, signal.to_numpy() + rng.random(600)


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 0.5, "n_iter_no_change": 2, "derived_features": None},
        {"n_estimators": 4, "categorical_features": ["code1"], "min_samples_leaf": 2},
        {"n_estimators": 4, "loss": "poisson", "exposure_column": "hours"},
    ],
    ids=["automatic", "listed", "exposure"],
)
def test_dicts_with_other_kinds_of_column(events, settings):
    records, frame, y = events
    learned = [Schema.learn(Source(X), Declared("auto"), None)[0].columns for X in (records, frame)]
    assert learned[0] == learned[1]
    model, dense = (CGBoostRegressor(**settings).fit(X, y) for X in (records, frame))
    for each, X in (model, records), (dense, frame):
        total = each.n_estimators_ + 2
        each.set_params(warm_start=True, n_estimators=total, n_iter_no_change="auto").fit(X, y)
    assert_array_equal(model.dump()["value"], dense.dump()["value"])
    assert_array_equal(model.predict(records), dense.predict(frame))


def test_other_estimators_get_the_dense_table(events):
    records, frame, y = events
    tree = DecisionTreeRegressor(max_depth=3, random_state=0)
    model, dense = (
        GenericBoostingRegressor(base_learner=tree, init=tree, n_estimators=2).fit(X, y)
        for X in (records, frame)
    )
    assert_array_equal(model.predict(records), dense.predict(frame))


def test_the_checks_of_a_table_still_apply(events):
    records, _, y = events
    with pytest.warns(UserWarning, match="'id' seems only to number the rows"):
        memorise([row | {"id": i} for i, row in enumerate(records)], y, max_depth=1)
    with pytest.raises(ValueError, match="float64 would merge"):
        memorise([{"big": 2**53}, {"big": 2**53 + 1}, *records[2:]], y)
    model = memorise(records, y, max_depth=1)
    with pytest.warns(UserWarning, match="no gaps in fit: 'hours'"):
        model.predict([row | {"hours": None} for row in records])


def test_memory_follows_the_entries():
    rng = np.random.default_rng(0)
    records = [{key: rng.normal() for key in rng.integers(3000, size=3)} for _ in range(10_000)]
    y = rng.normal(size=10_000)
    tracemalloc.start()
    try:
        memorise(records, y, max_depth=3).predict(records)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10_000 * 3000  # a byte for each value of the dense table
