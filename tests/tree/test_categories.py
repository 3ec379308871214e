"""Splits on categories: against brute force, and as a user meets them."""

import category_oracle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Rules
from problems import WEIGHTS, Problem, assert_same_model, raw_scores
from tables import assert_predicts, memorise

from cgboost import CGBoostRegressor
from cgboost.data.columns.levels import MAX_LEVELS
from cgboost.tree.settings import forced

CATEGORICAL = [0, 2, 3]
RULES = {
    "deep": Rules(max_depth=7),
    "best_first": Rules(max_leaf_nodes=9),
    "floors": Rules(max_depth=4, min_samples_leaf=15, min_hessian_leaf=6.0, min_gain=0.5),
    "penalties": Rules(max_depth=4, l1_regularization=1.5, l2_regularization=4.0),
    "sampled": Rules(max_depth=4, subsample=0.6, max_features=0.5),
    "monotone": Rules(max_depth=5, monotonic_cst=[0, 1, 0, 0]),
    "interactions": Rules(max_depth=4, interaction_cst=[[0, 1], [2, 3]]),
}


def make_problem(n_rows, n_levels, weights="none", n_classes=0, seed=0):
    """Columns: many levels of uneven size, a number, two levels, and a few levels."""
    rng = np.random.default_rng(seed)
    many = (rng.random(n_rows) ** 2 * n_levels).astype(int)
    x, two, few = rng.normal(size=n_rows), rng.integers(0, 2, n_rows), rng.integers(0, 6, n_rows)
    y = rng.normal(size=n_levels)[many] + x * (few % 2) + two + rng.normal(0, 0.5, n_rows)
    X = np.column_stack([many, x, two, few])
    is_missing = rng.random(X.shape) < [0.1, 0.1, 0, 0.02]
    X[is_missing], y = np.nan, y + is_missing[:, 0]
    if n_classes:
        y = np.searchsorted(np.quantile(y, [0.4]), y)
    return Problem(X, y, WEIGHTS[weights](rng, n_rows), n_classes)


def strangers(X):
    """New combinations of levels, with some that are unseen or missing."""
    rng = np.random.default_rng(0)
    X = rng.permuted(X, axis=0)
    X[rng.random(X.shape) < 0.1] = 9999
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


def assert_matches_brute_force(problem, rules):
    model = problem.fit(rules, categorical_features=CATEGORICAL)
    with pytest.warns(UserWarning, match="not seen in fit"):
        category_oracle.assert_matches(model, problem, rules, CATEGORICAL, strangers(problem.X))
    assert np.isin(model.dump()["feature"], CATEGORICAL).any()


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize(
    ("n_levels", "weights", "n_classes"),
    [(3, "none", 0), (33, "whole", 2), (70, "fractional", 0), (600, "none", 2)],
)
def test_trees_match_brute_force(rules, n_levels, weights, n_classes):
    problem = make_problem(max(400, 2 * n_levels), n_levels, weights, n_classes)
    assert_matches_brute_force(problem, RULES[rules]._replace(n_estimators=2, learning_rate=0.5))


@pytest.mark.parametrize("weights", ["none", "fractional"])
@pytest.mark.parametrize("rules", ["deep", "best_first", "monotone"])
def test_threads_row_order_and_tuning_change_nothing(weights, rules):
    problem = make_problem(6000, 700, weights, n_classes=2)
    rules = RULES[rules]._replace(n_estimators=3, learning_rate=0.5)
    model = problem.fit(rules, categorical_features=CATEGORICAL, n_jobs=1)
    shuffled = problem.take(np.random.default_rng(1).permutation(6000))
    for tuning in [{"task_rows": 64}, {"n_blocks": 4, "min_cells": 2}, {"sums_bytes": 1}]:
        with forced(**tuning):
            other = shuffled.fit(rules, categorical_features=CATEGORICAL, n_jobs=3)
        assert_same_model(model, other, problem.X)


def test_a_whole_weight_is_a_repeated_row():
    problem, rules = make_problem(500, 20, "whole"), Rules(max_depth=5)
    repeated = problem.take(np.repeat(np.arange(500), problem.weights.astype(int)))
    models = [
        rows.fit(rules, categorical_features=CATEGORICAL)
        for rows in (problem, repeated._replace(weights=None))
    ]
    assert_allclose(*(raw_scores(model, problem.X) for model in models), atol=1e-12)


def test_a_monotone_column_stays_monotone_in_every_category():
    problem = make_problem(2000, 12)
    model = problem.fit(RULES["monotone"]._replace(n_estimators=8), categorical_features=[0, 2, 3])
    curves = np.repeat(problem.X[:100], 40, axis=0)
    curves[:, 1] = np.tile(np.linspace(-3, 3, 40), 100)
    assert np.diff(model.predict(curves).reshape(100, 40)).min() >= 0


def frame(levels):
    return pd.DataFrame({"shop": list(levels)})


@pytest.mark.parametrize(("heaviest", "value"), [(0, 0), (1, 10), (2, 20)])
def test_an_unseen_level_goes_with_the_heavier_child(heaviest, value):
    model = memorise(frame("abc"), [0, 10, 20], np.where(np.arange(3) == heaviest, 5, 1))
    with pytest.warns(UserWarning, match=r"'shop' .* 25% of rows: 'z'") as caught:
        assert_predicts(model, frame("abcz"), [0, 10, 20, value])
    assert caught[0].filename.endswith("tables.py")
    with pytest.warns(UserWarning, match="'shop' .*'z'"):
        assert model._model.schema.columns[0].encode_one("z", "'shop'") == -1
    assert_predicts(model, frame([None]), [value])


def test_a_level_with_no_weight_is_not_learnt():
    for X in [frame("abcd"), frame("abcd").astype("category")]:
        model = memorise(X, [0, 1, 2, 3], [1, 0, 1, 1])
        assert model._model.schema.columns[0].levels == ("a", "c", "d")


def test_one_split_parts_five_thousand_levels():
    codes = np.tile(np.arange(5000), 3)
    y = np.random.default_rng(0).integers(0, 2, 5000)[codes]
    X = frame(f"shop {code}" if code else None for code in codes)
    assert_predicts(memorise(X, y, max_depth=1), X, y)


def test_the_rarest_levels_past_the_limit_are_pooled():
    codes = np.append(np.arange(40_000), [39_999, 39_998])
    is_kept = (codes < MAX_LEVELS - 3) | (codes >= 39_998)
    y = np.where(is_kept, codes % 2, 1)
    with pytest.warns(UserWarning, match="column 0 has over 32,760 levels, so the 7,241 rarest"):
        model = memorise(codes[:, None], y, max_depth=1, categorical_features=[0])
    assert_array_equal(model._model.schema.columns[0].levels, np.unique(codes[is_kept]))
    assert_predicts(model, codes[:, None], y)
    assert_predicts(model, [[-5]], [1])


def test_categories_have_no_order_to_constrain():
    with pytest.raises(ValueError, match="'shop', whose categories have no order"):
        CGBoostRegressor(monotonic_cst={"shop": 1}).fit(frame("abab"), [0, 1, 0, 1])
