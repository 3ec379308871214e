"""The shape of the package: which way its imports run, and what an estimator holds."""

import ast
import re
import threading
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor

ROOT = Path(cgboost.__file__).parent
# A folder may import only those on a later line.
ORDER = [
    ["dask"],
    ["estimators"],
    ["training", "files", "export", "explain", "plot"],
    ["boosting"],
    ["tree", "losses"],
    ["model"],
    ["features"],
    ["data"],
    ["runtime", "_version"],
]
RANKS = {folder: rank for rank, folders in enumerate(ORDER) for folder in folders}
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("*.py", "*.pyi")
    for path in ROOT.rglob(pattern)
}


def imports_of(module):
    """Those inside functions and those only for type checkers count too."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in MODULES else node.module for name in names}
    return found & MODULES.keys()


def test_folders_import_one_way():
    for module in MODULES.keys() - {"cgboost"}:
        own = module.split(".")[1]
        for imported in imports_of(module):
            assert imported != "cgboost", module
            other = imported.split(".")[1]
            assert other == own or RANKS[other] > RANKS[own], (module, imported)


def test_no_modules_import_each_other():
    graph = {module: imports_of(module) for module in MODULES}
    graph["cgboost.losses.objective"].remove("cgboost.losses.base")  # a loss and its bound form
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_parts_of_training_import_one_way():
    order = ["run", "finishing", "search", "fitting", "families", "problem"]

    def rank(module):
        part = [*module.split("."), ""][2]
        return order.index(part) if part in order else len(order)

    for module in (each for each in MODULES if each.startswith("cgboost.training.")):
        for imported in imports_of(module):
            assert "training" not in imported or rank(imported) >= rank(module), (module, imported)


def test_training_has_no_keys_by_address_and_no_tests_of_a_tasks_class():
    for path in (ROOT / "training").rglob("*.py"):
        assert not re.search(r"\bid\(|isinstance\([^)]*Task\b", path.read_text("utf-8")), path


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in ROOT.rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef)
    )
    assert not [name for name, count in names.items() if count > 1]


def test_an_estimator_is_its_parameters_and_one_result():
    model = CGBoostRegressor(n_estimators=1).fit(np.eye(3), [1, 2, 3])
    assert vars(model).keys() - model.get_params().keys() == {"_fitted"}
    assert sum(cls.__module__.startswith("cgboost") for cls in CGBoostRegressor.__mro__) <= 7


@pytest.mark.parametrize("estimator", [CGBoostRegressor, CGBoostClassifier])
def test_a_prediction_during_a_refit_is_wholly_old_or_wholly_new(estimator):
    rows = np.arange(300)
    tables = [
        (pd.DataFrame({"town": np.array(towns)[rows % len(towns)]}), rows % len(towns) + shift)
        for towns, shift in ((["b", "c"], 0), (["a", "b", "c"], 10))
    ]
    new, model = tables[0][0], estimator(n_estimators=3)
    expected = [model.fit(X, y).predict(new).tolist() for X, y in tables]

    def refit():
        for X, y in tables * 40:
            model.fit(X, y)

    thread = threading.Thread(target=refit)
    thread.start()
    answers = [model.predict(new).tolist()]
    while thread.is_alive():
        answers.append(model.predict(new).tolist())
    assert all(answer in expected for answer in answers)
