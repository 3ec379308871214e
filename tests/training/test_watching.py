"""Watching and ending a fit: callbacks, Ctrl-C, and time limits by a clock that counts rounds."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from shards import fit_on_shards

import cgboost
from cgboost import CGBoostRegressor
from cgboost.boosting.booster import Booster
from cgboost.training.host import Host

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 4))
Y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=1000)
TRAIN, NEW = (X[:500], Y[:500]), (X[500:], Y[500:])
QUICK = {"derived_features": None, "validation": 0.3}


def test_trial_callbacks_see_the_trials_and_callbacks_only_the_final_fit():
    trials, final = [], []
    model = CGBoostRegressor(**QUICK, trial_callbacks=trials.append, callbacks=final.append)
    model.fit(*TRAIN)
    assert [each.round for each in final] == list(range(1, model.n_estimators_ + 1))
    assert [each.step for each in trials + final] == list(range(1, len(trials + final) + 1))
    for number, trial in enumerate(model.trials_, 1):
        losses = [each.validation_loss for each in trials if each.trial == number]
        assert min(losses) == trial["validation_loss"]


def test_a_trial_callback_can_end_the_trials():
    model = CGBoostRegressor(**QUICK, trial_callbacks=lambda progress: progress.trial == 2)
    assert len(model.fit(*TRAIN).trials_) == 2
    assert model.score(*NEW) > 0.6


@pytest.mark.parametrize("trial", [1, 3])
def test_ctrl_c_in_the_trials_of_a_refit_keeps_the_best_finished_one_or_the_earlier_model(trial):
    def interrupt(progress):
        if (progress.trial, progress.round) == (trial, 3):
            raise KeyboardInterrupt

    model = CGBoostRegressor(n_estimators=50).fit(X, -Y)
    before = model.predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(**QUICK, n_estimators="auto", trial_callbacks=interrupt).fit(*TRAIN)
    if trial == 1:
        assert_array_equal(model.predict(X), before)
    else:
        assert model.score(*NEW) > 0.6


def test_a_callback_can_save_the_model_so_far_while_other_threads_see_the_old_one(tmp_path):
    elsewhere = []

    def checkpoint(progress):
        if progress.round == 4:
            model.save(tmp_path / "model.json")
            thread = threading.Thread(target=lambda: elsewhere.append(model.n_estimators_))
            thread.start()
            thread.join()

    model = CGBoostRegressor(n_estimators=2, learning_rate=0.2).fit(X, -Y)
    model.set_params(n_estimators=9, callbacks=checkpoint).fit(X, Y)
    resumed = cgboost.load(tmp_path / "model.json")
    assert (resumed.n_estimators_, elsewhere) == (4, [2])
    resumed.set_params(warm_start=True, callbacks=None).fit(X, Y)
    assert_array_equal(resumed.predict(X), model.predict(X))


@pytest.fixture
def clock(monkeypatch):
    """Each round of each forest takes a second."""
    ticks, advance = [], Booster.advance
    monkeypatch.setattr(Booster, "advance", lambda self: ticks.append(1) or advance(self))
    monkeypatch.setattr(Host, "seconds", lambda self: float(len(ticks)))
    return ticks


@pytest.mark.parametrize("limit", [30, 200, 1000, 5000])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_a_fit_keeps_its_time_limit_and_makes_use_of_it(clock, limit, n_targets):
    y = np.column_stack([Y] * n_targets)
    model = CGBoostRegressor(time_limit=limit, derived_features=None).fit(X[:500], y[:500])
    assert len(clock) <= 1.1 * limit
    assert model.score(X[500:], y[500:]) > (0.4 if limit < 200 else 0.65)
    if n_targets == 1:
        low, high = model.predict_interval(X[500:]).T
        assert np.mean((low <= Y[500:]) & (Y[500:] <= high)) > 0.8


@pytest.mark.parametrize("n_estimators", ["auto", 1000])
def test_a_limit_that_has_passed_leaves_one_round(n_estimators):
    assert CGBoostRegressor(time_limit=1e-9, n_estimators=n_estimators).fit(X, Y).n_estimators_ == 1


def test_one_clock_decides_on_a_cluster_and_a_restart_replays_its_readings():
    model, layout = CGBoostRegressor(time_limit=0.3), {"cuts": [0.5], "n_workers": 2}
    first = fit_on_shards(model, X, Y, **layout)
    assert first.score(X, Y) > 0
    again = fit_on_shards(model, X, Y, **layout, past=first.rounds[: len(first.rounds) // 2])
    assert again.score(X, Y) > 0
