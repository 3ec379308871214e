"""Calls that would quietly do something other than what was meant."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cgboost import CGBoostClassifier, CGBoostRanker, CGBoostRegressor
from cgboost.model.forest import Forest

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=200), "b": RNG.normal(size=200)})
Y = X["a"] + RNG.normal(size=200) / 9
SORTED, ONES = X.sort_values("a"), pd.Series(1.0, X.index)


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset", "groups", "y_val"])
def test_a_series_in_another_order_is_refused_with_both_remedies(name):
    arguments = {"y": Y[SORTED.index], "X_val": SORTED, "y_val": Y[SORTED.index]} | {name: ONES}
    if name == "offset":
        arguments["offset_val"] = 0
    with pytest.raises(ValueError, match=rf"{name}\.loc\[X(_val)?\.index\].*{name}\.to_numpy"):
        CGBoostRegressor(n_estimators=2).fit(SORTED, **arguments)


def test_scores_and_predictions_check_the_order_too():
    regressor = CGBoostRegressor(n_estimators=2).fit(X, Y)
    classifier = CGBoostClassifier(n_estimators=2).fit(X, Y > 0)
    ranker = CGBoostRanker(n_estimators=2).fit(X, Y > 0, qid=ONES)
    for call in (
        lambda: regressor.score(SORTED, Y),
        lambda: regressor.predict(SORTED, offset=ONES),
        lambda: regressor.explain(SORTED, offset=ONES),
        lambda: regressor.calibrate(SORTED, Y),
        lambda: classifier.score(SORTED, Y > 0),
        lambda: ranker.score(SORTED, np.ones(200), qid=ONES),
    ):
        with pytest.raises(ValueError, match="another order"):
            call()


def test_an_unrelated_index_pairs_by_position():
    model = CGBoostRegressor(n_estimators=30).fit(X.set_axis(X.index + 50), Y)
    assert model.score(X, Y) > 0.9


def test_a_warm_start_that_adds_no_round_is_refused():
    model = CGBoostRegressor(n_estimators=5, warm_start=True).fit(X, Y).calibrate(X, Y)
    before = model.predict_interval(X)
    with pytest.raises(ValueError, match="above the 5 rounds already fitted"):
        model.fit(X, -Y)
    assert_array_equal(model.predict_interval(X), before)


@pytest.mark.parametrize("validates", [False, True])
def test_warm_starts_do_not_score_the_earlier_rounds_again(validates, monkeypatch):
    held = {"X_val": X[:50], "y_val": Y[:50]} if validates else {}
    shared = {"learning_rate": 0.1, "n_iter_no_change": None}
    model, scored, scores = CGBoostRegressor(warm_start=True, **shared), [], Forest.scores

    def counting(forest, *arguments):
        scored.append(len(forest.rounds))
        return scores(forest, *arguments)

    monkeypatch.setattr(Forest, "scores", counting)
    for n_rounds in range(1, 12):
        model.set_params(n_estimators=n_rounds).fit(X, Y, **held)
    assert not any(scored)
    whole = CGBoostRegressor(n_estimators=11, **shared).fit(X, Y, **held)
    assert_array_equal(model.predict(X), whole.predict(X))
    whole.set_params(warm_start=True)
    for each in model, whole:  # Other rows must not get the remembered scores.
        each.set_params(n_estimators=14).fit(X[::-1], Y[::-1])
    assert_array_equal(model.predict(X), whole.predict(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"quantile": 0.9}, "set loss='quantile'"),
        ({"quantile": [0.1, 0.9], "loss": "huber"}, "set loss='quantile'"),
        ({"tweedie_power": 1.2}, "set loss='tweedie'"),
        ({"huber_quantile": 0.8}, "set loss='huber'"),
        ({"max_depth": -1}, "use max_depth=None"),
        ({"verbose": -1}, "use verbose=False"),
        ({"scoring": "auc"}, "use scoring='roc_auc'"),
        ({"scoring": "RMSE"}, "use scoring='neg_root_mean_squared_error'"),
        ({"scoring": "explained_varience"}, "did you mean 'explained_variance'"),
    ],
)
def test_the_error_gives_our_spelling(parameters, message):
    with pytest.raises(ValueError, match=message):
        CGBoostRegressor(**parameters).fit(X, Y)


@pytest.mark.parametrize("name", ["zzz", "_groups_name"])
def test_the_choices_are_public_names(name):
    with pytest.raises(TypeError, match="has no parameter") as error:
        CGBoostRegressor(**{name: 1})
    assert " _" not in str(error.value)


def test_a_class_for_nearly_every_row_gets_a_warning():
    with pytest.warns(UserWarning, match="y has 30 classes in 40 rows"):
        CGBoostClassifier(n_estimators=1).fit(X[:40], np.arange(40) % 30)


def test_part_of_a_sorted_table_is_refused_too_but_a_shifted_target_is_not():
    model = CGBoostRegressor(n_estimators=1)
    for rows in slice(None, -1), slice(40, None):
        with pytest.raises(ValueError, match="another order"):
            model.fit(SORTED.iloc[rows], Y.iloc[rows])
    model.fit(X.iloc[:-1], Y.iloc[1:]).fit(
        SORTED[:150], Y[SORTED.index][:150].reset_index(drop=True)
    )
