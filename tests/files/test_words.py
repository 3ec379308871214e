"""One rule parts and folds words, and matches levels, in a batch, in one row and in ONNX."""

import pickle
import unicodedata
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from compatibility import table_for
from numpy.testing import assert_allclose, assert_array_equal
from tables import memorise
from test_compatibility import EXPECTED

import cgboost
from cgboost import CGBoostClassifier, CGBoostRegressor
from cgboost.data.columns import words
from cgboost.features.derived import loops
from cgboost.training.host import Host

# Neutral words, then a good one and a bad one.
LANGUAGES = {
    "English": "the tea was very hot and our soup came late lovely dreadful",
    "German": "der tee war sehr heiß und die brühe kam spät großartig scheußlich",
    "Russian": "этот чай был очень горячим и наш суп пришёл поздно чудесно скверно",
    "Greek": "το τσάι ήταν πολύ ζεστό και η σούπα ήρθε αργά υπέροχος απαίσιος",
    "Hindi": "यह चाय बहुत गरम थी और सूप देर से आया बढ़िया बेकार",
    "Chinese": "这个 茶水 非常 烫手 而且 我们 汤品 来得 比较 晚了 喜欢 讨厌",
}
FORMS = ["{}!!", "{}...", "«{}»", "[{}]", "#{}", "{}\r\n", "\t{}", "\u00a0{}\u00a0", "_{}_", "{}/"]


def reviews(language, n_rows, seed, rewrite=str):
    *neutral, good, bad = LANGUAGES[language].split()
    rng, joint = np.random.default_rng(seed), "" if language == "Chinese" else " "
    y = rng.integers(2, size=n_rows)
    texts = [
        joint.join(
            [*rng.choice(neutral, 3), rewrite(good if label else bad), *rng.choice(neutral, 2)]
        )
        for label in y
    ]
    return pd.DataFrame({"review": texts}), y


def in_onnx(model, X):
    onnx.checker.check_model(proto := model.to_onnx(), full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return session.run(None, {name: X[name].to_numpy() for name in X})[0]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_word_is_known_in_any_case_and_company(language):
    model = CGBoostClassifier(n_estimators=10).fit(*reviews(language, 300, 0))
    assert model.is_categorical_ is None
    cases = str.upper, str.title, lambda word: word.title().swapcase()
    rewrites = [*cases, lambda word: unicodedata.normalize("NFD", word)]
    parts = [reviews(language, 10, 1, each) for each in [*rewrites, *(f.format for f in FORMS)]]
    X, y = pd.concat([X for X, _ in parts]), np.concatenate([y for _, y in parts])
    assert_array_equal(model.predict(X), y)
    expected = model.predict_proba(X)
    assert_array_equal([model.predict_proba_one([text]) for text in X["review"]], expected)
    assert_allclose(in_onnx(model, X), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't STOP—now!", "don t stop now"),
        ("Straße ΟΔΟΣ ﬁne", "strasse οδοσ fine"),
        ("好吃ok😀😀 カフェ", "好 吃 ok 😀 😀 カフェ"),
        ("action|sci-fi;mp3", "action sci fi mp3"),
    ],
)
def test_the_rule(text, expected):
    assert words.words_of(text) == expected.split()


def random_texts(rng, n_texts, length):
    pieces = list(
        "aAbßSs\u03c3ςΣİi\u0131éÉe\uff45\u0301好か\u3099が😀1²ǅ .,\n\u00a0\u200b\ufeff\x00\x1f"
    )
    return [
        "".join(rng.choice(np.array(pieces, object), rng.integers(length))) for _ in range(n_texts)
    ]


@pytest.mark.parametrize("seed", range(2))
def test_onnx_parts_random_text_as_predict_does(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"text": random_texts(rng, 1500, 40)}, dtype=object)
    model = CGBoostRegressor(n_estimators=20, min_samples_leaf=20).fit(X, X["text"].str.count("a"))
    new = pd.DataFrame({"text": [*random_texts(rng, 500, 40), "None", None, "", "!"]}, dtype=object)
    for rows in new, new[-2:], new[:0]:
        assert_allclose(in_onnx(model, rows), model.predict(rows), atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*levels")
@pytest.mark.parametrize("seed", range(2))
def test_onnx_matches_random_levels_as_predict_does(seed):
    rng = np.random.default_rng(seed)
    levels = sorted({text for text in random_texts(rng, 150, 3) if text.strip()})
    X = pd.DataFrame({"x": levels * 2}, dtype=object)
    model = memorise(X, np.tile(rng.normal(size=len(levels)), 2), categorical_features=["x"])
    texts = [text for text in random_texts(rng, 3000, 4) if text]
    new = pd.DataFrame({"x": [*texts, "a" * 5000, None]}, dtype=object)
    assert_allclose(in_onnx(model, new), model.predict(new), atol=1e-12)


def test_a_long_text_pads_no_other_in_onnx(tmp_path):
    X, y = reviews("English", 300, 0)
    model, options = CGBoostClassifier(n_estimators=2).fit(X, y), onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString(), options)
    session.run(None, {"review": np.array(["Tea " * 5000 + "x" * 5000, *X["review"]], object)})
    events = pd.read_json(session.end_profiling())["args"]
    n_words = 5000 + 6 * 300
    assert max(int(each.get("output_size", 0)) for each in events) < 500 * n_words


def test_a_version_2_model_keeps_its_own_rule_in_onnx_too():
    folder = Path(__file__).parents[1] / "saved" / "version_2"
    model = cgboost.load(folder / "derived.cgb")
    X = table_for(model, EXPECTED[folder]["inputs"])[:4]
    with_notes = [X.assign(note=note) for note in ("k", "A, k", "a!! k", "a\nk k")]
    plain, marked, doubled, broken = (model.treelite_input(each) for each in with_notes)
    assert not np.array_equal(marked, plain, equal_nan=True)
    assert_array_equal(doubled, plain)
    assert_array_equal(broken, plain)
    X = pd.concat(with_notes).astype({"grade": float})
    numbers = X.assign(day=(X["day"] - pd.Timestamp(0)).dt.total_seconds())
    twin = pickle.loads(pickle.dumps(model))
    assert_allclose(in_onnx(twin, numbers), model.predict(X), atol=1e-12)


def test_prose_draws_no_warning_and_replays():
    X, y = reviews("English", 200, 0)
    X.loc[:19, "review"] = ["Fine", "fine", "FINE", None] * 3 + [None] * 8
    model = CGBoostClassifier(validation=0.3).fit(X, y)
    again = CGBoostClassifier(**model.settings_).fit(X, y)
    assert_array_equal(again.predict_proba(X), model.predict_proba(X))
    model.set_params(warm_start=True, n_estimators=model.n_estimators_ + 1).fit(X, y)
    assert model._model.schema.columns[0].levels == ()


@pytest.mark.parametrize("settings", [{"derived_features": None}, {"text_features": None}])
def test_prose_whose_words_are_not_read_is_a_category(settings):
    X, y = reviews("English", 200, 0)
    model = CGBoostClassifier(n_estimators=2, **settings).fit(pd.concat([X, X[:50]]), [*y, *y[:50]])
    assert model.is_categorical_.all()


@pytest.mark.parametrize("form", ["{} Ltd", "the new and much improved {} in a gift box"])
def test_a_text_that_often_recurs_is_a_level_too(form):
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(900) < 0.6, rng.integers(20, size=900), 20 + np.arange(900))
    names = ["".join(chr(97 + int(digit)) for digit in str(code)) for code in codes]
    X = {
        "name": [
            form.format(name) + " today" * int(code % 4 > 0)
            for name, code in zip(names, codes, strict=True)
        ]
    }
    y = np.sin(codes) * (codes < 20)
    assert CGBoostRegressor(n_estimators=100).fit(X, y).score(X, y) > 0.99


def test_a_year_in_many_texts_is_a_word():
    X, _ = reviews("English", 400, 0)
    years = 2010 + np.arange(400) % 8
    X["review"] += [f" ({year})" for year in years]
    assert CGBoostRegressor(n_estimators=50).fit(X, years).score(X, years) > 0.9


def test_words_are_learned_in_the_time_that_is_left(monkeypatch):
    """The clock counts the products with the matrix of words, which take nearly all the time."""
    ticks, product = [], loops.sums_by_word
    monkeypatch.setattr(loops, "sums_by_word", lambda *given: ticks.append(1) or product(*given))
    monkeypatch.setattr(Host, "seconds", lambda _: len(ticks))
    X, y = reviews("English", 600, 0)
    CGBoostClassifier().fit(X, y)
    assert len(ticks) > 300
    ticks.clear()
    model = CGBoostClassifier(time_limit=100).fit(X, y)
    assert len(ticks) <= 110
    assert model.score(*reviews("English", 100, 1)) == 1


def test_the_products_are_those_of_the_dense_matrix():
    rng = np.random.default_rng(0)
    starts = np.append(0, rng.integers(5, size=30).cumsum()).astype(np.int64)
    entries = rng.integers(-1, 7, starts[-1]).astype(np.int32)
    counts = np.array(
        [np.bincount(row + 1, minlength=8)[1:] for row in np.split(entries, starts[1:-1])]
    )
    by_word, by_text = rng.normal(size=(7, 3)), rng.normal(size=(30, 3))
    assert_allclose(loops.sums_by_text(entries, starts, by_word), counts @ by_word)
    assert_allclose(loops.sums_by_word(entries, starts, by_text, 7), counts.T @ by_text)
    with pytest.raises(ValueError, match="out of range"):
        loops.sums_by_text(entries, starts, by_word[:3])
