"""A short frame takes quicker ways in than a long one, and must be read just the same."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from cgboost import CGBoostRegressor

N_ROWS = 4200
FORMS = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}


def numbers(random):
    def column(dtype):
        values = pd.Series(random.integers(100, size=N_ROWS)).astype(dtype)
        if dtype == "int64":
            return values * 2**55
        return values if dtype == "bool" else values.mask(random.random(N_ROWS) < 0.1)

    dtypes = ["float32", "float64", "Int16", "Int32", "int64"] * 12 + ["bool"]
    return pd.DataFrame({f"^{dtype} {i}$": column(dtype) for i, dtype in enumerate(dtypes)})


def mixed(random):
    words = pd.Series(random.choice(["a", "b", "c", None], N_ROWS))
    return numbers(random).assign(
        text=words,
        typed=words.astype(pd.CategoricalDtype(["z", "c", "b", "a"])),
        many=pd.Categorical(random.integers(200, size=N_ROWS).astype(str)),
        day=pd.to_datetime(random.integers(100, size=N_ROWS), unit="D"),
    )


def floats(random):
    return pd.DataFrame(random.normal(size=(N_ROWS, 3)), columns=["a", "b", "c"])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("make", [numbers, mixed, floats])
def test_any_length_is_read_alike(form, make):
    random = np.random.default_rng(0)
    X = make(random)
    model = CGBoostRegressor(n_estimators=1, max_depth=1).fit(X, random.normal(size=N_ROWS))
    expected = model._model.columns(X).values
    for columns in X.columns, X.columns[::-1]:
        given = FORMS[form](X[columns])
        for start, stop in [(0, 0), *((i, i + 1) for i in range(6)), (3, 40), (3, 400)]:
            found = model._model.columns(given[start:stop]).values
            assert_array_equal(found, expected[start:stop], strict=True)


def test_one_row_still_draws_warnings_and_errors():
    X = pd.DataFrame({"town": ["Lima", "Oslo"] * 20, "area": np.arange(40.0)})
    model = CGBoostRegressor(n_estimators=2).fit(X, X.area + 50 * (X.town == "Oslo"))
    assert model.predict(X[1:2].assign(town=" oslo", area="1")) == model.predict(X[1:2])
    for _ in range(2):
        with pytest.warns(UserWarning, match="levels not seen in fit"):
            model.predict(X[:1].assign(town="Rome"))
    with pytest.raises(ValueError, match="'area' holds text"):
        model.predict(X[:1].assign(area="large"))
    with pytest.raises(ValueError, match="too large for float64"):
        model.predict(X[:1].assign(area=pd.Series([10**400], dtype=object)))
