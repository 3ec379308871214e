"""An estimator's text and notebook forms."""

from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import estimator_html_repr

from cgboost import CGBoostClassifier, CGBoostRegressor, GenericBoostingRegressor

MARKUP = "<b>a&b</b>"


def test_repr_has_only_what_was_changed():
    assert repr(CGBoostRegressor()) == "CGBoostRegressor()"
    model = CGBoostRegressor(n_estimators=5, max_depth=None, loss="squared_error")
    assert repr(model) == "CGBoostRegressor(max_depth=None, n_estimators=5)"
    generic = GenericBoostingRegressor(base_learner=DecisionTreeRegressor(max_depth=2))
    assert repr(generic).endswith("(base_learner=DecisionTreeRegressor(max_depth=2))")


@pytest.mark.parametrize(
    "value", [[1] * 900, np.ones(900), dict.fromkeys(range(900), 1), [[1] * 90] * 90]
)
def test_long_values_are_cut(value):
    text = repr(CGBoostRegressor(monotonic_cst=value))
    assert "..." in text
    assert "\n" not in text
    assert len(text) < 250


def test_users_text_stays_text():
    model = CGBoostClassifier(class_weight={MARKUP: 2})
    page = ElementTree.fromstring(model._repr_html_())
    assert page.find(".//b") is None
    assert MARKUP in "".join(page.find("summary").itertext())
    assert MARKUP in "".join(page.find("table").itertext())
    diagram = estimator_html_repr(make_pipeline(model))
    assert "CGBoostClassifier" in diagram
    assert MARKUP not in diagram


def test_notebook_form_shows_what_was_fitted():
    model = CGBoostRegressor(n_estimators=3)
    assert "not fitted" in model._repr_html_()
    page = ElementTree.fromstring(model.fit(np.eye(4), np.arange(4))._repr_html_())
    rows = {name.text: value.findtext("code") for name, value in page.iter("tr")}
    assert rows.keys() == model.get_params().keys()
    assert rows["learning_rate"] == f"'auto' → {model.settings_['learning_rate']}"
    assert "rounds: 3, columns: 4" in "".join(page.itertext())
