"""One row, however it is held, gets exactly what it gets in a batch."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cgboost import CGBoostClassifier, CGBoostRanker, CGBoostRegressor, GenericBoostingRegressor

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(200) < 0.1, np.nan, RANDOM.normal(size=200)),
        "city": RANDOM.choice(["Oslo", "Lima", "Pune", None], 200),
        "rooms": RANDOM.integers(5, size=200),
        "day": pd.date_range("2024-01-01", periods=200),
    }
)
Y = (FRAME["size"].fillna(2) + 3 * (FRAME.city == "Lima") + FRAME.rooms + FRAME.index / 50).values
RECORDS = FRAME.to_dict("records")
NUMBERS = FRAME[["size", "rooms"]].to_numpy()


@pytest.fixture(scope="module")
def model():
    return CGBoostRegressor(n_estimators=20, min_samples_leaf=2).fit(FRAME, Y)


@pytest.mark.parametrize(
    "rows",
    [
        RECORDS,
        [{"extra": [], **dict(reversed(record.items()))} for record in RECORDS],
        [list(record.values()) for record in RECORDS],
        [row for _, row in FRAME.iloc[:, ::-1].iterrows()],
        list(FRAME.itertuples()),
        FRAME.to_numpy(),
        FRAME.to_records(),
    ],
    ids=["dict", "reordered", "list", "series", "namedtuple", "objects", "records"],
)
def test_forms_of_a_row(model, rows):
    assert [model.predict_one(row) for row in rows] == model.predict(FRAME).tolist()


@pytest.mark.parametrize(
    ("estimator", "y", "extra"),
    [
        (CGBoostRegressor(loss="poisson"), np.abs(Y), {}),
        (CGBoostRegressor(loss="quantile", quantile=[0.9, 0.1]), Y, {}),
        (CGBoostRegressor(), np.column_stack([Y, -Y]), {}),
        (CGBoostClassifier(), np.where(Y > 5, "high", "low"), {}),
        (CGBoostClassifier(), Y.argsort().argsort() // 10, {}),
        (CGBoostRanker(), np.abs(Y).round(), {"qid": np.arange(200) // 10}),
        (GenericBoostingRegressor(), Y, {}),
    ],
)
def test_each_task(estimator, y, extra):
    estimator.set_params(n_estimators=5).fit(NUMBERS, y, **extra)
    X, offset = NUMBERS[:40], Y[:40] / 9
    for method in ("predict", "predict_proba"):
        if batch := getattr(estimator, method, None):
            one = getattr(estimator, f"{method}_one")
            assert_array_equal([one(row) for row in X], batch(X))
            shifted = [one(row, offset=shift) for row, shift in zip(X, offset, strict=True)]
            assert_array_equal(shifted, batch(X, offset=offset))
            for table in (X, X.astype("f4"), X.astype(">f8"), np.asfortranarray(X)):
                assert_array_equal([batch(row[None])[0] for row in table], batch(table))


def test_labels_are_python_values():
    classifier = CGBoostClassifier(n_estimators=2).fit(NUMBERS, np.where(Y > 9, 6, 7))
    assert json.dumps(classifier.predict_one([0.0, 0])) == "7"


def test_numbered_columns_and_numbered_categories():
    frame = pd.DataFrame({0: NUMBERS[:, 0], 1: NUMBERS[:, 1] * 10})
    model = CGBoostRegressor(n_estimators=5, categorical_features=[1]).fit(frame, Y)
    expected = model.predict(frame)[3]
    assert model.predict_one({1: frame[1][3], 0: frame[0][3]}) == expected
    assert model.predict(frame.to_numpy()[3:4]) == expected


def test_an_unseen_level_warns(model):
    row = RECORDS[0] | {"city": "Bern"}
    with pytest.warns(UserWarning, match="'city'.*Bern"):
        found = model.predict_one(row)
    with pytest.warns(UserWarning, match="Bern"):
        assert found == model.predict([row])[0]


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        ({"size": 1.0, "rooms": 2, "day": None}, ValueError, "missing.*'city'"),
        (defaultdict(float, size=1.0, city="Oslo", day=None), ValueError, "missing.*'rooms'"),
        ({}, ValueError, "features|missing"),
        (RECORDS[0] | {"size": "1,5"}, ValueError, "'size' holds text"),
        (RECORDS[0] | {"size": [1.5]}, TypeError, "'size' holds a list"),
        (RECORDS[0] | {"rooms": 10**400}, ValueError, "'rooms'.*too large"),
        ([1.0, "Oslo"], ValueError, "2 features.*expecting 4"),
        (FRAME[:1], ValueError, "use predict"),
        ("Oslo", TypeError, "dict or a sequence"),
        (None, TypeError, "dict or a sequence"),
    ],
)
def test_bad_rows(model, row, error, message):
    with pytest.raises(error, match=message):
        model.predict_one(row)


def test_before_fit():
    with pytest.raises(ValueError, match="not fitted"):
        CGBoostRegressor().predict_one([1.0])


def test_many_threads_share_a_model():
    model = CGBoostRegressor(n_estimators=1100, max_depth=2).fit(FRAME, Y)
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(model.predict_one, RECORDS * 5))
    assert found == model.predict(FRAME).tolist() * 5
