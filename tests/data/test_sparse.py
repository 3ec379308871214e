"""A sparse matrix gives the model that its dense twin gives, to the bit."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from oracle import Rules
from problems import assert_same_model, make_problem, raw_scores
from tables import memorise

from cgboost.runtime import cpus
from cgboost.tree.settings import forced

KINDS = ["smooth", "tied", "few", "extreme", "constant", "adjacent", "smooth", "smooth", "tied"]
DENSITIES = [0.4, 0.7, 0.1, 0.5, 0.3, 1.0, 0.0, 0.01, 0.05]
RULES = {
    "deep": Rules(max_depth=9),
    "best_first": Rules(max_leaf_nodes=20),
    "floors": Rules(max_depth=5, min_samples_leaf=12, l1_regularization=0.5, l2_regularization=2),
    "sampled": Rules(max_depth=6, subsample=0.5, max_features=0.5),
    "constrained": Rules(
        max_depth=5, monotonic_cst=[1, -1] + [0] * 7, interaction_cst=[[0, 1, 8], [2, 3]]
    ),
}
TUNINGS = [
    {},
    {"cached_cells": 0, "task_rows": 64},
    {"n_blocks": 6, "min_cells": 2, "collect": "walk", "task_rows": 64},
    {"n_blocks": 40, "min_cells": 2, "collect": "scan", "sums_bytes": 1},
]


def sparse_problem(n_rows, seed=0, **options):
    problem = make_problem(n_rows, KINDS, seed=seed, **options)
    X = np.where(np.random.default_rng(seed + 1).random(problem.X.shape) < DENSITIES, problem.X, 0)
    X[:, 1] = -np.abs(X[:, 1])  # zero is this column's highest value
    return problem._replace(X=X)


def assert_same_as_dense(problem, rules):
    dense, matrix = problem.fit(rules), sp.csr_array(problem.X)
    for tuning in TUNINGS:
        with forced(**tuning):
            model = problem._replace(X=matrix).fit(rules, n_jobs=2)
        assert_same_model(model, dense, problem.X)
    assert_array_equal(raw_scores(dense, matrix), raw_scores(dense, problem.X))


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize(
    ("n_rows", "options"),
    [
        (40, {"target": "coins"}),
        (700, {"missing": 0.2, "weights": "whole", "n_classes": 3}),
        (4000, {"missing": 0.1, "weights": "fractional"}),
    ],
)
def test_sparse_equals_dense(rules, n_rows, options):
    rules = RULES[rules]._replace(n_estimators=3, learning_rate=0.5)
    if rules.monotonic_cst and options.get("n_classes"):
        options = options | {"n_classes": 2}
    assert_same_as_dense(sparse_problem(n_rows, **options), rules)


@pytest.mark.parametrize("density", [0.02, 0.3])
def test_indicators_in_short_and_long_rows_equal_dense_ones(density, monkeypatch):
    monkeypatch.setattr(cpus, "_CELLS_PER_THREAD", 1)
    rng = np.random.default_rng(0)
    problem = make_problem(3000, ["smooth"] * 150)
    X = (rng.random(problem.X.shape) < density) * rng.choice([1.0, 1.0, -2.0], 150)
    problem = problem._replace(X=X, y=X @ rng.normal(size=150) + rng.normal(size=3000))
    assert_same_as_dense(problem, Rules(n_estimators=3, max_depth=7, min_samples_leaf=9))


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, (60, 4)) * (rng.random((60, 4)) < 0.5)
    return X, X[:, 0] * X[:, 1] + rng.normal(size=60)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("container", [sp.csr_array, sp.csr_matrix])
def test_every_format_and_type(counts, form, container):
    X, y = counts
    weights = np.arange(60) % 3
    for dtype in [bool, np.int8, np.int64, np.float32]:
        dense = X.astype(dtype)
        model = memorise(container(dense).asformat(form), y, weights)
        assert_same_model(model, memorise(dense, y, weights), dense)


def test_an_untidy_matrix_is_read_and_left_as_it_was(counts):
    X, y = counts
    # Each row stores x - 1 and then 1 for every column, backwards.
    data = np.hstack([X[:, ::-1] - 1.0, np.ones(X.shape)]).ravel()
    matrix = sp.csr_array((data, np.tile([3, 2, 1, 0], 120), np.arange(61) * 8))
    before = [part.copy() for part in (matrix.data, matrix.indices, matrix.indptr)]
    assert_same_model(memorise(matrix, y), memorise(X, y), matrix)
    for part, copy in zip((matrix.data, matrix.indices, matrix.indptr), before, strict=True):
        assert_array_equal(part, copy)


def test_a_matrix_with_no_entries_gives_the_mean():
    matrix = sp.csr_array((4, 3))
    assert_array_equal(memorise(matrix, [1, 2, 3, 6]).predict(matrix), [3] * 4)


def test_a_wide_matrix_is_not_made_dense():
    rng = np.random.default_rng(0)
    places = rng.integers(0, 20_000, (2, 50_000))
    matrix = sp.coo_array((rng.normal(size=50_000), tuple(places)), shape=(20_000, 20_000))
    tracemalloc.start()
    try:
        memorise(matrix, rng.normal(size=20_000), max_depth=3).predict(matrix)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20_000**2 / 2  # half a byte for each cell of the dense table


def test_what_a_sparse_matrix_cannot_do_is_refused(counts):
    X, y = counts
    matrix = sp.csr_array(X)
    with pytest.raises(ValueError, match="categorical_features cannot be used with a sparse"):
        memorise(matrix, y, categorical_features=[0])
    with pytest.raises(ValueError, match="X is sparse, but column 2"):
        memorise(X, y, categorical_features=[2]).predict(matrix)
    with pytest.raises(ValueError, match="Complex data not supported"):
        memorise(matrix * 1j, y)
    with pytest.raises(ValueError, match=r"column 1 .*float64 would merge"):
        memorise(sp.csr_array([[0, 2**53], [0, 2**53 + 1]]), [0, 1])
    with pytest.raises(ValueError, match="the limits are"):
        memorise(sp.coo_array((2**31, 5)), y)
    matrix.indices[0] = 99
    with pytest.raises(ValueError, match="indices"):
        memorise(matrix, y)
