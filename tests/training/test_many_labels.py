"""A 0/1 matrix as a classifier's target."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import make_multilabel_classification
from sklearn.model_selection import cross_val_predict, cross_val_score

from cgboost import CGBoostClassifier, load
from cgboost.tree import kernels

X, Y = make_multilabel_classification(2400, 10, n_classes=3, random_state=0)
(X, X_NEW), (Y, Y_NEW) = np.split(X, [700]), np.split(Y, [700])


@pytest.mark.parametrize("loss", ["log_loss", "exponential"])
def test_plain_settings_give_each_label_the_model_that_it_would_get_alone(loss):
    model = CGBoostClassifier(loss=loss, n_estimators=9).fit(X, Y)
    alone = [CGBoostClassifier(loss=loss, n_estimators=9).fit(X, y) for y in Y.T]
    assert_array_equal(model.predict_proba(X).T, [it.predict_proba(X)[:, 1] for it in alone])
    assert_array_equal(model.predict(X).T, [it.predict(X) for it in alone])
    assert_array_equal(model.predict_proba_one(X[0]), model.predict_proba(X)[0])
    assert_array_equal(model.predict_one(X[0]), model.predict(X)[0])
    assert model.score(X, Y) == metrics.accuracy_score(Y, model.predict(X))
    parts = model.explain(X)
    assert_allclose(parts.values.sum(axis=1) + parts.base_values, model.decision_function(X))


@pytest.mark.parametrize(
    "form",
    [scipy.sparse.csr_matrix, scipy.sparse.coo_array, pd.DataFrame, np.ndarray.tolist, np.bool_],
)
def test_every_form_of_y_gives_the_same_model(form):
    expected, found = (CGBoostClassifier(n_estimators=3).fit(X, y) for y in (Y, form(Y)))
    assert_array_equal(found.predict_proba(X), expected.predict_proba(X))
    assert found.score(X, form(Y)) == expected.score(X, Y)


def test_a_default_fit_shares_scores_and_does_as_well_as_separate_ones():
    model = CGBoostClassifier().fit(X, Y)
    alone = np.array([CGBoostClassifier().fit(X, y).predict_proba(X_NEW)[:, 1] for y in Y.T]).T
    together, apart = (
        metrics.log_loss(Y_NEW.ravel(), p.ravel()) for p in (model.predict_proba(X_NEW), alone)
    )
    assert together <= apart
    assert abs(model.validation_metrics_["log_loss"] - together) < 0.04
    assert any(spec.get("shared") for spec in model.settings_["derived_features"])
    parts = model.explain(X[:9])
    assert_allclose(parts.values.sum(axis=1) + parts.base_values, model.decision_function(X[:9]))
    again = CGBoostClassifier(**model.settings_).fit(X, Y)
    assert_array_equal(again.predict_proba(X_NEW), model.predict_proba(X_NEW))


def test_the_columns_are_sorted_once_for_all_trials_of_all_labels(monkeypatch):
    calls, presort = [], kernels.SortedTable
    monkeypatch.setattr(kernels, "SortedTable", lambda *it: calls.append(1) or presort(*it))
    CGBoostClassifier(derived_features=None).fit(X[:150], Y[:150])
    assert len(calls) == 1


def test_labels_that_are_rare_absent_or_everywhere_get_sober_probabilities():
    labels = np.c_[np.arange(200) == 5, np.zeros(200), np.ones(200)]
    found = CGBoostClassifier().fit(X[:200], labels).predict_proba(X_NEW)
    assert np.all(np.abs(np.median(found, axis=0) - [0, 0, 1]) < 0.02)
    assert np.all((found > 1e-6) & (found < 1 - 1e-6))


@pytest.mark.parametrize("n_labels", [2, 3])
def test_scikit_learns_scorers_see_many_labels(n_labels):
    model, y = CGBoostClassifier(n_estimators=9), Y[:, :n_labels]
    found = cross_val_predict(model, X, y, cv=2, method="predict_proba")
    first = cross_val_score(model, X, y, cv=2, scoring="roc_auc")[0]
    assert first == metrics.roc_auc_score(y[:350], found[:350])


def test_a_constant_label_does_not_lengthen_the_model():
    plain, padded = (
        CGBoostClassifier().fit(X[:200], y[:200]) for y in (Y, np.c_[Y, np.zeros(700)])
    )
    assert padded.n_estimators_ < 2 * plain.n_estimators_


def test_a_frame_names_the_labels(tmp_path):
    labels = pd.DataFrame(Y, columns=["news", "sport", "art"])
    CGBoostClassifier(n_estimators=3).fit(X, labels).save(tmp_path / "model.cgb")
    model = load(tmp_path / "model.cgb")
    assert model.explain(X[:2]).output_names == ["news", "sport", "art"]
    with pytest.raises(ValueError, match="in that order"):
        model.score(X, labels.iloc[:, ::-1])


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        CGBoostClassifier().fit(X[:2], [[1, 2], [3]])
    with pytest.raises(ValueError, match="must hold 0 or 1 for each label"):
        CGBoostClassifier().fit(X, 2 * Y)
    with pytest.raises(ValueError, match="y has 3 labels"):
        CGBoostClassifier(class_weight="balanced").fit(X, Y)
    with pytest.raises(ValueError, match="the model has 3 labels"):
        CGBoostClassifier().fit(X, Y, X_val=X, y_val=Y[:, :2])
    with pytest.raises(ValueError, match="the limit is 10,000"):
        CGBoostClassifier().fit(X, scipy.sparse.csr_array((len(X), 10**9)))
