"""What an earlier release saved loads whole. If this fails, mend the code and never the files."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from compatibility import answers, table_for
from saved_models import KINDS

import cgboost
from cgboost.estimators import saving

FOLDERS = sorted(Path(__file__).parents[1].glob("saved/version_*"))
EXPECTED = {folder: json.loads((folder / "expected.json").read_bytes()) for folder in FOLDERS}
FIRST = FOLDERS[0]
EXPECTED[FIRST]["answers"] |= json.loads((FIRST / "expected_dask.json").read_bytes())
ONLY_PICKLED = ("own_regressors", "own_classifiers", "dask_regressor", "dask_classifier")
PATHS = sorted(p for it in FOLDERS for p in it.iterdir() if not p.name.startswith("expected"))


@pytest.mark.parametrize(("version", "n_forms"), [(1, 2), (2, 3), (3, 3)])
def test_each_kind_has_its_files(version, n_forms):
    folder = FOLDERS[version - 1]
    kinds = [path.name.partition(".")[0] for path in PATHS if path.parent == folder]
    assert {kind: kinds.count(kind) for kind in kinds} == {
        kind: 1 if kind in ONLY_PICKLED else n_forms for kind in EXPECTED[folder]["answers"]
    }


def test_the_current_version_has_every_kind():
    assert len(FOLDERS) == saving.VERSION
    assert EXPECTED[FOLDERS[-1]]["answers"].keys() == {*KINDS, *ONLY_PICKLED}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_model_gives_the_same_answers(path):
    kind, recorded = path.name.partition(".")[0], EXPECTED[path.parent]
    model = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else cgboost.load(path)
    found = answers(model, table_for(model, recorded["inputs"]))
    for question, expected in recorded["answers"][kind].items():
        # The last bits of NumPy's exp and log depend on the CPU.
        if question.startswith("predict_") or (question, kind) in [
            ("predict", "tweedie"),
            ("predict", "shares"),
            ("decision_function", "own_classifiers"),
        ]:
            np.testing.assert_allclose(found[question], expected, rtol=1e-13, atol=1e-14)
        elif question == "parameters":  # a later release may have more
            assert expected.items() <= found[question].items()
        else:
            assert found[question] == expected


@pytest.mark.parametrize("kind", ["dask_regressor", "dask_classifier"])
def test_a_dask_estimator_is_pickled_under_its_public_name(kind):
    old = (FIRST / f"{kind}.pickle").read_bytes()
    assert b"cgboost.dask.estimators" in old
    model = pickle.loads(old)
    new = pickle.dumps(model, protocol=2)  # this protocol writes a class's name as plain lines
    assert f"cgboost.dask\n{type(model).__name__}\n".encode() in new
    assert b"cgboost.dask.estimators" not in new
    X = table_for(model, EXPECTED[FIRST]["inputs"])
    assert answers(pickle.loads(new), X) == answers(model, X)
