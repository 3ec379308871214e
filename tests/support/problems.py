"""Awkward tables for the tests of exactness, and ways to compare the models fitted to them."""

from typing import NamedTuple

import numpy as np
import oracle
from numpy.testing import assert_allclose
from oracle import Rules

from cgboost import CGBoostClassifier, CGBoostRegressor
from cgboost.losses import LogLoss

EXTREMES = [-np.inf, -1.7e308, -1.0, -5e-324, -0.0, 0.0, 5e-324, 1.0, 1e308, 1.7e308, np.inf]

COLUMNS = {
    "smooth": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: rng.normal(size=n).round(1),
    "few": lambda rng, n: rng.integers(0, 4, n),
    "mostly_zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.4),
    "adjacent": lambda rng, n: 1 + rng.integers(0, n, n) * 2.0**-52,
    "extreme": lambda rng, n: np.where(
        rng.random(n) < 0.5, rng.choice(EXTREMES, n), rng.normal(size=n)
    ),
    "constant": lambda rng, n: np.ones(n),
}

# Each takes the columns' ranks, from 0 to 1 with NaN last.
TARGETS = {
    "signal": lambda rng, r: np.sin(9 * r[0]) + r[0] * r[-1] + rng.normal(0, 0.3, r[0].shape),
    "noise": lambda rng, r: rng.normal(size=r[0].shape),
    "spike": lambda rng, r: 9.0 * (abs(r[0] - 0.47) < 0.004) + rng.normal(0, 0.1, r[0].shape),
    "steps": lambda rng, r: (r[0] > rng.random()) + 2.0 * (r[-1] > rng.random()),
    "coins": lambda rng, r: rng.integers(0, 2, r[0].shape) * 1.0,  # many gains tie
    "cliff": lambda rng, r: 1e5 * (r[0] > 0.5) + rng.normal(size=r[0].shape),  # gains cancel
    "outliers": lambda rng, r: rng.standard_cauchy(r[0].shape) ** 3,
}

WEIGHTS = {
    "none": lambda rng, n: np.ones(n),
    "whole": lambda rng, n: rng.integers(1, 5, n) * 1.0,
    "fractional": lambda rng, n: rng.uniform(1, 3, n),
    "wide": lambda rng, n: np.append(10 ** rng.uniform(-6, 6, n - 1), 1e6),
}


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    n_classes: int  # 0 for regression

    def take(self, rows):
        return Problem(self.X[rows], self.y[rows], self.weights[rows], self.n_classes)

    def fit(self, rules, **others):
        kind = CGBoostClassifier if self.n_classes else CGBoostRegressor
        return kind(**rules._asdict(), **others).fit(self.X, self.y, self.weights)


def make_problem(
    n_rows, columns, target="signal", *, weights="none", missing=0.0, n_classes=0, seed=0
):
    """`columns` names kinds in COLUMNS. `missing` is the share of NaN in every other column."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in columns]).astype(float)
    X[:, ::2][rng.random(X[:, ::2].shape) < missing] = np.nan
    y = TARGETS[target](rng, X.argsort(axis=0, kind="stable").argsort(axis=0).T / n_rows)
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
        y[:n_classes] = range(n_classes)
    return Problem(X, y, WEIGHTS[weights](rng, n_rows), n_classes)


def raw_scores(model, X):
    return getattr(model, "decision_function", model.predict)(X, offset=0)


def fingerprint(model, X, without=()):
    """Every bit of the trees and of the scores that they give."""
    columns = model.dump() | {"scores": raw_scores(model, X)}
    return {
        name: column.tolist() if column.dtype == object else column.tobytes()
        for name, column in columns.items()
        if name not in (*without, "feature_name")
    }


def assert_same_model(a, b, X, without=()):
    first, second = fingerprint(a, X, without), fingerprint(b, X, without)
    assert [name for name in first if first[name] != second[name]] == []


def checked_derivatives(problem, raw):
    """NumPy's exp differs from the package's in the last bit, which is enough to break a tie."""
    expected = oracle.derivatives(problem.y, raw, problem.n_classes)
    if not problem.n_classes:
        return expected
    scores = raw[:, 0] if problem.n_classes == 2 else raw
    loss = LogLoss()
    found = [of(problem.y, scores).reshape(raw.shape) for of in (loss.gradient, loss.hessian)]
    assert_allclose(found, expected, rtol=0, atol=1e-14)
    return found


def assert_matches_oracle(model, problem, rules: Rules):
    """By induction: the start is right, and each round is right given the scores before it."""
    X, y, weights = problem.X.astype(float), problem.y, problem.weights
    start, nodes = model._model.ensemble.start, model.dump()
    scale = max(np.abs(y).max(), 1)
    assert_allclose(start, oracle.best_start(y, weights, problem.n_classes), atol=1e-13 * scale)
    raw, n_trees = np.tile(start, (len(X), 1)), 0
    stages = model.staged_decision_function if problem.n_classes else model.staged_predict
    for index, scores in enumerate(stages(problem.X)):
        gradient, hessian = checked_derivatives(problem, raw)
        trees = list(oracle.boost_round(X, gradient, hessian, weights, index, rules))
        for tree in trees:
            if problem.n_classes:
                oracle.hold_large_steps(tree, rules, raw.shape[1])
            found = {name: column[nodes["tree"] == n_trees] for name, column in nodes.items()}
            assert_same_tree(found, tree, f"tree {n_trees}")
            n_trees += 1
        moves = np.column_stack([tree.predict(X) for tree in trees])
        slack = 1e-12 * max(np.abs(raw).max(), np.abs(moves).max())
        assert_allclose(scores.reshape(raw.shape), raw + moves, rtol=0, atol=slack)
        raw = scores.reshape(raw.shape).copy()
    assert n_trees == rules.n_estimators * raw.shape[1]


def assert_same_tree(found, tree, label):
    for name, column in tree.dump().items():
        assert np.array_equal(found[name], column, equal_nan=True), (label, name, found, column)
    values, slack = np.transpose([(node.value, node.slack) for node in tree.nodes])
    assert np.all(np.abs(found["value"] - values) <= slack), (label, found["value"], values)
