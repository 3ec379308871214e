"""The search on a sample, with the limit lowered so that a small table counts as large."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cgboost import CGBoostClassifier, CGBoostRegressor
from cgboost.training import budget
from cgboost.training.search.search import Search
from cgboost.training.validation import folds

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 3, (4000, 4))
Y = np.sin(4 * X[:, 0] / X[:, 1]) + RNG.normal(0, 0.1, len(X))


@pytest.fixture(autouse=True)
def searched(monkeypatch):
    """The rows of each search, by their positions in X."""
    rows, run = [], Search.run
    monkeypatch.setattr(budget, "_SAMPLE_ROWS", 600)
    monkeypatch.setattr(
        Search, "run", lambda it, n: rows.append(it.problem.positions) or run(it, n)
    )
    return rows


def test_only_the_samples_winners_are_tried_on_every_row(searched):
    numbers = []
    model = CGBoostRegressor(trial_callbacks=lambda it: numbers.append(it.trial)).fit(X, Y)
    assert [len(each) for each in searched] == [4000, pytest.approx(600, rel=0.15)]
    assert sorted({*numbers}) == list(range(1, len(model.trials_) + 1))
    assert model.validation_metrics_["rows"] == 4000
    assert model.validation_metrics_["rmse"] < 0.12
    assert_array_equal(CGBoostRegressor(**model.settings_).fit(X, Y).predict(X), model.predict(X))


def test_a_very_long_table_keeps_a_trial_that_a_refit_would_only_repeat(monkeypatch):
    monkeypatch.setattr(folds, "_MOST_HELD_ROWS", 400)
    model = CGBoostRegressor(learning_rate=0.2, derived_features=None).fit(X, Y)
    assert {member["held_out"] for member in model.settings_["blend"]} == {0.05}
    assert_array_equal(CGBoostRegressor(**model.settings_).fit(X, Y).predict(X), model.predict(X))


def test_the_sample_keeps_groups_whole(searched):
    CGBoostRegressor(learning_rate=0.5).fit(X, Y, groups=np.arange(len(X)) // 8)
    assert {*np.bincount(searched[1] // 8)} == {0, 8}


def test_a_callback_that_stops_the_sample_stops_every_trial():
    model = CGBoostRegressor(trial_callbacks=lambda it: it.round == 5).fit(X, Y)
    assert len(model.trials_) == 1
    assert model.validation_metrics_["rows"] == pytest.approx(600, rel=0.15)
    assert model.validation_metrics_["r2"] > 0.3  # The scores belong to the right rows.


def test_a_scorer_gets_the_users_own_rows():
    def scoring(model, rows, y):
        assert_array_equal(Y[np.isin(X[:, 0], rows[:, 0])], y)
        return model.score(rows, y)

    weights = np.arange(len(X)) % 9 > 0
    model = CGBoostRegressor(scoring=scoring, learning_rate=0.8, validation=0.2)
    assert model.fit(X, Y, sample_weight=weights).score(X, Y) > 0.9


def test_labels_and_x_val(searched):
    labels = np.column_stack([Y > 0, X[:, 2] > X[:, 3]])
    model = CGBoostClassifier(learning_rate=0.5)
    model.fit(X[:3000], labels[:3000], X_val=X[3000:], y_val=labels[3000:])
    assert len(searched) == 4
    assert model.validation_metrics_["accuracy"] > 0.9
