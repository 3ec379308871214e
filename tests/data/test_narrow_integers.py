"""On Windows, NumPy 1 makes 32-bit integers unless it is told otherwise. This imitates it."""

import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pandas as pd
import pytest
import whole_fits
from problems import assert_same_model
from shards import fit_on_shards

from cgboost import CGBoostRegressor
from cgboost.runtime import cpus
from cgboost.tree.settings import forced

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Those whose result has the default integer type if no argument is of 64 bits.
MAKERS = [
    "append", "arange", "array", "asarray", "column_stack", "concatenate", "cumsum", "diff", "full",
    "maximum", "minimum", "prod", "repeat", "reshape", "sum", "tile", "where",
]  # fmt: skip


def is_wide(value):
    if isinstance(value, list | tuple):
        return any(map(is_wide, value))
    if isinstance(value, int):
        return not -(2**31) <= value < 2**31
    if isinstance(value, type | np.dtype):
        return value is not int
    return np.asarray(value).dtype == np.int64


class Narrowed:
    def __init__(self, function):
        self.function = function

    def __getattr__(self, name):
        return getattr(self.function, name)

    def __call__(self, *arguments, **keywords):
        result = self.function(*arguments, **keywords)
        if result.dtype == np.int64 and not is_wide([arguments, list(keywords.values())]):
            return result.astype(np.int32)
        return result


@pytest.fixture
def narrow(monkeypatch):
    """A function that gives every loaded module of the package such a NumPy."""
    numpy = SimpleNamespace(**vars(np) | {name: Narrowed(getattr(np, name)) for name in MAKERS})
    assert numpy.arange(3).dtype == np.int32

    def narrow():
        for name, module in list(sys.modules.items()):
            if name.startswith("cgboost.") and vars(module).get("np") is np:
                monkeypatch.setattr(module, "np", numpy)

    monkeypatch.setattr(cpus, "_CELLS_PER_THREAD", 1)
    return narrow


@pytest.mark.parametrize("seed", range(20))
def test_a_whole_fit_is_the_same(seed, narrow):
    case = whole_fits.draw_case(seed)
    expected = whole_fits.answers(whole_fits.fit(case, case.layouts[0]), case.table.X)
    narrow()
    model = whole_fits.fit(case, case.layouts[1], **case.twin)
    assert whole_fits.answers(model, case.table.X) == expected
    whole_fits.check_ways_to_predict(model, case.table.X, case.layouts[0])


def table():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=900), rng.integers(40, size=900)])
    return X, X[:, 0] + X[:, 1] % 3 + rng.normal(size=900)


@pytest.mark.parametrize("sent_rows", [8, 25_000])
def test_a_fit_on_shards_is_the_same(sent_rows, narrow):
    X, y = table()
    model = CGBoostRegressor(n_estimators=3, subsample=0.8, categorical_features=[1])
    with forced(sent_rows=sent_rows, n_blocks=6):
        expected = fit_on_shards(model, X, y, cuts=[0.3, 0.6], n_workers=2)
        narrow()
        assert_same_model(fit_on_shards(model, X, y, cuts=[0.3, 0.6], n_workers=2), expected, X)


def test_an_onnx_graph_has_the_types_that_its_operators_need(narrow):
    X, y = table()
    frame = pd.DataFrame({"size": X[:, 0], "code": X[:, 1], "shop": np.where(y > 1, "a", "b")})
    options = {"n_estimators": 3, "categorical_features": ["code"], "loss": "quantile"}
    models = [CGBoostRegressor(**options, quantile=q).fit(frame, y) for q in (0.5, [0.2, 0.8])]
    models[0].to_onnx()  # loads the modules that export
    narrow()
    for model in models:
        onnx.checker.check_model(model.to_onnx(), full_check=True)
