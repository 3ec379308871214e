"""A small model of each kind, and a way to say that two estimators hold the same."""

import datetime as dt
from functools import cache

import numpy as np
import pandas as pd

import cgboost
from cgboost import losses
from cgboost.features.features import Features
from cgboost.files.text import as_list

N_ROWS = 240


def make_frame(n_rows=N_ROWS, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "len [cm]": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "价格": rng.choice([-np.inf, 0.1, 1e-320, np.inf], n_rows),
            "town": rng.choice([*(f'"{i}" [é' for i in range(40)), None], n_rows),
            "grade": pd.Categorical(rng.choice([1.5, 2, np.inf], n_rows)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, n_rows), "D"),
            "blank": np.full(n_rows, np.nan),
        }
    )


def make_target(frame, seed=0):
    """Every column but the blank one matters, and the noise is uneven."""
    noise = np.random.default_rng(seed).normal(size=len(frame))
    return np.asarray(
        frame["len [cm]"].fillna(3)
        + 2 * (frame["价格"] > 0)
        + 2 * frame["town"].isin([f'"{i}" [é' for i in range(0, 40, 2)])
        + frame["day"].dt.month / 2
        + noise * np.where(frame["grade"] == 2, 2, 0.1),
        float,
    )


def _recipes():
    X = make_frame()
    y = make_target(X)
    thirds = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    numbers = X[["len [cm]", "价格"]].to_numpy()
    days = np.array([dt.date(2024, 1, day) for day in (1, 2, 3)])
    small = {"n_estimators": 3, "max_depth": 3, "learning_rate": 0.5}
    short = {"max_depth": 2, "learning_rate": 0.9, "l2_regularization": 1, "n_iter_no_change": 2}
    regressor, classifier = cgboost.CGBoostRegressor, cgboost.CGBoostClassifier
    words = np.random.default_rng(0).choice(list("abcdefghijklmnop"), (N_ROWS, 4))
    every = ["calendar", "arithmetic", "statistics", "linear", "kernel", "words"]
    in_time = X.assign(day=pd.date_range("2024-01-01", periods=N_ROWS))
    trend = {"derived_features": ["calendar", "trend"], "validation": 2}
    grades = pd.Categorical([1.5, 2, np.inf] * 80)
    periods = [
        {"until": "day", "n_estimators": 2},
        {"after": "day", "trend": "day", "n_estimators": 1},
    ]
    return {
        "derived": (
            regressor(**small, derived_features=every),
            X.assign(note=list(map(" ".join, words)), width=np.sin(y)),
            y + (words == "a").sum(axis=1),
            {"sample_weight": 1 + np.cos(y) / 2},
        ),
        "forecast": (regressor(**short, **trend), in_time, y + np.arange(N_ROWS) / 9, {}),
        "periods": (
            regressor(**small, derived_features=["calendar", "series"], blend=periods),
            in_time.assign(day=np.repeat(in_time["day"][:80].to_numpy(), 3), grade=grades),
            y + np.arange(N_ROWS) / 9,
            {},
        ),
        "regressor": (regressor(**small, monotonic_cst={"day": 1}), X, y, {}),
        "automatic": (regressor(**short, validation=2), X, y, {}),
        "stopped": (regressor(**small), X, y, {"X_val": X[:60], "y_val": y[:60]}),
        "tweedie": (regressor(**small, loss=losses.Tweedie(1.2)), numbers, np.abs(y), {}),
        "quantiles": (regressor(**small, loss="quantile", quantile=(0.9, 0.1)), X, y, {}),
        "targets": (regressor(**small, method="line_search"), numbers, np.c_[y, -y], {}),
        "binary": (
            classifier(**small, loss="exponential", class_weight={False: 0.3, True: 2}),
            X,
            y > 3,
            {},
        ),
        "multiclass": (classifier(**small), X, np.array(["low", "mid", "高"])[thirds], {}),
        "ranker": (cgboost.CGBoostRanker(**small), X, thirds, {"qid": np.arange(N_ROWS) // 8}),
        "shares": (regressor(**small, loss="log_loss"), X, thirds / 2, {}),
        "labels": (classifier(**short, validation=2), X, np.c_[y > 3, thirds == 1], {}),
        "cox": (cgboost.CGBoostSurvival(**small), X, np.ceil(abs(y)), {"event": thirds > 0}),
        "aft": (cgboost.CGBoostSurvival(**small, loss="aft"), X, abs(y), {"event": thirds > 0}),
        "generic_regressor": (cgboost.GenericBoostingRegressor(n_estimators=3), X, y, {}),
        "generic_classifier": (
            cgboost.GenericBoostingClassifier(n_estimators=2),
            numbers,
            days[thirds],
            {},
        ),
    }


KINDS = list(_recipes())


@cache
def fitted(kind):
    """The model, which callers must not change, and what it was fitted with."""
    model, X, y, keywords = _recipes()[kind]
    return model.fit(X, y, **keywords), X, y, keywords


def contents(thing):
    """Plain data that is equal for two things only if every type, attribute and bit is."""
    if isinstance(thing, np.ndarray | np.generic):
        entries = contents(thing.tolist()) if thing.dtype.kind in "OT" else thing.tobytes()
        return type(thing), thing.dtype, thing.shape, entries
    if isinstance(thing, dict):
        return [(contents(key), contents(value)) for key, value in thing.items()]
    if isinstance(thing, list | tuple):
        return type(thing), list(map(contents, thing))
    if isinstance(thing, set | frozenset):
        return type(thing), thing
    if isinstance(thing, Features):  # the rest of it is compiled from these
        return contents(thing.__reduce__()[1])
    if type(thing).__module__.startswith("cgboost"):
        names = sorted(name for name in vars(thing) if not _is_cache(thing, name))
        return type(thing), {name: contents(vars(thing)[name]) for name in names}
    return type(thing), repr(thing)


def _is_cache(owner, name):
    if name == "held_out":  # The user's data is never saved.
        return True
    return type(getattr(type(owner), name, None)).__name__ == "cached_property"


def as_version_1(document, model):
    """The JSON document of a plain model, with its columns and trees laid out as they once were."""
    trees = model._model.forest.trees
    nodes = np.concatenate([tree.nodes for tree in trees])
    lists = {name: as_list(nodes[name]) for name in nodes.dtype.names if "set" not in name}
    lists["sizes"] = [len(tree.nodes) for tree in trees]
    lists["levels"] = [
        tree.levels_of(node).tolist() if n_words else None
        for tree in trees
        for node, n_words in enumerate(tree.nodes["set_words"])
    ]
    columns = [
        {"name": each.name, "kind": each.kind, "levels": each.levels, "pooled": each.is_pooled}
        for each in model._model.schema.columns
    ]
    changed = {"columns": columns, "model": document["fitted"]["model"] | {"trees": lists}}
    return document | {"version": 1, "fitted": document["fitted"] | changed}
