"""A name that is not ours gets an error that gives ours, and the docs list them all."""

import inspect
import re

import numpy as np
import pytest
from parameter_tables import ESTIMATORS, PAGE, current_page

from cgboost import CGBoostClassifier, CGBoostRegressor, GenericBoostingRegressor
from cgboost.estimators.equivalents import LOSSES, PARAMETERS

X, y = np.arange(20.0)[:, None], np.arange(20) % 2
ROUTES = {
    "constructor": (TypeError, lambda estimator, given: estimator(**given)),
    "set_params": (ValueError, lambda estimator, given: estimator().set_params(**given)),
    "fit": (TypeError, lambda estimator, given: estimator().fit(X, y, **given)),
}


def refusal(route, *names, estimator=CGBoostRegressor):
    error, call = ROUTES[route]
    with pytest.raises(error) as caught:
        call(estimator, dict.fromkeys(names, 1))
    return str(caught.value)


def names_of(estimator):
    return {*estimator().get_params(), *inspect.signature(estimator.fit).parameters}


@pytest.mark.parametrize("route", ROUTES)
def test_every_foreign_name_gets_ours(route):
    for row in PARAMETERS:
        estimator = next(each for each in ESTIMATORS if not row.ours or row.ours in names_of(each))
        for names in row.theirs.values():
            for name in names:
                message = refusal(route, name, estimator=estimator)
                assert repr(name) in message
                assert (f"use {row.ours}" if row.ours else row.note) in message


@pytest.mark.parametrize(
    ("route", "name", "advice"),
    [
        ("constructor", "max_iter", "in scikit-learn, use n_estimators$"),
        ("constructor", "alpha", "use quantile .* in XGBoost, use l1_regularization"),
        ("constructor", "eval_set", "use X_val in fit"),
        ("constructor", "sample_weight", "pass it in fit"),
        ("constructor", "learning_rte", r"did you mean learning_rate\?"),
        ("constructor", "class_weight", "class_weight does not apply"),
        ("set_params", "MaxDepth", r"did you mean max_depth\?"),
        ("set_params", "zzz", "the choices are .*max_depth"),
        ("fit", "early_stopping_rounds", "use n_iter_no_change in the constructor"),
        ("fit", "verbose", "pass it in the constructor"),
        ("fit", "base_margin", "use offset"),
        ("fit", "x_val", r"did you mean X_val\?"),
    ],
)
def test_advice_says_which_name_and_where(route, name, advice):
    assert re.search(advice, refusal(route, name))


@pytest.mark.parametrize("route", ["constructor", "set_params"])
def test_all_unknown_names_are_answered_at_once(route):
    message = refusal(route, "eta", "num_leaves", "max_depth")
    assert "use learning_rate" in message
    assert "use max_leaf_nodes" in message


def test_tree_parameters_of_a_generic_estimator_point_to_its_learner():
    generic = GenericBoostingRegressor
    assert "go on base_learner" in refusal("constructor", "max_depth", estimator=generic)
    assert "but it is None" in refusal("set_params", "base_learner__max_depth", estimator=generic)


def test_refused_set_params_changes_nothing():
    model = CGBoostRegressor()
    with pytest.raises(ValueError, match="eta"):
        model.set_params(max_depth=2, eta=0.1)
    assert model.get_params() == CGBoostRegressor().get_params()


@pytest.mark.parametrize(
    ("estimator", "loss", "advice"),
    [
        (CGBoostRegressor, "MSE", "use loss='squared_error'"),
        (CGBoostRegressor, "reg:squarederror", "use loss='squared_error'"),
        (GenericBoostingRegressor, "mae", "use loss='absolute_error'"),
        (CGBoostClassifier, "binary", "use loss='log_loss'"),
        (CGBoostRegressor, "reg:logistic", "use loss='log_loss'"),
        (CGBoostRegressor, "survival:cox", "'cox', which is a loss of another"),
    ],
)
def test_foreign_loss_gets_ours(estimator, loss, advice):
    with pytest.raises(ValueError, match=advice):
        estimator(loss=loss).fit(X, y)


def test_advised_losses_exist():
    for row in LOSSES:
        assert any(each()._rules()["loss"].accepts(row.ours) for each in ESTIMATORS), row.ours


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_docstring_has_exactly_the_parameters(estimator):
    entries = re.findall(r"(?m)^ +(\w+): .+\n +Takes .+ default is (.+)\.$", estimator.__doc__)
    assert dict(entries) == {name: repr(value) for name, value in estimator().get_params().items()}


def test_docs_are_in_step_with_the_source():
    assert PAGE.read_text("utf-8") == current_page(), (
        "run: python tests/support/parameter_tables.py"
    )
