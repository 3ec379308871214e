"""`n_estimators="auto"`: the folds, the trials and the final fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cgboost import (
    CGBoostClassifier,
    CGBoostRanker,
    CGBoostRegressor,
    GenericBoostingClassifier,
    load,
)
from cgboost.training.validation.folds import Shuffle, automatic_folds
from cgboost.tree import kernels

# With the shape given there is one trial, which keeps these tests quick.
SHAPE = {"max_depth": 2, "min_samples_leaf": 3, "l2_regularization": 1.0, "max_features": 1.0}
SHAPE |= {"derived_features": None}
QUICK = SHAPE | {"learning_rate": 0.3}


def problem(n_rows=300, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, 2 * X[:, 0] + X[:, 1] * X[:, 2] + noise * rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def default_fit():
    return CGBoostRegressor().fit(*problem())


def test_the_chosen_settings_replay_the_model_on_every_row(default_fit):
    X, y = problem()
    replay = CGBoostRegressor(**default_fit.settings_).fit(X, y)
    assert_array_equal(replay.predict(X), default_fit.predict(X))
    assert default_fit.settings_["n_estimators"] == default_fit.n_estimators_
    assert default_fit.get_params()["n_estimators"] == "auto"


def test_without_a_blend_the_best_trial_is_the_one_kept():
    default_fit = CGBoostRegressor(blend=None).fit(*problem())
    assert len(default_fit.trials_) > 1
    best = min(default_fit.trials_, key=lambda trial: trial["validation_loss"])
    assert all(default_fit.settings_[name] == best[name] for name in [*SHAPE][:4])
    assert default_fit.history_["trial_validation_loss"].min() == best["validation_loss"]
    assert default_fit.score(*problem(seed=1)) > 0.65


def test_explicit_values_always_win():
    given = QUICK | {"subsample": 0.5}
    model = CGBoostRegressor(**given).fit(*problem())
    assert model.settings_.items() >= given.items()
    assert len(model.trials_) == 1


def test_noise_gets_far_fewer_rounds_than_signal():
    X, y = problem(noise=0.1)
    noise = np.random.default_rng(1).permutation(y)
    counts = [CGBoostRegressor(**QUICK).fit(X, target).n_estimators_ for target in (noise, y)]
    assert 10 * counts[0] < counts[1]


def test_trials_on_the_same_features_share_one_presort(monkeypatch):
    calls, presort = [], kernels.SortedTable
    monkeypatch.setattr(kernels, "SortedTable", lambda *args: calls.append(1) or presort(*args))
    X, y = problem(100)
    assert (
        len(
            CGBoostClassifier(learning_rate=0.5, derived_features=None, blend=None)
            .fit(X, y > 0)
            .trials_
        )
        > 1
    )
    assert len(calls) == 1  # the final fit shares it too


def test_threads_and_zero_weights_change_nothing():
    X, y = problem(9000)
    weights = np.arange(9000) % 7 > 0
    settings = QUICK | {"n_iter_no_change": 2}
    dropped = CGBoostRegressor(**settings, n_jobs=1).fit(X[weights], y[weights])
    weighted = CGBoostRegressor(**settings, n_jobs=2).fit(X, y, weights)
    assert_array_equal(weighted.predict_interval(X), dropped.predict_interval(X))


def test_folds_are_stratified_and_cover_every_row():
    classes = np.repeat([0.0, 1.0, 2.0], [500, 50, 10])
    folds = [(it.train, it.held) for it in Shuffle(560, classes, None, 0).folds(5, 5)]
    for train, held in folds:
        assert np.bincount(classes[held].astype(int)).tolist() == [100, 10, 2]
        assert_array_equal(np.union1d(train, held), np.arange(560))
    assert_array_equal(np.sort(np.concatenate([held for _, held in folds])), np.arange(560))


@pytest.mark.parametrize(("n_rows", "n_held"), [(10, 10), (20_000, 4000), (600_000, 100_000)])
def test_large_tables_hold_out_a_smaller_share(n_rows, n_held):
    folds = automatic_folds(Shuffle(n_rows, None, None, 0), n_rows, 1, effort=1, n_rarest=n_rows)
    assert sum(len(fold.held) for fold in folds) == pytest.approx(n_held, abs=1)


def test_groups_stop_copies_of_a_row_from_validating_each_other():
    X, y = problem(80)
    noise, groups = np.random.default_rng(1).permutation(y), np.repeat(np.arange(80), 4)
    leaky = CGBoostRegressor(**QUICK, merge_copies=False, time_column=None).fit(
        X[groups], noise[groups]
    )
    grouped = CGBoostRegressor(**QUICK).fit(X[groups], noise[groups], groups=groups.astype(str))
    assert 10 * grouped.n_estimators_ < leaky.n_estimators_


def test_a_splitters_trial_equals_fitting_with_its_rows_as_x_val():
    X, y = problem()
    weights, is_held = (np.arange(300) % 10 > 0) * 1.0, np.arange(300) >= 200
    settings = QUICK | {"subsample": 1.0, "n_iter_no_change": 5}
    model = CGBoostRegressor(**settings, validation=PredefinedSplit(is_held - 1)).fit(X, y, weights)
    by_hand = CGBoostRegressor(**settings, n_estimators=500).fit(
        X[:200],
        y[:200],
        weights[:200],
        X_val=X[200:],
        y_val=y[200:],
        sample_weight_val=weights[200:],
    )
    assert model.history_["trial_validation_loss"] == pytest.approx(
        by_hand.history_["validation_loss"], rel=1e-9
    )


@pytest.mark.parametrize("validation", [0.25, 3, TimeSeriesSplit(3)], ids=str)
def test_validation_takes_a_share_a_count_or_a_splitter(validation):
    model = CGBoostRegressor(**QUICK, validation=validation).fit(*problem())
    assert model.score(*problem(seed=1)) > 0.6


def test_more_folds_than_rows_are_refused():
    with pytest.raises(ValueError, match=r"validation=20 .* 10 rows"):
        CGBoostRegressor(validation=20).fit(*problem(10))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_of_one_row_is_kept(n_classes):
    X, y = problem(60)
    labels = np.where(y > 0, "a", "b") if n_classes == 3 else np.full(60, "a")
    labels[7] = "z"
    model = CGBoostClassifier(**QUICK).fit(X, labels)
    probabilities = model.predict_proba(X)
    assert model.classes_[-1] == "z"
    assert probabilities.shape == (60, n_classes)
    assert probabilities[7, -1] > np.median(probabilities[:, -1]) > 0


@pytest.mark.parametrize("n_rows", [2, 3, 10])
def test_a_handful_of_rows_fits(n_rows):
    X = np.arange(n_rows, dtype=float)[:, None]
    predicted = CGBoostRegressor(learning_rate=0.3).fit(X, X[:, 0]).predict(X)
    assert np.all(np.diff(predicted) >= 0)
    assert predicted[0] < predicted[-1]


def test_it_works_inside_pipelines_and_cross_validation():
    X, y = problem()
    pipeline = make_pipeline(
        StandardScaler(), CGBoostClassifier(**QUICK, scoring="roc_auc", validation=0.3)
    )
    assert cross_val_score(pipeline, X, y > 0, cv=2).min() > 0.7


def test_the_ranker_validates_on_whole_queries():
    X, y = problem(400)
    relevance, qid = np.digitize(y, [-1, 1, 3]), np.arange(400) % 40
    model = CGBoostRanker(**QUICK).fit(X, relevance, qid=qid)
    X, y = problem(400, seed=1)
    fresh = model.score(X, np.digitize(y, [-1, 1, 3]), qid=qid)
    assert 1 - model.trials_[0]["validation_loss"] == pytest.approx(fresh, abs=0.05)


def test_x_val_stops_the_final_fit_at_its_best_round():
    (X, y), (X_val, y_val) = problem(), problem(seed=1)
    model = CGBoostRegressor(**SHAPE).fit(X, y, X_val=X_val, y_val=y_val)
    losses = model.history_["validation_loss"]
    assert model.n_estimators_ == losses.argmin() + 1 < len(losses)


def test_a_scorer_sees_the_held_rows_as_the_user_gave_them():
    X, y = problem(100)
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "up", "down"), "y": y})

    def scorer(model, X, y, sample_weight):
        assert set(X["side"]) == {"up", "down"}
        assert_array_equal(X["y"], y)
        assert_array_equal(model.predict(X[:3]), model.predict(X)[:3])
        return model.score(X, y, sample_weight)

    model = CGBoostRegressor(**QUICK, scoring=scorer, validation=0.3, n_iter_no_change=1)
    assert model.fit(frame, y, np.arange(100) % 3).trials_[0]["validation_score"] > 0.8


def test_a_scorer_that_needs_every_class_gives_way_to_the_loss():
    X, y = problem(60)
    with pytest.warns(UserWarning, match="too rare"):
        model = CGBoostClassifier(**QUICK, scoring="neg_log_loss").fit(X, np.r_[2, y[1:] > 0])
    assert model.classes_.tolist() == [0, 1, 2]


def test_ctrl_c_in_a_trial_keeps_its_rounds():
    calls = iter(range(100))

    def interrupts(model, X, y):
        if (call := next(calls)) == 6:
            raise KeyboardInterrupt
        return call

    X, y = problem()
    model = CGBoostRegressor(scoring=interrupts, validation=0.2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.n_estimators_ == 6
    assert model.score(X, y) > 0.2


@pytest.mark.filterwarnings("error")
def test_a_warm_start_goes_on_from_a_fit_with_its_own_validation(tmp_path):
    X, y = problem(100)
    model = CGBoostRegressor(
        **QUICK, validation=TimeSeriesSplit(2), scoring="r2", n_iter_no_change=2
    ).fit(X, y)
    model.save(tmp_path / "model.json")
    more = {"n_estimators": model.n_estimators_ + 3}
    whole = CGBoostRegressor(**model.settings_ | more).fit(X, y)
    for each in model, load(tmp_path / "model.json"):
        each.set_params(warm_start=True, **more).fit(X, y)
        assert_array_equal(each.predict(X), whole.predict(X))


@pytest.mark.parametrize("table", [dict, pl.LazyFrame])
def test_a_splitter_divides_the_rows_of_a_table_with_no_shape(table):
    X, y = problem(100)
    model = CGBoostRegressor(**QUICK, validation=TimeSeriesSplit(2))
    expected = model.fit(X, y).trials_
    assert model.fit(table(dict(zip("abcd", X.T, strict=True))), y).trials_ == expected


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_as_init_meets_a_class_of_one_row(n_classes):
    X, y = problem(40)
    labels = np.r_[2, (y[1:] > 0) * (n_classes - 2)]
    model = GenericBoostingClassifier(init=LogisticRegression(), learning_rate=0.5).fit(X, labels)
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (40, n_classes)
    assert probabilities[0, -1] > np.median(probabilities[:, -1])
