"""Held-out rows must stand for new ones, though the table has copies, runs or groups."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from shards import fit_on_shards
from sklearn.metrics import log_loss

import cgboost
from cgboost import CGBoostClassifier, CGBoostRanker, CGBoostRegressor

QUICK = {"derived_features": None, "blend": None, "learning_rate": 0.2, "max_features": 1.0}

BOTH_READINGS = "merge_copies=True.*merge_copies=False"


def noisy(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


COPIES = {
    "twice": np.tile(np.arange(500), 2),
    "three times": np.repeat(np.arange(500), 3),
    "bootstrap": np.random.default_rng(0).integers(800, size=800),
}


@pytest.mark.parametrize("rows", COPIES.values(), ids=COPIES)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_copies_act_as_weights(rows, form):
    (X, y), new = noisy(800, 0), noisy(3000, 1)
    with pytest.warns(UserWarning, match=BOTH_READINGS):
        model = CGBoostRegressor(**QUICK).fit(form(X[rows]), y[rows])
    assert "copies merged" in model.validation_metrics_["method"]
    assert coverage(model, *new) > 0.86
    first = rows[np.sort(np.unique(rows, return_index=True)[1])]
    weighted = CGBoostRegressor(**QUICK).fit(form(X[first]), y[first], np.bincount(rows)[first])
    assert_array_equal(model.predict(new[0]), weighted.predict(new[0]))
    again = CGBoostRegressor(**model.settings_).fit(form(X[rows]), y[rows])
    assert_array_equal(again.predict(new[0]), model.predict(new[0]))


def test_copies_stay_in_one_fold_on_a_cluster():
    (X, y), rows = noisy(800, 0), np.random.default_rng(0).permutation(2400) % 800
    model = fit_on_shards(CGBoostRegressor(**QUICK), X[rows], y[rows], cuts=[0.5], n_workers=2)
    assert "copies" in model.validation_metrics_["method"]
    assert coverage(model, *noisy(3000, 1)) > 0.84


def test_a_rare_class_that_was_copied_up_to_balance():
    X, y = noisy(1500, 0)
    labels = y > 2.6
    counts = np.where(labels, 20, 1)
    rows = np.repeat(np.arange(1500), counts)
    copied = CGBoostClassifier(**QUICK, merge_copies=True).fit(X[rows], labels[rows])
    weighted = CGBoostClassifier(**QUICK).fit(X, labels, counts)
    assert_allclose(copied.predict_proba(X), weighted.predict_proba(X))


@pytest.mark.parametrize("noise", [0, 0.3])
def test_rows_that_repeat_by_chance_are_not_copies(noise):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 4))
    y = (X.sum(axis=1) % 2) ^ (rng.random(2000) < noise)
    model = CGBoostClassifier(**QUICK).fit(X, y)
    assert not model.settings_["merge_copies"]
    assert_array_equal(model.predict(X), X.sum(axis=1) % 2)


def subjects(n_subjects, seed, n_rows=8):
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(n_subjects, 6))
    labels = traits[:, 0] + 1.2 * rng.normal(size=n_subjects) > 0
    X = traits.repeat(n_rows, axis=0) + 0.1 * rng.normal(size=(n_subjects * n_rows, 6))
    return X, labels.repeat(n_rows)


@pytest.mark.parametrize(("n_rows", "is_sorted"), [(8, False), (8, True), (25, False)])
def test_consecutive_rows_of_a_subject_are_held_out_together(n_rows, is_sorted):
    (X, y), (new, truth) = subjects(150, 0, n_rows), subjects(2000, 1, 1)
    order = np.argsort(y * is_sorted, kind="stable")
    model = CGBoostClassifier(**QUICK, merge_copies=True).fit(X[order], y[order])
    assert "runs" in model.validation_metrics_["method"]
    assert log_loss(truth, model.predict_proba(new)) < np.log(2)


@pytest.mark.parametrize("by", ["target", "feature", "level"])
def test_a_table_that_is_merely_sorted_is_shuffled(by):
    X, y = noisy(1000, 0)
    shop = np.arange(1000) // 10
    y += np.random.default_rng(1).normal(size=100)[shop] * (by == "level")
    frame = pd.DataFrame(X).assign(shop=[f"shop {n}" for n in shop] if by == "level" else 0)
    order = np.argsort({"target": y, "feature": X[:, 0], "level": shop}[by], kind="stable")
    model = CGBoostRegressor(**QUICK, max_depth=3).fit(frame.iloc[order], y[order])
    assert model.validation_metrics_["method"] == "5 shuffled folds"


@pytest.mark.parametrize("form", ["frame", "array"])
def test_a_group_column_equals_groups_and_is_no_feature(form, tmp_path):
    X, y = subjects(60, 0)
    ids = np.arange(480) // 8
    expected = CGBoostClassifier(**QUICK).fit(X, y, groups=ids).predict_proba(X)
    table, name = np.c_[X, ids], 6
    if form == "frame":
        table = pd.DataFrame(X, columns=list("abcdef")).assign(who=[f"id {n:03}" for n in ids])
        name = "who"
    model = CGBoostClassifier(**QUICK, group_column=name).fit(table, y)
    model.save(tmp_path / "model.json")
    assert "id 007" not in (tmp_path / "model.json").read_text()
    assert_array_equal(cgboost.load(tmp_path / "model.json").predict_proba(table), expected)
    assert model.feature_importances_[6] == 0
    if form == "frame":
        for new in table.assign(who="stranger"), table.drop(columns="who"):
            assert_array_equal(model.predict_proba(new), expected)
            assert_array_equal(model.predict_proba_one(new.iloc[0]), expected[0])
        with pytest.raises(ValueError, match="'who', the group_column, is missing at row 0"):
            model.fit(table.assign(who=table["who"].shift()), y)


def test_a_group_column_gives_a_ranker_its_queries():
    X, y = noisy(400, 0)
    qid, relevance = np.arange(400) // 10, (y > 1) * 1
    model = CGBoostRanker(n_estimators=5, group_column=4).fit(np.c_[X, qid], relevance)
    twin = CGBoostRanker(n_estimators=5).fit(X, relevance, qid=qid)
    assert model.score(np.c_[X, qid], relevance) == twin.score(X, relevance, qid=qid)


def test_a_common_class_that_repeats_by_chance_is_not_copied():
    rng = np.random.default_rng(0)
    products = rng.normal(size=(3000, 4))
    popularity = 1 / np.arange(10, 3010)
    X = products[rng.choice(3000, 12_000, p=popularity / popularity.sum())]
    model = CGBoostClassifier(**QUICK).fit(X, rng.random(12_000) < 0.015)
    assert not model.settings_["merge_copies"]


@pytest.mark.parametrize("identify", [int, "order {}".format])
def test_copies_are_found_though_each_row_has_an_identifier(identify):
    (X, y), (new, truth) = noisy(500, 0), noisy(3000, 1)
    table = pd.DataFrame(np.tile(X, (3, 1))).assign(id=list(map(identify, range(1500))))
    with pytest.warns(UserWarning, match="'id'"):
        model = CGBoostRegressor(**QUICK, merge_copies=True).fit(
            table.rename(columns=str), np.tile(y, 3)
        )
    assert (
        coverage(model, pd.DataFrame(new).rename(columns=str).assign(id=identify(0)), truth) > 0.86
    )


def twins(kind, n_people, seed, n_visits):
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(n_people, 6))
    people = rng.permutation(np.arange(n_people).repeat(n_visits))
    X, y = traits[people], (traits[:, 0] + rng.normal(size=n_people))[people]
    if kind == "joined":
        return np.c_[X, rng.random(len(y))], y
    if kind == "measured again":
        return X + 0.05 * rng.normal(size=X.shape), y
    years = np.sort(rng.integers(5, size=len(y)))
    return np.c_[X, years, X[:, 1].round(1) + years / 10], y + 0.3 * rng.normal(size=len(y))


@pytest.mark.parametrize("kind", ["joined", "measured again", "sorted by year"])
@pytest.mark.parametrize("n_people", [300, 1500])
def test_near_twins_stay_in_one_fold(kind, n_people):
    (X, y), (new, truth) = twins(kind, n_people, 0, 4), twins(kind, 3000, 1, 1)
    with pytest.warns(UserWarning, match=f"near twins.*{BOTH_READINGS}"):
        model = CGBoostRegressor(**QUICK).fit(X, y)
    assert "near twins" in model.validation_metrics_["method"]
    assert coverage(model, new, truth) > 0.85
    assert model.validation_metrics_["r2"] < model.score(new, truth) + 0.1


def test_derived_features_keep_twins_together_and_replay():
    X, y = twins("joined", 200, 0, 3)
    model = CGBoostRegressor(merge_copies=True, validation=0.3).fit(X, y)
    assert_array_equal(CGBoostRegressor(**model.settings_).fit(X, y).predict(X), model.predict(X))


def test_rows_that_really_repeat_can_be_learned_closely():
    X, y = twins("joined", 200, 0, 6)
    model = CGBoostRegressor(**QUICK, merge_copies=False).fit(X, y)
    assert model.validation_metrics_["method"] == "5 shuffled folds"
    assert model.validation_metrics_["rmse"] < 0.5


@pytest.mark.parametrize("n_columns", [3, 8])
@pytest.mark.parametrize("form", [np.asarray, np.round, np.cumsum])
def test_close_rows_of_a_smooth_target_are_no_twins(n_columns, form):
    X = np.random.default_rng(0).normal(size=(2000, n_columns)) * 2
    X = np.apply_along_axis(form, 1, X)
    model = CGBoostRegressor(**QUICK, max_depth=2, validation=0.2).fit(X, X.sum(axis=1))
    assert not model.settings_["merge_copies"]
