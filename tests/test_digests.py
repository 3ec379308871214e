"""Fits give the recorded models, to the bit, on every platform and with every NumPy.

After a change that is meant to alter models, `python tests/test_digests.py` records them again.

The tables must be the same everywhere too. So their numbers come from a standard hash, and pass
only through arithmetic that IEEE 754 defines exactly: no exponentials, powers or long sums.
"""

import copy
import hashlib
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from cgboost import (
    CGBoostClassifier,
    CGBoostRanker,
    CGBoostRegressor,
    CGBoostSurvival,
    GenericBoostingRegressor,
)
from cgboost.boosting.booster import Booster
from cgboost.training.host import Host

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
    }  # fmt: skip


def automatic_cases():
    """Every kind of default fit. Some set a depth, or a log link, so that they try no line."""
    regressor, classifier = CGBoostRegressor, CGBoostClassifier
    few, few_prices = shop(200)
    sales, price = shop(700)
    X, y = numbers(600)
    wide_X, wide_y = numbers(300, 80)
    long_X, long_y = numbers(101_000, 4)
    grades, is_dear, days = np.clip(np.floor(y), 0, 2), price > 6.5, np.arange(200)
    diary = only(few, "a") | {"day": np.datetime64("2020-01-01") + days.astype("m8[D]")}
    small, held = (
        only(sales, "a", "b", "c", "town", "kind"),
        {"X_val": X[400:], "y_val": y[400:] > 1},
    )
    twins = np.column_stack([X[np.arange(600) % 200], uniform("twins", 600)])
    blend = [{"max_depth": 2}, {"max_depth": 4, "dropped": [0]}]
    return {
        "default regressor": (regressor(), only(few, "a", "b", "c", "town"), few_prices, {}),
        "default classifier": (classifier(), only(few, *"abc", "kind"), few_prices > 6.5, {}),
        "default, in time order": (regressor(), diary, few_prices + days / 10, {}),
        "default, classes in time order": (classifier(), diary, few_prices > 6.5, {}),
        "default, every family": (classifier(validation=0.3), sales, is_dear, {}),
        "default, counts on shuffled days": (regressor(loss="poisson"), sales, np.floor(price), {}),
        "default, tweedie": (regressor(loss="tweedie", validation=2), small, price * is_dear, {}),
        "default, plain columns": (regressor(derived_features=None), X, y, {}),
        "default, quantiles": (
            regressor(loss="quantile", quantile=[0.2, 0.7], derived_features=["arithmetic"]),
            X, y, {},
        ),
        "default, three classes": (classifier(), X, grades, {"sample_weight": uniform("w", 600)}),
        "default, wide": (classifier(), wide_X, wide_X[:, 0] + wide_y / 8 > 0, {}),
        "default, twins": (classifier(merge_copies=True), twins, np.tile(y[:200], 3) > 1, {}),
        "default, X_val": (classifier(), X[:400], y[:400] > 1, held),
        "default, targets": (regressor(loss="gamma"), X, np.column_stack([y * y + 1, y + 3]), {}),
        "default, labels": (classifier(validation=2), X, np.column_stack([y > 1, y > 2]), {}),
        "default, ranking": (CGBoostRanker(), X, grades, {"qid": np.arange(600) // 10}),
        "default, survival": (
            CGBoostSurvival(loss="aft", derived_features=["statistics", "arithmetic"]),
            small, price, {"event": uniform("events", 700) < 0.7},
        ),
        "default, a given blend": (classifier(blend=blend), X, y > 1, {}),
        "default, generic": (GenericBoostingRegressor(validation=0.3), X, y, {}),
        "default, on shards": (regressor(), small, price, {}),
        "default, warm start": (classifier(validation=0.3), small, is_dear, {}),
        "default, 40 rounds of time": (classifier(time_limit=40), small, is_dear, {}),
        "default, 900 rounds of time": (regressor(loss="gamma", time_limit=900), small, price, {}),
        "default, on a sample": (classifier(learning_rate=0.6), long_X, long_y > 1, {}),
    }  # fmt: skip


CASES = cases() | automatic_cases()


def digest(*arrays):
    values = np.concatenate([np.ravel(array).astype("<f8") for array in arrays])
    values[np.isnan(values)] = np.inf  # CPUs disagree on the bits of a NaN
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]


def fitted(name, n_jobs):
    estimator, X, y, arguments = CASES[name]
    estimator = copy.copy(estimator).set_params(n_jobs=n_jobs or estimator.n_jobs)
    if "shards" in name:
        pytest.importorskip("distributed")
        from shards import fit_on_shards

        rows = [dict(zip(X, row, strict=True)) for row in zip(*X.values(), strict=True)]
        return fit_on_shards(estimator, rows, y, cuts=[0.4], n_workers=2)
    with pytest.MonkeyPatch.context() as patch:
        if "of time" in name:  # The clock counts rounds.
            rounds, advance = [], Booster.advance
            patch.setattr(Booster, "advance", lambda self: rounds.append(1) or advance(self))
            patch.setattr(Host, "seconds", lambda _: len(rounds))
        estimator.fit(X, y, **arguments)
    if "warm start" in name:
        estimator.set_params(warm_start=True, n_estimators=estimator.n_estimators_ + 5).fit(X, y)
    return estimator


def rounded_digest(figures):
    """Some of these are NumPy's own sums, whose last bits may depend on its version."""
    text = json.dumps(json.loads(json.dumps(figures), parse_float=lambda it: f"{float(it):.9g}"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def summary(name, n_jobs=None):
    """It has several parts, so that a failure shows where the models begin to differ."""
    (_, X, y, arguments), estimator = CASES[name], fitted(name, n_jobs)
    model = estimator._fitted.model
    trees = [tree for each in model.ensemble.rounds for tree in each]
    nodes = np.concatenate([tree.nodes for tree in trees])
    splits = [nodes[field] for field in ("feature", "threshold", "missing_left", "left", "count")]
    found = {
        "target": digest(y),
        "derived": ", ".join(getattr(estimator, "derived_features_", [])),
        "nodes": len(nodes),
        "splits": digest(*splits, *(tree.sets for tree in trees)),
        "values": digest(nodes["value"], nodes["gain"], nodes["weight"]),
        # Predictions would not do, because their links use NumPy's exponential.
        "raw scores": digest(model.raw(X, arguments.get("offset"), 1)),
    }
    if estimator.trials_:
        intervals = [model.calibration, model.forecast and model.forecast.calibration]
        found |= {
            "settings": rounded_digest(estimator.settings_),
            "trials": rounded_digest(estimator.trials_),
            "metrics": rounded_digest(estimator.validation_metrics_),
            "history": rounded_digest({n: list(it) for n, it in estimator.history_.items()}),
            "intervals": digest([], *(each.errors for each in intervals if each)),
        }
    return found


@pytest.mark.parametrize("name", CASES)
def test_a_fit_gives_the_recorded_model(name):
    assert summary(name) == json.loads(RECORD.read_bytes())[name]


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("default")])
def test_one_thread_gives_the_recorded_default_model_too(name):
    assert summary(name, n_jobs=1) == json.loads(RECORD.read_bytes())[name]


if __name__ == "__main__":
    RECORD.write_text(json.dumps({name: summary(name) for name in CASES}, indent=2) + "\n")
