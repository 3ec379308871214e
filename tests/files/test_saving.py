"""Files, pickles and copies give back the whole estimator."""

import copy
import datetime as dt
import enum
import gzip
import io
import json
import locale
import os
import pickle
import subprocess
import sys
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from saved_models import KINDS, contents, fitted
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor, losses

X = np.random.default_rng(0).normal(size=(60, 2))
Y = X[:, 0] + X[:, 1] ** 2


@pytest.fixture
def through_file(tmp_path):
    def save_and_load(model, name="model.cgb"):
        model.save(tmp_path / name)
        return cgboost.load(tmp_path / name)

    return save_and_load


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


class OwnLoss(losses.Loss):
    link = "log"

    def value(self, y, raw):
        return np.exp(raw) - y * raw

    def gradient(self, y, raw):
        return np.exp(raw) - y


class Watcher:
    def __call__(self, progress):
        self.last = progress.round


class Tagged(CGBoostRegressor):
    pass


class Colour(enum.IntEnum):
    RED = 1
    BLUE = 2


@pytest.mark.parametrize("kind", KINDS)
def test_every_attribute_survives_to_the_bit(kind, through_file):
    model, table, *_ = fitted(kind)
    expected = contents(model.predict(table))  # first, so that whatever it caches is there
    twins = [through_file(model, name) for name in ("model.cgb", "model.json", "model.json.gz")]
    for twin in *twins, through_pickle(model), copy.deepcopy(model), copy.copy(model):
        assert contents(twin) == contents(model)
        assert contents(twin.predict(table)) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_pickle_names_only_the_public_class(kind):
    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    model, named = fitted(kind)[0], set()
    for each in model, clone(model):
        assert contents(Recorder(io.BytesIO(pickle.dumps(each))).load()) == contents(each)
        assert each.__getstate__()["attributes"] == {}
    assert named == {("cgboost", type(model).__name__)}


@pytest.mark.parametrize("kind", KINDS)
def test_warm_start_resumes_from_a_file(kind, through_file):
    model, table, y, keywords = fitted(kind)
    more = {"warm_start": True, "n_estimators": model.n_estimators_ + 3}
    more |= {"validation": "auto", "n_iter_no_change": "auto"}
    resumed = [
        each.set_params(**more).fit(table, y, **keywords)
        for each in (through_file(model), copy.deepcopy(model))
    ]
    assert resumed[0].n_estimators_ > model.n_estimators_
    assert contents(resumed[0]) == contents(resumed[1])


def test_file_is_strict_json(tmp_path):
    model = CGBoostRegressor(n_estimators=1, min_samples_leaf=1)
    model.fit(
        pd.DataFrame([1, np.nan] * 9, columns=pd.Index(["价格\ud800"], object)),
        [0, 1] * 9,
    )
    model.save(str(tmp_path / "a.json"))
    model.save(tmp_path / "a.json.gz")
    text = (tmp_path / "a.json").read_text("utf-8")
    document = json.loads(text, parse_constant=pytest.fail)
    assert document["fitted"]["model"]["trees"]["threshold"][0] == "inf"
    assert "价格" in text
    assert gzip.decompress((tmp_path / "a.json.gz").read_bytes()) == text.encode()


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "bb"], "U9"),
        np.array(["a", "b"], object),
        np.array([b"a", b"\xff"]),
        np.array([False, True]),
        np.array([False, True], object),
        np.array([0, 5], "i1"),
        np.array([0, 5], ">i4"),
        np.array([2**64 - 2, 2**64 - 1], "u8"),
        np.array([1, 2**70], object),
        np.array([-1, 2], "f4"),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([1, 2**62 + 1], "M8[ns]"),
        np.array([1, 2], "m8[s]"),
        np.array([dt.datetime(2020, 1, day, tzinfo=dt.UTC) for day in (1, 2)]),
        np.array([dt.timedelta(-1, 0, 1), dt.timedelta(2)]),
        np.array([dt.time(1), dt.time(2)]),
        np.array([Decimal("1.0"), Decimal("2.00")]),
        np.array([np.str_("a"), np.str_("b")], object),
        np.fromiter([(1, "a"), (2, "b")], object),
    ],
    ids=repr,
)
def test_labels_keep_their_type(labels, through_file):
    model = CGBoostClassifier(n_estimators=2).fit(X, labels[(Y > 1).astype(int)])
    for twin in through_file(model), through_file(model, "model.json"), through_pickle(model):
        assert contents(twin.classes_) == contents(model.classes_)
        assert contents(twin.predict(X)) == contents(model.predict(X))


def test_labels_with_a_time_zone_come_back_equal(through_file):
    y = pd.Series(pd.to_datetime((Y > 1) * 1, unit="D", utc=True)).dt.tz_convert("Asia/Tokyo")
    model = CGBoostClassifier(n_estimators=2).fit(X, y)
    assert through_file(model).predict(X).tolist() == model.predict(X).tolist()
    assert contents(through_pickle(model).classes_) == contents(model.classes_)


def test_labels_of_the_users_own_class_need_a_pickle(through_file):
    y = np.array([Colour.RED, Colour.BLUE], object)[(Y > 1).astype(int)]
    model = CGBoostClassifier(n_estimators=2).fit(X, y)
    assert through_pickle(model).classes_[0] is Colour.RED
    with pytest.raises(TypeError, match=r"Colour.*pickle"):
        through_file(model)


def test_parameters_in_other_containers(through_file):
    frame = pd.DataFrame({"a": X[:, 0], "b": np.arange(60) % 3})
    model = CGBoostRegressor(
        n_estimators=np.int64(2),
        learning_rate=np.float32(0.3),
        categorical_features=frame.columns[1:],
        interaction_cst=[{0}, range(2)],
    ).fit(frame, Y)
    twin = through_file(model)
    assert contents(twin.learning_rate) == contents(np.float32(0.3))
    assert np.array_equal(clone(twin).fit(frame, Y).predict(frame), model.predict(frame))
    assert isinstance(through_pickle(model).categorical_features, pd.Index)


def test_unfitted_estimator_pickles_with_any_parameters_but_does_not_save(tmp_path):
    model = CGBoostRegressor(learning_rate=np.inf, max_depth={"type": "object"}, loss=3)
    assert contents(through_pickle(model)) == contents(model)
    with pytest.raises(ValueError, match="not fitted"):
        model.save(tmp_path / "model.json")


def test_metadata_requests_survive(through_file):
    with sklearn.config_context(enable_metadata_routing=True):
        model = CGBoostRegressor(n_estimators=2).set_fit_request(sample_weight="w", groups=False)
        expected = repr(model.get_metadata_routing())
        assert "'w'" in expected
        for twin in through_pickle(model), clone(through_file(model.fit(X, Y))):
            assert repr(twin.get_metadata_routing()) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("loss", OwnLoss()),
        ("callbacks", [Watcher()]),
        ("validation", KFold(2)),
        ("random_state", np.random.default_rng(0)),
    ],
)
def test_file_leaves_out_what_predictions_do_not_need(name, value, through_file):
    count = "auto" if name == "validation" else 2
    model = CGBoostRegressor(n_estimators=count, learning_rate=0.9, **{name: value})
    model.fit(X, np.abs(Y))
    assert type(getattr(through_pickle(model), name)) is type(value)
    twin = through_pickle(through_file(through_file(model)))
    assert np.array_equal(twin.predict(X), model.predict(X))
    with pytest.raises(ValueError, match=f"{name} must be .* give it again with set_params"):
        clone(twin).fit(X, np.abs(Y))
    twin.set_params(**{name: value}).fit(X, np.abs(Y))


@pytest.mark.parametrize(
    "model",
    [
        cgboost.GenericBoostingRegressor(base_learner=LinearRegression()),
        cgboost.GenericBoostingRegressor(init=LinearRegression()),
        cgboost.GenericBoostingRegressor(base_learner=CGBoostRegressor(n_estimators=2)),
        cgboost.GenericBoostingClassifier(base_learner=DecisionTreeClassifier(max_depth=1)),
        cgboost.GenericBoostingClassifier(init=LogisticRegression()),
    ],
)
def test_own_learners_need_a_pickle(model, tmp_path):
    model.set_params(n_estimators=3).fit(X, np.digitize(Y, [0, 1]))
    with pytest.raises(TypeError, match=r"predictions need \w+ objects; keep it with pickle"):
        model.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
    joblib.dump(model, tmp_path / "model.joblib")
    twin = joblib.load(tmp_path / "model.joblib")
    assert contents(twin) == contents(model)
    assert np.array_equal(twin._model.raw(X, None, 1), model._model.raw(X, None, 1))


def test_trees_and_own_learners_in_one_model():
    model = cgboost.GenericBoostingRegressor(n_estimators=2, warm_start=True).fit(X, Y)
    model.set_params(n_estimators=3, base_learner=LinearRegression()).fit(X, Y)
    model.set_params(n_estimators=5, base_learner=None).fit(X, Y)
    assert contents(through_pickle(model)) == contents(model)


def test_pickle_keeps_a_subclass_and_the_users_attributes(through_file):
    model = Tagged(n_estimators=2, callbacks=Watcher()).fit(X, Y)
    model._note, model.callbacks.owner = "March", model
    for twin in through_pickle(model), copy.deepcopy(model):
        assert (type(twin), twin._note, twin.callbacks.owner) == (Tagged, "March", twin)
    with pytest.warns(UserWarning, match="Tagged is saved as a CGBoostRegressor"):
        assert np.array_equal(through_file(model).predict(X), model.predict(X))


def test_copy_shares_the_model_and_deepcopy_does_not():
    model = CGBoostRegressor(n_estimators=2, callbacks=lambda progress: None).fit(X, Y)
    assert copy.copy(model)._model is model._model
    assert not np.shares_memory(copy.deepcopy(model).step_sizes_, model.step_sizes_)


def test_loading_needs_numpy_alone(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = copy.copy(fitted("multiclass")[0]).set_fit_request(sample_weight=True)
    model.save(tmp_path / "model.json.gz")
    script = "import sys, cgboost; cgboost.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, tmp_path / "model.json.gz"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "numpy" in loaded
    assert not loaded & {"sklearn", "scipy", "pandas", "narwhals"}


@pytest.fixture
def decimal_comma(tmp_path, monkeypatch):
    """Uses a German locale, or builds one with only a decimal comma where there is none."""
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "de_DE.UTF-8")
    except locale.Error:
        if not os.path.exists("/usr/bin/localedef"):
            pytest.skip("there is no locale with a decimal comma, and no tool to build one")
        source, charmap = tmp_path / "comma.txt", tmp_path / "charmap.txt"
        source.write_text(
            'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
        )
        codes = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
        charmap.write_text(f"<code_set_name> ANSI_X3.4-1968\nCHARMAP\n{codes}END CHARMAP\n")
        command = ["localedef", "-c", "-f", charmap, "-i", source, tmp_path / "comma"]
        subprocess.run(command, capture_output=True)  # it complains of the other categories
        monkeypatch.setenv("LOCPATH", str(tmp_path))
        locale.setlocale(locale.LC_NUMERIC, "comma")
    yield
    locale.setlocale(locale.LC_NUMERIC, before)


def test_decimal_comma_locale_gives_the_same_file(tmp_path, request):
    model, table, y, _ = fitted("regressor")
    model.save(tmp_path / "point.json")
    request.getfixturevalue("decimal_comma")
    assert locale.str(0.5) == "0,5"
    clone(model).fit(table, y).save(tmp_path / "comma.json")
    assert (tmp_path / "comma.json").read_bytes() == (tmp_path / "point.json").read_bytes()
    assert contents(cgboost.load(tmp_path / "point.json")) == contents(model)


@pytest.mark.parametrize("name", [None, "model.json", "model.cgb", "model.json.gz"])
def test_a_model_goes_through_a_file_object(name, tmp_path):
    model, X, *_ = fitted("regressor")
    with io.BytesIO() if name is None else (tmp_path / name).open("w+b") as file:
        model.save(file)
        file.seek(0)
        assert np.array_equal(cgboost.load(file).predict(X), model.predict(X))
    with pytest.raises(TypeError, match="binary mode"):
        model.save(io.StringIO())
    with pytest.raises(ValueError, match="cannot load this file"):
        cgboost.load(io.BytesIO(b"{"))
