"""A file that is cut, edited, oversized or too new gets a ValueError that says what is wrong."""

import gzip
import io
import json
import os
import pickle
import random
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import fuzzing
import numpy as np
import pytest
from saved_models import KINDS, contents, fitted

import cgboost
from cgboost.files import archive, storage, text, trees
from cgboost.files.fields import Fields

N_DAMAGED = int(os.environ.get("CGBOOST_FUZZ", 30))  # for each kind of model and form of file
TREES = "fitted.model.trees"
COLUMNS, DERIVED = "fitted.columns", "fitted.features.derived"
VERSION_1 = Path(__file__).parents[1] / "saved" / "version_1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def document_of(kind, path):
    if kind == "version 1":
        return json.loads((VERSION_1 / "regressor.json").read_bytes())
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
        ("regressor", "version", 4, "version 4.*upgrade cgboost"),
        ("regressor", "format", "other", "cgboost did not write it"),
        ("regressor", "estimator", "load", "estimator must be one of"),
        ("regressor", "parameters.predict", 1, "lacks: 'predict'"),
        ("regressor", "parameters.loss", {"type": "object", "index": 0}, "a pickled object"),
        ("version 1", f"{TREES}.left.0", 0, "breadth first"),
        ("version 1", f"{TREES}.left.1", 1, "breadth first"),
        ("version 1", f"{TREES}.left.-1", 5, "-1 at a leaf"),
        ("version 1", f"{TREES}.levels.-1", [0], "set_sizes must have"),
        ("version 1", f"{TREES}.sizes.0", 2**31 - 1, "feature must have"),
        ("regressor", f"{TREES}.feature.0", 6, "from 0 to 5"),
        ("regressor", f"{TREES}.is_split.0", 0, "feature must have"),
        ("regressor", f"{TREES}.sizes.0", 2**31 - 1, "is_split must have"),
        ("regressor", f"{TREES}.gain", [1], r"gain must have \d+ or \d+ entries"),
        ("regressor", f"{TREES}.count.0", 2**31 - 1, "count at most"),
        ("regressor", f"{TREES}.set_sizes.0", 999, "set_levels must have"),
        ("regressor", f"{TREES}.threshold.0", "nan", "not be NaN"),
        ("regressor", f"{TREES}.threshold.0", "0,5", "hold numbers"),
        ("regressor", f"{TREES}.threshold.0", np.inf, "not a JSON number"),
        ("regressor", f"{TREES}.value.-1", "inf", "value must be finite"),
        ("derived", f"{TREES}.weight.-1", 0, "positive and finite"),
        ("regressor", f"{COLUMNS}.types.2.levels", ["a"], "below the number of levels"),
        ("regressor", f"{COLUMNS}.types.2.levels", ["a", "a"], "be distinct"),
        ("regressor", f"{COLUMNS}.types.2.after_pool", 1, "from 0 to 0"),
        ("regressor", f"{COLUMNS}.types.0.ordered", True, "has no levels"),
        ("regressor", f"{COLUMNS}.names.0", "day", "names must be distinct"),
        ("regressor", f"{COLUMNS}.run_lengths.2", 2, "each type with levels to one column"),
        ("regressor", f"{COLUMNS}.run_lengths.0", 2**22, "total at most 4,194,304"),
        ("derived", f"{DERIVED}.-1.weights", [[1.0]], "weights must be of type ndarray"),
        ("derived", f"{DERIVED}.-1.limits.values.0", "inf", "limits must have a low and a high"),
        ("automatic", "fitted.metrics.r2", None, "metrics.r2 must be a number"),
        ("regressor", "fitted.model.link", "half_logit", "link must be one of"),
        ("regressor", "fitted.target_shape", [2**31], "start must have"),
        ("regressor", "fitted.settings", {}, "n_estimators must have a value"),
        ("automatic", "fitted.calibration.errors.0", 1e9, "ascending order"),
        ("automatic", "fitted.calibration.spread.trees.feature.0", 7, "from 0 to 6"),
        ("multiclass", "fitted.model.start", [0, 0], "rounds of 2"),
        ("multiclass", "fitted.classes.values.0", "mid", "distinct labels"),
        ("multiclass", "fitted.classes.dtype", "<U9999999", "pad text"),
        ("multiclass", "fitted.classes.dtype", "<U1", "fit the dtype"),
    ],
)
def test_edit_is_named(kind, place, value, message, path):
    target = document = document_of(kind, path)
    *steps, last = [int(step) if step.lstrip("-").isdigit() else step for step in place.split(".")]
    for step in steps:
        target = target[step]
    target[last] = value
    assert_refused(path, document, message)


def _stumps(path, n_trees):
    """On a column of 32,000 levels. Each empty set takes 4,000 bytes, and little text."""
    document = document_of("regressor", path)
    document["fitted"]["columns"]["types"][2]["levels"] = [f"{n:05}" for n in range(32_000)]
    one = {"sizes": [3], "is_split": [1, 0, 0], "feature": [2], "missing_left": [0], "gain": [1]}
    one |= {"value": [1, 2], "count": [1, 1], "set_sizes": [0]}
    one |= {"threshold": [], "set_levels": [], "set_bits": []}
    lists = {name: entries * n_trees for name, entries in one.items()} | {"weight": None}
    document["fitted"]["model"]["trees"] = lists
    return document, lists


@pytest.mark.parametrize(
    "is_split", [[0, 1, 0, 1, 0, 0], [1, 1, 0, 0, 0, 0], [1, 0, 0, 0, 0, 1], [0, 0, 0, 1, 1, 0]]
)
def test_nodes_that_make_no_tree(is_split, path):
    document, lists = _stumps(path, 2)
    lists["is_split"] = is_split
    assert_refused(path, document, "trees must each have a root, and after each split")


@pytest.mark.parametrize(
    ("name", "entries"), [("set_levels", [5, 32_000]), ("set_bits", [0] * 4000 + [1])]
)
def test_a_damaged_set_is_refused_before_any_set_is_made(name, entries, path):
    document, lists = _stumps(path, 13_000)
    lists[name] = entries
    lists["set_sizes"][-1] = len(entries) if name == "set_levels" else -len(entries)
    assert_refused(path, document, f"{name} must be below the number of levels")


def test_sets_may_take_as_much_memory_as_the_fit_gave_them(path):
    lists = _stumps(path, 135_000)[1]
    lists["set_sizes"][-1], lists["set_bits"] = -4000, [5] + [0] * 3998 + [128]
    loaded = trees.read(Fields(lists), np.array([0, 0, 32_000]))
    assert sum(tree.sets.nbytes for tree in loaded) > 2**29
    assert loaded[-1].levels_of(0).tolist() == [0, 2, 31_999]
    with pytest.raises(ValueError, match="below the number of levels"):
        trees.read(Fields(lists), np.array([0, 0, 31_999]))


def _archive(document, arrays=b"", method=zipfile.ZIP_STORED):
    members = {"document.json": json.dumps(document), "arrays.bin": arrays}
    return fuzzing.zipped(members, method)


def _understated_bomb():
    """The directory declares 9 bytes of the 60 million."""
    content = bytearray(_archive({}, bytes(6 * 10**7), zipfile.ZIP_DEFLATED))
    size = content.rindex(b"PK\1\2") + 24
    content[size : size + 4] = (9).to_bytes(4, "little")
    return bytes(content)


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
        (_archive({})[:-3], "ZIP archive is cut short"),
        (fuzzing.zipped({"arr_0.npy": b""}), "no model.*document.json"),
        (_archive({}, bytes(10**7), zipfile.ZIP_DEFLATED), "more than 20 times its size"),
        (_archive({}, method=zipfile.ZIP_BZIP2), "stored or deflated"),
        (_understated_bomb(), "Bad CRC"),
        (_archive({}, b"1"), "1 bytes that belong to no array"),
        (_archive({"$array": "O", "length": 1}, bytes(8)), "must be one of"),
        (_archive({"$array": "f8", "length": 2**40}, bytes(8)), "fit in arrays.bin"),
        (_archive({"$array": "u1", "length": -1}, bytes(8)), "fit in arrays.bin"),
        (_archive({"$array": "f8", "length": 1, "places": [1]}, bytes(8)), "from 0 to 0"),
        (_archive({"format": {"$array": "u1", "length": 2}}, bytes(2)), "did not write it"),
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


@pytest.mark.parametrize("name", ["model.json.gz", "model.cgb"])
def test_repetitive_model_is_not_taken_for_a_bomb(name, tmp_path):
    model = cgboost.CGBoostClassifier(n_estimators=1).fit([[0], [1]], ["a" * 2**21, "b" * 2**21])
    model.save(tmp_path / name)
    assert (tmp_path / name).stat().st_size > text.FREE_EXPANSION
    assert cgboost.load(tmp_path / name).classes_.tolist() == model.classes_.tolist()


def test_pickle_is_checked_too():
    model = fitted("regressor")[0]
    twin = type(model)()
    twin.__setstate__(model.__getstate__())
    assert contents(twin) == contents(model)
    with pytest.raises(ValueError, match="upgrade cgboost"):
        twin.__setstate__(model.__getstate__() | {"version": 4})
    content = bytearray(model.__getstate__()["archive"])
    content[-200] ^= 1
    with pytest.raises(ValueError, match="Bad CRC"):
        twin.__setstate__(model.__getstate__() | {"archive": bytes(content)})


def test_no_changed_byte_or_cut_gives_another_model(tmp_path):
    model, path, n_loaded = fitted("tweedie")[0], tmp_path / "model.cgb", 0
    model.save(path)
    whole, rng = path.read_bytes(), random.Random(0)
    for place in range(len(whole)):
        changed = bytearray(whole)
        changed[place] ^= 1 << rng.randrange(8)
        with suppress(ValueError):
            document = archive.read(io.BytesIO(changed), len(changed))
            assert archive.write(document) == whole  # it was a date or the like, which is not read
            n_loaded += 1
        with pytest.raises(ValueError, match="cut short"):
            archive.read(io.BytesIO(whole[:place]), place)
    assert 0 < n_loaded < 2 * 30 + 2 * 46 + 22  # the sizes of the ZIP headers


@pytest.mark.parametrize("name", ["model.json", "model.cgb"])
@pytest.mark.parametrize("kind", KINDS)
def test_random_damage(kind, name, tmp_path):
    """For a long run, set CGBOOST_FUZZ to the number of files."""
    model, X, *_ = fitted(kind)
    model.save(tmp_path / name)
    _damage_and_use(tmp_path / name, X, kind)


@pytest.mark.parametrize("kind", ["regressor", "multiclass"])
def test_random_damage_to_version_1(kind, tmp_path):
    (path := tmp_path / "model.json").write_bytes((VERSION_1 / f"{kind}.json").read_bytes())
    _damage_and_use(path, fitted(kind)[1], kind)


def _damage_and_use(path, X, seed):
    rng, n_loaded = random.Random(seed), 0
    originals = path.read_bytes(), gzip.compress(path.read_bytes(), mtime=0)
    for _ in range(N_DAMAGED):
        path.write_bytes(fuzzing.damaged(originals[rng.random() < 0.05], rng))
        n_loaded += fuzzing.loads_and_works(path, X[:40])
    assert 0 < n_loaded < N_DAMAGED
