"""Survival models, against numerical derivatives, brute force and statsmodels."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from problems import assert_same_model
from sklearn.model_selection import GridSearchCV, cross_val_score
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from cgboost import CGBoostSurvival, plot
from cgboost.losses.objective import Targets
from cgboost.losses.survival import AcceleratedFailure, Cox
from cgboost.model.survival import concordance
from cgboost.runtime._pool import Pool
from cgboost.runtime.weights import Weights

LOSSES = ["cox", "aft"]


def make(n_rows=400, seed=0, has_ties=True):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    due = 5 * np.exp(-X[:, 0] - (X[:, 1] > 0) + 0.5 * rng.logistic(size=n_rows))
    last_seen = rng.exponential(10, n_rows)
    time = np.minimum(due, last_seen)
    return X, np.ceil(time) if has_ties else time, due <= last_seen


X, TIME, EVENT = make()


def signed(time, event):
    return np.copysign(time, event - 0.5)


def bound(loss, y, weights):
    return loss._bind(Targets(y, Weights.of(weights)), Pool(1))


def efron(time, event, raw, weights):
    """The textbook sum, in which each of the tied events takes their mean weight."""
    total, risks = -(weights * raw)[event].sum(), weights * np.exp(raw)
    for moment in np.unique(time[event]):
        tied = event & (time == moment)
        sets = risks[time >= moment].sum() - np.arange(tied.sum()) / tied.sum() * risks[tied].sum()
        total += weights[tied].mean() * np.log(sets).sum()
    return total


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("loss", [Cox(), AcceleratedFailure()], ids=LOSSES)
def test_derivatives_match_numerical_ones(loss, is_weighted, has_ties):
    _, time, event = make(40, has_ties=has_ties)
    rng = np.random.default_rng(1)
    raw, weights = rng.normal(size=40), rng.uniform(0.5, 2, 40) ** is_weighted
    objective = bound(loss, signed(time, event), weights)
    value = objective.evaluate(raw[None]) * weights.sum()

    def total(raw):
        if isinstance(loss, Cox):
            return efron(time, event, raw, weights)
        noise = scipy.stats.logistic(-raw, 1 / objective.shape)
        return -weights @ np.where(event, noise.logpdf(np.log(time)), noise.logsf(np.log(time)))

    up, down = ([total(raw + step) for step in np.eye(40) * size] for size in (1e-3, -1e-3))
    assert_allclose(value, total(raw), rtol=1e-12)
    assert_allclose(objective.gradient[0] * weights, np.subtract(up, down) / 2e-3, atol=1e-5)
    assert_allclose(
        objective.hessian[0] * weights, (np.add(up, down) - 2 * value) / 1e-6, atol=1e-5
    )


@pytest.mark.parametrize(("most", "tolerance"), [(5, 1e-11), (400, 5e-3)])
def test_whole_weights_count_as_tied_rows(most, tolerance):
    y, rng = signed(TIME, EVENT)[:60], np.random.default_rng(2)
    raw, counts = rng.normal(size=60), rng.integers(1, most, 60)
    weighted, repeated = (
        bound(Cox(), y, counts * 1.0),
        bound(Cox(), y.repeat(counts), np.ones(counts.sum())),
    )
    assert_allclose(
        weighted.evaluate(raw[None]), repeated.evaluate(raw.repeat(counts)[None]), tolerance
    )
    assert_allclose(weighted.gradient.repeat(counts), repeated.gradient[0], atol=10 * tolerance)
    assert_allclose(weighted.hessian.repeat(counts), repeated.hessian[0], atol=10 * tolerance)


def test_the_loss_and_the_baseline_match_statsmodels_on_the_same_scores():
    X, time, event = make(has_ties=False)
    time = np.ceil(5 * time)
    model = CGBoostSurvival(n_estimators=15, max_depth=3).fit(X, time, event=event)
    risks = model.predict(X)
    oracle, one = PHReg(time, risks[:, None], event, ties="efron"), np.ones(1)
    assert_allclose(model.history_["train_loss"][-1], -oracle.loglike(one) / len(X), rtol=1e-11)
    # statsmodels gives the hazard just before each time.
    times, hazards, _ = oracle.baseline_cumulative_hazard(one)[0]
    expected = np.exp(-np.outer(np.exp(risks), hazards))
    assert_allclose(model.predict_survival(X, times - 0.5), expected, atol=1e-11)
    assert_allclose(model.predict_survival(X, times[:-1]), expected[:, 1:], atol=1e-11)


@pytest.mark.parametrize("period", [0.5, 1])
def test_curves_stay_right_when_most_events_share_a_few_times(period):
    X = make(2000)[0]
    due = np.ceil(np.random.default_rng(1).exponential(np.exp(-0.7 * X[:, 0])) / period)
    time, event = np.minimum(due, 5), due <= 5
    model, curve = CGBoostSurvival(n_estimators=30, max_depth=2), SurvfuncRight(time, event)
    found = model.fit(X, time, event).predict_survival(X, curve.surv_times[:3]).mean(axis=0)
    assert_allclose(found, curve.surv_prob[:3], atol=0.02)


def test_held_out_rows_give_the_scale_of_an_overfitted_model():
    X, time, event = make(1000, has_ties=False)
    model = CGBoostSurvival(loss="aft", n_estimators=40, min_samples_leaf=1, n_iter_no_change=None)
    assert model.fit(X, time, event).scale_ < 0.35
    X_val, y_val, event_val = make(1000, 1, has_ties=False)
    assert model.fit(X, time, event, X_val=X_val, y_val=y_val, event_val=event_val).scale_ > 0.5


def test_too_few_events_to_score_each_fold_are_named():
    event = np.isin(np.arange(len(TIME)), np.argsort(TIME)[[5, 50, 100]])
    with pytest.warns(UserWarning, match="needs events in each validation fold"):
        CGBoostSurvival(scoring="concordance", derived_features=None).fit(X, TIME, event)


def test_an_error_names_the_users_own_row():
    with pytest.raises(ValueError, match="at row 50;"):
        CGBoostSurvival().fit(
            X, np.where(np.arange(400) == 50, -1, TIME), EVENT, np.arange(400) > 9
        )


def test_the_scale_is_learned_and_follows_no_unit():
    X, time, event = make(4000, has_ties=False)
    days, years = (
        CGBoostSurvival(loss="aft", n_estimators=60, max_depth=2).fit(X, time * unit, event)
        for unit in (1, 2.0**-8)
    )
    assert abs(days.scale_ - 0.5) < 0.03
    assert_allclose(years.scale_, days.scale_, rtol=1e-3)
    assert_allclose(np.median(years.predict_median(X) / days.predict_median(X)), 2.0**-8, 1e-3)
    assert not hasattr(CGBoostSurvival(n_estimators=1).fit(X, time, event), "scale_")


@pytest.mark.parametrize("loss", LOSSES)
def test_a_default_fit_is_accurate_and_calibrated(loss):
    (X, time, event), (X_new, *outcome) = make(1500, 3, False), make(3000, 4, False)
    frames = [
        pd.DataFrame({"a": it[:, 0], "b": np.where(it[:, 1] > 0, "y", "n")}) for it in (X, X_new)
    ]
    model = CGBoostSurvival(loss=loss).fit(frames[0], time, event=event)
    best = concordance(signed(*outcome), X_new[:, 0] + (X_new[:, 1] > 0), None)
    assert model.score(frames[1], *outcome) > best - 0.01
    assert abs(model.validation_metrics_["concordance"] - best) < 0.03
    curve = SurvfuncRight(*outcome)
    found = model.predict_survival(frames[1], curve.surv_times[:-200:100]).mean(axis=0)
    assert_allclose(found, curve.surv_prob[:-200:100], atol=0.04)
    again = CGBoostSurvival(loss=loss, **model.settings_).fit(frames[0], time, event=event)
    assert_array_equal(again.predict_median(frames[1]), model.predict_median(frames[1]))


@pytest.mark.parametrize("loss", LOSSES)
def test_the_median_is_where_the_curve_reaches_a_half(loss):
    model = CGBoostSurvival(loss=loss, n_estimators=20).fit(X, TIME, EVENT & (TIME < 6))
    medians = model.predict_median(X)
    assert np.isinf(medians).any() == (loss == "cox")
    assert (model.predict_survival(X, 0) == 1).all()
    for row, median in zip(X[:60], np.minimum(medians, 1e9), strict=False):
        [[before, after]] = model.predict_survival([row], [median * 0.999, median * 1.001])
        assert before > 0.5
        assert (after < 0.5) == (median < 1e9)


@pytest.mark.parametrize("seed", range(5))
def test_concordance_counts_every_pair(seed):
    rng = np.random.default_rng(seed)
    time, risks, weights = rng.integers(0, 6, (3, 50)) * 1.0
    event, right, total = rng.random(50) < 0.6, 0, 0
    for i, j in itertools.permutations(range(50), 2):
        if event[i] and (time[j] > time[i] or (time[j] == time[i] and not event[j])):
            total += weights[i] * weights[j]
            right += weights[i] * weights[j] * (np.sign(risks[i] - risks[j]) + 1) / 2
    assert_allclose(concordance(signed(time, event), risks, weights), right / total)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_model_depends_on_no_order_of_rows_or_form_of_y(loss):
    def fit(X, *outcome, **parameters):
        return CGBoostSurvival(loss=loss, **{"n_estimators": 10} | parameters).fit(X, *outcome)

    model, order = fit(X, TIME, EVENT), np.random.default_rng(0).permutation(len(X))
    assert_same_model(fit(X[order], TIME[order], EVENT[order], n_jobs=2), model, X)
    records = np.rec.fromarrays([EVENT, TIME], names="dead,days")
    for y in records, np.c_[TIME, EVENT], pd.DataFrame({"dead": EVENT, "days": TIME}):
        assert_same_model(fit(X, y), model, X)
    resumed = fit(X, records, n_estimators=4, learning_rate=10**-0.5, warm_start=True)
    resumed.set_params(n_estimators=10).fit(X, records)
    assert_allclose(resumed.predict_survival(X, [2, 9]), model.predict_survival(X, [2, 9]))


@pytest.mark.parametrize("method", ["newton", "friedman", "line_search"])
@pytest.mark.parametrize("loss", LOSSES)
def test_constraints_offsets_and_explanations_are_of_the_risk(loss, method):
    model = CGBoostSurvival(
        loss=loss,
        method=method,
        n_estimators=20,
        subsample=0.7,
        monotonic_cst=[1, 0, 0],
        offset_column=2,
    )
    model.fit(X * [1, 1, 0.1], TIME, EVENT)
    assert model.score(X * [1, 1, 0], TIME, EVENT) > 0.75
    risks = model.predict(np.c_[np.linspace(-2, 2, 50), np.zeros((50, 2))])
    assert np.diff(risks).min() >= 0 < np.ptp(risks)
    parts = model.explain(X)
    assert_allclose(parts.values.sum(axis=1) + parts.base_values, model.predict(X), atol=1e-9)


def test_scikit_learns_tools_work_with_two_columns_or_with_routing():
    model = CGBoostSurvival(n_estimators=10)
    scores = cross_val_score(model, X, np.c_[TIME, EVENT], cv=3)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_array_equal(cross_val_score(model, X, TIME, cv=3, params={"event": EVENT}), scores)
    search = GridSearchCV(model, {"loss": LOSSES}, cv=3).fit(X, np.c_[TIME, EVENT])
    assert search.best_score_ >= scores.mean() > 0.7


def test_the_concordance_can_pick_the_best_round():
    X_val, y_val, event_val = make(seed=1)
    model = CGBoostSurvival(n_estimators=40, scoring="concordance")
    model.fit(X, TIME, EVENT, X_val=X_val, y_val=y_val, event_val=event_val)
    assert model.score(X_val, y_val, event_val) == model.history_["validation_score"].max()


def test_an_interrupted_fit_gets_its_curves_from_calibrate():
    def interrupt(progress):
        if progress.round == 5:
            raise KeyboardInterrupt

    model = CGBoostSurvival(n_estimators=9, learning_rate=0.3, callbacks=interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, TIME, EVENT)
    with pytest.raises(ValueError, match="call calibrate"):
        model.predict_median(X)
    whole = CGBoostSurvival(n_estimators=5, learning_rate=0.3).fit(X, TIME, EVENT)
    assert_array_equal(model.calibrate(X, TIME, EVENT).predict_median(X), whole.predict_median(X))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("time", "event"),
    [
        (np.ones(400), EVENT),
        (TIME, np.arange(400) == 7),
        (TIME * EVENT, EVENT),
        (np.exp(X[:, 0]), np.ones(400)),
    ],
    ids=["one time", "one event", "censored at 0", "no noise"],
)
def test_degenerate_outcomes_give_finite_curves(loss, time, event):
    curves = CGBoostSurvival(loss=loss).fit(X, time, event).predict_survival(X, [0, 1, 5, 1e9])
    assert np.all((curves >= 0) & (curves <= 1))
    assert np.diff(curves).max() <= 0


@pytest.mark.parametrize(
    ("y", "event", "message"),
    [
        (-TIME, EVENT, "negative time"),
        (np.where(EVENT, TIME, np.nan), EVENT, "time in y contains NaN"),
        (TIME.astype("m8[D]"), EVENT, "timedelta64"),
        (TIME, 0 * EVENT, "at least one event"),
        (TIME, 1 + EVENT, "event has 2"),
        (TIME, np.where(EVENT, 1, np.nan), "event contains NaN"),
        (TIME, pd.Series([True, None] * 200, dtype="boolean"), "missing at row 1"),
        (TIME, EVENT[1:], "event has 399"),
        (TIME, None, "which rows are censored"),
        (np.c_[TIME, TIME], None, "neither of them"),
        (np.c_[TIME, EVENT], EVENT, "leave out event"),
        (TIME - 1, EVENT, "log of each event's time"),
    ],
)
def test_bad_outcomes_are_named(y, event, message):
    with pytest.raises(ValueError, match=message):
        CGBoostSurvival(loss="aft", n_estimators=1).fit(X, y, event=event)


def test_a_warm_start_keeps_its_loss():
    model = CGBoostSurvival(n_estimators=1, warm_start=True).fit(X, TIME, EVENT)
    with pytest.raises(ValueError, match="cannot change loss"):
        model.set_params(n_estimators=2, loss="aft").fit(X, TIME, EVENT)


def test_the_plot_draws_each_rows_curve():
    model = CGBoostSurvival(n_estimators=5).fit(X, TIME, EVENT)
    ax = plot.survival(model, X[:2], labels=["$a^$", "_b"], ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$a^$", "_b"]
    times, curve = ax.lines[1].get_data()
    assert_array_equal(curve, model.predict_survival(X[1:2], times)[0])
