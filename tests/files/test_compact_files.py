"""A binary file holds the same document as JSON, loses no bit, and grows only with the model."""

import gzip
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from forests import random_tree
from fuzzing import members_of
from saved_models import KINDS, contents, fitted

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor
from cgboost.data.columns.column import Column
from cgboost.data.columns.schema import Schema
from cgboost.files import columns, sets, storage, trees
from cgboost.files.fields import Fields
from cgboost.files.values import Reader, Writer
from cgboost.model.tree import Tree


@pytest.fixture(params=["model.cgb", "model.json"])
def path(request, tmp_path):
    return tmp_path / request.param


def stored(part, path):
    storage.write(part, path)
    return Fields(storage.read(path))


def read_as_the_manual_says(content):
    members = members_of(content)
    rest = members["arrays.bin"]

    def read_array(entry):
        nonlocal rest
        if "$array" not in entry:
            return entry
        kind, length = entry["$array"], entry["length"]
        size = (length + 7) // 8 if kind == "bit" else length * int(kind[1])
        own, rest = rest[:size], rest[size:]
        if kind == "bit":
            return [own[n // 8] >> n % 8 & 1 for n in range(length)]
        values = [x if np.isfinite(x) else str(x) for x in np.frombuffer(own, f"<{kind}").tolist()]
        return [values[place] for place in entry.get("places", range(length))]

    return json.loads(members["document.json"], object_hook=read_array)


@pytest.mark.parametrize("kind", KINDS)
def test_every_form_holds_one_document(kind, tmp_path):
    model = fitted(kind)[0]
    model.save(tmp_path / "a.CGB")
    model.save(tmp_path / "a.json")
    content = (tmp_path / "a.CGB").read_bytes()
    assert read_as_the_manual_says(content) == json.loads((tmp_path / "a.json").read_bytes())
    assert model.__getstate__()["archive"] == content


def test_the_saved_models_have_every_part():
    derived = fitted("derived")[0]._model.features.derived
    assert len({type(each) for each in derived}) == 5
    assert fitted("forecast")[0]._model.forecast is not None


def test_a_file_is_read_by_its_content(tmp_path):
    model = fitted("regressor")[0]
    model.save(tmp_path / "a.cgb")
    model.save(tmp_path / "a.json")
    binary, text = ((tmp_path / name).read_bytes() for name in ("a.cgb", "a.json"))
    for name, content in ("b.json", binary), ("b.cgb", text), ("b", gzip.compress(binary)):
        (tmp_path / name).write_bytes(content)
        assert contents(cgboost.load(tmp_path / name)) == contents(model)


@pytest.mark.parametrize(
    "values",
    [
        [],
        [0, 1] * 9,
        [-1, 127],
        [-129, 5],
        [255, 256],
        [2**16, 2**32 - 1],
        [-1, 2**31],
        [0.0, -0.0, np.inf, np.nan, -np.nan, 5e-324] * 50,
        [0.5] * 99,
        np.arange(70_000.0).repeat(3),
    ],
    ids=len,
)
def test_arrays_keep_their_bits(values, tmp_path):
    array = np.array(values)
    found = stored({"a": array}, tmp_path / "a.cgb").get("a")
    assert found.astype(array.dtype).tobytes() == array.tobytes()


def test_repeated_floats_are_stored_once(tmp_path):
    rng = np.random.default_rng(0)
    storage.write({"a": rng.choice(rng.random(20_000), 100_000)}, path := tmp_path / "a.cgb")
    assert path.stat().st_size < 8 * 20_000 + 2 * 100_000 + 500


@pytest.mark.parametrize("field", ["threshold", "gain", "value", "missing_left", "count", "weight"])
def test_a_field_that_does_not_follow_from_the_rest_is_kept(field, path):
    forest = trees.read(stored(trees.write(_numeric_trees()), path), np.zeros(2, int))
    nodes = forest[1].nodes
    place = 0 if field in ("value", "count", "weight") else -1
    nodes[field][place] = -0.0 if field in ("threshold", "gain", "value") else 1
    fields = stored(trees.write(forest), path)
    assert len(fields.get(field)) == len(fields.get("is_split"))
    assert contents(trees.read(fields, np.zeros(2, int))) == contents(forest)


def _numeric_trees():
    return fitted("tweedie")[0]._model.forest.trees


def test_trees_that_are_out_of_order_are_not_written():
    tree = _numeric_trees()[0].renumbered(np.arange(2))
    tree.nodes["left"][0] = 3
    with pytest.raises(ValueError, match="breadth-first order"):
        trees.write([tree])
    with pytest.raises(ValueError, match="after each split its two children"):
        trees.write([tree._replace(nodes=tree.nodes[:2])])


@pytest.mark.parametrize("batch", [3, 2**19])
def test_sets_of_every_density(batch, path, monkeypatch):
    monkeypatch.setattr(sets, "_BATCH", batch)
    rng, forest = np.random.default_rng(0), []
    for density in [0, 0.01, 0.05, 0.5, 1] * 4:
        nodes = random_tree(rng, 3, [0, 1], 4, 0.8).nodes
        n_words = np.array([1, 9, 0, 0])[nodes["feature"]]
        nodes["count"], nodes["set_words"] = 1, n_words
        nodes["set_start"] = (np.cumsum(n_words) - n_words) * (n_words > 0)
        words = np.packbits(rng.random(32 * n_words.sum()) < density).view(np.uint32)
        forest.append(Tree(nodes, words))
    fields = stored(trees.write(forest), path)
    assert set(np.sign(fields.get("set_sizes"))) == {-1, 0, 1}
    assert contents(trees.read(fields, np.array([32, 288, 0]))) == contents(forest)


def test_a_split_takes_about_25_bytes():
    X = np.random.default_rng(0).normal(size=(2000, 9)).round(2)
    model = CGBoostRegressor(n_estimators=100, max_depth=8, min_samples_leaf=2)
    model.fit(X, np.sin(9 * X).sum(axis=1))
    assert len(pickle.dumps(model)) < 25 * (model.dump()["left"] >= 0).sum()


def test_a_split_does_not_pay_for_the_levels_that_it_lacks():
    X = pd.DataFrame({"a": pd.Categorical(np.arange(16_000) % 8000)})
    y, sizes = np.isin(X["a"], [7, 7999]) * 1.0, []
    for n_trees in 1, 21:
        model = CGBoostRegressor(n_estimators=n_trees, max_depth=1, min_samples_leaf=1).fit(X, y)
        assert set(model.dump()["left_levels"]) == {(7, 7999), None}
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] - sizes[0] < 20 * 100


def test_columns_that_are_alike_cost_nothing(path):
    alike = [Column(is_sparse=True)] * 500_000
    schema = Schema([*alike, Column(is_sparse=True, has_gaps=True), *alike])
    assert columns.read(stored(columns.write(schema, Writer(None)), path), Reader([])).columns == (
        schema.columns
    )
    assert path.stat().st_size < 1000


def test_columns_beyond_the_free_ones_are_paid_for(path, monkeypatch):
    monkeypatch.setattr(columns, "FREE_COLUMNS", 100)
    schema = Schema([Column()] * 1001)
    fields = stored(columns.write(schema, Writer(None)), path)
    assert columns.read(fields, Reader([])).columns == schema.columns


def test_columns_with_the_same_levels_each_warn_once(path):
    X = np.arange(40).reshape(20, 2) // 2 % 3
    CGBoostRegressor(n_estimators=1, categorical_features=[0, 1]).fit(X, X[:, 0]).save(path)
    with pytest.warns(UserWarning, match="not seen") as warned:
        cgboost.load(path).predict_one([7, 7])
    assert len(warned) == 2


def test_an_array_without_rows_keeps_its_width():
    model = CGBoostClassifier(max_depth=np.empty((0, 3)))
    assert contents(pickle.loads(pickle.dumps(model))) == contents(model)
