"""Values, scales and array layouts that lose precision or get copied elsewhere."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Rules
from problems import assert_same_model, make_problem

from cgboost import CGBoostRegressor

STEP = np.repeat([0.0, 1.0], 50)


def stump(X, y, weights=None):
    return CGBoostRegressor(**Rules(max_depth=1)._asdict()).fit(X, y, weights)


def halves(a, b):
    return np.repeat([a, b], 50)[:, None]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1700000000.0, 1700000001.0),
        (1e-9, 2e-9),
        (1.0, np.nextafter(1.0, 2)),
        (np.nextafter(1.0, 0), 1.0),
        (np.float32(1), np.nextafter(np.float32(1), np.float32(2))),
        (0.0, 5e-324),
        (-5e-324, 0.0),
        (1e308, 1.7e308),
        (-1.7e308, 1.7e308),
        (1.0, np.inf),
        (-np.inf, 1.0),
        (-np.inf, np.inf),
        (1.0, np.nan),
        (np.inf, np.nan),
        (np.nan, -np.inf),
        (2**60, 2**60 + 256),
        (False, True),
    ],
)
def test_two_values_are_told_apart(a, b):
    X = halves(a, b)
    assert_array_equal(stump(X, STEP).predict(X), STEP)


@pytest.mark.parametrize("low", [1700000000, 20240131])
@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint64, np.float64, object])
def test_large_integers_in_any_dtype(low, dtype):
    X = halves(low, low + 1)
    assert_array_equal(stump(X, STEP).predict(X.astype(dtype)), STEP)
    assert_array_equal(stump(X.astype(dtype), STEP).predict(X), STEP)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, object])
def test_masked_is_missing(dtype):
    X = np.ma.masked_array(np.ones((100, 1), dtype), halves(False, True))
    model = stump(X, STEP)
    assert_array_equal(model.predict(X), STEP)
    assert_array_equal(model.predict([[1.0], [np.nan]]), [0, 1])


def test_missing_beside_a_column_of_nothing():
    X = np.hstack([halves(np.nan, np.nan), halves(1.0, np.nan)])
    assert_array_equal(stump(X, STEP).predict(X), STEP)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_two_zeros_are_one_value(dtype):
    assert stump(halves(-0.0, 0.0).astype(dtype), STEP).dump()["left"].tolist() == [-1]


INTEGER_FORMS = {
    "int64": np.asarray,
    "negative": np.negative,
    "uint64": lambda X: X.astype(np.uint64),
    "object": lambda X: X.astype(object),
    "lists": np.ndarray.tolist,
    "lists beside floats": lambda X: [[a / 2, b] for a, b in X.tolist()],
    "lists beside None": lambda X: [[None, b] for _, b in X.tolist()],
}


@pytest.mark.parametrize("form", INTEGER_FORMS)
def test_large_integers_that_float64_keeps_apart_are_accepted(form):
    X = INTEGER_FORMS[form](np.hstack([halves(1, 1), halves(2**60 + 1, 2**60 + 999)]))
    assert_array_equal(stump(X, STEP).predict(X), STEP)


@pytest.mark.parametrize("form", INTEGER_FORMS)
def test_integers_that_float64_merges_are_refused(form):
    X = np.hstack([halves(1, 2), halves(2**53, 2**53 + 1)])
    with pytest.raises(ValueError, match=r"column 1 .*float64.*subtract an offset"):
        stump(INTEGER_FORMS[form](X), STEP)


def test_a_step_near_the_end_of_a_long_column():
    x = np.arange(5000)
    assert_allclose(stump(x[:, None], x >= 4990).predict([[4989], [4990]]), [0, 1], atol=1e-14)


@pytest.mark.parametrize("settings", [{}, Rules(10, 0.3, 3, min_samples_leaf=9)._asdict()])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e20, 0), (1, 1e9)])
def test_the_unit_of_y_does_not_matter(settings, scale, shift):
    X, y, *_ = make_problem(400, ["smooth", "smooth"])
    y = (y + 1e9) - 1e9  # so that the shift itself rounds nothing
    expected = CGBoostRegressor(**settings).fit(X, y).predict(X)
    found = CGBoostRegressor(**settings).fit(X, y * scale + shift).predict(X)
    assert_allclose((found - shift) / scale, expected, rtol=0, atol=1e-5 if shift else 1e-12)


@pytest.mark.parametrize(
    ("n_left", "left_weight", "expected"), [(70, 1, 0), (30, 1, 1), (30, 5, 0), (70, 0.1, 1)]
)
def test_nan_seen_only_at_predict_goes_with_the_heavier_child(n_left, left_weight, expected):
    x = (np.arange(100) >= n_left) * 1.0
    model = stump(x[:, None], x, np.where(x, 1, left_weight))
    assert model.predict([[np.nan]])[0] == pytest.approx(expected)


def read_only(array, _folder):
    array.flags.writeable = False
    return array


def mapped(array, folder):
    np.save(path := folder / f"{array.ndim}-{array.flat[0]}.npy", array)
    return np.load(path, mmap_mode="r")


def unaligned(array, _folder):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "big-endian": lambda array, _: array.astype(array.dtype.newbyteorder(">")),
    "strided": lambda array, _: array.repeat(2, axis=-1)[..., ::2],
    "backwards": lambda array, _: np.flip(np.flip(array).copy()),
    "fortran": lambda array, _: np.asfortranarray(array),
    "read-only": read_only,
    "mapped": mapped,
    "unaligned": unaligned,
    "lists": lambda array, _: array.tolist(),
}


def state(given):
    return [(np.asarray(a).tobytes(), str(getattr(a, "flags", ""))) for a in given]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_model_and_is_left_alone(layout, dtype, tmp_path):
    X, y, weights, _ = make_problem(300, ["smooth"] * 3, weights="fractional", missing=0.1)
    clean, settings = [X.astype(dtype), y, weights], Rules(3, 0.5, 3)._asdict()
    given = [LAYOUTS[layout](array.copy(), tmp_path) for array in clean]
    before = state(given)
    model, expected = (CGBoostRegressor(**settings).fit(*data) for data in (given, clean))
    assert_same_model(model, expected, X)
    assert_array_equal(model.predict(given[0]), expected.predict(clean[0]))
    assert state(given) == before


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", ["read-only", "fortran", "strided"])
def test_x_is_not_copied(layout, dtype):
    X = LAYOUTS[layout](np.random.default_rng(0).random((40_000, 40), dtype), None)
    y, model = X[:, 0].astype(float), CGBoostRegressor(**Rules(max_depth=2)._asdict())
    # The presorted order and the codes take 8 bytes a cell, and a copy would add at least 4.
    assert peak_bytes(lambda: model.fit(X, y)) < 11.5 * X.size
    assert peak_bytes(lambda: model.predict(X)) < X.size


@pytest.mark.parametrize("settings", [{}, Rules(3)._asdict()])
@pytest.mark.parametrize(
    ("X", "y", "expected"),
    [
        (np.ones((100, 2)), STEP, 0.5),
        (np.arange(100)[:, None], np.full(100, 0.1), 0.1),
        ([[3.0, 4.0]], [7.0], 7.0),
    ],
    ids=["constant X", "constant y", "one row"],
)
def test_nothing_to_learn_gives_the_best_constant(X, y, expected, settings):
    assert_array_equal(CGBoostRegressor(**settings).fit(X, y).predict(X), expected)


def test_thirty_rows_are_enough_at_default_settings():
    x = np.arange(30.0)
    assert CGBoostRegressor().fit(x[:, None], x).score(x[:, None], x) > 0.95


def test_a_target_whose_squares_vanish_is_refused_only_where_losses_are_compared():
    X = np.arange(100.0)[:, None]
    y = 1e-170 * (X[:, 0] > 49)
    with pytest.raises(ValueError, match="y is at most 1e-170 in size"):
        CGBoostRegressor().fit(X, y)
    stump = CGBoostRegressor(**Rules(max_depth=1)._asdict()).fit(X, y)
    assert np.abs(stump.predict(X) - y).max() < 1e-180
