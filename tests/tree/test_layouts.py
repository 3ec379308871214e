"""Tables whose shapes reach each way of packing, adding and sorting rows, against brute force."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from oracle import Rules
from problems import Problem, assert_matches_oracle, assert_same_model, make_problem

from cgboost import CGBoostRegressor
from cgboost.runtime import cpus
from cgboost.tree.settings import forced

RULES = Rules(n_estimators=2, learning_rate=0.5, max_depth=3, min_samples_leaf=5)
COLUMN_SETS = {
    "joined codes": ["few", "few", "constant", "few", "tied", "few", "constant", "few", "smooth"],
    "half a cache line": ["smooth"] * 3,
    "one cache line": ["smooth"] * 26,
    "two packs in a line": ["few"] * 37,
    "pairs apart": ["smooth", "few", "smooth"] * 20,
}


@pytest.mark.parametrize("n_classes", [0, 2], ids=["half cells", "whole cells"])
@pytest.mark.parametrize("subsample", [1.0, 0.8, 0.5])
@pytest.mark.parametrize("columns", COLUMN_SETS)
def test_records(columns, subsample, n_classes, monkeypatch):
    monkeypatch.setattr(cpus, "_CELLS_PER_THREAD", 1)
    problem = make_problem(9000, COLUMN_SETS[columns], missing=0.05, n_classes=n_classes)
    rules = RULES._replace(subsample=subsample)
    model = problem.fit(rules, n_jobs=1)
    assert_matches_oracle(model, problem, rules)
    with forced(task_rows=100):  # as on a long table, the root is added up as it is quantised
        for n_jobs in (
            1,
            3,
            40,
        ):  # with many, tasks also share a partial's columns and a column's cells
            assert_same_model(problem.fit(rules, n_jobs=n_jobs), model, problem.X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columns_too_long_to_sort_in_cache(dtype):
    problem = make_problem(300_000, ["extreme", "adjacent", "mostly_zero"], missing=0.01)
    with np.errstate(over="ignore"):
        problem = problem._replace(X=problem.X.astype(dtype))
    rules = RULES._replace(n_estimators=1)
    assert_matches_oracle(problem.fit(rules), problem, rules)


def test_the_widest_codes():
    problem = make_problem(30_000, ["smooth"] * 9, missing=0.01)
    with forced(n_blocks=10**6, min_cells=10**6):  # 15 bits, and a sign for NaN
        assert_matches_oracle(problem.fit(RULES), problem, RULES)


def test_joined_categories_equal_the_same_ones_apart():
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 4, (20_000, 3))
    y = np.sin(levels @ [1, 4, 16]) + rng.normal(0, 0.1, len(levels))
    joined = pd.DataFrame(levels, columns=["a", "b", "c"]).astype("category")
    apart = joined.copy()
    for position in 1, 3:  # too wide to join, and never allowed to split
        apart.insert(position, f"spacer {position}", rng.normal(size=len(y)))
    first = CGBoostRegressor(**RULES._asdict()).fit(joined, y)
    rules = RULES._replace(interaction_cst=[[0, 2, 4], [1], [3]])
    second = CGBoostRegressor(**rules._asdict()).fit(apart, y)
    assert np.array_equal(first.predict(joined), second.predict(apart))


@pytest.mark.parametrize("n_jobs", [2, 5])
def test_deep_subtrees_grow_the_same_over_many_tasks(n_jobs, monkeypatch):
    monkeypatch.setattr(cpus, "_CELLS_PER_THREAD", 1)
    x = np.arange(6000.0)
    y = x // 500 * 100 + x % 2  # within each step, every split peels off one row
    problem = Problem(x[:, None], y, np.ones(len(x)), 0)
    rules = RULES._replace(max_depth=None, min_samples_leaf=1, l2_regularization=0.0)
    expected = problem.fit(rules, n_jobs=1)
    assert len(expected.dump()["tree"]) == 2 * (2 * len(x) - 1)
    with forced(task_rows=1):  # threads hand their subtrees back unfinished, as Ctrl-C needs
        assert_same_model(problem.fit(rules, n_jobs=n_jobs), expected, problem.X)


@pytest.mark.parametrize(
    "changes",
    [{}, {"max_features": 0.5}, {"max_features": 0.3}, {"monotonic_cst": [1, 0, 0, -1, 0, 0]}],
)
def test_columns_in_the_same_order(changes):
    problem = make_problem(700, ["smooth", "tied"], missing=0.1)
    X = np.c_[problem.X, 2 * problem.X, problem.X]
    X[5, 4] = 9  # too small a difference for a sample to see
    problem, rules = problem._replace(X=X), RULES._replace(**changes)
    assert_matches_oracle(problem.fit(rules), problem, rules)


@pytest.mark.parametrize("subsample", [1.0, 0.6])
def test_long_sparse_columns_equal_dense_ones(subsample, monkeypatch):
    monkeypatch.setattr(cpus, "_CELLS_PER_THREAD", 1)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 6)) * (
        rng.random((40_000, 6)) < [0.6, 0.2, 0.03, 0.003, 4e-4, 0.1]
    )
    X[:, 5] = X[:, 5] != 0
    y = np.sin(3 * X) @ [1, 1, 3, 9, 20, 1] + rng.normal(size=len(X))
    X[::97, 1] = np.nan
    settings = {"n_estimators": 3, "max_depth": 9, "subsample": subsample}
    expected = CGBoostRegressor(**settings).fit(X, y)
    for n_jobs in 1, 5:
        model = CGBoostRegressor(**settings, n_jobs=n_jobs).fit(scipy.sparse.csr_array(X), y)
        assert_same_model(model, expected, X)
