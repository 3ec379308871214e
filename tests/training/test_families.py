"""What every family of derived features must do. A new family is tested here once it is named."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgboost
from cgboost import CGBoostRegressor
from cgboost.training.families import NAMES
from cgboost.training.families.base import families
from cgboost.training.fitting import fold
from cgboost.training.search import portfolio

pytestmark = pytest.mark.parametrize("name", NAMES)


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(0, 0.5, (n_rows, 3)), columns=[*"abc"])
    shop = rng.integers(60, size=n_rows)
    X["shop"], X["kind"] = [f"shop{n}" for n in shop], rng.choice([*"uvwxyz"], n_rows)
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n_rows), "D")
    X["note"] = [" ".join(f"word{each}" for each in rng.integers(90, size=6)) for _ in shop]
    y = 3 * X["a"] / X["b"] + np.sin(shop) + X["note"].str.contains("word1") + X["c"]
    X.loc[::23, ["c", "shop", "day", "note"]] = None
    return X, (y + rng.normal(size=n_rows) / 3).to_numpy()


(X, Y), (NEW, _) = table(800, 0), table(60, 1)


def rows_for(name):
    if name != "series":
        return X
    week, shop = np.divmod(X.index, 60)
    return X.assign(
        day=pd.Timestamp("2020") + pd.to_timedelta(30 * week, "D"), shop=[f"shop{n}" for n in shop]
    )


def estimator(name, **parameters):
    return CGBoostRegressor(**{"n_estimators": 20, "derived_features": [name]} | parameters)


def fitted(name, **parameters):
    return estimator(name, **parameters).fit(rows_for(name), Y)


def test_it_makes_features_that_declare_what_it_does(name):
    family, derived = families()[name], fitted(name)._model.features.derived
    assert family.name == name
    assert [it for it in families().values() if {*it.kinds} & {*family.kinds}] == [family]
    assert {each.uses_target for each in derived} == {family.uses_target}


def test_a_search_can_reach_it(name):
    entries = portfolio.FIRST + portfolio.PORTFOLIO + portfolio.LATER
    is_listed = any(name in entry.families for entry in entries)
    if any(entry.families == (name,) and not entry.has_trees for entry in entries):
        assert families()[name].is_score
    assert is_listed or name == "kernel" or "needed" in vars(families()[name])


def test_no_training_row_has_a_value_that_saw_its_own_target(name, monkeypatch):
    tables, make = [], fold.learner_kind
    monkeypatch.setattr(fold, "learner_kind", lambda *it: tables.append(it[2].table) or make(*it))
    noise = np.random.default_rng(0).normal(size=len(X))
    model = estimator(name).fit(rows_for(name), noise)._model
    [table], as_new = tables, model.features.table(model.columns(rows_for(name)))
    assert (
        np.array_equal(table.values, as_new.values, equal_nan=True) != families()[name].uses_target
    )
    correlations = pd.DataFrame(table.values[:, X.shape[1] :]).corrwith(pd.Series(noise))
    assert correlations.max() < 3.5 / np.sqrt(len(X))


def test_it_keeps_constraints(name):
    monotone = fitted(name, monotonic_cst={"a": -1})
    assert (monotone.predict(NEW.assign(a=NEW["a"] + 1)) <= monotone.predict(NEW)).all()
    apart = fitted(name, interaction_cst=[["a"], ["b"]])
    moves = [apart.predict(NEW.assign(a=2, b=b)) - apart.predict(NEW.assign(b=b)) for b in (0.5, 2)]
    assert_allclose(*moves, atol=1e-9)
    additive = fitted(name, interaction_cst="no_interactions")
    assert bool(additive.derived_features_) == families()[name].is_additive


def test_replays_files_and_single_rows_give_the_same(name, tmp_path):
    model = fitted(name)
    expected = model.predict(NEW)
    model.save(tmp_path / "model.json")
    replayed = CGBoostRegressor(**model.settings_, n_jobs=2).fit(rows_for(name), Y)
    for twin in replayed, cgboost.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict(NEW), expected)
    assert_array_equal([model.predict_one(row) for row in NEW.to_dict("records")], expected)


def test_onnx_gives_the_same(name):
    model = fitted(name)
    session = pytest.importorskip("onnxruntime").InferenceSession(
        model.to_onnx().SerializeToString()
    )
    plain = NEW.assign(day=(NEW["day"] - pd.Timestamp(0)).dt.total_seconds())
    found = session.run(
        None, {each.name: plain[each.name].to_numpy() for each in session.get_inputs()}
    )
    assert_allclose(found[0], model.predict(NEW), atol=1e-9)


def test_explanations_add_up(name):
    model = fitted(name)
    found = model.explain(NEW)
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(NEW), atol=1e-9)


def test_shards_give_the_same_or_refuse(name):
    pytest.importorskip("distributed")
    from shards import fit_on_shards

    model, rows = estimator(name), X.drop(columns="note")
    if families()[name].on_cluster:
        on_shards = fit_on_shards(estimator(name), rows, Y, cuts=[0.3], n_workers=2)
        assert_array_equal(on_shards.predict(rows), model.fit(rows, Y).predict(rows))
    else:
        with pytest.raises(ValueError, match="cannot be made on a cluster"):
            fit_on_shards(model, rows, Y, cuts=[], n_workers=1)
