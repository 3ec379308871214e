"""Nothing that is there for speed changes a bit of the model."""

import math
import os
import pickle
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from oracle import Rules
from problems import COLUMNS, assert_same_model, fingerprint, make_problem

from cgboost import CGBoostRegressor
from cgboost.runtime import cpus
from cgboost.runtime.dispatch import INSTRUCTION_SET
from cgboost.tree.settings import forced

MIXED = ["smooth", *COLUMNS, "smooth"]
RULES = Rules(n_estimators=3, learning_rate=0.5, max_depth=6)
DEEP = RULES._replace(n_estimators=2, max_depth=None)
PLAIN = {
    "signal": (make_problem(9000, MIXED, missing=0.1), RULES),
    "noise": (make_problem(5000, ["smooth"] * 5, "noise"), RULES._replace(max_depth=12)),
    "spike": (make_problem(5000, MIXED, "spike"), RULES._replace(min_samples_leaf=10)),
    "ties": (make_problem(1000, MIXED, "coins", missing=0.3), DEEP),
    "missing": (make_problem(3000, ["smooth", "constant"] * 3, "noise", missing=0.4), DEEP),
    "cliff": (make_problem(1000, ["tied", "few", "smooth"], "cliff"), DEEP),
    "light rows": (make_problem(1000, ["smooth", "tied"], "noise", weights="wide"), DEEP),
    "outliers": (make_problem(3000, MIXED, "outliers", weights="wide"), RULES),
    "wide": (make_problem(600, MIXED * 8, missing=0.1), RULES),
    "two classes": (
        make_problem(5000, MIXED, n_classes=2, weights="fractional", missing=0.1),
        RULES._replace(max_depth=None, max_leaf_nodes=40, l2_regularization=1.0),
    ),
    "four classes": (
        make_problem(2000, MIXED, n_classes=4),
        RULES._replace(l1_regularization=0.5, min_hessian_leaf=1.0),
    ),
    "constrained": (
        make_problem(5000, ["smooth"] * 4, missing=0.1),
        RULES._replace(monotonic_cst=[1, 0, -1, 1], interaction_cst=[[0, 3], [0, 1, 2]]),
    ),
}
CASES = PLAIN | {
    "sampled": (make_problem(5000, MIXED), RULES._replace(subsample=0.5, max_features=0.6)),
    "few columns": (make_problem(5000, MIXED), RULES._replace(max_features=0.25)),
}

TUNINGS = [
    {},
    {"n_blocks": 1},
    {"n_blocks": 7},
    {"n_blocks": 1000},
    {"n_blocks": 10**6, "min_cells": 1},
    {"collect": "walk"},
    {"collect": "scan"},
    {"min_cells": 1, "cells_per_root_row": 0.1},
    {"min_cells": 10**6},
    {"subtracts": True},
    {"subtracts": False},
    {"sums_bytes": 0},
    {"sums_bytes": 100_000},
    {"task_rows": 50},
]


def fit(case, n_jobs=1, **tuning):
    problem, rules = CASES[case]
    with forced(**tuning):
        return problem.fit(rules, n_jobs=n_jobs)


@cache
def without_the_bound(case):
    return fit(case, bound_scale=math.inf)


def assert_unchanged(model, case):
    assert_same_model(model, without_the_bound(case), CASES[case][0].X)


@pytest.mark.parametrize("tuning", TUNINGS, ids=str)
def test_tuning(tuning):
    for case in CASES:
        assert_unchanged(fit(case, **tuning), case)


def test_a_bound_one_thousandth_too_tight_is_caught():
    with pytest.raises(AssertionError):
        test_tuning({"bound_scale": 0.999})


@pytest.mark.parametrize("n_jobs", [2, 3, 7])
@pytest.mark.parametrize("task_rows", [64, 2000])
def test_thread_count(n_jobs, task_rows, monkeypatch):
    monkeypatch.setattr(cpus, "_CELLS_PER_THREAD", 1)
    for case, (problem, rules) in CASES.items():
        expected_threads, seen = threading.active_count() + n_jobs - 1, set()
        with forced(task_rows=task_rows):
            model = problem.fit(
                rules,
                n_jobs=n_jobs,
                callbacks=lambda _, seen=seen: seen.add(threading.active_count()),
            )
        assert seen == {expected_threads}
        assert_unchanged(model, case)


def fingerprints():
    return {case: fingerprint(fit(case), CASES[case][0].X) for case in CASES}


def test_instruction_set():
    if INSTRUCTION_SET == "baseline":
        pytest.skip("there is no wider instruction set to compare with")
    program = (
        "import pickle, sys, test_invariance as t;"
        "pickle.dump((t.INSTRUCTION_SET, t.fingerprints()), sys.stdout.buffer)"
    )
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"CGBOOST_ISA": "baseline", "PYTHONPATH": path}
    output = subprocess.check_output([sys.executable, "-P", "-c", program], env=environment)
    name, found = pickle.loads(output)
    assert name == "baseline"
    assert [case for case, expected in fingerprints().items() if found[case] != expected] == []


@pytest.mark.parametrize("case", PLAIN)
def test_row_order(case):
    problem, rules = CASES[case]
    for order in np.random.default_rng(0).permutation(len(problem.y)), problem.y.argsort():
        model = problem.take(order).fit(rules)
        assert_unchanged(model, case)
        losses = [m.history_["train_loss"].tolist() for m in (model, without_the_bound(case))]
        assert losses[0] == losses[1]


@pytest.mark.parametrize("case", PLAIN)
def test_whole_weights_are_repeated_rows(case):
    problem, rules = CASES[case]
    n_rows, rules = len(problem.y), rules._replace(min_samples_leaf=1)
    repeats = np.random.default_rng(0).integers(0, 4, n_rows)
    weighted = problem._replace(weights=repeats).fit(rules)
    repeated = problem._replace(weights=np.ones(n_rows)).take(np.arange(n_rows).repeat(repeats))
    assert_same_model(weighted, repeated.fit(rules), problem.X, without=["count"])


@pytest.mark.parametrize("missing", [0.0, 0.2])
def test_late_rounds_that_peel_one_large_node(missing):
    """Cells adapt from tree to tree, and a parent's walk rules them out for its descendants."""
    rng = np.random.default_rng(0)
    X = np.where(rng.random((6000, 4)) < missing, np.nan, rng.normal(size=(6000, 4)))
    y = rng.standard_t(3, 6000)
    settings = {"n_estimators": 40, "learning_rate": 0.5, "max_depth": 8, "min_samples_leaf": 3}
    with forced(bound_scale=math.inf):
        unbounded = CGBoostRegressor(**settings).fit(X, y)
    for choices in {}, {"n_blocks": 40}:
        with forced(**choices):
            assert_same_model(CGBoostRegressor(**settings).fit(X, y), unbounded, X)
