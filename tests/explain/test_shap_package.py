"""Code that was written for the `shap` package, run against that package."""

import pickle

import numpy as np
import pandas as pd
import pytest
import shap
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

from cgboost import CGBoostClassifier, CGBoostRegressor

pytestmark = pytest.mark.filterwarnings("ignore")  # shap's own

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(60) < 0.1, np.nan, RANDOM.normal(size=60)),
        "city": ["Lima", *RANDOM.choice(["Oslo", "Lima", "Pune", None], 59)],
        "day": pd.date_range("2024-01-01", periods=60),
        "new": RANDOM.random(60) < 0.5,
    }
)
Y = X.index + (X.city == "Lima") * 99 + X["size"].fillna(2) * 9 + X.new * 20


@pytest.fixture(scope="module")
def model():
    return CGBoostRegressor(n_estimators=10).fit(X, Y)


@pytest.fixture
def texts():
    """Returns a function that lists all the text in the open figures."""
    pyplot.switch_backend("agg")
    yield lambda: {
        text.get_text()
        for number in pyplot.get_fignums()
        for text in pyplot.figure(number).findobj(pyplot.Text)
    }
    pyplot.close("all")


PLOTS = {
    "waterfall": (lambda e: shap.plots.waterfall(e[0]), "Lima = city"),
    "bar of a row": (lambda e: shap.plots.bar(e[0]), "Lima = city"),
    "bar": (shap.plots.bar, "day"),
    "bar of maxima": (lambda e: shap.plots.bar(e.abs.max(0)), "day"),
    "bar of cohorts": (lambda e: shap.plots.bar(e.cohorts(2).abs.mean(0)), "day"),
    "beeswarm": (shap.plots.beeswarm, "day"),
    "violin": (shap.plots.violin, "city"),
    "layered violin": (lambda e: shap.plots.violin(e, plot_type="layered_violin"), "city"),
    "heatmap": (shap.plots.heatmap, "city"),
    "scatter of text": (lambda e: shap.plots.scatter(e[:, "city"], color=e), "Oslo"),
    "scatter by text": (lambda e: shap.plots.scatter(e[:, "size"], color=e[:, "city"]), "Oslo"),
    "scatter of times": (lambda e: shap.plots.scatter(e[:, "day"]), "2024-01-02 00:00:00"),
    "scatter of all": (shap.plots.scatter, "new"),
    "force": (lambda e: shap.plots.force(e[0], matplotlib=True), "city = Lima"),
    "decision": (lambda e: shap.plots.decision(e.base_values[0], e.values, X), "city"),
    "summary": (shap.summary_plot, "city"),
}


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_takes_text_times_and_missing_values(name, model, texts):
    draw, label = PLOTS[name]
    draw(model.explain(X).to_shap())
    assert label in texts()


def test_the_interactive_force_plot_takes_them_too(model):
    assert "Lima" in shap.plots.force(model.explain(X).to_shap()).html()


def test_interaction_values_are_plotted(model, texts):
    pairs = model.explain(X, interactions=True).to_shap()
    shap.summary_plot(pairs.values, pairs.data, pairs.feature_names)
    assert {"SHAP interaction value", "city"} <= texts()
    shap.dependence_plot(("size", "new"), pairs.values, pairs.data, pairs.feature_names)
    assert "SHAP interaction value for\nsize and new" in texts()


@pytest.mark.parametrize("background", [None, X[:20]], ids=["weights", "background"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_explainer_answers_as_explain_does(n_classes, background):
    model = CGBoostClassifier(n_estimators=4).fit(X, pd.qcut(Y, n_classes, labels=False))
    explainer = pickle.loads(pickle.dumps(model.shap_explainer(background)))
    assert isinstance(explainer, shap.Explainer)
    values = explainer.shap_values(X, check_additivity=False)
    pairs = explainer.shap_interaction_values(X)
    assert_array_equal(values, model.explain(X, background=background).values)
    assert_array_equal(pairs, model.explain(X, background=background, interactions=True).values)
    assert_allclose(values.sum(axis=1) + explainer.expected_value, model.decision_function(X))
    assert np.shape(explainer.expected_value) == values.shape[2:]
    assert_array_equal(explainer(X)[:, "city"].values, values[:, 1])
    assert_array_equal(explainer(X, interactions=True).values, pairs)
    assert_allclose(explainer.shap_values(X.iloc[3]), values[3], atol=1e-13)
    assert_allclose(explainer(X.iloc[3]).values, values[3], atol=1e-13)


def test_the_explainer_keeps_its_fit_and_its_background():
    rows, offset = RANDOM.normal(size=(60, 3)), np.arange(60.0)
    model = CGBoostRegressor(n_estimators=4).fit(rows, Y, offset=offset)
    background, expected = rows[:9].copy(), model.predict(rows, offset=offset)
    explainer = model.shap_explainer(background)
    background[:] = 0
    model.fit(rows, -Y)
    assert_allclose(
        explainer.shap_values(rows).sum(1) + explainer.expected_value + offset, expected
    )
    assert_allclose(explainer(rows, offset=offset).base_values, explainer.expected_value + offset)
    assert explainer.shap_values(rows[0]).shape == (3,)


def test_values_are_those_of_shaps_own_tree_explainer():
    rows = RANDOM.normal(size=(200, 12)).astype(np.float32)
    model = CGBoostRegressor(n_estimators=3, max_depth=9, min_samples_leaf=1)
    nodes = pd.DataFrame(model.fit(rows, np.sin(rows).sum(axis=1)).dump())
    trees = [
        {
            "children_left": tree.left.to_numpy(),
            "children_right": tree.right.to_numpy(),
            "children_default": tree.left.to_numpy(),
            "features": tree.feature.to_numpy(),
            "thresholds": tree.threshold.to_numpy(),
            "values": tree[["value"]].to_numpy(copy=True),
            "node_sample_weight": tree.weight.to_numpy(copy=True),
        }
        for _, tree in nodes.groupby("tree")
    ]
    theirs, ours = shap.TreeExplainer({"trees": trees}), model.shap_explainer()
    assert_allclose(ours.shap_values(rows), theirs.shap_values(rows), atol=1e-12)
    expected = theirs.shap_interaction_values(rows[:40])
    assert_allclose(ours.shap_interaction_values(rows[:40]), expected, atol=1e-12)
    expected = shap.TreeExplainer({"trees": trees}, rows[:50]).shap_values(rows)
    assert_allclose(model.shap_explainer(rows[:50]).shap_values(rows), expected, atol=1e-6)
