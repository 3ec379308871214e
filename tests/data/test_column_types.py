"""A column means the same whichever library, type, unit or zone holds it."""

import dataclasses
import datetime as dt
import enum
import json
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from tables import assert_predicts, memorise

from cgboost.data.columns.column import Column
from cgboost.data.columns.schema import Declared, Schema, Source

pytestmark = pytest.mark.filterwarnings("ignore:X has no column names")

Y = [10.0, 0.0, 30.0, 20.0]
TEXT = ["b", "a", None, "价"]
WHOLE = [2, 1, None, 3]
FLAGS = [True, False, None, True]
DAYS = [dt.date(2024, 1, 2), dt.date(1969, 1, 1), None, dt.date(2024, 1, 3)]
MOMENT = dt.datetime(2024, 3, 31, 0, 59, 59)
NAIVE = [
    MOMENT + dt.timedelta(milliseconds=1),
    dt.datetime(1969, 1, 1, 0, 0, 0, 7000),
    None,
    MOMENT,
]
AWARE = [time and time.replace(tzinfo=dt.UTC) for time in NAIVE]
SPANS = [dt.timedelta(seconds=1.5), dt.timedelta(milliseconds=-7), None, dt.timedelta(days=9)]
CLOCK = [dt.time(9, 30), dt.time(0, 0, 1), None, dt.time(23, 59, 59, 5000)]
DECIMALS = [Decimal("2.00"), Decimal("1.00"), None, Decimal("3.00")]
Letter = enum.Enum("Letter", {"A": "a", "B": "b", "C": "价"})


def in_pandas(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)}).set_axis([7, 7, 0, 3])


def in_polars(values, dtype=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype)})


def in_arrow(values, dtype=None, coded=False):
    chunks = [pa.array(part, dtype or pa.array(values).type) for part in (values[:1], values[1:])]
    return pa.table(
        {"x": pa.chunked_array([c.dictionary_encode() if coded else c for c in chunks])}
    )


def everywhere(values):
    return [
        in_pandas(values),
        in_pandas(values, object),
        in_arrow(values).to_pandas(types_mapper=pd.ArrowDtype),
        in_polars(values),
        in_polars(values).lazy(),
        in_arrow(values),
        in_arrow(values).combine_chunks().to_batches()[0],
        {"x": values},
        {"x": pl.Series(values)},
        {"x": pa.array(values)},
        [{"x": value} for value in values],
        [[value] for value in values],
        np.array(values, object)[:, None],
    ]


def in_numpy(values, dtype):
    return np.array(values, dtype)[:, None]


def seconds_of(times):
    return [np.nan if time is None else time.timestamp() for time in times]


# For each kind: the numbers that the trees must see, and the forms that must give them.
FORMS = {
    "text": (
        [1, 0, np.nan, 2],
        [
            *everywhere(TEXT),
            *(in_pandas(TEXT, t) for t in ["string[python]", "string[pyarrow]", "category"]),
            in_pandas(TEXT, pd.CategoricalDtype(["价", "unused", "b", "a"])),
            in_pandas(["b", "a", pd.NA, "价"], object),
            in_pandas([Letter.B, Letter.A, np.nan, Letter.C]),
            in_polars(TEXT, pl.Categorical),
            in_arrow(TEXT, pa.large_string()),
            in_arrow(TEXT, pa.string_view()),
            in_arrow(TEXT, pa.binary()),
            in_arrow(TEXT, coded=True),
            in_arrow(TEXT, coded=True).to_pandas(types_mapper=pd.ArrowDtype),
            np.ma.masked_equal(in_numpy(["b", "a", "?", "价"], str), "?"),
        ],
    ),
    "numbers": (
        [2, 1, np.nan, 3],
        [
            *everywhere(WHOLE),
            *everywhere(DECIMALS),
            *(in_pandas(WHOLE, t) for t in ["Int8", "UInt64", "Float32", "float16", "Sparse"]),
            *(in_polars(WHOLE, t) for t in [pl.UInt8, pl.Int128, pl.Float32]),
            in_pandas([np.int8(2), 1.0, pd.NA, Decimal(3)], object),
            np.array([(2,), (1,), (np.nan,), (3,)], [("x", "f4")]),
        ],
    ),
    "booleans": (
        [1, 0, np.nan, 1],
        [*everywhere(FLAGS), in_pandas(FLAGS, "boolean"), in_pandas([1, 0, None, 1])],
    ),
    "dates": (
        [1704153600, -31536000, np.nan, 1704240000],
        [
            *everywhere(DAYS),
            in_numpy(DAYS, "M8[D]"),
            in_pandas(DAYS, "datetime64[s]"),
            in_pandas(DAYS, "datetime64[ns]"),
            in_pandas(DAYS, "period[D]"),
        ],
    ),
    "naive": (
        seconds_of(AWARE),
        [
            *everywhere(NAIVE),
            *(in_numpy(NAIVE, f"M8[{unit}]") for unit in ["ms", "us", "ns"]),
            in_polars(NAIVE, pl.Datetime("ns")),
            [[time] for time in np.array(NAIVE, "M8[ns]")],
            [[time] for time in pd.to_datetime(NAIVE).as_unit("ns")],
        ],
    ),
    "aware": (
        seconds_of(AWARE),
        [
            *everywhere(AWARE),
            *everywhere([time and time.astimezone(ZoneInfo("Europe/Paris")) for time in AWARE]),
            in_pandas(AWARE, "datetime64[ns, Asia/Tokyo]"),
            in_arrow(AWARE, pa.timestamp("ms", "America/Lima")),
        ],
    ),
    "durations": (
        [1.5, -1 + 0.993, np.nan, 777600],
        [*everywhere(SPANS), in_numpy(SPANS, "m8[ms]"), in_polars(SPANS, pl.Duration("ns"))],
    ),
    "clock": ([34200, 1, np.nan, 86399.005], everywhere(CLOCK)),
}


@pytest.mark.parametrize("kind", FORMS)
def test_every_form_is_read_as_the_same_numbers(kind):
    expected, forms = FORMS[kind]
    first, table = Schema.learn(Source(forms[0]), Declared(), None)
    np.testing.assert_allclose(table.values[:, 0], expected, rtol=1e-15)
    for index, X in enumerate(forms):
        schema, own = Schema.learn(Source(X), Declared("auto"), None)
        assert dataclasses.replace(schema.columns[0], name="x", zone=None) == first.columns[0], (
            index
        )
        assert_array_equal(own.values, table.values, f"form {index}")
        assert_array_equal(first.read(Source(X), None, "").values, table.values, f"form {index}")


@pytest.mark.parametrize("values", [TEXT, WHOLE, FLAGS, DAYS, NAIVE, AWARE, SPANS, CLOCK, DECIMALS])
@pytest.mark.parametrize("listed", ["auto", ["x"]])
def test_a_column_survives_json_and_converts_single_values(values, listed):
    schema, table = Schema.learn(Source(in_polars(values)), Declared(listed), None)
    fields = json.loads(json.dumps(dataclasses.asdict(schema.columns[0])))
    column = Column(**fields | {"levels": tuple(fields["levels"])})
    assert column == schema.columns[0]
    assert_array_equal([column.encode_one(value, "x") for value in values], table.values[:, 0])


@pytest.mark.parametrize("values", [TEXT, WHOLE, DAYS, NAIVE, AWARE, SPANS, CLOCK])
def test_fit_on_pandas_and_predict_on_the_others(values):
    model = memorise(in_pandas(values), Y)
    for X in everywhere(values):
        assert_predicts(model, X, Y)


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (WHOLE, ["2", "one", None, "3"], "holds text, but in fit it held numbers"),
        (TEXT, WHOLE, "holds numbers, but in fit it held text"),
        (NAIVE, AWARE, "with a time zone, but .* without"),
        (AWARE, NAIVE, "without a time zone, but .* with"),
        (DAYS, WHOLE, "holds numbers, but in fit it held dates"),
        (SPANS, DAYS, "in fit it held durations"),
    ],
)
def test_a_column_of_another_kind_is_refused(fitted, given, message):
    model = memorise(in_pandas(fitted), Y)
    for X in everywhere(given):
        with pytest.raises(ValueError, match=f"column 'x' .*{message}"):
            model.predict(X)


@pytest.mark.parametrize("values", [TEXT, WHOLE, AWARE])
def test_a_column_of_nulls_suits_any_kind(values):
    model = memorise(in_pandas(values), Y)
    nulls = [None] * 4
    for X in [*everywhere(nulls), in_pandas(nulls, float), in_polars(nulls, pl.String)]:
        assert_predicts(model, X, [30] * 4)
        assert_predicts(memorise(X, Y), in_pandas(values), [15] * 4)


@pytest.mark.parametrize(
    "X",
    [
        *everywhere([[1], [2, 3], None, []])[:-2],
        *everywhere([{"a": 1}] * 4),
        in_pandas([1, "a", 2, 3]),
        in_pandas([NAIVE[0], AWARE[0], None, None], object),
        in_polars([object()] * 4, pl.Object),
    ],
)
def test_an_unusable_column_is_named(X):
    with pytest.raises(TypeError, match=r"column ('x'|0) "):
        memorise(X, Y)


def test_large_integers_are_refused_as_numbers_and_kept_apart_as_categories():
    values = [2**60, 2**60 + 1, None, 2**60 + 2]
    for X in [in_pandas(values, "Int64"), *everywhere(values)[1:]]:
        with pytest.raises(ValueError, match=r"column ('x'|0) .*float64 would merge"):
            memorise(X, Y)
        assert_predicts(memorise(X, Y, categorical_features=[0]), in_polars(values), Y)


def test_the_ends_of_the_nanosecond_range_keep_their_order():
    X = in_pandas([pd.Timestamp.min, pd.Timestamp(0), pd.Timestamp.max, None])
    seconds = Schema.learn(Source(X), Declared("auto"), None)[1].values[:, 0]
    np.testing.assert_allclose(seconds, [-(2**63) / 1e9, 0, 2**63 / 1e9, np.nan])


def test_integer_categories_match_as_floats():
    model = memorise(in_pandas(WHOLE, "Int64").astype("category"), Y)
    assert model._model.schema.columns[0].levels == (1, 2, 3)
    for X in [*everywhere(WHOLE), in_numpy([2, 1, np.nan, 3], "f4")]:
        assert_predicts(model, X, Y)


def test_intervals_and_mixed_levels_are_categories_when_declared():
    for X in [
        in_pandas(pd.cut([2, 1, 9, 3], [0, 1, 2, 3])),
        in_pandas([1, "a", None, 2], "category"),
    ]:
        assert_predicts(memorise(X, Y), X, Y)
