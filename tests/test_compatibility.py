"""What an earlier release saved loads whole. If this fails, mend the code and never the files."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from compatibility import answers, table_for

import cgboost

FOLDER = Path(__file__).parent / "version_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_bytes())
EXPECTED["answers"] |= json.loads((FOLDER / "expected_dask.json").read_bytes())
ONLY_PICKLED = ("own_regressors", "own_classifiers", "dask_regressor", "dask_classifier")
NAMES = sorted(path.name for path in FOLDER.iterdir() if not path.name.startswith("expected"))


def test_each_kind_has_its_files():
    kinds = [name.partition(".")[0] for name in NAMES]
    assert {kind: kinds.count(kind) for kind in kinds} == {
        kind: 1 if kind in ONLY_PICKLED else 2 for kind in EXPECTED["answers"]
    }


@pytest.mark.parametrize("name", NAMES)
def test_version_1_gives_the_same_answers(name):
    path, kind = FOLDER / name, name.partition(".")[0]
    model = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else cgboost.load(path)
    found = answers(model, table_for(model, EXPECTED["inputs"]))
    for question, expected in EXPECTED["answers"][kind].items():
        # The last bits of NumPy's exp and log depend on the CPU.
        uses_exp = question in ("predict_proba", "predict_interval") or (question, kind) in [
            ("predict", "tweedie"),
            ("decision_function", "own_classifiers"),
        ]
        if uses_exp:
            np.testing.assert_allclose(found[question], expected, rtol=1e-13, atol=1e-14)
        elif question == "parameters":  # a later release may have more
            assert expected.items() <= found[question].items()
        else:
            assert found[question] == expected


@pytest.mark.parametrize("kind", ["dask_regressor", "dask_classifier"])
def test_a_dask_estimator_is_pickled_under_its_public_name(kind):
    old = (FOLDER / f"{kind}.pickle").read_bytes()
    assert b"cgboost.dask.estimators" in old
    model = pickle.loads(old)
    new = pickle.dumps(model, protocol=2)  # this protocol writes a class's name as plain lines
    assert f"cgboost.dask\n{type(model).__name__}\n".encode() in new
    assert b"cgboost.dask.estimators" not in new
    X = table_for(model, EXPECTED["inputs"])
    assert answers(pickle.loads(new), X) == answers(model, X)
