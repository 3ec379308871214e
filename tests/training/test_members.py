"""Models without trees, effort, and the rule that a feature must earn its place."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, RidgeCV
from sklearn.metrics import log_loss, mean_poisson_deviance, root_mean_squared_error

from cgboost import CGBoostClassifier, CGBoostRegressor
from cgboost.runtime._pool import Pool
from cgboost.training.families import metric


def linear_rows(n_rows, n_columns=10):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows + 3000, n_columns))
    return X, X @ np.linspace(-1, 1, n_columns), rng, slice(n_rows), slice(n_rows, None)


@pytest.mark.parametrize("n_rows", [80, 1000])
def test_a_linear_target_is_fitted_as_a_ridge_fits_it(n_rows):
    X, score, rng, known, new = linear_rows(n_rows, 5)
    y = score + rng.normal(0, 0.3, len(X))
    ours, theirs = (
        root_mean_squared_error(y[new], model.fit(X[known], y[known]).predict(X[new]))
        for model in (CGBoostRegressor(), RidgeCV())
    )
    assert ours < 1.15 * theirs


@pytest.mark.parametrize("n_classes", [2, 4])
def test_linear_log_odds_are_fitted_as_a_logistic_regression_fits_them(n_classes):
    X, _, rng, known, new = linear_rows(800)
    scores = X @ rng.normal(size=(10, n_classes))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    ours, theirs = (
        log_loss(y[new], model.fit(X[known], y[known]).predict_proba(X[new]))
        for model in (CGBoostClassifier(), LogisticRegression())
    )
    assert ours < 1.06 * theirs


def test_linear_log_rates_are_fitted_as_a_poisson_regression_fits_them():
    X, score, rng, known, new = linear_rows(800)
    exposure = rng.uniform(0.5, 2, len(X))
    y = rng.poisson(exposure * np.exp(0.4 * score))
    model = CGBoostRegressor(loss="poisson").fit(X[known], y[known], offset=np.log(exposure[known]))
    peer = PoissonRegressor(alpha=1e-4).fit(X[known], (y / exposure)[known], exposure[known])
    ours = mean_poisson_deviance(y[new], model.predict(X[new], offset=np.log(exposure[new])))
    assert ours < 1.04 * mean_poisson_deviance(y[new], exposure[new] * peer.predict(X[new]))


def test_a_few_rows_that_a_line_parts_give_no_certainty():
    X, y = load_breast_cancer(return_X_y=True)
    for rows in (np.random.default_rng(seed).permutation(len(y)) for seed in (0, 2)):
        model = CGBoostClassifier().fit(X[rows[:40]], y[rows[:40]])
        assert log_loss(y[rows[40:]], model.predict_proba(X[rows[40:]])) < 0.25


def smooth_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (n_rows, 7)), columns=[*"abcdef", "noise"])
    y = np.sin(2 * (X["a"] + X["b"] - X["c"])) + np.cos(2 * (X["d"] - X["e"] + X["f"]))
    return X, y + rng.normal(0, 0.1, n_rows)


def test_a_smooth_target_gets_a_kernel_that_reads_no_noise():
    (X, y), (new, truth) = smooth_rows(1200, 0), smooth_rows(1000, 1)
    model, trees = (
        CGBoostRegressor(derived_features=it, validation=0.25).fit(X, y) for it in ("auto", None)
    )
    ours, theirs = (root_mean_squared_error(truth, it.predict(new)) for it in (model, trees))
    assert ours < 0.4 * theirs
    features = model.settings_["derived_features"]
    assert "kernel" in [each["kind"] for each in features]
    assert not any("noise" in each["columns"] for each in features)


def test_noise_seldom_keeps_a_derived_feature():
    rng, n_kept = np.random.default_rng(0), 0
    for _ in range(5):
        X = rng.normal(size=(600, 4))
        y = rng.normal(size=600)
        n_kept += bool(CGBoostRegressor().fit(X, y).derived_features_)
    assert n_kept <= 1


def test_the_metric_descends_the_true_slope():
    rng = np.random.default_rng(0)
    terms, targets = rng.normal(size=(30, 5)), rng.normal(size=(30, 2))
    search = metric.MetricSearch(terms, np.array([0, 1, 2, 0, 2]), np.ones(3), 0, Pool(1))

    def error():
        """Leaves each row out in turn."""
        found = search.metric()
        points = found.points(terms, Pool(1))
        apart = metric.distances(points, points, Pool(1))
        matrix, total = 1e4 - apart + found.noise * np.eye(30), 0.0
        for is_out in np.eye(30, dtype=bool):
            weights = np.linalg.solve(matrix[~is_out][:, ~is_out], targets[~is_out])
            total += np.square(targets[is_out] - matrix[is_out][:, ~is_out] @ weights).sum()
        return total

    for name, slopes in search._slopes(terms, targets).items():
        values, found = search.values[name].reshape(-1), []
        for place in range(len(values)):
            values[place] += 1e-4
            above = error()
            values[place] -= 2e-4
            found.append((above - error()) / 4e-4)
            values[place] += 1e-4
        assert_allclose(slopes.ravel(), found, rtol=0.02, atol=0.01)


def test_effort_scales_the_search():
    X, y = smooth_rows(400, 0)
    less, usual, more = (CGBoostRegressor(effort=it).fit(X, y) for it in (0.1, 1, 4))
    assert len(less.trials_) < len(usual.trials_) < len(more.trials_)
    assert len({repr(trial) for trial in more.trials_}) == len(more.trials_)
    assert more.validation_metrics_["rmse"] < 1.02 * usual.validation_metrics_["rmse"]


@pytest.mark.parametrize("effort", [0, -1, "high", np.inf, True])
def test_effort_must_be_a_number_above_zero(effort):
    with pytest.raises((TypeError, ValueError), match="effort"):
        CGBoostRegressor(effort=effort).fit(*smooth_rows(20, 0))


def reviews(n_rows, seed):
    rng = np.random.default_rng(seed)
    is_negated, is_good = rng.random((2, n_rows)) < 0.5
    filler = [" ".join(rng.choice(["the", "plot", "was", "cast", "long"], 3)) for _ in is_good]
    parts = zip(filler, is_negated, is_good, strict=True)
    texts = [f"{a} {'not' if b else 'so'} {'wonderful' if c else 'dreadful'}" for a, b, c in parts]
    return pd.DataFrame({"text": texts, "x": rng.normal(size=n_rows)}), is_negated, is_good


def test_pairs_of_words_and_misspelt_words_are_read():
    X, is_negated, is_good = reviews(400, 0)
    model = CGBoostClassifier(text_features=["text"], effort=0.3).fit(X, is_negated != is_good)
    new = pd.DataFrame({"text": ["it is not dreadful", "it is so dreadful"], "x": 0.0})
    assert model.predict(new).tolist() == [True, False]
    model.fit(X, is_good)
    assert model.predict(new.assign(text=["wonderfull!", "dreadfuly"])).tolist() == [True, False]


def test_many_labels_learn_from_a_text():
    X, is_negated, is_good = reviews(200, 0)
    labels = np.column_stack([is_negated, is_good])
    model = CGBoostClassifier(n_estimators=10, text_features=["text"]).fit(X, labels)
    assert (model.predict(X) == labels).mean() > 0.95


@pytest.mark.parametrize("is_grouped", [False, True])
def test_one_persons_texts_count_once(is_grouped):
    X, _, is_good = reviews(400, 0)
    endings = ["the", "plot", "was", "cast", "long", "so"] if is_grouped else range(77001, 77007)
    X.loc[:5, "text"] = [f"Quartermaine of Larkspur {it}" for it in endings]
    model = CGBoostClassifier(n_estimators=5, text_features=["text"])
    model.fit(X, is_good, groups=np.arange(400) // 6 if is_grouped else None)
    [words] = model._model.features.derived
    assert "wonderful" in words.vocabulary
    assert not {"quartermaine", "larkspur"} & {*words.vocabulary}
    assert not {"rter", "ksp"} & {*words.runs}


def test_a_words_effect_is_what_leaving_it_out_changes():
    X, _, is_good = reviews(400, 0)
    X["text"] += [f" take {i % 97}" for i in range(400)]
    model = CGBoostClassifier(n_estimators=10, text_features=["text"], blend=[{"opening": 0}])
    model.fit(X, is_good)
    new = pd.DataFrame({"text": [None, "The cast: Wonderful, wonderful plot"], "x": 0.0})
    table = pd.DataFrame(model.explain_words(new))
    assert table["word"][0] == "wonderful"
    assert table["row"].tolist() == [1] * 4
    scores = model.decision_function(new.assign(text=[new["text"][1], "The cast plot"]))
    assert table["effect"][0] == pytest.approx(scores[0] - scores[1])
    with pytest.raises(ValueError, match="reads no words"):
        CGBoostClassifier(n_estimators=2).fit(X[["x"]], is_good).explain_words(X[["x"]])
