"""Arrays need NumPy alone, and the package loads its parts on first use."""

import subprocess
import sys

import pytest

import cgboost

ON_ARRAYS = """
import pickle, sys
import numpy as np
from cgboost import CGBoostRegressor

assert "cgboost.estimators.generic" not in sys.modules
import cgboost

X = np.random.default_rng(0).normal(size=(60, 3))
y = (X[:, 0] > 0).astype(int)
for name in "CGBoost", "GenericBoosting":
    for task in "Regressor", "Classifier":
        model = getattr(cgboost, name + task)()
        try:
            model.predict(X)
        except ValueError as error:
            assert isinstance(error, AttributeError) and "not fitted" in str(error)
        else:
            raise AssertionError("an unfitted model predicted")
        model = pickle.loads(pickle.dumps(model.fit(X, y)))
        assert model.score(X.tolist(), y) > 0.5
        assert name in model._repr_html_()
print(*sys.modules)
"""


def test_arrays_load_no_other_library():
    run = subprocess.run([sys.executable, "-c", ON_ARRAYS], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    loaded = set(run.stdout.split())
    assert "numpy" in loaded
    assert not loaded & {"sklearn", "scipy", "pandas", "narwhals", "polars", "pyarrow"}


def test_an_estimator_loads_only_its_parameters_and_losses():
    code = "import sys; from cgboost import CGBoostRegressor; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    ours = {it.removeprefix("cgboost.") for it in run.stdout.split() if it.startswith("cgboost.")}
    assert {it for it in ours if not it.startswith(("losses", "runtime"))} == {
        "_version", "data", "data.messages", "explain", "model", "model.links", "training",
        "training.families", "training.plan", "estimators", "estimators.base",
        "estimators.classification", "estimators.display", "estimators.keywords",
        "estimators.parameters", "estimators.protocol", "estimators.regression",
        "estimators.routing", "estimators.supervised", "estimators.trees",
    }  # fmt: skip


@pytest.mark.parametrize("name", cgboost.__all__)
def test_public_name_loads(name):
    assert getattr(cgboost, name).__name__.rpartition(".")[2] == name
    assert name in dir(cgboost)


def test_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="CGBRegressor"):
        cgboost.CGBRegressor  # noqa: B018
