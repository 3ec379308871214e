"""A file that is cut, edited, oversized or too new gets a ValueError that says what is wrong."""

import base64
import gzip
import json
import os
import pickle
import random
import tracemalloc

import fuzzing
import numpy as np
import pytest
from saved_models import KINDS, contents, fitted

import cgboost
from cgboost.files import storage, trees
from cgboost.files.fields import Fields

N_DAMAGED = int(os.environ.get("CGBOOST_FUZZ", 30))  # for each kind of model
TREES = "fitted.model.trees"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def document_of(kind, path):
    fitted(kind)[0].save(path)
    return json.loads(path.read_bytes())


def assert_refused(path, content, message):
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"cannot load .*model.json.*{message}"):
            cgboost.load(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("kind", "place", "value", "message"),
    [
        ("regressor", "version", 3, "version 3.*upgrade cgboost"),
        ("regressor", "format", "other", "cgboost did not write it"),
        ("regressor", "estimator", "load", "estimator must be one of"),
        ("regressor", "parameters.predict", 1, "lacks: 'predict'"),
        ("regressor", "parameters.loss", {"type": "object", "index": 0}, "a pickled object"),
        ("regressor", f"{TREES}.left.0", 0, "breadth first"),
        ("regressor", f"{TREES}.left.1", 1, "breadth first"),
        ("regressor", f"{TREES}.left.-1", 5, "-1 at a leaf"),
        ("regressor", f"{TREES}.feature.0", 6, "from -1 to 5"),
        ("regressor", f"{TREES}.feature.0", -1, "two children for each split"),
        ("regressor", f"{TREES}.sizes.0", 2**31 - 1, "feature must have"),
        ("regressor", f"{TREES}.levels.-1", [0], "null elsewhere"),
        ("regressor", f"{TREES}.threshold.0", "nan", "not be NaN"),
        ("regressor", f"{TREES}.threshold.0", "0,5", "hold numbers"),
        ("regressor", f"{TREES}.threshold.0", np.inf, "not a JSON number"),
        ("regressor", f"{TREES}.value.-1", "inf", "value must be finite"),
        ("regressor", f"{TREES}.weight.-1", 0, "positive and finite"),
        ("regressor", "fitted.columns.2.levels", ["a"], "below the number of levels"),
        ("regressor", "fitted.columns.2.levels", ["a", "a"], "be distinct"),
        ("regressor", "fitted.columns.2.after_pool", 1, "from 0 to 0"),
        ("regressor", "fitted.columns.0.ordered", True, "has no levels"),
        ("regressor", "fitted.columns.0.name", "day", "distinct names"),
        ("regressor", "fitted.model.link", "logit", "link must be one of"),
        ("regressor", "fitted.target_shape", [2**31], "start must have"),
        ("regressor", "fitted.settings", {}, "learning_rate must have a value"),
        ("automatic", "fitted.calibration.errors.0", 1e9, "ascending order"),
        ("automatic", "fitted.calibration.spread.trees.feature.0", 7, "from -1 to 6"),
        ("multiclass", "fitted.model.start", [0, 0], "rounds of 2"),
        ("multiclass", "fitted.classes.values.0", "mid", "distinct labels"),
        ("multiclass", "fitted.classes.dtype", "<U9999999", "pad text"),
        ("multiclass", "fitted.classes.dtype", "<U1", "fit the dtype"),
    ],
)
def test_edit_is_named(kind, place, value, message, path):
    target = document = document_of(kind, path)
    *steps, last = [int(step) if step[-1].isdigit() else step for step in place.split(".")]
    for step in steps:
        target = target[step]
    target[last] = value
    assert_refused(path, document, message)


def _one_tree(document, feature, left, levels):
    ones = "threshold", "missing_left", "value", "gain", "weight", "count"
    trees = {name: [1] * len(left) for name in ones}
    trees |= {"sizes": [len(left)], "feature": feature, "left": left, "levels": levels}
    document["fitted"]["model"]["trees"] = trees
    return document


def test_node_that_is_its_own_child(path):
    document = _one_tree(document_of("regressor", path), [-1, 0, -1], [-1, 1, -1], [None] * 3)
    assert_refused(path, document, "come after its parent")


def _wide_sets(path, n_trees, last):
    """Stumps on a column of 32,000 levels. The sets take 4,000 bytes each, and little text."""
    document = document_of("regressor", path)
    document["fitted"]["columns"][2]["levels"] = [f"{n:05}" for n in range(32_000)]
    model = _one_tree(document, [2, -1, -1], [1, -1, -1], [[], None, None])["fitted"]["model"]
    model["trees"] = {name: entries * n_trees for name, entries in model["trees"].items()}
    model["trees"]["levels"][-3] = last
    return document


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ([32_000], "below the number of levels"),
        (base64.b64encode(bytes(4000) + b"\1").decode(), "below the number of levels"),
        (base64.b64encode(b"\1" + bytes(4000)).decode(), "a byte that has a bit set"),
        ("", "a byte that has a bit set"),
        ("A-==", "lists or Base64"),
        ("价", "lists or Base64"),
    ],
    ids=range(6),
)
def test_a_damaged_set_is_refused_before_any_set_is_made(last, message, path):
    assert_refused(path, _wide_sets(path, 13_000, last), message)


def test_sets_may_take_as_much_memory_as_the_fit_gave_them(path):
    last = base64.b64encode(b"\5" + bytes(3998) + b"\x80").decode()
    content = _wide_sets(path, 135_000, last)["fitted"]["model"]["trees"]
    loaded = trees.read(Fields(content), np.array([0, 0, 32_000]))
    assert sum(tree.sets.nbytes for tree in loaded) > 2**29
    assert loaded[-1].levels_of(0).tolist() == [0, 2, 31_999]


def test_long_sets_are_written_as_bits(path):
    X = np.arange(6000)[:, None] % 2000
    model = cgboost.CGBoostRegressor(n_estimators=2, categorical_features=[0])
    model.fit(X, np.sin(X[:, 0])).save(path)
    entries = json.loads(path.read_bytes())["fitted"]["model"]["trees"]["levels"]
    bits = int.from_bytes(base64.b64decode(entries[0]), "little")
    assert tuple(n for n in range(2000) if bits >> n & 1) == model.dump()["left_levels"][0]
    assert any(type(entry) is list for entry in entries)
    assert contents(cgboost.load(path)) == contents(model)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut short or is not JSON"),
        (b"[]", "must be a JSON object"),
        (b"\xff\xfe", "not JSON"),
        (b"9" * 10**5, "not JSON"),
        (b'"' + b'\\"' * 10**5, "not JSON"),
        (b"[" * 10**5, "nested more than 64 deep"),
        (b'["]",' * 10**4, "nested more than 64 deep"),
        (pickle.dumps([]), "looks like a pickle"),
        (gzip.compress(b"{}")[:-3], "cut short or damaged"),
        (gzip.compress(b" " * 10**6) * 200, "more than 20 times its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_other_content(content, message, path):
    assert_refused(path, content, message)


def test_an_oversized_file_is_read_only_if_it_opens_as_a_model(path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_FOREIGN_BYTES", 1000)
    assert_refused(path, b" " * 1001, "more than 1,000 bytes, and does not start with")
    assert_refused(path, gzip.compress(b" " * 1001), "more than 1,000 bytes")
    model = fitted("regressor")[0]
    for name in path, path.with_suffix(".gz"):
        model.save(name)
        assert contents(cgboost.load(name)) == contents(model)


def test_repetitive_model_is_not_taken_for_a_gzip_bomb(tmp_path):
    model = cgboost.CGBoostClassifier(n_estimators=1).fit([[0], [1]], ["a" * 2**21, "b" * 2**21])
    model.save(tmp_path / "model.json.gz")
    assert (tmp_path / "model.json.gz").stat().st_size > storage.FREE_EXPANSION
    assert cgboost.load(tmp_path / "model.json.gz").classes_.tolist() == model.classes_.tolist()


def test_pickle_is_checked_too():
    model = fitted("regressor")[0]
    twin = type(model)()
    twin.__setstate__(model.__getstate__())
    assert contents(twin) == contents(model)
    with pytest.raises(ValueError, match="upgrade cgboost"):
        twin.__setstate__(model.__getstate__() | {"version": 3})


@pytest.mark.parametrize("kind", KINDS)
def test_random_damage(kind, tmp_path):
    """For a long run, set CGBOOST_FUZZ to the number of files."""
    model, X, *_ = fitted(kind)
    rng, originals, n_loaded = random.Random(kind), [], 0
    for name in "model.json", "model.json.gz":
        model.save(tmp_path / name)
        originals.append((tmp_path / name).read_bytes())
    for _ in range(N_DAMAGED):
        (tmp_path / "damaged").write_bytes(fuzzing.damaged(originals[rng.random() < 0.05], rng))
        n_loaded += fuzzing.loads_and_works(tmp_path / "damaged", X[:40])
    assert 0 < n_loaded < N_DAMAGED
