"""Workers that each hold some of the rows fit the model that one machine does, to the bit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from problems import COLUMNS, TARGETS, WEIGHTS, assert_same_model, make_problem
from shards import fit_on_shards, in_step, same_history

from cgboost import CGBoostClassifier, CGBoostRegressor, losses
from cgboost.tree.settings import forced

LAYOUTS = [
    {"cuts": [0.5], "n_workers": 2},
    {"cuts": [0.01, 0.01, 0.3, 0.9], "n_workers": 3},
    {"cuts": [0, 0.6], "n_workers": 4},  # two workers have no rows
    {"cuts": [0.2, 0.4, 0.6], "n_workers": 2},
]


def assert_shards_agree(model, X, y, sample_weight=None, layout=LAYOUTS[1], **more):
    sharded = fit_on_shards(model, X, y, sample_weight, **layout, **more)
    model.fit(X, y, sample_weight, **more)
    assert_same_model(sharded, model, X)
    assert same_history(sharded, model)
    return sharded


@pytest.mark.parametrize("n_workers", range(1, 8))
def test_every_worker_gets_every_value(n_workers):
    answers = in_step(n_workers, lambda peers: (peers.gather(peers.rank), peers.sum(1)))
    assert answers == [(list(range(n_workers)), n_workers)] * n_workers


def random_case(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    columns = [pick(*COLUMNS) for _ in range(4)]
    problem = make_problem(
        pick(12, 300, 3000), columns, pick(*TARGETS), weights=pick(*WEIGHTS),
        missing=pick(0, 0.2), n_classes=pick(0, 0, 2, 3), seed=seed,
    )  # fmt: skip
    if pick(False, True):
        problem = problem.take(np.argsort(pick(problem.y, problem.X[:, 0])))
    parameters = {
        "n_estimators": 3,
        "max_depth": pick(2, 5, 7),
        "max_leaf_nodes": pick(None, None, 9),
        "min_samples_leaf": pick(1, 5),
        "l1_regularization": pick(0, 0.5),
        "l2_regularization": pick(0, 2),
        "method": pick("newton", "newton", "friedman", "line_search"),
        "subsample": pick(1.0, 0.6, 0.05),
        "max_features": pick(1.0, 0.6, 0.3),
        "interaction_cst": pick(None, [[0, 1], [1, 2, 3]]),
        "monotonic_cst": pick(None, [1, 0, -1, 0]) if problem.n_classes < 3 else None,
        "n_jobs": 1,
    }
    tuning = {
        "n_blocks": pick(None, 3, 8, 40),
        "collect": pick("cheaper", "walk", "scan"),
        "sums_bytes": pick(None, None, 0),
        "open_rows": pick(1 << 19, 200),
        "sent_rows": pick(10_000, 0, 0),
    }
    kind = CGBoostClassifier if problem.n_classes else CGBoostRegressor
    return problem, kind(**parameters), tuning, pick(*LAYOUTS)


@pytest.mark.parametrize("seed", range(40))
def test_random_problem(seed):
    problem, model, tuning, layout = random_case(seed)
    with forced(**tuning):
        assert_shards_agree(model, problem.X, problem.y, problem.weights, layout)


def test_workers_with_several_threads():
    X, y, *_ = make_problem(30_000, ["smooth", "tied", "mostly_zero", "smooth"], missing=0.1)
    with forced(task_rows=500):
        assert_shards_agree(CGBoostRegressor(n_estimators=3, n_jobs=2), X, y, layout=LAYOUTS[0])


class LogCosh(losses.Loss):
    def value(self, y, raw):
        return np.sqrt(1 + (raw - y) ** 2)

    def gradient(self, y, raw):
        return (raw - y) / self.value(y, raw)


@pytest.mark.parametrize("method", ["newton", "friedman", "line_search"])
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", LogCosh()], ids=str)
def test_smooth_losses_with_offsets(loss, method):
    X, y, weights, _ = make_problem(400, ["smooth", "few"], weights="fractional")
    model = CGBoostRegressor(n_estimators=2, max_depth=3, loss=loss, method=method)
    assert_shards_agree(model, X, np.exp(y), weights, LAYOUTS[2], offset=X[:, 1] / 9)


def test_many_targets():
    X, y, *_ = make_problem(400, ["smooth", "few"])
    assert_shards_agree(CGBoostRegressor(n_estimators=2), X, np.column_stack([y, y**2]))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_of_weight_zero_are_dropped_before_sampling(layout):
    X, y, *_ = make_problem(600, ["smooth", "tied"])
    weights = np.random.default_rng(0).random(600) * (np.arange(600) % 7 > 0) / 600
    weights[:360] = 0
    assert_shards_agree(CGBoostRegressor(n_estimators=3, subsample=0.5), X, y, weights, layout)


@pytest.mark.filterwarnings("ignore:.*not seen in fit")  # in the rows of the dropped class
@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 0, "c": 2.5}])
@pytest.mark.parametrize("layout", LAYOUTS[1:3])
def test_shards_that_lack_a_class_a_level_or_a_column(layout, class_weight):
    rng = np.random.default_rng(0)
    level = np.sort(rng.integers(0, 40, 900))
    labels = np.array(list("abc"))[np.sort(rng.integers(0, 3, 900))]
    frame = pd.DataFrame(
        {
            "text": [None if n % 9 == 0 else f"level {n}" for n in level],
            "coded": pd.Categorical(rng.permutation(level)),
            "late": [None] * 700 + list(rng.choice(["x", "y"], 200)),
            "number": rng.normal(size=900) + level / 9,
            "never": np.nan,
        }
    )
    model = CGBoostClassifier(n_estimators=3, class_weight=class_weight, max_features=0.6)
    sharded = assert_shards_agree(model, frame, labels, layout=layout)
    assert_array_equal(sharded.classes_, model.classes_)
    assert sharded._model.schema.columns == model._model.schema.columns


def test_early_stopping_and_intervals_on_given_rows():
    X, y, *_ = make_problem(700, ["smooth", "tied"])
    model = CGBoostRegressor(n_estimators=60, learning_rate=0.6, max_depth=4, n_iter_no_change=3)
    sharded = assert_shards_agree(model, X[:500], y[:500], X_val=X[500:], y_val=y[500:])
    assert sharded.n_estimators_ == model.n_estimators_ < 50
    assert_array_equal(sharded.predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize("validation", ["auto", 2])
def test_automatic_settings_ignore_the_layout_and_survive_a_restart(validation):
    X, y, *_ = make_problem(300, ["smooth", "tied"])
    chosen = {"learning_rate": 0.7, "max_depth": 2, "n_iter_no_change": 2, "validation": validation}
    model = CGBoostRegressor(**chosen)
    first = fit_on_shards(model, X, y, **LAYOUTS[0])
    assert len(first.trials_) > 1
    assert_same_model(first, CGBoostRegressor(**first.settings_).fit(X, y), X)
    for n_done in 0, 3, len(first.rounds) - 1:
        again = fit_on_shards(model, X, y, **LAYOUTS[1], past=first.rounds[:n_done])
        assert len(again.rounds) == len(first.rounds) - n_done
        assert again.trials_ == first.trials_
        assert_same_model(again, first, X)
        assert_array_equal(again.predict_interval(X), first.predict_interval(X))


def test_a_bad_value_is_placed_by_its_partition():
    X, y, *_ = make_problem(100, ["smooth"])
    y[95] = np.nan
    with pytest.raises(ValueError, match="y contains NaN at row 5 of partition 4"):
        fit_on_shards(CGBoostRegressor(n_estimators=1), X, y, **LAYOUTS[1])


def test_kinds_that_differ_between_shards_are_refused():
    frame = pd.DataFrame({"x": pd.Series([1, 2, "a", "b"], dtype=object)})
    with pytest.raises(TypeError, match="column 'x' mixes text and numbers"):
        fit_on_shards(CGBoostRegressor(n_estimators=1), frame, np.arange(4), **LAYOUTS[0])
