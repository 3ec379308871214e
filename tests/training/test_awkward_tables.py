"""The default fit is not much worse than plain trees, on tables that are awkward but ordinary."""

import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tables import memorise

from cgboost import CGBoostClassifier, CGBoostRegressor

AWKWARD = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "awkward.py"))


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def in_onnx(model, X):
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    return session.run(None, {name: X[name].to_numpy() for name in X})[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", AWKWARD["KINDS"])
def test_a_slice_of_the_benchmark(kind):
    ratios, covered = np.array([AWKWARD["measure"](kind, seed, 600) for seed in range(2)]).T
    assert np.sqrt(ratios.prod()) < AWKWARD["MOST_RATIO"]
    assert not covered.mean() < AWKWARD["LEAST_COVERAGE"]  # it is NaN for classes


def test_two_useful_columns_among_many():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1400, 1000))
    y = 2 * (X[:, 7] > 0) * (1 + (X[:, 500] > 0)) + rng.normal(0, 0.3, 1400)
    assert rmse(CGBoostRegressor(validation=0.25).fit(X[:400], y[:400]), X[400:], y[400:]) < 0.4


@pytest.mark.parametrize("n_earlier_classes", [1, 2])
@pytest.mark.parametrize("settings", [{}, {"validation": 0.3}, {"time_column": "date"}])
def test_a_class_that_comes_late_is_learned_and_measured(n_earlier_classes, settings):
    rng, rows = np.random.default_rng(0), np.arange(2400)
    X = pd.DataFrame({"x": rng.normal(size=2400), "date": pd.date_range("2020", periods=2400)})
    y = np.where((rows > 1720) & (X["x"] > 0.5), 2, rng.integers(n_earlier_classes, size=2400))
    model = CGBoostClassifier(**settings).fit(X[:2000], y[:2000])
    assert np.mean(model.predict(X[2000:])[y[2000:] == 2] == 2) > 0.9
    assert model.validation_metrics_["auc"] > 0.6  # the earlier classes are noise


def test_a_class_in_only_the_last_rows_is_measured_on_shuffled_ones():
    X = pd.DataFrame({"x": np.arange(400) % 3, "date": pd.date_range("2020", periods=400)})
    metrics = CGBoostClassifier().fit(X, (X.index > 370) & (X["x"] > 0)).validation_metrics_
    assert (metrics["method"], metrics["rows"]) == ("5 shuffled folds", 400)


def bottles(n_rows, seed):
    rng = np.random.default_rng(seed)
    size, make = rng.integers(1, 25, n_rows), rng.integers(6, size=n_rows)
    X = pd.DataFrame({"litres": size / 10, "make": list(map("m{}".format, make))})
    return X, np.sin(size * (make + 3.0)) + rng.normal(0, 0.2, n_rows)


def test_a_rounded_number_finds_its_statistics():
    model = CGBoostRegressor(n_estimators=30, derived_features=["statistics"]).fit(
        *bottles(2000, 0)
    )
    X, _ = bottles(500, 1)
    assert "mean_target(make, litres)" in model.derived_features_
    for litres in X["litres"].astype("float32").astype(float), X["litres"] + 1e-5:
        rounded = X.assign(litres=litres)
        assert_array_equal(model.treelite_input(rounded)[:, 2:], model.treelite_input(X)[:, 2:])
        assert_allclose(in_onnx(model, rounded), model.predict(rounded), atol=1e-12)


def test_a_level_that_is_a_fraction_is_found_from_float32():
    X, y = bottles(300, 0)
    model = memorise(X, y, categorical_features=["litres"])
    single = X.astype({"litres": "float32"})
    assert_array_equal(model.predict(single), model.predict(X))
    assert_allclose(in_onnx(model, single.astype({"litres": float})), model.predict(X), atol=1e-12)


def stones(n_rows, seed):
    """Three lengths and a weight, which nearly repeat each other."""
    rng = np.random.default_rng(seed)
    lengths = rng.uniform(4, 9, (n_rows, 1)) * rng.normal(1, 0.01, (n_rows, 3))
    X = pd.DataFrame(lengths, columns=["a", "b", "c"])
    X = X.assign(weight=lengths.prod(axis=1) / 250, grade=rng.integers(1, 6, n_rows) * 1.0)
    return X, 1000 * X["weight"] ** 1.5 * (5 + X["grade"]) * rng.normal(1, 0.05, n_rows)


@pytest.fixture(scope="module")
def priced():
    return CGBoostRegressor().fit(*stones(1500, 0))


def test_a_value_beyond_the_range_acts_as_its_end(priced):
    X, _ = stones(300, 1)
    assert priced.derived_features_
    for wild, end in (99, 5), (np.inf, 5), (-1, 1):
        assert_array_equal(
            priced.predict(X.assign(grade=wild)), priced.predict(X.assign(grade=end))
        )
    assert_array_equal(priced.predict(X.assign(a=1e6)), priced.predict(X.assign(a=9.5)))


@pytest.mark.parametrize("value", [0.0, 99.0, np.nan])
@pytest.mark.filterwarnings("ignore:X has no values")
def test_one_bad_cell_costs_little_more_than_it_costs_plain_trees(priced, value):
    plain = CGBoostRegressor(derived_features=None, blend=None).fit(*stones(1500, 0))
    X, y = stones(1000, 1)
    spoiled = [X.assign(**{name: value}) for name in X]
    ours, theirs = ([rmse(model, each, y) for each in spoiled] for model in (priced, plain))
    assert np.mean(ours) < 1.15 * np.mean(theirs)
    assert max(ours) < 1.15 * max(theirs)
    for each in spoiled:
        assert priced.predict(each).min() > 0
        assert_allclose(in_onnx(priced, each), priced.predict(each), rtol=1e-9)
