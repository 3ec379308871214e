"""What a reviewer asks of a fit: held-out predictions, figures with errors, and drift."""

import io
import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor, CGBoostSurvival

QUICK = {"derived_features": None, "max_depth": 3}


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": rng.lognormal(4, 0.4, n_rows), "age": rng.integers(18, 80, n_rows)})
    X["town"] = rng.choice([*"abcdef"], n_rows, p=[0.4, 0.2, 0.2, 0.1, 0.07, 0.03])
    X.loc[rng.random(n_rows) < 0.05, "age"] = np.nan
    return X, np.log(X["area"]) + (X["town"] == "b") + rng.normal(0, 0.5, n_rows)


X, Y = table(1500, 0)


def test_held_out_predictions_give_the_figures_and_are_never_saved():
    weights = np.arange(len(Y)) % 7 * 1.0
    model = CGBoostRegressor(validation=5).fit(X, Y, weights)
    found, is_used = model.validation_predictions_, weights > 0
    assert_array_equal(np.isnan(found), ~is_used)
    rmse = metrics.root_mean_squared_error(
        Y[is_used], found[is_used], sample_weight=weights[is_used]
    )
    assert model.validation_metrics_["rmse"] == pytest.approx(rmse)
    model.save(file := io.BytesIO())
    for again in pickle.loads(pickle.dumps(model)), cgboost.load(io.BytesIO(file.getvalue())):
        assert not hasattr(again, "validation_predictions_")
        assert again.validation_errors_ == model.validation_errors_
    assert np.isnan(CGBoostRegressor(n_estimators=2).fit(X, Y).validation_predictions_).all()


def test_a_copy_gets_the_prediction_of_its_original():
    rows = np.r_[:400, :400]
    model = CGBoostRegressor(**QUICK, merge_copies=True).fit(X.iloc[rows], Y[rows].to_numpy())
    found = model.validation_predictions_
    assert np.isfinite(found).all()
    assert_array_equal(found[:400], found[400:])


def test_a_classifier_has_the_figures_of_scikit_learn():
    y = (Y > 5.3).to_numpy()
    model = CGBoostClassifier(**QUICK, scoring="balanced_accuracy").fit(X, y)
    chances, figures = model.validation_predictions_[:, 1], model.validation_metrics_
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(y, chances))
    assert figures["average_precision"] == pytest.approx(
        metrics.average_precision_score(y, chances)
    )
    assert figures["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(y, chances > 0.5)
    )
    assert model.validation_errors_.keys() == figures.keys() - {"rows", "method"}
    expected = np.sqrt(figures["accuracy"] * (1 - figures["accuracy"]) / len(y))
    assert 0.7 < model.validation_errors_["accuracy"] / expected < 2


def test_every_row_of_a_rare_class_is_counted():
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(25_000, 2)), rng.random(25_000) < 0.004
    model = CGBoostClassifier(**QUICK, blend=None).fit(rows, y)
    assert model.validation_metrics_["rows"] == len(y)


def test_on_noise_the_auc_is_within_its_errors_of_a_half():
    scores = []
    for rng in map(np.random.default_rng, range(8)):
        model = CGBoostClassifier().fit(rng.normal(size=(400, 20)), rng.random(400) < 0.3)
        scores.append((model.validation_metrics_["auc"] - 0.5) / model.validation_errors_["auc"])
    assert np.abs(scores).max() < 2.5
    assert abs(np.mean(scores)) < 1


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_counts_and_costs_get_deviance_explained_and_gini(loss, power):
    y = np.random.default_rng(0).poisson(np.exp(Y - 4)) + (loss == "gamma")
    model = CGBoostRegressor(**QUICK, loss=loss).fit(X, y)
    found, figures = model.validation_predictions_, model.validation_metrics_
    assert figures["deviance_explained"] == pytest.approx(
        metrics.d2_tweedie_score(y, found, power=power)
    )
    shares = np.cumsum(y[np.argsort(found)]) / y.sum()
    assert figures["gini"] == pytest.approx(1 - 2 * shares.mean(), abs=0.003)


def test_the_trials_are_a_leaderboard():
    model = CGBoostRegressor().fit(X, Y)
    board = pd.DataFrame(model.trials_)
    assert board["name"][0] == "trees"
    assert "linear alone" in set(board["name"])
    assert set(board["rows"]) == {len(X)}
    weights = [each["weight"] for each in model.settings_["blend"] or [{"weight": 1}]]
    assert sorted(board["weight"][board["weight"] > 0]) == sorted(weights)


def test_the_page_shows_figures_and_keeps_names_as_text():
    name = "<img src=x onerror=alert(1)>"
    rows = X.rename(columns={"area": name})
    model = CGBoostRegressor(derived_features=[{"kind": "ratio", "columns": [name, "age"]}])
    page = ElementTree.fromstring(model.fit(rows, Y)._repr_html_())
    text = "".join(page.itertext())
    assert page.find(".//img") is None
    assert f"{name}, age" in text
    assert "±" in text
    assert "5 shuffled folds" in text
    assert len(page.findall(".//circle")) == 10


@pytest.fixture(scope="module")
def priced():
    return pickle.loads(pickle.dumps(CGBoostRegressor(n_estimators=10).fit(X, Y)))


@pytest.mark.parametrize("n_rows", [1, 30, 200, 5000])
def test_fresh_rows_have_not_drifted(priced, n_rows):
    assert not any(
        priced.drift(table(n_rows, seed)[0])["is_drifted"].any() for seed in range(1, 30)
    )


def test_a_sentinel_in_a_few_rows_is_flagged(priced):
    new = table(500, 1)[0]
    report = priced.drift(new.assign(area=new["area"].where(new.index % 25 > 0, -999)))
    assert report["column"][report["is_drifted"]].tolist() == ["area"]


@pytest.mark.parametrize(
    ("column", "change", "share"),
    [
        ("area", lambda it: it * 0.0929, "out_of_range"),
        ("age", lambda it: it.where(it.index % 5 > 0), "missing"),
        ("age", lambda it: it * np.nan, "missing"),
        ("town", lambda it: it.replace("c", "C-1"), "unseen"),
    ],
)
def test_a_changed_unit_or_a_failed_join_is_flagged(priced, column, change, share):
    new = table(500, 1)[0]
    found = pd.DataFrame(priced.drift(new.assign(**{column: change(new[column])})))
    [row] = found[found["is_drifted"]].to_dict("records")
    assert row["column"] == column
    assert row[share] > row[f"{share}_in_fit"] + 0.1
    assert_array_equal(found["importance"], priced.feature_importances_)


def test_the_stability_index_is_the_usual_one(priced):
    new = table(4000, 1)[0].assign(area=lambda it: 1.3 * it["area"])
    edges = np.quantile(X["area"], np.arange(1, 10) / 10)
    now = np.bincount(np.searchsorted(edges, new["area"])) / len(new)
    assert priced.drift(new)["psi"][0] == pytest.approx(
        ((now - 0.1) * np.log(now / 0.1)).sum(), rel=0.03
    )


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_a_default_rating_table_is_short_and_weighed(loss):
    rows, y = table(6000, 0)
    rows["years"] = np.random.default_rng(0).uniform(0.2, 1, len(y))
    fixed = {"loss": loss, "interaction_cst": "no_interactions", "monotonic_cst": {"area": 1}}
    fixed |= {"exposure_column": "years"} if loss == "poisson" else {}
    y = y * rows["years"]
    model = CGBoostRegressor(**fixed).fit(rows, y, np.full(len(y), 3.0))
    tables = pickle.loads(pickle.dumps(model)).effects()
    area = pd.DataFrame(tables["area"])[:-1]
    assert 20 < len(area) <= 40
    assert area["effect"].is_monotonic_increasing
    field, sizes = ("exposure", 3 * rows["years"]) if loss == "poisson" else ("weight", 3 + 0 * y)
    places = np.searchsorted(area["upper"], rows["area"])
    assert_allclose(area[field], np.bincount(places, sizes, len(area)))
    assert_allclose(
        tables["town"][field][:6], sizes.groupby(rows["town"]).sum()[tables["town"]["level"][:6]]
    )
    again = CGBoostRegressor(**model.settings_, **fixed).fit(rows, y, np.full(len(y), 3.0))
    assert_array_equal(again.predict(rows), model.predict(rows))


@pytest.fixture(scope="module", params=["cox", "aft"])
def lifetimes(request):
    rng = np.random.default_rng(0)
    time, end = 10 * np.exp(4 - Y) * rng.weibull(2.5, len(Y)), rng.uniform(0, 30, len(Y))
    y = np.rec.fromarrays([time <= end, np.minimum(time, end)], names="event,time")
    return CGBoostSurvival(loss=request.param).fit(X, y), y


def test_survival_given_that_a_row_has_lasted(lifetimes):
    model, rows, lasted = lifetimes[0], X[:3], [0, 2, 5]
    found = model.predict_survival(rows, [0, 4], conditional_after=lasted)
    for row, start in enumerate(lasted):
        [[before, after]] = model.predict_survival(rows[row : row + 1], [start, start + 4])
        assert_allclose(found[row], [1, after / before])
    functions = model.predict_survival_function(rows)
    assert_allclose([each([1, 6]) for each in functions], model.predict_survival(rows, [1, 6]))
    medians = model.predict_median(rows)
    assert_allclose([it(at) for it, at in zip(functions, medians, strict=True)], 0.5, atol=0.02)


def test_the_mean_curve_is_kaplan_and_meiers(lifetimes):
    from statsmodels.duration.survfunc import SurvfuncRight

    model, y = lifetimes
    curve = SurvfuncRight(y["time"], y["event"])
    found = model.predict_survival(X, curve.surv_times[::40]).mean(axis=0)
    assert_allclose(found, curve.surv_prob[::40], atol=0.03)
    assert 0.05 < model.validation_metrics_["brier"] < 0.2


@pytest.mark.parametrize(
    "given",
    [
        {"y": np.ones((9, 3))},
        {"y": np.ones(9), "entry": np.ones(9)},
        {"y": np.full((9, 2), [2, np.inf])},
    ],
)
def test_other_kinds_of_censoring_are_refused_by_name(given):
    with pytest.raises((TypeError, ValueError), match=r"late entry.*interval censoring"):
        CGBoostSurvival().fit(X[:9], **given)


@pytest.mark.parametrize(("n_groups", "effort"), [(2, 1), (3, 1), (5, 0.1)])
def test_a_few_groups_have_errors_as_large_as_their_rows(n_groups, effort):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 4))
    y = np.sin(X.sum(axis=1)) + rng.normal(size=900)
    model = CGBoostRegressor(effort=effort).fit(X, y, groups=np.arange(900) % n_groups)
    figures = model.validation_metrics_
    assert model.validation_errors_["rmse"] > 0.5 * figures["rmse"] / np.sqrt(2 * figures["rows"])
