"""Draws whole fits at random, through the public API, and checks all that must hold of each."""

import pickle
from typing import NamedTuple

import category_oracle
import numpy as np
import problems
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Rules
from problems import Problem, raw_scores

import cgboost
from cgboost.tree.settings import forced

N_ROWS = [3, 9, 40, 130, 130, 400, 400, 1100, 2500]
N_COLUMNS = [1, 2, 3, 3, 5, 9, 40]
N_LEVELS = [1, 2, 5, 31, 32, 33, 64, 300, 1500, 30_000]  # a tree's sets have 32 levels to a word
WEIGHTS = problems.WEIGHTS | {
    "repeats": lambda rng, n: rng.integers(1, 2**31 // n, n) * 1.0,
    "huge": lambda rng, n: rng.uniform(1, 3, n) * 10.0 ** rng.choice([8, 15, 17, 19, 30, 99]),
    "zeros": lambda rng, n: np.where(np.arange(n) < 3, 1.0, rng.integers(0, 3, n)),
}
# The oracle neither scales light weights up nor rounds a node's weight, so it cannot follow these.
WILD_WEIGHTS = {
    "tiny": lambda rng, n: rng.uniform(1, 3, n) * 10.0 ** rng.choice([-3, -30, -300]),
    "any": lambda rng, n: 10 ** rng.uniform(-99, 99, n),
    "one": lambda rng, n: np.where(np.arange(n) == rng.integers(n), 1e25, 1.0),
}
LOSSES = {
    "Regressor": [
        *["squared_error"] * 4, "absolute_error", "huber", "quantile", "poisson", "gamma",
        "tweedie", "log_loss",
    ],
    "Classifier": ["log_loss", "log_loss", "exponential"],
    "Ranker": ["lambdarank", "pairwise"],
    "Survival": ["cox", "cox", "aft"],
}  # fmt: skip


class Case(NamedTuple):
    """The first three rows hold every class, and are in `train` and `later`."""

    kind: str  # the estimator's name
    parameters: dict
    rules: Rules | None  # the parameters again, if the oracle can follow the fit
    table: Problem
    train: np.ndarray
    later: np.ndarray  # rows that lack many of the training rows' levels, and have others
    use: str  # of the later rows
    layouts: list  # of the table, for the fit and for its twin
    twin: dict  # threads and tuning

    @property
    def categorical(self):
        return self.parameters.get("categorical_features", [])


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def draw_case(seed):
    rng = np.random.default_rng(seed)
    is_plain = rng.random() < 0.45
    task = pick(
        rng,
        *["Regressor"] * 4,
        "Classifier",
        "Classifier",
        *["Ranker", "Survival"] * (not is_plain),
    )
    loss = LOSSES[task][0] if is_plain else pick(rng, *LOSSES[task])
    n_classes = {"log_loss": pick(rng, 2, 2, 3), "exponential": 2}.get(loss, 3 * (task == "Ranker"))
    n_classes *= task != "Regressor"
    weights = WEIGHTS if is_plain else WEIGHTS | WILD_WEIGHTS
    table, categorical = draw_table(rng, loss, n_classes, weights[pick(rng, "none", *weights)])
    if n_classes == 2 and not is_plain and rng.random() < 0.3:
        table = table._replace(y=np.c_[table.y, rng.random((len(table.y), 2)) < [0.01, 0.5]])
    rules = draw_rules(rng, table, categorical)
    parameters = rules._asdict() if is_plain else draw_parameters(rng, rules)
    parameters |= {"loss": loss} | ({"categorical_features": categorical} if categorical else {})
    uses = ["nothing", "X_val", "X_val", *["calibrate"] * (task == "Regressor")]
    use = pick(rng, *uses, *["warm_start"] * (not is_plain))
    if is_plain and use == "X_val":
        parameters["n_iter_no_change"] = None
    is_later = rng.random(len(table.X)) < pick(rng, 0.05, 0.2, 0.5)
    if rng.random() < 0.3:  # as when a table is sorted, and its end is held out
        is_later = np.sort(is_later)[table.X[:, 0].argsort(kind="stable").argsort()]
    train, later = (np.union1d([0, 1, 2], np.flatnonzero(each)) for each in (~is_later, is_later))
    layouts = [np.ascontiguousarray, np.asfortranarray]
    layouts += [] if categorical else [scipy.sparse.csr_array, scipy.sparse.csc_array]
    if rng.random() < 0.3:
        with np.errstate(over="ignore"):
            table.X[:] = table.X.astype(np.float32)
        layouts += [lambda X: X.astype(np.float32)] * 2
    layouts = [pick(rng, *layouts) for _ in range(2)]
    twin = {
        "n_jobs": pick(rng, 2, 3, 9),
        "task_rows": pick(rng, 16, 64, 8192),
        "n_blocks": pick(rng, None, None, 2, 7, 5000),
        "sums_bytes": pick(rng, None, None, 1),
        "cached_cells": pick(rng, 0, 1 << 14),
        "subtracts": pick(rng, None, True, False),
    }
    if "n_estimators" not in parameters:
        # Automatic settings follow the number of stored entries, and small tasks would be slow.
        layouts[1], twin = layouts[0], twin | {"n_jobs": 2, "task_rows": 8192}
    rules = rules if is_plain else None
    return Case(f"CGBoost{task}", parameters, rules, table, train, later, use, layouts, twin)


def draw_table(rng, loss, n_classes, draw_weights):
    n_rows, n_columns = pick(rng, *N_ROWS), pick(rng, *N_COLUMNS)
    X, y, _, _ = problems.make_problem(
        n_rows,
        [pick(rng, *problems.COLUMNS) for _ in range(n_columns)],
        pick(rng, *problems.TARGETS),
        missing=pick(rng, 0, 0, 0.1, 0.9, 1),
        seed=rng.integers(2**32),
    )
    categorical = np.flatnonzero(rng.random(n_columns) < pick(rng, 0, 0.4, 1))[:6].tolist()
    for column in categorical:
        n_levels = pick(rng, *N_LEVELS)
        codes = (rng.random(n_rows) ** pick(rng, 1, 3) * n_levels).astype(np.int64)
        X[:, column] = np.where(rng.random(n_rows) < pick(rng, 0, 0.1, 0.9), np.nan, codes)
        # Levels move the target and its noise, so that the intervals' trees split on them too.
        y = y * rng.lognormal(size=n_levels)[codes] + rng.normal(size=n_levels)[codes]
    if n_classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
        y[:n_classes] = range(n_classes)
    elif loss in ("poisson", "gamma", "tweedie"):
        y = np.exp(2 * np.tanh(y)) * ((y > 0) | (np.arange(n_rows) < 3) | (loss == "gamma"))
    elif loss == "log_loss":
        y = (np.tanh(y) + 0.5).clip(0, 1)
    elif loss in LOSSES["Survival"]:
        times = pick(rng, np.ceil, np.asarray)(2 * np.exp(2 * np.tanh(y))) + 1
        y = np.c_[times, (rng.random(n_rows) < pick(rng, 0, 0.5, 1)) | (np.arange(n_rows) < 3)]
    return Problem(X, y, draw_weights(rng, n_rows), n_classes), categorical


def draw_rules(rng, table, categorical):
    n_columns = table.X.shape[1]
    directions = rng.integers(-1, 2, n_columns)
    directions[categorical] = 0
    groups = [rng.integers(n_columns, size=rng.integers(1, 5)).tolist() for _ in range(3)]
    return Rules(
        n_estimators=pick(rng, 1, 2, 3),
        learning_rate=pick(rng, 0.1, 0.5),
        max_depth=pick(rng, 1, 3, 5, 8 if table.X.size < 2000 else 4),
        max_leaf_nodes=pick(rng, None, None, 2, 11),
        min_samples_leaf=pick(rng, 1, 1, 4, 20),
        min_hessian_leaf=pick(rng, 0.0, 0.0, 2.1),
        min_gain=pick(rng, 0.0, 0.0, 0.3),
        l2_regularization=pick(rng, 0.0, 1.0, 30.0),
        l1_regularization=pick(rng, 0.0, 0.0, 0.7),
        subsample=pick(rng, 1.0, 1.0, 0.6),
        max_features=pick(rng, 1.0, 1.0, 0.6, 0.2),
        monotonic_cst=pick(rng, None, directions.tolist()) if table.n_classes < 3 else None,
        interaction_cst=pick(rng, None, None, groups, [[column] for column in range(n_columns)]),
        random_state=int(rng.integers(1000)),
    )


def draw_parameters(rng, rules):
    """Some of the rules, with the rest left on "auto"."""
    parameters = {name: value for name, value in rules._asdict().items() if rng.random() < 0.4}
    parameters["method"] = pick(rng, "newton", "newton", "friedman", "line_search")
    if rng.random() < 0.2:
        parameters["interaction_cst"] = pick(rng, "pairwise", "no_interactions")
    if rng.random() < 0.75:
        return parameters | {"n_estimators": pick(rng, 1, 4, 12)}
    parameters.pop("n_estimators", None)
    return parameters | {"learning_rate": 0.5, "n_iter_no_change": 3}  # short trials


def fit(case, layout, n_jobs=1, **tuning):
    def arguments(rows, suffix=""):
        X, y, weights, _ = case.table.take(rows)
        given = {"X": layout(X), "y": y, "sample_weight": weights}
        given |= {"qid": rows // 12} if case.kind == "CGBoostRanker" else {}
        return {name + suffix: value for name, value in given.items()}

    model = getattr(cgboost, case.kind)(**case.parameters, n_jobs=n_jobs, verbose=False)
    held = arguments(case.later, "_val") if case.use == "X_val" else {}
    with forced(**tuning):
        model.fit(**arguments(case.train), **held)
        if case.use == "calibrate":
            model.calibrate(**arguments(case.later))
        if case.use == "warm_start":
            total = model.n_estimators_ + 3
            model.set_params(warm_start=True, n_estimators=total, n_iter_no_change="auto")
            model.fit(**arguments(case.later))
    return model


def answers(model, X):
    # The nodes' numbers follow from the rest, and their type depends on the platform.
    found = problems.fingerprint(model, X, without=["tree", "output", "node"])
    assert np.isfinite(raw_scores(model, X)).all()
    if isinstance(model, cgboost.CGBoostSurvival):
        curves = model.predict_survival(X, [0, 2, 5, 20])
        assert np.all(np.diff(curves, prepend=1, append=0) <= 0)
        found["curves"] = curves.tobytes(), model.predict_median(X).tobytes()
    calibration = model._model.calibration
    if calibration is not None and len(calibration.errors) >= 3:
        low, high = model.predict_interval(X, 0.5).T
        held = np.maximum(model.predict(X), 0 if calibration.is_nonnegative else -np.inf)
        assert np.all((low <= held) & (held <= high))
        # Only a dense table's spread reads the score, so a sparse one's intervals may differ.
        found[f"interval {model._model.schema.columns[0].is_sparse}"] = (
            low.tobytes(),
            high.tobytes(),
        )
    return found


def check(case):
    model, X = fit(case, case.layouts[0]), case.table.X
    expected = answers(model, X)
    for other in fit(case, case.layouts[1], **case.twin), pickle.loads(pickle.dumps(model)):
        found = answers(other, X)
        assert len(found) == len(expected)
        assert [
            name for name in expected if found.get(name, expected[name]) != expected[name]
        ] == []
    check_ways_to_predict(model, X, case.layouts[1])
    check_monotone(model, X, case.parameters.get("monotonic_cst") or [])
    if case.parameters["loss"] == "squared_error":
        check_training_loss(model, case)
    if case.rules is not None:
        learned = case.table.take(case.train[case.table.weights[case.train] > 0])
        if case.categorical:
            category_oracle.assert_matches(model, learned, case.rules, case.categorical, X)
        else:
            problems.assert_matches_oracle(model, learned, case.rules)


def check_ways_to_predict(model, X, layout):
    predicted = model.predict(X)
    assert_array_equal(model.predict(layout(X)), predicted)
    assert_array_equal([model.predict_one(row) for row in X[-3:]], predicted[-3:])
    *_, last = model.staged_predict(X)
    assert_array_equal(last, predicted)
    if model._model.link == "identity" or hasattr(model, "classes_"):
        parts = model.explain(X[-9:])
        size = np.abs(model.dump()["value"]).sum() + np.abs(parts.base_values).max()
        total = parts.values.sum(axis=1) + parts.base_values
        assert_allclose(total, raw_scores(model, X[-9:]), rtol=0, atol=1e-9 * size)


def check_monotone(model, X, directions):
    for column in np.flatnonzero(directions)[:3]:
        values = np.unique(X[:, column][~np.isnan(X[:, column])])
        values = values[:: len(values) // 30 + 1]
        curves = np.repeat(X[-8:, None], len(values), axis=1)
        curves[:, :, column] = values
        if len(values):
            scores = raw_scores(model, curves.reshape(-1, X.shape[1])).reshape(
                *curves.shape[:2], -1
            )
            assert np.all(directions[column] * np.diff(scores, axis=1) >= 0)


def check_training_loss(model, case):
    """The trees that were kept send each row where the fit itself sent it."""
    if model.settings_["blend"] or model.settings_["derived_features"]:
        return  # The history has the members' mean loss, on values that never saw a row's target.
    X, y, weights, _ = case.table.take(case.later if case.use == "warm_start" else case.train)
    loss = np.average((model.predict(X) - y) ** 2 / 2, weights=weights / weights.max())
    assert_allclose(model.history_["train_loss"][model.n_estimators_ - 1], loss, rtol=1e-9)
