"""Whole trees equal those of a search that tries every split."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from oracle import Rules
from problems import COLUMNS, TARGETS, WEIGHTS, Problem, assert_matches_oracle, make_problem

from cgboost.tree.settings import forced

pick = st.sampled_from
examples = settings(
    max_examples=int(os.environ.get("CGBOOST_EXAMPLES", "25")),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # the tables come from seeds, which do not shrink
    suppress_health_check=list(HealthCheck),
)

# Few blocks and few cells, so that small tables too are refined and coarsened.
tunings = st.just({}) | st.fixed_dictionaries(
    {
        "n_blocks": pick([16, 1, 3, 40, 300]),
        "collect": pick(["cheaper", "walk", "scan"]),
        "min_cells": pick([2, 8]),
        "cells_per_root_row": pick([0.3, 1.5]),
    }
)


@st.composite
def problems(draw, n_classes):
    problem = make_problem(
        draw(pick([400, 5, 37, 150, 1500])),
        ["smooth"] * draw(pick([1, 0])) + draw(st.lists(pick([*COLUMNS]), min_size=1, max_size=4)),
        draw(pick([*TARGETS])),
        weights=draw(pick([*WEIGHTS])),
        missing=draw(pick([0.0, 0.02, 0.4])),
        n_classes=n_classes,
        seed=draw(st.integers(0, 2**16)),
    )
    X = problem.X
    if draw(st.booleans()):  # a mirror image of a column ties with it on every split
        X = np.column_stack([X, -X[:, 0]])
    with np.errstate(over="ignore"):
        return problem._replace(X=X.astype(draw(pick([np.float64, np.float32]))))


@st.composite
def plain_rules(draw):
    depth, leaves = draw(pick([(4, None), (2, None), (None, 9), (3, 6)]))
    return Rules(
        n_estimators=2,
        learning_rate=draw(pick([0.3, 1.0])),
        max_depth=depth,
        max_leaf_nodes=leaves,
        min_samples_leaf=draw(pick([1, 1, 2, 15])),
        min_hessian_leaf=draw(pick([0.0, 0.0, 0.6, 5.0])),
        min_gain=draw(pick([0.0, 0.0, 0.5])),
        l2_regularization=draw(pick([0.0, 0.0, 1.0, 300.0])),
        l1_regularization=draw(pick([0.0, 0.0, 0.7])),
    )


def check(problem, rules, tuning):
    with forced(**tuning):
        model = problem.fit(rules)
    assert_matches_oracle(model, problem, rules)
    return model


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@examples
@given(data=st.data(), rules=plain_rules(), tuning=tunings)
def test_plain_settings(n_classes, data, rules, tuning):
    check(data.draw(problems(n_classes)), rules, tuning)


@pytest.mark.parametrize("n_classes", [0, 2])
@examples
@given(data=st.data(), rules=plain_rules(), tuning=tunings)
def test_sampling_and_constraints(n_classes, data, rules, tuning):
    problem = data.draw(problems(n_classes))
    width = problem.X.shape[1]
    directions = st.lists(pick([1, -1, 0]), min_size=width, max_size=width)
    group = st.lists(st.integers(0, width - 1), min_size=1, max_size=3, unique=True)
    rules = rules._replace(
        subsample=data.draw(pick([1.0, 0.6])),
        max_features=data.draw(pick([1.0, 0.7, 0.3])),
        monotonic_cst=data.draw(directions | st.none()),
        interaction_cst=data.draw(st.none() | st.lists(group, min_size=1, max_size=3)),
        random_state=data.draw(st.integers(0, 99)),
    )
    check(problem, rules, tuning)


@pytest.mark.parametrize("target", TARGETS)
def test_a_long_table_as_tuned(target):
    problem = make_problem(20_000, ["smooth", "tied", "mostly_zero"], target, missing=0.05)
    check(problem, Rules(max_depth=5), {})


def test_a_wide_table():
    check(make_problem(300, [*COLUMNS] * 10, missing=0.1), Rules(max_depth=3), {})


def test_a_tree_with_hundreds_of_leaves():
    model = check(make_problem(700, ["smooth", "tied"], "noise"), Rules(), {"collect": "walk"})
    assert np.sum(model.dump()["left"] < 0) == 700


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("missing_left", "cut"), [(True, 390), (False, 510)])
@pytest.mark.parametrize("n_blocks", [30, 35, 40, 45])
def test_a_step_at_the_edge_of_its_bound(sign, missing_left, cut, n_blocks):
    # A clean step reaches the top or bottom of its cell's box. The rival column is wrong about
    # one light row, so a box that is at all too small loses to it.
    x = np.append(np.arange(900.0), np.full(100, np.nan))
    is_left = np.where(np.isnan(x), missing_left, x < cut)
    X, weights = np.column_stack([is_left ^ (x == 0), x]), np.where(x == 0, 1.0, 1000.0)
    problem = Problem(X, sign * is_left * 1.0, weights, 0)
    assert check(problem, Rules(max_depth=1), {"n_blocks": n_blocks}).dump()["feature"][0] == 1


def test_tied_gains():
    problem = make_problem(400, ["few", "tied", "few", "smooth"], "coins", missing=0.2)
    check(problem, Rules(), {})


def test_a_spike_that_cancels_within_one_block():
    # No sum at a block's edge shows any sign of it.
    problem = make_problem(4000, ["smooth", "smooth"], "noise")
    order = problem.X[:, 1].argsort()
    problem.y[order[1700:1705]] += 200
    problem.y[order[1705:1710]] -= 200
    nodes = check(problem, Rules(max_depth=2), {"n_blocks": 8}).dump()
    assert (nodes["feature"][0], nodes["count"][1]) == (1, 1705)


def test_a_bound_one_thousandth_too_tight_is_caught():
    with pytest.raises(AssertionError), forced(bound_scale=0.999):
        test_tied_gains()
