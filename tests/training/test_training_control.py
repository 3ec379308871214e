"""Sampling, early stopping, scoring, callbacks, warm starts and interruption."""

import numpy as np
import pytest
from loss_cases import (
    LOSSES,
    METHODS,
    estimator,
    formula,
    random_weights,
    raw_scores,
    sample,
    staged_raw,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_absolute_error, roc_auc_score

X, y = sample("squared_error")
X_val, y_val = sample("squared_error", seed=1)


def regressor(**parameters):
    return estimator("squared_error", **parameters)


@pytest.mark.parametrize("sampling", [{"subsample": 0.5}, {"max_features": 0.5}, {}])
def test_only_sampling_depends_on_the_seed(sampling):
    a, b, c = (regressor(random_state=s, **sampling).fit(X, y).predict(X) for s in (1, 1, 2))
    assert_array_equal(a, b)
    assert np.array_equal(a, c) == (not sampling)


@pytest.mark.parametrize("method", METHODS)
def test_a_tree_sees_its_share_of_rows_and_moves_them_all(method):
    model = regressor(subsample=0.3, method=method, n_estimators=30).fit(X, y)
    roots = [tree.nodes["count"][0] for tree in model._model.forest.trees]
    assert np.mean(roots) == pytest.approx(0.3 * len(y), rel=0.1)
    assert model.history_["train_loss"][-1] == pytest.approx(
        np.mean((model.predict(X) - y) ** 2) / 2
    )


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("name", ["squared_error", "quantile", "poisson", "log_loss", "softmax"])
def test_early_stopping_delivers_the_best_round(name, generic):
    (X, y), (X_val, y_val), weights = sample(name), sample(name, seed=1), random_weights()
    model = estimator(name, generic, n_estimators=300, n_iter_no_change=5)
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    curve = model.history_["validation_loss"]
    assert model.n_estimators_ == curve.argmin() + 1 == len(curve) - 5 == len(model.step_sizes_)
    stages = staged_raw(estimator(name, generic, n_estimators=len(curve)).fit(X, y), X_val)
    assert_allclose(curve, [np.average(formula(name, y_val, raw), 0, weights) for raw in stages])
    assert_array_equal(raw_scores(model, X_val), stages[curve.argmin()])


@pytest.mark.parametrize("patience", [1000, None])
def test_at_the_last_round_only_no_patience_keeps_them_all(patience):
    model = regressor(n_estimators=80, learning_rate=1, n_iter_no_change=patience)
    best = model.fit(X, y, X_val=X_val, y_val=y_val).history_["validation_loss"].argmin() + 1
    assert best < 80
    assert model.n_estimators_ == (best if patience else 80)


def test_scoring_by_name_with_weights_and_offsets():
    (X, y), (X_val, y_val) = sample("log_loss"), sample("log_loss", seed=1)
    weights, offset = np.arange(len(y)) % 3, X_val[:, 3]
    model = estimator("log_loss", n_estimators=12, n_iter_no_change=3, scoring="roc_auc")
    held_out = {"X_val": X_val, "y_val": y_val, "sample_weight_val": weights, "offset_val": offset}
    curve = model.fit(X, y, offset=X[:, 3], **held_out).history_["validation_score"]
    assert model.n_estimators_ == curve.argmax() + 1
    scores = model.decision_function(X_val, offset=offset)
    assert curve.max() == pytest.approx(roc_auc_score(y_val, scores, sample_weight=weights))


@pytest.mark.parametrize("reverses", [False, True])
def test_a_scorer_may_predict_on_any_rows(reverses):
    def scorer(model, X, y):
        return -mean_absolute_error(
            y, model.predict(X[::-1])[::-1] if reverses else model.predict(X)
        )

    model = regressor(scoring=scorer).fit(X, y, X_val=X_val, y_val=y_val)
    expected = [-mean_absolute_error(y_val, stage) for stage in model.staged_predict(X_val)]
    assert_allclose(model.history_["validation_score"][: len(expected)], expected)


def test_a_score_of_nan_is_an_error():
    with pytest.raises(ValueError, match="scoring gave NaN"):
        regressor(scoring=lambda *_: np.nan).fit(X, y, X_val=X_val, y_val=y_val)


def test_callbacks_see_each_round_and_only_true_stops():
    seen = []
    callbacks = [lambda _: 12, lambda progress: np.equal(progress.round, 3), seen.append]
    model = regressor(callbacks=callbacks).fit(X, y)
    assert model.n_estimators_ == 3
    assert [progress.round for progress in seen] == [1, 2, 3]
    assert_array_equal([progress.train_loss for progress in seen], model.history_["train_loss"])


def test_an_interrupted_fit_keeps_its_rounds_and_can_go_on():
    def interrupt(progress):
        if progress.round == 3:
            raise KeyboardInterrupt

    model = regressor(callbacks=interrupt, warm_start=True)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    stages = list(regressor().fit(X, y).staged_predict(X))
    assert_array_equal(model.predict(X), stages[2])
    assert_array_equal(model.fit(X, y).predict(X), stages[4])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", LOSSES)
def test_warm_start_equals_one_fit(name, method):
    X, y = sample(name)
    half = 50 if name == "squared_error" else 4
    for sampling in ({}, {"subsample": 0.6, "max_features": 0.5}):
        resumed, whole = (
            estimator(name, method=method, n_estimators=n, warm_start=True, **sampling).fit(
                X, y, offset=X[:, 3]
            )
            for n in (half, 2 * half)
        )
        resumed.set_params(n_estimators=2 * half).fit(X, y, offset=X[:, 3])
        assert_array_equal(raw_scores(resumed, X), raw_scores(whole, X))
        assert_array_equal(resumed.step_sizes_, whole.step_sizes_)
        assert_array_equal(resumed.history_["train_loss"], whole.history_["train_loss"])


def test_history_stays_aligned_when_validation_comes_and_goes():
    model = regressor(n_estimators=2, warm_start=True, n_iter_no_change=None).fit(X, y)
    model.set_params(n_estimators=3).fit(X, y, X_val=X_val, y_val=y_val)
    model.set_params(n_estimators=4).fit(X, y)
    assert np.isnan(model.history_["validation_loss"]).tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    "change", [{"n_estimators": 2}, {"quantile": [0.3, 0.6]}, {"loss": "huber", "quantile": 0.5}]
)
def test_a_warm_start_that_cannot_continue_leaves_the_model(change):
    model = estimator("quantile", quantile=[0.1, 0.9], warm_start=True).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="warm_start"):
        model.set_params(**change).fit(X, y)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("idle", [{"scoring": "r2"}, {"validation": 0.2}])
def test_settings_that_would_do_nothing_are_refused(idle):
    with pytest.raises(ValueError, match=next(iter(idle))):
        regressor(**idle).fit(X, y)


def test_patience_with_nothing_to_validate_on_is_warned_of():
    with pytest.warns(UserWarning, match="n_iter_no_change does nothing"):
        model = regressor(n_iter_no_change=1).fit(X, y)
    assert model.n_estimators_ == model.n_estimators


def test_a_misspelt_parameter_is_refused():
    with pytest.raises(TypeError, match="n_estimator"):
        regressor(n_estimator=3)
    with pytest.raises(ValueError, match="n_estimator"):
        regressor().set_params(n_estimator=3)


def test_a_label_only_in_the_validation_rows_is_refused():
    with pytest.raises(ValueError, match="y_val has labels"):
        estimator("log_loss").fit(X, y > 0, X_val=X_val, y_val=np.arange(len(y)) % 3)
