"""A fit that can afford little keeps its trials' models, or fits them again on all the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import root_mean_squared_error

from cgboost import CGBoostClassifier, CGBoostRegressor
from cgboost.boosting.booster import Booster
from cgboost.training.host import Host


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=[*"abcd"])
    shop = rng.integers(150, size=n_rows)
    y = np.sin(2 * X["a"]) * X["b"] + X["c"] + np.cos(shop) + rng.normal(0, 0.3, n_rows)
    return X.assign(shop=[f"shop{it}" for it in shop]), y


(X, Y), (NEW, TRUTH) = table(3000, 0), table(1000, 1)


@pytest.mark.parametrize("effort", [0.01, 0.04, 0.1, 0.4])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_its_settings_fit_the_same_model(effort, n_jobs):
    model = CGBoostRegressor(effort=effort, n_jobs=1).fit(X, Y)
    again = CGBoostRegressor(**model.settings_, n_jobs=n_jobs).fit(X, Y)
    assert_array_equal(again.predict(NEW), model.predict(NEW))


def test_with_nothing_to_spare_no_tree_is_grown_twice(monkeypatch):
    grown, advance, final = [], Booster.advance, []
    monkeypatch.setattr(Booster, "advance", lambda self: grown.append(1) or advance(self))
    model = CGBoostClassifier(effort=0.005, callbacks=lambda _: final.append(len(grown)))
    model.fit(X, Y > 0)
    assert len(final) == model.n_estimators_
    assert final[0] == final[-1]
    assert [member["held_out"] for member in model.settings_["blend"]] == [0.1]


def test_what_is_left_goes_to_a_fit_on_all_the_rows():
    blend = CGBoostClassifier(effort=0.4).fit(X, Y > 0).settings_["blend"] or [{}]
    assert "held_out" not in blend[0]


def test_a_refit_that_the_clock_cuts_short_gives_way_to_the_trials(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(Host, "seconds", lambda _: clock[0])

    def tick(_):
        clock[0] += 0.05 * (clock[0] < 1)

    advance = Booster.advance
    monkeypatch.setattr(
        Booster, "advance", lambda self: clock.__setitem__(0, clock[0] + 0.001) or advance(self)
    )
    model = CGBoostClassifier(time_limit=1, callbacks=tick).fit(X, Y > 0)
    blend = model.settings_["blend"]
    assert all(member["held_out"] == 0.1 for member in blend)
    assert model.n_estimators_ == sum(member["n_estimators"] for member in blend)
    assert model.score(NEW, TRUTH > 0) > 0.8


def test_a_smooth_target_gets_a_kernel_however_small_the_effort():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (5000, 6))
    y = np.sin(2 * X.sum(axis=1)) + rng.normal(0, 0.05, len(X))
    errors = [
        root_mean_squared_error(y[4000:], model.fit(X[:4000], y[:4000]).predict(X[4000:]))
        for model in (
            CGBoostRegressor(effort=0.04),
            CGBoostRegressor(effort=0.3),
            CGBoostRegressor(derived_features=None),
        )
    ]
    assert errors[1] < errors[0] < errors[2]


def test_it_is_nearly_as_good_and_knows_its_errors():
    quick, usual = (CGBoostRegressor(effort=it).fit(X, Y) for it in (0.1, 1))
    ours, theirs = (root_mean_squared_error(TRUTH, it.predict(NEW)) for it in (quick, usual))
    assert ours < 1.4 * theirs
    assert quick.validation_metrics_["method"] == "1 shuffled fold"
    assert quick.validation_metrics_["rmse"] == pytest.approx(ours, rel=0.2)
    low, high = quick.predict_interval(NEW).T
    assert TRUTH.between(low, high).mean() == pytest.approx(0.9, abs=0.05)


def test_a_low_rate_gets_the_rounds_that_it_needs():
    slow, usual = (CGBoostClassifier(effort=0.005, learning_rate=it) for it in (0.02, "auto"))
    losses = [it.fit(X, Y > 0).validation_metrics_["loss"] for it in (slow, usual)]
    assert losses[0] < 1.1 * losses[1]


@pytest.mark.parametrize("given", [{"validation": 3}, {"scoring": "r2"}])
def test_settings_replace_what_only_served_the_search(given):
    model = CGBoostRegressor(effort=0.05, **given).fit(X, Y)
    again = CGBoostRegressor(**model.get_params() | model.settings_).fit(X, Y)
    assert_array_equal(again.predict(NEW), model.predict(NEW))


def test_rows_in_time_order_are_all_learned_from():
    dated = X.assign(day=pd.date_range("2020", periods=len(X), freq="h"))
    blend = CGBoostRegressor(effort=0.1).fit(dated, Y).settings_["blend"] or []
    assert not any("held_out" in member for member in blend)


def test_a_rare_event_is_judged_on_more_than_one_small_fold():
    is_rare = np.quantile(Y, 1 - 200 / len(Y)) < Y
    assert CGBoostClassifier(effort=0.1).fit(X, is_rare).validation_metrics_["rows"] > len(Y) / 6
