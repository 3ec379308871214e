"""A saved model holds no figure of fewer than three rows' targets, and no identifier."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from shards import fit_on_shards

from cgboost import CGBoostClassifier, CGBoostRegressor
from cgboost.features.statistics import Statistics
from cgboost.features.text import LevelScore
from cgboost.runtime._pool import Pool
from cgboost.training.families import kernel


def staff(n_rows=1500):
    rng = np.random.default_rng(0)
    town, job = rng.integers(40, size=n_rows), rng.zipf(1.3, n_rows) % 150
    X = pd.DataFrame({"town": town, "job": job}).map("c{}".format)
    X["age"] = rng.integers(20, 45, n_rows)
    return X, rng.normal(size=(40, 150))[town, job] + job % 3 + rng.normal(size=n_rows) / 3


def rows_behind(model, X):
    """For each stored statistic, how many training rows share each of its values."""
    features, table = model._model.features, model._model.columns(X)
    values = features.table(table).values
    for each, span in features.spans:
        if isinstance(each, Statistics | LevelScore):
            found = values[:, span.start]
            yield from (np.sum(found == value) for value in each.values[:, 0] if value)


@pytest.mark.parametrize("place", ["default", "fixed count", "cluster"])
def test_every_statistic_has_three_rows_behind_it(place):
    X, y = staff()
    model = CGBoostRegressor(n_estimators=3, derived_features=["statistics"])
    if place == "cluster":
        model = fit_on_shards(model, X, y, cuts=[0.4], n_workers=2)
    else:
        model = (CGBoostRegressor(validation=0.3) if place == "default" else model).fit(X, y)
    counts = list(rows_behind(model, X))
    assert len(counts) > 100
    assert min(counts) == 3


def test_light_rows_do_not_hide_a_heavy_one():
    X = pd.DataFrame({"town": np.repeat(list("abcdef"), 5)})
    weights = np.where(np.arange(30) == 0, 1000, 1)
    model = CGBoostRegressor(n_estimators=1, derived_features=["statistics"])
    y = np.where(np.arange(30) == 0, 10.0, np.arange(30) % 2)
    [statistics] = model.fit(X, y, weights)._model.features.derived
    mean = np.average(y, weights=weights)
    deviation = np.sqrt(np.average((y - mean) ** 2, weights=weights))
    cell = 8 * 30 / weights.sum()  # The first row weighs only as much as the other four.
    expected = (5.25 - mean) / deviation * cell / (cell + 1.5)
    assert statistics.values[0, 0] == pytest.approx(expected)


def test_the_rows_of_one_person_count_once():
    X, people = pd.DataFrame({"job": np.repeat(list("abcdef"), 6)}), np.arange(36) // 2
    people[:6] = 0
    model = CGBoostRegressor(n_estimators=1, derived_features=["statistics"])
    [statistics] = model.fit(X, people, groups=people)._model.features.derived
    assert_array_equal(statistics.keys, [1, 2, 3, 4, 5])


def test_a_short_note_that_recurs_is_no_level_if_it_holds_an_identifier():
    people = np.arange(600) % 100
    X = {"note": [f"ssn 987-65-{who:04} {'in pain' if who % 2 else 'is fine'}" for who in people]}
    model = CGBoostClassifier(n_estimators=3).fit(X, people % 2)
    assert model.is_categorical_ is None
    assert model.score(X, people % 2) == 1


def test_no_centre_is_near_a_lone_row():
    points = np.random.default_rng(0).normal(size=(200, 3))
    points[:3] = [[50, 0, 0], [0, 50, 0], [0, 51, 0]]
    assert np.abs(kernel._centres(points, 50, Pool(1))).max() < 5


def test_a_level_or_a_flag_of_two_rows_gets_no_term():
    rng, is_rare = np.random.default_rng(0), np.arange(120) < 2
    X = {"x": rng.normal(size=120), "flag": is_rare, "job": np.where(is_rare, "chief", "clerk")}
    model = CGBoostRegressor(n_estimators=1, derived_features=["linear"])
    [score] = model.fit(X, X["x"] + 9 * is_rare)._model.features.derived
    assert sorted(score.columns) == [0, 2]
    assert score.origins[score.columns.index(2)] == 1


@pytest.mark.parametrize("n_rows", [25, 300])
def test_a_default_fit_has_no_leaf_of_fewer_than_three_rows(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    nodes = CGBoostRegressor(derived_features=None).fit(X, np.exp(2 * X[:, 0])).dump()
    assert nodes["count"].min() >= 3


def test_no_exact_error_or_extreme_is_stored(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 2)), rng.normal(size=90)
    model = CGBoostRegressor(n_estimators=2, derived_features=["arithmetic", "linear"])
    model.fit(X[:50], y[:50]).calibrate(X[50:], y[50:]).save(path := tmp_path / "model.json")
    stored = json.loads(path.read_bytes())["fitted"]["calibration"]["errors"]
    errors = np.sort(y[50:] - model.predict(X[50:]))
    assert np.all((stored / errors > 1) & (stored / errors < 1.004))
    for extreme in [*X[:50].min(axis=0), *X[:50].max(axis=0)]:
        assert str(extreme)[:9] not in path.read_text()


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("ssn 987-65-{:04}", "{:04}"),
        ("account AB{:05}Z,", "{:05}"),
        ("mail <{name}.smith@example.org>", "{name}"),
        ("电话1380013{:04}请回", "{:04}"),
    ],
)
@pytest.mark.parametrize("n_copies", [1, 3])
def test_identifiers_in_notes_are_not_stored(form, secret, n_copies):
    """Each of twenty people is in many notes."""
    rng = np.random.default_rng(0)
    people, is_ill = rng.integers(20, size=300), rng.random(300) < 0.4
    names = ["zq" + letter * 3 for letter in "abcdefghijklmnopqrst"]
    notes = [
        f"Seen on ward {row % 97} today: {form.format(4000 + who, name=names[who])} "
        + ("in severe pain" if ill else "and feels fine")
        + " says Ebenezer" * (row < 4)
        for row, (who, ill) in enumerate(zip(people, is_ill, strict=True))
    ]
    X, y = {"note": notes * n_copies}, np.tile(is_ill, n_copies)
    model = CGBoostClassifier(n_estimators=5).fit(X, y)
    assert model.score(X, y) == 1
    assert model._model.schema.columns[0].levels == ()
    stored = " ".join(model._model.features.derived[0].vocabulary).encode()
    assert b"severe" in stored
    for who in range(20):
        assert secret.format(4000 + who, name=names[who]).encode() not in stored
    for content in stored, model.to_onnx().SerializeToString(), pickle.dumps(model):
        assert b"benezer" not in content
        assert b"zqaaa" not in content
