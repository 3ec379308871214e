"""Text that spells numbers or times, text that only looks so, and levels in other spellings."""

import datetime as dt
import json
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from saved_models import as_version_1
from tables import assert_predicts, memorise

import cgboost
from cgboost.data.columns.schema import Declared, Schema, Source

N = np.arange(60)
DAYS = [dt.datetime(2024, 1, 1, 9) + dt.timedelta(days=5 * i, minutes=7 * i) for i in range(60)]
ZONED = [day.replace(tzinfo=dt.timezone(dt.timedelta(hours=day.day % 3))) for day in DAYS]


def forms(values):
    columns = {"x": list(values)}
    return [pd.DataFrame(columns), pl.DataFrame(columns), columns, [{"x": v} for v in values]]


def learned(X, listed="auto"):
    schema, table = Schema.learn(Source(X), Declared(listed), None)
    return schema.columns[0], table.values[:, 0]


@pytest.mark.parametrize(
    ("values", "spell"),
    [
        ((N / 8 - 3).tolist(), str),
        ((N * 1000).tolist(), " {:+}\u00a0".format),
        ((N * 250.0).tolist(), "{:E}".format),
        ([day.date() for day in DAYS], str),
        ([dt.date(2000 + i, i % 12 + 1, 1) for i in range(60)], "{:%Y-%m}".format),
        (DAYS, str),
        (DAYS, "{:%Y-%m-%dT%H:%M}".format),
        (ZONED, dt.datetime.isoformat),
        ([day.replace(tzinfo=dt.UTC) for day in DAYS], "{:%Y-%m-%dT%H:%M:%S.000Z}".format),
        ([day.time() for day in DAYS], str),
    ],
)
def test_text_is_read_as_what_it_spells(values, spell):
    typed, texts = {"x": [*values, None, None]}, [*map(spell, values), "", None]
    y = [*N, 99, 99]
    column, numbers = learned(typed)
    for X in forms(texts):
        assert learned(X)[0] == replace(column, is_parsed=column.kind == "number")
        assert_array_equal(learned(X)[1], numbers)
        assert_predicts(memorise(X, y), typed, y)
        assert_predicts(memorise(typed, y), X, y)
    model = memorise([[text] for text in texts], y)
    np.testing.assert_allclose([model.predict_one([text]) for text in texts], y, atol=1e-9)
    shown = model.explain([[texts[3]]]).data[0, 0]
    assert shown == memorise(typed, y).explain({"x": values[3:4]}).data[0, 0]


def test_numbers_beside_their_text_are_numbers():
    assert_array_equal(learned([[1.5], ["2.5"], [" "], [3]])[1], [1.5, 2.5, np.nan, 3])


def test_text_in_rows_of_no_weight_decides_nothing():
    model = memorise({"x": ["1", "?", "3"]}, [1, 2, 3], [1, 0, 1])
    assert_predicts(model, {"x": [0, 9]}, [1, 3])


@pytest.mark.parametrize(
    "values",
    [
        *(
            [pattern.format(1000 + 37 * i) for i in range(60)]
            for pattern in ["{:,}", "{},5", "{} %", "{}%", "{} mg", "{}kg", "${:,.2f}", "EUR {}"]
        ),
        *(
            [day.strftime(pattern) for day in DAYS]
            for pattern in ["%d/%m/%Y", "%m/%d/%y %H:%M", "%a %d %b %Y", "%B %d, %Y", "%d.%m.%Y"]
        ),
        [f"{day:%I:%M %p}" for day in DAYS],
        [f"{2000 + i // 4}Q{i % 4 + 1}" for i in N],
        [str(pd.Timedelta(hours=7 * i)) for i in N],
        *([form.format(100 + i) for i in N] for form in ["{} sq ft", "{}.6M", "PT{}M", "4h {}m"]),
        [f"1\u202f{i:03},25 €" for i in N],
        [f"\u2212{i}.5" for i in N],
        [*map(str, N[:57] / 4), "?", "?", "too high"],
        [*map(str, N[:57] % 3), "?", "?", "n/a"],
        [*map(str, DAYS[:59]), "2024-02-30"],
        [*map(str, DAYS[:30]), *map(str, ZONED[30:])],
    ],
    ids=lambda values: values[-1],
)
def test_text_that_needs_a_guess_is_refused_unless_declared(values):
    for X in forms(values):
        with pytest.raises(ValueError, match=r"'x' is text .* \('.*Convert.*categorical_features"):
            learned(X)
    assert learned({"x": values * 2}, ["x"])[0].n_levels == len(set(values))
    assert learned(pd.DataFrame({"x": values * 2}, dtype="category"))[0].kind == "text"


@pytest.mark.parametrize(
    "values",
    [
        [f"{2134 + 400 * i:05}" for i in N],
        [*(f"{2134 + 400 * i:05}" for i in N), "?"],
        [f"c{i}" for i in N],
        [f"{i}{'ABC'[i % 3]}" for i in N],
        [str(10**18 + int(i)) for i in N],
        [f"{i}-{i + 4}" for i in N],
        [f"10.0.{i}.1" for i in N],
        [f"{i} {'abcdefghij'[i % 10]}road" for i in N],
        [f"192.168.{100 + i}.186" for i in N],
        [f"12.0.{10 + i}" for i in N],
        [f"MARK{i}" for i in N],
        [f"{i // 2}{'GH'[i % 2]}" for i in N],
        ["1", "2", "3", "none"],
        ["64 GB", "128 GB", "256 GB"],
    ],
    ids=lambda values: values[-1],
)
def test_codes_stay_categories(values):
    assert learned({"x": values * 2})[0].levels == tuple(sorted(values))


@pytest.mark.parametrize("text", ["1,5", "?", "1_0", "2024-01-01"])
def test_later_text_that_is_no_number_is_refused(text):
    model = memorise({"x": [1, 2]}, [1, 2])
    with pytest.raises(ValueError, match=r"'x' holds .*in fit it held numbers") as caught:
        model.predict({"x": ["1", text]})
    assert repr(text) in str(caught.value)
    with pytest.raises(ValueError, match=r"'x' holds .*in fit it held numbers"):
        model.predict_one({"x": text})


def spellings(text):
    return [unicodedata.normalize("NFD", text), f" {text}\t", f"\ufeff{text}\u00a0", text.upper()]


@pytest.mark.parametrize("index", range(4))
def test_levels_and_names_are_found_in_other_spellings(index):
    cities, y = ["Zürich", "Gießen", "Bern", "Bern"], [10, 20, 0, 0]
    clean, name = {"Größe": cities}, spellings("Größe")[index]
    other = {name: [spellings(city)[index] for city in cities]}
    for fitted, later in (clean, other), (other, clean):
        model = memorise(pd.DataFrame(fitted), y, categorical_features=[name])
        assert_predicts(model, pl.DataFrame(later), y)
        assert model.predict_one({key: values[1] for key, values in later.items()}) == 20


def test_texts_that_look_the_same_are_one_level_in_fit():
    column, codes = learned({"x": ["Zürich", *spellings("Zürich")[:3], "Bern"]})
    assert column.levels == ("Bern", "Zürich")
    assert_array_equal(codes, [1, 1, 1, 1, 0])


def test_both_cases_in_fit_stay_apart():
    with pytest.warns(UserWarning, match=r"'x' has levels .*\('BERN', 'Bern'\)"):
        model = memorise({"x": ["Bern", "BERN", "Oslo"]}, [1, 2, 3])
    assert_predicts(model, {"x": [" Bern", "BERN ", "OSLO"]}, [1, 2, 3])
    with pytest.warns(UserWarning, match="not seen in fit .*'bern'"):
        model.predict({"x": ["bern"]})
    with pytest.warns(UserWarning, match=r"column names .*\('a', 'A'\)"):
        model = memorise({"a": [0, 1, 0], "A": [0, 0, 1]}, [1, 2, 3])
    assert_predicts(model, {"A ": [0, 0, 1], "a ": [0, 1, 0]}, [1, 2, 3])
    with pytest.raises(ValueError, match=r"missing columns .*'A'"):
        model.predict({"a": [0]})


def test_two_spellings_of_a_missing_name_are_refused():
    with pytest.raises(ValueError, match=r"missing .*'age'.*'Age', 'AGE'"):
        memorise({"age": [0, 1]}, [0, 1]).predict({"Age": [0], "AGE": [1]})


def test_a_version_1_file_matches_levels_exactly(tmp_path):
    memorise({"x": ["a", "b", "b"]}, [1, 2, 2]).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    assert_predicts(cgboost.load(path), {"x": ["A"]}, [1])
    path.write_text(json.dumps(as_version_1(document, cgboost.load(path))))
    with pytest.warns(UserWarning, match="not seen"):
        assert_predicts(cgboost.load(path), {"x": ["A"]}, [2])


def test_texts_that_become_one_number_are_named():
    with pytest.warns(UserWarning, match=r"one value: '3.1', '3.10'"):
        learned({"x": ["3.1", "3.2", "3.10"]})


@pytest.mark.parametrize("level", ["", "NA"])
def test_a_level_that_a_reader_turned_into_a_gap_is_still_found(level):
    model = memorise({"x": [level, "EU", "EU"]}, [1, 2, 2])
    assert_predicts(model, {"x": [None, "EU"]}, [1, 2])
    assert_predicts(model, {"x": [None, None]}, [1, 1])
    assert model.predict_one([None]) == pytest.approx(1)


def test_single_use_texts_beside_a_common_one_are_not_stored():
    with pytest.warns(UserWarning, match="identifier"):
        column, _ = learned({"x": ["none"] * 100 + [f"user{i}@example.org" for i in N]})
    assert column.levels == ("none",)


@pytest.mark.parametrize("odd", ["rotary", "c118"])
def test_a_word_that_only_a_later_fold_meets_is_missing(odd):
    model = memorise({"x": ["4", "6", "8", None]}, [4, 6, 8, 1])
    with pytest.warns(UserWarning, match=f"'x' held only numbers as text.*'{odd}'"):
        assert_predicts(model, {"x": ["4", odd]}, [4, 1])
    with pytest.warns(UserWarning, match=odd):
        assert model.predict_one([odd]) == pytest.approx(1)
    with pytest.raises(ValueError, match="'6,5'"):
        model.predict({"x": ["4", "6,5"]})


def test_codes_of_digits_among_codes_with_letters_are_categories():
    values = [*map(str, 1000 + N), "c118", "c2", "X-7"]
    assert learned({"x": values * 2})[0].levels == tuple(sorted(values))


def test_a_polars_target_may_be_text():
    X, texts = N[:, None], [f" {value}.5" for value in N]
    assert_predicts(memorise(X, pl.Series(texts)), X, N + 0.5)
    with pytest.raises(ValueError, match=r"y must hold numbers.*'n/a'"):
        memorise(X, pl.Series([*texts[1:], "n/a"]))


def test_only_more_unseen_levels_than_fit_expected_draw_a_warning():
    rng = np.random.default_rng(0)
    known, new = ({"x": [f"c{i}" for i in rng.integers(400, size=1000)]} for _ in range(2))
    model = memorise(known, rng.normal(size=1000))
    assert set(new["x"]) - set(known["x"])
    model.predict(new)
    with pytest.warns(UserWarning, match="not seen in fit"):
        model.predict({"x": [f"d{text}" if i % 3 else text for i, text in enumerate(new["x"])]})
