"""ONNX Runtime and Treelite reproduce our predictions."""

import sys

import forests
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
import treelite
from sklearn.linear_model import Ridge

import cgboost
from cgboost import CGBoostClassifier, CGBoostRanker, CGBoostRegressor, GenericBoostingRegressor
from cgboost.data.columns import levels
from cgboost.data.columns.column import Column
from cgboost.data.columns.schema import Schema
from cgboost.export import onnx_model
from cgboost.features.features import Features
from cgboost.model.fitted import Model
from cgboost.model.offsets import Offsets
from cgboost.model.tasks import RegressionTask

pytestmark = pytest.mark.filterwarnings("ignore:.*levels not seen")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
Y = X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(size=400)
X[Y > 2, 0], X[Y < -2, 0], X[Y > 1, 1] = np.inf, -np.inf, np.nan
X[:, 2] = 1 + X[:, 2] * 1e-12  # all one value in float32
NEW = np.vstack([X, RANDOM.permuted(X, axis=0), np.full((1, 3), np.nan)])
CLASSES = np.digitize(Y, [-1, 0, 1])
CASES = {
    "identity": (CGBoostRegressor, {}, Y),
    "one column": (CGBoostRegressor, {}, Y[:, None]),
    "lone leaves": (CGBoostRegressor, {"min_gain": 1e9, "init": "zero"}, Y),
    "log": (CGBoostRegressor, {"loss": "poisson"}, np.exp(Y)),
    "targets": (CGBoostRegressor, {"loss": "gamma"}, np.exp(np.c_[Y, -Y, Y / 2])),
    "logit": (CGBoostClassifier, {}, Y > 0),
    "half logit": (CGBoostClassifier, {"loss": "exponential"}, 5 * (Y > 0)),
    "classes": (CGBoostClassifier, {}, np.array(["b", "价", "a", "$"])[CLASSES]),
    "shares": (CGBoostRegressor, {"loss": "log_loss"}, CLASSES / 3),
    "labels": (CGBoostClassifier, {}, np.c_[Y > 0, CLASSES == 1, CLASSES > 2].astype(np.int64)),
    "survival": (cgboost.CGBoostSurvival, {}, np.c_[np.exp(Y), CLASSES > 0]),
    "ranker": (CGBoostRanker, {}, CLASSES),
    "generic": (GenericBoostingRegressor, {}, Y),
}


def fitted(estimator, options, y, table=X):
    queries = {"qid": np.arange(len(y)) // 20} if estimator is CGBoostRanker else {}
    return estimator(n_estimators=12, **options).fit(table, y, **queries)


def by_onnx(model, table):
    return run_onnx(model.to_onnx(), table)


def run_onnx(proto, table):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    if isinstance(table, np.ndarray):
        return session.run(None, {"X": table})
    return session.run(None, {name: table[name].to_numpy() for name in table})


def by_treelite(model, matrix):
    return treelite.gtil.predict(model.to_treelite(), matrix, nthread=1).reshape(len(matrix), -1)


def assert_same(found, expected, tolerance=1e-12):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-13)


@pytest.mark.parametrize("case", CASES)
def test_array_model(case):
    model = fitted(*CASES[case])
    expected = getattr(model, "predict_proba", model.predict)(NEW)
    first, *labels = by_onnx(model, NEW)
    assert_same(first, expected)
    if hasattr(model, "classes_"):
        assert labels[0].tolist() == model.predict(NEW).tolist()
        expected = expected[:, 1:] if len(model.classes_) == 2 else expected
    tolerance = 1e-6 if case == "classes" else 1e-12  # Treelite's softmax rounds to float32
    assert_same(by_treelite(model, NEW), expected.reshape(len(NEW), -1), tolerance)


def test_quantiles_are_sorted_in_onnx_and_refused_in_treelite():
    model = fitted(CGBoostRegressor, {"loss": "quantile", "quantile": [0.52, 0.48, 0.5]}, Y)
    assert (model._model.raw(NEW, None, 1) != model.predict(NEW)).any()
    assert_same(by_onnx(model, NEW)[0], model.predict(NEW))
    with pytest.raises(ValueError, match=r"quantile=\[0.52"):
        model.to_treelite()


@pytest.mark.parametrize("seed", range(20))
def test_onnx_runtime_reads_trees_of_any_shape(seed):
    """Before 1.24 it took a root for a leaf if a leaf and a split below it shared a number."""
    random = np.random.default_rng(seed)
    forest = forests.random_forest(random, 5, 1, 4, [1, 2], 4, 0.7)
    for tree in forest.trees:
        tree.sets[:] &= random.choice([0, 1, 6, 2**31, 2**32 - 1], len(tree.sets)).astype(np.uint32)
        tree.nodes["value"] = random.integers(2, size=len(tree.nodes))  # so that branches are alike
    categorical = Column(levels=tuple(range(64)))
    features = Features(Schema([Column(), categorical, categorical, Column()]))
    proto = onnx_model.build(Model("model", features, Offsets(), RegressionTask(), forest))
    rows = forests.random_rows(random, 200, 4, [1, 2])
    leaves = [[t.nodes["value"][forests.leaf_for(t, row)] for t in forest.trees] for row in rows]
    assert_same(run_onnx(proto, rows)[0], forest.start + np.sum(leaves, axis=1))


def shops(n_rows, n_levels):
    return pd.DataFrame(
        {
            "prediction": RANDOM.choice([*map("店{}".format, range(n_levels)), None], n_rows),
            "Add": RANDOM.choice(["", "a", "b", None], n_rows),
            "aisle": RANDOM.choice([*range(3, 3 * n_levels, 3), np.nan], n_rows),
            "size [m]": RANDOM.choice([-1.5, 0.0, 2.25, np.nan], n_rows),
            "price $": RANDOM.normal(size=n_rows),
        }
    )


@pytest.mark.parametrize("max_levels", [levels.MAX_LEVELS, 40], ids=["whole", "pooled"])
def test_frame_model(max_levels, monkeypatch):
    monkeypatch.setattr(levels, "MAX_LEVELS", max_levels)
    frame, new = shops(3000, 70), shops(1000, 90)
    y = sum(np.sin(frame[name].factorize()[0]) for name in frame.columns[:4]) + frame["price $"]
    model = fitted(CGBoostRegressor, {"categorical_features": ["aisle", "size [m]"]}, y, frame)
    assert sum(each is not None for each in model.dump()["left_levels"]) > 256
    expected = model.predict(new)
    assert_same(by_onnx(model, new)[0], expected)
    assert by_onnx(model, new[:0])[0].shape == (0,)
    assert_same(by_treelite(model, model.treelite_input(new))[:, 0], expected)
    assert_same(model.predict(new), expected, 0)


def test_array_categories_go_in_as_their_own_values():
    matrix, new = (shops(1000, n)[["aisle", "price $"]].to_numpy() for n in (40, 50))
    y = np.sin(np.nan_to_num(matrix[:, 0], nan=1)) + matrix[:, 1]
    model = fitted(CGBoostRegressor, {"categorical_features": [0]}, y, matrix)
    assert_same(by_onnx(model, new)[0], model.predict(new))
    assert_same(by_treelite(model, new)[:, 0], model.predict(new))
    with pytest.raises(ValueError, match="levels of column 0"):
        model.fit(-matrix, y).to_treelite()


@pytest.mark.skipif(sys.platform != "linux", reason="it compiles with gcc")
@pytest.mark.parametrize("quantize", [0, 1])
def test_tl2cgen_compiles_splits_on_nulls_and_infinities(quantize, tmp_path):
    import tl2cgen

    random = np.random.default_rng(1)
    numbers = [-np.inf, 0, 1, np.inf, np.nan]
    frame = pd.DataFrame(
        {"text": random.choice(["a", "b", None], 600), "x": random.choice(numbers, 600)}
    )
    y = 5 * frame.text.isna() + (frame.text == "a") + frame.x.factorize()[0] ** 2
    model = fitted(CGBoostRegressor, {"max_depth": 4}, y, frame)
    nodes = model.dump()
    assert () in nodes["left_levels"].tolist()
    assert -np.inf in nodes["threshold"]
    frame.loc[:9, "text"], frame.loc[5:14, "x"] = "unseen", -1e308
    library = tmp_path / "model.so"
    tl2cgen.export_lib(model.to_treelite(), "gcc", library, {"quantize": quantize}, nthread=1)
    matrix = model.treelite_input(frame)
    compiled = tl2cgen.Predictor(library, nthread=1).predict(tl2cgen.DMatrix(matrix))
    assert_same(compiled.ravel(), model.predict(frame))
    assert_same(by_treelite(model, matrix).ravel(), model.predict(frame))


def test_absent_entries_of_a_sparse_matrix_are_zeros(tmp_path):
    random = np.random.default_rng(2)
    dense = random.normal(size=(400, 3)) * (random.random((400, 3)) < 0.7)
    sparse = scipy.sparse.csr_matrix(dense)
    fitted(CGBoostRegressor, {}, dense.sum(axis=1), sparse).save(tmp_path / "model.json")
    model = cgboost.load(tmp_path / "model.json")
    for matrix in sparse, dense, model.treelite_input(sparse):
        predicted = treelite.gtil.predict(model.to_treelite(), matrix, nthread=1)
        assert_same(predicted.ravel(), model.predict(dense))

    dense[:50, 1] = np.nan
    with pytest.raises(ValueError, match="column 1 has NaN"):
        model.treelite_input(dense)
    model.fit(scipy.sparse.csr_matrix(dense), np.isnan(dense[:, 1]))
    with pytest.raises(ValueError, match="tells NaN from 0 in column 1"):
        model.to_treelite()


def test_times_go_in_as_seconds():
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400)})
    model = fitted(CGBoostRegressor, {}, Y, frame)
    seconds = (frame - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
    assert_same(by_onnx(model, seconds)[0], model.predict(frame))
    assert_same(model.treelite_input(frame)[:, :1], seconds.to_numpy(), 0)


@pytest.mark.parametrize(
    ("name", "values"),
    [("", [1, 2]), ("id", [2**60, 2**60 + 1]), ("m", ["a", 1]), ("t", ["", "nan", "None", "<NA>"])],
)
def test_column_that_onnx_cannot_take(name, values):
    frame = pd.DataFrame({name: values * (400 // len(values))})
    with pytest.raises(ValueError, match=f"column '{name}'"):
        fitted(CGBoostRegressor, {"categorical_features": [0]}, Y, frame).to_onnx()


@pytest.mark.parametrize("method", ["to_onnx", "to_treelite"])
@pytest.mark.parametrize("parameter", ["base_learner", "init"])
def test_own_predictors_are_refused(method, parameter):
    with pytest.raises(ValueError, match="not fitted"):
        getattr(GenericBoostingRegressor(), method)()
    model = fitted(GenericBoostingRegressor, {parameter: Ridge()}, Y, Y[:, None])
    with pytest.raises(ValueError, match=f"{method}.*{parameter}"):
        getattr(model, method)()
