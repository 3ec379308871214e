"""Damages model files at random, and puts whatever still loads to work."""

import copy
import io
import json
import warnings
import zipfile
from contextlib import suppress

import numpy as np

import cgboost
from cgboost.files import archive

ODD_VALUES = [
    None, True, -2, -1, 0, 1, 2, 31, 32, 40, 2**31 - 1, 2**31, 2**63, -(2**63), 10**400,
    0.5, -0.0, 5e-324, 1e308, -1e308, "inf", "-inf", "nan", "", "auto", "text", "log", "<U9999999",
    "|O", "<M8[xx]", "|S0", ">f2", "T", [], [[]], [0], [2**31 - 1], {},
    {"type": "object", "index": 0}, {"type": "set", "items": [[]]},
    {"type": "decimal", "text": "sNaN"}, {"type": "timedelta", "text": "9" * 30},
    {"type": "loss", "name": "huber", "option": "x"}, {"type": "unsaved", "text": "x"},
    {"type": "array", "dtype": "<i8", "shape": [2], "values": [1, 2]},
    {"type": "array", "dtype": "<f8", "shape": [0, 9], "values": []},
    "bit", "i1", "u2", "i8", "f8", {"$array": "u1", "length": 0}, {"$array": "f8", "length": 0},
]  # fmt: skip


def _containers(value):
    if isinstance(value, dict | list) and value:
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _containers(inner)


def _edit(document, rng):
    """Half of the edits fall in the trees, where a missed check would reach the kernels."""
    containers = list(_containers(document))
    forests = [each for each in containers if isinstance(each, dict) and "sizes" in each]
    if forests and rng.random() < 0.5:
        containers = list(_containers(rng.choice(forests)))
    target = rng.choice(containers)
    keys = list(target) if isinstance(target, dict) else range(len(target))
    key, other, action = rng.choice(keys), rng.choice(keys), rng.randrange(6)
    if action == 0:
        del target[key]
    elif action == 1:
        target[key], target[other] = target[other], target[key]
    elif action == 2 and isinstance(target, list):
        target.insert(key, copy.deepcopy(target[other]))
    elif action == 3 and type(target[key]) in (int, float):
        target[key] += rng.choice([-2, -1, 1, 2])
    else:
        target[key] = copy.deepcopy(rng.choice(ODD_VALUES))


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        return {name: file.read(name) for name in file.namelist()}


def zipped(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as file:
        for name, member in members.items():
            file.writestr(name, member)
    return content.getvalue()


def damaged(content, rng):
    """`content` is the bytes of a file of any form. Most damage gets past any checksum."""
    if content.startswith(b"\x1f") or rng.random() < 0.1:
        start = rng.randrange(len(content))
        end = start + rng.choice([0, 1, 1, 9, len(content)])
        new = rng.choice([b"", b"9", b"-", b"[", rng.randbytes(1)])
        return content[:start] + new + content[end:]
    if content.startswith(b"{"):
        return _edited(content, rng)
    members, action = members_of(content), rng.randrange(3)
    if action == 0:
        return zipped(members | {"document.json": _edited(members["document.json"], rng)})
    if action == 1:
        arrays = bytearray(members["arrays.bin"])
        for _ in range(rng.choice([1, 1, 4])):
            arrays[rng.randrange(len(arrays))] ^= rng.choice([1, 2, 64, 128, 255])
        return zipped(members | {"arrays.bin": arrays})
    document = archive.read(io.BytesIO(content), len(content))
    _edit_an_array(document, rng)
    return archive.write(document)


def _edited(content, rng):
    document = json.loads(content)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        _edit(document, rng)
    return json.dumps(document).encode()


def _edit_an_array(document, rng):
    """Changes its length, its type, its order or one entry."""
    parts = [each for each in _containers(document) if isinstance(each, dict)]
    places = [(part, key) for part in parts for key in part if isinstance(part[key], np.ndarray)]
    part, key = rng.choice(places)
    entries = part[key].tolist() or [0]
    first, second, action = (rng.randrange(n) for n in (len(entries), len(entries), 4))
    if action == 0:
        entries[first], entries[second] = entries[second], entries[first]
    elif action == 1:
        entries = rng.choice([entries[:first], entries + entries[first:], entries * 2 + [1]])
    else:
        entries[first] = rng.choice([-1, 0, 1, 2, 40, 2**31 - 1, -(2**63), 0.5, np.nan, np.inf])
    part[key] = np.array(entries)


def loads_and_works(path, X):
    """False if the file is refused. Anything but a ValueError is left to propagate."""
    try:
        model = cgboost.load(path)
    except ValueError:
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of unseen levels, or of sums that overflow
        for name in "predict", "predict_proba", "predict_interval", "apply", "explain":
            with suppress(ValueError):  # the edit may have renamed a column
                if hasattr(model, name):
                    assert _n_rows(getattr(model, name)(X)) == len(X)
        with suppress(ValueError):
            model.predict_one(X[0] if isinstance(X, np.ndarray) else X.iloc[0].to_dict())
        if hasattr(model, "dump"):
            assert len(model.dump()["node"]) >= model.n_estimators_
    return True


def _n_rows(answer):
    return len(getattr(answer, "values", answer))
