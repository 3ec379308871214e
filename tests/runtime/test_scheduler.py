"""Folds and blends on several threads give the model that one thread gives."""

import itertools
import threading

import numpy as np
import pytest
from problems import assert_same_model
from sklearn.datasets import make_friedman1

from cgboost import CGBoostClassifier, CGBoostRegressor, losses
from cgboost.boosting.booster import Booster
from cgboost.runtime._pool import Pool
from cgboost.runtime.scheduler import Memo, Scheduler

X, Y = make_friedman1(900, 8, noise=1, random_state=0)
QUICK = {"learning_rate": 0.4, "n_iter_no_change": 3}


@pytest.mark.parametrize("n_threads", [1, 2, 7])
def test_each_series_keeps_its_order_and_its_lead(n_threads):
    counters = [itertools.count() for _ in range(4)]
    with Scheduler(n_threads) as scheduler:
        series = [scheduler.start(counter.__next__, 30, 3) for counter in counters]
        assert [scheduler.take(series[0]) for _ in range(40)] == list(range(40))
        assert [scheduler.take(series[1]) for _ in range(5)] == list(range(5))
        scheduler.dismiss()
        assert next(counters[0]) == 40
        assert next(counters[1]) <= 5 + 3
        assert next(counters[2]) <= 3


def test_an_error_comes_after_the_results_before_it():
    steps = map(float, ["1", "0.5", "no number", "4"])
    with Scheduler(3) as scheduler:
        series, _ = scheduler.start(steps.__next__, 4, 4), scheduler.start(int, 4, 4)
        assert (scheduler.take(series), scheduler.take(series)) == (1, 0.5)
        with pytest.raises(ValueError, match="no number"):
            scheduler.take(series)


def test_jobs_share_the_threads_and_make_a_common_result_once():
    memo, calls = Memo(), []

    def job(item, pool):
        return memo.get("key", lambda: calls.append(item) or len(calls)), item, pool.n_threads

    with Scheduler(16) as scheduler:
        assert scheduler.map(job, "abcde", Pool(4)) == [(1, item, 3) for item in "abcde"]


@pytest.mark.parametrize(
    ("kind", "y", "parameters"),
    [
        (CGBoostRegressor, Y, {}),
        (CGBoostRegressor, Y, {"scoring": "neg_mean_absolute_error"}),
        (CGBoostClassifier, np.digitize(Y, [12, 17]), {}),
        (CGBoostClassifier, np.c_[Y > 12, Y > 17], {}),
    ],
)
def test_a_default_fit_is_the_same_on_any_number_of_threads(kind, y, parameters, monkeypatch):
    names, advance, before = set(), Booster.advance, threading.active_count()
    expected = kind(**QUICK, **parameters, n_jobs=1).fit(X, y)
    monkeypatch.setattr(
        Booster, "advance", lambda it: names.add(threading.get_ident()) or advance(it)
    )
    for n_jobs in 2, 16:
        model = kind(**QUICK, **parameters, n_jobs=n_jobs).fit(X, y)
        assert_same_model(model, expected, X)
        assert (model.trials_, model.validation_metrics_) == (
            expected.trials_,
            expected.validation_metrics_,
        )
    assert len(names) > 1
    assert threading.active_count() == before


def test_a_users_own_loss_stays_on_the_callers_thread():
    threads = set()

    class Own(losses.SquaredError):
        def gradient(self, y, raw):
            threads.add(threading.get_ident())
            return raw - y

    CGBoostRegressor(loss=Own(), derived_features=None, **QUICK, n_jobs=2).fit(X, Y)
    assert threads == {threading.get_ident()}


def test_an_interrupted_blend_keeps_the_rounds_that_its_callbacks_saw():
    def interrupt(progress):
        if progress.round == 4:
            raise KeyboardInterrupt

    before = threading.active_count()
    one, two = (CGBoostRegressor(**QUICK, callbacks=interrupt, n_jobs=n) for n in (1, 2))
    for model in one, two:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, Y)
    assert two.n_estimators_ == 4
    assert_same_model(two, one, X)
    assert threading.active_count() == before
