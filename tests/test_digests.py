"""Fits give the recorded models, to the bit, on every platform and with every NumPy.

After a change that is meant to alter models, `python tests/test_digests.py` records them again.

The tables must be the same everywhere too. So their numbers come from a standard hash, and pass
only through arithmetic that IEEE 754 defines exactly: no exponentials, powers or long sums.
"""

import hashlib
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from cgboost import CGBoostClassifier, CGBoostRanker, CGBoostRegressor, CGBoostSurvival

RECORD = Path(__file__).with_name("digests.json")
WORDS = ["good", "bad", "fine", "Zürich", "tea", "hot", "cold", "very", "not", "soup"]


def uniform(name, *shape):
    stream = hashlib.shake_128(name.encode()).digest(4 * int(np.prod(shape)))
    return (np.frombuffer(stream, "<u4").reshape(shape) + 0.5) / 2**32


def whole(name, limit, *shape):
    return (uniform(name, *shape) * limit).astype(np.int64)


def numbers(n_rows=1500, n_columns=6):
    """A table with a tied column and a gappy one, and a target between about -2 and 4."""
    X = uniform("table", n_rows, n_columns) * 2 - 1
    y = X[:, 0] + 2 * X[:, 1] * X[:, 2] + (X[:, 3] > 0.3) + uniform("noise", n_rows)
    X[:, 2] = np.floor(X[:, 2] * 20)
    X[uniform("gaps", n_rows) < 0.15, 3] = np.nan
    return X, y


def few_values(n_rows):
    """Neighbouring columns with few values are summed jointly, beside ones that are not."""
    X, y = numbers(n_rows, 5)
    flags = whole("flags", 6, n_rows, 14) // np.array([5, 3, 2, 5, 5, 1, 3] * 2)
    return np.hstack([X, flags]), y + flags[:, 0] - flags[:, 2] * flags[:, 8] / 2


def shop(n_rows):
    """Columns by name, with a ratio, levels, dates and words that each bear on the target."""
    a, b, c = uniform("amounts", 3, n_rows) * 2 + 1
    town, day = whole("town", 40, n_rows), whole("day", 700, n_rows)
    words = whole("words", len(WORDS), n_rows, 5)
    X = {
        "a": a,
        "b": b,
        "c": np.where(uniform("gaps", n_rows) < 0.1, np.nan, c),
        "town": [f"town {code}" if code else None for code in town],
        "kind": [WORDS[code] for code in whole("kind", 4, n_rows)],
        "day": np.datetime64("2020-01-01") + day.astype("m8[D]"),
        "note": [" ".join(WORDS[code] for code in row) for row in words],
    }
    effects = uniform("towns", 40)[town] + (day % 7 == 2) + (words == 0).any(axis=1)
    return X, 3 * a / b + c + effects + uniform("noise", n_rows)


def only(X, *names):
    return {name: X[name] for name in names}


def cases():
    """Each is an estimator, the table, the target, and any other arguments of `fit`."""
    regressor, classifier, ranker, survival = (
        partial(kind, n_estimators=6, learning_rate=0.3, max_depth=5, n_jobs=1)
        for kind in (CGBoostRegressor, CGBoostClassifier, CGBoostRanker, CGBoostSurvival)
    )
    X, y = numbers()
    sizes, grades = y * y + 0.1, np.clip(np.floor(y + 1), 0, 3)
    weighted = {"sample_weight": uniform("weights", len(y)) * 3}
    queries = {"qid": np.arange(len(y)) // 25}
    censored = {"event": uniform("events", len(y)) < 0.7}
    labels = np.column_stack([y > 1, y > 2, X[:, 4] > y / 4])
    constraints = {"monotonic_cst": [1, 0, 0, 1, 0, -1], "interaction_cst": [[0, 3, 5], [1, 2, 4]]}
    long_X, long_y = few_values(24_000)
    wide_X, wide_y = numbers(600, 80)
    sales, price = shop(1200)
    families = ["calendar", "arithmetic", "statistics", "linear", "kernel", "words"]
    few_sales, few_prices = shop(200)
    days = np.arange(200)
    diary = only(few_sales, "a") | {"day": np.datetime64("2020-01-01") + days.astype("m8[D]")}
    return {
        "squared error, long": (regressor(max_depth=8), long_X.astype(np.float32), long_y, {}),
        "log loss, long, three threads": (
            classifier(n_jobs=3, subsample=0.8), long_X, long_y > 1, {},
        ),
        "few sampled columns, wide": (
            regressor(max_features=0.2, subsample=0.5, n_jobs=2), wide_X, wide_y, {},
        ),
        "absolute error, weighted": (regressor(loss="absolute_error"), X, y, weighted),
        "huber, constrained": (regressor(loss="huber", **constraints), X, y, {}),
        "quantiles": (regressor(loss="quantile", quantile=[0.1, 0.8]), X, y, {}),
        "poisson, offset": (regressor(loss="poisson"), X, np.floor(sizes), {"offset": X[:, 5]}),
        "gamma, best first": (
            regressor(loss="gamma", max_depth=None, max_leaf_nodes=40), X, sizes, {},
        ),
        "tweedie, penalised": (
            regressor(loss="tweedie", l1_regularization=0.5, min_gain=0.1), X, sizes * (y > 1), {},
        ),
        "shares": (regressor(loss="log_loss"), X, sizes / (1 + sizes), weighted),
        "two targets": (regressor(method="friedman"), X, np.column_stack([y, sizes]), {}),
        "exponential, line search": (
            classifier(loss="exponential", method="line_search"), X, y > 1, {},
        ),
        "four classes, weighted": (classifier(class_weight="balanced"), X, grades, weighted),
        "many labels": (classifier(), X, labels, {}),
        "lambdarank": (ranker(), X, grades, queries),
        "pairwise": (ranker(loss="pairwise"), X, grades, queries),
        "cox, tied times": (survival(), X, np.ceil(sizes * 8), censored | weighted),
        "aft": (survival(loss="aft"), X, sizes, censored),
        "categories": (
            regressor(derived_features=None), only(sales, "a", "c", "town", "kind"), price, {},
        ),
        "every derived feature": (
            regressor(derived_features=families, text_features=["note"]), sales, price, {},
        ),
        "default regressor": (
            CGBoostRegressor(), only(few_sales, "a", "b", "c", "town"), few_prices, {},
        ),
        "default classifier": (
            CGBoostClassifier(), only(few_sales, "a", "b", "c", "kind"), few_prices > 6.5, {},
        ),
        "default, in time order": (CGBoostRegressor(), diary, few_prices + days / 10, {}),
    }  # fmt: skip


CASES = cases()


def digest(*arrays):
    values = np.concatenate([np.ravel(array).astype("<f8") for array in arrays])
    values[np.isnan(values)] = np.inf  # CPUs disagree on the bits of a NaN
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]


def summary(name):
    """It has several parts, so that a failure shows where the models begin to differ."""
    estimator, X, y, arguments = CASES[name]
    model = estimator.fit(X, y, **arguments)._fitted.model
    nodes = estimator.dump()
    sets = [tree.sets for tree in model.forest.trees]
    splits = [nodes[field] for field in ("feature", "threshold", "missing_left", "left", "count")]
    return {
        "target": digest(y),
        "derived": ", ".join(estimator.derived_features_),
        "nodes": len(nodes["left"]),
        "splits": digest(*splits, *sets),
        "values": digest(nodes["value"], nodes["gain"], nodes["weight"]),
        # Predictions would not do, because their links use NumPy's exponential.
        "raw scores": digest(model.raw(X, arguments.get("offset"), 1)),
    }


@pytest.mark.parametrize("name", CASES)
def test_a_fit_gives_the_recorded_model(name):
    assert summary(name) == json.loads(RECORD.read_bytes())[name]


if __name__ == "__main__":
    RECORD.write_text(json.dumps({name: summary(name) for name in CASES}, indent=2) + "\n")
